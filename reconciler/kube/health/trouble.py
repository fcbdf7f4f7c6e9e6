"""Why a workload's pods are not there, or not ready. Nothing that a container wrote is repeated here."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from reconciler.kube.health.value import condition_of
from reconciler.kube.pods import is_ready
from reconciler.model.objects import Json, Live
from reconciler.model.paths import get, items
from reconciler.model.publishing import only_words

_NORMAL_WAITS = ("ContainerCreating", "PodInitializing")
_NEVER_STARTS = (
    "ErrImagePull",
    "ImagePullBackOff",
    "ErrImageNeverPull",
    "InvalidImageName",
    "CreateContainerConfigError",
)
_PROBE = re.compile(r"(Readiness|Liveness|Startup) probe (failed|errored)")
_PROBE_RESULT = re.compile(r"statuscode: \d{3}$|connection refused$|context deadline exceeded|timed out")
_SAID_BY_KUBERNETES = ("FailedMount", "FailedAttachVolume", "Evicted", "CreateContainerConfigError")
"""Reasons whose messages name objects and quote no output."""


class Trouble(NamedTuple):
    pod: Live
    cause: str
    container: str = ""
    restarted: bool = False
    """The container's log that tells why is that of its previous run."""

    def __str__(self) -> str:
        return f"pod {self.pod.key.name} {self.cause}"


def pod_refusal(body: Json) -> str | None:
    """Return the server's refusal of a workload's pods, unscrubbed, if its controller reports one."""
    failure = condition_of(body, "ReplicaFailure")
    return str(failure.get("message")) if failure.get("status") == "True" else None


def container_statuses(pod: Live) -> list[Json]:
    """Return the status of each container, in the order in which they start."""
    return [*items(pod.body, "status.initContainerStatuses"), *items(pod.body, "status.containerStatuses")]


def restarts(pod: Live) -> int:
    return sum(container.get("restartCount", 0) for container in container_statuses(pod))


def up_since(pod: Live) -> str | None:
    """Return when a pod last became ready or restarted a container, or None if it is not ready."""
    if not is_ready(pod):
        return None
    starts = (get(container, "state.running.startedAt", "") for container in container_statuses(pod))
    return str(max([condition_of(pod.body, "Ready").get("lastTransitionTime") or "", *starts])) or None


def is_broken(pod: Live) -> bool:
    """Return whether a pod is down for a cause that it reports, rather than slow to start or waiting for a node."""
    stopped = (container for container in container_statuses(pod) if not get(container, "state.running"))
    return not pod.deleting and not is_ready(pod) and any(map(_container_cause, stopped))


def cannot_start(pod: Live) -> bool:
    """Return whether a pod lacks its image or its configuration, as it would on any node."""
    return any(get(container, "state.waiting.reason") in _NEVER_STARTS for container in container_statuses(pod))


def has_no_room(pod: Live) -> bool:
    return condition_of(pod.body, "PodScheduled").get("reason") == "Unschedulable"


def pod_trouble(pods: Iterable[Live]) -> str:
    """Return why one of these pods is not ready, as the pod reports it, or nothing."""
    return str(worst(pod for pod in pods if not is_ready(pod)) or "")


def worst(pods: Iterable[Live]) -> Trouble | None:
    """Return the trouble that says most. A pod that is ready has one only if it has restarted."""
    vague = None
    candidates = (pod for pod in pods if not pod.deleting and get(pod.body, "status.phase") != "Succeeded")
    for pod in sorted(candidates, key=lambda pod: (is_ready(pod), _was_evicted(pod), pod.key)):
        if vague and (is_ready(pod) or _was_evicted(pod)):
            break
        if found := _reported(pod):
            return found
        if not is_ready(pod):
            waiting = next((one["name"] for one in container_statuses(pod) if not one.get("ready")), "")
            vague = vague or Trouble(pod, f"is {get(pod.body, 'status.phase', 'Pending')} and not ready", waiting)
    return vague


def _was_evicted(pod: Live) -> bool:
    """Return whether its node has ended it. Such a pod may linger for weeks after it was replaced."""
    return get(pod.body, "status.phase") == "Failed" and bool(get(pod.body, "status.reason"))


def _reported(pod: Live) -> Trouble | None:
    scheduled = condition_of(pod.body, "PodScheduled")
    if scheduled.get("status") == "False":
        return Trouble(pod, f"is {scheduled.get('reason')}: {scheduled.get('message', '')}")
    if reason := get(pod.body, "status.reason"):
        return Trouble(pod, f"is {_with_message(reason, get(pod.body, 'status.message', ''))}")
    for container in sorted(container_statuses(pod), key=lambda one: bool(one.get("ready"))):
        if cause := _container_cause(container):
            restarted = not get(container, "state.terminated") and bool(get(container, "lastState.terminated"))
            return Trouble(pod, f"{cause} (container {container['name']})", container["name"], restarted)
    return None


def _container_cause(container: Json) -> str | None:
    waiting, ended = get(container, "state.waiting", {}), get(container, "state.terminated", {})
    last = get(container, "lastState.terminated")
    if waiting.get("reason", _NORMAL_WAITS[0]) not in _NORMAL_WAITS:
        cause = f"is in {_with_message(waiting['reason'], waiting.get('message', ''))}"
        return f"{cause}, and last {_ending(last)}" if last else cause
    if ended.get("exitCode") or (ended and not container.get("ready") and last):
        return _ending(ended)
    return f"restarted after it {_ending(last)}" if last and not ended else None


def _ending(terminated: Json) -> str:
    return f"ended with {terminated.get('reason', 'Error')}, exit code {terminated.get('exitCode')}"


def _with_message(reason: str, message: str) -> str:
    return f"{reason}: {only_words(message)}" if message and reason in _SAID_BY_KUBERNETES else reason


def event_summary(event: Json) -> str:
    """Return what may be published of a pod's warning. A probe's or a hook's message holds the program's output."""
    message = str(event.get("message", "")).strip()
    if probe := _PROBE.match(message):
        result = _PROBE_RESULT.search(message)
        return f"{probe[0]} ({result[0]})" if result else probe[0]
    return _with_message(str(event.get("reason")), message)
