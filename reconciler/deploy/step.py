"""Carrying out one step of a plan."""

import logging
import time
from collections.abc import Mapping

from reconciler.cluster.resources import CLAIMS, PODS
from reconciler.cluster.transport import ApiError
from reconciler.deploy import apply, borrowers, wait
from reconciler.deploy.handover import begin, evict, notes
from reconciler.deploy.prune import prune
from reconciler.deploy.session import Due, Failed, Lingering, Session
from reconciler.kube import redaction, refusals, selectors, workloads
from reconciler.kube.health.patience import deadline_of
from reconciler.kube.kinds import CLAIM, JOB, STATEFUL_SET
from reconciler.model import paths
from reconciler.model.errors import ClusterError
from reconciler.model.names import HAND_OVER_MANAGER
from reconciler.model.objects import Key, Live
from reconciler.model.plan import Removal, Step
from reconciler.model.record import Entry
from reconciler.planning.desired import proof
from reconciler.planning.desired.request import carry_over, request
from reconciler.planning.notes import problem

log = logging.getLogger(__name__)

_NOTICE_SECONDS = 10
"""How long the server may take to act on a CRD, role or quota that was just applied."""


def perform(session: Session, step: Step, steps: Mapping[Key, Step]) -> None:
    """Make a step's write, waiting out a refusal that an earlier step is about to lift."""
    make_way(session, step, steps)
    if step.cure:
        raise Due(step.key)
    began = time.monotonic()
    while True:
        try:
            live = session.written[step.key] = _write(session, step, steps)
            break
        except ApiError as error:
            patience = session.timeout if refusals.awaits_webhook(error.refusal) else _NOTICE_SECONDS
            if not refusals.may_pass(error.refusal) or time.monotonic() - began > patience:
                raise explained(error, step) from None
        session.check()
        time.sleep(0.2)
    session.reader.wrote(step.intent.resource, live)
    if not begin.applies(step):
        complete(session, step)


def make_way(session: Session, step: Step, steps: Mapping[Key, Step]) -> None:
    """Make the deletes that must come before the step, as late as can be."""
    due = [gone for gone in step.clears if gone.key not in session.cleared]
    if not due:
        return
    if step.follows:
        _await_new_pods(session, step, steps)
    deferred, failed = prune(session, due)
    stayed = {one.key for one in (*deferred, *failed)}
    going = {gone.key for gone in due if gone.key in stayed and _is_going(session, gone)}
    session.cleared.update(gone.key for gone in due if gone.key not in stayed - going)
    if stayed:
        raise (Lingering if going == stayed else Failed)(*deferred, *failed)
    for gone in due:
        wait.until_gone(session, gone.resource, gone.live)


def _is_going(session: Session, gone: Removal) -> bool:
    now = session.client.read(gone.resource, gone.key)
    return now is None or now.deleting


def explained(error: ApiError, step: Step) -> Exception:
    """Return the error to raise for a refused write: `Failed` if the revision may be at fault."""
    refused = problem(step.intent.desired, redaction.scrub(str(error), step.intent))
    if error.code in (409, 410) or error.servers_fault:
        return ClusterError(str(refused))
    return Failed(refused, refusals={step.key: error.refusal})


def complete(session: Session, step: Step) -> None:
    """Do what follows the write. Only then is the object recorded as matching its manifest."""
    live, is_noted = session.written[step.key], notes.is_open(session, step.key) or step.intent.hand_over
    try:
        for growth in step.growths:
            patch = {"spec": {"resources": {"requests": {"storage": growth.size}}}}
            session.client.patch(CLAIMS, growth.claim, patch, manager=HAND_OVER_MANAGER)
        if step.key.group_kind == STATEFUL_SET:
            evict.unstick(session, step, live)
        if begin.applies(step):
            live = session.written[step.key] = begin.finish(session, step, live)
            session.reader.wrote(step.intent.resource, live)
        if is_noted:
            notes.clear(session, step)
    except ApiError as error:
        raise explained(error, step) from None
    session.journal.note_entry(step.key, proof.entry_for(step.intent, live))
    if step.change:
        session.journal.note_made(step.change)
    if is_noted:
        session.journal.save_hand_over(step.key, None)
    if step.change:
        log.debug("%s: %s %s", step.intent.app, step.key, step.change.effect)


def _write(session: Session, step: Step, steps: Mapping[Key, Step]) -> Live:
    intent = step.intent
    if step.follows:
        if bridged := session.written.get(step.key):
            return bridged
        _await_new_pods(session, step, steps)
    if begin.applies(step):
        return begin.begin(session, step, {key: steps[key] for key in step.overlaps if key in steps})
    if intent.live and step.prediction.action == "update":
        return apply.update(session, step, intent.live, {})
    if intent.live is None and intent.hand_over:
        return begin.create_again(session, step, intent.hand_over, {})
    last = _delete(session, step, intent.live) if intent.live else None
    body = request(intent, last, keep_count=True)
    if last:
        carry_over(intent, last, body)
    elif step.replicas is not None:
        paths.put(body, intent.rules.replicas, step.replicas)
    return apply.create(session, step, body, {})


def _delete(session: Session, step: Step, planned: Live) -> Live:
    resource, live = step.intent.resource, apply.current(session, step, planned)
    session.journal.note_entry(step.key, Entry(resource.api_version, decrypted=step.intent.decrypted))
    session.journal.save()
    if _has_count_to_lose(step, live):
        notes.leave(session, step, live)
    # Two runs of one Job must not overlap.
    session.client.delete(resource, live, propagation="Foreground" if step.key.group_kind == JOB else "Background")
    session.taken_down.add(step.key)
    if step.key.group_kind == CLAIM:
        for pod in step.pods:
            session.client.delete(PODS, pod)
    return wait.until_gone(session, resource, live)


def _has_count_to_lose(step: Step, live: Live) -> bool:
    rules = step.intent.rules
    is_gits = not step.intent.autoscaler and workloads.count_of(rules, step.intent.desired.manifest.body()) is not None
    return workloads.count_of(rules, live.body) is not None and not is_gits


def _await_new_pods(session: Session, service: Step, steps: Mapping[Key, Step]) -> None:
    behind = [steps[key] for key in service.follows if key in steps]
    borrowed = borrowers.pods_wanted(session, [step.key for step in behind])

    def needed(seen: Mapping[Key, Live]) -> int:
        return borrowed + sum(_pods_wanted(step, seen[step.key]) for step in behind if step.key in seen)

    labels = selectors.show(service.prediction.after["spec"]["selector"])
    queries = [wait.named(step.intent.resource, step.key) for step in behind]
    deadline = deadline_of(*(step.intent.desired.manifest.body() for step in behind))
    wait.until_pods(session, service.key, labels, lambda _: True, needed, queries, deadline=deadline)


def _pods_wanted(step: Step, workload: Live) -> int:
    if step.intent.rules.replicas:
        return int(paths.get(workload.body, step.intent.rules.replicas, 1))
    # A DaemonSet's status says 0 until its controller has seen it.
    return max(int(paths.get(workload.body, "status.desiredNumberScheduled", 0)), 1)
