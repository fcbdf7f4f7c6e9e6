"""The report for a terminal. Plain strings and ANSI codes: a layout engine would cost more than the plan."""

from collections.abc import Callable, Iterator, Sequence

from reconciler.model.outcome import Change, Outcome, Problem
from reconciler.model.text import plural, shorten, visible
from reconciler.report import wording
from reconciler.report.diff import diff_lines
from reconciler.report.wording import Headline

_Paint = Callable[[str, str], str]

_BOLD, _DIM, _RED, _GREEN, _YELLOW, _CYAN, _ALARM = "1", "2", "31", "32", "33", "36", "1;97;41"
_SYMBOLS = {"create": ("+", _GREEN), "update": ("~", _YELLOW), "recreate": ("±", _RED), "delete": ("-", _RED)}
_SIGNS = {"+": _GREEN, "-": _RED, "~": "", " ": _DIM}
_RESULTS = {"planned": _CYAN, "synced": _GREEN, "held": _YELLOW, "failed": _RED, "rolled-back": _RED}
_HEADINGS = {
    "destructive": ("Destructive", "pods or objects are replaced or removed"),
    "scale-only": ("Scale-only", "only pod counts change"),
    "in-place": ("In-place", "nothing that runs is disturbed"),
}
_NAME_COLUMN = 56
_MESSAGE = 2000
_SKIPPED = 10


def to_text(outcomes: Sequence[Outcome], color: bool) -> str:
    """Return the report, ending with a newline. Errors and the headline come last, where the reader is left."""
    paint = _ansi if color else _plain
    blocks = [block for outcome in outcomes for block in _app(outcome, paint) if block]
    if len(outcomes) != 1:
        blocks.append([_headline(wording.overall_headline(outcomes), _BOLD, paint)])
    return "\n\n".join("\n".join(block) for block in blocks) + "\n"


def validation_text(outcomes: Sequence[Outcome], color: bool) -> str:
    paint = _ansi if color else _plain
    lines = []
    for outcome in outcomes:
        lines += [line for block in _notes(outcome, paint) for line in block]
        app = f"app {visible(outcome.name)}"
        if outcome.errors:
            headline, style = Headline("Invalid", f"{app}, {plural(len(outcome.errors), 'error')}"), _RED
        else:
            headline, style = Headline("Valid", f"{app}, {plural(outcome.unchanged, 'object')} checked"), _GREEN
        lines.append(_headline(headline, f"{_BOLD};{style}", paint))
    return "\n".join(lines) + "\n"


def _notes(outcome: Outcome, paint: _Paint) -> Iterator[list[str]]:
    yield _problems("Skipped", outcome.skipped, "·", _DIM, paint, most=_SKIPPED)
    yield _problems("Warnings", outcome.warnings, "!", _YELLOW, paint)
    yield _problems("Errors", outcome.errors, "✗", _RED, paint)


def _ansi(text: str, style: str) -> str:
    return f"\x1b[{style}m{text}\x1b[0m" if style else text


def _plain(text: str, style: str) -> str:
    return text


def _app(outcome: Outcome, paint: _Paint) -> Iterator[list[str]]:
    """Yield the blocks of lines of one app's report."""
    yield [_title(outcome, paint)]
    yield from _change_groups(outcome, paint)
    if any(change.unverified for change in outcome.changes):
        yield [
            paint(
                "Unverified: the server has not judged it. It needs an earlier change or a secret, or has no dry run.",
                _DIM,
            )
        ]
    for heading, kept in wording.kept_by_heading(outcome).items():
        yield _problems(heading, kept, "=", _CYAN, paint)
    yield from _notes(outcome, paint)
    if outcome.reverted_to or outcome.reverted:
        target = f" to {wording.short_revision(outcome.reverted_to)}" if outcome.reverted_to else ""
        heading = paint(f"Reverted{target} ({len(outcome.reverted):,})", _BOLD)
        yield [heading, *_changes(wording.by_danger(outcome.reverted), outcome.name, paint)]
    lead, detail = wording.headline(outcome)
    if outcome.unchanged:
        detail += f"; {plural(outcome.unchanged, 'object')} unchanged"
    yield [_headline(Headline(lead, detail), f"{_BOLD};{_RESULTS[outcome.result]}", paint)]


