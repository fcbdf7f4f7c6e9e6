"""How an operation is to be carried out."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from reconciler.model.errors import UsageError
from reconciler.model.objects import Key
from reconciler.model.record import Record
from reconciler.model.units import seconds_or_zero

_SOAK = "30s"


def soak_or_default(soak: float | None) -> float:
    if soak is not None:
        return soak
    try:
        return seconds_or_zero(os.environ.get("RECONCILER_SOAK", "").strip() or _SOAK)
    except ValueError as error:
        raise UsageError(f"RECONCILER_SOAK: {error}") from None


def limit(setting: str, default: float) -> float:
    """Return an app's own `timeout` or `soak` in seconds, or the default if it sets none."""
    return seconds_or_zero(setting) if setting else default


@dataclass(frozen=True)
class Options:
    approved: frozenset[str] = frozenset()
    wait: bool = True
    timeout: float = 300
    soak: float = 0
    """This and `timeout` are for apps that set none."""
    full: bool = False
    confirm_move: bool = False
    ignore_windows: bool = False
    check_lineage: bool = False
    """The plan warns if a sync would refuse its commit as stale."""
    public: bool = False
    """The plan is for a report that leaves the terminal."""
    unattended: bool = False
    """Nobody asked for this sync, so a source that failed or was rolled back from is left alone."""
    needed: bool = False
    """Other apps wait for this one to be healthy."""
    upstream: Callable[[], Mapping[Key, str]] = dict
    """Gives the objects that the apps which this one depends on change before it, each with its app."""
    resuming: bool = False
    """It only finishes the deploy of the applied revision, which no window holds up."""
    stop: Callable[[], None] = lambda: None
    """Called during every wait. It raises `Interrupted` or `Superseded` to end the deploy there."""
    recorded: Callable[[Record, Record], None] = lambda before, after: None
    """Called with the app's record before and after a deploy."""
