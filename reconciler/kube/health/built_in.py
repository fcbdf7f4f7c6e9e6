"""The health of Kubernetes' own kinds."""

from reconciler.kube import workloads
from reconciler.kube.health.trouble import pod_refusal, pod_trouble
from reconciler.kube.health.value import HEALTHY, Health, condition_of, status_of
from reconciler.kube.pods import is_ready
from reconciler.model.objects import Json, Live
from reconciler.model.paths import get
from reconciler.model.policy import KindRules


def built_in_health(rules: KindRules, live: Live, status: Json, *, binds_late: bool) -> Health:
    body = live.body
    match rules.kind:
        case "Deployment" | "ReplicaSet" | "ReplicationController":
            return _replicated(body, status)
        case "StatefulSet" | "DaemonSet":
            return _one_by_one(body, status)
        case "Job":
            return _job(body, status)
        case "Pod":
            return _pod(live, status)
        case "PersistentVolumeClaim":
            return _claim(status, binds_late)
        case "Service":
            return _service(body, status)
        case "CustomResourceDefinition":
            return _definition(body)
    return HEALTHY


def run_health(live: Live) -> Health:
    """Return the health of a Job or a Pod that must run to its end. Being ready or suspended is not enough."""
    status = status_of(live.body)
    if live.key.kind == "Job":
        is_suspended = get(live.body, "spec.suspend") and condition_of(live.body, "Complete").get("status") != "True"
        return Health("progressing", "it is suspended") if is_suspended else _job(live.body, status)
    if status.get("phase") != "Succeeded" and is_ready(live):
        return Health("progressing", "running, and not finished", (1,))
    return _pod(live, status)


def _pod(live: Live, status: Json) -> Health:
    if status.get("phase") == "Failed":
        return Health("failed", pod_trouble([live]))
    if status.get("phase") == "Succeeded":
        return HEALTHY
    for name in ("PodResizePending", "PodResizeInProgress"):
        if (resize := condition_of(live.body, name)).get("status") == "True":
            return Health("progressing", f"its node has not resized it ({resize.get('reason') or 'in progress'})")
    if is_ready(live):
        return HEALTHY
    return Health("progressing", pod_trouble([live]))


def _claim(status: Json, binds_late: bool) -> Health:
    if status.get("phase") == "Lost":
        return Health("failed", "its volume is lost")
    if status.get("phase") == "Bound" or binds_late:
        return HEALTHY
    return Health("progressing", "not bound to a volume")


def _service(body: Json, status: Json) -> Health:
    if get(body, "spec.type") == "LoadBalancer" and not get(status, "loadBalancer.ingress"):
        return Health("progressing", "waiting for its load balancer")
    return HEALTHY


def _definition(body: Json) -> Health:
    names = condition_of(body, "NamesAccepted")
    if names.get("status") == "False":
        return Health("failed", names.get("message", ""))
    if condition_of(body, "Established").get("status") != "True":
        return Health("progressing", "not established")
    return HEALTHY


def _replicated(body: Json, status: Json) -> Health:
    if get(body, "spec.paused"):
        return HEALTHY
    wanted, total, available = body["spec"]["replicas"], status.get("replicas", 0), status.get("availableReplicas", 0)
    updated = status.get("updatedReplicas", 0) if "strategy" in body["spec"] else total
    if updated == total == wanted <= available:
        return HEALTHY
    message = f"{min(available, wanted)}/{wanted} available"
    if total > updated:
        message += f", {updated} updated, {total - updated} old"
    if refusal := pod_refusal(body):
        message += f": {refusal}"
    return Health("progressing", message, (updated, available, updated - total, available - total + updated))


def _one_by_one(body: Json, status: Json) -> Health:
    if workloads.is_on_delete(body):
        return HEALTHY
    if "desiredNumberScheduled" in status:
        wanted = due = status["desiredNumberScheduled"]
        available, updated = status.get("numberAvailable", 0), status.get("updatedNumberScheduled", 0)
        extra = status.get("numberMisscheduled", 0)
    else:
        wanted = body["spec"]["replicas"]
        due = wanted - workloads.partition(body)
        available, updated = status.get("availableReplicas", 0), status.get("updatedReplicas", 0)
        extra = max(status.get("replicas", 0) - wanted, 0)
    scaling_down = extra > 0 and "replicas" in status
    if available >= wanted and updated >= due and not scaling_down:
        return HEALTHY
    return Health("progressing", f"{available}/{wanted} available, {updated} updated", (updated, available, -extra))


def _job(body: Json, status: Json) -> Health:
    failed = condition_of(body, "Failed")
    if failed.get("status") == "True":
        return Health("failed", f"the Job failed ({failed.get('reason')})")
    if condition_of(body, "Complete").get("status") == "True" or get(body, "spec.suspend"):
        return HEALTHY
    done = status.get("succeeded", 0)
    return Health("progressing", f"{done}/{get(body, 'spec.completions', 1)} completed", (done, status.get("ready", 0)))
