"""Notes which parts of a snapshot a render looks at, so that it is repeated only when one of them changes."""

import posixpath
from collections.abc import Callable, Iterable, Sequence

import msgspec

from reconciler.model.app import Rendered
from reconciler.model.objects import canonical, digest
from reconciler.source import cache, limits
from reconciler.source.errors import FileErrors
from reconciler.source.parse.parsed import weight
from reconciler.source.snapshot import Snapshot

_VERSIONS_KEPT = 3


class Inputs:
    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot = snapshot
        self.paths: set[str] = set()
        self.folders: set[str] = set()
        self.secret = False
        """Something was decrypted, so the result must stay off the disk."""

    def find(self, *parts: str) -> str:
        """Return where this path leads, whether or not anything is there."""
        path = posixpath.join(*parts)
        self.paths.add(path)
        return self.snapshot.resolve(path)

    def file(self, *parts: str) -> str | None:
        found = self.find(*parts)
        return found if found in self.snapshot.entries else None

    def under(self, folder: str) -> list[str]:
        """Return the folder's files, and note those committed. A link, or a file only on disk, still needs `find`."""
        self.folders.add(folder)
        return self.snapshot.under(folder)


class _CachedRender(msgspec.Struct, frozen=True):
    settings: str
    paths: tuple[str, ...]
    folders: tuple[str, ...]
    state: str
    rendered: Rendered
    secret: bool
    keys: str
    """What decrypted it, if anything did. Whoever has other keys must decrypt it for themselves."""

    def fits(self, snapshot: Snapshot, settings: str) -> bool:
        if self.settings != settings or (self.keys and self.keys != _keys()):
            return False
        return self.state == _state(snapshot, self.paths, self.folders)


_memory = cache.Recent[list[_CachedRender]](256 * limits.MIB)


def remembered(
    outer: Inputs, slot: tuple[str, ...], settings: object, make: Callable[[Inputs], Rendered], on_disk: bool
) -> Rendered:
    """Return the result of `make`, or the very same object as before if `settings` and all it read are unchanged."""
    snapshot = outer.snapshot
    key, chosen = (snapshot.origin, snapshot.base, *slot), digest(canonical(settings))
    in_memory = versions = _memory.get(key) or []
    if on_disk and not in_memory:
        versions = cache.load(key, list[_CachedRender]) or []
    known = next((version for version in versions if version.fits(snapshot, chosen)), None)
    current = known or _render(snapshot, chosen, make)
    outer.paths.update(current.paths)
    outer.folders.update(current.folders)
    # An error may come from outside the repository, such as a missing key, and be gone on the next try.
    if current.rendered.errors or (in_memory and current is in_memory[0]):
        return current.rendered
    versions = [current, *(version for version in versions if version is not current)][:_VERSIONS_KEPT]
    _memory.put(key, versions, 4096 + len(versions) * weight(current.rendered.manifests))
    if on_disk and not known and not current.secret:
        cache.store(key, [version for version in versions if not version.secret])
    return current.rendered


def _render(snapshot: Snapshot, settings: str, make: Callable[[Inputs], Rendered]) -> _CachedRender:
    inputs = Inputs(snapshot)
    rendered = make(inputs)
    paths, folders = tuple(inputs.paths), tuple(inputs.folders)
    keys = _keys() if any(manifest.decrypted for manifest in rendered.manifests) else ""
    return _CachedRender(settings, paths, folders, _state(snapshot, paths, folders), rendered, inputs.secret, keys)


def _keys() -> str:
    from reconciler.source.render.sops import keys

    return keys()


def _state(snapshot: Snapshot, paths: Iterable[str], folders: Sequence[str]) -> str:
    entries = snapshot.entries
    facts = [_fact(snapshot, path) for path in paths]
    for folder in folders:
        facts += [f"{path}\0{entries[path].mode}{entries[path].blob}" for path in snapshot.under(folder)]
    return digest("\0".join(facts).encode())


def _fact(snapshot: Snapshot, path: str) -> str:
    try:
        found = snapshot.resolve(path)
        if found in snapshot.entries:
            return f"{found}\0{snapshot.identity(found)}"
        return f"{found}\0{snapshot.is_folder(found)}"
    except FileErrors as error:
        return str(error)
