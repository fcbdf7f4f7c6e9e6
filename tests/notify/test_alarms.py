"""When people are told, with a clock that is moved by hand."""

from datetime import UTC, datetime, timedelta

import pytest
from msgspec.structs import replace

from reconciler.model.app_health import AppHealth, ObjectHealth
from reconciler.model.app_state import AppStatus
from reconciler.model.clock import timestamp
from reconciler.model.objects import Key
from reconciler.model.outcome import Change, Outcome, Problem
from reconciler.model.record import Authored, Deploy, Record, Stall
from reconciler.model.standing import Standing
from reconciler.notify import alarms
from reconciler.notify.ledger import Ledger, Letter
from reconciler.report.notice import Notice

START = datetime(2030, 1, 1, tzinfo=UTC)
NOW = timestamp(START)
WEB, DB = Key("apps", "Deployment", "shop", "web"), Key("apps", "StatefulSet", "shop", "db")
FIRST = Deploy(1, "c1", "sync", "kim@desk pid 1", NOW, "synced", NOW, {"in-place": 1})
RECORD = Record("shop", applied="c1", last_good="c1", history=(FIRST,))
STATUS = AppStatus(Outcome("shop", "c1", "synced"), "c1")
WELL = Standing(record=RECORD, status=STATUS, health=AppHealth((), NOW), cluster="production")


def down(*keys, state="unhealthy", standing=WELL):
    return replace(standing, health=AppHealth(tuple(ObjectHealth(key, state, "0/1 available") for key in keys), NOW))


def invalid(commit, message="bad", subject="Edit"):
    outcome = Outcome("shop", "head", "failed", errors=(Problem(message),))
    return replace(WELL, status=AppStatus(outcome, "c1", commit=Authored(commit, subject, "Kim", NOW)))


def held(commit):
    outcome = Outcome("shop", commit, "held", (Change(DB, "delete", "destructive", "deleted", held=True),))
    return replace(WELL, status=AppStatus(outcome, "c1"))


def play(*phases, restart_every=None):
    """Each phase is a standing and its seconds. Returns the notices, each with its second."""
    told, patience, heard, second = {}, alarms.Patience(), [], 0
    for standing, seconds in phases:
        for _ in range(seconds):
            if restart_every and second % restart_every == 0:
                patience = alarms.Patience()
            reading = alarms.read(standing, told, START + timedelta(seconds=second))
            told, notices = alarms.news(standing, patience.settled(reading, told, second), told)
            heard += [(second, notice) for notice in notices]
            second += 1
    return heard


def words(heard):
    return [notice.title.split(": ")[1] for _, notice in heard]


UNREACHABLE = replace(WELL, unreachable="no answer")
FAILED = replace(
    RECORD,
    applied="c2",
    blocked="x",
    failed=(WEB,),
    history=(replace(FIRST, number=2, revision="c2", result="failed"), FIRST),
)
DEPLOYING = replace(
    RECORD, applied="c2", unsettled=(WEB,), pending=replace(FIRST, number=2, revision="c2", result="pending")
)
REPAIRED = replace(RECORD, history=(replace(FIRST, number=2, trigger="repair"), FIRST))
CONTESTED = replace(WELL, record=REPAIRED, status=replace(STATUS, drift=("it returns",), contested=("it returns",)))
LEFT = replace(WELL, record=FAILED)


def stuck(serves, created=()):
    record = replace(DEPLOYING, created=created, pending=replace(DEPLOYING.pending, stall=Stall(NOW, NOW, True)))
    return replace(WELL, record=record, health=AppHealth((ObjectHealth(WEB, "progressing", serves=serves),), NOW))


