"""What is committed to the status branch, and when."""

import json
from collections.abc import Callable
from urllib.parse import quote

from msgspec.structs import replace

from reconciler.model.errors import ReconcilerError
from reconciler.model.objects import Json
from reconciler.model.outcome import HIDDEN, Outcome
from reconciler.report import wording
from reconciler.report.diff import changed_lines
from reconciler.report.json import app_json, dumps, read_app
from reconciler.report.markdown import to_markdown

BRANCH = "reconciler/status"
_FORMAT = 1
_RENDERED_BYTES = 400_000
"""Forges stop rendering a file at about half a megabyte. The JSON beside it has every change."""
_VALUE_BYTES = 16_000


class NewerFormat(ReconcilerError):
    """A later release wrote this app's file, so we must not replace it."""


def status_message(outcome: Outcome) -> str:
    """Return a status commit's message. Names are escaped, so nothing in it can pass for a trailer."""
    lead, detail = wording.headline(outcome)
    revision = _escaped(outcome.revision)
    lines = [f"{lead} {_escaped(outcome.name)} at {revision[:8]}", "", f"{detail[0].upper()}{detail[1:]}.", ""]
    lines.append(f"Reconciler-Revision: {revision}")
    if outcome.cluster:
        lines.append(f"Reconciler-Cluster: {_escaped(outcome.cluster)}")
    if outcome.reverted_to:
        lines.append(f"Reconciler-Reverted-To: {_escaped(outcome.reverted_to)}")
    return "\n".join(lines) + "\n"


def status_files(outcome: Outcome, read: Callable[[str], bytes | None]) -> dict[str, bytes] | None:
    """Return the files to commit, or None when nothing new happened. `read` gives a file of the branch as it is."""
    folder = _escaped(outcome.name)
    path = status_path(outcome.name)
    stored = _stored(path, read(path))
    app = app_json(outcome, public=True)
    for change in (*app["changes"], *app["reverted"]):
        change["diff"] = list(map(_abridged, change["diff"]))
    if outcome.result == "synced" and not outcome.changes and (stored is None or stored.get("result") == "synced"):
        return None
    # The same drift corrected twice is two events, but the same hold met twice is one.
    wrote = outcome.applied and any(not change.held for change in outcome.changes)
    if stored == app and not wrote:
        return None
    return {
        f"{folder}/status.md": to_markdown([replace(outcome, fleet="")], _RENDERED_BYTES).encode(),
        path: dumps({"format": _FORMAT, "apps": [app]}).encode(),
    }


def _abridged(field: Json) -> Json:
    """Return a changed field with a long value as its changed lines, since the branch keeps every file for ever."""
    sizes = {side: _size(field[side]) for side in ("old", "new") if field[side] not in (None, HIDDEN)}
    if max(sizes.values(), default=0) <= _VALUE_BYTES:
        return field
    lines = [line.sign + line.text for line in changed_lines(field["old"], field["new"])]
    return field | {side: f"({size:,} bytes)" for side, size in sizes.items()} | {"lines": lines}


def _size(value: object) -> int:
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return len(text.encode(errors="replace"))


def status_path(app: str) -> str:
    return f"{_escaped(app)}/status.json"


def read_status(app: str, data: bytes) -> Outcome | None:
    """Return the outcome in a status file, or None if that is damaged or in a newer format."""
    try:
        return read_app(_stored(status_path(app), data) or {})
    except (ValueError, NewerFormat):
        return None


def _escaped(name: str) -> str:
    """Return the name as one harmless word and path segment. A valid app name is unchanged."""
    word = quote(name, safe="", errors="backslashreplace")
    return f"%2E{word[1:]}" if word.startswith(".") else word


def _stored(path: str, data: bytes | None) -> Json | None:
    """Return the app in a status file. That is empty for a damaged file, which is then replaced: git still has it."""
    if data is None:
        return None
    try:
        document = json.loads(data)
    except (ValueError, RecursionError):
        return {}
    match document:
        case {"format": int(found)} if found > _FORMAT:
            raise NewerFormat(
                f"{path} on the branch {BRANCH} has format {found}, and this release knows only format {_FORMAT}. "
                "It was left as it is. Upgrade reconciler."
            )
        case {"apps": [dict(app)]}:
            return app
    return {}
