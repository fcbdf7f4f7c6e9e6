"""The values that take the place of secrets in a pull request's plan.

Each comes in two variants, 0 and 1, so that whatever is rendered from a secret differs between two renders.
"""

import re
from hashlib import blake2b
from typing import Any

import msgspec

from reconciler.model.paths import Path

_LETTERS = "hijklmnopqrstuv"
TEXT = re.compile(f"(?:a2x[{_LETTERS}]){{6}}")


def text(place: object, variant: int = 0, *, changed: bool = False) -> str:
    """Return a text that will do as a name, and that is also the base64 of one."""
    return "".join(f"a2x{_LETTERS[byte % len(_LETTERS)]}" for byte in _hash((place, variant, changed)))


def number(place: object, variant: int, *, changed: bool = False) -> int:
    """Return a number that is small enough to be a count."""
    offset = variant + (2 if changed else 0)
    return 2 + 4 * (_hash(place)[0] % 15) + offset


def flag(variant: int, *, changed: bool = False) -> bool:
    return bool(variant) == changed


def _hash(value: object) -> bytes:
    return blake2b(repr(value).encode(), digest_size=6).digest()


class Masked(msgspec.Struct, frozen=True):
    """What a manifest in a pull request's plan holds in place of what would be deployed."""

    hidden: tuple[Path, ...] = ()
    """The fields that change, and are secret on either side."""
    stand_ins: tuple[Path, ...] = ()
    """Those that hold a stand-in."""
    doubtful: tuple[Path, ...] = ()
    """Those of which the server might say otherwise if it had the true value."""
    unsent: tuple[Path, ...] = ()
    """Those that change, and hold the live value because no stand-in would do."""
    withheld: tuple[tuple[Path, Any, Any], ...] = ()
    """Edits in the clear that are not sent, since the server would check them against a secret: path, old and new."""
    secret: tuple[Path, ...] = ()
    """The fields whose live values are secret. These paths may quote one, and are never shown."""
    secret_items: tuple[Path, ...] = ()
    """Those that are items of a list, and whose names are secret too."""
    sealed: bool = False
    """The server interprets one of the live secrets, and may quote it or compare it with another field."""
    conditional: bool = False
    """A secret decides whether the app has the object, or what it is called."""
    unknown: bool = False
    """Nothing can be said of the object without its secrets, so it is the live one."""
