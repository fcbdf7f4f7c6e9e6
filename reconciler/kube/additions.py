"""What controllers add inside an atomic map or list, which server-side apply would replace as a whole."""

import json
from collections.abc import Iterator
from typing import Any

from reconciler.kube import fields, ownership
from reconciler.kube.fields import Field
from reconciler.model.objects import Json, Live
from reconciler.model.plan import Intent


def keep(intent: Intent, live: Live, body: Json) -> tuple[str, ...]:
    """Put controllers' additions in a body from git, and return the fields that got some."""
    kept = []
    earlier = intent.earlier.body() if intent.earlier else None
    for field, wanted, stored in _differing(intent, live, body):
        # Without the manifest that was last applied, a part that git has dropped looks like an addition, and stays.
        before = fields.value_at(earlier, field) if earlier else wanted
        # A writer that changes or removes a part of git's is not adding to it, and that is drift.
        if (before is None or _contains(stored, before)) and (merged := _merged(wanted, before, stored)) != wanted:
            fields.set_at(body, field, merged)
            kept.append(json.dumps(field))
    return tuple(sorted(kept))


def may_have(intent: Intent, live: Live, body: Json) -> bool:
    """Return whether a controller has written to an atomic field that differs from this body's."""
    return any(_differing(intent, live, body))


def _differing(intent: Intent, live: Live, body: Json) -> Iterator[tuple[Field, Any, Any]]:
    """Yield each atomic field of git's that a controller has written to, with git's value and the live one."""
    managers = live.managers
    theirs = ownership.owned(managers, "controller")
    if intent.entry and intent.entry.added:
        # Our own write takes the field from its controller.
        theirs |= {tuple(json.loads(text)) for text in intent.entry.added} & ownership.owned(managers, "us")
    if not theirs:
        return
    every = ownership.owned(managers, "us", "kept", "applier", "hand", "controller")
    granular = {field[:depth] for field in every for depth in range(1, len(field))}
    for field in sorted(theirs - granular):
        wanted, stored = fields.value_at(body, field), fields.value_at(live.body, field)
        if isinstance(wanted, dict | list) and type(wanted) is type(stored) and wanted != stored:
            yield field, wanted, stored


def _contains(whole: Any, part: Any) -> bool:
    if isinstance(whole, dict) and isinstance(part, dict):
        return all(_contains(whole.get(name), value) for name, value in part.items())
    if isinstance(whole, list) and isinstance(part, list):
        return all(any(_contains(item, value) for item in whole) for value in part)
    return bool(whole == part) or (whole is None and not part)


def _merged(wanted: Any, before: Any, stored: Any) -> Any:
    """Return git's value, with what the live one has beyond git's earlier value."""
    if wanted == before:
        return wanted if stored is None else stored
    if isinstance(wanted, dict) and isinstance(stored, dict):
        before = before if isinstance(before, dict) else {}
        added = {name: value for name, value in stored.items() if name not in before}
        return added | {name: _merged(value, before.get(name), stored.get(name)) for name, value in wanted.items()}
    if isinstance(wanted, list) and isinstance(stored, list):
        gits = [*wanted, *(before if isinstance(before, list) else ())]
        return [*wanted, *(item for item in stored if not any(_contains(item, one) for one in gits))]
    return wanted
