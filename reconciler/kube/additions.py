"""What controllers add inside an atomic map or list, which server-side apply would replace as a whole.

Such a field has one owner: whoever last changed it. So the inventory remembers a mark for each addition, by which it is
known after our own write or a person's.
"""

from collections.abc import Iterator, Set
from typing import Any

from reconciler.kube import fields, ownership
from reconciler.kube.fields import Field
from reconciler.model.objects import Json, Live, canonical, digest
from reconciler.model.plan import Intent

_MARK = 12
_CONSOLES = ("dashboard", "Mozilla", "node-fetch", "headlamp")
"""The managers under which people edit in the Kubernetes Dashboard, a web console, Lens and Headlamp."""


def keep(intent: Intent, live: Live, body: Json) -> dict[Field, list[str]]:
    """Put controllers' additions in a body from git, and return their marks by field."""
    marks = {}
    known = set(intent.entry.added if intent.entry else ())
    earlier = intent.earlier.body() if intent.earlier else None
    for field, is_theirs in _shared(intent, live, body):
        wanted, stored = fields.value_at(body, field), fields.value_at(live.body, field)
        # Without the manifest that was last applied, a part that git has dropped looks like an addition, and stays.
        before = fields.value_at(earlier, field) if earlier else wanted
        if wanted is None and before is None and not _is_remembered(field, known):
            continue
        # A writer that changes or removes a part of git's is not adding to it, and that is drift.
        merger = _Merger(field, None if is_theirs and _contains(stored, before) else known)
        merged = merger.merged(wanted or type(stored)(), before, stored, ())
        if merger.marks or (wanted is None and is_theirs):
            fields.copy(live.body, body, {field})
            fields.set_at(body, field, merged)
        if merger.marks:
            marks[field] = merger.marks
    return marks


def marks_of(intent: Intent) -> tuple[str, ...]:
    """Return the marks of the additions that applying this intent keeps."""
    found = keep(intent, intent.live, intent.desired.manifest.body()) if intent.live else {}
    return tuple(sorted(mark for marks in found.values() for mark in marks))


def may_have(intent: Intent, live: Live, body: Json) -> bool:
    """Return whether a controller has written to an atomic field that differs from this body's."""
    return any(_shared(intent, live, body))


def _shared(intent: Intent, live: Live, body: Json) -> Iterator[tuple[Field, bool]]:
    """Yield each atomic field that may hold additions, and whether a controller was the last to change it."""
    managers, known = live.managers, set(intent.entry.added if intent.entry else ())
    writers = _without_author(managers) if intent.adopting else managers
    theirs = ownership.owned([entry for entry in writers if entry["manager"] not in _CONSOLES], "controller")
    if not theirs and not known:
        return
    every = ownership.owned(managers, "us", "kept", "applier", "hand", "controller")
    for field in sorted(fields.leaves(every)):
        if not field[-1].startswith("f:") or not (field in theirs or _is_remembered(field, known)):
            continue
        wanted, stored = fields.value_at(body, field), fields.value_at(live.body, field)
        is_alike = type(wanted) is type(stored) or (wanted is None and _has_place(body, field))
        if stored and isinstance(stored, dict | list) and is_alike and wanted != stored:
            yield field, field in theirs


def _without_author(managers: list[Json]) -> list[Json]:
    """Return the managers less the one with the most fields: the tool that deployed it, whatever its name."""
    direct = [entry for entry in managers if not entry.get("subresource")]
    return sorted(direct, key=lambda entry: len(fields.flatten(ownership.tree_of(entry))))[:-1]


def _has_place(body: Json, field: Field) -> bool:
    """Return whether the body has every list item that the field is in."""
    items = {field[: depth + 1] for depth, step in enumerate(field) if step.startswith("k:")}
    return fields.present(items, body) == items


def _mark_of(value: object) -> str:
    return digest(canonical(value))[:_MARK]


def _is_remembered(field: Field, known: Set[str]) -> bool:
    return bool(known) and any(mark.startswith(_mark_of(field)) for mark in known)


def _contains(whole: Any, part: Any) -> bool:
    if isinstance(whole, dict) and isinstance(part, dict):
        return all(_contains(whole.get(name), value) for name, value in part.items())
    if isinstance(whole, list) and isinstance(part, list):
        return all(any(_contains(item, value) for item in whole) for value in part)
    return part is None or bool(whole == part) or (whole is None and not part)


class _Merger:
    """Gives git's value of one field what the live one has beyond git's earlier value."""

    def __init__(self, field: Field, known: Set[str] | None) -> None:
        """Only additions with the `known` marks count, or with None all of them."""
        self._field, self._known = field, known
        self.marks: list[str] = []

    def merged(self, wanted: Any, before: Any, stored: Any, path: tuple[object, ...]) -> Any:
        if isinstance(wanted, dict) and isinstance(stored, dict):
            return self._map(wanted, before if isinstance(before, dict) else {}, stored, path)
        if isinstance(wanted, list) and isinstance(stored, list):
            return self._list(wanted, before if isinstance(before, list) else [], stored, path)
        return wanted

    def _map(self, wanted: Json, before: Json, stored: Json, path: tuple[object, ...]) -> Json:
        result = {}
        for name in wanted | stored:
            below = (*path, name)
            if name in wanted:
                result[name] = self.merged(wanted[name], before.get(name), stored.get(name), below)
            elif name not in before and not isinstance(stored[name], dict | list):
                if self._is_added(below):
                    result[name] = stored[name]
            elif rest := self._left_of(before.get(name), stored[name], below):
                result[name] = rest
        return result

    def _left_of(self, before: Any, stored: Any, path: tuple[object, ...]) -> Any:
        """Return the additions to a part that git does not have."""
        return self.merged(type(stored)(), before, stored, path) if isinstance(stored, dict | list) else None

    def _list(self, wanted: list[Any], before: list[Any], stored: list[Any], path: tuple[object, ...]) -> list[Any]:
        """Additions that stood before all of git's items still do, as a wrapper must before its command."""
        leading: list[Any] = []
        trailing: list[Any] = []
        is_first = any(_contains(item, one) for item in stored for one in (*before, *wanted))
        for item in stored:
            if any(_contains(item, one) for one in (*before, *wanted)):
                is_first = False
            elif self._is_added((*path, [item])):
                (leading if is_first else trailing).append(item)
        gits = [self._item(one, before, stored, path) for one in wanted]
        if gits == [item for item in stored if item not in (*leading, *trailing)]:
            return stored
        return [*leading, *gits, *trailing]

    def _item(self, wanted: Any, before: list[Any], stored: list[Any], path: tuple[object, ...]) -> Any:
        """Return one of git's items, with what was added inside it if git has not changed it."""
        if wanted in stored or wanted not in before:
            return wanted
        live = next((item for item in stored if _contains(item, wanted)), None)
        return self.merged(wanted, wanted, live, (*path, [wanted]))

    def _is_added(self, part: tuple[object, ...]) -> bool:
        mark = _mark_of(self._field) + _mark_of(part)
        if self._known is not None and mark not in self._known:
            return False
        self.marks.append(mark)
        return True
