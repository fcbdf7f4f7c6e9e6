import re
import subprocess
import sys

import pytest
from hypothesis import given, settings
from msgspec.structs import replace

from reconciler.report.text import to_text
from tests.report.hostile import hostile, texts
from tests.report.outcomes import CREATE, FAILED, HELD, LOSS, PLAN, ROLLED_BACK, ROLLOUT, SYNCED


def plain(*outcomes):
    return to_text(outcomes, color=False)


def test_changes_are_grouped_with_the_held_ones_first():
    text = plain(HELD)
    order = ["HELD for approval (1)", "Destructive (1)", "Scale-only (1)", "In-place (3)", "replicas kept at 6"]
    assert sorted(order, key=text.index) == order
    assert "~ Deployment/shop/web  rolls 3 pods  web.yaml:1\n      ~ spec.template." in text
    assert '~ data.password: "hunter2" → "from-git"  (set by kubectl-edit)' in text


def test_a_held_change_shows_the_lines_that_approve_it():
    text = plain(HELD)
    assert " --app shop --approve PersistentVolumeClaim/shop/data\n" in text
    assert " Reconciler-Approve: shop delete PersistentVolumeClaim/shop/data\n" in text
    assert "left alone" in text
    assert "nothing in this revision" in plain(replace(HELD, changes=(replace(LOSS, action="recreate"),)))


def test_data_loss_stands_out_even_when_approved_and_a_rollout_does_not():
    text = plain(replace(SYNCED, changes=(ROLLOUT, replace(LOSS, held=False, approved=True))))
    assert text.index("!! DATA LOSS !!") < text.index("rolls 3 pods")
    assert "1 with DATA LOSS" in text.splitlines()[-1]
    assert "!" not in plain(PLAN)
    assert "no data loss" in plain(PLAN)
    assert "no data loss" not in plain(HELD)


@pytest.mark.parametrize(
    ("outcome", "summary"),
    [
        (PLAN, r"Plan: 5 changes \(1 destructive, 1 scale-only, 3 in-place\).*41 objects unchanged"),
        (replace(PLAN, changes=()), "Plan: no changes"),
        (SYNCED, "Synced: applied 5 changes"),
        (replace(SYNCED, changes=()), "In sync"),
        (HELD, "Held: approval needed for 1 .*; also planned"),
        (replace(HELD, applied=True), "Held: .*applied the other 5 changes"),
        (FAILED, "Failed: 1 error; nothing applied"),
        (replace(FAILED, applied=True, changes=(ROLLOUT,)), "Failed: .*still in place"),
        (ROLLED_BACK, "Reverted"),
    ],
)
def test_the_last_line_says_what_happened(outcome, summary):
    assert re.match(summary, plain(outcome).splitlines()[-1])


def test_several_apps_end_with_a_total():
    assert plain(PLAN, FAILED).splitlines()[-1].startswith("1 app failed, 1 app planned: 5 changes")


def test_errors_reverts_and_remarks_are_shown():
    assert "db.yaml:12 Service/shop/db: spec.ports is required" in plain(FAILED)
    assert "Reverted to 0b1c2d3e (1)\n  ~ Deployment/shop/web  rolls 1 pod" in plain(ROLLED_BACK)
    assert "[drift, unverified]" in plain(replace(PLAN, changes=(replace(CREATE, drift=True, unverified=True),)))


@settings(derandomize=True, database=None, deadline=None, max_examples=60)
@given(texts)
def test_only_our_own_colours_reach_the_terminal(text):
    outcome = hostile(text)
    assert plain(outcome).replace("\n", "").isprintable()
    assert re.sub("\x1b\\[[0-9;]+m", "", to_text([outcome], color=True)) == plain(outcome)


def test_reports_load_no_slow_library():
    script = "import sys, reconciler.report.text, reconciler.report.status; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert not {"rich", "httpx", "jwt"} & set(loaded)
