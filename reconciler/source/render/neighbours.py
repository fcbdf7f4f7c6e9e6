"""What the apps that share a source have in it, indexed once so that no render goes through them all."""

import posixpath
from bisect import bisect_left
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple
from weakref import WeakKeyDictionary

from reconciler.model.app import App, Chart, SourceName
from reconciler.source import cache
from reconciler.source.config.apps import Apps
from reconciler.source.errors import FileErrors
from reconciler.source.snapshot import Snapshot


class Neighbours:
    """The apps of one source, in one snapshot of it."""

    def __init__(self, snapshot: Snapshot, apps: list[App]) -> None:
        self.values_files = values_files(snapshot, apps)
        self.at_path: dict[str, list[App]] = {}
        for app in apps:
            self.at_path.setdefault(app.path, []).append(app)
        found = resolved(snapshot, (f"{snapshot.base or '.'}/{path}" for path in self.at_path))
        self._folders = sorted(path for path in found if path and path not in snapshot.entries)

    def inside(self, folder: str) -> list[str]:
        """Return the apps' folders that are below this one."""
        if not folder:
            return list(self._folders)
        return self._folders[bisect_left(self._folders, f"{folder}/") : bisect_left(self._folders, f"{folder}0")]


class _Index(NamedTuple):
    listed: tuple[App, ...]
    """Held so that its id, by which the index is found, is not used again."""
    by_source: dict[SourceName, list[App]]
    by_snapshot: WeakKeyDictionary[Snapshot, dict[SourceName, Neighbours]]


_indexes = cache.Recent[_Index](8)


def of(snapshot: Snapshot, app: App, apps: Apps) -> Neighbours:
    index = _indexes.get(id(apps.all)) or _indexes.put(id(apps.all), _index(apps.all))
    known = index.by_snapshot.setdefault(snapshot, {})
    if app.source not in known:
        known[app.source] = Neighbours(snapshot, index.by_source.get(app.source, []))
    return known[app.source]


def _index(listed: tuple[App, ...]) -> _Index:
    by_source: dict[SourceName, list[App]] = {}
    for app in listed:
        if app.included is None:
            by_source.setdefault(app.source, []).append(app)
    return _Index(listed, by_source, WeakKeyDictionary())


def values_files(snapshot: Snapshot, apps: Iterable[App]) -> set[str]:
    paths = (
        posixpath.join(snapshot.base, app.path, name) for app in apps for name in (app.helm or Chart()).values_files
    )
    return resolved(snapshot, paths)


def resolved(snapshot: Snapshot, paths: Iterable[str]) -> set[str]:
    found = set()
    for path in paths:
        with suppress(FileErrors):  # Reported when that app is rendered.
            found.add(snapshot.resolve(path))
    return found