@pytest.mark.parametrize("restart_every", [None, 40])
@pytest.mark.parametrize(
    ("phases", "expected"),
    [
        ([(down(WEB), 10), (WELL, 100)], []),
        ([(down(WEB), 100), (WELL, 100)], ["Unhealthy", "Recovered"]),
        ([(down(WEB), 8), (WELL, 8)] * 20, ["Unhealthy"]),
        (
            [(down(WEB), 100), (down(WEB, state="progressing"), 100), (UNREACHABLE, 100), (down(WEB), 100)],
            ["Unhealthy"],
        ),
        ([(down(WEB), 5), (down(WEB, DB), 100), (down(DB), 5), (WELL, 100)], ["Unhealthy", "Recovered"]),
        ([(down(WEB), 100), (down(WEB, DB), 100), (down(WEB), 100)], ["Unhealthy", "Unhealthy", "Recovered in part"]),
        ([(down(WEB, standing=replace(WELL, record=DEPLOYING)), 100)], []),
        ([(down(WEB, standing=replace(WELL, record=DEPLOYING)), 430)], ["Unhealthy"]),
        ([(down(DB, standing=replace(WELL, record=DEPLOYING)), 100)], ["Unhealthy"]),
        (
            [(down(WEB, standing=LEFT), 100), (WELL, 100)],
            ["Failed, and left in place", "Recovered"],
        ),
        (
            [(down(WEB, state="progressing", standing=LEFT), 100), (down(WEB, standing=LEFT), 100)],
            ["Failed, and left in place"],
        ),
        (
            [(down(WEB, standing=LEFT), 100), (LEFT, 100), (down(WEB, standing=LEFT), 100)],
            ["Failed, and left in place", "Recovered", "Unhealthy"],
        ),
        ([(stuck(serves=True), 100), (WELL, 1)], []),
        ([(stuck(serves=False, created=(WEB,)), 100), (WELL, 1)], []),
        ([(stuck(serves=False), 100), (WELL, 1)], ["Stuck", "Recovered"]),
        ([(invalid("a"), 5), (WELL, 100)], []),
        ([(invalid("a", "one way"), 100), (invalid("a", "another"), 100), (invalid("b"), 100)], ["Cannot deploy"] * 2),
        (
            [(held("a"), 9), (replace(WELL, status=None), 9), (held("b"), 9), (WELL, 1)],
            ["Held for approval", "Recovered"],
        ),
        ([(CONTESTED, 1), (replace(WELL, record=REPAIRED), 500), (CONTESTED, 1)], ["Drift keeps returning"]),
        ([(CONTESTED, 1), (replace(WELL, record=REPAIRED), 700)], ["Drift keeps returning", "Recovered"]),
    ],
)
def test_each_trouble_is_told_once_and_a_recovery_only_when_it_is_over(phases, expected, restart_every):
    assert words(play(*phases, restart_every=restart_every)) == expected


def test_an_outage_and_its_end_are_each_told_within_a_minute():
    (began, _), (ended, _) = play((down(WEB), 100), (WELL, 100))
    assert began < 60 and 100 < ended < 160


@pytest.mark.parametrize(
    "text", ["@kim", "hi@everyone", "<!channel>", "<@U123>", "x@**all**", "(@here)", "<at>Kim</at>"]
)
def test_a_notice_mentions_nobody(text):
    ((_, notice),) = play((invalid("a", text, subject=text), 20))
    assert not {"@", "<", ">"} & set(notice.title + notice.body)


def test_a_notice_has_no_cluster_address_and_only_the_words_of_an_admission_check():
    for cause in ("Cannot reach the cluster at https://10.1.2.3", 'webhook "x" denied the request: bad x7Kq9'):
        ((_, notice),) = play((invalid("a", cause), 20))
        assert "10.1.2.3" not in notice.body and "x7Kq9" not in notice.body


def test_a_claimed_letter_is_left_to_its_sender_for_a_while_and_is_not_overtaken():
    first, second, other = (Letter(name, to, Notice("failure", "", ""), NOW) for name, to in ("1a", "2a", "3b"))
    ledger, due = Ledger(outbox=(first,)).claiming("ab", START)
    ledger = replace(ledger, outbox=(*ledger.outbox, second, other))
    soon, late = (ledger.claiming("ab", START + timedelta(seconds=seconds))[1] for seconds in (10, 50))
    assert [[letter.id for letter in its] for its in (due, soon, late)] == [["1"], ["3"], ["1", "2", "3"]]
