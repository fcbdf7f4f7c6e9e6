"""The report that leaves the terminal: `-o markdown`, the status commit and the pull-request comment."""

from collections.abc import Iterator, Sequence

import msgspec

from reconciler.model.outcome import HIDDEN, Change, Outcome, Problem
from reconciler.model.publishing import published
from reconciler.model.text import plural, shorten, visible
from reconciler.report import wording
from reconciler.report.diff import diff_lines
from reconciler.report.quoting import code, fence_for, prose
from reconciler.report.truncate import Item, Section, fit

_URGENT, _DESTRUCTIVE, _NOTE, _SCALE, _IN_PLACE, _SKIPPED, _DIFF = range(7)
_RANKS = {"destructive": _DESTRUCTIVE, "scale-only": _SCALE, "in-place": _IN_PLACE}
_COLUMNS = "| Class | Action | Object | Effect | Source |\n|---|---|---|---|---|"
_FOLD_END = "\n</details>"
_UNFOLDED_ROWS = 10


def to_markdown(outcomes: Sequence[Outcome], limit: int | None = None, notes: Sequence[str] = ()) -> str:
    """Return the report, showing only what may be published. It ends with a newline.

    `limit` is in UTF-8 bytes. `notes` are plain sentences for under the headline.
    """
    outcomes = list(map(published, outcomes))
    parts: list[str | Section] = [quoted_notes(notes)]
    if len(outcomes) == 1:
        return fit(f"### {_headline(outcomes[0])}", [*parts, *_app(outcomes[0])], limit)
    quiet = []
    for outcome in sorted(outcomes, key=_worst_first):
        if outcome.changes or outcome.warnings or outcome.result not in ("planned", "synced"):
            parts += [f"#### {_headline(outcome)}", *_app(outcome)]
        else:
            quiet.append(Item(f"- {_name(outcome)}", "unchanged app", _SKIPPED))
    parts.append(Section(_fold(f"No changes in {plural(len(quiet), 'app')}"), quiet, _FOLD_END))
    return fit(f"### {_icon(outcomes)} {wording.overall_headline(outcomes)}", parts, limit)


def quoted_notes(notes: Sequence[str]) -> Section:
    """Return plain sentences as warnings that stand under a headline."""
    return Section("", [Item(f"> ⚠️ {prose(note)}\n", "note", _URGENT) for note in notes])


def _worst_first(outcome: Outcome) -> tuple[bool, bool]:
    return not any(change.data_loss for change in outcome.changes), outcome.result in ("planned", "synced")


def _icon(outcomes: Sequence[Outcome]) -> str:
    results = {outcome.result for outcome in outcomes}
    if results & {"failed", "rolled-back"}:
        return "❌"
    if any(change.data_loss for outcome in outcomes for change in outcome.changes):
        return "🛑"
    return "✋" if "held" in results else "✅"


def _headline(outcome: Outcome) -> str:
    return f"{_icon([outcome])} {_name(outcome)} · {wording.headline(outcome)}"


def _name(outcome: Outcome) -> str:
    return f"{code(outcome.name)} on {code(outcome.cluster)}" if outcome.cluster else code(outcome.name)


def _fold(summary: str) -> str:
    return f"<details><summary>{summary}</summary>\n"


def _app(outcome: Outcome) -> Iterator[str | Section]:
    changes = wording.by_danger(outcome.changes)
    yield Section("**Errors**\n", _problems(outcome.errors, "❌", "error", _URGENT))
    yield from _changes(changes, outcome)
    yield from _reverted(outcome)
    for heading, kept in wording.kept_by_heading(outcome).items():
        yield Section(f"**{heading}**\n", _problems(kept, "↔️", "kept value", _NOTE))
    yield Section("**Warnings**\n", _problems(outcome.warnings, "⚠️", "warning", _NOTE))
    diffs = [_details(change) for change in changes if change.diff or (change.reasons and not change.held)]
    yield Section(_fold("Diffs and reasons"), diffs, _FOLD_END)
    yield Section(_fold("Skipped"), _problems(outcome.skipped, "⏭️", "skipped file", _SKIPPED), _FOLD_END)
    yield _footer(outcome)


