"""Marking and relabelling a workload's ReplicaSets and pods, so that its new form adopts them."""

from collections.abc import Mapping
from typing import Any

from reconciler.cluster.client import Query, concurrently
from reconciler.cluster.resources import PODS, REPLICA_SETS, SERVICES
from reconciler.cluster.transport import ApiError
from reconciler.deploy import apply
from reconciler.deploy.session import Session
from reconciler.kube import hand_over, selectors, workloads
from reconciler.model.names import BRIDGE_LABEL, HAND_OVER_LABEL, HAND_OVER_MANAGER
from reconciler.model.objects import Json, Key, Live, Resource
from reconciler.model.plan import Step
from reconciler.model.record import HandOver


def patch(session: Session, resource: Resource, live: Live, metadata: Json, **rest: Any) -> None:
    """Patch this very object, unless it is gone."""
    body = {"metadata": {"uid": live.uid, **metadata}, **rest}
    try:
        session.client.patch(resource, live.key, body, manager=HAND_OVER_MANAGER)
    except ApiError as error:
        if not session.client.outlived(resource, live, error):
            raise


def marked_sets(session: Session, key: Key) -> list[Live]:
    """Return the ReplicaSets that are part of this workload's hand-over."""
    return session.client.find(Query(REPLICA_SETS, key.namespace, f"{HAND_OVER_LABEL}={hand_over.label_for(key)}"))


def mark_sets(session: Session, deployment: Live, noted: HandOver) -> None:
    """Mark a Deployment's ReplicaSets, so that they can be found once it is gone."""
    labels = selectors.show(deployment.body["spec"]["selector"])
    marks = hand_over.marks_for(noted)
    for found in session.client.find(Query(REPLICA_SETS, deployment.key.namespace, labels)):
        has_its_name = found.key.name == f"{deployment.key.name}-{found.labels.get('pod-template-hash')}"
        is_its = found.controller == deployment.uid or (has_its_name and not found.controller)
        if is_its and hand_over.note_of(found) != noted:
            patch(session, REPLICA_SETS, found, marks)


def unmark_sets(session: Session, key: Key) -> None:
    for found in marked_sets(session, key):
        patch(session, REPLICA_SETS, found, hand_over.UNMARKED)


def replica_sets(session: Session, step: Step) -> None:
    """Give the marked ReplicaSets the new labels. A Deployment adopts them by those, whatever their pods' are."""
    labels = workloads.pod_labels(step.intent.rules, step.prediction.after)
    for found in marked_sets(session, step.key):
        stale = {name: None for name in found.labels if name not in ("pod-template-hash", HAND_OVER_LABEL)}
        patch(session, REPLICA_SETS, found, {"labels": stale | labels})


def pods(session: Session, step: Step, switches: Mapping[Key, Step]) -> None:
    """Give running pods the new labels. Meanwhile, each Service that switches selects them by one that stays."""
    rules, after = step.intent.rules, step.prediction.after
    labels, selector = workloads.pod_labels(rules, after), workloads.selector_of(rules, after)
    if not switches and all(selectors.matches(selector, pod.labels) for pod in step.pods):
        return
    planned = [(switch, switch.intent.live) for switch in switches.values() if switch.intent.live]
    # Every Service is checked against the plan before any is touched.
    checked = [(switch, apply.current(session, switch, service)) for switch, service in planned]
    bridged = [(switch, _bridge(session, service)) for switch, service in checked]
    barred = {rule["key"]: None for rule in selectors.requirements(selector) if rule["key"] not in labels}
    for pod in step.pods:
        patch(session, PODS, pod, {"labels": barred | labels})
    for switch, service in bridged:
        _switch(session, switch, service)


def _bridge_label(service: Key) -> str:
    return f"{BRIDGE_LABEL}-{hand_over.label_for(service)}"


def _bridge(session: Session, service: Live) -> Live:
    """Make a Service select the pods that it has now by a label of its own."""
    old, label = service.body["spec"]["selector"], {_bridge_label(service.key): "true"}
    served = session.client.find(Query(PODS, service.key.namespace, selectors.show(old)))
    concurrently(lambda pod: patch(session, PODS, pod, {"labels": label}), served)
    return session.client.patch(SERVICES, service.key, {"spec": {"selector": dict.fromkeys(old) | label}})


def _switch(session: Session, switch: Step, service: Live) -> None:
    """Give a bridged Service git's selector, and take its label off the pods."""
    session.written[service.key] = apply.update(session, switch, service, {}, fresh=True)
    name = _bridge_label(service.key)
    for pod in session.client.find(Query(PODS, service.key.namespace, name)):
        patch(session, PODS, pod, {"labels": {name: None}})


def forget_generations(session: Session, step: Step) -> None:
    """Unnumber a DaemonSet's pods. A new one counts its templates from 1 again, and would take some as up to date."""
    concurrently(lambda pod: patch(session, PODS, pod, {"labels": {"pod-template-generation": None}}), step.pods)
