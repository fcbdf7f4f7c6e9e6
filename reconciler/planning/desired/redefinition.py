"""A CRD that is recreated takes all its objects with it, so those in git are planned as new, in its new scope."""

from collections.abc import Set

from msgspec.structs import replace

from reconciler.kube.kinds import DEFINITION, defined_kind
from reconciler.model.objects import GroupKind
from reconciler.model.record import State
from reconciler.planning.desired.found import Found
from reconciler.planning.impact.changes import Changes


def kinds(changes: Changes, state: State) -> frozenset[GroupKind]:
    """Return the kinds whose CRDs are recreated, and of which the app lists or owns objects."""
    recreated = (write.live for write in changes.writes.values() if write.recreated)
    found = frozenset(defined_kind(live) for live in recreated if live and live.key.group_kind == DEFINITION)
    return found and found.intersection(key.group_kind for key in (*changes.desired, *state.inventory))


def without(redefined: Set[GroupKind], found: Found, state: State) -> tuple[Found, State]:
    """Return the cluster and the state as they will be once the objects of these kinds are gone."""
    live = {key: one for key, one in found.live.items() if key.group_kind not in redefined}
    inventory = {key: entry for key, entry in state.inventory.items() if key.group_kind not in redefined}
    return replace(found, live=live, redefined=redefined), replace(state, inventory=inventory)
