"""Replacing pods that no controller will replace."""

import logging
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress

from reconciler.cluster.client import Query, path_of
from reconciler.cluster.resources import PODS
from reconciler.cluster.transport import ApiError
from reconciler.deploy import wait
from reconciler.deploy.baseline import Baseline
from reconciler.deploy.session import Failed, Session
from reconciler.kube import selectors, workloads
from reconciler.kube.pods import is_ready, ordinal
from reconciler.model.errors import ClusterError
from reconciler.model.objects import Key, Live
from reconciler.model.paths import get
from reconciler.model.plan import Step

log = logging.getLogger(__name__)


def evict(session: Session, pod: Live) -> None:
    """Evict a pod, waiting for as long as a disruption budget says no."""
    path = path_of(PODS, pod.key.namespace, pod.key.name, "eviction")
    body = {
        "apiVersion": "policy/v1",
        "kind": "Eviction",
        "metadata": {"name": pod.key.name, "namespace": pod.key.namespace},
        "deleteOptions": {"preconditions": {"uid": pod.uid}},
    }
    with wait.watching(session) as progress:
        while True:
            try:
                session.client.request("POST", path, body=body, retry=False)
                return
            except ApiError as error:
                if session.client.outlived(PODS, pod, error):
                    return
                by_budget, may_pass = error.code == 429, error.transient or error.code == 409
                if not may_pass or (progress.exhausted and not by_budget):
                    raise
            except ClusterError:
                if progress.exhausted:
                    raise
            progress.say(lambda: f"waiting for a disruption budget to let {pod.key} go")
            if progress.exhausted:
                raise Failed(progress.give_up(pod.key, "its disruption budget does not allow it to be evicted"))
            progress.changes()


def replace_in_turn(session: Session, step: Step, workload: Live) -> None:
    """Evict the step's pods one at a time, each only once the one before has a ready replacement."""
    numbered = workloads.behaviour(step.intent.rules).numbered
    evicted: list[Live] = []
    await_replacements = _await_namesakes if numbered else _await_count
    if numbered and step.intent.hand_over and step.intent.hand_over.evict:
        # The deploy that was cut off may have evicted one whose replacement is not ready yet.
        _await_count(session, step, workload, evicted)
    # Pods that are not ready serve nobody, and need not wait for their turn.
    for pod in step.evict if numbered else sorted(step.evict, key=is_ready):
        if numbered or is_ready(pod):
            await_replacements(session, step, workload, evicted)
        log.info("%s: replacing %s", step.intent.app, pod.key)
        evict(session, pod)
        evicted.append(pod)
    await_replacements(session, step, workload, evicted)


def _await_namesakes(session: Session, step: Step, workload: Live, evicted: Sequence[Live]) -> None:
    """Wait until a StatefulSet has a ready pod in place of each evicted one that it still wants."""
    old = {pod.key: pod.uid for pod in evicted}

    def is_new(pod: Live) -> bool:
        return pod.key in old and pod.uid != old[pod.key]

    def needed(seen: Mapping[Key, Live]) -> int:
        end = workloads.first_ordinal(workload.body) + _count(step, workload, seen)
        return len([pod for pod in evicted if ordinal(pod) < end])

    _await_pods(session, step, workload, is_new, needed)


def _await_count(session: Session, step: Step, workload: Live, evicted: Sequence[Live]) -> None:
    """Wait until ready new pods, and the old ones that are yet to go, make up the workload's count."""
    old = {pod.uid for pod in step.evict} | set(step.intent.hand_over.evict if step.intent.hand_over else ())
    remaining = old - {pod.uid for pod in evicted}

    def is_new(pod: Live) -> bool:
        return pod.controller == workload.uid and pod.uid not in old

    def needed(seen: Mapping[Key, Live]) -> int:
        its = (pod for pod in seen.values() if pod.controller == workload.uid and not pod.deleting)
        return _count(step, workload, seen) - len([pod for pod in its if pod.uid in remaining])

    _await_pods(session, step, workload, is_new, needed)


def _count(step: Step, workload: Live, seen: Mapping[Key, Live]) -> int:
    """Return the workload's count as last seen, since an autoscaler may move it meanwhile."""
    return workloads.count_of(step.intent.rules, seen.get(step.key, workload).body) or 0


def _await_pods(
    session: Session,
    step: Step,
    workload: Live,
    is_new: Callable[[Live], bool],
    needed: Callable[[Mapping[Key, Live]], int],
) -> None:
    labels = selectors.show(workloads.selector_of(step.intent.rules, workload.body))
    floor = session.baselines.get(step.key, Baseline()).floor(step.intent.rules, workload.body)
    wait.until_pods(session, step.key, labels, is_new, needed, [wait.named(step.intent.resource, step.key)], floor)


def unstick(session: Session, step: Step, workload: Live) -> None:
    """Delete a StatefulSet's outdated pods that never became ready. It waits on them for ever, even once fixed."""
    if all(map(is_ready, step.pods)) or (workloads.is_on_delete(workload.body) and not step.intent.hand_over):
        return
    good = _good_revisions(session, step, workload)
    labels = selectors.show(workload.body["spec"]["selector"])
    for pod in session.client.find(Query(PODS, step.key.namespace, labels)):
        outdated = pod.controller == workload.uid and pod.labels.get("controller-revision-hash") not in good
        if outdated and not is_ready(pod) and ordinal(pod) >= workloads.first_updated(workload.body):
            log.info("%s: deleting %s, which blocks its StatefulSet", step.intent.app, pod.key)
            with suppress(ApiError):
                session.client.delete(PODS, pod)


def _good_revisions(session: Session, step: Step, workload: Live) -> set[str]:
    """Return the new revision, and the current one unless a deploy left that unhealthy or unwatched."""
    generation = get(workload.body, "metadata.generation")

    def seen(now: Live | None) -> bool:
        return now is None or get(now.body, "status.observedGeneration", 0) >= generation

    status = wait.until(session, step.intent.resource, workload, seen, "to see its change").body["status"]
    record = session.record
    if step.key in (*record.failed, *record.unwatched) or step.intent.hand_over or _interrupted(session):
        return {status.get("updateRevision")}
    return {status.get("updateRevision"), status.get("currentRevision")}


def _interrupted(session: Session) -> bool:
    return any(deploy.result in ("interrupted", "superseded") for deploy in session.record.history[:1])
