"""Which of a chart's generated pieces the cluster still holds, and which it has lost."""

import json
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from typing import Any, NamedTuple

from reconciler.kube.kinds import SECRET
from reconciler.kube.secrets import fold_string_data
from reconciler.model import paths
from reconciler.model.generated import PEM, Generated, Piece, innermost, pieces_in
from reconciler.model.objects import Key, Live, Manifest
from reconciler.model.password_hashes import HASH, rehashed, source_of
from reconciler.model.paths import Item, Path
from reconciler.model.record import Entry
from reconciler.planning.desired import old_pieces
from reconciler.planning.desired.chart_objects import Terms

_GONE = "its generated value is gone from the cluster, and what still uses the old one would stop working"
_UNFOUND = "its generated value cannot be found in the edited text, and would be replaced"
_MOVED = "it drops one generated value and gains another. If that is the same one, copy it to its new place first"
_CERTIFICATES = (
    "one of the certificates and keys that work together is new, gone or for other names, so all are replaced"
)


class Subject(NamedTuple):
    """One of a chart's objects, with what the cluster has of it."""

    key: Key
    manifest: Manifest
    live: Live | None
    entry: Entry | None
    renewed: bool
    """It is yet to be written for an install or upgrade."""

    @property
    def is_passing(self) -> bool:
        """Whether it may be deleted in the ordinary course of things, as a Job is."""
        hook = self.manifest.hook
        return self.key.kind in ("Job", "Pod") or bool(hook and hook.deleted_on)

    def varied(self, terms: Terms) -> tuple[Path, ...] | None:
        """Return the fields that varied when it was last deployed, or None if that is not on record."""
        return terms.before.varying.get(terms.name_of(self.manifest), ()) if terms.before else None

    def left_behind(self, terms: Terms) -> dict[Path, str]:
        """Return the live values of the fields that varied, and that the manifest no longer has."""
        if self.live is None or not (varied := self.varied(terms)):
            return {}
        body = self.manifest.body()
        fold_string_data(body)
        gone = {path: paths.get(self.live.body, path) for path in varied if paths.get(body, path) is None}
        return {path: text for path, text in gone.items() if isinstance(text, str) and text and "metadata" not in path}

    def keeps(self, piece: Piece) -> bool:
        return not (self.renewed and piece.text in self.manifest.rolling)

    def stored(self, value: Generated) -> Any:
        """Return a generated field's live value. An item of a list may have moved within it."""
        if self.live is None:
            return None
        found = paths.get(self.live.body, value.path)
        if not isinstance(value.path[-1], int) or not value.is_text:
            return found
        listed = paths.items(self.manifest.body(), value.path[:-1])
        others = [found, *paths.items(self.live.body, value.path[:-1])]
        items = [one for one in others if isinstance(one, str) and one not in listed]
        length = len(listed[value.path[-1]])
        items.sort(key=lambda item: (-len(old_pieces.find(value.parts, item)), len(item) != length))
        return next(iter(items), None)

    def own(self, value: Generated) -> dict[Piece, str]:
        """Return the pieces that this field has in the cluster, and is to keep."""
        stored = self.stored(value)
        if stored is None or stored == "":
            return {}
        found = old_pieces.find(value.parts, str(stored) if value.is_text else json.dumps(stored))
        return {piece: text for piece, text in found.items() if self.keeps(piece)}


class Survivors(NamedTuple):
    texts: Mapping[Piece, str]
    lost: Mapping[Piece, str]
    """Those that are made up anew although something may depend on an older value, each with the reason."""


def find(subjects: Sequence[Subject], leaving: Sequence[Live], terms: Terms) -> Survivors:
    """`leaving` are the app's objects that the chart has dropped, among which a Secret may have been renamed."""
    own = (
        found
        for subject in sorted(subjects, key=_trust)
        for value in sorted(subject.manifest.generated, key=lambda value: len(list(innermost(value.parts))))
        for found in subject.own(value).items()
    )
    texts: dict[Piece, str] = {}
    moved = (found for one in subjects for found in chain(_from_renamed(one, leaving), _from_container(one, terms)))
    for piece, text in chain(own, moved):
        texts.setdefault(piece, text)
    lost = {piece: why for subject in subjects for piece, why in _lost(subject, texts, terms)}
    lasting = {piece for subject in subjects for piece in _lasting(subject)}
    lost |= dict.fromkeys(_unfit_certificates(texts, lasting, terms), _CERTIFICATES)
    if not lasting <= texts.keys():
        texts, lost = _with_true_hashes(texts, lost, lasting)
    return Survivors({piece: text for piece, text in texts.items() if piece not in lost}, lost)


