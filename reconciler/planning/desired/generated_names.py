"""Finds the names that a release gave to objects whose names a chart makes up."""

from collections.abc import Mapping
from typing import NamedTuple

from msgspec.structs import replace

from reconciler.model.generated import Generated, Piece, pieces_in, text_of
from reconciler.model.objects import Key, Manifest
from reconciler.model.record import Entry
from reconciler.planning.desired import old_pieces
from reconciler.planning.desired.chart_objects import Terms

_NAME = ("metadata", "name")


class Named(NamedTuple):
    manifests: list[Manifest]
    pieces: dict[Piece, str]
    """The text of each piece that is in a name, which every reference to that object must have too."""


def find(manifests: tuple[Manifest, ...], inventory: Mapping[Key, Entry], terms: Terms) -> Named:
    """Return the manifests under the names that they have. Between upgrades, none gets a new one."""
    named = Named([], {})
    taken = {(manifest.kind, manifest.name) for manifest in manifests}
    for manifest in manifests:
        name = next((value for value in manifest.generated if value.path == _NAME), None)
        if name is None:
            named.manifests.append(manifest)
        elif old := _earlier(manifest, name, inventory, terms, taken):
            taken.add((manifest.kind, old))
            named.pieces.update(old_pieces.find(name.parts, old))
            named.manifests.append(replace(manifest, name=old))
        elif terms.renews:
            named.pieces.update({piece: piece.text for piece in pieces_in(name.parts)})
            named.manifests.append(manifest)
    return named


def _earlier(
    manifest: Manifest, name: Generated, inventory: Mapping[Key, Entry], terms: Terms, taken: set[tuple[str, str]]
) -> str | None:
    alike = [
        key
        for key in inventory
        if key.kind == manifest.kind
        and key.namespace in ("", manifest.namespace or terms.namespace)
        and (key.kind, key.name) not in taken
        and _fits(name, key.name)
    ]
    current = [key for key in alike if inventory[key].manifest.startswith(terms.mark)]
    is_renewed = terms.renews and any(piece.text in manifest.rolling for piece in pieces_in(name.parts))
    return next((key.name for key in (current if current or is_renewed else alike)), None)


def _fits(name: Generated, text: str) -> bool:
    found = old_pieces.find(name.parts, text)
    rebuilt = text_of(name.parts, lambda piece: found.get(piece, ""))
    return rebuilt == text and all(len(found.get(piece, "")) == len(piece.text) for piece in pieces_in(name.parts))
