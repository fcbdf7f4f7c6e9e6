"""Fitting a document under a size limit by leaving out what matters least, and counting it."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import count
from typing import NamedTuple

from reconciler.model.text import plural


class Item(NamedTuple):
    text: str
    noun: str
    """What it is counted as when left out."""
    rank: int
    """The highest is left out first."""
    stands_for: int = 1


class Section(NamedTuple):
    """Entries that may be left out one by one. `head` and `tail` appear only if some entry does."""

    head: str
    entries: Sequence[Item]
    tail: str = ""


class Group(NamedTuple):
    """Parts that take no room, not even for their plain text, once all their entries are left out."""

    parts: Sequence["str | Section | Group"]
    noun: str
    """What it is then counted as."""


Part = str | Section | Group


class _Seat(NamedTuple):
    """Where a section is. There may be too many in groups to show an entry of each, so groups take turns too."""

    section: int
    """Its number within the outermost group."""
    group: int


_UNGROUPED = _Seat(0, 0)


class _Turn(NamedTuple):
    """An entry's place in the queue for room. Sections take turns, so that a long one starves no other."""

    rank: int
    position: int
    seat: _Seat


def fit(top: str, parts: Sequence[Part], limit: int | None) -> str:
    """Return the document, with as many entries as fit in `limit`. Only `top` is never left out.

    `limit` counts UTF-8 bytes, which no forge's idea of a character exceeds.
    """
    whole = _join(top, parts, None)
    if limit is None or len(whole.encode()) <= limit:
        return whole
    cutoffs = sorted(set(_turns(parts)))
    fitting = bisect_right(cutoffs, limit, key=lambda cutoff: len(_join(top, parts, cutoff).encode()))
    if fitting:
        return _join(top, parts, cutoffs[fitting - 1])
    bare = f"{top}\n\n_The details do not fit here._\n"
    if len(bare.encode()) > limit:
        raise ValueError(f"A limit of {limit} bytes leaves no room for the headline.")
    return bare


def _seats(group: int) -> Iterator[_Seat]:
    return (_Seat(section, group) for section in count(1))


def _turns(parts: Sequence[Part], seats: Iterator[_Seat] | None = None) -> Iterator[_Turn]:
    for index, part in enumerate(parts):
        if isinstance(part, Group):
            yield from _turns(part.parts, seats or _seats(index))
        elif isinstance(part, Section):
            seat = next(seats) if seats else _UNGROUPED
            yield from (_Turn(entry.rank, i, seat) for i, entry in enumerate(part.entries))


def _join(top: str, parts: Sequence[Part], cutoff: _Turn | None) -> str:
    blocks, in_groups = [top], Counter[str]()
    for index, part in enumerate(parts):
        if isinstance(part, str):
            blocks.append(part)
        elif isinstance(part, Group):
            blocks += _group(part, _seats(index), cutoff, in_groups)
        else:
            omitted = Counter[str]()
            blocks += _section(part, _UNGROUPED, cutoff, omitted)
            blocks += _left_out(omitted)
    return "\n\n".join([*blocks, *_left_out(in_groups)]) + "\n"


def _group(group: Group, seats: Iterator[_Seat], cutoff: _Turn | None, outer: Counter[str]) -> list[str]:
    """Return the group's blocks. If it is left out whole, it and its entries are counted in `outer`."""
    blocks, omitted, shows_entries = [], Counter[str](), False
    for part in group.parts:
        if isinstance(part, str):
            blocks.append(part)
            continue
        if isinstance(part, Group):
            shown = _group(part, seats, cutoff, omitted)
        else:
            shown = _section(part, next(seats), cutoff, omitted)
        blocks += shown
        shows_entries = shows_entries or bool(shown)
    if omitted and not shows_entries:
        outer[group.noun] += 1
        outer.update(omitted)
        return []
    return [*blocks, *_left_out(omitted)]


def _section(section: Section, seat: _Seat, cutoff: _Turn | None, omitted: Counter[str]) -> list[str]:
    """Return the section's block, if it has one, and count in `omitted` the entries that are left out."""
    shown = []
    for i, entry in enumerate(section.entries):
        if cutoff is None or (entry.rank, i, seat) < cutoff:
            shown.append(entry.text)
        else:
            omitted[entry.noun] += entry.stands_for
    return ["\n".join([section.head, *shown, section.tail]).strip()] if shown else []


def _left_out(omitted: Counter[str]) -> list[str]:
    counts = ", ".join(plural(number, noun) for noun, number in omitted.items())
    return [f"_Left out for lack of room: {counts}._"] if omitted else []
