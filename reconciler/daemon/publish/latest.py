"""Each app's latest outcome, kept in its cluster so that every replica, and the next process, knows it."""

from collections.abc import Callable

from reconciler.api import records, stored_status
from reconciler.api.clusters import Clusters
from reconciler.cluster.reader import Reader
from reconciler.daemon.head import Head
from reconciler.model.app import App
from reconciler.model.app_state import AppStatus, carried_to, is_kept_in_line
from reconciler.model.events import Sink, StateChanged


class Latest:
    def __init__(self, clusters: Clusters, emit: Sink, reachable: Callable[[App], bool]) -> None:
        self._clusters, self._emit, self.reachable = clusters, emit, reachable
        self._own: dict[str, AppStatus] = {}
        self._unsaved: set[str] = set()
        self._versions: dict[str, str] = {}
        """Of each app's Secret, as this replica left it. Another means that it was restored, or replaced."""

    def get(self, app: App) -> AppStatus | None:
        """Return the app's status. A cluster that is down has none, and does not hold up whoever asks."""
        if (own := self._own.get(app.name)) or not self.reachable(app):
            return own
        return stored_status.read(*self._place(app))

    def at(self, head: Head, app: App) -> AppStatus | None:
        """Return the status as it stands for this head. A commit that does not concern the app stores none."""
        status = self.get(app)
        if status is None or status.terms != head.terms(app):
            return None
        if status.outcome.revision == head.commit or not status.fingerprint or not self.reachable(app):
            return status
        is_same = is_kept_in_line(
            records.watched(self._clusters, app), status
        ) and status.fingerprint == head.fingerprint(app)
        return carried_to(head.commit, status) if is_same else status

    def post(self, app: App, status: AppStatus, *, is_carried: bool = False) -> None:
        """Set the status of an app that this replica has. The others learn of it through `store`, or work it out."""
        self._own[app.name] = status
        if not is_carried:
            self._unsaved.add(app.name)
        self._emit(StateChanged(app.name))

    def store(self, app: App) -> None:
        status = self._own.get(app.name)
        if not status or (app.name not in self._unsaved and self._is_as_left(app)):
            return
        self._versions[app.name] = stored_status.write(*self._place(app), status).version
        self._unsaved.discard(app.name)

    def _is_as_left(self, app: App) -> bool:
        secret = stored_status.secret_of(*self._place(app))
        return secret is not None and self._versions.setdefault(app.name, secret.version) == secret.version

    def hand_on(self, name: str) -> None:
        self._versions.pop(name, None)
        if self._own.pop(name, None):
            self._emit(StateChanged(name))

    def _place(self, app: App) -> tuple[Reader, str, str]:
        return self._clusters.reader(app.context), self._clusters.state_namespace, app.name
