"""Argo Rollouts that take their pod template from another workload."""

from reconciler.kube.kinds import DEPLOYMENT, ROLLOUT
from reconciler.model.objects import Json, Key, group_of
from reconciler.model.paths import get


def source_of(key: Key, body: Json) -> Key | None:
    """Return the workload that this object names in `workloadRef`, if it is a Rollout that names one."""
    reference = get(body, "spec.workloadRef") if key.group_kind == ROLLOUT else None
    if not get(reference, "name"):
        return None
    group = group_of(str(get(reference, "apiVersion", "apps/v1")))
    return Key(group, str(get(reference, "kind", DEPLOYMENT[1])), key.namespace, str(get(reference, "name")))


def count_of(body: Json) -> int:
    count = get(body, "spec.replicas")
    return count if isinstance(count, int) else 1


def source_generation(body: Json) -> int | None:
    """Return the generation of its source that its controller has seen, if its status says."""
    text = str(get(body, "status.workloadObservedGeneration"))
    return int(text) if text.isdecimal() else None
