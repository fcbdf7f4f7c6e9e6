"""What created objects hold, as lines of bounded number and width."""

from collections.abc import Iterable
from typing import NamedTuple

import msgspec

from reconciler.kube.kinds import DEFINITION
from reconciler.model.objects import Key
from reconciler.model.outcome import Change
from reconciler.model.text import plural, shorten, visible
from reconciler.report.abridging import abridged, says_what_runs
from reconciler.report.diff import WIDTH, Line
from reconciler.report.yaml_lines import yaml_lines

_OBJECT_LINES = 40
_WORKLOAD_LINES = 300
_ITEMS = (32, 16, 8, 4)
"""How many items a list keeps, in the order that these are tried."""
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
    body = msgspec.json.decode(change.contents.shown)
    texts = whole = list(yaml_lines(body, _ONE_LINE))
    for most in _ITEMS:
        if len(texts) > _OBJECT_LINES:
            texts = list(yaml_lines(abridged(body, most), _ONE_LINE))
    # A CRD's schema has fields that are named as a pod's are.
    runs_pods = change.key.group_kind != DEFINITION and says_what_runs(body)
    texts = texts[: _WORKLOAD_LINES if runs_pods else _OBJECT_LINES]
    lines = [Line("+", visible(shorten(text.expandtabs(4), WIDTH))) for text in texts]
    if texts != whole:
        lines.append(Line(" ", f"… shortened from {plural(len(whole), 'line')}, printed by `reconciler render`"))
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
