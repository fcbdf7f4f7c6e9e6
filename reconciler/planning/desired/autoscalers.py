"""Which workloads something else scales, and within what bounds."""

from collections.abc import Iterable, Mapping, Sequence, Set
from typing import NamedTuple

import msgspec

from reconciler.kube import annotations, workloads
from reconciler.kube.kinds import AUTOSCALER_KINDS, CANARY, CANARY_KINDS, HPA, SCALED_OBJECT, definition_key, is_custom
from reconciler.model.names import MANAGER, SCALED_BY
from reconciler.model.objects import GroupKind, Json, Key, Live, Resource, group_of
from reconciler.model.paths import get
from reconciler.model.plan import Autoscaler, Desired
from reconciler.model.policy import KindRules

_PAUSED = "autoscaling.keda.sh/paused"
_KEDA_MAXIMUM = 100
_APPS = {name.lower(): name for name in ("Deployment", "StatefulSet", "ReplicaSet")}
_SCALED_BY = f'"{SCALED_BY}"'.encode()


class Workload(NamedTuple):
    """An autoscaler's target. The group is left out, because references often name an outdated one."""

    kind: str
    namespace: str
    name: str


class Limit(msgspec.Struct, frozen=True):
    """A count that an autoscaler brings a larger target down to, whatever the load."""

    target: Key
    replicas: int


def workload_of(key: Key) -> Workload:
    return Workload(key.kind, key.namespace, key.name)


def target_of(key: Key, body: Json) -> Key:
    """Return the key of the workload that an autoscaler names."""
    reference = get(body, "spec.scaleTargetRef")
    kind, name = str(get(reference, "kind", "Deployment")), str(get(reference, "name"))
    group = group_of(str(get(reference, "apiVersion", "apps/v1")))
    # The controller also finds a kind that is written in lower case.
    if kind.lower() in _APPS and not is_custom(group):
        group, kind = "apps", _APPS[kind.lower()]
    return Key(group, kind, key.namespace, name)


def limit_of(key: Key, body: Json) -> Limit | None:
    """Return the limit that this object sets, if it is an autoscaler that sets one."""
    replicas = _ceiling(key, body)
    return None if replicas is None else Limit(target_of(key, body), replicas)


def limit_after(deleted: Live) -> Limit | None:
    """Return the count that KEDA sets when this object is deleted, if it is a ScaledObject that asks for that."""
    if deleted.key.group_kind != SCALED_OBJECT or not get(deleted.body, "spec.advanced.restoreToOriginalReplicaCount"):
        return None
    replicas = _number(deleted.body, "status.originalReplicaCount")
    return None if replicas is None else Limit(target_of(deleted.key, deleted.body), replicas)


def floor(key: Key, body: Json) -> int:
    """Return the count that an autoscaler may bring its target down to when there is no load."""
    if key.group_kind == HPA:
        return _number(body, "spec.minReplicas", 1) or 0
    bounds = _pinned(body), _number(body, "spec.idleReplicaCount"), _number(body, "spec.minReplicaCount")
    return next((bound for bound in bounds if bound is not None), 0)


def _ceiling(key: Key, body: Json) -> int | None:
    if key.group_kind == HPA:
        return _number(body, "spec.maxReplicas")
    if key.group_kind != SCALED_OBJECT or not body:
        return None
    if (pinned := _pinned(body)) is not None:
        return pinned
    if str(get(body, ("metadata", "annotations", _PAUSED))).lower() in ("true", "t", "1"):
        return None
    return _number(body, "spec.maxReplicaCount", _KEDA_MAXIMUM)


def _pinned(scaled_object: Json) -> int | None:
    count = str(get(scaled_object, ("metadata", "annotations", f"{_PAUSED}-replicas")))
    return int(count) if count.isdecimal() else None


def _number(body: Json, path: str, default: int | None = None) -> int | None:
    found = get(body, path)
    return found if isinstance(found, int) else default


def by_workload(desired: Mapping[Key, Desired], live: Sequence[Live], removed: Set[Key]) -> dict[Workload, Autoscaler]:
    """Return the autoscalers in git and in the cluster. One that stays outranks one that leaves."""
    scaled_objects = {found.uid for found in live if found.key.group_kind == SCALED_OBJECT}
    # KEDA makes an HPA for each of its own objects.
    independent = [
        one for one in live if one.controller not in scaled_objects and one.key.group_kind in AUTOSCALER_KINDS
    ]
    replaced = {found.key for found in independent if found.key in removed or found.key in desired}
    in_git = ((key, one.manifest.body()) for key, one in desired.items() if key.group_kind in AUTOSCALER_KINDS)
    return {
        **_described(((found.key, found.body) for found in independent if found.key in replaced), leaving=True),
        **_described(((found.key, found.body) for found in independent if found.key not in replaced), leaving=False),
        **_described(in_git, leaving=False),
        **_for_canaries(desired, live, removed),
    }


