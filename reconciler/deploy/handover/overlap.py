"""A Deployment runs all its old pods beside all its new ones, until its Services have switched."""

from collections.abc import Mapping
from typing import Any

from reconciler.cluster.client import Query
from reconciler.cluster.resources import REPLICA_SETS, SERVICES
from reconciler.deploy import wait
from reconciler.deploy.session import Session
from reconciler.kube import selectors, workloads
from reconciler.model.names import HAND_OVER_MANAGER
from reconciler.model.objects import Live
from reconciler.model.paths import get
from reconciler.model.plan import Step
from reconciler.observe.lists import if_readable
from reconciler.planning.diff import same_template

_MIN_READY = "spec.minReadySeconds"
_OVERLAP = {
    "spec.strategy": {"type": "RollingUpdate", "rollingUpdate": {"maxSurge": "100%", "maxUnavailable": 0}},
    _MIN_READY: 2_000_000_000,
    "spec.progressDeadlineSeconds": 2_100_000_000,
}
"""New pods become ready but never count as available, so the controller starts them all and stops no old one."""


def overrides(step: Step) -> Mapping[str, Any]:
    """Return the fields that differ from git's until the workload's Services have switched."""
    surges = workloads.behaviour(step.intent.rules).rolls_replica_sets
    return _OVERLAP if step.overlaps and surges and not workloads.stops_all_first(step.prediction.after) else {}


def end_earlier(session: Session, step: Step, live: Live) -> Live:
    """Let the old pods go, if a deploy was cut off after its Services had switched.

    The pods that serve by then still count as unavailable, and the next rollout would stop those first.
    """
    is_overlapping = get(live.body, _MIN_READY) == _OVERLAP[_MIN_READY] and not get(live.body, "spec.paused")
    if not is_overlapping or not _has_switched(session, live):
        return live
    resource = step.intent.resource
    patch = {"metadata": {"uid": live.uid}, "spec": {"minReadySeconds": None}}
    lifted = session.client.patch(resource, live.key, patch, manager=HAND_OVER_MANAGER)
    return wait.until(session, resource, lifted, _has_only_new_pods, "to stop the pods that it has replaced")


def _has_switched(session: Session, deployment: Live) -> bool:
    """Return whether the new pods are ready, and every Service that selects old ones selects them too."""
    namespace, template = deployment.key.namespace, deployment.body["spec"]["template"]
    sets = session.client.find(Query(REPLICA_SETS, namespace, selectors.show(deployment.body["spec"]["selector"])))
    running = [one.body for one in sets if one.controller == deployment.uid and get(one.body, "spec.replicas")]
    new = [one for one in running if same_template(one["spec"]["template"], template)]
    if not new or any(get(one, "status.readyReplicas", 0) < one["spec"]["replicas"] for one in new):
        return False
    services = if_readable(session.client, Query(SERVICES, namespace))
    if services is None:
        return False
    labels = [get(one, "spec.template.metadata.labels") for one in running]
    chosen = (get(service.body, "spec.selector") for service in services)
    ours = (selector for selector in chosen if any(selectors.matches(selector, its) for its in labels))
    return all(selectors.matches(selector, template["metadata"]["labels"]) for selector in ours)


def _has_only_new_pods(deployment: Live | None) -> bool:
    if deployment is None:
        return True
    status = deployment.body["status"]
    is_current = status.get("observedGeneration", 0) >= deployment.body["metadata"]["generation"]
    return bool(is_current and status.get("replicas") == status.get("updatedReplicas"))
