"""JSON values as lines of YAML that kubectl reads back as the same values. They hold no control character but tabs."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import msgspec

from reconciler.source.render.plain_scalars import is_plain

_MERGE_AND_VALUE = ("<<", "=")
"""Keys with a meaning of their own in YAML 1.1."""
_ENDS_IN_BRACKETS = re.compile(r"[,\[\]{}?:]")
_ESCAPES = {'"': '\\"', "\\": "\\\\", "\n": "\\n", "\t": "\\t", "\r": "\\r"}
_LONGEST_SIMPLE_KEY = 1000


def yaml_lines(value: dict[str, Any] | list[Any], width: int = 0) -> Iterator[str]:
    """Yield the lines of a map or a list. Those inside it that fit in `width` characters take one line."""
    if isinstance(value, list):
        for item in value:
            first, *rest = _value_lines(item, width)
            yield f"- {first or rest.pop(0)}"
            yield from _indented(rest)
        return
    for name, item in value.items():
        key, (first, *rest) = _text(name), _value_lines(item, width)
        if len(key) > _LONGEST_SIMPLE_KEY:
            yield f"? {key}"
            key = ""
        yield f"{key}: {first}" if first else f"{key}:"
        yield from rest if isinstance(item, list) else _indented(rest)


def _indented(lines: list[str]) -> Iterator[str]:
    return (f"  {line}" if line else "" for line in lines)


def _value_lines(value: Any, width: int) -> list[str]:
    """Return what follows a key on its own line, and then the lines below that."""
    if isinstance(value, str):
        return _literal(value) or [_text(value)]
    if not (isinstance(value, dict | list) and value):
        return [_one_line(value)]
    if width and len(msgspec.json.encode(value)) <= width:
        return [_one_line(value)]
    return ["", *yaml_lines(value, width)]


def _literal(text: str) -> list[str] | None:
    """Return a text of several lines as a literal block, unless that would need more than `|` or `|-` to say."""
    lines = text.removesuffix("\n").split("\n")
    has_plain_edges = bool(lines[0][:1].strip() and lines[-1].strip())
    if "\n" not in text or not has_plain_edges or not "".join(lines).replace("\t", "").isprintable():
        return None
    return ["|" if text.endswith("\n") else "|-", *lines]


def _one_line(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_one_line(name)}: {_one_line(item)}" for name, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_one_line, value)) + "]"
    if isinstance(value, str):
        return _quoted(value) if _ENDS_IN_BRACKETS.search(value) else _text(value)
    return msgspec.json.encode(value).decode()


@lru_cache(maxsize=1024)
def _text(text: str) -> str:
    return text if text.isprintable() and text not in _MERGE_AND_VALUE and is_plain(text) else _quoted(text)


def _quoted(text: str) -> str:
    return (
        '"' + "".join(_ESCAPES.get(char) or (char if char.isprintable() else ascii(char)[1:-1]) for char in text) + '"'
    )
