"""A value of which a chart makes some pieces up on every render, such as the password in a URL."""

import base64
import hashlib
import json
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Literal

import msgspec

from reconciler.model.paths import Path

Encoding = Literal["base64", "sha256", "sha1"]
BLANK = "xxxxx"
ANY_CHARACTER = re.compile(r"[^\w+/=.-]")
"""A piece that has one of these may hold any, spaces and quotes included."""
PEM = re.compile(r"-----BEGIN [A-Z ]+-----[^-]+-----END [A-Z ]+-----")


class Piece(msgspec.Struct, frozen=True, tag=True):
    """Two pieces with the same text are one value, which several fields share."""

    text: str


class Encoded(msgspec.Struct, frozen=True, tag=True):
    encoding: Encoding
    parts: tuple["Part", ...]


Part = str | Piece | Encoded


class Generated(msgspec.Struct, frozen=True):
    path: Path
    parts: tuple[Part, ...]
    is_text: bool = True
    """Otherwise its one piece is the JSON of a number, a list or a map."""

    def value(self, choose: Callable[[Piece], str]) -> Any:
        """Return the value, with the chosen text for each piece."""
        text = text_of(self.parts, choose)
        return text if self.is_text else json.loads(text)

    def blank(self) -> Any:
        """Return the value with a stand-in for each piece, which is the same on every render."""
        if self.is_text:
            return self.value(lambda _: BLANK)
        value = self.value(lambda piece: piece.text)
        return type(value)() if isinstance(value, dict | list) else 1


def text_of(parts: Sequence[Part], choose: Callable[[Piece], str]) -> str:
    texts = []
    for part in parts:
        if isinstance(part, Piece):
            texts.append(choose(part))
        elif isinstance(part, Encoded):
            texts.append(encode(text_of(part.parts, choose), part.encoding))
        else:
            texts.append(part)
    return "".join(texts)


def innermost(parts: Sequence[Part]) -> Iterator[str | Piece]:
    for part in parts:
        if isinstance(part, Encoded):
            yield from innermost(part.parts)
        else:
            yield part


def pieces_in(parts: Sequence[Part]) -> list[Piece]:
    return [part for part in innermost(parts) if isinstance(part, Piece)]


def encode(text: str, encoding: Encoding) -> str:
    if encoding == "base64":
        return base64.b64encode(text.encode()).decode()
    return hashlib.new(encoding, text.encode()).hexdigest()


def decoded(text: str) -> str | None:
    """Return the text that this is the base64 of, if it is."""
    try:
        plain = base64.b64decode(text, validate=True).decode()
    except ValueError:
        return None
    return plain if encode(plain, "base64") == text else None
