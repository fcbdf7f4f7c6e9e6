"""Small pieces of wording that every layer needs."""

from collections.abc import Iterable


def some(names: Iterable[object], most: int = 5) -> str:
    listed = [str(name) for name in names]
    return ", ".join(listed[:most]) + (f" and {len(listed) - most} more" if len(listed) > most else "")


def visible(text: str) -> str:
    """Return one line in which control, invisible and direction-changing characters are spelt out."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def shorten(text: str, width: int) -> str:
    return text if len(text) <= width + 30 else f"{text[:width]}… ({len(text) - width:,} more characters)"


def plural(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def agreement(one: str, other: str) -> int:
    """Return how many characters the texts begin with alike."""
    differing = (at for at, (mine, theirs) in enumerate(zip(one, other, strict=False)) if mine != theirs)
    return next(differing, min(len(one), len(other)))
