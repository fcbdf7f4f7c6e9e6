"""One app's part of the Markdown report. Every outcome here is already published."""

from collections.abc import Iterable, Iterator, Sequence

from msgspec.structs import replace

from reconciler.model.outcome import CallOut, Change, Outcome, Problem
from reconciler.model.text import plural, shorten, some, visible
from reconciler.report import contents, folding, wording
from reconciler.report.diff import Line, diff_lines, shown_fields
from reconciler.report.folding import Folded, Row
from reconciler.report.quoting import code, fence_for, prose
from reconciler.report.truncate import Item, Section

URGENT, DESTRUCTIVE, ROLLING, NOTE, SCALE, IN_PLACE, SKIPPED, DIFF, CONTENTS = range(9)
_RANKS = {"destructive": DESTRUCTIVE, "rolling": ROLLING, "run": ROLLING, "scale-only": SCALE, "in-place": IN_PLACE}
_COLUMNS = "| Category | Action | Object | Effect | Source |\n|---|---|---|---|---|"
FOLD_END = "\n</details>"
UNFOLDED_ROWS = 10
_CALL_OUT_PHRASES = 50


def worst_first(outcome: Outcome) -> tuple[bool, bool]:
    return not any(change.data_loss for change in outcome.changes), outcome.result in ("planned", "synced")


def icon(outcomes: Sequence[Outcome]) -> str:
    results = {outcome.result for outcome in outcomes}
    if results & {"failed", "rolled-back"}:
        return "❌"
    if any(change.data_loss for outcome in outcomes for change in outcome.changes):
        return "🛑"
    return "✋" if "held" in results else "✅"


def app_headline(outcome: Outcome) -> str:
    return f"{icon([outcome])} {app_name(outcome)} · {wording.headline(outcome)}"


def app_name(outcome: Outcome) -> str:
    return f"{code(outcome.name)} on {code(outcome.cluster)}" if outcome.cluster else code(outcome.name)


def fold(summary: str) -> str:
    return f"<details><summary>{summary}</summary>\n"


def is_quiet(outcome: Outcome) -> bool:
    """Return whether there is nothing to say of it but that nothing changes."""
    return not (outcome.changes or outcome.warnings) and outcome.result in ("planned", "synced")


def app_parts(outcome: Outcome, apps: Sequence[str], summary: bool) -> Iterator[str | Section]:
    """Yield what stands under the headline. `apps` have this plan, and each needs approvals of its own."""
    outcome = replace(outcome, changes=tuple(replace(one, diff=shown_fields(one)) for one in outcome.changes))
    folded = folding.unfolded(outcome) if summary else folding.folded(outcome)
    held = [row for row in folded.rows if row.change.held]
    others = [row for row in folded.rows if not row.change.held]
    yield Section("**Errors**\n", _problems(outcome.errors, "❌", "error", URGENT))
    yield from _held(held, outcome, apps)
    yield from _call_outs(outcome.changes)
    yield from _changes("**Other changes**\n\n" if held else "", others, summary)
    yield from _reverted(outcome, summary)
    for heading, kept in () if summary else wording.kept_by_heading(outcome).items():
        yield Section(f"**{heading}**\n", _problems(kept, "↔️", "kept value", NOTE))
    yield Section("**Warnings**\n", _problems(outcome.warnings, "⚠️", "warning", NOTE))
    if not summary:
        yield from _details(folded, contents.of_app(outcome.changes))
    yield Section(fold("Skipped"), _problems(outcome.skipped, "⏭️", "skipped file", SKIPPED), FOLD_END)
    yield _footer(outcome)


def _call_outs(changes: Sequence[Change]) -> Iterator[Section]:
    for topic, heading in wording.TOPICS.items():
        noun, entries = wording.TOPIC_NOUNS[topic], []
        for key, one in wording.call_outs(changes):
            if one.topic == topic and one.dangers:
                text = f"- ⚠️ {code(str(key))} **{prose(wording.sensitivity(one))}** {_call_out_text(one)}"
                entries.append(Item(text, f"{wording.SENSITIVE} {noun}", URGENT))
            elif one.topic == topic:
                entries.append(Item(f"- {code(str(key))} {_call_out_text(one)}", noun, DESTRUCTIVE))
        yield Section(f"**{heading}**\n", entries)


def _call_out_text(call_out: CallOut) -> str:
    return some(map(prose, wording.phrases(call_out)), _CALL_OUT_PHRASES)


def _changes(heading: str, rows: Sequence[Row], summary: bool) -> Iterator[Section]:
    """Yield the tables of the changes that are not held: ordinary ones, hooks' runs and drift."""
    ordinary = [row for row in rows if not row.change.runs]
    runs = wording.hook_runs(row.change for row in rows)
    yield from _tables(heading, [row for row in ordinary if not row.change.drift], summary)
    yield Section(f"**Hooks**, in the order that they run\n\n{_COLUMNS}", [_row(Row(run)) for run in runs])
    yield from _tables(
        "**Drift**, which this change did not cause. A sync brings it in line with git too.\n\n",
        [row for row in ordinary if row.change.drift],
        summary,
    )


