"""ANSI codes for the terminal."""

from collections.abc import Callable

Paint = Callable[[str, str], str]

BOLD, DIM, RED, GREEN, YELLOW, BLUE, MAGENTA, CYAN = "1", "2", "31", "32", "33", "34", "35", "36"
ALARM = "1;97;41"


def painter(color: bool) -> Paint:
    """Return a function that gives a text a style, or that leaves it plain."""
    return _ansi if color else _plain


def _ansi(text: str, style: str) -> str:
    return f"\x1b[{style}m{text}\x1b[0m" if style else text


def _plain(text: str, style: str) -> str:
    return text
