"""Kubernetes objects as git holds them and as the cluster holds them.

Both keep their JSON as bytes and decode it on demand, because a plan looks inside few of them.
"""

from collections.abc import Callable, Iterable
from functools import cached_property
from hashlib import blake2b
from typing import Any, NamedTuple, TypeVar, TypeVarTuple, cast

import msgspec

from reconciler.model import paths
from reconciler.model.generated import Generated
from reconciler.model.hook import Hook
from reconciler.model.paths import Path
from reconciler.model.stand_ins import Masked

Json = dict[str, Any]
GroupKind = tuple[str, str]
_T = TypeVar("_T")
_Arguments = TypeVarTuple("_Arguments")


canonical = msgspec.json.Encoder(order="sorted").encode


def digest(data: bytes) -> str:
    return blake2b(data, digest_size=12).hexdigest()


def group_of(api_version: str) -> str:
    return api_version.rpartition("/")[0]


class Key(NamedTuple):
    """What makes an object the same object, whichever API version it is read through."""

    group: str
    kind: str
    namespace: str
    name: str

    def __str__(self) -> str:
        return "/".join(filter(None, (self.kind, self.namespace, self.name)))

    @property
    def group_kind(self) -> GroupKind:
        return self.group, self.kind


class Resource(msgspec.Struct, frozen=True, cache_hash=True):
    """One version of a kind, as the API server serves it."""

    api_version: str
    kind: str
    plural: str
    namespaced: bool
    scalable: bool = False
    listable: bool = True
    has_status: bool = False

    @property
    def group(self) -> str:
        return group_of(self.api_version)

    @property
    def group_kind(self) -> GroupKind:
        return self.group, self.kind


class Manifest(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """One object from git, exactly as written. `namespace` is empty when it names none."""

    api_version: str
    kind: str
    namespace: str
    name: str
    file: str
    line: int
    raw: bytes
    digest: str
    """Of the content, leaving out what differs on every render."""
    decrypted: bool = False
    """It holds values that git keeps encrypted, so none of its values may be shown or cached."""
    volatile: tuple[Path, ...] = ()
    """Fields that git alone does not decide: a chart makes them up, looks them up or sets them by the occasion."""
    generated: tuple[Generated, ...] = ()
    """Those that it makes up, piece by piece."""
    rolling: frozenset[str] = frozenset()
    """The pieces that are meant to differ at each upgrade, such as a checksum or the time."""
    secrets: tuple[str, ...] = ()
    """The texts that the other pieces have been given."""
    invents: str = ""
    """Why applying it would put a new value in place of a generated one that may still be in use."""
    checksums: tuple[str, ...] = ()
    """Values that are digests of decrypted ones, from which a weak password could be guessed."""
    hook: Hook | None = None
    in_crds: bool = False
    """It is from a chart's `crds/`, which comes before all else."""
    masked: Masked | None = None
    """Set in a pull request's plan, where it has live values and stand-ins in place of secrets."""
    beside_chart: bool = False
    """It is deployed with a chart, and is no part of it."""
    implied: bool = False
    """No file has it: it is the namespace of an app with `create_namespace`."""
    secret_names: frozenset[str] = frozenset()
    """In a decrypted one, the keys and list items' names that were made from plaintext."""

    def body(self) -> Json:
        """Return a fresh copy, which the caller may edit."""
        body: Json = msgspec.json.decode(self.raw)
        return body

    def as_secret_as(self, source: "Manifest") -> "Manifest":
        """Return it with the marks of plaintext that the manifest has which it was made from."""
        return msgspec.structs.replace(
            self, decrypted=source.decrypted, checksums=source.checksums, secret_names=source.secret_names
        )

    def blanked(self) -> "Manifest":
        """Return it with stand-ins for what a chart made up, so that it may be cached and compared."""
        if not self.generated:
            return self
        body = self.body()
        for value in self.generated:
            paths.put(body, value.path, value.blank())
        name, raw = str(body["metadata"]["name"]), canonical(body)
        return msgspec.structs.replace(self, name=name, raw=raw, generated=(), rolling=frozenset(), secrets=())


def manifest_of(key: Key, manifests: Iterable[Manifest]) -> Manifest | None:
    """Return an object's manifest, which may name no namespace, or name one although its kind has none."""
    named = [m for m in manifests if (m.name, m.kind, group_of(m.api_version)) == (key.name, key.kind, key.group)]
    exact = [m for m in named if m.namespace == key.namespace]
    loose = [m for m in named if not m.namespace or not key.namespace]
    return next(iter(exact + loose), None)


class _Managed(msgspec.Struct):
    managedFields: list[Json] = []


class _Managers(msgspec.Struct):
    metadata: _Managed


_managers = msgspec.json.Decoder(_Managers).decode


class Live(msgspec.Struct, frozen=True, dict=True):
    """One object as the server returned it."""

    key: Key
    uid: str
    version: str
    """Its resourceVersion."""
    app: str
    """The value of its app label, which alone does not prove ownership."""
    controller: str
    """The UID of its controlling owner, if it has one."""
    deleting: bool
    raw: bytes

    @cached_property
    def body(self) -> Json:
        """Everything but `managedFields`. Shared: copy it before editing."""
        return self.peek()

    def peek(self) -> Json:
        """Return a fresh `body` that is not kept in memory."""
        body: Json = msgspec.json.decode(self.raw)
        body["metadata"].pop("managedFields", None)
        return body

    @property
    def managers(self) -> list[Json]:
        return _managers(self.raw).metadata.managedFields

    @property
    def labels(self) -> dict[str, str]:
        return self.body["metadata"].get("labels") or {}

    def cached(self, compute: Callable[["Live", *_Arguments], _T], *arguments: *_Arguments) -> _T:
        """Return `compute(self, *arguments)`, which runs once for this version of the object."""
        key = (compute, *arguments)
        if key not in self._computed:
            self._computed[key] = compute(self, *arguments)
        return cast(_T, self._computed[key])

    def remember(self, compute: Callable[["Live"], _T], value: _T) -> None:
        """Make `cached(compute)` return a value that is already known."""
        self._computed[(compute,)] = value

    @cached_property
    def _computed(self) -> dict[tuple[object, ...], object]:
        return {}
