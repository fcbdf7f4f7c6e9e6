"""Finds what a chart makes up, by comparing two renders of the same inputs."""

import json
import re
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from msgspec.structs import replace

from reconciler.kube.secrets import fold_string_data
from reconciler.model import paths
from reconciler.model.generated import Generated, Part, Piece, innermost, pieces_in
from reconciler.model.objects import Json, Manifest, canonical, digest
from reconciler.model.outcome import Problem
from reconciler.model.password_hashes import HASH, source_of
from reconciler.model.paths import Item, Path
from reconciler.source.parse.parsed import Parsed
from reconciler.source.render.pieces import Twins, split

_NAME = ("metadata", "name")
_ROLLS_PODS = re.compile(r"(?<![a-z])(?:roll|checksum|restart|redeploy)", re.IGNORECASE)
_DATE = re.compile("[0-9]{4}-[0-9]{2}-[0-9]{2}")
_DAY = 86_400

_Splits = tuple[tuple[Part, ...], tuple[Part, ...]]
"""A field's parts in one render, and in the other."""


class _Difference(NamedTuple):
    path: Path
    one: Any
    other: Any
    is_base64: bool


def with_generated(first: Parsed, second: Parsed, *, reads_clock: bool) -> Parsed:
    """Return the first render, with each manifest noting what differs in the second."""
    if [(one.kind, one.file) for one in first.manifests] != [(one.kind, one.file) for one in second.manifests]:
        cause = "the chart renders other objects each time. Choose them by values, not by chance or the clock."
        return replace(first, errors=(Problem(cause, file=first.manifests[0].file if first.manifests else ""),))
    twins = _paired(first.manifests, second.manifests)
    differing = {manifest: _compared(manifest, twin) for manifest, twin in twins if manifest.raw != twin.raw}
    unguided = [[_both_splits(found) for found in each] for each in differing.values()]
    known = _whole_values([splits for each in unguided for splits in each])
    values = {manifest: tuple(_generated(found, known) for found in each) for manifest, each in differing.items()}
    rolling = _rolling(values, reads_clock) | set().union(*map(_shuffled, unguided))
    manifests = (_marked(one, values[one], rolling) if values.get(one) else one for one in first.manifests)
    return replace(first, manifests=tuple(manifests))


def _paired(first: Sequence[Manifest], second: Sequence[Manifest]) -> list[tuple[Manifest, Manifest]]:
    """Pair objects by name, and those whose names are made up in order."""
    named = {(one.kind, one.namespace, one.name): one for one in second}
    return [
        (one, named.get((one.kind, one.namespace, one.name), next_to))
        for one, next_to in zip(first, second, strict=True)
    ]


def _compared(manifest: Manifest, twin: Manifest) -> list[_Difference]:
    found = _differences(_body(manifest), _body(twin), ())
    return [_Difference(path, one, other, _is_secret_data(manifest, path)) for path, one, other in found]


def _body(manifest: Manifest) -> Json:
    body = manifest.body()
    fold_string_data(body)
    return body


def _is_secret_data(manifest: Manifest, path: Path) -> bool:
    return manifest.kind == "Secret" and path[0] == "data"


def _differences(one: Any, other: Any, path: Path) -> Iterator[tuple[Path, Any, Any]]:
    if one == other:
        return
    if isinstance(one, dict) and isinstance(other, dict) and (one.keys() == other.keys() or not path):
        for key, value in one.items():
            yield from _differences(value, other.get(key), (*path, key))
    elif isinstance(one, list) and isinstance(other, list) and len(one) == len(other):
        names = [paths.get(item, "name") for item in one]
        by_name = all(isinstance(name, str) for name in names) and len(set(names)) == len(names)
        for index, (mine, theirs) in enumerate(zip(one, other, strict=True)):
            step = Item("name", names[index]) if by_name and names[index] == paths.get(theirs, "name") else index
            yield from _differences(mine, theirs, (*path, step))
    else:
        yield path, one, other


