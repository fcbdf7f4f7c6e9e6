"""What a seed stands for: the parts of its sequence, and an action and a fault for each round."""

import random
from typing import NamedTuple

from tests.faults.actions import ACTIONS
from tests.faults.faults import FAULTS, RESTART, RESTORE

ROUNDS = 3
_PARTS = {"two clusters": 0.2, "team": 0.3, "chart": 0.2, "operator": 0.25, "forge": 0.3}
_WRITERS = ("sync", "sync", "daemon", "sync", "sync", "two daemons")
_OUTAGES = {7: RESTART, 17: RESTORE}
"""By the seed's remainder. Each is one event for all the sequences that are played together."""
OUTAGE_ROUND = 1


class Script(NamedTuple):
    seed: int
    writer: str
    parts: tuple
    rounds: tuple
    """Pairs of an action and a fault, which may be None."""
    guard: str = ""
    """The guard that is broken in every process after the first deploy."""

    @property
    def outage(self):
        return next((fault for _, fault in self.rounds if fault in _OUTAGES.values()), None)


def script_of(seed):
    chance = random.Random(f"script {seed}")
    parts = tuple(part for part, share in _PARTS.items() if chance.random() < share)
    # Consecutive seeds take the faults in turn, so that a short run meets most of them.
    names = [name for name in FAULTS if name not in _OUTAGES.values()]
    faults = [names[seed % len(names)], *chance.choices(names, k=ROUNDS - 1)]
    faults[OUTAGE_ROUND] = _OUTAGES.get(seed % 20, faults[OUTAGE_ROUND])
    weights = {name: weight for name, (_, weight) in ACTIONS.items() if name != "pull request" or "forge" in parts}
    actions = chance.choices(list(weights), list(weights.values()), k=ROUNDS)
    return Script(seed, chance.choice(_WRITERS), parts, tuple(zip(actions, faults, strict=True)))
