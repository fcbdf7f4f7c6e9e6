"""Finds, in a live value, the text that each of its generated pieces has there."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from reconciler.model.generated import ANY_CHARACTER, PEM, Encoded, Part, Piece, decoded, text_of
from reconciler.model.publishing import is_words
from reconciler.model.text import agreement

_WORD = re.compile("[A-Za-z0-9]+")
_LAST_WORD = re.compile("[A-Za-z0-9]+[^A-Za-z0-9]*$")
_QUOTED = re.compile(r'"((?:[^"\\\n]|\\.)*+)"')
_CONTEXT = 200
_DISTINCT = 8
"""A word this long is unlikely to have a piece's length by chance."""

Slot = Piece | Encoded
Spans = dict[int, tuple[int, int]]
"""By the index of a slot among its value's parts."""


class _Candidate(NamedTuple):
    score: int
    slot: int
    start: int
    end: int


def find(parts: Sequence[Part], live: str) -> dict[Piece, str]:
    """Return the live text of each piece that can be found. What stands around the pieces may have been edited."""
    found: dict[Piece, str] = {}
    for index, (start, end) in (_in_same_frame(parts, live) or _by_context(parts, live)).items():
        slot, text = parts[index], live[start:end]
        if isinstance(slot, Piece):
            found.setdefault(slot, text)
        elif isinstance(slot, Encoded) and slot.encoding == "base64" and (plain := decoded(text)):
            found = find(slot.parts, plain) | found
    return found


def drops_words(new: str, live: str) -> bool:
    """Return whether the live text has a long word, which may be a password, that the new one lacks."""
    new, live = decoded(new) or new, decoded(live) or live
    return any(len(word) >= _DISTINCT for word in set(_WORD.findall(live)) - set(_WORD.findall(new)))


def _in_same_frame(parts: Sequence[Part], live: str) -> Spans:
    """Return the slots' places if the live text differs in nothing else."""
    spans: Spans = {}
    position = 0
    for index, part in enumerate(parts):
        end = _end_of(parts, index, live, position)
        if end <= position:
            return {}
        if not isinstance(part, str):
            if len(parts) > 1 and not _may_be(part, live[position:end]):
                return {}
            spans[index] = position, end
        position = end
    return spans if position == len(live) else {}


def _end_of(parts: Sequence[Part], index: int, live: str, start: int) -> int:
    """Return where a part that begins here ends in the live text, or -1."""
    part, rest = parts[index], parts[index + 1 :]
    if isinstance(part, str):
        return start + len(part) if live.startswith(part, start) else -1
    if len(parts) > 1 and (block := PEM.match(live, start)):
        return block.end()
    if not rest:
        return len(live)
    same_length = start + len(_text(part))
    if not isinstance(rest[0], str) or live.startswith(rest[0], same_length):
        return same_length
    return live.find(rest[0], start + 1)


def _may_be(slot: Slot, text: str) -> bool:
    """Return whether a text is one value, rather than that and a neighbour which the chart has since dropped."""
    mine = _text(slot)
    if len(text) == len(mine) or PEM.fullmatch(text) or ANY_CHARACTER.search(mine):
        return True
    holds_one_as_long = any(len(word) == len(mine) for word in _WORD.findall(text))
    return not (holds_one_as_long or re.search(r"\s", text))


def _text(slot: Slot) -> str:
    return text_of([slot], lambda piece: piece.text)


def _by_context(parts: Sequence[Part], live: str) -> Spans:
    """Return the places whose surroundings are most like each slot's."""
    literal = {word for part in parts if isinstance(part, str) for word in _WORD.findall(part)}
    candidates = [one for index in range(len(parts)) for one in _candidates(parts, index, live, literal)]
    spans: Spans = {}
    for _, index, start, end in sorted(candidates, key=lambda one: (-one.score, one.slot, one.start)):
        taken = any(start < its_end and its_start < end for its_start, its_end in spans.values())
        if index not in spans and not taken:
            spans[index] = start, end
    return spans


def _candidates(parts: Sequence[Part], index: int, live: str, literal: set[str]) -> Iterator[_Candidate]:
    slot = parts[index]
    if isinstance(slot, str):
        return
    text, before, after = _text(slot), _literal_at(parts, index - 1), _literal_at(parts, index + 1)
    label = before.rpartition("\n")[2][-_CONTEXT:]
    name = _LAST_WORD.search(label)
    for start, end in _places(text, before, after, live):
        found = live[start:end]
        left = agreement(before[-_CONTEXT:][::-1], live[max(start - _CONTEXT, 0) : start][::-1])
        right = agreement(after[:_CONTEXT], live[end : end + _CONTEXT])
        has_label = name is not None and left >= len(label)
        has_name = name is not None and left >= len(name[0])
        alike = len(found) == len(text) or bool(PEM.fullmatch(found))
        looks_random = len(found) >= _DISTINCT and not is_words(found)
        is_edged = (left > 0 or not before) and (right > 0 or not after)
        # Under another name it may be another's password, unless it is a URL's or a login's only one.
        is_its_own = has_name or name is None or after.startswith("@") or (len(parts) == 2 and "\n" not in live)
        is_named = has_label or (has_name and (looks_random or bool(ANY_CHARACTER.search(text))))
        is_likely = (is_named and is_edged) or (alike and is_its_own and (is_edged or looks_random))
        if is_likely and found not in literal:
            # A setting's own name outweighs all else.
            score = left + right + (_CONTEXT if alike else 0) + (4 * _CONTEXT if has_name else 0)
            yield _Candidate(score, index, start, end)


def _places(text: str, before: str, after: str, live: str) -> set[tuple[int, int]]:
    """Return the spans that have a piece's form: a PEM block, or all between the characters on each side of it."""
    if block := PEM.fullmatch(text):
        kind = block[0][: block[0].index("-----", 5)]
        return {found.span() for found in PEM.finditer(live) if found[0].startswith(kind)}
    opening = f"(?<={re.escape(before[-1])})" if before else r"(?<![^\s=:\"'])"
    closing = f"(?={re.escape(after[0])})" if after else r"(?![^\s&;,\"'])"
    ends = re.escape(before[-1:] + after[:1])
    between = [
        rf"{opening}(?=([^\n]{{{len(text)}}}){closing})",
        rf"{opening}(?=([^\s{ends}]{{1,{_CONTEXT}}}?){closing})",
    ]
    spans = {found.span(1) for pattern in between for found in re.finditer(pattern, live)}
    if before.endswith('"') and after.startswith('"'):
        return {found.span(1) for found in _QUOTED.finditer(live)}
    if not _WORD.fullmatch(text):
        return spans
    # A piece of letters and digits is not a span of its length that takes in other words.
    whole = {(start, end) for start, end in spans if not re.search(rf"[\s{ends}]", live[start:end])}
    return whole | {found.span() for found in _WORD.finditer(live) if len(found[0]) == len(text) >= _DISTINCT}


def _literal_at(parts: Sequence[Part], index: int) -> str:
    part = parts[index] if 0 <= index < len(parts) else ""
    return part if isinstance(part, str) else ""
