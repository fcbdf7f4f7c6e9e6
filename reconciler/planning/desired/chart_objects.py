"""Which objects a chart's release holds, and which of their fields git alone does not decide.

A chart is rendered blind, as an install that can look nothing up, and then as it is deployed. What differs *varies*.
"""

import re
from collections.abc import Mapping, Set

import msgspec
from msgspec.structs import replace

from reconciler.kube import secret_names
from reconciler.kube.secrets import fold_string_data
from reconciler.model import paths
from reconciler.model.app import Rendered
from reconciler.model.objects import Json, Key, Manifest, canonical, digest
from reconciler.model.paths import Item, Path
from reconciler.model.release import EXISTS, Release
from reconciler.planning.diff import differences

_CHECKSUM = re.compile("[0-9a-f]{64}")
_IDENTITY = {("apiVersion",), ("kind",), ("metadata", "name"), ("metadata", "namespace")}


class Terms(msgspec.Struct, frozen=True):
    """How a plan treats what varies in a chart."""

    release: Release
    namespace: str
    before: Release | None = None
    """What the record held, if anything."""
    renews: bool = False
    """It is another edition than the cluster has, so checksums and looked-up values are taken afresh."""
    adopts: bool = False
    """Something else has installed it."""
    left: Set[str] = frozenset()
    """The release's objects that the chart no longer renders, as when it looks for one before it creates it."""
    spent: Set[str] = frozenset()
    """Jobs that ran before it was adopted, and are gone."""
    blind: Mapping[str, Manifest] = {}
    is_sketch: bool = False
    """The manifests are the blind ones. They can only be proved unchanged, and never be applied."""

    @property
    def mark(self) -> str:
        """What begins the digest of a varying object that was written for this edition."""
        edition = self.release.edition
        return f"{digest(canonical([edition.chart, edition.objects]))}:"

    def name_of(self, subject: Manifest | Key) -> str:
        return _name(subject.blanked() if isinstance(subject, Manifest) else subject, self.namespace)


def _name(subject: Manifest | Key, namespace: str) -> str:
    return f"{subject.kind}/{subject.namespace or namespace}/{subject.name}"


def by_name(rendered: Rendered, namespace: str) -> dict[str, Manifest]:
    return {_name(manifest, namespace): manifest for manifest in rendered.manifests}


def can_be_sketched(terms: Terms) -> bool:
    """Return whether the blind render has all of the release's objects, by their true names."""
    before = terms.before
    if before is None or terms.renews or before.edition != terms.release.edition:
        return False
    return not any(EXISTS in fields or ("metadata", "name") in fields for fields in before.varying.values())


def sketched(rendered: Rendered, terms: Terms) -> Rendered:
    """Return the blind render, with the fields marked that varied when it was deployed."""
    varying = terms.release.varying
    marked = (replace(one, volatile=varying.get(terms.name_of(one), one.volatile)) for one in rendered.manifests)
    return replace(rendered, manifests=tuple(marked)) if varying else rendered


def settled(seen: Rendered, terms: Terms) -> tuple[Rendered, Terms]:
    """Return the release's manifests, each with its varying fields, and the terms that note them."""
    names = [terms.name_of(manifest) for manifest in seen.manifests]
    members = _members(set(names), terms)
    earlier = terms.before.varying if terms.before and not terms.renews else {}
    read_secrets = any(question.resource.kind == "Secret" for question in seen.lookups)
    manifests = []
    varying: dict[str, tuple[Path, ...]] = {}
    for name, manifest in zip(names, seen.manifests, strict=True):
        if name in members:
            manifests.append(_marked(manifest, terms.blind.get(name), earlier.get(name, ()), read_secrets))
            varying[name] = manifests[-1].volatile
    for name in members - set(names):
        varying[name] = tuple(path for path in earlier.get(name, ()) if path != EXISTS)
    for name in members ^ terms.blind.keys():
        varying[name] = (EXISTS, *varying.get(name, ()))
    release = replace(terms.release, varying={name: fields for name, fields in sorted(varying.items()) if fields})
    return replace(seen, manifests=tuple(manifests)), replace(terms, release=release, left=members - set(names))


def _members(rendered: Set[str], terms: Terms) -> set[str]:
    """Return the release's objects. Between upgrades, they are those that it began with."""
    blind = set(terms.blind)
    if terms.renews or terms.adopts or terms.spent or not blind:
        # Helm would delete a Secret that the chart creates only if it is missing, and its password with it.
        return {*rendered, *(name for name in blind if name.startswith("Secret/"))} - set(terms.spent)
    varying = terms.before.varying if terms.before else {}
    return blind ^ {name for name, fields in varying.items() if EXISTS in fields}


def _marked(manifest: Manifest, blind: Manifest | None, earlier: tuple[Path, ...], read_secrets: bool) -> Manifest:
    """Return the manifest with all its varying fields. One that may quote a Secret is treated as decrypted."""
    if blind and blind.raw == manifest.raw and not earlier:
        return manifest
    body = _body(manifest.blanked())
    if blind is None:
        doubted = [path for path, _, _ in differences({}, body) if path[:2] not in _IDENTITY]
        looked_up = [path for path in doubted if path[0] != "metadata"]
    else:
        doubted = looked_up = [_whole_lists(path) for path, _, _ in differences(_body(blind), body)]
    fields = dict.fromkeys([*manifest.volatile, *(blind.volatile if blind else ()), *looked_up, *earlier])
    fields.pop(EXISTS, None)
    may_quote = any(_may_quote(manifest, path, paths.get(body, path)) for path in doubted)
    if read_secrets and may_quote:
        manifest = secret_names.as_decrypted(manifest, set(secret_names.names_in((blind or manifest).body())))
    return replace(manifest, volatile=tuple(fields))


def _body(manifest: Manifest) -> Json:
    body = manifest.body()
    fold_string_data(body)
    return body


def _whole_lists(path: Path) -> Path:
    """An item that only sometimes exists cannot be put back in its place, so its list varies as a whole."""
    return path[:-1] if isinstance(path[-1], Item) else path


def _may_quote(manifest: Manifest, path: Path, value: object) -> bool:
    if manifest.kind == "Secret" and path[0] == "data":
        return False
    is_checksum = "annotations" in path and isinstance(value, str) and _CHECKSUM.fullmatch(value)
    return value is not None and not is_checksum
