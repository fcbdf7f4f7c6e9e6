"""The nodes that an autoscaler could add, as far as the cluster shows, and whether one would suit a pod."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from reconciler.kube import selectors
from reconciler.kube.needs import CONFIG_MAP
from reconciler.model.objects import GroupKind, Json, Key
from reconciler.model.paths import get, items

NODE_POOL: GroupKind = ("karpenter.sh", "NodePool")
AUTOSCALER_STATUS = Key(*CONFIG_MAP, "kube-system", "cluster-autoscaler-status")

_HOST = ("kubernetes.io/hostname", "metadata.name")
_POOL_NAMES = (
    *("cloud.google.com/gke-nodepool", "eks.amazonaws.com/nodegroup", "alpha.eksctl.io/nodegroup-name"),
    *("kubernetes.azure.com/agentpool", "agentpool", "kops.k8s.io/instancegroup"),
)
_NAME_KEPT = 14
"""A cloud may shorten a pool's name in that of its node group."""
_ON_DEMAND = {
    "cloud.google.com/gke-spot": ("true",),
    "cloud.google.com/gke-preemptible": ("true",),
    "cloud.google.com/compute-class": ("Balanced", "Scale-Out", "Performance", "Accelerator"),
    "eks.amazonaws.com/capacityType": ("SPOT",),
    "kubernetes.azure.com/scalesetpriority": ("spot",),
}
"""Labels of pools that are usually empty until a pod asks. Their values are fixed, so a typo does not match."""
_KARPENTER_CHOOSES = re.compile(
    r"kubernetes\.io/(arch|os)|(topology|node)\.kubernetes\.io/.+|karpenter\.sh/capacity-type"
    r"|(karpenter\.k8s\.aws|topology\.k8s\.aws|karpenter\.azure\.com)/.+|eks\.amazonaws\.com/instance-.+"
)
_ANY_LABEL = re.compile(".+")
# The status is YAML since cluster-autoscaler 1.30, and was aligned text before.
_GROUP_NAME = re.compile(r"^[ \t-]*name:[ \t]+(\S+)", re.IGNORECASE | re.MULTILINE)
_NO_NODES = re.compile(r"cloudProviderTarget[=:] ?0\b")
_HAS_TARGET = re.compile(r"cloudProviderTarget[=:]")
_NO_ROOM = re.compile(r"maxSize[=:] ?0\b")


class Pool(NamedTuple):
    grower: str
    """What adds its nodes, in words."""
    requirements: Sequence[Json] = ()
    """What holds of its nodes' labels."""
    taints: Sequence[Json] = ()
    chooses: re.Pattern[str] | None = None
    """The other labels that its nodes may have, with any value."""
    group: str | None = None
    """Its name to cluster-autoscaler."""


def of_karpenter(body: Json) -> Iterator[Pool]:
    if str(get(body, "spec.limits.cpu")) != "0":
        labels = {**get(body, "spec.template.metadata.labels", {}), "karpenter.sh/nodepool": body["metadata"]["name"]}
        written = selectors.requirements({"matchExpressions": items(body, "spec.template.spec.requirements")})
        taints = [one for one in items(body, "spec.template.spec.taints") if get(one, "key") and get(one, "effect")]
        yield Pool("Karpenter", [*selectors.requirements(labels), *written], taints, _KARPENTER_CHOOSES)


def of_cluster_autoscaler(status: Json) -> Iterator[Pool]:
    """Yield the groups that have no node now. Their labels are known only to the cloud."""
    _, *parts = _GROUP_NAME.split(str(get(status, "data.status", "")))
    if not parts:
        yield Pool("cluster-autoscaler", chooses=_ANY_LABEL)
    for name, text in zip(parts[::2], parts[1::2], strict=True):
        if (_NO_NODES.search(text) or not _HAS_TARGET.search(text)) and not _NO_ROOM.search(text):
            yield Pool("cluster-autoscaler", chooses=_ANY_LABEL, group=name)


def on_demand(wanted: Sequence[Json], node_labels: Iterable[dict[str, str]]) -> Iterator[Pool]:
    """Yield pools like the nodes that there are, if the pod asks for capacity that clouds add on demand."""
    asked = {
        name: value
        for name, values in _ON_DEMAND.items()
        for value in values
        if any(rule["key"] == name and value in get(rule, "values", ()) for rule in wanted)
    }
    for labels in node_labels if asked else ():
        yield Pool("the cloud's autoscaler", selectors.requirements({"matchLabels": labels | asked}))


def suits(pool: Pool, wanted: Sequence[Json]) -> bool:
    """Return whether a new node of the pool could meet all of these requirements."""
    return all(_may_meet(pool, name, wanted) for name in {rule["key"] for rule in wanted})


def _may_meet(pool: Pool, name: str, wanted: Sequence[Json]) -> bool:
    asked, given = ([rule for rule in rules if rule["key"] == name] for rules in (wanted, pool.requirements))
    if name in _HOST:
        return all(selectors.meets(rule, {name: "a new node"}) for rule in asked)
    values = {"another", *(str(value) for rule in (*asked, *given) for value in get(rule, "values", ()))}
    values |= {str(int(value) + step) for value in values if value.isdecimal() for step in (-1, 1)}
    if pool.group and name in _POOL_NAMES:
        values = {value for value in values if value == "another" or value[:_NAME_KEPT] in pool.group}
    may_have = bool(given) or (pool.chooses is not None and pool.chooses.fullmatch(name) is not None)
    candidates = [{}, *({name: value} for value in values if may_have)]
    return any(all(selectors.meets(rule, labels) for rule in (*asked, *given)) for labels in candidates)