def _for_canaries(
    desired: Mapping[Key, Desired], live: Sequence[Live], removed: Set[Key]
) -> dict[Workload, Autoscaler]:
    """Return the canary controllers' objects that stay. One that leaves gives the count back before its copy goes."""
    bodies = {one.key: one.body for one in live if one.key.group_kind in CANARY_KINDS and one.key not in removed}
    bodies |= {key: one.manifest.body() for key, one in desired.items() if key.group_kind in CANARY_KINDS}
    targets = {key: copied_by(key, body) for key, body in bodies.items()}
    return {
        target: Autoscaler(key, f"{key.kind} {key.name}", for_canary=True) for key, target in targets.items() if target
    }


def copied_by(key: Key, body: Json) -> Workload | None:
    """Return the workload that this object scales down, if it is a canary controller's."""
    if key.group_kind not in CANARY_KINDS:
        return None
    reference = get(body, "spec.targetRef" if key.group_kind == CANARY else "spec.workloadRef")
    if key.group_kind != CANARY and get(reference, "scaleDown", "never") == "never":
        return None
    return Workload(str(get(reference, "kind", "Deployment")), key.namespace, str(get(reference, "name")))


def _described(objects: Iterable[tuple[Key, Json]], *, leaving: bool) -> dict[Workload, Autoscaler]:
    found = {}
    for key, body in objects:
        if key.group_kind == HPA:
            title, least = f"HPA {key.name}", _number(body, "spec.minReplicas")
        else:
            title, least = f"{key.kind} {key.name}", _number(body, "spec.minReplicaCount")
        # An HPA never scales a workload up from zero.
        minimum = max(least or 1, 1)
        found[workload_of(target_of(key, body))] = Autoscaler(key, title, minimum, leaving, _ceiling(key, body))
    return found


def scaler_of(desired: Desired, live: Live | None, known: Mapping[Workload, Autoscaler]) -> Autoscaler | None:
    """Return what sets a workload's count in place of git: an autoscaler, or what its annotation names."""
    found = known.get(workload_of(desired.key)) if known else None
    if found and not found.leaving:
        return found
    # Few objects have the annotation, and the others need not be decoded.
    if _SCALED_BY in desired.manifest.raw and (name := annotations.annotations(desired.manifest.body()).get(SCALED_BY)):
        return Autoscaler(None, f"scaled by {name}")
    if live and _SCALED_BY in live.raw and SCALED_BY in annotations.annotations(live.body):
        field = ("fieldsV1", "f:metadata", "f:annotations", f"f:{SCALED_BY}")
        from_git = any(entry.get("manager") == MANAGER and get(entry, field) is not None for entry in live.managers)
        return Autoscaler(None, f"annotation {SCALED_BY}", leaving=from_git)
    return found


def may_stop(workload: Live, scalers: Iterable[Live]) -> bool:
    """Return whether its annotation, or one of these autoscalers or canary controllers, accounts for a count of 0."""
    ours = workload_of(workload.key)

    def stops(scaler: Live) -> bool:
        if scaler.key.group_kind in CANARY_KINDS:
            return copied_by(scaler.key, scaler.body) == ours
        return workload_of(target_of(scaler.key, scaler.body)) == ours and floor(scaler.key, scaler.body) == 0

    return SCALED_BY in annotations.annotations(workload.peek()) or any(map(stops, scalers))


def count_note(rules: KindRules, desired: Desired, live: Live, autoscaler: Autoscaler) -> str | None:
    """Return a note that the autoscaler's count stays, if git names another."""
    now, wanted = workloads.count_of(rules, live.body), workloads.count_of(rules, desired.manifest.body())
    if wanted is None or wanted == now or autoscaler.leaving:
        return None
    return f"replicas kept at {now} ({autoscaler.title}); git says {wanted}"


def scale_paths(
    resources: Iterable[Resource], definitions: Mapping[Resource, Live | None], desired: Mapping[Key, Desired]
) -> dict[GroupKind, str]:
    """Return where each scalable custom kind keeps its count, by its CRD in git or else in the cluster."""
    found = {}
    for resource in resources:
        if not resource.scalable or not is_custom(resource.group):
            continue
        definition: Json = {}
        if in_git := desired.get(definition_key(resource)):
            definition = in_git.manifest.body()
        elif live := definitions.get(resource):
            definition = live.peek()
        version = resource.api_version.rpartition("/")[2]
        path = get(definition, f"spec.versions[name={version}].subresources.scale.specReplicasPath", "spec.replicas")
        found[resource.group_kind] = str(path).lstrip(".")
    return found