def _changes(changes: list[Change], outcome: Outcome) -> Iterator[Section]:
    """Yield the tables of held changes, of the others, of hooks' runs and of drift."""
    held = [change for change in changes if change.held]
    others = [change for change in changes if not change.held and not change.runs]
    runs = wording.hook_runs(change for change in changes if not change.held)
    yield from _held(held, outcome)
    yield from _tables("**Other changes**\n\n" if held else "", [change for change in others if not change.drift])
    yield Section(f"**Hooks**, in the order that they run\n\n{_COLUMNS}", list(map(_row, runs)))
    yield from _tables(
        "**Drift**, which this change did not cause. A sync brings it in line with git too.\n\n",
        [change for change in others if change.drift],
    )


def _reverted(outcome: Outcome) -> Iterator[str | Section]:
    target = f" to {code(wording.short_revision(outcome.reverted_to))}" if outcome.reverted_to else ""
    if outcome.reverted:
        yield from _tables(f"**Reverted**{target}\n\n", wording.by_danger(outcome.reverted))
    elif target:
        yield f"**Reverted**{target}"


def _footer(outcome: Outcome) -> str:
    parts = []
    if outcome.revision:
        parts.append(f"Revision {code(wording.short_revision(outcome.revision))}")
    if outcome.uncommitted:
        parts.append("with uncommitted changes")
    parts.append(f"{plural(outcome.unchanged, 'object')} unchanged")
    return f"<sub>{' · '.join(parts)}</sub>"


def _held(held: list[Change], outcome: Outcome) -> Iterator[Section]:
    yield Section(f"**Held for approval.** {wording.hold_consequence(outcome)}\n\n{_COLUMNS}", list(map(_row, held)))
    trailers = [visible(change.approval_trailer(outcome.name)) for change in held]
    fence = fence_for("\n".join(trailers))
    yield Section(
        f"To approve, add to a commit message:\n\n{fence}text",
        [Item(trailer, "approval trailer", _URGENT) for trailer in trailers],
        fence,
    )


def _tables(heading: str, changes: list[Change]) -> Iterator[Section]:
    routine = [change for change in changes if _rank(change) == _IN_PLACE]
    if len(routine) <= _UNFOLDED_ROWS:
        yield Section(heading + _COLUMNS, list(map(_row, changes)))
        return
    rest = [_row(change) for change in changes if _rank(change) != _IN_PLACE]
    yield Section(heading + _COLUMNS, rest)
    fold = _fold(plural(len(routine), "in-place change"))
    if not rest:
        fold = heading + fold
    yield Section(f"{fold}\n{_COLUMNS}", list(map(_row, routine)), _FOLD_END)


def _rank(change: Change) -> int:
    if change.held or change.data_loss:
        return _URGENT
    return _DESTRUCTIVE if change.runs else _RANKS[change.class_]


def _row(change: Change) -> Item:
    effect = prose(change.effect)
    noun = f"held {change.class_} change" if change.held else f"{change.class_} change"
    if change.data_loss:
        effect = f"🛑 **{wording.DATA_LOSS}:** {effect}"
        noun = f"{wording.DATA_LOSS} change"
    if remarks := wording.remarks(change):
        effect += f" _({', '.join(remarks)})_"
    if change.held and change.reasons:
        effect += f"<br><sub>{'; '.join(map(prose, change.reasons))}</sub>"
    cells = [change.class_, change.action, code(str(change.key)), effect, code(wording.place(change))]
    return Item(f"| {' | '.join(cells)} |", noun, _rank(change))


def _problems(problems: Sequence[Problem], icon: str, noun: str, rank: int) -> list[Item]:
    entries = []
    for problem in problems:
        subject = [code(str(problem.key or "")), code(wording.place(problem))]
        entries.append(Item(" ".join(filter(None, ["-", icon, *subject, prose(problem.message)])), noun, rank))
    return entries


def _details(change: Change) -> Item:
    fields = change.diff
    if change.adopt:
        # The app does not own this object, so not even its numbers are shown.
        fields = tuple(f if f.old is None else msgspec.structs.replace(f, old=HIDDEN) for f in fields)
    lines = [f"# {visible(shorten(reason, 600))}" for reason in change.reasons]
    # The gutter keeps a value's own text, such as a GitLab quick action, from ever being first on a line.
    lines += [f"{sign}   │ {text}" if nested else f"{sign} {text}" for sign, text, nested in diff_lines(fields)]
    body = "\n".join(lines)
    fence = fence_for(body)
    title = f"{change.action.capitalize()} {code(str(change.key))}"
    return Item(f"{title}\n\n{fence}diff\n{body}\n{fence}\n", "diff", _DIFF)
