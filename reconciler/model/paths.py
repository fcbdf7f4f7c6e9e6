"""Paths to fields, written as in reports and policies: `spec.containers[name=main].image`."""

import json
import re
from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple


class Item(NamedTuple):
    """The list item whose `field` has this `value`."""

    field: str
    value: str


EVERY = Item("", "*")
ITEM_KEYS = ("name", "mountPath", "containerPort", "port", "uid")
"""The fields by which a diff tells the items of a list apart."""
Path = tuple[str | int | Item, ...]

_PLAIN = r"[A-Za-z_$][\w$-]*"
_STEP = re.compile(rf'(?:^|\.)({_PLAIN})|\[("(?:[^"\\]|\\["\\])*")\]|\[([0-9]{{1,9}})\]|\[(\w+)=([^\]]*)\]|\[\*\]')


@cache
def parse(text: str) -> Path:
    """Return the steps of a written path. Raises ValueError if it is not one."""
    path: list[str | int | Item] = []
    position = 0
    while position < len(text) or not path:
        step = _STEP.match(text, position)
        if step is None:
            raise ValueError(
                f"{text!r} is not a field path. Write it as plans show it, such as "
                'spec.containers[name=main].image or metadata.annotations["example.com/key"].'
            )
        path.append(_parsed_step(step))
        position = step.end()
    return tuple(path)


def _parsed_step(step: re.Match[str]) -> str | int | Item:
    plain, quoted, index, field, value = step.groups()
    if plain:
        return str(plain)
    if quoted:
        return str(json.loads(quoted, strict=False))
    if index:
        return int(index)
    return Item(field, value) if field else EVERY


def show(path: Path) -> str:
    return "".join(map(_show_step, path)).removeprefix(".")


def names_in(text: str) -> list[str]:
    """Return the keys and item names in a path as `show` wrote it."""
    names = []
    for plain, quoted, _, _, value in _STEP.findall(text):
        names.append(plain or value or json.loads(quoted or '""', strict=False))
    # An item's name may hold a bracket, and the rest of it then passes for no step.
    return [name for name in (*names, _STEP.sub("", text)) if name]


def escaped(name: str) -> str:
    """Return a key as it stands between the quotes of a shown path."""
    return json.dumps(name, ensure_ascii=False)[1:-1]


def _show_step(step: str | int | Item) -> str:
    if isinstance(step, Item):
        return "[*]" if step == EVERY else f"[{step.field}={step.value}]"
    if isinstance(step, str) and re.fullmatch(_PLAIN, step):
        return f".{step}"
    return f"[{json.dumps(step, ensure_ascii=False)}]"


def _slot(node: Any, step: str | int | Item) -> Any:
    """Return the key or index under which `node` holds this step, or None."""
    if isinstance(step, str):
        return step if isinstance(node, dict) and step in node else None
    if not isinstance(node, list):
        return None
    if isinstance(step, int):
        return step if step < len(node) else None
    found = (i for i, item in enumerate(node) if isinstance(item, dict) and str(item.get(step.field)) == step.value)
    return next(found, None)


def get(node: Any, path: Path | str, default: Any = None) -> Any:
    """Return the value at a path, or `default` if that is absent or null."""
    for step in parse(path) if isinstance(path, str) else path:
        if isinstance(step, str) and isinstance(node, dict):
            node = node.get(step)
        elif (slot := _slot(node, step)) is not None:
            node = node[slot]
        else:
            return default
    return default if node is None else node


def items(node: Any, path: Path | str) -> list[Any]:
    """Return the list at this path. A manifest that the server has yet to judge may have anything there."""
    found = get(node, path)
    return found if isinstance(found, list) else []


def put(node: Any, path: Path | str, value: Any) -> None:
    """Set a field, adding the maps on the way to it. A missing list item is not invented."""
    steps = parse(path) if isinstance(path, str) else path
    for depth, step in enumerate(steps):
        slot = _slot(node, step)
        if slot is None or node[slot] is None:
            if not isinstance(node, dict) or not all(isinstance(rest, str) for rest in steps[depth:]):
                return
            slot = step
            node[slot] = {}
        if depth == len(steps) - 1:
            node[slot] = value
        node = node[slot]


def drop(node: Any, path: Path | str) -> None:
    steps = parse(path) if isinstance(path, str) else path
    parent = get(node, steps[:-1])
    if (slot := _slot(parent, steps[-1])) is not None:
        del parent[slot]


def expand(node: Any, path: Path) -> Iterator[Path]:
    """Yield the paths in `node` that a path with `[*]` stands for."""
    if EVERY not in path:
        yield path
        return
    at = path.index(EVERY)
    for index, item in enumerate(items(node, path[:at])):
        name = get(item, "name")
        step = Item("name", name) if isinstance(name, str) else index
        yield from expand(node, (*path[:at], step, *path[at + 1 :]))


def leaves(value: Any) -> Iterator[Any]:
    """Yield every string, number and boolean in a value."""
    if isinstance(value, dict):
        for item in value.values():
            yield from leaves(item)
    elif isinstance(value, list):
        for item in value:
            yield from leaves(item)
    elif value is not None:
        yield value
