"""Whether an object that is not ready is on its way there, or broken. The time is passed in."""

from collections.abc import Callable, Sequence

from reconciler.kube import fields, ownership, workloads
from reconciler.kube.health import patience, serving, trouble
from reconciler.kube.health.value import UNOBSERVED, Health, condition_of
from reconciler.kube.pods import is_ready, running
from reconciler.model import paths
from reconciler.model.app_health import HealthState, ObjectHealth, PodHealth
from reconciler.model.objects import Live
from reconciler.model.paths import get, items
from reconciler.model.policy import KindRules

Age = Callable[[str], float]
"""Gives the seconds since a timestamp."""

_TO_START = 120
"""Seconds for a new pod to be placed, pull its image and become ready, beyond what its probes ask for."""
_TO_REACT = 300
"""Seconds for a controller to finish with an edit, where no pod tells how that is going."""
_PODS = 50
_GAVE_UP = "ProgressDeadlineExceeded"


def with_shortfall(rules: KindRules, live: Live, health: Health) -> Health:
    """Return a workload's health, counting its pods even if it is paused or leaves its rollout to a person."""
    if health.state != "healthy" or not workloads.behaviour(rules).adopts:
        return health
    ready, wanted = serving.ready(rules, live.body), serving.wanted(rules, live.body)
    return Health("progressing", f"{ready}/{wanted} available") if ready < wanted else health


def is_stopped(rules: KindRules, live: Live) -> bool:
    """Return whether a workload has been scaled to 0, and neither git nor a controller has signed for that."""
    if not (rules.replicas and workloads.behaviour(rules).serves) or serving.wanted(rules, live.body):
        return False
    count = paths.parse(rules.replicas)
    owners = (entry for entry in live.managers if fields.touches(ownership.tree_of(entry), live.body, count))
    return all(ownership.is_by_hand(entry) for entry in owners)


def standing(
    rules: KindRules,
    live: Live,
    health: Health,
    pods: Sequence[Live] | None,
    age: Age,
    *,
    deploying: bool,
    seen_healthy: str = "",
) -> ObjectHealth:
    """Return how an object stands. `pods` is None if it has none, or they may not be read.

    `seen_healthy` is when a deploy last saw it so. Unless it was edited since, it has had its time.
    """
    shown = _shown(pods or ())
    if health.unknown:
        return ObjectHealth(live.key, "unknown", health.message, pods=shown, tells=health.state != "healthy")
    if health.state == "healthy":
        return ObjectHealth(live.key, "healthy", pods=shown)
    behaviour = workloads.behaviour(rules)
    serves = not behaviour.serves or serving.ready(rules, live.body) >= min(serving.wanted(rules, live.body), 1)
    state: HealthState = "progressing"
    if health.state == "failed" or _is_broken(rules, live, health, pods, age, seen_healthy):
        # A deploy judges its own new pods, and until it does the old ones serve.
        is_whole = behaviour.serves and serving.ready(rules, live.body) >= serving.wanted(rules, live.body)
        state = "progressing" if deploying and is_whole and health.state != "failed" else "unhealthy"
    message = "" if behaviour.is_pod and shown and shown[0].trouble else health.message
    if pods is None and behaviour.has_pods:
        message += ", and its pods may not be read"
    return ObjectHealth(live.key, state, message, _since(live, pods or ()), shown, serves)


def _is_broken(
    rules: KindRules, live: Live, health: Health, pods: Sequence[Live] | None, age: Age, seen_healthy: str
) -> bool:
    if trouble.pod_refusal(live.body) or condition_of(live.body, "Progressing").get("reason") == _GAVE_UP:
        return True
    behaviour = workloads.behaviour(rules)
    if behaviour.runs_once and patience.is_running(live.body, pods):
        return False
    if unready := [pod for pod in running(pods or ()) if not is_ready(pod)]:
        return any(trouble.is_broken(pod) or _is_overdue(pod, age) for pod in unready)
    is_settling = any(pod.deleting or age(_created(pod)) < _TO_START for pod in pods or ())
    if pods is not None and behaviour.serves and health != UNOBSERVED and serving.ready(rules, live.body) == 0:
        return not is_settling and age(_edited(live)) > _TO_START / 4
    allowed = _TO_REACT + get(live.body, "spec.minReadySeconds", 0) if behaviour.adopts else _TO_REACT
    return not is_settling and (_edited(live) <= seen_healthy or age(_edited(live)) > allowed)


def _is_overdue(pod: Live, age: Age) -> bool:
    """Return whether a pod has had its time to start. One that was ready, and is no longer, has."""
    ready_changed = condition_of(pod.body, "Ready").get("lastTransitionTime") or ""
    starts = [get(one, "state.running.startedAt", "") for one in trouble.container_statuses(pod)]
    was_ready = bool(starts) and all(starts) and age(max(starts)) - age(ready_changed or max(starts)) > 1
    return was_ready or age(_created(pod)) > _TO_START + patience.of_pod(pod)


def _created(live: Live) -> str:
    return str(live.body["metadata"]["creationTimestamp"])


def _edited(live: Live) -> str:
    """Return when anything but its status was last written."""
    times = (entry.get("time") or "" for entry in live.managers if entry.get("subresource") != "status")
    return max([_created(live), *times])


def _since(live: Live, pods: Sequence[Live]) -> str:
    """Return when its first pod that is still down went down, or else when one of its conditions last turned."""
    down = (pod for pod in running(pods) if not is_ready(pod))
    times = [condition_of(pod.body, "Ready").get("lastTransitionTime") or _created(pod) for pod in down]
    turned = [get(one, "lastTransitionTime") for one in items(live.body, "status.conditions")]
    return str(min(times) if times else max((time for time in turned if isinstance(time, str)), default=""))


def _shown(pods: Sequence[Live]) -> tuple[PodHealth, ...]:
    worst = trouble.worst(pods)
    ordered = sorted(pods, key=lambda pod: (not (worst and pod is worst.pod), is_ready(pod), pod.key))
    return tuple(map(_pod, ordered[:_PODS]))


def _pod(pod: Live) -> PodHealth:
    found = trouble.worst([pod])
    ready = is_ready(pod) or get(pod.body, "status.phase") == "Succeeded"
    if found is None:
        return PodHealth(pod.key.name, ready, trouble.restarts(pod))
    status = next((one for one in trouble.container_statuses(pod) if one["name"] == found.container), {})
    has_log = found.restarted or not get(status, "state.waiting")
    container = found.container if has_log else ""
    return PodHealth(pod.key.name, ready, trouble.restarts(pod), found.cause, container, found.restarted)
