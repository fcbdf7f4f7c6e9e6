"""Which lists a plan needs, so that the cluster is asked only about what the changes can reach."""

from collections.abc import Iterable, Iterator, Sequence

from reconciler.model.objects import GroupKind, Live
from reconciler.model.paths import get
from reconciler.model.plan import Removal
from reconciler.model.policy import Kind
from reconciler.planning import placement, replicas, selectors, storage
from reconciler.planning.desired import DEFINITION, NAMESPACE
from reconciler.planning.finding import Edit
from reconciler.planning.references import MOUNTABLE
from reconciler.planning.rulebook import is_custom
from reconciler.planning.scene import (
    CLAIM,
    EVERYTHING,
    JOB,
    NODE,
    POD,
    REPLICA_SET,
    REVISION,
    SERVICE,
    STATEFUL_SET,
    STORAGE_CLASS,
    VOLUME,
    Need,
)

_POD_OWNERS = (
    REPLICA_SET,
    STATEFUL_SET,
    JOB,
    ("apps", "Deployment"),
    ("apps", "DaemonSet"),
    ("", "ReplicationController"),
)
_BETWEEN: dict[str, tuple[GroupKind, ...]] = {
    "deployment": (REPLICA_SET,),
    "statefulset": (REVISION,),
    "daemonset": (REVISION,),
    "none": (JOB,),
    "all": _POD_OWNERS,
}


def needs(edits: Iterable[Edit], removals: Sequence[Removal]) -> set[Need]:
    found = {need for edit in edits if edit.changes for need in _of_edit(edit)}
    for removal in removals:
        found.update(_of_deletion(removal.kind, removal.live))
        if removal.kind.pod_template:
            found.update(Need(kind, removal.live.key.namespace) for kind in (SERVICE, CLAIM))
    return found


def _of_edit(edit: Edit) -> Iterator[Need]:
    namespace, group_kind = edit.key.namespace, edit.key.group_kind
    if placement.changed(edit):
        yield Need(NODE)
        if edit.live and storage.mounted(edit.kind, edit.before, 1):
            yield from (Need(CLAIM, namespace), Need(VOLUME))
    if edit.intent.hand_over:
        yield from (Need(POD, namespace), Need(REPLICA_SET, namespace), Need(REVISION, namespace))
    if edit.live is None:
        return
    if edit.recreated:
        yield from _of_deletion(edit.kind, edit.live)
    if edit.reaches_pods:
        yield from _pods_of(edit.kind, edit.live)
        if edit.kind.rollout in ("deployment", "hand-over") and (edit.recreated or edit.kind.rollout == "hand-over"):
            yield Need(REPLICA_SET, namespace)
    if storage.mounted(edit.kind, edit.before, 1) and (edit.reaches_pods or edit.counts[0] != edit.counts[1]):
        yield Need(CLAIM, namespace)
        if edit.recreated:
            yield Need(STORAGE_CLASS)
    if group_kind in MOUNTABLE and (edit.touches("data") or edit.touches("binaryData")):
        yield Need(POD, namespace)
    if group_kind == SERVICE and edit.touches("spec.selector"):
        yield Need(POD, namespace)
    if group_kind in replicas.AUTOSCALER_KINDS and replicas.target_of(edit.key, edit.after)[0] == "StatefulSet":
        yield from (Need(STATEFUL_SET, namespace), Need(CLAIM, namespace))
    if group_kind == DEFINITION and edit.touches("spec.versions"):
        yield Need(defined_kind(edit.live))


def _of_deletion(kind: Kind, live: Live) -> Iterator[Need]:
    key = live.key
    if key.group_kind == NAMESPACE:
        yield Need(EVERYTHING, key.name)
    elif key.group_kind == DEFINITION:
        yield Need(defined_kind(live))
    elif key.group_kind in MOUNTABLE:
        yield Need(POD, key.namespace)
    elif is_custom(key.group):
        yield from (Need(group_kind, key.namespace) for group_kind in (POD, CLAIM, *_POD_OWNERS))
    elif kind.pod_template:
        yield from _pods_of(kind, live)


def _pods_of(kind: Kind, live: Live) -> Iterator[Need]:
    if kind.rollout != "pod":
        # Only built-in controllers are known to label what stands between them and their pods.
        labels = "" if is_custom(live.key.group) else selectors.show(selectors.selector_of(kind, live.body))
        yield from (Need(found, live.key.namespace, labels) for found in (POD, *_BETWEEN.get(kind.rollout, ())))


def defined_kind(definition: Live) -> GroupKind:
    return get(definition.body, "spec.group"), get(definition.body, "spec.names.kind")
