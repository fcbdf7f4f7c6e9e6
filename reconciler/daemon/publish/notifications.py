"""Sends notifications for the apps that this replica has, from a loop of its own so that no deploy waits."""

import logging
from collections.abc import Callable, Mapping

from reconciler.api.clusters import Clusters
from reconciler.daemon.loop import Loop
from reconciler.daemon.monitor import Known
from reconciler.model.app import App
from reconciler.model.events import Event, Looked, Observed, app_of
from reconciler.notify.alarms import Patience
from reconciler.notify.channels import Channels
from reconciler.notify.ledger import StoredLedger
from reconciler.notify.post import Post, Sender

log = logging.getLogger(__name__)

PART = "notifications"
_TICK = 1


class Notifications:
    """Those of one cluster, so that one which is down silences no other."""

    def __init__(
        self,
        context: str,
        channels: Channels,
        clusters: Clusters,
        known: Callable[[], list[Known]],
        is_ours: Callable[[str], bool],
    ) -> None:
        self._channels, self._clusters, self._known, self._is_ours = channels, clusters, known, is_ours
        self._post = Post(channels)
        self._changed: set[str] = set()
        self._open: dict[str, Patience] = {}
        """The apps that may come to have news with no further event."""
        self.loop = Loop(f"{PART} {context}".strip(), self._step)

    def __call__(self, event: Event) -> None:
        """`Looked` is how we learn that an app has become ours."""
        if isinstance(event, Observed | Looked):
            self._changed.add(app_of(event))
            self.loop.wake()

    @property
    def error(self) -> str:
        return self.loop.error or self._post.trouble or ""

    def _step(self) -> float | None:
        while self._changed:
            self._open.setdefault(self._changed.pop(), Patience())
        known = {one.app.name: one for one in self._known() if one.app.name in self._open}
        self._open = {
            name: self._open[name] for name, one in known.items() if self._is_ours(name) and self._channels.of(one.app)
        }
        senders = [
            Sender(standing, self._channels.of(app), self._ledger(app), self._open[app.name])
            for app, standing, _ in known.values()
            if app.name in self._open and standing and not standing.unreachable
        ]
        before = self.error
        self._post.go_round(senders)
        if self._post.trouble and not before:
            log.error("%s: %s", self.loop.name, self.error)
        for standing, _, ledger, patience in senders:
            if patience and not patience.is_waiting and ledger.value.is_at_rest:
                del self._open[standing.name]
        return _TICK if self._open else None

    def _ledger(self, app: App) -> StoredLedger:
        return StoredLedger(self._clusters.reader(app.context), self._clusters.state_namespace, app.name)


def why_unheard(channels: Channels, apps: Mapping[str, App]) -> str:
    """Return which of the apps' `notify` names lead nowhere, or nothing."""
    unset = channels.unset(apps.values())
    return f"an app's notify needs {', '.join(unset)}, which is not set" if unset else ""
