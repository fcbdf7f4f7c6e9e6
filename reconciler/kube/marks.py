"""Short digests by which the inventory knows parts of an object again, without their values or git's history."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from reconciler.kube.fields import Field
from reconciler.model.objects import canonical, digest

_LENGTH = 8
Place = tuple[object, ...]
"""The way to a part, from the atomic field that it is in."""


def of(value: object) -> str:
    return digest(canonical(value))[:_LENGTH]


def contains(whole: Any, part: Any) -> bool:
    """Return whether a stored value is this one, with at most some additions."""
    if isinstance(whole, dict) and isinstance(part, dict):
        return all(contains(whole.get(name), value) for name, value in part.items())
    if isinstance(whole, list) and isinstance(part, list):
        return None not in matches(part, whole)
    return part is None or bool(whole == part) or (whole is None and not part)


def matches(items: list[Any], stored: list[Any]) -> list[int | None]:
    """Return where each item is in the stored list. None has two, equal ones pair first, and order breaks ties."""
    found: list[int | None] = [None] * len(items)
    taken: set[int] = set()
    for is_match in (lambda whole, part: whole == part, contains):
        after = 0
        for position, item in enumerate(items):
            if found[position] is None:
                onward = ((after + step) % len(stored) for step in range(len(stored)))
                found[position] = next((at for at in onward if at not in taken and is_match(stored[at], item)), None)
            if (index := found[position]) is not None:
                taken.add(index)
                after = index + 1
    return found


def of_gits(field: Field, wanted: Any, stored: Any) -> str:
    """Return the marks of an atomic field, of git's parts of it as they are stored, and of those together."""
    parts = sorted(of((field, part)) for part in _parts(wanted, stored, ()))
    return "".join((of(field), *parts, of((field, parts))))


def _parts(wanted: Any, stored: Any, place: Place) -> Iterator[Place]:
    if isinstance(wanted, dict):
        for name, value in wanted.items():
            yield from _parts(value, stored.get(name) if isinstance(stored, dict) else None, (*place, name))
    elif isinstance(wanted, list):
        stored = stored if isinstance(stored, list) else []
        places = zip(wanted, matches(wanted, stored), strict=True)
        items = [item if index is None else stored[index] for item, index in places]
        # An item is known with the one before it, since an addition may repeat its value.
        yield from ((*place, items[max(index - 1, 0) : index + 1]) for index in range(len(items)))
    elif wanted is not None:
        yield (*place, wanted)


def gits_part(field: Field, stored: Any, marks: str) -> tuple[Any, bool]:
    """Return what the marks show to be git's in a stored value, and whether that is all that git had there."""
    left = Counter(marks[start : start + _LENGTH] for start in range(0, len(marks), _LENGTH))
    found: list[str] = []

    def is_gits(part: Place) -> bool:
        if left[mark := of((field, part))] < 1:
            return False
        left[mark] -= 1
        found.append(mark)
        return True

    def marked(value: Any, place: Place) -> Any:
        if isinstance(value, dict):
            below = {name: marked(item, (*place, name)) for name, item in value.items()}
            return {name: item for name, item in below.items() if item is not None} or None
        if isinstance(value, list):
            items: list[Any] = []
            for item in value:
                if is_gits((*place, [*items[-1:], item])):
                    items.append(item)
            return items or None
        return value if is_gits((*place, value)) else None

    part = marked(stored, ())
    return part, of(field) not in left or of((field, sorted(found))) in left
