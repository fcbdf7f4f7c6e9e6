"""Keeps the standing of one cluster's apps current, on every replica, and whether or not a deploy is under way."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from msgspec.structs import replace

from reconciler.api import blame, health, records
from reconciler.cluster.client import concurrently
from reconciler.cluster.state import Store
from reconciler.daemon.loop import Loop
from reconciler.daemon.parts import Parts
from reconciler.model.app import App
from reconciler.model.app_health import AppHealth
from reconciler.model.clock import timestamp
from reconciler.model.errors import ReconcilerError
from reconciler.model.events import Observed
from reconciler.model.objects import Key
from reconciler.model.policy import Policy
from reconciler.model.record import Record
from reconciler.model.standing import Standing
from reconciler.planning.rulebook import Rulebook

_TICK = 1
_AT_THE_LATEST = 30
"""A watch that is refused tells of no change. While the watches work, a look asks the cluster nothing."""
_WHILE_DEPLOYING = 3
_WHILE_UNWELL = 5
_LOOKS_A_SECOND = 5
"""Pods are not watched, so what is unwell is looked at again. An outage of many apps must not flood the server."""


@dataclass(eq=False)
class _Watched:
    app: App
    standing: Standing | None = None
    keys: tuple[Key, ...] = ()
    is_stale: bool = True
    """Its record or status has changed."""
    health_due: float = 0
    error: str = ""


class Known(NamedTuple):
    app: App
    standing: Standing | None
    """None until its cluster has answered, or failed to."""
    keys: tuple[Key, ...]


def _has_ended(before: Record, now: Record) -> bool:
    """Return whether a deploy has ended between two records, so that the health of the first says nothing."""
    return now.pending is None and (now.applied, now.history[:1]) != (before.applied, before.history[:1])


class Monitor:
    """Whoever asks it gets an answer at once, since it never asks the cluster on their thread."""

    def __init__(self, context: str, parts: Parts, why_down: Callable[[], str | None]) -> None:
        self._context, self._parts, self._why_down = context, parts, why_down
        self._watched: Mapping[str, _Watched] = {}
        self.rulebook: Rulebook | None = None
        self._answered, self._was_down = "", False
        self.loop = Loop(f"health {context}".strip(), self._step)

    def follow(self, apps: list[App], policy: Policy) -> None:
        watched = {app.name: self._watched.get(app.name) or _Watched(app) for app in apps}
        has_new_rules = self.rulebook is None or self.rulebook.policy.user.kinds != policy.user.kinds
        self.rulebook = Rulebook(policy) if has_new_rules else self.rulebook
        for app in apps:
            one = watched[app.name]
            one.app, one.is_stale, one.health_due = app, True, 0 if has_new_rules else one.health_due
        self._watched = watched
        self.loop.wake()

    def state_changed(self, name: str) -> None:
        if one := self._watched.get(name):
            one.is_stale = True
            self.loop.wake()

    def object_changed(self, name: str) -> None:
        if one := self._watched.get(name):
            is_deploying = one.standing is not None and one.standing.record.pending is not None
            one.health_due = min(one.health_due, time.monotonic() + (_WHILE_DEPLOYING if is_deploying else 0))

    def known(self) -> list[Known]:
        why = self._why_down()
        return [Known(one.app, self._shown(one, why), one.keys) for one in self._watched.values()]

    def _shown(self, one: _Watched, why_down: str | None) -> Standing | None:
        if not (why := why_down or one.error or self.loop.error):
            return one.standing
        standing = one.standing or self._placed(Record(one.app.name), self._context)
        checked = standing.health.checked and max(standing.health.checked, self._answered if why_down else "")
        return replace(standing, unreachable=why, health=replace(standing.health, checked=checked))

    def _placed(self, record: Record, cluster: str) -> Standing:
        flags = self._parts.clusters.flags_for(self._context)
        return Standing(record=record, cluster=cluster, flags=flags)

    def _step(self) -> float:
        watched, now = list(self._watched.values()), time.monotonic()
        if self._why_down() is not None:
            self._was_down = True
            return _TICK / 4
        if self._was_down:
            for one in watched:
                one.is_stale, one.health_due = True, 0
        self._answered, self._was_down = timestamp(), False
        unwell = sum(1 for one in watched if one.standing and one.standing.health.objects)
        pause = max(_WHILE_UNWELL, unwell / _LOOKS_A_SECOND)
        due = [one for one in watched if one.is_stale or one.health_due <= now]
        slow = [one for one in due if one.health_due <= now and one.standing and one.standing.health.objects]
        for one in due:
            if one not in slow:
                self._look(one, pause)
        concurrently(lambda one: self._look(one, pause), slow)
        return _TICK

    def _look(self, one: _Watched, pause: float) -> None:
        one.is_stale, before = False, one.standing
        try:
            one.standing, one.error = self._standing(one, pause), ""
        except ReconcilerError as error:
            one.error, one.health_due = str(error), time.monotonic() + pause
        if one.standing and one.standing != before:
            self._parts.emit(Observed(one.app, one.standing))

    def _standing(self, one: _Watched, pause: float) -> Standing:
        parts, app, before = self._parts, one.app, one.standing
        record, head = records.watched(parts.clusters, app), parts.head_of(app)
        status = parts.latest.at(head, app) if head else None
        if head:
            record = blame.with_commits(head.revision, record, (record.running, record.last_deploy))
        if before is None or one.health_due <= time.monotonic() or _has_ended(before.record, record):
            found = self._health(one, record, pause)
        else:
            found = before.health
            if record.pending:
                one.health_due = min(one.health_due, time.monotonic() + _WHILE_DEPLOYING)
        standing = self._placed(record, parts.clusters.reader(app.context).client.connection.name)
        if head is None:
            return replace(standing, health=found, unread="its source is being read")
        return replace(standing, status=status, health=found, description=head.revision.description)

    def _health(self, one: _Watched, record: Record, pause: float) -> AppHealth:
        one.health_due = time.monotonic() + _AT_THE_LATEST
        if not record.applied or self.rulebook is None:
            return AppHealth()
        clusters = self._parts.clusters
        reader = clusters.reader(one.app.context)
        state = Store(reader, clusters.state_namespace, one.app.name).state()
        found, one.keys = health.of_app(reader, state, self.rulebook), tuple(state.inventory)
        if record.pending or any(unwell.tells for unwell in found.objects):
            one.health_due = min(one.health_due, time.monotonic() + pause)
        return found
