"""Folding, summaries and the room for contents, in each form of the report."""

import json
import re

import pytest
from msgspec.structs import replace

from reconciler.model.outcome import HIDDEN, CallOut, Contents
from reconciler.report.json import app_json, read_app, to_json
from reconciler.report.markdown import to_markdown
from reconciler.report.text import to_text
from reconciler.report.wording import headline
from tests.manifests import deployment
from tests.report.outcomes import CONFIG, CREATE, ERROR, LOSS, PLAN, ROLLOUT, SCALE, field, many

ROLLING = replace(ROLLOUT, rolls=True)
RUN = replace(CREATE, effect="created, and runs", starts_run=True)
VERSION = field("metadata.labels.version", 41, 42)
BUMP = replace(CONFIG, diff=(VERSION,))
ADMIN = (CallOut("rights", "gives everything away", ("full control",), "gives everything away"),)


def text(outcome, **options):
    return to_text([outcome], color=False, **options)


def markdown(outcome, **options):
    return to_markdown([outcome], **options)


def plan(*changes):
    return replace(PLAN, changes=changes, kept=())


def holding(body):
    data = json.dumps(body).encode()
    return replace(CREATE, contents=Contents(data, data))


each_form = pytest.mark.parametrize("form", [text, markdown])


def test_routine_is_headed_coloured_and_counted_apart_from_what_destroys():
    assert str(headline(plan(ROLLING))) == "Plan: 1 rolling update, 3 pods replaced in turn"
    mixed = plan(ROLLING, RUN, replace(LOSS, held=False))
    assert "3 changes (1 destructive, 1 rolling update, 1 one-off run)" in headline(mixed).detail
    assert "Rolling updates (1)" in text(mixed) and "One-off runs (1)" in text(mixed)
    assert "disturbed" not in text(mixed)
    assert "31m" not in to_text([plan(ROLLING)], color=True)
    (change,) = app_json(plan(ROLLING), public=True)["changes"]
    assert (change["class"], change["category"]) == ("destructive", "rolling")


@each_form
def test_what_many_objects_share_is_said_once_and_their_own_changes_stay(form):
    said = form(plan(*many(BUMP, 50), replace(ROLLING, diff=(VERSION, *ROLLING.diff))))
    assert said.count("41 → 42") == 1
    assert "in 51 objects" in said and "50 objects" in said and '"web:1" → "web:2"' in said
    assert len(said.splitlines()) < 40


@each_form
def test_what_is_held_destroys_or_is_called_out_is_not_folded_away(form):
    special = {"held": {"held": True}, "loses": {"data_loss": True}, "grants": {"call_outs": ADMIN}}
    apart = [
        replace(BUMP, key=BUMP.key._replace(name=name), file=f"{name}.yaml", **how) for name, how in special.items()
    ]
    said = form(plan(*many(BUMP, 20), *apart))
    assert all(f"{name}.yaml" in said for name in special)
    assert said.count("41 → 42") == 3


@each_form
def test_hidden_values_are_not_taken_for_equal(form):
    assert "hared change" not in form(plan(*many(replace(CONFIG, diff=(field("data.a", HIDDEN, HIDDEN),)), 5)))


@each_form
def test_a_summary_counts_routine_and_keeps_all_that_is_not(form):
    changes = (*many(CONFIG, 200), ROLLING, LOSS, replace(holding({"spec": "inner"}), call_outs=ADMIN))
    said = form(replace(plan(*changes), errors=(ERROR,)), summary=True)
    wanted = ["200 updates: ConfigMap (200)", "shop/web", "Reconciler-Approve", "everything away", "is required"]
    assert [words for words in wanted if words not in said] == []
    assert not any(words in said for words in ("inner", "web:2", "nginx-"))


