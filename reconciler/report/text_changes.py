"""One app's changes and call-outs in the terminal's report, as blocks of lines."""

import textwrap
from collections.abc import Iterable, Iterator, Mapping, Sequence

from reconciler.model.objects import Key
from reconciler.model.outcome import CallOut, Category, Change, Outcome
from reconciler.model.text import plural, shorten, visible
from reconciler.report import contents, folding, wording
from reconciler.report.colours import ALARM, BLUE, BOLD, CYAN, DIM, GREEN, MAGENTA, RED, YELLOW, Paint
from reconciler.report.diff import Line, diff_lines
from reconciler.report.folding import Row

MESSAGE = 2000
_SYMBOLS = {"create": ("+", GREEN), "update": ("~", YELLOW), "recreate": ("±", RED), "delete": ("-", RED)}
_SIGNS = {"+": GREEN, "-": RED, "~": "", " ": DIM}
_HEADINGS: dict[Category, tuple[str, str, str]] = {
    "destructive": ("Destructive", "objects are deleted or recreated, or pods go down", f"{BOLD};{RED}"),
    "rolling": ("Rolling updates", "pods are replaced in turn, while others serve", f"{BOLD};{BLUE}"),
    "run": ("One-off runs", "these Jobs and Pods will run", f"{BOLD};{BLUE}"),
    "scale-only": ("Scale-only", "pod counts change, and no pod is replaced", BOLD),
    "in-place": ("In-place", "nothing that runs is disturbed", BOLD),
}
_NAME_COLUMN = 56
_NAMES_WIDTH = 114
_SUMMARY_ROWS = 10


def change_blocks(outcome: Outcome, paint: Paint, summary: bool) -> Iterator[list[str]]:
    """Yield the held changes, the others by category, the hooks' runs, and then what changes share."""
    rows, shared = folding.unfolded(outcome) if summary else folding.folded(outcome)
    created = contents.of_app(() if summary else outcome.changes)

    def listed(group: Sequence[Row]) -> Iterable[str]:
        return _in_brief(group, outcome.name, paint) if summary else in_full(group, outcome.name, paint, created.lines)

    if held := [row for row in rows if row.change.held]:
        heading = paint(f"HELD for approval ({len(held):,})", f"{BOLD};{YELLOW}")
        yield [heading, f"  {wording.hold_consequence(outcome)}", *listed(held)]
    others = [row for row in rows if not row.change.held]
    for category, (name, meaning, style) in _HEADINGS.items():
        if group := [row for row in others if row.change.category == category and not row.change.runs]:
            heading = paint(f"{name} ({sum(row.objects for row in group):,})", style) + paint(f": {meaning}", DIM)
            yield [heading, *listed(group)]
    if runs := wording.hook_runs(row.change for row in others):
        heading = paint(f"Hooks ({len(runs):,})", f"{BOLD};{BLUE}") + paint(": in the order that they run", DIM)
        yield [heading, *listed(list(map(Row, runs)))]
    for one in shared:
        heading = paint(f"Shared change {one.number}", BOLD) + paint(f": in {plural(one.objects, 'object')}", DIM)
        yield [heading, *_painted(diff_lines(one.fields), paint)]
    if created.left_out:
        yield [paint(contents.left_out_note(created), DIM)]


def call_out_blocks(changes: Sequence[Change], paint: Paint) -> Iterator[list[str]]:
    for topic, heading in wording.TOPICS.items():
        if found := [(key, one) for key, one in wording.call_outs(changes) if one.topic == topic]:
            yield [paint(f"{heading} ({len(found):,})", f"{BOLD};{MAGENTA}"), *call_out_lines(found, paint)]


def call_out_lines(found: Sequence[tuple[Key, CallOut]], paint: Paint) -> Iterator[str]:
    for name, (_, one) in zip(_aligned(str(key) for key, _ in found), found, strict=True):
        warning = f"{paint(visible(wording.sensitivity(one)), f'{BOLD};{RED}')} " if one.dangers else ""
        text = ", ".join(shorten(phrase, MESSAGE) for phrase in wording.phrases(one))
        sign = paint("!", f"{BOLD};{RED}") if one.dangers else paint("·", MAGENTA)
        yield f"  {sign} {paint(name, BOLD)}  {warning}{visible(text)}"


def in_full(rows: Sequence[Row], app: str, paint: Paint, created: Mapping[Key, list[Line]]) -> Iterator[str]:
    for row, line in zip(rows, row_lines(rows, paint), strict=True):
        change = row.change
        yield line
        yield from (f"      {names}" for names in _name_lines(row.alike))
        yield from _reasons(change)
        yield from _painted(created.get(change.key, []) if change.contents else diff_lines(change.diff), paint)
        yield from _approval(change, app, paint)


def _in_brief(rows: Sequence[Row], app: str, paint: Paint) -> Iterator[str]:
    """Yield the rows that a summary names, and count the others by kind."""
    room = 0 if rows[0].change.category == "in-place" else _SUMMARY_ROWS
    named, counted = [], []
    for position, row in enumerate(rows):
        if position < room or _is_always_named(row.change):
            named.append(row)
        else:
            counted.append(row.change)
    for row, line in zip(named, row_lines(named, paint), strict=True):
        yield line
        if row.change.held or row.change.category == "destructive":
            yield from _reasons(row.change)
        yield from _approval(row.change, app, paint)
    for action, kinds in wording.kinds_by_action(counted).items():
        yield f"  {paint(*_SYMBOLS[action])} {'also ' if named else ''}{visible(kinds)}"


def _is_always_named(change: Change) -> bool:
    return change.held or bool(change.runs) or change.scales_to_zero or change.category in ("destructive", "run")


def row_lines(rows: Sequence[Row], paint: Paint) -> Iterator[str]:
    """Yield one line for each row."""
    names = _aligned(plural(row.objects, "object") if row.alike else str(row.change.key) for row in rows)
    for row, name in zip(rows, names, strict=True):
        change = row.change
        columns = [f"  {paint(*_SYMBOLS[change.action])} {paint(name, BOLD)}"]
        if change.data_loss:
            columns.append(paint(f"!! {wording.DATA_LOSS} !!", ALARM))
        columns.append(visible(shorten(row.effect, MESSAGE)))
        if row.remarks:
            columns.append(paint(f"[{', '.join(row.remarks)}]", CYAN))
        if change.file and not row.alike:
            columns.append(paint(visible(wording.place(change)), DIM))
        yield "  ".join(columns)


def _name_lines(keys: Sequence[Key]) -> list[str]:
    names = ", ".join(visible(str(key)) for key in keys)
    return textwrap.wrap(names, _NAMES_WIDTH, break_long_words=False, break_on_hyphens=False)


def _aligned(names: Iterable[str]) -> list[str]:
    shown = list(map(visible, names))
    width = max((len(name) for name in shown if len(name) <= _NAME_COLUMN), default=0)
    return [name.ljust(width) for name in shown]


def _reasons(change: Change) -> Iterator[str]:
    return (f"      {visible(shorten(reason, MESSAGE))}" for reason in change.reasons)


def _painted(lines: Iterable[Line], paint: Paint) -> Iterator[str]:
    for sign, text, nested in lines:
        indent = "          " if nested else "      "
        yield indent + paint(f"{sign} {text}", _SIGNS[sign])


def _approval(change: Change, app: str, paint: Paint) -> Iterator[str]:
    if change.held:
        yield f"      Approve with:   {paint(visible(change.approval_flag(app)), BOLD)}"
        yield f"      or the trailer: {paint(visible(change.approval_trailer(app)), BOLD)}"
