"""Random histories of pushes, people's actions and faults, against the product's transitions and decisions."""

import re

import pytest
from msgspec.structs import replace

from reconciler.api import approvals as approver
from reconciler.daemon.app import decide
from reconciler.model import app_state, transitions
from reconciler.model.app_health import AppHealth
from reconciler.notify import alarms
from reconciler.planning import modes
from reconciler.planning.gate import approvals
from reconciler.report import findings
from tests.daemon.model_sequence import Sequence, play
from tests.daemon.model_witness import Broken

SEQUENCES = 500


def test_what_is_reported_is_what_runs_and_apps_converge(random_seed):
    for seed in range(random_seed * SEQUENCES, (random_seed + 1) * SEQUENCES):
        play(seed)


def _ignoring_the_record(judged, record, wait):
    return judged.waiting is None or (wait is not None and wait.reason == judged.waiting)


def _trusting_the_status(record, status, commit):
    return bool(status and not status.waiting and status.outcome.revision == commit and status.outcome.deployed)


def _no_changes_means_synced(plan, record):
    return plan if plan.errors else None if plan.changes else replace(plan, result="synced")


def _forgetting_failures(record, operation, proposal):
    return replace(record, unsettled=(), unwatched=(), last_good=record.applied)


def _reverted_before_it_is(record, digest, unhealthy, condemn=transitions.condemn):
    return replace(condemn(record, digest, unhealthy), applied=record.last_good or record.applied)


def _blocking_only_the_clones_head(*arguments, begin=transitions.begin):
    return replace(begin(*arguments), left=(), left_digests=())


def _the_deploy_before(record):
    return next((deploy.revision for deploy in record.deploys if deploy.revision != record.applied), None)


SABOTAGES = {
    "an approval covers a later claim": (2, "data was lost", (approvals, "beyond", lambda *_: None)),
    "a reverted approval counts": (2, "data was lost", (approvals, "reverted_by", lambda *_: None)),
    "a spent approval counts": (2, "data was lost", (approver._Approver, "_check_unspent", lambda *_: None)),
    "stays where a sync by hand left it": (5, "return to|come to rest", (decide, "_stands", _ignoring_the_record)),
    "an edit makes a failed deploy good": (
        5,
        "never healthy",
        (transitions, "to_verify", lambda record, *_: set(record.unsettled)),
        (transitions, "_seen_healthy", _forgetting_failures),
    ),
    "steady commits restart the clock": (5, "never judged", (decide, "may_supersede", lambda *_: True)),
    "a stale clone's rollback is undone": (5, "was undone", (transitions, "begin", _blocking_only_the_clones_head)),
    "a revert that cannot be made is recorded": (5, "not what runs", (transitions, "condemn", _reverted_before_it_is)),
    "a report of no changes is green": (6, "a report says", (decide, "previewed", _no_changes_means_synced)),
    "the metric trusts the last status": (6, "false: deployed", (app_state, "is_deployed", _trusting_the_status)),
    "a rollout is well though it serves nothing": (6, "health metric", (AppHealth, "is_well", property(bool))),
    "what is down is no finding": (6, "no bad finding", (findings, "_of_health", lambda _: ())),
    "trouble is over once it is not seen": (6, "a recovery", (alarms, "_may_be_over", lambda *_: True)),
    "a dead deploy answers for an outage": (6, "nobody was told", (alarms, "TO_ANSWER", 10**6)),
    "a revert goes to the deploy before": (8, "a revert left less", (transitions, "revert_target", _the_deploy_before)),
    "a repair undoes a stopgap": (8, "a repair left less", (modes, "_stopgaps", lambda *_: [])),
}
KINDS = {
    "data was lost": [Sequence.drop_or_add_the_claim, Sequence.cherry_pick_or_squash],
    "was undone": [Sequence.push, Sequence.roll_back],
    "nobody was told": [Sequence.push, Sequence.push, Sequence.force_push_and_restart],
}
"""The actions that bring a rare symptom about soon."""


def complaints(invariant, kinds):
    for seed in range(3000):
        try:
            play(seed, kinds, invariants=[invariant])
        except Broken as error:
            yield str(error)


@pytest.mark.parametrize("sabotage", SABOTAGES)
@pytest.mark.slow
def test_the_model_catches(sabotage, monkeypatch):
    invariant, symptom, *patches = SABOTAGES[sabotage]
    for patch in patches:
        monkeypatch.setattr(*patch)
    assert any(re.search(symptom, complaint) for complaint in complaints(invariant, KINDS.get(symptom, ())))