def test_only_a_long_report_starts_with_a_summary():
    assert text(PLAN).startswith("App shop")
    lead = text(plan(*many(CREATE, 60), LOSS, replace(CREATE, call_outs=ADMIN))).partition("\n\n")[0]
    assert lead.startswith("Summary · Plan: 62 changes")
    assert "!! DATA LOSS !!  HELD: deletes" in lead and "everything away" in lead


def test_a_sensitive_call_out_outlasts_all_other_rows_of_a_short_comment():
    outcome = plan(*many(ROLLOUT, 100), replace(CREATE, call_outs=ADMIN))
    assert "everything away" in markdown(outcome, limit=700)
    assert "1 new grant (1 SENSITIVE)" in markdown(outcome, limit=250)


@each_form
def test_a_big_object_is_cut_and_says_where_the_rest_is(form):
    said = form(plan(holding({"data": {"file": "line\n" * 500}})))
    assert "468 more lines" in said and "shortened from 502 lines, printed by `reconciler render`" in said


def test_a_first_deploy_shows_and_publishes_only_so_many_contents():
    outcome = plan(*many(holding({"data": {"k": "x" * 100}}), 2000))
    assert "The contents of 1,700 created objects are left out" in text(outcome)
    assert markdown(outcome).count("x" * 100) == 300
    assert to_json([outcome], public=True).count("x" * 100) < 400
    assert to_json([outcome]).count("x" * 100) == 2000


def test_only_the_public_side_of_contents_and_call_outs_is_published():
    call_outs = (CallOut("exposure", "routes private", public=f"routes {HIDDEN}"), CallOut("rights", "private"))
    outcome = plan(replace(CREATE, contents=Contents(b'{"a": "private"}'), call_outs=call_outs))
    assert text(outcome).count("private") == 3
    assert "private" not in markdown(outcome) + to_json([outcome], public=True)


def test_a_stored_outcome_keeps_its_categories_contents_and_call_outs():
    stored = app_json(plan(ROLLING, RUN, replace(holding({"a": 1}), call_outs=ADMIN)), public=True)
    assert app_json(read_app(stored), public=True) == stored
    assert stored["changes"][2]["call_outs"][0]["dangers"] == ["full control"]


@each_form
def test_a_summary_names_every_scale_to_zero_and_every_run(form):
    stopped = replace(CONFIG, key=SCALE.key._replace(name="pay"), scales=True, scales_to_zero=True)
    last_run = replace(RUN, key=RUN.key._replace(name="drop-db"))
    said = form(plan(*many(SCALE, 11), stopped, *many(RUN, 11), last_run), summary=True)
    assert ("shop/pay" in said, "shop/drop-db" in said, "in-place" in said.lower()) == (True, True, False)
    assert read_app(app_json(plan(stopped), public=True)).changes[0].category == "scale-only"


@each_form
def test_long_lists_do_not_crowd_out_what_a_created_workload_may_do(form):
    variables = [{"name": f"E{number}", "value": "v"} for number in range(45)]
    volumes = [*({"name": f"v{number}", "emptyDir": {}} for number in range(45)), {"hostPath": {"path": "/"}}]
    container = {"env": variables, "securityContext": {"privileged": True}}
    said = form(plan(holding(deployment(container=container, pod={"hostPID": True, "volumes": volumes}))))
    assert [word for word in ("web:1", "privileged", "hostPID", "hostPath", "… 37 more") if word not in said] == []


@each_form
def test_a_full_plan_names_every_object_of_a_shared_row(form):
    changes = many(BUMP, 80)
    assert {str(one.key) for one in changes} <= set(re.split(r"[\s,`]+", form(plan(*changes))))


def test_a_long_call_out_names_its_subjects_or_counts_them():
    def said(form, people):
        words = "gives all to " + ", ".join(f"User person{number}@example-company.com" for number in range(people))
        return form(plan(replace(CREATE, call_outs=(CallOut("rights", words, public=words),))))

    assert "person29@" in said(markdown, 30) and "person99@" in said(text, 100)
    assert "person49@example-company.com` and 50 more" in said(markdown, 100)
