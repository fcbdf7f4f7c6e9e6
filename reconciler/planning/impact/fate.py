"""What a write does to running pods. Most other judges start from the answer."""

from collections.abc import Sequence

from msgspec.structs import replace

from reconciler.kube import resizing, workloads
from reconciler.kube.kinds import CLAIM, POD, is_custom
from reconciler.kube.pods import ordinal, running
from reconciler.model.objects import Json, Live
from reconciler.model.paths import get, items
from reconciler.planning.impact import owners, placement, rollout
from reconciler.planning.impact.changes import Changes, Write
from reconciler.planning.impact.impact import NOTHING, Fate, Impact, affecting, merged, noting, risking
from reconciler.planning.impact.surroundings import Surroundings


def fate_of(write: Write, changes: Changes, surroundings: Surroundings) -> Fate:
    if write.prediction.unverified and not write.recreated:
        return Fate()
    if write.live is None:
        return _of_creation(write, changes, surroundings)
    if write.recreated and write.key.group_kind == CLAIM:
        return _all_stop(surroundings.users(write.key.namespace).needing(write.key))
    fate = _of_workload(write, write.live, changes, surroundings) if write.reaches_pods else Fate()
    if write.recreated and is_custom(write.key.group):
        return _of_custom_recreate(write, write.live, fate, surroundings)
    return fate


def _of_creation(write: Write, changes: Changes, surroundings: Surroundings) -> Fate:
    found = placement.of_new_pods(write, changes, surroundings)
    impact = noting(rollout.needs_new_node(found.grower)) if found.grower else NOTHING
    if found.nowhere:
        impact = Impact(warnings=(f"{found.nowhere}, so its pods will stay pending",))
    resumed = write.intent.hand_over
    if resumed is None:
        return Fate(impact=impact)
    pods = [pod for pod in running(surroundings.of(POD, write.key.namespace)) if pod.uid in resumed.pods]
    evicted = sorted((pod for pod in pods if pod.uid in resumed.evict), key=ordinal)
    return Fate(pods, stopped=evicted, evicted=evicted, impact=impact)


def _of_workload(write: Write, live: Live, changes: Changes, surroundings: Surroundings) -> Fate:
    pods = owners.pods_of(write.rules, live, surroundings)
    pods = [*pods, *_left_to_evict(write, pods, surroundings)]
    if write.behaviour.serves:
        fate = rollout.fate_of(write, live, pods, changes, surroundings)
    else:
        fate = _of_one_off(write, pods)
    if owners.knows_pods(write.rules, live, surroundings):
        return fate
    return replace(fate, impact=merged(fate.impact, _estimate(write)))


def _left_to_evict(write: Write, own: Sequence[Live], surroundings: Surroundings) -> list[Live]:
    """Return the pods that an interrupted hand-over has yet to replace, and that the new form does not select."""
    resumed = write.intent.hand_over
    due = set(resumed.evict if resumed else ()) - {pod.uid for pod in own}
    pods = running(surroundings.of(POD, write.key.namespace)) if due else ()
    return [pod for pod in pods if pod.uid in due and not pod.controller]


def _of_one_off(write: Write, pods: Sequence[Live]) -> Fate:
    """Return the fate of the pods of a Job or a CronJob, or of a bare Pod."""
    behaviour = write.behaviour
    if write.recreated:
        fate = _all_stop(pods)
        again = (
            noting("the Job runs again from the start") if behaviour.runs_once and not write.intent.runs else NOTHING
        )
        return replace(fate, impact=merged(again, fate.impact))
    if behaviour.runs_later:
        later = write.touches(write.rules.pod_template)
        return Fate(pods, impact=noting("only later runs use the new template") if later else NOTHING)
    if behaviour.runs_once and write.touches("spec.suspend") and get(write.new.body, "spec.suspend"):
        return Fate(pods, replaced=pods, stopped=pods, impact=affecting("suspend", len(pods)))
    return _of_bare_pod(write, pods) if behaviour.is_pod else Fate(pods)


def _of_bare_pod(write: Write, pods: Sequence[Live]) -> Fate:
    old, new = write.old.body, write.new.body
    resized = noting("its containers are resized in place") if resizing.differ(old, new) else NOTHING
    if _running_images(old) != _running_images(new) or resizing.restarts(old, new):
        return Fate(pods, replaced=pods, impact=merged(affecting("restart", len(pods)), resized))
    return Fate(pods, impact=resized)


def _running_images(pod: Json) -> list[object]:
    """Return the images of a pod's containers and sidecars. Its other init containers do not run again."""
    sidecars = (one for one in items(pod, "spec.initContainers") if one.get("restartPolicy") == "Always")
    return [one.get("image") for one in (*items(pod, "spec.containers"), *sidecars)]


def _all_stop(pods: Sequence[Live]) -> Fate:
    return Fate(pods, replaced=pods, stopped=pods, impact=affecting("stop", len(pods)))


def _of_custom_recreate(write: Write, live: Live, as_update: Fate, surroundings: Surroundings) -> Fate:
    """Return the fate of an operator's pods, which all stop, however an update would have rolled them."""
    pods = owners.pods_of(write.rules, live, surroundings)
    if not pods:
        return as_update
    fate = _all_stop(pods)
    return replace(fate, impact=replace(as_update.impact, pods=fate.impact.pods))


def _estimate(write: Write) -> Impact:
    """Return what the workload's own status suggests, for when we may not list its pods."""
    new_template = write.touches(write.rules.pod_template) and not rollout.why_held_back(write.new)
    rolls = (write.recreated or new_template) and not write.behaviour.runs_later
    pods = workloads.reported_pods(write.old.body) if rolls else 0
    return merged(
        affecting("roll-about", pods),
        rollout.downtime(write.new, pods),
        noting("unknown exactly which pods are affected: we may not list pods or their owners"),
        risking("unknown") if write.recreated else NOTHING,
    )
