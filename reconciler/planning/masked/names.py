"""Gives objects their live names, where those are made up or hold a digest of secrets."""

import re
from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from reconciler.kube.kinds import SECRET
from reconciler.kube.secrets import CONTENT_HASH
from reconciler.model.objects import Key, Manifest, digest
from reconciler.model.record import Entry
from reconciler.planning.desired import generated_names
from reconciler.planning.desired.chart_objects import Terms
from reconciler.planning.masked.sides import Side, Sides

NEW_HASH = "-hhhhhhhhhh"
"""Stands for the hash of any other contents than the deployed ones."""


def generated(manifests: Sequence[Manifest], inventory: Mapping[Key, Entry], terms: Terms) -> list[Manifest]:
    """Return a chart's manifests with the names that it made up before. A new one is left blank."""
    owned = {(key.kind, key.name) for key in inventory}
    named = generated_names.find(tuple(manifests), inventory, terms).manifests
    return [one if (one.kind, one.name) in owned else replace(one, name=one.blanked().name) for one in named]


def secret_hashes(inventory: Mapping[Key, Entry]) -> list[str]:
    """Return the names of the app's Secrets that end in a hash of their plaintext."""
    secrets = (key.name for key, entry in inventory.items() if entry.decrypted and key.group_kind == SECRET)
    return [name for name in secrets if CONTENT_HASH.search(name)]


def rehashed(sides: Sides, inventory: Mapping[Key, Entry]) -> Sides:
    """Return the sides with the live name for each Secret that Kustomize generates alike in both, or else a new one.

    So no name that a pull request writes or generates can hit on the live one by guessing its contents.
    """
    live = {CONTENT_HASH.sub("", name): name for name in secret_hashes(inventory)}
    varying = _hashed(sides.new.one.manifests) - _hashed(sides.new.other.manifests)
    stems = {*live, *(CONTENT_HASH.sub("", name) for name in varying)}
    if not stems:
        return sides
    pattern = re.compile(f'(?<=")({"|".join(map(re.escape, stems))}){CONTENT_HASH.pattern.removesuffix("$")}(?=")')
    deployed = _hashed(sides.old.one.manifests) | _hashed(sides.old.other.manifests)

    def name(found: re.Match[str]) -> str:
        return live.get(found[1], found[0]) if found[0] in deployed else found[1] + NEW_HASH

    def renamed(manifest: Manifest) -> Manifest:
        raw = pattern.sub(name, manifest.raw.decode()).encode()
        if raw == manifest.raw:
            return manifest
        return replace(manifest, name=pattern.sub(name, f'"{manifest.name}"')[1:-1], raw=raw, digest=digest(raw))

    def side(renders: Side) -> Side:
        return Side(*(replace(one, manifests=tuple(map(renamed, one.manifests))) for one in renders))

    return sides._replace(old=side(sides.old), new=side(sides.new))


def _hashed(manifests: Sequence[Manifest]) -> set[str]:
    return {one.name for one in manifests if one.kind == "Secret" and CONTENT_HASH.search(one.name)}
