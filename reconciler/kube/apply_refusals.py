"""What server-side apply refuses although other writes take it: nulls, repeated list items and retired versions."""

import copy
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from reconciler.kube import fields, marks
from reconciler.kube.fields import Field
from reconciler.model import paths
from reconciler.model.objects import Json
from reconciler.model.paths import Path

_REPEATED = re.compile(r"\.([\w-]+): duplicate entries for key \[(.*)\]")
_KEY = re.compile(r'([\w-]*)=("(?:[^"\\]|\\.)*"|[^,]*)')


class Repeat(NamedTuple):
    """Items of a list that have the same key."""

    list_name: str
    key: Json
    """For a list that is a set, the value under the name ""."""

    def names(self, item: Any) -> bool:
        return bool(item == self.key[""]) if "" in self.key else fields.has_key(item, self.key)


def names_retired_version(text: str) -> bool:
    """Return whether a manager's fields are recorded in a version that the CRD no longer has."""
    return "request to convert CR to an invalid group/version" in text


def nulls(node: Any, path: Path = ()) -> Iterator[Path]:
    """Yield the path of each null that is a map's value."""
    if isinstance(node, dict):
        for name, value in node.items():
            yield from [(*path, name)] if value is None else nulls(value, (*path, name))
    elif isinstance(node, list):
        for index, item in enumerate(node):
            yield from nulls(item, (*path, index))


def without_refused_nulls(body: Json, text: str, causes: Sequence[Json]) -> Json | None:
    """Return the body less the nulls that the server names, or None if it names none. Others may mean something."""
    named = {cause.get("field") for cause in causes}
    refused = [path for path in nulls(body) if _dotted(path) in named or f".{path[-1]}: field not declared" in text]
    if not refused:
        return None
    body = copy.deepcopy(body)
    for path in refused:
        paths.drop(body, path)
    return body


def _dotted(path: Path) -> str:
    return "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in path).removeprefix(".")


def repeats_in(text: str) -> list[Repeat]:
    found = _REPEATED.findall(text)
    return [Repeat(name, {part: _decoded(value) for part, value in _KEY.findall(key)}) for name, key in found]


def _decoded(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError:
        return text


def without_repeats(body: Json, repeats: Sequence[Repeat]) -> Json:
    """Return the body with only the last of the items that share a key."""
    body = copy.deepcopy(body)
    for repeat in repeats:
        for items in _lists_named(body, repeat.list_name):
            same = [index for index, item in enumerate(items) if repeat.names(item)]
            for index in reversed(same[:-1]):
                del items[index]
    return body


def _lists_named(node: Any, name: str) -> Iterator[list[Any]]:
    if isinstance(node, dict) and isinstance(node.get(name), list):
        yield node[name]
    if isinstance(node, dict | list):
        for below in node.values() if isinstance(node, dict) else node:
            yield from _lists_named(below, name)


def repeated(body: Json, single: Json, ours: set[Field]) -> dict[Field, list[Json]]:
    """Return the lists that are longer in the body than in `single`, each with the keys of our items."""
    keys: dict[Field, list[Json]] = {}
    for field in ours:
        if field[-1].startswith("k:"):
            keys.setdefault(field[:-1], []).append(fields.key_of(field[-1]))
    lengths = {field: [len(fields.value_at(one, field) or ()) for one in (body, single)] for field in keys}
    return {field: keys[field] for field in sorted(keys, key=len) if lengths[field][0] != lengths[field][1]}


def restore_repeats(merged: Json, body: Json, lists: Mapping[Field, list[Json]]) -> None:
    """Put the body's own lists back in what the server has merged, among the items that others have added."""
    for field, keys in lists.items():
        stored = fields.value_at(merged, field)
        ours = [index for index, item in enumerate(stored) if any(fields.has_key(item, key) for key in keys)]
        first = min(ours, default=0)
        trailing = [item for index, item in enumerate(stored) if index >= first and index not in ours]
        fields.set_at(merged, field, [*stored[:first], *copy.deepcopy(fields.value_at(body, field)), *trailing])


def without_stored_lists(body: Json, single: Json, live: Json, ours: set[Field]) -> Json | None:
    """Return `single` less the lists with repeats, if the live object has each of them as the body does."""
    lists = repeated(body, single, ours)
    if not lists or not all(marks.contains(fields.value_at(live, one), fields.value_at(body, one)) for one in lists):
        return None
    rest = copy.deepcopy(single)
    fields.remove(rest, set(lists), set())
    return rest
