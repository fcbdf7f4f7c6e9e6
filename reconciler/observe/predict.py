"""The server is the judge: dry runs that say what an apply would store, or why it would not."""

import copy
import re

from msgspec.structs import replace

from reconciler.cluster.apply import apply, with_managers
from reconciler.cluster.client import Client
from reconciler.cluster.resources import PODS
from reconciler.cluster.transport import ApiError
from reconciler.kube import fields, ownership, pod_refusals, redaction
from reconciler.kube.ownership import Reassignment
from reconciler.model import paths
from reconciler.model.objects import Json, Live
from reconciler.model.outcome import HIDDEN
from reconciler.model.paths import Path
from reconciler.model.plan import Intent, Prediction, Removal
from reconciler.model.publishing import WARNS, without_admission_text
from reconciler.model.refusal import Refusal
from reconciler.model.stand_ins import Masked
from reconciler.observe import created_so, dropped, probe
from reconciler.planning import diff
from reconciler.planning.desired.request import ONLY_IF_ABSENT, request, with_metadata
from reconciler.planning.impact.startup.facts import Additions, Denial, Trial, additions_to

_ROUNDS = 6


def predict(client: Client, intent: Intent) -> Prediction:
    """Return the server's answer. An object that changes meanwhile is read again, so the diff is of one moment."""
    for remaining in reversed(range(_ROUNDS)):
        try:
            prediction = _update(client, intent, intent.live) if intent.live else _create(client, intent)
            if prediction:
                return prediction
        except probe.RecreateRefused as refused:
            return replace(_refused(intent, refused.error), action="recreate", after=refused.successor)
        except ApiError as error:
            if error.code != 409 or not remaining:
                return _refused(intent, error)
        intent = _with_live(intent, client.read(intent.resource, intent.key))
    return _refused_as(intent, Refusal(message="it keeps changing while we plan. Try again."))


def predict_elsewhere(client: Client, intent: Intent, namespace: str) -> Prediction:
    """Return the answer for an object whose namespace is yet to be created. Only faults in its manifest count."""
    body = request(intent, None)
    try:
        client.create(intent.resource, with_metadata(body, namespace=namespace), dry_run=True)
    except ApiError as error:
        if error.servers_fault or error.code == 400 or error.invalid:
            return _refused(intent, error)
    return Prediction(intent, "create", body)


def without_definition(intent: Intent) -> Prediction:
    """Return the answer for an object whose CRD is yet to be created."""
    return _refused_as(intent, Refusal("unknown-resource", "its CRD is not applied"))


def check_removal(client: Client, removal: Removal) -> Removal:
    """Return the removal, with the server's refusal if it would refuse."""
    try:
        probe.delete(client, removal.resource, removal.key)
    except ApiError as error:
        message = f"cannot be deleted: {redaction.scrub_for(_text_of(error), removal.rules, removal.live)}"
        return replace(removal, refusal=replace(error.refusal, message=message))
    return removal


def try_pod(client: Client, trial: Trial) -> Denial | Additions | None:
    """Return why the server would not create the pod, or else what it would add to its rules for placement."""
    try:
        created = client.create(PODS, trial.pod, dry_run=True)
    except ApiError as error:
        if error.reason == "AlreadyExists":
            return None
        text = str(error)
        message = _scrub(pod_refusals.without_subject(text), trial.intent)
        if (masked := trial.intent.desired.manifest.masked) and masked.secret:
            message = redaction.without_quotes(message)
        refusal = replace(error.refusal, message=message)
        about_pod = pod_refusals.is_about_pod(error.code, error.refusal, text)
        return Denial(
            refusal, about_pod, error.invalid, pod_refusals.shortfalls(text), pod_refusals.denying_policy(text)
        )
    return additions_to(trial, created.peek())


def _with_live(intent: Intent, now: Live | None) -> Intent:
    if now is None:
        return replace(intent, live=None, adopting=False)
    if intent.live and now.uid == intent.live.uid:
        return replace(intent, live=now)
    return replace(intent, live=now, adopting=not ownership.applied_by(now, intent.app))


def _text_of(error: ApiError) -> str:
    """Return what the server says of the object. Raises an error that is about the server itself."""
    if error.servers_fault:
        raise error
    return f"{error}. Grant that verb: a dry-run needs it too." if error.refusal.cause == "no-right" else str(error)


def _refused(intent: Intent, error: ApiError) -> Prediction:
    text, masked = _text_of(error), intent.desired.manifest.masked
    if masked and _may_be_for_stand_ins(error, masked):
        return Prediction(intent, "update" if intent.live else "create", request(intent, None), unverified=True)
    return _refused_as(intent, replace(error.refusal, message=_scrub(text, intent)))


def _may_be_for_stand_ins(error: ApiError, masked: Masked) -> bool:
    """Return whether the server might accept the object with its true values."""
    if not error.invalid:
        # A quota or a limit range quotes the amounts that it refuses.
        if masked.sealed and error.code == 403 and error.refusal.cause != "no-right" and not error.refusal.denied:
            return True
        is_about_values = error.refusal.denied or error.refusal.cause == "bad-schema" or error.code == 400
        return is_about_values and bool(masked.doubtful)
    exact, doubtful = ([_keys(path) for path in each] for each in (masked.stand_ins, masked.doubtful))
    refused = (_keys_named(cause.get("field", "")) for cause in error.causes)
    return all(keys in exact or any(diff.overlap(keys, other) for other in doubtful) for keys in refused)


def _keys(path: Path) -> Path:
    """Return a path's keys in one case, since the server names some fields as Go does."""
    return tuple(step.casefold() for step in path if isinstance(step, str))


