"""A CRD that is recreated takes all its objects with it, so those in git are planned as new, in its new scope."""

from collections.abc import Iterator, Mapping, Set

from msgspec.structs import replace

from reconciler.kube import mentions, schemas
from reconciler.kube.kinds import DEFINITION, defined_kind
from reconciler.model.objects import GroupKind, Key
from reconciler.model.outcome import Problem
from reconciler.model.record import State
from reconciler.model.refusal import Refusal
from reconciler.model.text import some
from reconciler.planning.desired.found import Found
from reconciler.planning.impact.changes import Changes
from reconciler.planning.notes import problem


def kinds(changes: Changes, state: State) -> frozenset[GroupKind]:
    """Return the kinds whose CRDs are recreated, and of which the app lists or owns objects."""
    recreated = (write.live for write in changes.writes.values() if write.recreated)
    found = frozenset(defined_kind(live) for live in recreated if live and live.key.group_kind == DEFINITION)
    return found and found.intersection(key.group_kind for key in (*changes.desired, *state.inventory))


def faults(changes: Changes, invalid: Mapping[Key, Refusal]) -> Iterator[Problem]:
    """Yield the objects that a recreated CRD is sure to refuse. `invalid` are those that the old one does."""
    for write in changes.writes.values():
        if not (write.recreated and write.live and write.key.group_kind == DEFINITION):
            continue
        kind = defined_kind(write.live)
        for one in (one for key, one in changes.desired.items() if key.group_kind == kind):
            manifest, refusal = one.manifest, invalid.get(one.key)
            old, new = (schemas.of_version(form.body, manifest.api_version) for form in (write.old, write.new))
            if refusal and (old == new or mentions.faults_metadata(refusal.message)):
                yield problem(one, refusal.message)
            elif not manifest.masked and (found := list(schemas.faults(new, manifest.body()))):
                what = f"{len(found)} fields break it" if manifest.decrypted else some(found, 3)
                yield problem(one, f"the schema of {write.key} would refuse it: {what}. Correct one of them.")


def without(redefined: Set[GroupKind], found: Found, state: State) -> tuple[Found, State]:
    """Return the cluster and the state as they will be once the objects of these kinds are gone."""
    live = {key: one for key, one in found.live.items() if key.group_kind not in redefined}
    inventory = {key: entry for key, entry in state.inventory.items() if key.group_kind not in redefined}
    return replace(found, live=live, redefined=redefined), replace(state, inventory=inventory)
