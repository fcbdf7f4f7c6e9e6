"""Field diffs as lines of bounded number and width."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, Literal, NamedTuple

from msgspec.structs import replace

from reconciler.model.outcome import HIDDEN, Change, FieldDiff
from reconciler.model.text import plural, shorten, visible

_OBJECT_LINES = 60
_LINES = 40
WIDTH = 160
_INLINE = 70
_CONTEXT = 2
_ALIGNED = 1000
"""Aligning two texts takes quadratic time, so longer stretches are compared as bags of lines."""

_SIGNS: dict[str, Literal["+", "-"]] = {"+": "+", "-": "-"}
_compact = json.JSONEncoder(ensure_ascii=False).encode


class Line(NamedTuple):
    sign: Literal["+", "-", "~", " "]
    text: str
    nested: bool = False
    """It is part of the value of the field named above it."""


def shown_fields(change: Change) -> tuple[FieldDiff, ...]:
    """Return a published change's fields as Markdown shows them."""
    if not change.adopt:
        return change.diff
    # The app does not own this object, so not even its numbers are shown.
    return tuple(field if field.old is None else replace(field, old=HIDDEN) for field in change.diff)


def diff_lines(fields: Sequence[FieldDiff]) -> list[Line]:
    """Return the lines that show an object's changed fields. They hold no control characters."""
    lines: list[Line] = []
    for done, field in enumerate(fields):
        if len(lines) >= _OBJECT_LINES:
            return [*lines, Line(" ", f"… {plural(len(fields) - done, 'more field')}")]
        lines += _field(field)
    return lines


def _field(field: FieldDiff) -> Iterator[Line]:
    old, new = field.old, field.new
    path = visible(shorten(field.path, WIDTH))
    writer = f"  (set by {visible(shorten(field.manager, WIDTH))})" if field.manager else ""
    sign = _sign(field)
    sides = [_inline(value) for value in (old, new) if value is not None]
    if all(sides) and not field.lines:
        yield Line(sign, f"{path}: {' → '.join(sides)}{writer}")
        return
    yield Line(sign, f"{path}:{writer}")
    stored = [Line(_SIGNS.get(line[:1], " "), line[1:]) for line in field.lines[: _LINES + 1]]
    for line in stored or changed_lines(old, new):
        yield Line(line.sign, visible(shorten(line.text, WIDTH)), nested=True)


def changed_lines(old: Any, new: Any) -> list[Line]:
    """Return the lines in which two values differ, with a few around them."""
    lines = list(_compare(_spread(old), _spread(new)))
    return [Line(line.sign, shorten(line.text, WIDTH)) for line in (_cut(lines) if len(lines) > _LINES else lines)]


def _sign(field: FieldDiff) -> Literal["+", "-", "~"]:
    if field.old is None:
        return "+"
    return "-" if field.new is None else "~"


def _inline(value: Any) -> str:
    """Return the value for use within a line, or nothing if it needs lines of its own."""
    if value == HIDDEN:
        return HIDDEN
    if isinstance(value, str) and "\n" in value:
        return ""
    text = _compact(value)
    return visible(text) if len(text) <= _INLINE else ""


def _spread(value: Any) -> list[str]:
    if value is None:
        return []
    return (value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, indent=2)).split("\n")


def _cut(lines: list[Line]) -> list[Line]:
    """Shorten a diff. Each side gets its share, or a long removal would hide all that replaces it."""
    seen: Counter[str] = Counter()
    shown: list[Line] = []
    for line in lines:
        seen[line.sign] += 1
        if seen[line.sign] <= _LINES // 2 and len(shown) < _LINES:
            shown.append(line)
    seen.subtract(line.sign for line in shown)
    return [*shown, Line(" ", f"… {plural(seen.total(), 'more line')} ({seen['+']:,} added, {seen['-']:,} removed)")]


def _compare(old: list[str], new: list[str]) -> Iterator[Line]:
    from difflib import SequenceMatcher  # Most plans have no long value.

    if old[-1:] in ([], [""]) and new[-1:] in ([], [""]):
        old, new = old[:-1], new[:-1]
    start = max(_shared(old, new) - _CONTEXT, 0)
    end = max(_shared(old[start:][::-1], new[start:][::-1]) - _CONTEXT, 0)
    old, new = old[start : len(old) - end], new[start : len(new) - end]
    if max(len(old), len(new)) > _ALIGNED:
        yield from _unaligned(old, new, start)
        return
    for group in SequenceMatcher(None, old, new).get_grouped_opcodes(_CONTEXT):
        if first := start + group[0][3]:
            yield Line(" ", f"@@ line {first + 1}")
        for tag, old_from, old_to, new_from, new_to in group:
            if tag == "equal":
                yield from (Line(" ", text) for text in old[old_from:old_to])
            else:
                yield from _replace(old[old_from:old_to], new[new_from:new_to])


def _unaligned(old: list[str], new: list[str], start: int) -> Iterator[Line]:
    """Compare line by line if few lines differ that way, and else as bags."""
    differing = [i for i, (a, b) in enumerate(zip(old, new, strict=False)) if a != b]
    if len(old) == len(new) and len(differing) <= _LINES // 3:
        for i in differing:
            yield Line(" ", f"@@ line {start + i + 1}")
            yield from _replace([old[i]], [new[i]])
        return
    removed, added = Counter(old) - Counter(new), Counter(new) - Counter(old)
    yield Line(" ", f"@@ from line {start + 1}, too long to align: moved lines are not shown")
    yield from _replace(list(removed.elements()), list(added.elements()))


def _shared(old: Sequence[str], new: Sequence[str]) -> int:
    return next((i for i, (a, b) in enumerate(zip(old, new, strict=False)) if a != b), min(len(old), len(new)))


def _replace(old: list[str], new: list[str]) -> Iterator[Line]:
    """Yield the old lines and then the new. A long one starts near its first difference, so that it is not cut off."""
    for i, pair in enumerate(zip(old[:_LINES], new, strict=False)):
        if (same := _shared(*pair)) > WIDTH - 20:
            old[i], new[i] = (f"({same - 40:,} characters) …{text[same - 40 :]}" for text in pair)
    yield from (Line("-", text) for text in old)
    yield from (Line("+", text) for text in new)