def _reverted(outcome: Outcome, summary: bool) -> Iterator[str | Section]:
    target = f" to {code(wording.short_revision(outcome.reverted_to))}" if outcome.reverted_to else ""
    if outcome.reverted:
        rows = list(map(Row, wording.by_danger(outcome.reverted)))
        yield from _tables(f"**Reverted**{target}\n\n", rows, summary)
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


def _held(held: list[Row], outcome: Outcome, apps: Sequence[str]) -> Iterator[Section]:
    yield Section(f"**Held for approval.** {wording.hold_consequence(outcome)}\n\n{_COLUMNS}", list(map(_row, held)))
    trailers = [visible(row.change.approval_trailer(app)) for app in apps for row in held]
    fence = fence_for("\n".join(trailers))
    yield Section(
        f"To approve, add to a commit message:\n\n{fence}text",
        [Item(trailer, "approval trailer", URGENT) for trailer in trailers],
        fence,
    )


def _tables(heading: str, rows: list[Row], summary: bool) -> Iterator[Section]:
    routine = [row for row in rows if _rank(row.change) == IN_PLACE]
    rest = [_row(row) for row in rows if _rank(row.change) != IN_PLACE]
    if summary:
        yield Section(heading + _COLUMNS, [*rest, *_counted([row.change for row in routine])])
    elif len(routine) <= UNFOLDED_ROWS:
        yield Section(heading + _COLUMNS, list(map(_row, rows)))
    else:
        yield Section(heading + _COLUMNS, rest)
        opening = fold(plural(sum(row.objects for row in routine), wording.NOUNS["in-place"]))
        yield Section(f"{'' if rest else heading}{opening}\n{_COLUMNS}", list(map(_row, routine)), FOLD_END)


def _counted(changes: Sequence[Change]) -> Iterator[Item]:
    """Yield a row for each action among these in-place changes."""
    for action, kinds in wording.kinds_by_action(changes).items():
        number = sum(1 for change in changes if change.action == action)
        yield Item(f"| in-place | {action} | {prose(kinds)} | | |", wording.NOUNS["in-place"], IN_PLACE, number)


def _rank(change: Change) -> int:
    if change.held or change.data_loss:
        return URGENT
    return DESTRUCTIVE if change.scales_to_zero else _RANKS[change.category]


def _row(row: Row) -> Item:
    change, effect = row.change, prose(row.effect)
    noun = f"held {wording.NOUNS[change.category]}" if change.held else wording.NOUNS[change.category]
    if change.data_loss:
        effect = f"🛑 **{wording.DATA_LOSS}:** {effect}"
        noun = f"{wording.DATA_LOSS} change"
    if row.remarks:
        effect += f" _({', '.join(row.remarks)})_"
    if change.held and change.reasons:
        effect += f"<br><sub>{'; '.join(map(prose, change.reasons))}</sub>"
    source = "" if row.alike else code(wording.place(change))
    cells = [change.category, change.action, _subject(row), effect, source]
    return Item(f"| {' | '.join(cells)} |", noun, _rank(change), row.objects)


def _subject(row: Row) -> str:
    names = ", ".join(code(str(key)) for key in row.alike or [row.change.key])
    return f"{plural(row.objects, 'object')}: {names}" if row.alike else names


def _problems(problems: Sequence[Problem], sign: str, noun: str, rank: int) -> list[Item]:
    entries = []
    for problem in problems:
        subject = [code(str(problem.key or "")), code(wording.place(problem))]
        entries.append(Item(" ".join(filter(None, ["-", sign, *subject, prose(problem.message)])), noun, rank))
    return entries


def _details(folded: Folded, created: contents.Shown) -> Iterator[Section]:
    """Yield the diffs and reasons, and then the contents of created objects."""
    diffs = [
        Item(_block(f"Shared change {number}, in {plural(objects, 'object')}", (), diff_lines(fields)), "diff", DIFF)
        for number, fields, objects in folded.shared
    ]
    for row in folded.rows:
        change = row.change
        if change.diff or (change.reasons and not change.held):
            title = f"{change.action.capitalize()} {_subject(row)}"
            diffs.append(Item(_block(title, change.reasons, diff_lines(change.diff)), "diff", DIFF))
    yield Section(fold("Diffs and reasons"), diffs, FOLD_END)
    blocks = (_block(code(str(key)), (), lines) for key, lines in created.lines.items() if lines)
    entries = [Item(block, "object listing", CONTENTS) for block in blocks]
    if created.left_out:
        entries.insert(0, Item(f"{contents.left_out_note(created)}\n", "note", CONTENTS))
    yield Section(fold("What the created objects hold"), entries, FOLD_END)


def _block(title: str, reasons: Iterable[str], shown: Iterable[Line]) -> str:
    lines = [f"# {visible(shorten(reason, 600))}" for reason in reasons]
    # The gutter keeps a value's own text, such as a GitLab quick action, from ever being first on a line.
    lines += [f"{sign}   │ {text}" if nested else f"{sign} {text}" for sign, text, nested in shown]
    body = "\n".join(lines)
    fence = fence_for(body)
    return f"{title}\n\n{fence}diff\n{body}\n{fence}\n"
