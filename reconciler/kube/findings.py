"""A sentence about an object, in which the object's own values are marked so that they can be hidden."""

from collections.abc import Iterable, Set
from typing import NamedTuple

from reconciler.model.outcome import HIDDEN
from reconciler.model.paths import Path, get, items


class Quote(NamedTuple):
    """A key or a value of the object."""

    text: str


Words = tuple[str | Quote, ...]


class Finding(NamedTuple):
    words: Words
    dangers: tuple[str, ...] = ()
    """Why it should stand out, in our own words."""

    def text(self, readable: Set[str]) -> str:
        """Return the sentence, quoting only what is readable."""
        return "".join(
            word if isinstance(word, str) else word.text if word.text in readable else HIDDEN for word in self.words
        )


def listed(phrases: Iterable[Words]) -> Words:
    """Return the phrases with commas between them."""
    return tuple(word for phrase in phrases for word in (", ", *phrase))[1:]


def text_at(node: object, path: Path | str) -> str:
    """Return a field as text, or nothing. A manifest that the server has yet to judge may have anything there."""
    found = get(node, path)
    return str(found) if isinstance(found, str | int) else ""


def texts_at(node: object, path: Path | str) -> list[str]:
    return [item for item in items(node, path) if isinstance(item, str)]
