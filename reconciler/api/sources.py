"""The repositories and registries that a platform's apps name, each opened once."""

import threading
from collections.abc import Callable

from reconciler.model.app import SourceName
from reconciler.model.errors import SourceError
from reconciler.source.git.repository import Repository
from reconciler.source.remotes import open_source
from reconciler.source.snapshot import Snapshot
from reconciler.source.source import Source

Opener = Callable[[str], Source]


class Sources:
    """One source for each repository, made on first use. Safe to share between threads."""

    def __init__(self, platform: Source, opener: Opener = open_source) -> None:
        self._platform, self._open = platform, opener
        self._sources: dict[str, Source] = {}
        self._lock = threading.Lock()

    def beside(self, platform: Source) -> "Sources":
        """Return sources that are opened in the same way, for another copy of the platform's repository."""
        return Sources(platform, self._open)

    def of(self, name: SourceName) -> Source:
        if not name.repository:
            return self._platform
        with self._lock:
            if name.repository not in self._sources:
                self._sources[name.repository] = self._open(name.repository)
            return self._sources[name.repository]

    def newest(self, name: SourceName) -> Snapshot:
        source = self.of(name)
        try:
            return source.snapshot(name.ref or None)
        except SourceError as error:
            if not isinstance(source, Repository):
                raise
            raise SourceError(str(error).replace("--ref", "ref in reconciler.yaml")) from None

    def close(self) -> None:
        for source in self._sources.values():
            source.close()
