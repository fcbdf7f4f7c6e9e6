"""What is needed to finish a hand-over, kept in the record and again on the objects that outlive its delete."""

from reconciler.cluster.client import Query, concurrently
from reconciler.cluster.resources import PODS
from reconciler.cluster.transport import ApiError
from reconciler.deploy.handover import relabel
from reconciler.deploy.session import Session
from reconciler.kube import hand_over, ownership, workloads
from reconciler.kube.kinds import AUTOSCALER_KINDS
from reconciler.model import paths
from reconciler.model.names import HAND_OVER_NOTE
from reconciler.model.objects import Json, Key, Live, Resource
from reconciler.model.plan import Step
from reconciler.model.record import Entry, HandOver
from reconciler.observe.lists import if_readable

RESTARTED = ("spec", "template", "metadata", "annotations", ownership.RESTARTED_AT)


def leave(session: Session, step: Step, live: Live) -> HandOver:
    """Note what whoever deploys next would need to finish, even if the app's state is lost by then."""
    intent, behaviour = step.intent, workloads.behaviour(step.intent.rules)
    own_pods = step.pods if behaviour.adopts and not behaviour.rolls_replica_sets else ()
    noted = HandOver(
        step.key,
        live.uid,
        workloads.count_of(intent.rules, live.body),
        paths.get(live.body, RESTARTED, ""),
        tuple(pod.uid for pod in own_pods),
        tuple(pod.uid for pod in step.evict),
    )
    recreates = step.prediction.action == "recreate"
    if recreates:
        session.journal.note_entry(step.key, Entry(intent.resource.api_version, decrypted=intent.decrypted))
    session.journal.save_hand_over(step.key, noted)
    if behaviour.adopts and behaviour.rolls_replica_sets:
        if recreates:
            relabel.mark_sets(session, live, noted)
    elif own_pods:
        concurrently(lambda pod: _patch_if_allowed(session, PODS, pod, hand_over.note_for(noted, pod)), own_pods)
    elif recreates and (scaler := _autoscaler(session, step)):
        _patch_if_allowed(session, *scaler, hand_over.note_for(noted))
    return noted


def resume(session: Session, noted: HandOver) -> None:
    """Put back on record a hand-over that only its objects remember."""
    if not is_open(session, noted.key):
        session.journal.save_hand_over(noted.key, noted)


def is_open(session: Session, key: Key) -> bool:
    return any(noted.key == key for noted in session.record.hand_overs)


def clear(session: Session, step: Step) -> None:
    """Take the notes off the pods and the autoscaler."""
    behaviour = workloads.behaviour(step.intent.rules)
    if behaviour.adopts and behaviour.rolls_replica_sets:
        return
    if behaviour.adopts:
        clear_pods(session, step.key)
    if (scaler := _autoscaler(session, step)) and hand_over.note_of(scaler[1]):
        _patch_if_allowed(session, *scaler, hand_over.UNNOTED)


def clear_pods(session: Session, key: Key) -> None:
    pods = session.client.find(Query(PODS, key.namespace, f"{HAND_OVER_NOTE}={hand_over.label_for(key)}"))
    concurrently(lambda pod: _patch_if_allowed(session, PODS, pod, hand_over.UNNOTED), pods)


def clear_autoscalers(session: Session, key: Key) -> None:
    """Take the note off whichever autoscaler has it, or a later workload of the same name would obey it."""
    for resource in filter(None, map(session.reader.catalog().preferred.get, AUTOSCALER_KINDS)):
        for scaler in if_readable(session.client, Query(resource, key.namespace)) or ():
            if (noted := hand_over.note_of(scaler)) and noted.key == key:
                _patch_if_allowed(session, resource, scaler, hand_over.UNNOTED)


def _autoscaler(session: Session, step: Step) -> tuple[Resource, Live] | None:
    key = step.intent.autoscaler.key if step.intent.autoscaler else None
    resource = session.reader.catalog().preferred.get(key.group_kind) if key else None
    live = session.client.read(resource, key) if key and resource else None
    return (resource, live) if resource and live else None


def _patch_if_allowed(session: Session, resource: Resource, live: Live, metadata: Json) -> None:
    """The record has the same note, so neither our rights nor an admission policy need stop the deploy."""
    try:
        relabel.patch(session, resource, live, metadata)
    except ApiError as error:
        if error.code not in (400, 403, 422):
            raise
