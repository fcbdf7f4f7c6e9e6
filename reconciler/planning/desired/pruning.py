"""Which objects that git no longer lists are ours to delete. Each guard is one reason not to."""

from collections.abc import Set

import msgspec

from reconciler.kube import annotations, ownership
from reconciler.kube.kinds import DEFINITION, NAMESPACE
from reconciler.model.objects import Key, Live
from reconciler.model.outcome import Problem
from reconciler.model.paths import get
from reconciler.model.plan import Removal
from reconciler.model.record import Entry, State
from reconciler.planning.desired import exemptions
from reconciler.planning.desired.found import Found
from reconciler.planning.desired.other_apps import Listings
from reconciler.planning.desired.wanted import Wanted
from reconciler.planning.rulebook import Rulebook

_SYSTEM_NAMESPACES = {"default", "kube-system", "kube-public", "kube-node-lease"}


class Pruning(msgspec.Struct, frozen=True):
    removals: list[Removal]
    forgotten: list[Key]
    """What leaves the inventory without being deleted."""
    warnings: list[Problem]


def select(
    wanted: Wanted, found: Found, state: State, rulebook: Rulebook, state_namespace: str, listings: Listings
) -> Pruning:
    result = Pruning([], [], [])
    if not wanted.dropped:
        return result
    # One object can be served under two groups, and so be both dropped and desired.
    desired_uids = {live.uid for key, live in found.live.items() if key in wanted.desired}
    essential = {*_SYSTEM_NAMESPACES, state_namespace, found.own_namespace}
    for key, resource in wanted.dropped.items():
        live, entry = found.live.get(key), state.inventory[key]
        if not (live and resource and _still_ours(live, entry, state.record.app)) or live.uid in desired_uids:
            result.forgotten.append(key)
        elif wanted.is_chart and annotations.HELM_HOOK in annotations.annotations(live.body):
            # Helm leaves it too. A chart may render it only for an install, though the release goes on needing it.
            result.forgotten.append(key)
        elif (
            why := _opted_out(live, entry) or _essential(key, essential) or _controlled(live) or _shared(key, listings)
        ):
            result.forgotten.append(key)
            result.warnings.append(Problem(f"no longer in git, and left running: {why}", key))
        elif wanted.is_chart and key.group_kind == DEFINITION and not listings.lister_of(key):
            # Other releases may need it. Helm leaves those of `crds/`, and the inventory cannot tell them from others.
            result.forgotten.append(key)
            cause = "no longer in git, and left in place: a chart's CRD is never pruned. Delete it by hand"
            result.warnings.append(Problem(cause, key))
        elif wanted.keeps_dropped:
            cause = f"no longer in git, and left running: {wanted.keeps_dropped} does not prune. Delete it by hand"
            result.warnings.append(Problem(cause, key))
        elif why := _postponed(live, listings):
            result.warnings.append(Problem(why, key))
        else:
            result.removals.append(Removal(resource, rulebook.rules_of(key.group_kind), live))
    return result


def _still_ours(live: Live, entry: Entry, app: str) -> bool:
    """Return whether it was neither replaced by a namesake nor handed to another app."""
    return live.app == app and (live.uid == entry.uid if entry.uid else ownership.applied_by(live, app))


def _opted_out(live: Live, entry: Entry) -> str | None:
    mark = exemptions.recorded_mark(entry)
    if mark and not mark.creates:
        return f"git marked it {mark}"
    return "it opts out of pruning" if annotations.opts_out_of_pruning(live.body) else None


def _essential(key: Key, namespaces: Set[str | None]) -> str | None:
    needed = key.group_kind == NAMESPACE and key.name in namespaces
    return "Kubernetes or reconciler itself needs this namespace" if needed else None


def _shared(key: Key, listings: Listings) -> str | None:
    users = listings.homes.get(key.name, ()) if key.group_kind == NAMESPACE else ()
    return next((f"app {name} would create it too" for name in users if name != listings.app), None)


def _controlled(live: Live) -> str | None:
    if not live.controller:
        return None
    if any(field[:2] == ("f:metadata", "f:ownerReferences") for field in ownership.owned(live.managers, "us")):
        return None
    return f"a {get(live.body, 'metadata.ownerReferences[0].kind')} now controls it"


def _postponed(live: Live, listings: Listings) -> str | None:
    """Return why the object is left for now, and stays in the inventory."""
    if other := listings.lister_of(live.key):
        return f"no longer in this app, and left running for app {other}, which now lists it"
    if other := listings.possible_lister_of(live.key):
        doubt = f"it may have moved to app {other}, which cannot be read"
        return f"no longer in this app, and left running for now: {doubt}"
    return "is being deleted, and waits for its finalizers" if live.deleting else None
