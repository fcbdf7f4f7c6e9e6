"""How the objects that outlive a hand-over's delete are marked, and recognised again."""

from collections.abc import Iterable

import msgspec
from msgspec.structs import replace

from reconciler.kube.kinds import AUTOSCALER_KINDS, POD
from reconciler.model.names import HAND_OVER_LABEL, HAND_OVER_NOTE, HAND_OVER_SOURCE
from reconciler.model.objects import Json, Key, Live, digest
from reconciler.model.paths import get
from reconciler.model.record import HandOver

UNMARKED: Json = {"labels": {HAND_OVER_LABEL: None}, "annotations": {HAND_OVER_SOURCE: None, HAND_OVER_NOTE: None}}
"""As a patch of a ReplicaSet's metadata, it removes the marks."""
UNNOTED: Json = {"labels": {HAND_OVER_NOTE: None}, "annotations": {HAND_OVER_NOTE: None}}
"""The same for a pod or an autoscaler."""
_NOTE = HAND_OVER_NOTE.encode()


def label_for(key: Key) -> str:
    """Return a label value that stands for this object."""
    return digest(str(key).encode())


def marks_for(noted: HandOver) -> Json:
    """Return the metadata that marks a ReplicaSet as part of this hand-over."""
    annotations = {HAND_OVER_SOURCE: noted.source, **note_for(noted)["annotations"]}
    return {"labels": {HAND_OVER_LABEL: label_for(noted.key)}, "annotations": annotations}


def note_for(noted: HandOver, pod: Live | None = None) -> Json:
    """Return the metadata by which an object remembers the hand-over. A pod speaks only for itself."""
    own = (pod.uid,) if pod else ()
    share = replace(noted, pods=own, evict=tuple(uid for uid in own if uid in noted.evict))
    annotated = {"annotations": {HAND_OVER_NOTE: msgspec.json.encode(share).decode()}}
    # Not the ReplicaSets' label, by which a stand-in would adopt the pod.
    return {"labels": {HAND_OVER_NOTE: label_for(noted.key)}, **annotated} if pod else annotated


def is_marked_for(replica_set: Live, workload: Key) -> bool:
    return replica_set.labels.get(HAND_OVER_LABEL) == label_for(workload)


def source_of(replica_set: Live) -> str:
    """Return the UID that its workload had when the hand-over began."""
    return str(get(replica_set.body, ("metadata", "annotations", HAND_OVER_SOURCE), ""))


def note_of(live: Live) -> HandOver | None:
    """Return what this object remembers of a hand-over in its own namespace."""
    if _NOTE not in bytes(live.raw):
        return None
    try:
        noted = msgspec.json.decode(get(live.body, ("metadata", "annotations", HAND_OVER_NOTE), ""), type=HandOver)
    except msgspec.DecodeError:
        return None
    return noted if noted.key.namespace == live.key.namespace else None


def remembered_by(objects: Iterable[Live]) -> dict[Key, HandOver]:
    """Return the hand-overs that these objects' notes add up to."""
    found: dict[Key, HandOver] = {}
    for live in objects:
        # KEDA copies a ScaledObject's annotations to its HPA, where nothing of ours removes them.
        is_a_copy = live.key.group_kind in AUTOSCALER_KINDS and live.controller
        if live.deleting or is_a_copy or (noted := note_of(live)) is None:
            continue
        known = found.get(noted.key) or replace(noted, pods=(), evict=())
        own = (live.uid,) if live.key.group_kind == POD else ()
        evicted = own if live.uid in noted.evict else ()
        found[noted.key] = replace(known, pods=(*known.pods, *own), evict=(*known.evict, *evicted))
    return found
