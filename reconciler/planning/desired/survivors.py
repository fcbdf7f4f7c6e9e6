"""Which of a chart's generated pieces the cluster still holds, and which it has lost."""

import json
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, pairwise
from typing import Any, NamedTuple

from reconciler.kube.kinds import SECRET
from reconciler.model import paths
from reconciler.model.generated import PEM, Generated, Piece, innermost, pieces_in
from reconciler.model.objects import Key, Live, Manifest
from reconciler.model.record import Entry
from reconciler.planning.desired import old_pieces
from reconciler.planning.desired.chart_objects import Terms

_GONE = "its generated value is gone from the cluster, and what still uses the old one would stop working"
_UNFOUND = "its generated value cannot be found in the edited text, and would be replaced"
_CERTIFICATES = "one of the certificates and keys that work together is new or gone, so all would be replaced"
_HASH = "it gets a new password hash, which cannot be made to match a generated password that is kept"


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
        """Whether it may be deleted in the ordinary course of things, as a hook or a Job is."""
        return self.key.kind in ("Job", "Pod") or self.manifest.hook is not None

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
    for piece, text in chain(own, *(_from_renamed(subject, leaving) for subject in subjects)):
        texts.setdefault(piece, text)
    lost = {piece: why for subject in subjects for piece, why in _lost(subject, texts, terms)}
    lasting = {piece for subject in subjects for piece in _lasting(subject)}
    fresh = lasting - texts.keys()
    if fresh != lasting:
        lost |= dict.fromkeys(fresh.intersection(_password_hashes(subjects)), _HASH)
    replaced = _parted_families(texts, fresh)
    texts = {piece: text for piece, text in texts.items() if piece not in replaced}
    return Survivors(texts, lost | dict.fromkeys(replaced, _CERTIFICATES))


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


def _lost(subject: Subject, texts: Mapping[Piece, str], terms: Terms) -> Iterator[tuple[Piece, str]]:
    if subject.is_passing:
        return
    varied = terms.before.varying.get(terms.name_of(subject.manifest), ()) if terms.before else None
    was_applied = terms.adopts or bool(subject.entry and subject.entry.uid)
    for value in subject.manifest.generated:
        missing = [
            one for one in pieces_in(value.parts) if one not in texts and one.text not in subject.manifest.rolling
        ]
        had_one = was_applied and (varied is None or value.path in varied)
        if not (missing and had_one):
            continue
        stored = subject.stored(value)
        if not stored:
            yield from ((piece, _GONE) for piece in missing)
        elif old_pieces.drops_words(str(value.value(lambda piece: texts.get(piece, piece.text))), str(stored)):
            yield from ((piece, _UNFOUND) for piece in missing)


def _password_hashes(subjects: Sequence[Subject]) -> Iterator[Piece]:
    """Yield bcrypt's salts and digests, which follow the cost as in `$2a$10$`."""
    for value in (value for subject in subjects for value in subject.manifest.generated):
        for before, part in pairwise(innermost(value.parts)):
            if isinstance(part, Piece) and "$2a$" in str(before)[-9:]:
                yield part


def _parted_families(texts: Mapping[Piece, str], fresh: set[Piece]) -> set[Piece]:
    """Return the keys and certificates of each family that would otherwise be part old and part new."""
    kept, new = ({piece.text for piece in pieces if PEM.fullmatch(piece.text)} for pieces in (texts, fresh))
    if not (kept and new):
        return set()
    from reconciler.kube.certificates import families  # Its library is slow to import.

    return {Piece(text) for family in families(kept | new) if family & kept and family & new for text in family}
