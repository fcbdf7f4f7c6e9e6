"""Extra pods of the new template, which prove it and cover for old pods without touching the workload's count."""

import math

from reconciler.cluster.apply import apply
from reconciler.cluster.resources import REPLICA_SETS
from reconciler.deploy import wait
from reconciler.deploy.handover import relabel
from reconciler.deploy.session import Failed, Session
from reconciler.kube import hand_over, selectors, workloads
from reconciler.model.names import HAND_OVER_MANAGER
from reconciler.model.objects import Json, Key
from reconciler.model.outcome import Problem
from reconciler.model.plan import Step
from reconciler.model.record import HandOver
from reconciler.planning.diff import same_template


def start(session: Session, step: Step, noted: HandOver) -> None:
    """Create the stand-in ReplicaSet, and wait until its pods are ready."""
    rules, after, marks = step.intent.rules, step.prediction.after, hand_over.marks_for(noted)
    full = workloads.count_of(rules, after) or 1
    # A Service that switches has only these pods at first.
    count = full if step.overlaps else math.ceil(full / 4)
    template = workloads.template_of(rules, after)
    metadata = {**template["metadata"], "labels": template["metadata"]["labels"] | marks["labels"]}
    template = {**template, "metadata": metadata}
    name = f"{step.key.name[:200]}-hand-over"
    _make_way(session, step.key, name, template)
    body = {
        "apiVersion": REPLICA_SETS.api_version,
        "kind": REPLICA_SETS.kind,
        "metadata": {"name": name, "namespace": step.key.namespace, **marks},
        "spec": {"replicas": count, "selector": {"matchLabels": marks["labels"]}, "template": template},
    }
    uid = apply(session.client, REPLICA_SETS, body, None, manager=HAND_OVER_MANAGER).uid
    labels = selectors.show(marks["labels"])
    wait.until_pods(session, step.key, labels, lambda pod: pod.controller == uid, lambda _: count)


def _make_way(session: Session, workload: Key, name: str, template: Json) -> None:
    """Delete the stand-in of an earlier attempt, if it has another template."""
    old = session.client.get(REPLICA_SETS, workload.namespace, name)
    if old is None:
        return
    if not hand_over.is_marked_for(old, workload):
        raise Failed(Problem(f"{old.key} is in the way of its hand-over. Rename that.", workload))
    if not same_template(old.body["spec"]["template"], template):
        session.client.delete(REPLICA_SETS, old)
        wait.until_gone(session, REPLICA_SETS, old)


def stop(session: Session, workload: Key) -> None:
    for found in relabel.marked_sets(session, workload):
        session.client.delete(REPLICA_SETS, found)
