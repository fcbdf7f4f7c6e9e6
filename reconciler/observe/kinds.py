"""The resources that a plan's manifests resolve to, which are more than the cluster serves now."""

from collections.abc import Callable, Sequence

from reconciler.kube.definitions import defined_by
from reconciler.model.objects import Manifest
from reconciler.model.record import State
from reconciler.observe import curing
from reconciler.observe.observer import Observer
from reconciler.observe.target import Target
from reconciler.planning.desired import coming_kinds
from reconciler.planning.desired.confinement import confined
from reconciler.planning.desired.resolve import Resolved, Served, resolve
from reconciler.planning.rulebook import Rulebook

Resolver = Callable[[Sequence[Manifest]], Resolved]


def resolver(
    observer: Observer, target: Target, state: State, hook_round: str, manifests: Sequence[Manifest]
) -> tuple[Resolved, Resolver]:
    """Resolve the manifests, and return a function that resolves others with the same kinds."""
    coming: Served = {}

    def resolved(these: Sequence[Manifest]) -> Resolved:
        catalog = observer.catalog
        served = catalog.served
        if coming or target.redefined:
            standing = {name: one for name, one in served.items() if one.group_kind not in target.redefined}
            served = {**coming, **standing}
        return confined(resolve(these, served, target.app.namespace, hook_round, catalog.unavailable), target.app)

    found = resolved(manifests)
    # A kind that the catalog lacks is taken to have no objects, which a delete must not rest on.
    drops = target.operation.prunes and not state.inventory.keys() <= found.desired.keys()
    if (found.unserved_kinds or drops) and observer.rediscover():
        found = resolved(manifests)
    if found.unserved_kinds and found.errors:
        coming = _coming(observer, target, state, manifests, found)
        found = resolved(manifests)
    return found, resolved


def _coming(observer: Observer, target: Target, state: State, manifests: Sequence[Manifest], found: Resolved) -> Served:
    """Return the kinds that an app which this one depends on defines, and those that an operator may."""
    rulebook, upstream = Rulebook(target.policy), target.upstream()
    theirs = list(curing.upstream_manifests(target).values())
    runs = any(coming_kinds.runs_something(key, rulebook) or key.kind == "APIService" for key in upstream)
    listed = [*manifests, *(one for one in theirs if one.kind == "CustomResourceDefinition")]
    guessed = coming_kinds.expected(listed, found, observer.catalog, rulebook, state.inventory, upstream_runs=runs)
    return {**guessed, **defined_by(theirs)}
