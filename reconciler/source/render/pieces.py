"""Splits a text into what two renders agree on, and the pieces that they do not."""

import re
from collections.abc import Iterable, Iterator, Mapping
from difflib import SequenceMatcher
from itertools import groupby
from string import ascii_letters, digits

from reconciler.model.generated import ANY_CHARACTER, PEM, Encoded, Part, Piece, decoded, encode
from reconciler.model.password_hashes import HASH
from reconciler.model.text import agreement
from reconciler.source.render.chart_text import without_later_time

Twins = Mapping[str, str]
"""For pieces that are whole values somewhere, their text in one render and in the other."""

_WORD = frozenset(ascii_letters + digits)
_WHOLE = re.compile(f"({PEM.pattern}|{HASH.pattern})")
_TOKEN = re.compile(r"(?s)[A-Za-z0-9]+|.")
_LITERAL_WORD = re.compile(r"(?<![\\\w])[A-Za-z]{2,}")
_CHARACTER = r'(\\u00..|\\.|[^"]?)'
_OPENING, _CLOSING = re.compile(rf'(?<!\\)"{_CHARACTER}$'), re.compile(f'{_CHARACTER}"')
_MOST_TOKENS = 2000
_LONG = 8
"""Neither a word nor a run of agreement is this long by chance."""
_CHANCE = 2
"""So many characters of two random texts may agree in a row, punctuation included."""
_SHORTEST_BASE64 = 8
_SHORTEST_SHARED = 4


def split(one: str, other: str, known: Twins, *, is_base64: bool = False) -> tuple[Part, ...]:
    """Return `one` in parts. A word in which any character differs is random as a whole."""
    if is_base64 and (plain := _decoded_pair(one, other)):
        return (Encoded("base64", split(*plain, known)),)
    if is_base64:
        return (Piece(one),)
    blocks, others = _WHOLE.split(one), _WHOLE.split(other)
    if len(blocks) != len(others):
        return (Piece(one),)
    parts: list[Part] = []
    for index, (mine, theirs) in enumerate(zip(blocks, others, strict=True)):
        parts += [Piece(mine)] if index % 2 and mine != theirs else _of_lines(mine, theirs, known)
    return _up_to_quotes(list(_joined(parts)))


def _up_to_quotes(parts: list[Part]) -> tuple[Part, ...]:
    """Give a quoted piece of arbitrary characters the first or last one, on which two renders agreed by chance."""
    for index in range(1, len(parts) - 1):
        before, piece, after = parts[index - 1 : index + 2]
        if isinstance(before, str) and isinstance(piece, Piece) and isinstance(after, str):
            first, last = _OPENING.search(before), _CLOSING.match(after)
            if first and last and ANY_CHARACTER.search(piece.text):
                whole = Piece(first[1] + piece.text + last[1])
                parts[index - 1 : index + 2] = before[: first.start(1)], whole, after[last.end(1) :]
    return tuple(parts)


def _of_lines(one: str, other: str, known: Twins) -> Iterator[Part]:
    lines, others = one.splitlines(keepends=True), other.splitlines(keepends=True)
    for mine, theirs in zip(lines, others, strict=True) if len(lines) == len(others) else [(one, other)]:
        spans = _spans(mine, theirs)
        # Escapes change a piece's length, and so shift what follows it.
        may_be_shifted = len(mine) != len(theirs) or any(ANY_CHARACTER.search(mine, *span) for span in spans)
        if may_be_shifted and (parts := _around_literal(mine, theirs, known)):
            yield from parts
            continue
        position, shift = 0, len(theirs) - len(mine)
        for start, end in spans:
            yield mine[position:start]
            yield from _of_span(mine[start:end], theirs[start : end + shift], known)
            position = end
        yield mine[position:]