def _keys_named(field: str) -> Path:
    """Return the keys in a field as the server names it, such as `data[tls.crt]` or `spec.ports[0].name`."""
    steps = (inside or plain for inside, plain in re.findall(r"\[([^\]]*)\]|([^.\[]+)", field))
    return _keys(tuple(step for step in steps if not step.isdecimal()))


def _scrub(message: str, intent: Intent) -> str:
    """Return the server's message, fit to show. Hiding just the values that match would confirm a guess at them."""
    if intent.desired.manifest.masked is None:
        return redaction.scrub(message, intent)
    return redaction.scrub_for(without_admission_text(message), intent.rules, None, decrypted=True)


def _refused_as(intent: Intent, refusal: Refusal) -> Prediction:
    return Prediction(intent, "refused", request(intent, None), refusal=refusal)


def _scrubbed(warnings: list[str], intent: Intent) -> tuple[str, ...]:
    if intent.desired.manifest.masked:
        return (f"{WARNS} {HIDDEN}",) if warnings else ()
    return tuple(f"{WARNS} {redaction.scrub(warning, intent)}" for warning in warnings)


def _create(client: Client, intent: Intent) -> Prediction:
    body, warnings = request(intent, None), list[str]()
    # During a hand-over the old object may still be there, on its way out.
    if intent.hand_over:
        probe.create(client, intent, None, body)
        return Prediction(intent, "create", body)
    guarded = with_metadata(body, resourceVersion=ONLY_IF_ABSENT)
    after = apply(client, intent.resource, guarded, None, dry_run=True, warnings=warnings).peek()
    if intent.rules.replicas and paths.get(body, intent.rules.replicas) is None:
        paths.drop(after, intent.rules.replicas)
    return Prediction(intent, "create", after, warnings=_scrubbed(warnings, intent))


def _update(client: Client, intent: Intent, live: Live) -> Prediction | None:
    """Return the answer for an object that exists, or None if it has moved on since it was read."""
    if intent.runs:
        return _run_again(client, intent, live)
    body, warnings = request(intent, live), list[str]()
    sent = _with_live_count(intent, live, body)
    try:
        result = apply(client, intent.resource, sent, live, dry_run=True, warnings=warnings)
    except ApiError as error:
        if not error.invalid:
            raise
        return probe.after_invalid_update(client, intent, live, sent, error)
    if result.version != live.version and _has_moved_on(client, intent, live):
        return None
    if not live.managers:
        # The first apply makes the server list the fields that nobody owned.
        unowned = [entry for entry in result.managers if ownership.role(entry) != "us"]
        live = with_managers(intent.resource, live, unowned)
    moved = ownership.reassign(intent, live, body)
    if dropped.stays_headless(live, body, result.body, moved):
        return probe.recreate(client, intent, live, Refusal(message="a headless Service cannot be given an address"))
    cleaned = _cleaned(client, intent, result, moved)
    if cleaned is None:
        moved = ownership.reassign(intent, live, body, clean=False)
    after = cleaned or result.peek()
    prediction = Prediction(
        intent,
        "update",
        after,
        changes_owners=_changes_owners(intent, live, result, moved, ownership.keeps_count(intent, body)),
        uncleaned=cleaned is None,
        warnings=_scrubbed(warnings, intent),
        remaining=dropped.remaining(client, intent, live, body, after),
    )
    return Prediction(intent, "update", live.peek()) if created_so.is_as_created(client, prediction) else prediction


def _run_again(client: Client, intent: Intent, live: Live) -> Prediction:
    """Return the answer for a hook whose Job or Pod exists."""
    if intent.turns[0].resumes(live):
        return Prediction(intent, "update", live.peek())
    return probe.anew(client, intent, live)


def _with_live_count(intent: Intent, live: Live, body: Json) -> Json:
    """Return the body to dry-run. A real apply lets go of an autoscaled count first, but a dry run would reset it."""
    count = paths.get(live.body, intent.rules.replicas) if ownership.keeps_count(intent, body) else None
    if count is not None:
        body = copy.deepcopy(body)
        paths.put(body, intent.rules.replicas, count)
    return body


def _has_moved_on(client: Client, intent: Intent, live: Live) -> bool:
    now = client.read(intent.resource, intent.key)
    if now is None or not ownership.as_planned(intent, live, now):
        return True
    # A controller's new annotation would be in the dry run's answer alone, and pass for a change of ours.
    return bool(paths.get(now.body, "metadata.annotations") != paths.get(live.body, "metadata.annotations"))


def _cleaned(client: Client, intent: Intent, applied: Live, moved: Reassignment) -> Json | None:
    """Return the object once others' fields have gone too, or None if the server refuses it without them."""
    cleaned = applied.peek()
    if not moved.doomed:
        return cleaned
    fields.remove(cleaned, moved.doomed, moved.protected)
    if cleaned == applied.peek():
        return cleaned
    try:
        return client.replace(intent.resource, cleaned, dry_run=True).peek()
    except ApiError as error:
        if error.code == 409 or error.servers_fault:
            raise
        return None


def _changes_owners(intent: Intent, live: Live, applied: Live, moved: Reassignment, keeps_count: bool) -> bool:
    """Return whether the write is worth making even if it changes no value."""
    count = ownership.count_fields(intent) if keeps_count else set()
    if (ownership.owned(applied.managers, "us") ^ ownership.owned(live.managers, "us")) - count:
        return True
    if moved.managers is None:
        return False
    # Where git names an autoscaled count too, we let go of ours only when there is something else to write.
    count_is_in_git = keeps_count and paths.get(intent.desired.manifest.body(), intent.rules.replicas) is not None
    return bool(moved.doomed) or not count_is_in_git
