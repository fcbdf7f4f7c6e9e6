"""How long a workload's own settings let it go without visible progress."""

from collections.abc import Iterable

from reconciler.kube.health.trouble import cannot_start, container_statuses, is_broken
from reconciler.kube.pods import containers_of, is_ready
from reconciler.model.objects import Json, Live
from reconciler.model.paths import get, items

_JOB_SECONDS = 3600
"""For a Job that sets no deadline."""


def of_rollout(body: Json, pods: Iterable[Live]) -> float:
    """Return the longest that one of these pods may take over what it is doing now."""
    status = body.get("status") or {}
    ready, available = (status.get(name, 0) for name in ("readyReplicas", "availableReplicas"))
    settling = ready != available or status.get("numberReady", 0) != status.get("numberAvailable", 0)
    return max([get(body, "spec.minReadySeconds", 0) if settling else 0, *map(of_pod, pods)])


def of_pod(pod: Live) -> float:
    """Return the time that a pod is allowed for stopping or for starting, if it is doing either."""
    if pod.deleting:
        return of_deletion(pod)
    if is_ready(pod) or is_broken(pod):
        return 0
    starting = {one["name"] for one in container_statuses(pod) if get(one, "state.running") and not one.get("ready")}
    containers = containers_of(pod.body["spec"])
    return max((_start_up(container) for container in containers if container["name"] in starting), default=0)


def of_deletion(live: Live) -> float:
    """Return the time that a deleted pod, or the pods of a deleted Job, are allowed for stopping."""
    of_its_pods = get(live.body, "spec.template.spec.terminationGracePeriodSeconds", 0)
    return float(get(live.body, "metadata.deletionGracePeriodSeconds") or of_its_pods) if live.deleting else 0


def _start_up(container: Json) -> float:
    probe = container.get("startupProbe") or {}
    tries = probe.get("failureThreshold", 0) * max(probe.get("periodSeconds", 0), probe.get("timeoutSeconds", 0))
    return float(probe.get("initialDelaySeconds", 0) + tries + get(container, "readinessProbe.initialDelaySeconds", 0))


def of_job(body: Json, pods: Iterable[Live] | None) -> float:
    """Return the time that a Job is allowed, if it is running. `pods` is None if we may not list them."""
    if not is_running(body, pods):
        return 0
    return float(get(body, "spec.activeDeadlineSeconds", _JOB_SECONDS))


def is_running(job: Json, pods: Iterable[Live] | None) -> bool:
    """Return whether a Job has a container at work. One whose pod cannot start has nothing to lose."""
    if pods is None:
        return bool(get(job, "status.ready", 0))
    return any(is_ready(pod) or _is_at_work(pod) for pod in pods if not pod.deleting)


def _is_at_work(pod: Live) -> bool:
    sidecars = {one["name"] for one in items(pod.body, "spec.initContainers") if one.get("restartPolicy") == "Always"}
    working = (one for one in container_statuses(pod) if one["name"] not in sidecars)
    return not cannot_start(pod) and any(get(one, "state.running") for one in working)


def deadline_of(*workloads: Json) -> float | None:
    """Return the seconds without progress that the most patient of these manifests allows, if each of them says."""
    deadlines = [get(workload, "spec.progressDeadlineSeconds") for workload in workloads]
    return float(max(deadlines)) if deadlines and all(isinstance(one, int) for one in deadlines) else None
