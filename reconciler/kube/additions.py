"""What controllers add inside an atomic map or list, which server-side apply would replace as a whole.

Such a field has one owner: whoever last changed it. So the inventory remembers marks of git's parts and of each
addition, by which they are told apart after git's change, our own write or a person's.
"""

from collections.abc import Iterator, Set
from itertools import groupby
from typing import Any

from reconciler.kube import fields, marks, ownership
from reconciler.kube.fields import Field
from reconciler.kube.marks import Place
from reconciler.model.objects import Json, Live
from reconciler.model.plan import Intent

_CONSOLES = ("dashboard", "Mozilla", "node-fetch", "headlamp")
"""The managers under which people edit in the Kubernetes Dashboard, a web console, Lens and Headlamp."""


def keep(intent: Intent, live: Live, body: Json) -> dict[Field, list[str]]:
    """Put controllers' additions in a body from git, and return their marks by field."""
    kept, known = {}, known_of(intent)
    for field, is_theirs in _shared(intent, live, body):
        wanted, stored = fields.value_at(body, field), fields.value_at(live.body, field)
        before, is_whole = _before(intent, field, wanted, stored)
        if wanted is None and before is None and not _is_remembered(field, known):
            continue
        # A writer that changes or removes a part of git's is not adding to it, and that is drift.
        merger = _Merger(field, None if is_theirs and is_whole else known)
        merged = merger.merged(wanted or type(stored)(), before, stored, ())
        if merger.marks or (wanted is None and is_theirs):
            fields.copy(live.body, body, {field})
            fields.set_at(body, field, merged)
        if merger.marks:
            kept[field] = merger.marks
    return kept


def _before(intent: Intent, field: Field, wanted: Any, stored: Any) -> tuple[Any, bool]:
    """Return git's value when it was last applied, and whether the stored one still has all of that."""
    if intent.earlier:
        wanted = fields.value_at(intent.earlier.body(), field)
    elif intent.entry and intent.entry.marks and not intent.same_manifest:
        return marks.gits_part(field, stored, intent.entry.marks.gits)
    return wanted, marks.contains(stored, wanted)


def only_added_to(intent: Intent, live: Live) -> set[Field]:
    """Return the atomic fields that a controller owns, and that still hold all that git last gave them."""
    body = intent.desired.manifest.body()
    theirs = (field for field, is_theirs in _shared(intent, live, body) if is_theirs)
    values = {field: (fields.value_at(body, field), fields.value_at(live.body, field)) for field in theirs}
    return {field for field, (wanted, stored) in values.items() if _before(intent, field, wanted, stored)[1]}


def known_of(intent: Intent) -> set[str]:
    return set(intent.entry.marks.added if intent.entry and intent.entry.marks else ())


def marks_of(intent: Intent) -> tuple[str, ...]:
    """Return the marks of the additions that applying this intent keeps."""
    found = keep(intent, intent.live, intent.desired.manifest.body()) if intent.live else {}
    return tuple(sorted(mark for each in found.values() for mark in each))


def gits_marks(intent: Intent, written: Live) -> str:
    """Return the marks of git's parts of the atomic fields, in an object that matches its manifest."""
    body, stored = intent.desired.manifest.body(), written.peek()
    ours = (ownership.tree_of(entry) for entry in written.managers if ownership.role(entry) == "us")
    atomic = (found for tree in ours for found in fields.atomic(tree, body))
    return "".join(marks.of_gits(field, wanted, fields.value_at(stored, field)) for field, wanted in atomic)


def may_have(intent: Intent, live: Live, body: Json) -> bool:
    """Return whether a controller has written to an atomic field that differs from this body's."""
    return any(_shared(intent, live, body))


def _shared(intent: Intent, live: Live, body: Json) -> Iterator[tuple[Field, bool]]:
    """Yield each atomic field that may hold additions, and whether a controller was the last to change it."""
    managers, known = live.managers, known_of(intent)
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


def _is_remembered(field: Field, known: Set[str]) -> bool:
    return bool(known) and any(mark.startswith(marks.of(field)) for mark in known)


class _Merger:
    """Gives git's value of one field what the live one has beyond git's earlier value."""

    def __init__(self, field: Field, known: Set[str] | None) -> None:
        """Only additions with the `known` marks count, or with None all of them."""
        self._field, self._known = field, known
        self.marks: list[str] = []

    def merged(self, wanted: Any, before: Any, stored: Any, path: Place) -> Any:
        if isinstance(wanted, dict) and isinstance(stored, dict):
            return self._map(wanted, before if isinstance(before, dict) else {}, stored, path)
        if isinstance(wanted, list) and isinstance(stored, list):
            return self._list(wanted, before if isinstance(before, list) else [], stored, path)
        return wanted

    def _map(self, wanted: Json, before: Json, stored: Json, path: Place) -> Json:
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

    def _left_of(self, before: Any, stored: Any, path: Place) -> Any:
        """Return the additions to a part that git does not have."""
        return self.merged(type(stored)(), before, stored, path) if isinstance(stored, dict | list) else None

    def _list(self, wanted: list[Any], before: list[Any], stored: list[Any], path: Place) -> list[Any]:
        """Additions that stood before all of git's items still do, as a wrapper must before its command."""
        places = marks.matches(before, stored)
        gits = {index for index in places if index is not None}
        gits |= _taken_into_git(wanted, before, stored, gits)
        added = [at for at, item in enumerate(stored) if at not in gits and self._is_added((*path, [item]))]
        live = [(item, stored[at]) for item, at in zip(before, places, strict=True) if at is not None]
        items = [self._item(item, live, path) for item in wanted]
        if items == [item for at, item in enumerate(stored) if at not in added]:
            return stored
        first = min(gits, default=0)
        return [*(stored[at] for at in added if at < first), *items, *(stored[at] for at in added if at >= first)]

    def _item(self, wanted: Any, live: list[tuple[Any, Any]], path: Place) -> Any:
        """Return one of git's items, with what was added inside it if git has not changed it."""
        if not isinstance(wanted, dict):
            return wanted
        stored = next((stored for before, stored in live if before == wanted), None)
        return self.merged(wanted, wanted, stored, (*path, [wanted]))

    def _is_added(self, part: Place) -> bool:
        mark = marks.of(self._field) + marks.of(part)
        if self._known is not None and mark not in self._known:
            return False
        self.marks.append(mark)
        return True


def _taken_into_git(wanted: list[Any], before: list[Any], stored: list[Any], gits: Set[int]) -> set[int]:
    """Return where the additions are that git now has too. Words count only as a run, as a flag and its value."""
    found: set[int] = set()
    for is_gits, group in groupby(range(len(stored)), gits.__contains__):
        run = [] if is_gits else list(group)
        items = [stored[at] for at in run]
        if all(isinstance(item, dict) for item in items):
            new = [item for item in wanted if item not in before]
            found.update(run[at] for at in marks.matches(new, items) if at is not None)
        elif _count_of(items, wanted) > _count_of(items, before):
            found.update(run)
    return found


def _count_of(run: list[Any], items: list[Any]) -> int:
    return sum(items[start : start + len(run)] == run for start in range(len(items)))
