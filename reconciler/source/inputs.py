"""Notes which parts of a snapshot a render looks at, so that it is repeated only when one of them changes."""

import posixpath
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import msgspec

from reconciler.model.app import App, ReadObject, Rendered
from reconciler.model.objects import canonical, digest
from reconciler.source import cache, limits
from reconciler.source.errors import FileErrors
from reconciler.source.parse.parsed import weight
from reconciler.source.snapshot import Snapshot

if TYPE_CHECKING:
    from reconciler.source.render.sops_keys import Keys

_VERSIONS_KEPT = 3


class Mask(NamedTuple):
    """Has a render use stand-ins in place of what is encrypted, as a pull request's must."""

    base: Snapshot
    deployed: Snapshot
    """A value whose ciphertext is not the one here gets another stand-in."""
    variant: int = 0


class Inputs:
    def __init__(
        self,
        snapshot: Snapshot,
        app: App,
        mask: Mask | None = None,
        outer: "Inputs | None" = None,
        cluster: ReadObject | None = None,
    ) -> None:
        self.cluster = cluster
        """None when there is no cluster to ask. What it gives is secret, and is not for `remembered` to notice."""
        self.snapshot, self.mask = snapshot, mask
        self.app = app
        """Its entry says which keys and other repositories the render may use."""
        self._outer = outer
        self.paths: set[str] = set()
        self.folders: set[str] = set()
        self.asked_cluster = False
        self.secret = False
        """Something is encrypted, so the result must stay off the disk, and is not the same under a mask."""

    @cached_property
    def keys(self) -> "Keys":
        """Read once for a render, so that what one key decrypted is never cached under its successor."""
        from reconciler.source.render import sops_keys

        return self._outer.keys if self._outer else sops_keys.read(self.app.given_keys)

    def part(self) -> "Inputs":
        """Return the inputs of one part of this render, with nothing noted yet."""
        return Inputs(self.snapshot, self.app, self.mask, self)

    def state(self) -> str:
        """Return a digest of all that has been noted."""
        return _state(self.snapshot, sorted(self.paths), sorted(self.folders))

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
    """What decrypted or masked it, if anything did. Whoever has other keys must decrypt it for themselves."""

    def fits(self, inputs: Inputs, settings: str) -> bool:
        if self.settings != settings or (self.secret and self.keys != _keys(inputs, self.paths, self.folders)):
            return False
        return self.state == _state(inputs.snapshot, self.paths, self.folders)


_memory = cache.Recent[list[_CachedRender]](256 * limits.MIB)


def remembered(
    outer: Inputs, slot: tuple[str, ...], settings: object, make: Callable[[Inputs], Rendered], on_disk: bool
) -> Rendered:
    """Return the result of `make`, or the very same object as before if `settings` and all it read are unchanged."""
    snapshot, app = outer.snapshot, outer.app
    # Apps with other rights share nothing, since one may have fetched or decrypted what the other may not.
    rights = (app.repository, app.bases, app.given_keys)
    key, chosen = (snapshot.origin, snapshot.base, rights, *slot), digest(canonical(settings))
    in_memory = versions = _memory.get(key) or []
    if on_disk and not in_memory:
        versions = cache.load(key, list[_CachedRender]) or []
    # Masked renders are kept apart, so that pull requests do not push out the one that is deployed.
    masked_key = (*key, "masked", outer.mask.variant) if outer.mask else None
    masked = _memory.get(masked_key) or []
    known = next((version for version in (*versions, *masked) if version.fits(outer, chosen)), None)
    current = known or _render(outer, chosen, make)
    outer.paths.update(current.paths)
    outer.folders.update(current.folders)
    outer.secret |= current.secret
    # An error may come from outside the repository, such as a missing key, and be gone on the next try.
    if current.rendered.errors or (in_memory and current is in_memory[0]):
        return current.rendered
    if masked_key and current.secret:
        _keep(masked_key, current, masked)
        return current.rendered
    versions = _keep(key, current, versions)
    if on_disk and not known and not current.secret:
        cache.store(key, [version for version in versions if not version.secret])
    return current.rendered


def _keep(key: Hashable, current: _CachedRender, others: list[_CachedRender]) -> list[_CachedRender]:
    versions = [current, *(version for version in others if version is not current)][:_VERSIONS_KEPT]
    return _memory.put(key, versions, 4096 + len(versions) * weight(current.rendered.manifests))


def _render(outer: Inputs, settings: str, make: Callable[[Inputs], Rendered]) -> _CachedRender:
    inputs = outer.part()
    try:
        rendered = make(inputs)
    except FileErrors:
        outer.paths.update(inputs.paths)
        outer.folders.update(inputs.folders)
        raise
    paths, folders = tuple(inputs.paths), tuple(inputs.folders)
    state = _state(inputs.snapshot, paths, folders)
    keys = _keys(inputs, paths, folders) if inputs.secret else ""
    return _CachedRender(settings, paths, folders, state, rendered, inputs.secret, keys)


def _keys(inputs: Inputs, paths: Sequence[str], folders: Sequence[str]) -> str:
    keys, mask = inputs.keys.digest, inputs.mask
    if mask is None:
        return keys
    return f"{keys} {mask.variant} {_state(mask.base, paths, folders)} {_state(mask.deployed, paths, folders)}"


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
