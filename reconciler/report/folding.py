"""An app's changes with nothing said twice: what many objects share is listed once, and alike objects share a row."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from reconciler.model.objects import Key
from reconciler.model.outcome import HIDDEN, NEW_TEMPLATE, Change, FieldDiff, Outcome
from reconciler.report import wording

_MANY = 3


class Row(NamedTuple):
    change: Change
    """Its diff has only the fields that it does not share."""
    shared: tuple[int, ...] = ()
    """The numbers of the shared changes that it has too."""
    alike: tuple[Key, ...] = ()
    """All the objects that the row stands for, if that is more than one."""

    @property
    def objects(self) -> int:
        return len(self.alike) or 1

    @property
    def effect(self) -> str:
        return f"{self.change.effect} each" if self.alike and self.change.pods_replaced else self.change.effect

    @property
    def remarks(self) -> list[str]:
        return [*wording.remarks(self.change), *(f"shared change {number}" for number in self.shared)]


class Shared(NamedTuple):
    """Fields that change alike in the same objects."""

    number: int
    fields: Sequence[FieldDiff]
    objects: int


class Folded(NamedTuple):
    rows: list[Row]
    """The most dangerous first."""
    shared: list[Shared]


def unfolded(outcome: Outcome) -> Folded:
    """Return a row for each change, without the reasons that the report gives anyway."""
    kept = {(note.key, note.message) for note in outcome.kept}

    def is_repeated(reason: str, change: Change) -> bool:
        return (change.key, reason) in kept or (reason.startswith(NEW_TEMPLATE) and bool(change.diff))

    def tidied(change: Change) -> Change:
        reasons = tuple(reason for reason in change.reasons if not is_repeated(reason, change))
        return change if reasons == change.reasons else replace(change, reasons=reasons)

    return Folded([Row(tidied(change)) for change in wording.by_danger(outcome.changes)], [])


def folded(outcome: Outcome) -> Folded:
    """Return the rows, and what they share. A change that is held or loses data keeps its row and its whole diff."""
    rows = unfolded(outcome).rows
    shared, numbers = _shared([row.change for row in rows if _may_share(row.change)])
    groups = defaultdict(list)
    for position, row in enumerate(rows):
        if numbers and _may_share(row.change):
            row = _without_shared(row.change, numbers)
        groups[_likeness(row) or position].append(row)
    return Folded(list(map(_merged, groups.values())), shared)


def _may_share(change: Change) -> bool:
    return bool(change.diff) and not (change.held or change.data_loss or change.runs)


def _shared(changes: Sequence[Change]) -> tuple[list[Shared], dict[str, int]]:
    """Return the shared changes, and the number of the one that each such field is in."""
    # Fields are told apart as text, since they hold lists and mappings, and since Python takes 1 and true for equal.
    fields, having = {}, defaultdict(list)
    for position, change in enumerate(changes):
        for field in change.diff:
            fields[text := repr(field)] = field
            having[text].append(position)
    together = defaultdict(list)
    for text, positions in having.items():
        # Two hidden values are not known to be equal.
        if len(positions) >= _MANY and HIDDEN not in text:
            together[tuple(positions)].append(text)
    shared, numbers = [], {}
    for number, (objects, texts) in enumerate(together.items(), 1):
        shared.append(Shared(number, [fields[text] for text in texts], len(objects)))
        numbers.update(dict.fromkeys(texts, number))
    return shared, numbers


def _without_shared(change: Change, numbers: dict[str, int]) -> Row:
    found = [numbers.get(repr(field)) for field in change.diff]
    own = tuple(field for field, number in zip(change.diff, found, strict=True) if number is None)
    return Row(replace(change, diff=own), tuple(sorted(set(filter(None, found)))))


def _likeness(row: Row) -> tuple[object, ...] | None:
    """Return what a row has in common with those that it may be merged with, or None if it must stand alone."""
    change = row.change
    if not row.shared or change.diff or change.call_outs or change.category in ("destructive", "run"):
        return None
    return change.category, change.effect, change.reasons, tuple(row.remarks)


def _merged(rows: Sequence[Row]) -> Row:
    return rows[0]._replace(alike=tuple(row.change.key for row in rows)) if len(rows) > 1 else rows[0]
