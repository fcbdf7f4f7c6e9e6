"""Which objects are provably as we left them, and so need no dry run."""

from collections.abc import Iterable, Iterator, Mapping

from msgspec.structs import replace

from reconciler.kube import additions, admitted, growth, ownership, workloads
from reconciler.model import paths
from reconciler.model.objects import Key, Live
from reconciler.model.outcome import Problem
from reconciler.model.plan import Autoscaler, Desired, Intent, Step
from reconciler.model.policy import KindRules
from reconciler.model.record import HOOK_MARK, Entry, Marks, Record, State
from reconciler.planning.desired import autoscalers
from reconciler.planning.desired.autoscalers import Workload
from reconciler.planning.desired.canaries import Diversions
from reconciler.planning.desired.found import Found
from reconciler.planning.hooks.due import Due
from reconciler.planning.notes import problem
from reconciler.planning.rulebook import Rulebook


def unproved(
    desired: Mapping[Key, Desired],
    found: Found,
    state: State,
    rulebook: Rulebook,
    scalers: Mapping[Workload, Autoscaler],
    diverted: Diversions,
    due: Due,
    *,
    full: bool,
) -> tuple[list[Intent], list[Problem]]:
    """Return an intent for each object that may have changed, and a note for each value that is kept against git."""
    intents, notes, record = [], [], state.record
    hand_overs = {**found.hand_overs, **{hand_over.key: hand_over for hand_over in record.hand_overs}}
    rules_of = {resource: rulebook.rules_of(resource.group_kind) for resource in found.admissions}
    for key, wanted in desired.items():
        rules, live = rules_of[wanted.resource], found.live.get(key)
        scaler = autoscalers.scaler_of(wanted, live, scalers) if rules.replicas else None
        revived = _revived(rules, wanted, scaler, diverted.abandoned[key]) if key in diverted.abandoned else None
        if revived is not None:
            scaler = None
        if live and scaler and (note := autoscalers.count_note(rules, wanted, live, scaler)):
            notes.append(problem(wanted, note))
        hand_over, entry = hand_overs.get(key), state.inventory.get(key)
        if live and live.deleting and hand_over:
            live = None
        ignored = (*rulebook.ignored(key, wanted.manifest, live), *diverted.ignored.get(key, ()))
        admission = found.admissions[wanted.resource]
        intent = Intent(record.app, wanted, rules, live, entry, scaler, ignored, admission, False, hand_over)
        if revived is not None:
            intent = replace(intent, revived=revived)
        if live and entry and entry.superseded and not as_applied(intent):
            intent = replace(intent, overwritten=True)
        if wanted.manifest.hook:
            intent = replace(intent, turns=due.outstanding(key))
        is_proved = not intent.turns and revived is None and _is_proved(intent, record, full)
        if not is_proved:
            intent = replace(intent, adopting=True) if _adopts(intent) else intent
            intents.append(intent)
        if live and (intent.same_manifest or entry is None):
            notes += (problem(wanted, note) for note in _kept(intent, live, is_proved))
    return intents, notes


def _revived(rules: KindRules, wanted: Desired, scaler: Autoscaler | None, of_copy: int) -> int:
    """Return git's count. An autoscaled workload starts with no fewer pods than its copy has."""
    count = workloads.count_of(rules, wanted.manifest.body())
    if scaler and not scaler.leaving:
        return max(of_copy, count or 0, scaler.minimum)
    return 1 if count is None else count


def _kept(intent: Intent, live: Live, is_proved: bool) -> Iterator[str]:
    """Yield what stays although it differs from a manifest that git has not changed."""
    manifest = intent.desired.manifest
    if live.key.group_kind in growth.SIZES and growth.has_outgrown(live, manifest.body()):
        yield growth.note(live, manifest.body())
    if is_proved and not additions.known_of(intent):
        return
    if added := additions.keep(intent, live, manifest.body()):
        yield f"what a controller has added to {ownership.shown(intent, added)} is kept"


def _is_proved(intent: Intent, record: Record, full: bool) -> bool:
    if intent.entry is None or intent.hand_over or not intent.same_manifest:
        return False
    if intent.live is None:
        # A Job runs again only when its manifest changes, or when someone deletes its failed run.
        return workloads.behaviour(intent.rules).runs_once and intent.key not in record.failed
    if full or intent.entry.superseded:
        return False
    return intent.entry.admission == intent.admission and as_applied(intent)


def _adopts(intent: Intent) -> bool:
    """Return whether the object exists and is not the app's. One of ours whose label was removed still is."""
    live, entry = intent.live, intent.entry
    if live is None or ownership.applied_by(live, intent.app):
        return False
    return not (entry and entry.uid == live.uid and not live.app)


def _fingerprint(intent: Intent, live: Live) -> str:
    if intent.scaled_by_another:
        return ownership.fingerprint(live, (paths.parse(intent.rules.replicas), *intent.ignored))
    return ownership.fingerprint(live, intent.ignored)


def as_applied(intent: Intent) -> bool:
    """Return whether nobody has changed the live object since we wrote it."""
    entry, live = intent.entry, intent.live
    return bool(entry and live and entry.uid == live.uid and entry.fingerprint == _fingerprint(intent, live))


def untouched(intent: Intent) -> bool:
    """Return whether neither git nor anyone else has changed the object, so that only the server's rules may have."""
    return intent.same_manifest and as_applied(intent) and not intent.runs


def off_record(
    entries: Mapping[Key, Entry | None], steps: Iterable[Step], inventory: Mapping[Key, Entry]
) -> Iterator[Key]:
    """Yield the objects that match git through a write that the inventory lacks: a person's, or one that it lost."""
    for key, entry in entries.items():
        known = inventory.get(key)
        if entry and (known is None or (known.manifest != entry.manifest and known.fingerprint != entry.fingerprint)):
            yield key
    # These only take their fields back from whoever wrote them.
    quiet = (step.intent for step in steps if step.change is None and step.intent.applied_before)
    yield from (intent.key for intent in quiet if not (intent.same_manifest or as_applied(intent)))


def entry_for(intent: Intent, live: Live) -> Entry:
    """Return the proof for an object that matches its manifest."""
    manifest = intent.desired.manifest
    # While an autoscaler that is leaving still holds the count, git's count has yet to be applied.
    admission = "" if intent.loses_autoscaler else intent.admission
    if manifest.hook:
        admission = HOOK_MARK
    fingerprint = _fingerprint(intent, live)
    api_version = intent.resource.api_version
    marks = Marks(additions.gits_marks(intent, live), additions.marks_of(intent), admitted.marks_of(intent, live))
    return Entry(api_version, live.uid, manifest.digest, fingerprint, admission, manifest.decrypted, marks)
