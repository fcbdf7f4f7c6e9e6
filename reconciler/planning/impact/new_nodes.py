"""Whether an autoscaler may add a node for pods that no node fits now."""

from collections.abc import Iterator, Sequence
from itertools import chain, product

from reconciler.kube import node_pools, scheduling, selectors
from reconciler.kube.kinds import NODE
from reconciler.kube.node_pools import AUTOSCALER_STATUS, NODE_POOL, Pool
from reconciler.model.objects import Json
from reconciler.planning.impact.changes import Changes, Write
from reconciler.planning.impact.surroundings import Lookup, Surroundings

LOOKUPS = (
    Lookup(NODE_POOL),
    Lookup(AUTOSCALER_STATUS.group_kind, AUTOSCALER_STATUS.namespace, name=AUTOSCALER_STATUS.name),
)


def grower(
    write: Write, spec: Json, volumes: Sequence[list[Json]], changes: Changes, surroundings: Surroundings
) -> str | None:
    """Return what may add a node that suits this spec and the node affinity of these volumes, if anything may."""
    if spec.get("nodeName"):
        return None
    pools, nodes = list(_pools(write, changes, surroundings)), [node.labels for node in surroundings.of(NODE)]
    selected = selectors.requirements({"matchLabels": spec.get("nodeSelector") or {}})
    for terms in product(*filter(None, (scheduling.terms_of(spec), *volumes))):
        wanted = [*selected, *chain.from_iterable(map(scheduling.requirements_of, terms))]
        for pool in chain(pools, node_pools.on_demand(wanted, nodes)):
            if scheduling.tolerates(spec, pool.taints) and node_pools.suits(pool, wanted):
                return pool.grower
    return None


def _pools(write: Write, changes: Changes, surroundings: Surroundings) -> Iterator[Pool]:
    """Yield the pools that there are evidence of, as the commit leaves them by the workload's wave."""
    bodies = {live.key: live.body for live in surroundings.seen(NODE_POOL) if not live.deleting}
    for key, other in changes.writes.items():
        if key.group_kind == NODE_POOL and other.wave <= write.wave:
            bodies[key] = other.new.body
    for key in sorted(bodies.keys() - {removal.key for removal in changes.removals}):
        yield from node_pools.of_karpenter(bodies[key])
    for live in surroundings.seen(AUTOSCALER_STATUS.group_kind, AUTOSCALER_STATUS.namespace):
        if live.key == AUTOSCALER_STATUS:
            yield from node_pools.of_cluster_autoscaler(live.body)
