"""Which live changes call for a repair, and how soon."""

import math
import threading
import time
from collections.abc import Callable, Iterable
from typing import NamedTuple

from reconciler.cluster.watch import Seen
from reconciler.daemon.loop import back_off
from reconciler.kube.ownership import fingerprint
from reconciler.model.app_state import QUIET_SECONDS
from reconciler.model.objects import Key

CONTESTED = 3
"""An object that is repaired this many times in a row is being changed back by something."""


def matters(seen: Seen) -> bool:
    """Return whether a change may be drift. Status, an autoscaler's counts and whatever else controllers own is not."""
    before = seen.before
    return before is None or before.uid != seen.live.uid or fingerprint(before, ()) != fingerprint(seen.live, ())


class _Repairs(NamedTuple):
    in_a_row: int
    last: float


_NONE = _Repairs(0, 0)


class Drift:
    """When to look for one app's drift, and which of its objects keep drifting."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock, self._lock = clock, threading.Lock()
        self._repairs: dict[Key, _Repairs] = {}
        self.due = 0.0
        """When to look for drift next."""

    @property
    def contested(self) -> bool:
        with self._lock:
            return any(repairs.in_a_row >= CONTESTED for repairs in self._repairs.values())

    def suspect(self, key: Key | None = None, delay: float = 0) -> None:
        """Ask for a look at the app, which is put off if this object keeps being changed back."""
        with self._lock:
            repairs = self._repairs.get(key, _NONE) if key else _NONE
            if repairs.in_a_row >= CONTESTED:
                self.due = min(self.due, repairs.last + back_off(repairs.in_a_row - CONTESTED + 1))
            else:
                self.due = min(self.due, self._clock() + delay)

    def begin(self) -> None:
        with self._lock:
            self.due = math.inf

    def repaired(self, keys: Iterable[Key]) -> dict[Key, int]:
        """Note a repair of these objects, and return how many times in a row each has now been repaired."""
        with self._lock:
            now = self._clock()
            self._repairs = {key: known for key, known in self._repairs.items() if now - known.last < QUIET_SECONDS}
            counts = {key: self._repairs.get(key, _NONE).in_a_row + 1 for key in keys}
            self._repairs |= {key: _Repairs(count, now) for key, count in counts.items()}
            return counts