def _generated(found: _Difference, known: Twins) -> Generated:
    if isinstance(found.one, str) and isinstance(found.other, str):
        return Generated(found.path, split(found.one, found.other, known, is_base64=found.is_base64))
    return Generated(found.path, (Piece(json.dumps(found.one)),), is_text=False)


def _both_splits(found: _Difference) -> _Splits:
    twin = found._replace(one=found.other, other=found.one)
    return _generated(found, {}).parts, _generated(twin, {}).parts


def _whole_values(fields: Sequence[_Splits]) -> Twins:
    """Return the pieces that make up a field by themselves, and so may be told apart inside other fields."""
    known = {}
    for splits in fields:
        mine, theirs = (list(innermost(parts)) for parts in splits)
        if len(mine) == len(theirs) == 1 and isinstance(mine[0], Piece) and isinstance(theirs[0], Piece):
            known[mine[0].text] = theirs[0].text
    return known


def _rolling(values: dict[Manifest, tuple[Generated, ...]], reads_clock: bool) -> set[Piece]:
    """Return the pieces that are meant to differ at each upgrade. Any other may be a password."""
    places = defaultdict(list)
    for manifest, generated in values.items():
        for value in generated:
            for piece in pieces_in(value.parts):
                places[piece].append((manifest, value.path))
    rolling = {piece for piece, used in places.items() if _rolls(piece, used, reads_clock)}
    # The hash of a password from the values must follow it, and only its salt is new if that has not changed.
    hashes = [piece for piece in places if HASH.fullmatch(piece.text)]
    return rolling | {piece for piece in hashes if source_of(piece, places.keys() - rolling) is None}


def _shuffled(fields: Sequence[_Splits]) -> set[Piece]:
    """Return an object's pieces that hold the same words in both renders, as the unsorted keys of a map do."""
    words = {word for _, theirs in fields for piece in pieces_in(theirs) for word in re.findall(r"\w+", piece.text)}
    pieces = (piece for mine, _ in fields for piece in pieces_in(mine))
    return {piece for piece in pieces if words.issuperset(re.findall(r"\w+", piece.text) or [""])}


def _rolls(piece: Piece, places: Sequence[tuple[Manifest, Path]], reads_clock: bool) -> bool:
    is_time = reads_clock and _is_time(piece.text)
    if any(_is_secret_data(manifest, path) for manifest, path in places):
        return is_time and bool(_DATE.match(piece.text))
    if is_time or any(one.kind in ("Job", "Pod") and path == _NAME for one, path in places):
        return True
    beyond_metadata = [path for _, path in places if "metadata" not in path or path[-2:] == _NAME]
    return any(_rolls_pods(path) for _, path in places) and all(map(_rolls_pods, beyond_metadata))


def _rolls_pods(path: Path) -> bool:
    """Return whether a field is a pod template's label or annotation, or one that is named for the purpose."""
    if path[-4:-1] in (("template", "metadata", "annotations"), ("template", "metadata", "labels")):
        return True
    if path[-3:-1] == ("metadata", "annotations"):
        return bool(_ROLLS_PODS.search(str(path[-1])))
    return path[-3:-2] == ("env",) and isinstance(path[-2], Item) and bool(_ROLLS_PODS.search(path[-2].value))


def _is_time(text: str) -> bool:
    if re.search(rf"(?:^|[\s/.-]){time.gmtime().tm_year}(?:[01][0-9]|[\s/.-]|$)|\b[0-2][0-9]:[0-5][0-9]\b", text):
        return True
    return bool(re.fullmatch("[0-9]{10,19}", text)) and abs(int(text[:10]) - time.time()) < _DAY


def _marked(manifest: Manifest, values: tuple[Generated, ...], rolling: set[Piece]) -> Manifest:
    manifest = replace(
        manifest,
        raw=canonical(_body(manifest)),
        volatile=tuple(value.path for value in values),
        generated=values,
        rolling=frozenset(piece.text for value in values for piece in pieces_in(value.parts) if piece in rolling),
    )
    return replace(manifest, digest=digest(manifest.blanked().raw))
