"""A fleet's apps by folder, and which of their plans are equal."""

import posixpath
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from reconciler.model.outcome import Change, Outcome, Problem
from reconciler.report.diff import shown_fields


class NoResult(NamedTuple):
    """An app of a fleet that has no outcome."""

    name: str
    cluster: str
    fleet: str
    why: str
    """Empty while it is being deployed."""
    expected: bool
    """It is on its way to an outcome."""


Entry = Outcome | NoResult


def outcomes_among(entries: Iterable[Entry]) -> list[Outcome]:
    return [entry for entry in entries if isinstance(entry, Outcome)]


def by_folder(entries: Sequence[Entry]) -> list[list[Entry]]:
    """Return the entries of each fleet's folder together, and each other app alone, in the order given."""
    found: dict[str | int, list[Entry]] = {}
    for position, entry in enumerate(entries):
        found.setdefault(entry.fleet or position, []).append(entry)
    return list(found.values())


def folded(outcomes: Iterable[Outcome]) -> list[list[Outcome]]:
    """Return the outcomes that have equal plans together. They must be published, or this compares their secrets."""
    found: dict[str, list[Outcome]] = {}
    for outcome in outcomes:
        # As text, since a diff holds lists and mappings, and since Python takes 1 and true for equal.
        found.setdefault(repr(_plan(outcome)), []).append(outcome)
    return list(found.values())


def places(outcome: Outcome) -> list[tuple[str, int]]:
    """Return the files and lines that a plan names. Equal plans may differ in them."""
    problems = (*outcome.errors, *outcome.warnings, *outcome.kept, *outcome.skipped)
    items: list[Change | Problem] = [*outcome.changes, *outcome.reverted, *problems]
    return [(item.file, item.line) for item in items]


def _plan(outcome: Outcome) -> Outcome:
    """Return the outcome without what is its cluster's own, and without what no reader is shown."""
    return replace(
        outcome,
        name="",
        cluster="",
        deploy=0,
        changes=tuple(map(_change, outcome.changes)),
        reverted=tuple(replace(_change(change), diff=(), contents=None) for change in outcome.reverted),
        errors=tuple(map(_problem, outcome.errors)),
        warnings=tuple(map(_problem, outcome.warnings)),
        kept=tuple(map(_problem, outcome.kept)),
        skipped=tuple(map(_problem, outcome.skipped)),
    )


def _change(change: Change) -> Change:
    nothing = frozenset[str]()
    shown = replace(change, diff=shown_fields(change), rule="", clear_old=nothing, clear_new=nothing, generated=nothing)
    return replace(shown, file="", line=0)


def _problem(problem: Problem) -> Problem:
    if problem.key:
        return replace(problem, file="", line=0)
    # With no object, the file is what it is about, so only the overlay's folder may differ.
    return replace(problem, file=posixpath.basename(problem.file))