def _trust(subject: Subject) -> tuple[bool, str]:
    """Where objects disagree, the oldest Secret is the likeliest to have the value that a database was given."""
    created = paths.get(subject.live.body, "metadata.creationTimestamp", "") if subject.live else ""
    return subject.key.group_kind != SECRET, created


def _lasting(subject: Subject) -> list[Piece]:
    pieces = (piece for value in subject.manifest.generated for piece in pieces_in(value.parts))
    return [piece for piece in pieces if piece.text not in subject.manifest.rolling]


def _from_renamed(subject: Subject, leaving: Sequence[Live]) -> Iterator[tuple[Piece, str]]:
    if subject.live or subject.key.group_kind != SECRET:
        return
    for value in subject.manifest.generated:
        alike = [one for one in leaving if one.key[:3] == subject.key[:3] and paths.get(one.body, value.path)]
        if len(alike) == 1:
            yield from subject._replace(live=alike[0]).own(value).items()


def _from_container(subject: Subject, terms: Terms) -> Iterator[tuple[Piece, str]]:
    """Yield the pieces of variables whose container has been renamed."""
    for path, text in subject.left_behind(terms).items():
        for value in subject.manifest.generated:
            if value.is_text and value.path[-3:] == path[-3:] and isinstance(path[-2], Item):
                yield from (found for found in old_pieces.find(value.parts, text).items() if subject.keeps(found[0]))


def _lost(subject: Subject, texts: Mapping[Piece, str], terms: Terms) -> Iterator[tuple[Piece, str]]:
    if subject.is_passing or not (terms.adopts or (subject.entry and subject.entry.uid)):
        return
    varied, rolling = subject.varied(terms), subject.manifest.rolling
    for value in subject.manifest.generated:
        missing = [one for one in pieces_in(value.parts) if one not in texts and one.text not in rolling]
        if not missing:
            continue
        stored = subject.stored(value)
        if varied is not None and value.path not in varied:
            yield from ((piece, _MOVED) for piece in missing if subject.left_behind(terms))
        elif not stored:
            yield from ((piece, _GONE) for piece in missing)
        elif old_pieces.drops_words(str(value.value(lambda piece: texts.get(piece, piece.text))), str(stored)):
            yield from ((piece, _UNFOUND) for piece in missing)


def _with_true_hashes(
    texts: dict[Piece, str], lost: dict[Piece, str], lasting: set[Piece]
) -> tuple[dict[Piece, str], dict[Piece, str]]:
    """Make each hash of a generated password follow that password, whether it is kept or lost."""
    texts, lost = dict(texts), dict(lost)
    for hashed in [piece for piece in lasting if HASH.fullmatch(piece.text)]:
        source = source_of(hashed, lasting)
        if source in lost:
            lost[hashed] = lost[source]
        elif source not in texts and hashed in texts:
            lost[hashed] = _GONE
        elif source in texts and hashed not in texts:
            texts[hashed] = rehashed(hashed, texts[source])
            lost.pop(hashed, None)
    return texts, lost


def _unfit_certificates(texts: Mapping[Piece, str], lasting: set[Piece], terms: Terms) -> set[Piece]:
    """Return the keys and certificates of each family that cannot be kept whole."""
    blocks = {piece.text for piece in lasting if PEM.fullmatch(piece.text)}
    kept = {block for block in blocks if Piece(block) in texts}
    may_be_renamed = terms.renews or terms.adopts
    if not kept or (kept == blocks and not may_be_renamed):
        return set()
    from reconciler.kube import certificates  # Its library is slow to import.

    def is_outgrown(block: str) -> bool:
        added = certificates.names_in(block) - certificates.names_in(texts[Piece(block)])
        return any(not any(piece.text in name for piece in lasting) for name in added)

    unfit = (blocks - kept) | set(filter(is_outgrown, kept if may_be_renamed else ()))
    parted = (family for family in certificates.families(blocks) if family & kept and family & unfit) if unfit else ()
    return {Piece(block) for family in parted for block in family}