def _title(outcome: Outcome, paint: _Paint) -> str:
    title = paint(f"App {visible(outcome.name)}", _BOLD)
    if outcome.revision:
        title += f" at {wording.short_revision(outcome.revision)}"
    if outcome.uncommitted:
        title += ", with uncommitted changes,"
    if outcome.cluster:
        title += f" on {paint(wording.cluster(outcome.cluster, outcome.server), _BOLD)}"
    return title.removesuffix(",")


def _change_groups(outcome: Outcome, paint: _Paint) -> Iterator[list[str]]:
    """Yield the held changes, the others by class, and then the hooks' runs."""
    changes = wording.by_danger(outcome.changes)
    if held := [change for change in changes if change.held]:
        heading = paint(f"HELD for approval ({len(held):,})", f"{_BOLD};{_YELLOW}")
        yield [heading, f"  {wording.hold_consequence(outcome)}", *_changes(held, outcome.name, paint)]
    others = [change for change in changes if not change.held]
    for class_, (name, meaning) in _HEADINGS.items():
        if group := [change for change in others if change.class_ == class_ and not change.runs]:
            heading = paint(f"{name} ({len(group):,})", _BOLD) + paint(f": {meaning}", _DIM)
            yield [heading, *_changes(group, outcome.name, paint)]
    if runs := wording.hook_runs(others):
        heading = paint(f"Hooks ({len(runs):,})", _BOLD) + paint(": in the order that they run", _DIM)
        yield [heading, *_changes(runs, outcome.name, paint)]


def _headline(headline: Headline, style: str, paint: _Paint) -> str:
    detail = headline.detail.replace(wording.DATA_LOSS, paint(wording.DATA_LOSS, _ALARM))
    return f"{paint(f'{headline.lead}:', style)} {detail}."


def _changes(changes: list[Change], app: str, paint: _Paint) -> Iterator[str]:
    names = [visible(str(change.key)) for change in changes]
    width = max((len(name) for name in names if len(name) <= _NAME_COLUMN), default=0)
    for change, name in zip(changes, names, strict=True):
        yield _row(change, name.ljust(width), paint)
        yield from _details(change, app, paint)


def _row(change: Change, name: str, paint: _Paint) -> str:
    columns = [f"  {paint(*_SYMBOLS[change.action])} {paint(name, _BOLD)}"]
    if change.data_loss:
        columns.append(paint(f"!! {wording.DATA_LOSS} !!", _ALARM))
    columns.append(visible(shorten(change.effect, _MESSAGE)))
    if remarks := wording.remarks(change):
        columns.append(paint(f"[{', '.join(remarks)}]", _CYAN))
    if change.file:
        columns.append(paint(visible(wording.place(change)), _DIM))
    return "  ".join(columns)


def _details(change: Change, app: str, paint: _Paint) -> Iterator[str]:
    for reason in change.reasons:
        yield f"      {visible(shorten(reason, _MESSAGE))}"
    for sign, text, nested in diff_lines(change.diff):
        indent = "          " if nested else "      "
        yield indent + paint(f"{sign} {text}", _SIGNS[sign])
    if change.held:
        yield f"      Approve with:   {paint(visible(change.approval_flag(app)), _BOLD)}"
        yield f"      or the trailer: {paint(visible(change.approval_trailer(app)), _BOLD)}"


def _problems(
    heading: str, problems: Sequence[Problem], symbol: str, style: str, paint: _Paint, most: int | None = None
) -> list[str]:
    if not problems:
        return []
    lines = [paint(f"{heading} ({len(problems):,})", f"{_BOLD};{style}")]
    for problem in problems[:most]:
        first, *more = map(visible, shorten(str(problem), _MESSAGE).rstrip("\n").split("\n"))
        lines += [f"  {paint(symbol, style)} {first}", *(f"    | {line}" for line in more)]
        lines += (f"    | {visible(shorten(line.expandtabs(4), _MESSAGE))}" for line in problem.output)
    if most and len(problems) > most:
        lines.append(f"    … {len(problems) - most:,} more, listed by -o json")
    return lines
