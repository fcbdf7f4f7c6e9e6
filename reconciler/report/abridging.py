"""An object with its long lists, maps and texts shortened, so that none of them crowds out the fields after it."""

from typing import Any

from reconciler.model.text import plural

_TELLING_FIELDS = frozenset({"image", "hostPath", "hostPort"})


def abridged(value: Any, most: int) -> Any:
    """Return the value with about `most` items in each list, map of texts and text, and a count of the others."""
    if isinstance(value, str):
        lines = value.removesuffix("\n").split("\n")
        more = len(lines) - most
        return "\n".join([*lines[:most], f"… {plural(more, 'more line')}"]) if more > 1 else value
    if isinstance(value, list):
        kept = [item for position, item in enumerate(value) if position < most or says_what_runs(item)]
        more = len(value) - len(kept)
        return [abridged(item, most) for item in kept] + ([f"… {more:,} more"] if more else [])
    if isinstance(value, dict):
        # A map that holds anything but texts is a structure, whose last field matters as much as its first.
        may_cut = all(isinstance(item, str) for item in value.values()) and not says_what_runs(value)
        names = list(value)[:most] if may_cut else list(value)
        more = len(value) - len(names)
        return {name: abridged(value[name], most) for name in names} | ({"…": f"{more:,} more"} if more else {})
    return value


def says_what_runs(value: Any) -> bool:
    """Return whether a value holds a container, or a way onto the node."""
    if isinstance(value, dict):
        return not _TELLING_FIELDS.isdisjoint(value) or any(map(says_what_runs, value.values()))
    return isinstance(value, list) and any(map(says_what_runs, value))
