"""When a commit that has to wait is already as good as deployed, and which deploy an app is said to run."""

import pytest
from msgspec.structs import replace

from reconciler.daemon.app import decide
from reconciler.model.outcome import Outcome
from reconciler.model.record import Authored, Deploy, Record

FIRST = Deploy(1, "c1", "sync", "kim", "", "synced", changes={"in-place": 1})
RECORD = Record("shop", applied="c1", last_good="c1", history=(FIRST,))
PLAN = Outcome("shop", "c2", "planned")


@pytest.mark.parametrize(
    ("plan", "pending", "result"),
    [
        (PLAN, None, "synced"),
        (PLAN, Deploy(2, "c1", "repair", "kim", ""), "synced"),
        (PLAN, Deploy(2, "c1", "sync", "kim", ""), None),
        (replace(PLAN, off_record=True), None, None),
    ],
)
def test_a_waiting_commit_with_no_changes_is_synced_only_if_no_deploy_is_owed(plan, pending, result):
    outcome = decide.previewed(plan, replace(RECORD, pending=pending))
    assert (outcome and outcome.result) == result


@pytest.mark.parametrize(("between", "running"), [("interrupted", 3), ("superseded", 3), ("synced", 2)])
def test_an_app_is_not_said_to_run_a_deploy_that_may_have_written_nothing(between, running):
    second, third = replace(FIRST, number=2, revision="c2", result=between), Deploy(3, "c3", "sync", "", "", "synced")
    assert replace(RECORD, applied="c3", history=(third, second, FIRST)).running.number == running


@pytest.mark.parametrize(("changed_by", "running"), [("c1", 1), ("c2", 2)])
def test_a_deploy_with_no_changes_is_what_runs_if_its_commit_changed_the_app(changed_by, running):
    second = Deploy(2, "c2", "sync", "", "", "synced", commit=Authored(changed_by))
    history = second, replace(FIRST, commit=Authored("c1"))
    assert replace(RECORD, applied="c2", history=history).running.number == running
