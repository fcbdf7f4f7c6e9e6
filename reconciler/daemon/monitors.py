"""Each cluster's monitor and notifications, and the events that wake them."""

import logging
from collections import defaultdict
from collections.abc import Callable, Mapping
from functools import partial
from typing import NamedTuple

from reconciler.daemon.loop import Loop
from reconciler.daemon.monitor import Known, Monitor
from reconciler.daemon.parts import Parts
from reconciler.daemon.publish.notifications import PART, Notifications, why_unheard
from reconciler.model.app import App
from reconciler.model.events import Event, StateChanged, app_of
from reconciler.model.policy import Policy
from reconciler.notify.channels import Channels

log = logging.getLogger(__name__)


class _Cluster(NamedTuple):
    monitor: Monitor
    notifications: Notifications | None


class Monitors:
    """One thread at a time changes it. Each mapping is replaced whole, so that any thread may read it."""

    def __init__(self, parts: Parts, is_ours: Callable[[str], bool], why_down: Callable[[str], str | None]) -> None:
        self._why_down = why_down
        self._parts, self._is_ours, self._channels = parts, is_ours, Channels()
        self._clusters: Mapping[str, _Cluster] = {}
        self._apps: Mapping[str, App] = {}
        self._unheard = ""

    def follow(self, apps: Mapping[str, App], policy: Policy) -> None:
        by_context = defaultdict(list)
        for app in apps.values():
            by_context[app.context].append(app)
        new = {context: self._open(context) for context in by_context.keys() - self._clusters}
        self._clusters, self._apps = {**self._clusters, **new}, apps
        for context, cluster in self._clusters.items():
            cluster.monitor.follow(by_context[context], policy)
        before, self._unheard = self._unheard, why_unheard(self._channels, apps)
        if self._unheard not in ("", before):
            log.error("%s: %s", PART, self._unheard)

    def __call__(self, event: Event) -> None:
        if cluster := self._of(app_of(event)):
            if isinstance(event, StateChanged):
                cluster.monitor.state_changed(event.name)
            if cluster.notifications:
                cluster.notifications(event)

    def of(self, name: str) -> Monitor | None:
        cluster = self._of(name)
        return cluster.monitor if cluster else None

    def known(self) -> list[Known]:
        return [one for cluster in self._clusters.values() for one in cluster.monitor.known()]

    @property
    def loops(self) -> list[Loop]:
        return [part.loop for cluster in self._clusters.values() for part in cluster if part]

    def troubles(self) -> dict[str, str]:
        """Return why each of its parts is failing, or nothing for one that works."""
        found = {loop.name: loop.error for loop in self.loops}
        found |= {one.loop.name: one.error for _, one in self._clusters.values() if one}
        return found | {PART: found.get(PART) or self._unheard} if self._unheard else found

    def _of(self, name: str) -> _Cluster | None:
        app = self._apps.get(name)
        return self._clusters.get(app.context) if app else None

    def _open(self, context: str) -> _Cluster:
        monitor, notifications = Monitor(context, self._parts, partial(self._why_down, context)), None
        monitor.loop.start()
        if self._channels:
            notifications = Notifications(context, self._channels, self._parts.clusters, monitor.known, self._is_ours)
            notifications.loop.start()
        return _Cluster(monitor, notifications)
