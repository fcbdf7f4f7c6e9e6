"""What a pod needs in order to start, and whether an object has it."""

from collections.abc import Iterator, Set
from typing import Literal, NamedTuple

from reconciler.kube.kinds import CLAIM, SECRET, STORAGE_CLASS
from reconciler.kube.pods import Use, containers_of, uses
from reconciler.model.objects import GroupKind, Json, Key
from reconciler.model.paths import get, items

CONFIG_MAP: GroupKind = ("", "ConfigMap")
ACCOUNT: GroupKind = ("", "ServiceAccount")
PRIORITY_CLASS: GroupKind = ("scheduling.k8s.io", "PriorityClass")
RUNTIME_CLASS: GroupKind = ("node.k8s.io", "RuntimeClass")
_CLASSES = {"priorityClassName": PRIORITY_CLASS, "runtimeClassName": RUNTIME_CLASS}
_DEVICES = {
    "resourceClaimName": ("resource.k8s.io", "ResourceClaim"),
    "resourceClaimTemplateName": ("resource.k8s.io", "ResourceClaimTemplate"),
}
NEEDED = {CONFIG_MAP, SECRET, CLAIM, ACCOUNT, STORAGE_CLASS, *_CLASSES.values(), *_DEVICES.values()}
"""The kinds that a pod can need."""
_ALWAYS_THERE = {
    (ACCOUNT, "default"),
    (CONFIG_MAP, "kube-root-ca.crt"),
    (CONFIG_MAP, "openshift-service-ca.crt"),
    (PRIORITY_CLASS, "system-cluster-critical"),
    (PRIORITY_CLASS, "system-node-critical"),
}

Purpose = Literal["environment", "pull", "unmounted", "other"]
"""A pod may start without a `pull` secret, and the kubelet never sets up an `unmounted` volume."""


class Need(NamedTuple):
    key: Key
    purpose: Purpose = "other"
    item: str = ""
    """The key that it must have, if any."""


def of_pod(spec: Json, namespace: str, replaced_volumes: Set[str] = frozenset()) -> list[Need]:
    """Return what the pod names and cannot do without, less what Kubernetes itself always provides."""
    mounted = mounted_volumes(spec)
    found = [
        Need(Key("", use.kind, namespace, use.name), _purpose(use, mounted), use.item)
        for use in uses(spec)
        if not use.optional and use.volume not in replaced_volumes
    ]
    found += (Need(Key(*kind, "", str(get(spec, field, "")))) for field, kind in _CLASSES.items())
    for claim in items(spec, "resourceClaims"):
        found += (Need(Key(*kind, namespace, str(get(claim, field, "")))) for field, kind in _DEVICES.items())
    for volume in items(spec, "volumes"):
        found += of_claim(get(volume, "ephemeral.volumeClaimTemplate"))
    named = (need for need in dict.fromkeys(found) if need.key.name)
    return [need for need in named if (need.key.group_kind, need.key.name) not in _ALWAYS_THERE]


def of_claim(claim: object) -> Iterator[Need]:
    """Yield the class that a new claim needs, if it names one and no volume."""
    name = get(claim, "spec.storageClassName")
    if name and not get(claim, "spec.volumeName"):
        yield Need(Key(*STORAGE_CLASS, "", str(name)))


def mounted_volumes(spec: Json) -> set[str]:
    return {
        str(get(mount, "name"))
        for container in containers_of(spec)
        for mount in (*items(container, "volumeMounts"), *items(container, "volumeDevices"))
    }


def _purpose(use: Use, mounted: Set[str]) -> Purpose:
    if use.how in ("environment", "pull"):
        return use.how
    # The scheduler waits for a claim whether or not a container mounts it.
    is_idle = use.volume is not None and use.volume not in mounted and ("", use.kind) != CLAIM
    return "unmounted" if is_idle else "other"


def items_of(body: Json, *, binary: bool = True) -> set[str]:
    """Return the keys of a ConfigMap or a Secret."""
    fields = ("data", "stringData", "binaryData") if binary else ("data", "stringData")
    return {name for field in fields if isinstance(body.get(field), dict) for name in body[field]}


def meets(body: Json, need: Need) -> bool:
    """Return whether this object has the key that is needed. A variable cannot come from `binaryData`."""
    return not need.item or need.item in items_of(body, binary=need.purpose != "environment")
