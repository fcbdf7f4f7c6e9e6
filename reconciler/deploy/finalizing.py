"""Letting operators finalize what a prune deletes: those objects go first, and what may be an operator waits."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

from reconciler.cluster.client import Query, concurrently
from reconciler.cluster.reader import Reader
from reconciler.deploy import wait
from reconciler.deploy.dependents import Dependents
from reconciler.deploy.session import Session
from reconciler.kube import annotations, finalizers, starters
from reconciler.kube.kinds import DEFINITION, NAMESPACE, defined_kind, is_custom
from reconciler.kube.owner_references import owner_references
from reconciler.kube.pods import MOUNTABLE
from reconciler.model.objects import Key, Live, Resource, canonical
from reconciler.model.outcome import Problem
from reconciler.model.plan import Plan, Removal
from reconciler.model.policy import KindRules
from reconciler.model.text import plural, some
from reconciler.observe.lists import if_readable


class Unfinalized(NamedTuple):
    """An object that is to go, and that still needs its operator for that."""

    live: Live
    state: str
    downstream: bool = False
    """It is of an app that depends on this one, to which all of this one is as an earlier wave."""


def left_by(reader: Reader, plan: Plan, downstream: Sequence[Live], dependents: Dependents) -> list[Unfinalized]:
    """Return those that the plan does not delete: it holds them, they are being deleted, or they are another app's."""
    found = []
    for change in plan.outcome.changes:
        if change.action == "delete" and change.held and change.key in plan.live:
            found.append(Unfinalized(plan.live[change.key], "whose delete is held"))
    for key, live in plan.live.items():
        if live.deleting and key not in plan.desired and key not in plan.entries:
            found.append(Unfinalized(live, "which waits for its finalizers"))
    found += (Unfinalized(live, "which an app that depends on this one has yet to prune", True) for live in downstream)
    dependents.look_under(one.live for one in found if is_custom(one.live.key.group))
    return [
        one
        for one in found
        if dependents.needs_operator(one.live) or inside(reader, one.live, None if one.downstream else plan, dependents)
    ]


def inside(reader: Reader, container: Live, plan: Plan | None, dependents: Dependents) -> list[Removal]:
    """Return the objects that go with a CRD or a namespace, and that need an operator for that."""
    key = container.key
    if key.group_kind not in (DEFINITION, NAMESPACE):
        return []
    listable = [resource for resource in reader.catalog().preferred.values() if resource.listable]
    queries = []
    if key.group_kind == DEFINITION:
        queries = [Query(one) for one in listable if one.group_kind == defined_kind(container)]
    # The plan has looked into a namespace, and says if it holds anything but what the app deletes.
    elif plan is None or any(change.key == key and change.data_loss for change in plan.outcome.changes):
        customs = (one for one in listable if one.namespaced and is_custom(one.group))
        queries = [Query(one, key.name) for one in customs]
    lists = list(zip(queries, concurrently(partial(if_readable, reader.client), queries), strict=True))
    dependents.look_under(live for _, found in lists for live in found or ())
    return [
        Removal(query.resource, KindRules(kind=live.key.kind, group=live.key.group), live)
        for query, found in lists
        for live in found or ()
        if dependents.needs_operator(live)
    ]


def must_outlast(removal: Removal, unfinalized: Unfinalized) -> bool:
    """Return whether finalizing the other object may take this one."""
    other = unfinalized.live
    if unfinalized.downstream:
        # That app prunes only after its writes, so what may refuse those cannot wait for it.
        return not finalizers.only_restricts(removal.live)
    if removal.live.uid == other.uid or _uses(removal, other):
        return False
    if finalizers.may_be_operators(removal.rules) or wave_of(removal.live) < wave_of(other):
        return True
    # Its operator may read the credentials that it names.
    return removal.key.group_kind in MOUNTABLE and canonical(removal.key.name) in canonical(other.body.get("spec"))


def _uses(removal: Removal, other: Live) -> bool:
    """Return whether a workload's pods need the object, whose finalizer may then be waiting for them to stop."""
    is_possible = other.key.group_kind in MOUNTABLE and removal.rules.stage == "workloads"
    return is_possible and other.key in starters.needs_of(removal.live)


def wave_of(live: Live) -> int:
    return annotations.wave(live.body) or 0


def turns(removals: Sequence[Removal], dependents: Dependents) -> Iterator[list[Removal]]:
    """Yield the removals in groups that keep their order, the earlier of which may need the later to be finalized."""
    awaited = {
        gone.key: gone
        for gone in removals
        if dependents.needs_operator(gone.live) and not any(_uses(other, gone.live) for other in removals)
    }
    earliest = min((wave_of(gone.live) for gone in awaited.values()), default=None)

    def turn(gone: Removal) -> int:
        is_operators = finalizers.may_be_operators(gone.rules)
        if gone.rules.stage == "dependents" and not is_operators:
            # A finalizer may wait for the object's users, as a GatewayClass's does for its Gateways.
            return 0 if earliest is not None and wave_of(gone.live) >= earliest else 2
        if gone.key not in awaited or gone.key.group_kind in (NAMESPACE, DEFINITION):
            return 2
        return 1 if is_operators else 0

    for number in range(3):
        yield [gone for gone in removals if turn(gone) == number]


def until_finalized(session: Session, deleted: Sequence[Removal]) -> list[Problem]:
    """Wait until these deleted objects are gone, and return a problem for each that outlasts the timeout."""
    grouped: defaultdict[tuple[Resource, str], list[Key]] = defaultdict(list)
    for gone in deleted:
        grouped[gone.resource, gone.key.namespace].append(gone.key)
    owners = {gone.live.uid: owner_references(gone.live) for gone in deleted}

    def is_going(live: Live) -> bool:
        # An operator may keep a dependent, by giving it another owner or none.
        return live.uid in owners and (live.deleting or owner_references(live) == owners[live.uid])

    with wait.watching(session) as progress:
        caches = [
            progress.follow(wait.named(resource, keys[0]) if len(keys) == 1 else Query(resource, namespace))
            for (resource, namespace), keys in grouped.items()
        ]
        while left := [live for cache in caches for live in cache.objects().values() if is_going(live)]:
            if progress.exhausted:
                return [progress.give_up(live.key, _stuck(live)) for live in left]
            progress.measure(deleted[0].key, [-len(left), -sum(len(finalizers.of_operators(one)) for one in left)])
            progress.say(lambda: f"waiting for the finalizers of {some(sorted(live.key for live in left), 3)}")
            progress.changes()
    return []


def _stuck(live: Live) -> str:
    count = plural(len(live.body["metadata"].get("finalizers", ())), "finalizer")
    return f"it is being deleted, and still has {count}. Check that its operator works. A later sync carries on."
