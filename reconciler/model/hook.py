"""What makes an object a hook: it is written at an event of a deploy, and not kept in line with git."""

from collections.abc import Iterable
from typing import Literal

import msgspec

Dialect = Literal["helm", "argo", "own"]
Ending = Literal["success", "failure"]


class Hook(msgspec.Struct, frozen=True):
    dialect: Dialect
    events: tuple[str, ...]
    """In their order, and as the dialect spells them. It is empty if no deploy has any of its events."""
    runs: bool
    """It is a Job or a Pod, which must succeed. Any other hook is only applied."""
    weight: int = 0
    deleted_on: tuple[Ending, ...] = ()
    generated: bool = False
    """It has a `generateName`, which stands as its manifest's name."""

    @property
    def is_install_only(self) -> bool:
        return all(event.endswith("-install") for event in self.events)


def as_hook(events: Iterable[str]) -> str:
    """Return events in words, such as "as a pre-upgrade and a post-upgrade hook"."""
    return f"as {' and '.join(f'an {event}' if event == 'after' else f'a {event}' for event in events)} hook"
