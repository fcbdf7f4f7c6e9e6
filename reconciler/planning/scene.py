"""What surrounds the changing objects: their pods, claims, nodes and so on."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from reconciler.model.objects import GroupKind, Key, Live
from reconciler.model.paths import get

POD: GroupKind = ("", "Pod")
NODE: GroupKind = ("", "Node")
SERVICE: GroupKind = ("", "Service")
CLAIM: GroupKind = ("", "PersistentVolumeClaim")
VOLUME: GroupKind = ("", "PersistentVolume")
STORAGE_CLASS: GroupKind = ("storage.k8s.io", "StorageClass")
REPLICA_SET: GroupKind = ("apps", "ReplicaSet")
REVISION: GroupKind = ("apps", "ControllerRevision")
STATEFUL_SET: GroupKind = ("apps", "StatefulSet")
JOB: GroupKind = ("batch", "Job")
EVERYTHING: GroupKind = ("", "*")


class Need(NamedTuple):
    """A list that planning needs. An empty namespace means all of them."""

    group_kind: GroupKind
    namespace: str = ""
    labels: str = ""


class Scene:
    def __init__(self, found: Iterable[Live], unreadable: Iterable[Need] = ()) -> None:
        self.objects: Mapping[Key, Live] = {live.key: live for live in found}
        self.uses: dict[str, Any] = {}
        """By namespace, what its pods refer to. Filled on first use."""
        self._unreadable = {need[:2] for need in unreadable}
        self._groups: defaultdict[tuple[GroupKind, str], list[Live]] = defaultdict(list)
        self._children: defaultdict[str, list[Live]] = defaultdict(list)
        for key, live in self.objects.items():
            self._groups[key.group_kind, ""].append(live)
            if key.namespace:
                self._groups[key.group_kind, key.namespace].append(live)
                self._groups[EVERYTHING, key.namespace].append(live)
            # Any owner's deletion takes a claim with it, not only a controlling one's.
            owners = get(live.body, "metadata.ownerReferences", ()) if key.group_kind == CLAIM else ()
            for uid in {live.controller, *(owner["uid"] for owner in owners)} - {""}:
                self._children[uid].append(live)

    def of(self, group_kind: GroupKind, namespace: str = "") -> list[Live]:
        return self._groups.get((group_kind, namespace), [])

    def knows(self, group_kind: GroupKind, namespace: str = "") -> bool:
        """False when our rights did not allow the list, so that its being empty means nothing."""
        if group_kind == EVERYTHING:
            return all(where != namespace for _, where in self._unreadable)
        return self._unreadable.isdisjoint([(group_kind, namespace), (group_kind, "")])

    def children(self, owner: Live) -> list[Live]:
        return self._children.get(owner.uid, [])

    def descendants(self, owner: Live, depth: int = 6) -> Iterator[Live]:
        for child in self.children(owner) if depth else ():
            yield child
            yield from self.descendants(child, depth - 1)


def running(pods: Iterable[Live]) -> list[Live]:
    return [
        pod
        for pod in pods
        if pod.key.group_kind == POD
        and not pod.deleting
        and get(pod.body, "status.phase") not in ("Succeeded", "Failed")
    ]


def is_ready(pod: Live) -> bool:
    conditions = get(pod.body, "status.conditions", ())
    return not pod.deleting and any(c["type"] == "Ready" and c["status"] == "True" for c in conditions)


def plural(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def some(names: Iterable[object], most: int = 5) -> str:
    listed = [str(name) for name in names]
    return ", ".join(listed[:most]) + (f" and {len(listed) - most} more" if len(listed) > most else "")
