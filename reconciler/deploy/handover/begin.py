"""From one form of a workload to another, with its pods serving throughout.

The old object is deleted around its pods, and they are relabelled so that the new object adopts them. Its own
controller then rolls them, within its own strategy, and carries on if we are killed. `notes` keeps what would
otherwise be lost between the delete and the create.
"""

from collections.abc import Mapping

from reconciler.cluster.client import Query
from reconciler.cluster.resources import CLAIMS, PODS, REPLICA_SETS
from reconciler.deploy import apply, wait
from reconciler.deploy.handover import evict, notes, overlap, relabel, stand_in
from reconciler.deploy.session import Session
from reconciler.kube import claims, workloads
from reconciler.kube.owner_references import owner_references
from reconciler.model import paths
from reconciler.model.objects import Json, Key, Live
from reconciler.model.plan import Step
from reconciler.model.record import HandOver
from reconciler.planning.desired.request import carry_over, request


def applies(step: Step) -> bool:
    """Return whether the step goes by a hand-over."""
    if not workloads.behaviour(step.intent.rules).adopts:
        return False
    return bool(step.prediction.action == "recreate" or step.intent.hand_over or step.evict or step.overlaps)


def begin(session: Session, step: Step, switches: Mapping[Key, Step]) -> Live:
    """Do everything up to the write of the new form. `switches` are the steps of the Services that it overlaps."""
    intent, behaviour = step.intent, workloads.behaviour(step.intent.rules)
    if intent.live is None:
        assert intent.hand_over
        return create_again(session, step, intent.hand_over, switches)
    live = overlap.end_earlier(session, step, apply.current(session, step, intent.live))
    noted = notes.leave(session, step, live)
    if behaviour.never_rolls and step.evict and workloads.count_of(intent.rules, step.prediction.after) != 0:
        stand_in.start(session, step, noted)
    if step.prediction.action != "recreate":
        if behaviour.rolls_pods:
            relabel.pods(session, step, switches)
        return apply.update(session, step, live, overlap.overrides(step))
    last = _release(session, step, live, noted)
    _prepare_for_adoption(session, step, switches)
    body = request(intent, last, keep_count=True)
    carry_over(intent, last, body)
    return apply.create(session, step, body, overlap.overrides(step))


def create_again(session: Session, step: Step, noted: HandOver, switches: Mapping[Key, Step]) -> Live:
    """Write the new form of a workload that an earlier deploy deleted."""
    notes.resume(session, noted)
    _await_deletion(session, step)
    if applies(step):
        _prepare_for_adoption(session, step, switches)
    return apply.create(session, step, _resumed_body(step, noted), overlap.overrides(step))


def finish(session: Session, step: Step, live: Live) -> Live:
    """Let the old pods go, and clear up. Its Services have switched by now."""
    behaviour = workloads.behaviour(step.intent.rules)
    if overlap.overrides(step):
        live = apply.update(session, step, live, {}, fresh=True)
    if step.evict:
        evict.replace_in_turn(session, step, live)
    if behaviour.never_rolls:
        stand_in.stop(session, step.key)
    if behaviour.rolls_replica_sets:
        relabel.unmark_sets(session, step.key)
    return live


def abandon(session: Session, noted: HandOver) -> None:
    """Delete what a hand-over left behind. Its workload has left git, so nothing will adopt that."""
    for found in relabel.marked_sets(session, noted.key):
        if not found.controller:
            session.client.delete(REPLICA_SETS, found)
    pods = session.client.find(Query(PODS, noted.key.namespace)) if noted.pods else []
    for pod in pods:
        if pod.uid in noted.pods and not pod.controller:
            session.client.delete(PODS, pod)
    if noted.pods:
        notes.clear_pods(session, noted.key)
    notes.clear_autoscalers(session, noted.key)
    session.journal.save_hand_over(noted.key, None)


def _await_deletion(session: Session, step: Step) -> None:
    leaving = session.client.read(step.intent.resource, step.key)
    if leaving and leaving.deleting:
        wait.until_gone(session, step.intent.resource, leaving)


def _resumed_body(step: Step, noted: HandOver) -> Json:
    """Return the new form, with what was noted of an old one that is gone."""
    body = request(step.intent, None)
    if step.replicas is not None:
        paths.put(body, step.intent.rules.replicas, step.replicas)
    if noted.restarted_at:
        paths.put(body, notes.RESTARTED, noted.restarted_at)
    return body


def _release(session: Session, step: Step, live: Live, noted: HandOver) -> Live:
    """Delete the workload but none of what it owns, and return its last state."""
    resource, behaviour = step.intent.resource, workloads.behaviour(step.intent.rules)
    if behaviour.numbered and claims.deleted_with(live.body):
        _disown_claims(session, step, live)
    session.client.delete(resource, live, propagation="Orphan")
    last = wait.until_gone(session, resource, live)
    if behaviour.rolls_replica_sets:
        # A controller that was behind may have made another in the meantime.
        relabel.mark_sets(session, live, noted)
    return last


def _disown_claims(session: Session, step: Step, live: Live) -> None:
    """Free a StatefulSet's claims. The garbage collector would, but data should not rest on its view being current."""
    relabel.patch(session, step.intent.resource, live, {}, spec={claims.RETENTION: {"whenDeleted": "Retain"}})
    for claim in session.client.find(Query(CLAIMS, live.key.namespace)):
        owners = owner_references(claim)
        others = [owner for owner in owners if owner["uid"] != live.uid]
        if others != owners:
            relabel.patch(session, CLAIMS, claim, {"ownerReferences": others})


def _prepare_for_adoption(session: Session, step: Step, switches: Mapping[Key, Step]) -> None:
    behaviour = workloads.behaviour(step.intent.rules)
    if behaviour.rolls_replica_sets:
        relabel.replica_sets(session, step)
    if behaviour.rolls_pods:
        relabel.pods(session, step, switches)
    if behaviour.per_node:
        relabel.forget_generations(session, step)
