"""Which of a change's strings git holds in the clear. Only those may be shown outside the terminal."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from msgspec.structs import replace

from reconciler.model import paths
from reconciler.model.generated import BLANK
from reconciler.model.objects import Key, Manifest, manifest_of
from reconciler.model.outcome import HIDDEN, Change
from reconciler.model.paths import Path, leaves
from reconciler.model.publishing import DEFAULTS, is_image, is_words, only_clear, texts_in
from reconciler.model.units import quantity


def in_the_clear(manifest: Manifest) -> set[str]:
    """Return the manifest's keys, values and lines, except those that were decrypted or generated."""
    if manifest.decrypted:
        return set()
    body = manifest.body()
    for path in manifest.volatile:
        paths.put(body, path, _clear_lines(manifest, path, paths.get(body, path)))
    return set(texts_in(body)) - set(manifest.checksums)


def _clear_lines(manifest: Manifest, path: Path, value: Any) -> list[str] | None:
    """Return the lines of a configuration file that have no generated piece."""
    if not isinstance(value, str) or "\n" not in value:
        return None
    for found in manifest.generated:
        if found.path == path:
            return [line for line in found.blank().split("\n") if BLANK not in line]
    return [line for line in value.split("\n") if BLANK not in line] if BLANK in value else None


def generated(manifest: Manifest) -> Iterator[Any]:
    """Yield the values that a chart made up or looked up."""
    body = manifest.body()
    for path in manifest.volatile:
        yield from leaves(paths.get(body, path))
    yield from manifest.secrets


def cleared(
    changes: Sequence[Change], before: Iterable[Sequence[Manifest]], after: Iterable[Sequence[Manifest]]
) -> tuple[Change, ...]:
    """Return the changes, each with the strings that git holds for its object.

    `before` and `after` give the manifests of the revisions on each side, and are read only as far as needed. A live
    value is compared with earlier revisions alone, or a pull request could list a thousand guesses at it.
    """
    olds = {change.key: _wanted(change, old=True) for change in changes if change.diff}
    news = {change.key: _wanted(change, old=False) for change in changes if change.diff}
    clear_new, made_up = _found(news, after)
    clear_old, made_up_before = _found({key: olds[key] | (news[key] - clear_new[key]) for key in olds}, before)
    return tuple(
        replace(
            change,
            clear_old=frozenset(clear_old[change.key]),
            clear_new=frozenset(clear_new[change.key] | clear_old[change.key]),
            generated=frozenset(made_up[change.key] | made_up_before[change.key]),
        )
        if change.diff
        else change
        for change in changes
    )


def without_unknown_old(changes: Sequence[Change], revisions: Iterable[Sequence[Manifest]]) -> tuple[Change, ...]:
    """Return the changes, with those live strings of adopted objects hidden that none of the revisions holds."""
    olds = {change.key: _wanted(change, old=True) - DEFAULTS for change in changes if change.adopt}
    clear, _ = _found(olds, revisions)

    def hidden(change: Change) -> Change:
        diff = (replace(one, old=only_clear(one.old, one.path, clear[change.key], set())) for one in change.diff)
        return replace(change, diff=tuple(diff))

    return tuple(hidden(change) if change.adopt else change for change in changes)


def _wanted(change: Change, *, old: bool) -> set[str]:
    wanted: set[str] = set()
    for field in change.diff:
        value = field.old if old else field.new
        if value not in (None, HIDDEN) and not is_image(field.path, value):
            wanted.update(texts_in(value))
        if not old:
            wanted.update(name for name in paths.names_in(field.path) if not is_words(name))
    return wanted


def _found(
    wanted: dict[Key, set[str]], revisions: Iterable[Sequence[Manifest]]
) -> tuple[dict[Key, set[str]], dict[Key, set[str]]]:
    """Return the wanted strings that some revision holds for each object, and the names of its generated fields."""
    found: dict[Key, set[str]] = {key: set() for key in wanted}
    made_up: dict[Key, set[str]] = {key: set() for key in wanted}
    unread = iter(revisions)
    while missing := [key for key in wanted if wanted[key] - found[key]]:
        if (manifests := next(unread, None)) is None:
            break
        by_name = defaultdict(list)
        for one in manifests:
            by_name[one.name].append(one)
        for key in missing:
            if manifest := manifest_of(key, by_name[key.name]):
                found[key] |= _held(wanted[key], in_the_clear(manifest))
                made_up[key].update(paths.names_in(paths.show(path))[-1] for path in manifest.volatile)
    return found, made_up


def _held(wanted: set[str], clear: set[str]) -> set[str]:
    """The server respells quantities, so that git's 0.5 is its 500m."""
    amounts = {quantity(text) for text in clear if text[:1].isdigit() or text[:1] == "."} - {0}
    return {text for text in wanted if text in clear or (text[:1].isdigit() and quantity(text) in amounts)}
