"""What a pruned object owned, and an operator has yet to finalize. The inventory remembers it, as its owner is gone."""

from collections.abc import Callable

from msgspec.structs import replace

from reconciler.model.objects import Key
from reconciler.model.outcome import Problem
from reconciler.model.plan import Removal
from reconciler.model.record import Entry, State
from reconciler.planning.desired.found import Found
from reconciler.planning.desired.pruning import Pruning
from reconciler.planning.desired.wanted import Wanted

_MARK = "dependent"


def entry_for(dependent: Removal) -> Entry:
    return Entry(dependent.resource.api_version, dependent.live.uid, admission=_MARK)


def noted_among(wanted: Wanted, state: State) -> list[Key]:
    return [key for key in wanted.dropped if state.inventory[key].admission == _MARK]


def apart(wanted: Wanted, found: Found, state: State, select: Callable[[Wanted], Pruning]) -> Pruning:
    """Select among the app's own objects. The others are never deleted, and are kept in view while a delete lasts."""
    noted = noted_among(wanted, state)
    if not noted:
        return select(wanted)

    def is_there(key: Key) -> bool:
        return key in found.live and found.live[key].uid == state.inventory[key].uid

    pruning = select(replace(wanted, dropped={key: one for key, one in wanted.dropped.items() if key not in noted}))
    deleting = [key for key in wanted.dropped if is_there(key) and found.live[key].deleting]
    pruning.forgotten.extend(key for key in noted if not (deleting and is_there(key)))
    why = "is being deleted with its owner, and waits for its finalizers"
    pruning.warnings.extend(Problem(why, key) for key in deleting if key in noted)
    return pruning
