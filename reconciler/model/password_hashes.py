"""The hashes of a chart's `htpasswd` and `bcrypt`, whose salt makes them differ on every render."""

import re
from collections.abc import Iterable

import bcrypt

from reconciler.model.generated import PEM, Piece

HASH = re.compile(r"\$2a\$10\$[./A-Za-z0-9]{53}")
_LONGEST_PASSWORD = 72


def source_of(hashed: Piece, pieces: Iterable[Piece]) -> Piece | None:
    """Return the generated password that this is the hash of, if there is one."""
    passwords = (one for one in pieces if not (HASH.fullmatch(one.text) or PEM.fullmatch(one.text)))
    return next((one for one in passwords if rehashed(hashed, one.text) == hashed.text), None)


def rehashed(hashed: Piece, password: str) -> str:
    """Return the hash of another password, with the same salt."""
    return bcrypt.hashpw(password.encode()[:_LONGEST_PASSWORD], hashed.text.encode()).decode()
