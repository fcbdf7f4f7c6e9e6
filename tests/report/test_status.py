import json
from pathlib import Path

import pytest
from msgspec.structs import replace

from reconciler.model.errors import ReconcilerError
from reconciler.model.outcome import FieldDiff
from reconciler.model.publishing import published
from reconciler.report.diff import diff_lines
from reconciler.report.json import app_json
from reconciler.report.status import read_status, status_files, status_message
from tests.report.hostile import ATTACKS, hostile
from tests.report.outcomes import FAILED, HELD, LOSS, PREVIOUS, REVISION, ROLLED_BACK, SYNCED

QUIET = replace(SYNCED, changes=(), applied=False)
ONLY_HELD = replace(HELD, changes=(LOSS,), applied=True)


def stored(data):
    return {"shop/status.json": data}.get


@pytest.mark.parametrize(
    ("before", "now", "new"),
    [
        (None, SYNCED, True),
        (None, FAILED, True),
        (None, QUIET, False),
        (SYNCED, replace(QUIET, revision=PREVIOUS), False),
        (SYNCED, SYNCED, True),
        (FAILED, FAILED, False),
        (FAILED, replace(FAILED, revision=PREVIOUS), True),
        (HELD, HELD, False),
        (ONLY_HELD, ONLY_HELD, False),
        (FAILED, QUIET, True),
        (HELD, QUIET, True),
        (ROLLED_BACK, QUIET, True),
    ],
)
def test_only_news_is_committed(before, now, new):
    branch = status_files(before, {}.get) if before else {}
    assert (status_files(now, branch.get) is not None) == new


def test_both_files_are_public():
    files = status_files(SYNCED, {}.get)
    assert set(files) == {"shop/status.md", "shop/status.json"}
    assert all(b"kubectl-edit" in data and b"hunter2" not in data for data in files.values())
    assert json.loads(files["shop/status.json"])["format"] == 1


def test_a_long_value_is_stored_as_its_changed_lines_and_reads_the_same():
    old = "".join(f"setting {number}\n" for number in range(50_000))
    new = old.replace("setting 777\n", "setting 777 is hunter2\nsetting 777 is on\n")
    clear = frozenset([*old.split("\n"), "setting 777 is on"])
    change = replace(SYNCED.changes[0], diff=(FieldDiff("data.file", old, new),), clear_old=clear, clear_new=clear)
    outcome = replace(SYNCED, changes=(change,))
    data = status_files(outcome, {}.get)["shop/status.json"]
    (field,) = json.loads(data)["apps"][0]["changes"][0]["diff"]
    assert [line for line in field["lines"] if line[0] != " "] == ["-setting 777", "+(hidden)", "+setting 777 is on"]
    assert len(data) < 3000
    assert diff_lines(read_status("shop", data).changes[0].diff) == diff_lines(published(outcome).changes[0].diff)


def stored_field(old, new):
    clear = frozenset([*old.split("\n"), *new.split("\n")])
    change = replace(SYNCED.changes[0], diff=(FieldDiff("data.file", old, new),), clear_old=clear, clear_new=clear)
    data = status_files(replace(SYNCED, changes=(change,)), {}.get)["shop/status.json"]
    return json.loads(data)["apps"][0]["changes"][0]["diff"][0]


def test_a_value_is_long_by_its_own_bytes():
    assert stored_field("設定\n" * 2000, "設定\n" * 2001)["new"] == "設定\n" * 2001
    assert stored_field("設定\n" * 2000, "設定\n" * 3000)["new"] == "(21,000 bytes)"


def test_distant_lines_that_change_places_are_both_stored():
    old, new = (f"on: {a}\n" + "filler\n" * 4000 + f"on: {b}\n" for a, b in ((1, 0), (0, 1)))
    assert [line for line in stored_field(old, new)["lines"] if line[0] != " "] == [
        "-on: 1",
        "+on: 0",
        "-on: 0",
        "+on: 1",
    ]


def test_a_file_of_format_1_is_still_understood():
    read = stored(data := (Path(__file__).parent / "status-format-1.json").read_bytes())
    (written,), again = json.loads(data)["apps"], app_json(read_status("shop", data), public=False)
    changes = written.pop("changes")
    assert changes and written.items() <= again.items()
    assert all(old.items() <= new.items() for old, new in zip(changes, again["changes"], strict=True))
    assert status_files(QUIET, read) is None
    assert status_files(FAILED, read)


@pytest.mark.parametrize("outcome", [QUIET, SYNCED])
def test_a_newer_format_is_refused(outcome):
    with pytest.raises(ReconcilerError, match=r"shop/status\.json .* format 2.*Upgrade"):
        status_files(outcome, stored(b'{"format": 2, "apps": "anything"}'))


@pytest.mark.parametrize("data", [b"", b"\xff", b"[]", b'{"format": 1, "apps": [3]}'])
def test_a_damaged_file_is_replaced(data):
    assert status_files(QUIET, stored(data))


def test_the_message_gives_the_headline_and_the_revision():
    message = status_message(SYNCED)
    assert message.startswith("Synced shop at 4f2a9c1e\n\nApplied 5 changes")
    assert message.endswith(f"\n\nReconciler-Revision: {REVISION}\n")


def test_no_text_forges_a_trailer_or_leaves_the_apps_folder():
    for text in [*ATTACKS, "..", "../other", ".git"]:
        assert "Reconciler-Approve:" not in status_message(hostile(text))
        assert status_message(hostile(text)).count("\n") == 6
        assert all(path.count("/") == 1 and path[0] != "." for path in status_files(hostile(text), {}.get))
