"""Pod by pod: may it stay on its node under the new rules, and if not, is there anywhere for it to go?"""

from collections.abc import Sequence

import msgspec
from msgspec.structs import replace

from reconciler.kube import claims
from reconciler.kube.kinds import CLAIM, NODE, VOLUME
from reconciler.kube.pods import claims_of
from reconciler.kube.scheduling import AFFINITY, fits, in_terms
from reconciler.model.objects import Json, Key, Live
from reconciler.model.paths import get
from reconciler.model.text import some
from reconciler.planning.impact import admitted, new_nodes
from reconciler.planning.impact.changes import Changes, Write
from reconciler.planning.impact.surroundings import Surroundings

_NARROWING = ("nodeSelector", AFFINITY)
_RULES = (*_NARROWING, "tolerations", "nodeName", "runtimeClassName")


class Placement(msgspec.Struct, frozen=True):
    must_move: Sequence[Live] = ()
    may_stay: Sequence[Live] = ()
    nowhere: str | None = None
    """Why some or all pods would have no node."""
    new_nodes: int = 0
    """How many more nodes a DaemonSet runs on."""
    grower: str | None = None
    """What has to add a node for its pods, and may."""


def changed(write: Write) -> bool:
    """Return whether it changes the rules for where pods run, or creates a workload that only some nodes suit."""
    old, new = get(write.old.template, "spec"), get(write.new.template, "spec")
    return any(get(old, rule) != get(new, rule) for rule in (_RULES if write.live else _NARROWING))


def may_need_new_node(write: Write, surroundings: Surroundings) -> bool:
    """Return whether to look for a node autoscaler. What admission adds to its pods is not known by then."""
    if not changed(write) or write.behaviour.per_node or not surroundings.knows(NODE):
        return False
    spec, nodes = get(write.new.template, "spec", {}), surroundings.of(NODE)
    allowed = {node.key.name for node in _schedulable(nodes) if fits(spec, node)}
    if not allowed or spec.get("runtimeClassName"):
        return True
    old = get(write.old.template, "spec", {})
    is_tied = bool(claims.mounted(write.rules, write.old.body))
    return is_tied and any(fits(old, node, ()) and node.key.name not in allowed for node in nodes)


def of_new_pods(write: Write, changes: Changes, surroundings: Surroundings) -> Placement:
    """Return whether any node fits a workload's new rules, if it has new rules and we may list nodes."""
    return place(write, (), changes, surroundings) if changed(write) and surroundings.knows(NODE) else Placement()


def place(write: Write, pods: Sequence[Live], changes: Changes, surroundings: Surroundings) -> Placement:
    """Return what the workload's new rules mean for these pods of it."""
    added, nodes = admitted.additions(write, pods, changes), surroundings.of(NODE)
    spec = admitted.spec_of(write.new.template, added)
    allowed = [node for node in nodes if fits(spec, node)]
    nowhere = "no node fits its placement rules"
    if write.behaviour.per_node:
        # A DaemonSet's controller chooses nodes by the template alone, and leaves a pod where only new ones are barred.
        old, new = (get(form.template, "spec", {}) for form in (write.old, write.new))
        found = _sorted_by(pods, [node for node in nodes if fits(new, node, ("NoExecute",))], nodes)
        allowed = [node for node in allowed if fits(new, node)]
        more = [node for node in allowed if write.live and not fits(old, node)]
        return replace(found, nowhere=None if allowed else nowhere, new_nodes=len(more))
    found, allowed = _sorted_by(pods, allowed, nodes), _schedulable(allowed)
    volumes = {pod.key.name: _volumes_of(pod, spec, surroundings) for pod in found.must_move}
    stranded = {name: terms for name, terms in volumes.items() if not _reaches(allowed, terms)}
    if allowed and not stranded:
        return found
    growers = [new_nodes.grower(write, spec, terms, changes, surroundings) for terms in stranded.values() or [[]]]
    if all(growers):
        return replace(found, grower=growers[0])
    if allowed or new_nodes.grower(write, spec, [], changes, surroundings):
        left = (name for name, grower in zip(stranded, growers, strict=True) if not grower)
        nowhere = f"no node fits both the new rules and the volumes of {some(left)}"
    return replace(found, nowhere=nowhere)


def _schedulable(nodes: Sequence[Live]) -> list[Live]:
    return [node for node in nodes if not get(node.body, "spec.unschedulable")]


def _sorted_by(pods: Sequence[Live], bearable: Sequence[Live], nodes: Sequence[Live]) -> Placement:
    """Sort the pods that are on one of these nodes into those on a bearable one, and the rest."""
    good, known = {node.key.name for node in bearable}, {node.key.name for node in nodes}
    must_move = [pod for pod in pods if get(pod.body, "spec.nodeName") in known - good]
    return Placement(must_move, [pod for pod in pods if get(pod.body, "spec.nodeName") in good])


def _volumes_of(pod: Live, spec: Json, surroundings: Surroundings) -> list[list[Json]]:
    """Return the node affinity of each volume that the pod's replacement will mount again."""
    named = {get(volume, "persistentVolumeClaim.claimName") for volume in get(spec, "volumes", ())}
    kept = (name for name in sorted(claims_of(pod)) if name in named or name.endswith(f"-{pod.key.name}"))
    return [_terms_of_volume(Key(*CLAIM, pod.key.namespace, name), surroundings) for name in kept]


def _reaches(nodes: Sequence[Live], volumes: Sequence[list[Json]]) -> bool:
    return any(all(in_terms(terms, node) for terms in volumes) for node in nodes)


def _terms_of_volume(key: Key, surroundings: Surroundings) -> list[Json]:
    claim = surroundings.get(key)
    volume = surroundings.get(Key(*VOLUME, "", get(claim.body, "spec.volumeName", ""))) if claim else None
    return get(volume.body, "spec.nodeAffinity.required.nodeSelectorTerms", []) if volume else []
