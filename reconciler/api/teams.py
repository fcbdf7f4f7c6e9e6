"""Apps with a source of their own: each is read at the commit that its entry leads to."""

import threading
from collections.abc import Iterator
from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, wait

from msgspec.structs import replace

from reconciler.api.revision import Revision
from reconciler.api.sources import Sources
from reconciler.model.app import App, SourceName
from reconciler.model.errors import SourceError
from reconciler.source.inputs import Mask

_SOURCES_AT_ONCE = 16


class Teams:
    """Gives each app of a platform's revision the revision that holds its files. Each source is asked once."""

    def __init__(self, platform: Revision, sources: Sources) -> None:
        self.platform, self._sources = platform, sources
        self._found: dict[object, Revision | SourceError] = {}
        self._locks: dict[object, threading.Lock] = {}

    def revision_of(self, app: App) -> Revision:
        """Raises SourceError if the app's source cannot be read."""
        if not app.has_own_source or self.platform.platform:
            return self.platform
        names = app.source, self._base_of(app)
        with self._locks.setdefault(names, threading.Lock()):
            if names not in self._found:
                try:
                    self._found[names] = self._read(*names)
                except SourceError as error:
                    self._found[names] = error
        found = self._found[names]
        if isinstance(found, SourceError):
            raise found.with_traceback(None)
        return found

    def as_they_arrive(self) -> Iterator[App]:
        """Yield each selected app once its source has answered, and after those that it depends on.

        The sources are asked side by side, so one that is slow takes no other app's turn.
        """
        apps = self.platform.apps
        first = {app.source: app for app in reversed(apps.selected) if app.has_own_source}
        with ThreadPoolExecutor(_SOURCES_AT_ONCE) as pool:
            asked = {name: pool.submit(self.revision_of, app) for name, app in first.items()}
            left, given = list(apps.selected), set[str]()
            while left:
                awaited = {name: answer for name, answer in asked.items() if not answer.done()}
                for app in left:
                    if app.source not in awaited and all(other.name in given for other in apps.needed_by(app)):
                        given.add(app.name)
                        yield app
                left = [app for app in left if app.name not in given]
                wait(awaited.values(), return_when=FIRST_COMPLETED)

    def _base_of(self, app: App) -> SourceName:
        """Return where the app's files were before the platform's pull request, which may have changed its ref."""
        untrusted = self.platform.untrusted
        old = untrusted.apps.by_name.get(app.name) if untrusted else None
        return old.source if old and old.has_own_source and old.repository == app.repository else app.source

    def _read(self, name: SourceName, base: SourceName) -> Revision:
        platform, snapshot = self.platform, self._sources.newest(name)
        revision = platform.over(self._sources.of(name), name, snapshot, replace(platform.apps, fleets=()))
        if platform.untrusted is None:
            return revision
        before = snapshot if base == name else self._sources.newest(base)
        return revision.masked(Mask(before, before), platform.untrusted.apps)