def _around_literal(one: str, other: str, known: Twins) -> list[Part] | None:
    """Split texts whose pieces differ in length at the longest run that they share, if that is from git."""
    mine, theirs = _TOKEN.findall(one), _TOKEN.findall(other)
    if max(len(mine), len(theirs)) > _MOST_TOKENS:
        return None
    at, its_at, count = SequenceMatcher(None, mine, theirs, autojunk=False).find_longest_match()
    common = "".join(mine[at : at + count])
    if len(common) < _LONG or not _LITERAL_WORD.search(common):
        return None
    before = _of_lines("".join(mine[:at]), "".join(theirs[:its_at]), known)
    after = _of_lines("".join(mine[at + count :]), "".join(theirs[its_at + count :]), known)
    return [*before, common, *after]


def _are_two_words(one: str, first: tuple[int, int], second: tuple[int, int]) -> bool:
    """Return whether neighbouring spans are values in a list, rather than parts of one value."""
    is_separated = set(one[first[1] : second[0]]) <= set(",;:| ")
    return is_separated and all(end - start >= _LONG and one[start:end].isalnum() for start, end in (first, second))


def _spans(one: str, other: str) -> list[tuple[int, int]]:
    """Return where `one` differs, in whole words. Lines of different lengths have one span."""
    if one == other:
        return []
    if len(one) != len(other):
        start = agreement(one, other)
        return [_widened(one, start, len(one) - agreement(one[start:][::-1], other[start:][::-1]))]
    spans: list[tuple[int, int]] = []
    for position, (mine, theirs) in enumerate(zip(one, other, strict=True)):
        if mine == theirs or (spans and position < spans[-1][1]):
            continue
        start, end = _widened(one, position, position + 1)
        if spans and start - spans[-1][1] <= _CHANCE and not _are_two_words(one, spans[-1], (start, end)):
            start = spans.pop()[0]
        spans.append((start, end))
    return [(start, _with_padding(one, start, end)) for start, end in spans]


def _widened(text: str, start: int, end: int) -> tuple[int, int]:
    while start and text[start - 1] in _WORD:
        start -= 1
    while end < len(text) and text[end] in _WORD:
        end += 1
    return start, end


def _with_padding(text: str, start: int, end: int) -> int:
    missing = -(end - start) % 4
    return end + missing if missing < 3 and text.startswith("=" * missing, end) else end


def _of_span(one: str, other: str, known: Twins) -> Iterator[Part]:
    if known.get(one) == other:
        yield Piece(one)
    elif len(one) >= _SHORTEST_BASE64 and (plain := _decoded_pair(one, other)):
        yield Encoded("base64", split(*plain, known))
    elif hashed := _hash_of_known(one, known):
        yield hashed
    elif shared := _longest_inside(one, other, known):
        (before, _, after), (its_before, _, its_after) = one.partition(shared), other.partition(known[shared])
        yield from _of_lines(before, its_before, known)
        yield Piece(shared)
        yield from _of_lines(after, its_after, known)
    else:
        yield Piece(one)


def _decoded_pair(one: str, other: str) -> tuple[str, str] | None:
    mine, theirs = decoded(one), decoded(other)
    if mine and theirs and "".join((mine + theirs).split()).isprintable():
        return mine, without_later_time(theirs)
    return None


def _hash_of_known(text: str, known: Twins) -> Encoded | None:
    if re.fullmatch("[0-9a-f]{40}|[0-9a-f]{64}", text):
        for encoding in ("sha256", "sha1"):
            for source in known:
                if encode(source, encoding) == text:
                    return Encoded(encoding, (Piece(source),))
    return None


def _longest_inside(one: str, other: str, known: Twins) -> str | None:
    inside = (text for text, twin in known.items() if len(text) >= _SHORTEST_SHARED and text in one and twin in other)
    return max(inside, key=len, default=None)


def _joined(parts: Iterable[Part]) -> Iterator[Part]:
    """Yield the parts with neighbouring literal texts as one."""
    for is_literal, run in groupby((part for part in parts if part != ""), key=lambda part: isinstance(part, str)):
        if is_literal:
            yield "".join(map(str, run))
        else:
            yield from run
