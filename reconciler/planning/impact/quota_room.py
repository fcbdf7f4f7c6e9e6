"""New pods that a quota has room for only once the same commit's deletes are made."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from decimal import Decimal
from typing import NamedTuple

from reconciler.kube.pod_refusals import share_of
from reconciler.model.objects import GroupKind, Json, Key, Live
from reconciler.model.paths import get
from reconciler.model.units import quantity
from reconciler.planning.impact import rivals, succession
from reconciler.planning.impact.changes import Changes, Write
from reconciler.planning.impact.succession import Start
from reconciler.planning.impact.surroundings import Lookup, Surroundings

ROOM = "room in the quota"
QUOTA: GroupKind = ("", "ResourceQuota")
_DEFAULTED = ("cpu", "memory", "ephemeral-storage")

_Amounts = dict[tuple[Key, str], Decimal]
"""By quota and resource."""
_Pods = Mapping[Key, Sequence[Live]]
"""By the workload that goes."""


class Room(NamedTuple):
    """What must be deleted before one write's pods fit."""

    holders: Sequence[Key] = ()
    quotas: Sequence[Key] = ()


def lookups(changes: Changes) -> Iterator[Lookup]:
    homes = {gone.key.namespace for gone in rivals.going(changes)}
    growing = (one for one in rivals.starting(changes) if one.live is None or one.growth > 0) if homes else ()
    yield from (Lookup(QUOTA, one.key.namespace) for one in growing if one.key.namespace in homes)


def find(changes: Changes, ousted: Mapping[Key, Collection[Key]], surroundings: Surroundings) -> dict[Key, Room]:
    """Return what each write waits for. `ousted` are the workloads that go before a write for another reason."""
    dropped = {gone.key: gone.live for gone in changes.removals if gone.key.group_kind == QUOTA}
    listed = {one.key: one for lookup in set(lookups(changes)) for one in surroundings.of(QUOTA, lookup.namespace)}
    left = {name: amount for quota in (listed | dropped).values() for name, amount in _left(quota, changes).items()}
    if not left:
        return {}
    starts, pods = succession.starts(changes, surroundings), rivals.pods_of(rivals.going(changes), surroundings)
    found = {}
    for write in rivals.written(changes):
        start = starts[write.key]
        old = {key: its for key, its in pods.items() if its and key.namespace == write.key.namespace}
        mine = [name for name in left if name[0].namespace == write.key.namespace]
        needed = {name: _count(write, start, old) * _share(write, old, name[1]) for name in mine}
        first = [key for key in ousted.get(write.key, ()) if key in old]
        after = _freeing({name: left[name] - needed[name] for name in mine}, first, old)
        # A rollout needs room for one pod more, which a quota that is deleted anyway should not deny it.
        surge = {name: _share(write, old, name[1]) if write.reaches_pods else Decimal(0) for name in mine}
        tight = {name[0] for name in mine if max(needed[name], surge[name]) > 0 and after[name] < surge[name]}
        lacking = {name: after[name] for name in mine if needed[name] > 0 and name[0] not in dropped}
        holders = _enough(lacking, start, {key: its for key, its in old.items() if key not in first})
        if holders or tight & dropped.keys():
            found[write.key] = Room(holders, sorted(tight & dropped.keys()))
        left |= _freeing(after, holders, old)
        pods = {key: its for key, its in pods.items() if key not in (*first, *holders)}
    return found


def _left(quota: Live, changes: Changes) -> _Amounts:
    edit = changes.writes.get(quota.key)
    spec: Json = get(edit.new.body if edit else quota.body, "spec", {})
    if spec.get("scopes") or spec.get("scopeSelector"):
        return {}
    used = get(quota.body, "status.used", {})
    return {
        (quota.key, name): quantity(hard) - quantity(used.get(name)) for name, hard in get(spec, "hard", {}).items()
    }


def _count(write: Write, start: Start, old: _Pods) -> int:
    """Return how many pods more it runs, which is negative if it gives some up."""
    if write.live:
        return write.growth
    if not write.behaviour.per_node:
        count = start.count_for(write)
        return 1 if count is None else count
    alike = (len(its) for key, its in old.items() if key.group_kind == write.key.group_kind)
    return len(old.get(start.predecessor.key, ())) if start.predecessor else max(alike, default=1)


def _share(write: Write, old: _Pods, resource: str) -> Decimal:
    """Return what one of its pods takes. What the template leaves out, a LimitRange fills in as for the old pods."""
    alike = old.values() if resource.endswith(_DEFAULTED) else ()
    theirs = (share_of(pod.body["spec"], resource) for its in alike for pod in its)
    return share_of(write.new.template["spec"], resource) or min(theirs, default=Decimal(0))


def _freeing(left: _Amounts, keys: Collection[Key], old: _Pods) -> _Amounts:
    specs = [pod.body["spec"] for key in keys for pod in old[key]]
    return {name: sum((share_of(spec, name[1]) for spec in specs), amount) for name, amount in left.items()}


def _enough(left: _Amounts, start: Start, old: _Pods) -> list[Key]:
    """Return enough workloads to make up for what is lacking, its predecessor first, or none if all would not."""
    predecessor, chosen = start.predecessor.key if start.predecessor else None, []
    for key in sorted(old, key=lambda key: (key != predecessor, -len(old[key]))):
        freed = _freeing(left, [key], old)
        if any(amount < 0 and freed[name] > amount for name, amount in left.items()):
            chosen.append(key)
            left = freed
    return [] if any(amount < 0 for amount in left.values()) else chosen
