"""The newest commit of a source's deployed branch. Each source has a poller, and so a head, of its own."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from queue import SimpleQueue

from reconciler.api.project import Project
from reconciler.api.revision import Revision
from reconciler.daemon.loop import Loop
from reconciler.model.app import App
from reconciler.model.errors import UsageError
from reconciler.model.outcome import Problem
from reconciler.source.config.apps import Apps
from reconciler.source.errors import FileErrors, problems_of
from reconciler.source.snapshot import Snapshot


@dataclass(frozen=True)
class Head:
    commit: str
    revision: Revision
    """Of `commit`, or with `errors` of the last commit whose configuration could be read."""
    apps: dict[str, App]
    announced: float
    """When we first heard of it, on the monotonic clock."""
    errors: tuple[Problem, ...] = ()

    def needs(self, app: App) -> list[App]:
        """Return the apps of this daemon that it depends on, directly or not."""
        return self.revision.apps.needed_by(app)


class Poller:
    def __init__(self, project: Project, moved: Callable[[Head], None], unusable: Callable[[UsageError], None]) -> None:
        """`unusable` is called when the arguments do not fit the first commit that is read."""
        self._project, self._moved, self._unusable = project, moved, unusable
        self._asked: SimpleQueue[Callable[[Head], None]] = SimpleQueue()
        self._waiting: list[Callable[[Head], None]] = []
        self.head: Head | None = None
        self.loop = Loop("git", self._fetch)

    def after_fetch(self, then: Callable[[Head], None]) -> None:
        """Call `then` with a head that is no older than this call."""
        self._asked.put(then)
        self.loop.wake()

    def _apps_in(self, snapshot: Snapshot) -> Apps:
        """Return the selected apps. Once we run, the retiring of one that `--app` names does not stop the others."""
        selection = self._project.selection
        if self.head and (remaining := selection.listed(snapshot)).selected:
            return remaining
        return selection.checked(selection.apps(snapshot))

    def _fetch(self) -> None:
        self._waiting += [self._asked.get() for _ in range(self._asked.qsize())]
        began = time.monotonic()
        snapshot = self._project.source.snapshot(self._project.selection.ref)
        if not self.head or self.head.commit != snapshot.revision:
            try:
                revision = self._project.revision(snapshot, apps=self._apps_in(snapshot))
                self.head = Head(snapshot.revision, revision, {a.name: a for a in revision.apps.selected}, began)
            except (FileErrors, UsageError) as error:
                if not self.head:
                    if isinstance(error, UsageError):
                        self._unusable(error)
                    raise
                self.head = Head(snapshot.revision, self.head.revision, self.head.apps, began, problems_of(error))
            self._moved(self.head)
            self._project.warn_if_edited(snapshot)
        while self._waiting:
            self._waiting.pop()(self.head)
