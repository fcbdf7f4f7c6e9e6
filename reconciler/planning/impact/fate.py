"""What a write does to running pods. Most other judges start from the answer."""

from collections.abc import Sequence

from msgspec.structs import replace

from reconciler.kube import workloads
from reconciler.kube.kinds import CLAIM, POD, is_custom
from reconciler.kube.pods import ordinal, running
from reconciler.model.objects import Live
from reconciler.model.paths import get
from reconciler.planning.impact import owners, placement, rollout
from reconciler.planning.impact.changes import Write
from reconciler.planning.impact.impact import NOTHING, Fate, Impact, affecting, merged, noting, risking
from reconciler.planning.impact.surroundings import Surroundings


def fate_of(write: Write, surroundings: Surroundings) -> Fate:
    if write.prediction.unverified:
        return Fate()
    if write.live is None:
        return _of_creation(write, surroundings)
    if write.recreated and write.key.group_kind == CLAIM:
        return _all_stop(surroundings.users(write.key.namespace).needing(write.key))
    fate = _of_workload(write, write.live, surroundings) if write.reaches_pods else Fate()
    if write.recreated and is_custom(write.key.group):
        return _of_custom_recreate(write, write.live, fate, surroundings)
    return fate


def _of_creation(write: Write, surroundings: Surroundings) -> Fate:
    nowhere = placement.why_nowhere(write, surroundings)
    impact = Impact(warnings=(f"{nowhere}, so its pods will stay pending",)) if nowhere else NOTHING
    resumed = write.intent.hand_over
    if resumed is None:
        return Fate(impact=impact)
    pods = [pod for pod in running(surroundings.of(POD, write.key.namespace)) if pod.uid in resumed.pods]
    evicted = sorted((pod for pod in pods if pod.uid in resumed.evict), key=ordinal)
    return Fate(pods, stopped=evicted, evicted=evicted, impact=impact)


def _of_workload(write: Write, live: Live, surroundings: Surroundings) -> Fate:
    pods = owners.pods_of(write.rules, live, surroundings)
    fate = rollout.fate_of(write, live, pods, surroundings) if write.behaviour.serves else _of_one_off(write, pods)
    if owners.knows_pods(write.rules, live, surroundings):
        return fate
    return replace(fate, impact=merged(fate.impact, _estimate(write)))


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
    if any(found.path[1:2] == ("containers",) and found.path[-1] == "image" for found in write.differences):
        return Fate(pods, replaced=pods, impact=affecting("restart", len(pods)))
    return Fate(pods)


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
    return merged(
        affecting("roll-about", workloads.reported_pods(write.old.body) if rolls else 0),
        noting("unknown exactly which pods are affected: we may not list pods or their owners"),
        risking("unknown") if write.recreated else NOTHING,
    )
