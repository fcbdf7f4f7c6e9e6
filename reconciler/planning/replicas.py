"""Which workloads something else scales."""

from collections.abc import Iterable, Mapping, Set

from reconciler.model.objects import GroupKind, Json, Key, Live
from reconciler.model.paths import get
from reconciler.model.plan import Autoscaler, Desired
from reconciler.model.policy import Kind
from reconciler.planning import marks

HPA: GroupKind = ("autoscaling", "HorizontalPodAutoscaler")
SCALED_OBJECT: GroupKind = ("keda.sh", "ScaledObject")
AUTOSCALER_KINDS = (HPA, SCALED_OBJECT)
_SCALED_BY = f'"{marks.SCALED_BY}"'.encode()

Target = tuple[str, ...]
"""Kind, namespace and name. The group is left out, because references often name an outdated one."""


def target_of(key: Key, body: Json) -> Target:
    reference = get(body, "spec.scaleTargetRef")
    return str(get(reference, "kind", "Deployment")), key.namespace, str(get(reference, "name"))


def maximum(key: Key, body: Json) -> int | None:
    bound = get(body, "spec.maxReplicas" if key.group_kind == HPA else "spec.maxReplicaCount")
    return bound if isinstance(bound, int) else None


def _autoscaler(key: Key, body: Json, *, leaving: bool = False) -> Autoscaler:
    hpa = key.group_kind == HPA
    least = get(body, "spec.minReplicas" if hpa else "spec.minReplicaCount")
    # An HPA never scales a workload up from zero.
    least = max(least, 1) if isinstance(least, int) else 1
    return Autoscaler(key, f"{'HPA' if hpa else key.kind} {key.name}", least, leaving)


def autoscalers(desired: Mapping[Key, Desired], live: Iterable[Live], removed: Set[Key]) -> dict[Target, Autoscaler]:
    """Those in git and those in the cluster. One that stays outranks one that leaves."""
    live = list(live)
    scaled_objects = {found.uid for found in live if found.key.group_kind == SCALED_OBJECT}
    found = [
        (target_of(scaler.key, scaler.body), _autoscaler(scaler.key, scaler.body, leaving=leaving))
        for scaler in live
        if scaler.controller not in scaled_objects
        for leaving in [scaler.key in removed or scaler.key in desired]
    ]
    found.sort(key=lambda pair: not pair[1].leaving)
    for key, wanted in desired.items():
        if key[:2] in AUTOSCALER_KINDS:
            body = wanted.manifest.body()
            found.append((target_of(key, body), _autoscaler(key, body)))
    return dict(found)


def scaler_of(desired: Desired, live: Live | None, known: Mapping[Target, Autoscaler]) -> Autoscaler | None:
    found = known.get(desired.key[1:])
    if found and not found.leaving:
        return found
    if _SCALED_BY in desired.manifest.raw and (name := marks.annotations(desired.manifest.body()).get(marks.SCALED_BY)):
        return Autoscaler(None, f"scaled by {name}")
    if live and _SCALED_BY in live.raw and marks.SCALED_BY in marks.annotations(live.body):
        ours = (entry for entry in live.managers if entry.get("manager") == "reconciler")
        from_git = any(
            f"f:{marks.SCALED_BY}" in get(entry, ("fieldsV1", "f:metadata", "f:annotations"), {}) for entry in ours
        )
        return Autoscaler(None, f"annotation {marks.SCALED_BY}", leaving=from_git)
    return found


def count(kind: Kind, body: Json) -> int | None:
    found = get(body, kind.replicas) if kind.replicas else None
    return found if isinstance(found, int) else None


def kept_note(kind: Kind, desired: Desired, live: Live, autoscaler: Autoscaler) -> str:
    """Empty when git does not disagree with the live count."""
    now, wanted = count(kind, live.body), count(kind, desired.manifest.body())
    if wanted is None or wanted == now or autoscaler.leaving:
        return ""
    return f"replicas kept at {now} ({autoscaler.title}); git says {wanted}"
