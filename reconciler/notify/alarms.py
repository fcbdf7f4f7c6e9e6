"""What people should hear of, given an app's standing and what they have been told. No I/O, and the time passed in.

It follows from the standing and not from having seen an event, so a new process reaches the same end.
"""

from collections.abc import Mapping
from datetime import datetime
from typing import NamedTuple

from reconciler.model.app_health import ObjectHealth
from reconciler.model.app_state import QUIET_SECONDS, AppState
from reconciler.model.clock import seconds_since
from reconciler.model.objects import canonical, digest
from reconciler.model.standing import Standing
from reconciler.report.findings import Finding, findings
from reconciler.report.notice import Notice, of_finding, of_recovery

DEPLOY, COMMIT, DRIFT = "the failed deploy", "the commit that could not be deployed", "the drift"
"""These are topics, as each unhealthy object is. They are stored, and a recovery names them."""

TO_LAST = 15
"""Seconds for which what may pass by itself must last: an object that is down, or an error before any write."""
TO_STAY_WELL = 30
"""Seconds for which an object must be healthy again. A pod that keeps crashing is ready now and then."""
TO_ANSWER = 360
"""Seconds for which a pending deploy answers for what it wrote. One whose process has died never ends by itself."""


class Alarm(NamedTuple):
    mark: str
    """People are told again only when this changes."""
    finding: Finding
    delay: float = 0


class Reading(NamedTuple):
    alarms: dict[str, Alarm]
    """By topic."""
    undecided: frozenset[str]
    """The topics that are neither raised nor known to be over."""


class News(NamedTuple):
    told: dict[str, str]
    notices: list[Notice]


def read(standing: Standing, told: Mapping[str, str], now: datetime) -> Reading:
    if standing.unreachable:
        return Reading({}, frozenset(told))
    record, status, found = standing.record, standing.status, {one.kind: one for one in findings(standing)}
    alarms = _of_objects(standing, found.get("unhealthy"), now)
    if (failure := found.get("reverted") or found.get("failed")) and (last := record.last_deploy):
        alarms[DEPLOY] = Alarm(f"{last.number} {last.revision}", failure)
        if told.get(DEPLOY) != alarms[DEPLOY].mark:
            # It is told with the deploy, so that its recovery and its next outage are news.
            alarms |= {str(one.key): Alarm("", failure) for one in _left_down(standing)}
    elif (stuck := found.get("stuck")) and record.pending and _is_an_outage(standing):
        alarms[DEPLOY] = Alarm(f"{record.pending.number} stuck", stuck, TO_LAST)
    if (invalid := found.get("invalid")) and invalid.commit:
        alarms[COMMIT] = Alarm(invalid.commit.id, invalid, TO_LAST)
    elif (held := found.get("held")) and status:
        keys = sorted(change.key for change in status.outcome.changes if change.held)
        alarms[COMMIT] = Alarm(digest(canonical(keys)), held)
    if (drift := found.get("drift")) and status and status.contested:
        alarms[DRIFT] = Alarm("", drift)
    return Reading(alarms, frozenset(topic for topic in told if not _may_be_over(topic, standing, now)))


def _of_objects(standing: Standing, finding: Finding | None, now: datetime) -> dict[str, Alarm]:
    """Return an alarm for each object that is down, unless a pending deploy answers for it."""
    record = standing.record
    is_recent = record.pending is not None and seconds_since(record.pending.started, now) < TO_ANSWER
    explained = set(record.unsettled if is_recent else ())
    down = (one for one in standing.health.those("unhealthy") if one.key not in explained)
    return {str(one.key): Alarm("", finding, TO_LAST) for one in down} if finding else {}


def _left_down(standing: Standing) -> list[ObjectHealth]:
    return [one for one in standing.health.objects if one.tells and one.key in standing.record.failed]


def _is_an_outage(standing: Standing) -> bool:
    """Return whether a pending deploy has left a workload that used to serve with no ready pod."""
    record = standing.record
    earlier = set(record.unsettled) - set(record.created)
    return bool(record.last_good) and any(not one.serves and one.key in earlier for one in standing.health.objects)


def _may_be_over(topic: str, standing: Standing, now: datetime) -> bool:
    record, status, health = standing.record, standing.status, standing.health
    if topic == DRIFT:
        repairs = (deploy for deploy in record.history if deploy.trigger == "repair")
        return not record.pending and all(seconds_since(one.finished, now) > QUIET_SECONDS for one in repairs)
    if record.pending or not health.checked:
        return False
    if topic == DEPLOY:
        return record.verified and health.state == "healthy"
    if topic == COMMIT:
        is_judged = status is not None and status.applied == record.applied and status.outcome.result == "synced"
        return is_judged and standing.state is not AppState.WAITING and health.state != "progressing"
    return all(str(one.key) != topic or not one.tells for one in health.objects)


class Patience:
    """Since when each of an app's topics has been raised, and over. Forgetting it only delays a notice."""

    def __init__(self) -> None:
        self._raised: dict[tuple[str, str], float] = {}
        self._over: dict[str, float] = {}

    @property
    def is_waiting(self) -> bool:
        return bool(self._raised or self._over)

    def settled(self, reading: Reading, told: Mapping[str, str], now: float) -> Reading:
        """Return the reading with what has not lasted yet as undecided."""
        raised = {(topic, alarm.mark) for topic, alarm in reading.alarms.items() if told.get(topic) != alarm.mark}
        absent = {*told, *(topic for topic, _ in self._raised)} - reading.alarms.keys() - reading.undecided
        self._over = {topic: self._over.get(topic, now) for topic in absent}
        over = {topic for topic, since in self._over.items() if topic in _AT_ONCE or now - since >= TO_STAY_WELL}
        # What comes and goes counts from its first coming.
        kept = {one for one in self._raised if one[0] in absent - over and one[0] not in told}
        self._raised = {one: self._raised.get(one, now) for one in raised | kept}
        lasted = {one for one in raised if now - self._raised[one] >= reading.alarms[one[0]].delay}
        # Objects that are down together are told of together.
        due = {reading.alarms[topic].finding for topic, _ in lasted}
        early = {topic for topic, _ in raised if reading.alarms[topic].finding not in due}
        alarms = {topic: alarm for topic, alarm in reading.alarms.items() if topic not in early}
        is_mending = bool((absent - over) & told.keys())
        waiting = absent - {COMMIT, DRIFT} if is_mending else set()
        return Reading(alarms, reading.undecided | early | waiting)


_AT_ONCE = frozenset({DEPLOY, COMMIT, DRIFT})


def news(standing: Standing, reading: Reading, told: Mapping[str, str]) -> News:
    """Return what to tell, and what people will then have been told."""
    new = dict.fromkeys(alarm.finding for topic, alarm in reading.alarms.items() if told.get(topic) != alarm.mark)
    over = [topic for topic in told if topic not in reading.alarms and topic not in reading.undecided]
    after = {topic: mark for topic, mark in told.items() if topic not in over}
    after |= {topic: alarm.mark for topic, alarm in reading.alarms.items()}
    notices = [of_recovery(standing, over)] if over else []
    return News(after, [*notices, *(of_finding(standing, finding) for finding in new)])
