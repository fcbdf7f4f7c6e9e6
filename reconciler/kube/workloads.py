"""How each sort of workload treats its pods. A kind's `rollout` in `policies/` chooses its row."""

import msgspec
from msgspec.structs import replace

from reconciler.kube.kinds import JOB, POD_OWNERS, REPLICA_SET, REVISION, is_custom
from reconciler.model.objects import GroupKind, Json
from reconciler.model.paths import get
from reconciler.model.policy import KindRules, Rollout


class Behaviour(msgspec.Struct, frozen=True):
    has_pods: bool = True
    serves: bool = False
    """It keeps pods of its template running, so it can stand behind a Service."""
    adopts: bool = False
    """It can be deleted and created again around its running pods."""
    between: tuple[GroupKind, ...] = ()
    """The kinds that own its pods for it, or that record their templates."""
    rolls_replica_sets: bool = False
    """Each of its templates has a ReplicaSet."""
    rolls_pods: bool = False
    """It owns its pods, and stops each before it starts the replacement."""
    never_rolls: bool = False
    """A new template reaches no running pod, so a sync replaces them."""
    numbered: bool = False
    """Each pod has an ordinal, and claims of its own."""
    per_node: bool = False
    runs_once: bool = False
    """Creating it does something that must not be repeated."""
    runs_later: bool = False
    """Its template is only for runs that it has yet to start."""
    is_pod: bool = False


_BEHAVIOURS: dict[Rollout, Behaviour] = {
    "deployment": Behaviour(serves=True, adopts=True, between=(REPLICA_SET,), rolls_replica_sets=True),
    "statefulset": Behaviour(serves=True, adopts=True, between=(REVISION,), rolls_pods=True, numbered=True),
    "daemonset": Behaviour(serves=True, adopts=True, between=(REVISION,), rolls_pods=True, per_node=True),
    "hand-over": Behaviour(serves=True, adopts=True, never_rolls=True),
    "all": Behaviour(serves=True, between=POD_OWNERS),
    "job": Behaviour(runs_once=True),
    "none": Behaviour(between=(JOB,), runs_later=True),
    "pod": Behaviour(is_pod=True),
}
_NO_PODS = Behaviour(has_pods=False)


def behaviour(rules: KindRules) -> Behaviour:
    """Return how objects of this kind treat their pods."""
    found = _BEHAVIOURS[rules.rollout]
    if not rules.pod_template and not found.is_pod:
        return replace(_NO_PODS, runs_once=True) if found.runs_once else _NO_PODS
    # To an operator, a recreate is a delete followed by a create.
    return replace(found, adopts=False) if is_custom(rules.group) else found


def template_of(rules: KindRules, body: Json) -> Json:
    """Return a workload's pod template, a Pod itself, or nothing."""
    if behaviour(rules).is_pod:
        return body
    template = get(body, rules.pod_template) if rules.pod_template else None
    return template if isinstance(template, dict) else {}


def pod_labels(rules: KindRules, body: Json) -> dict[str, str]:
    labels = get(template_of(rules, body), "metadata.labels")
    return labels if isinstance(labels, dict) else {}


def selector_of(rules: KindRules, body: Json) -> object:
    return get(body, rules.selector) if rules.selector else None


def count_of(rules: KindRules, body: Json) -> int | None:
    """Return the replica count, if the kind has one and the object sets it."""
    count = get(body, rules.replicas) if rules.replicas else None
    return count if isinstance(count, int) else None


def reported_pods(body: Json) -> int:
    """Return the number of pods that a workload's status gives, for when they cannot be listed."""
    counts = (get(body, f"status.{name}") for name in ("replicas", "currentNumberScheduled", "active"))
    return next((count for count in counts if isinstance(count, int)), 0)


def is_paused(rules: KindRules, body: Json) -> bool:
    return bool(rules.paused and get(body, rules.paused))


def wants_no_pods(rules: KindRules, body: Json) -> bool:
    """Return whether its replica count, or a Job's parallelism, is zero."""
    count = get(body, "spec.parallelism") if behaviour(rules).runs_once else count_of(rules, body)
    return bool(count == 0)


def is_on_delete(body: Json) -> bool:
    return bool(get(body, "spec.updateStrategy.type") == "OnDelete")


def stops_all_first(body: Json) -> bool:
    return bool(get(body, "spec.strategy.type") == "Recreate")


def partition(body: Json) -> int:
    return int(get(body, "spec.updateStrategy.rollingUpdate.partition", 0))


def first_ordinal(body: Json) -> int:
    start = get(body, "spec.ordinals.start")
    return start if isinstance(start, int) else 0


def first_updated(body: Json) -> int:
    """Return the lowest ordinal that a StatefulSet's rollout reaches."""
    return first_ordinal(body) + partition(body)


def ordinals(body: Json, count: int | None = None) -> range:
    """Return the ordinals of a StatefulSet's pods, at this count or else at its own."""
    if count is None:
        replicas = get(body, "spec.replicas")
        count = replicas if isinstance(replicas, int) else 1
    return range(first_ordinal(body), first_ordinal(body) + count)
