"""The report for a terminal. Plain strings and ANSI codes: a layout engine would cost more than the plan."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from reconciler.model.outcome import Change, Outcome, Problem
from reconciler.model.text import plural, shorten, visible
from reconciler.report import wording
from reconciler.report.colours import ALARM, BOLD, CYAN, DIM, GREEN, RED, YELLOW, Paint, painter
from reconciler.report.folding import Row
from reconciler.report.text_changes import MESSAGE, call_out_blocks, call_out_lines, change_blocks, in_full, row_lines
from reconciler.report.wording import Headline

_RESULTS = {"planned": CYAN, "synced": GREEN, "held": YELLOW, "failed": RED, "rolled-back": RED}
_SKIPPED = 10
_LONG = 50
"""The number of lines beyond which a report starts with a summary."""
_LEADING = 5


def to_text(outcomes: Sequence[Outcome], color: bool, summary: bool = False) -> str:
    """Return the report, ending with a newline. Errors and the headline come last, where the reader is left.

    A `summary` has no diffs or contents, and only counts what is routine.
    """
    paint = painter(color)
    blocks = [block for outcome in outcomes for block in _app(outcome, paint, summary) if block]
    if len(outcomes) != 1:
        blocks.append([_headline(wording.overall_headline(outcomes), BOLD, paint)])
    if not summary and sum(len(block) + 1 for block in blocks) > _LONG:
        blocks.insert(0, list(_lead(outcomes, paint)))
    return "\n\n".join("\n".join(block) for block in blocks) + "\n"


def _lead(outcomes: Sequence[Outcome], paint: Paint) -> Iterator[str]:
    """Yield the summary that starts a long report: the headlines, and the first of what is not routine."""
    yield f"{paint('Summary', BOLD)} · {_headline(wording.overall_headline(outcomes), BOLD, paint)}"
    for outcome in outcomes:
        if len(outcomes) > 1 and (outcome.changes or outcome.errors):
            headline = _headline(wording.headline(outcome), _RESULTS[outcome.result], paint)
            yield f"{paint(visible(outcome.name), BOLD)} · {headline}"
        serious = [one for one in wording.by_danger(outcome.changes) if _is_serious(one)]
        sensitive = [(key, one) for key, one in wording.call_outs(outcome.changes) if one.dangers]
        marked = (replace(one, effect=f"HELD: {one.effect}") if one.held else one for one in serious[:_LEADING])
        yield from row_lines(list(map(Row, marked)), paint)
        yield from call_out_lines(sensitive[:_LEADING], paint)
        if more := len(serious[_LEADING:]) + len(sensitive[_LEADING:]):
            yield paint(f"    … {more:,} more below", DIM)


def _is_serious(change: Change) -> bool:
    return change.held or change.scales_to_zero or change.category == "destructive"


def validation_text(outcomes: Sequence[Outcome], color: bool) -> str:
    paint = painter(color)
    lines = []
    for outcome in outcomes:
        lines += [line for block in _notes(outcome, paint) for line in block]
        app = f"app {visible(outcome.name)}"
        if outcome.errors:
            headline, style = Headline("Invalid", f"{app}, {plural(len(outcome.errors), 'error')}"), RED
        elif outcome.undecided:
            rules = visible(", ".join(outcome.undecided))
            headline, style = Headline("Undecided", f"{app}, no error, but only a plan can decide: {rules}"), YELLOW
        else:
            headline, style = Headline("Valid", f"{app}, {plural(outcome.unchanged, 'object')} checked"), GREEN
        lines.append(_headline(headline, f"{BOLD};{style}", paint))
    return "\n".join(lines) + "\n"


def _notes(outcome: Outcome, paint: Paint) -> Iterator[list[str]]:
    yield _problems("Skipped", outcome.skipped, "·", DIM, paint, most=_SKIPPED)
    yield _problems("Warnings", outcome.warnings, "!", YELLOW, paint)
    yield _problems("Errors", outcome.errors, "✗", RED, paint)


def _app(outcome: Outcome, paint: Paint, summary: bool) -> Iterator[list[str]]:
    """Yield the blocks of lines of one app's report."""
    yield [_title(outcome, paint)]
    yield from change_blocks(outcome, paint, summary)
    yield from call_out_blocks(outcome.changes, paint)
    if not summary and any(change.unverified for change in outcome.changes):
        yield [
            paint(
                "Unverified: the server has not judged it. It needs an earlier change or a secret, or has no dry run.",
                DIM,
            )
        ]
    for heading, kept in () if summary else wording.kept_by_heading(outcome).items():
        yield _problems(heading, kept, "=", CYAN, paint)
    yield from _notes(outcome, paint)
    if outcome.reverted_to or outcome.reverted:
        target = f" to {wording.short_revision(outcome.reverted_to)}" if outcome.reverted_to else ""
        heading = paint(f"Reverted{target} ({len(outcome.reverted):,})", BOLD)
        rows = list(map(Row, wording.by_danger(outcome.reverted)))
        yield [heading, *(row_lines(rows, paint) if summary else in_full(rows, outcome.name, paint, {}))]
    lead, detail = wording.headline(outcome)
    if outcome.unchanged:
        detail += f"; {plural(outcome.unchanged, 'object')} unchanged"
    yield [_headline(Headline(lead, detail), f"{BOLD};{_RESULTS[outcome.result]}", paint)]


def _title(outcome: Outcome, paint: Paint) -> str:
    title = paint(f"App {visible(outcome.name)}", BOLD)
    if outcome.revision:
        title += f" at {wording.short_revision(outcome.revision)}"
    if outcome.uncommitted:
        title += ", with uncommitted changes,"
    if outcome.cluster:
        title += f" on {paint(wording.cluster(outcome.cluster, outcome.server), BOLD)}"
    return title.removesuffix(",")


def _headline(headline: Headline, style: str, paint: Paint) -> str:
    detail = headline.detail.replace(wording.DATA_LOSS, paint(wording.DATA_LOSS, ALARM))
    detail = detail.replace(wording.SENSITIVE, paint(wording.SENSITIVE, f"{BOLD};{RED}"))
    return f"{paint(f'{headline.lead}:', style)} {detail}."


def _problems(
    heading: str, problems: Sequence[Problem], symbol: str, style: str, paint: Paint, most: int | None = None
) -> list[str]:
    if not problems:
        return []
    lines = [paint(f"{heading} ({len(problems):,})", f"{BOLD};{style}")]
    for problem in problems[:most]:
        first, *more = map(visible, shorten(str(problem), MESSAGE).rstrip("\n").split("\n"))
        lines += [f"  {paint(symbol, style)} {first}", *(f"    | {line}" for line in more)]
        lines += (f"    | {visible(shorten(line.expandtabs(4), MESSAGE))}" for line in problem.output)
    if most and len(problems) > most:
        lines.append(f"    … {len(problems) - most:,} more, listed by -o json")
    return lines
