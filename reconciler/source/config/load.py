"""Loads a file that users write for us. A file that was loaded before needs no YAML parser."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeVar, cast

from reconciler.model.app import Settings
from reconciler.model.objects import digest
from reconciler.source import cache, limits
from reconciler.source.errors import file_error
from reconciler.source.snapshot import Snapshot

S = TypeVar("S", bound=Settings)

Place = tuple[str | int, ...]
Fault = tuple[Place, str]

_memory = cache.Recent[Settings](256)


def load(
    shape: type[S], file: str, identity: str, read: Callable[[], bytes], check: Callable[[S], Iterable[Fault]]
) -> S:
    """Return a file's settings. `identity` stands for its contents, and `check` finds what types alone cannot."""
    key = (shape.__name__, check.__name__, identity)
    if known := _memory.get(key):
        return cast(S, known)
    if (value := cache.load(key, shape)) is None:
        from reconciler.source.config.typed_yaml import parse

        data = read()
        if len(data) > limits.SETTINGS_BYTES:
            raise file_error(f"is over the limit of {limits.SETTINGS_BYTES // limits.MIB} MiB. Shorten it.", file)
        value = parse(shape, data, file, check)
        cache.store(key, value)
    _memory.put(key, value)
    return value


def load_from(snapshot: Snapshot, path: str, shape: type[S], check: Callable[[S], Iterable[Fault]]) -> S:
    file, target = snapshot.shown(path), _target(snapshot, path)
    return load(shape, file, snapshot.identity(target), lambda: next(snapshot.read([target])), check)


def refuse(snapshot: Snapshot, path: str, shape: type[S], faults: Sequence[Fault]) -> None:
    """Raise faults that were found after the file was loaded, each with its line."""
    from reconciler.source.config.typed_yaml import parse

    parse(shape, next(snapshot.read([_target(snapshot, path)])), snapshot.shown(path), lambda _: faults)


def identity(snapshot: Snapshot, paths: Iterable[str]) -> str:
    return digest("\0".join(f"{path}\0{snapshot.identity(_target(snapshot, path))}" for path in paths).encode())


def _target(snapshot: Snapshot, path: str) -> str:
    if (target := snapshot.resolve(path)) not in snapshot.entries:
        raise file_error("is a symbolic link to no file in the repository. Correct or remove it.", snapshot.shown(path))
    return target


def attempt(place: Place, check: Callable[[str], Any], text: str) -> Iterator[Fault]:
    """Yield the fault, if `check` raises ValueError for a text that is set."""
    try:
        if text:
            check(text)
    except ValueError as error:
        yield place, str(error)


def suggestion(word: str, choices: Sequence[str]) -> str:
    from difflib import get_close_matches

    folded = {choice.lower(): choice for choice in choices}
    if close := get_close_matches(word[:100].lower(), folded, n=1):
        return f"Did you mean {folded[close[0]]!r}?"
    return f"Use one of: {', '.join(choices[:30])}."
