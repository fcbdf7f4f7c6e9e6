"""The kinds that we know by name, and which kinds are custom."""

from reconciler.model.objects import GroupKind, Key, Live, Resource
from reconciler.model.paths import get

NAMESPACE: GroupKind = ("", "Namespace")
DEFINITION: GroupKind = ("apiextensions.k8s.io", "CustomResourceDefinition")
NODE: GroupKind = ("", "Node")
SERVICE: GroupKind = ("", "Service")
SECRET: GroupKind = ("", "Secret")
CLAIM: GroupKind = ("", "PersistentVolumeClaim")
VOLUME: GroupKind = ("", "PersistentVolume")
STORAGE_CLASS: GroupKind = ("storage.k8s.io", "StorageClass")

POD: GroupKind = ("", "Pod")
DEPLOYMENT: GroupKind = ("apps", "Deployment")
DAEMON_SET: GroupKind = ("apps", "DaemonSet")
REPLICA_SET: GroupKind = ("apps", "ReplicaSet")
REVISION: GroupKind = ("apps", "ControllerRevision")
STATEFUL_SET: GroupKind = ("apps", "StatefulSet")
JOB: GroupKind = ("batch", "Job")
POD_OWNERS = (
    REPLICA_SET,
    STATEFUL_SET,
    JOB,
    DEPLOYMENT,
    DAEMON_SET,
    ("", "ReplicationController"),
)

HPA: GroupKind = ("autoscaling", "HorizontalPodAutoscaler")
SCALED_OBJECT: GroupKind = ("keda.sh", "ScaledObject")
AUTOSCALER_KINDS = (HPA, SCALED_OBJECT)
CANARY: GroupKind = ("flagger.app", "Canary")
ROLLOUT: GroupKind = ("argoproj.io", "Rollout")
CANARY_KINDS = (CANARY, ROLLOUT)
"""They run a copy of a workload, and scale the original down."""

_BUILT_IN_GROUPS = {
    *("admissionregistration", "apiextensions", "apiregistration", "certificates", "coordination", "discovery"),
    *("events", "flowcontrol.apiserver", "networking", "node", "rbac.authorization", "resource", "scheduling"),
    *("storage", "storagemigration", "internal.apiserver"),
}


def is_custom(group: str) -> bool:
    """Return whether a CRD defines this group. Some, such as the Gateway API's, end in k8s.io like built-in ones."""
    return "." in group and group.removesuffix(".k8s.io") not in _BUILT_IN_GROUPS


def definition_key(resource: Resource) -> Key:
    """Return the key that this resource's CRD has, if it is custom."""
    return Key(*DEFINITION, "", f"{resource.plural}.{resource.group}")


def defined_kind(definition: Live) -> GroupKind:
    return get(definition.body, "spec.group"), get(definition.body, "spec.names.kind")
