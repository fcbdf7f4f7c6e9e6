"""What created objects hold, as lines of bounded number and width."""

from collections.abc import Iterable
from itertools import islice
from typing import NamedTuple

import msgspec

from reconciler.model.objects import Key
from reconciler.model.outcome import Change
from reconciler.model.text import plural, shorten, visible
from reconciler.report.diff import WIDTH, Line
from reconciler.report.yaml_lines import yaml_lines

_OBJECT_LINES = 40
_APP_LINES = 600
_ONE_LINE = 90


class Shown(NamedTuple):
    lines: dict[Key, list[Line]]
    left_out: int
    """The number of created objects that have no lines here, although they may hold something."""


def content_lines(change: Change) -> list[Line]:
    """Return the lines that show a created object, and none for any other. They hold no control characters."""
    if change.contents is None:
        return []
    every = yaml_lines(msgspec.json.decode(change.contents.shown), _ONE_LINE)
    lines = [Line("+", visible(shorten(text.expandtabs(4), WIDTH))) for text in islice(every, _OBJECT_LINES)]
    if more := sum(1 for _ in every):
        lines.append(Line(" ", f"… {plural(more, 'more line')}, printed by `reconciler render`"))
    return lines


def of_app(changes: Iterable[Change]) -> Shown:
    """Return the contents of as many created objects as one app's report has room for, the remarkable ones first."""
    created = [change for change in changes if change.action == "create"]
    lines, room = {}, _APP_LINES
    for change in sorted(created, key=lambda one: not (one.held or one.call_outs or one.category == "run")):
        if change.contents and room > 0:
            lines[change.key] = content_lines(change)
            room -= len(lines[change.key])
    return Shown(lines, len(created) - len(lines))


def left_out_note(shown: Shown) -> str:
    return f"The contents of {plural(shown.left_out, 'created object')} are left out. `reconciler render` prints them."
