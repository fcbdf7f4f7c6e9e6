"""A change in plain words: its effect, and the reasons for it."""

from collections import Counter
from collections.abc import Iterator, Sequence

from reconciler.kube import refusers, secret_names
from reconciler.model import paths
from reconciler.model.hook import as_hook
from reconciler.model.outcome import NEW_TEMPLATE, FieldDiff
from reconciler.model.plan import Cure, Intent, Removal
from reconciler.model.text import plural, some
from reconciler.planning.desired import autoscalers
from reconciler.planning.diff import Difference
from reconciler.planning.impact.changes import Write
from reconciler.planning.impact.impact import Fate, Impact, PodVerb

_UNTRIED = "unverified: the policy says that its kind cannot be dry-run, so the server may yet refuse or alter it"
_POD_EFFECTS: dict[PodVerb, str | None] = {
    "roll": "rolls {}",
    "roll-about": "rolls about {}",
    "evict": "evicts {}",
    "stop": "stops {}",
    "stop-then-start": "stops {}, then starts new ones",
    "suspend": "suspended, stops {}",
    "restart": "restarts {} in place",
    "go-with-namespace": None,
}

ADOPT = "adopt"
IS_ADOPTED = "already exists, and is adopted"


def is_drift(intent: Intent) -> bool:
    """Return whether the difference arose in the cluster, and not in git or in a deploy that stopped."""
    return intent.same_manifest and not (intent.hand_over or intent.loses_autoscaler or intent.turns)


def effects(impact: Impact) -> Iterator[str]:
    """Yield what happens to pods, then to data, then to claims that grow."""
    for verb, pods in impact.pods:
        if words := _POD_EFFECTS[verb]:
            yield words.format(plural(pods, "pod"))
    yield from (loss.effect for loss in impact.losses)
    for size, claims in Counter(growth.size for growth in impact.growths).items():
        yield f"expands {plural(claims, 'claim')} to {size}"


def reasons(impact: Impact) -> tuple[str, ...]:
    return *impact.reasons, *(loss.why for loss in impact.losses)


def effect_of_write(write: Write, impact: Impact, fate: Fate) -> str:
    turns = write.intent.turns
    if not turns:
        return _effect(write, impact, fate)
    role = as_hook(turn.event for turn in turns)
    if write.intent.runs:
        return ", ".join([f"runs {role}", *effects(impact)])
    return f"{_effect(write, impact, fate)} {role}"


def _effect(write: Write, impact: Impact, fate: Fate) -> str:
    if write.live is None:
        return ", ".join(["created, and runs" if write.starts_run else "created", *effects(impact)])
    parts = [*effects(impact), *_scaling(write)]
    if write.starts_run and not write.recreated:
        parts.insert(0, "resumed, and runs")
    if write.recreated:
        parts.insert(0, "recreated, pods kept" if fate.pods and not impact.pods_replaced else "recreated")
    if not parts:
        verb = ADOPT if write.intent.adopting else "updated"
        return f"{verb}, no pods affected" if write.rules.stage == "workloads" else verb
    return ", ".join([ADOPT, *parts] if write.intent.adopting else parts)


def _scaling(write: Write) -> list[str]:
    before, after, secret = write.old.replicas, write.new.replicas, write.intent.decrypted
    if write.rescales and None not in (before, after) and not secret:
        return [f"scales {before} → {after}"]
    are_counts = all(isinstance(side, int | None) for found in write.new_counts for side in (found.old, found.new))
    if secret or not are_counts:
        return [f"{found.path[-1]} changes" for found in write.new_counts]
    return list(map(_new_bound, write.new_counts))


def _new_bound(found: Difference) -> str:
    old, new = ("unset" if side is None else side for side in (found.old, found.new))
    return f"{found.path[-1]} {old} → {new}"


def reasons_for_write(write: Write, impact: Impact, shown: Sequence[FieldDiff], cure: Cure | None) -> tuple[str, ...]:
    """Return why the object changes, and then why that has its effect."""
    if write.intent.runs:
        causes = [_earlier_run(write)]
    else:
        causes = [_history(write.intent), _writers(write.intent, shown), _recreation(write), _count(write)]
    if impact.pods_replaced and not is_drift(write.intent):
        causes.append(_template(write))
    if cure:
        causes.append(_awaited(cure))
    found = (*filter(None, causes), *reasons(impact))
    if write.live and not (found or shown or write.intent.turns):
        found = ("its manifest changes",)
    return (*found, _UNTRIED) if write.prediction.untried else found


def reasons_for_removal(removal: Removal, impact: Impact) -> tuple[str, ...]:
    doubts = [] if removal.rules.dry_run else [_UNTRIED]
    if removal.cure:
        doubts.append(f"unverified: the server can judge it only after the change to {removal.cure}")
    return "no longer in git", *reasons(impact), *doubts


def _awaited(cure: Cure) -> str:
    first = cure.keys[0]
    if cure.app:
        event = f"app {cure.app} has changed {first}"
    elif first in cure.holders:
        event = f"{first} has made way"
    else:
        event = f"{first} is {'deleted' if first in cure.dropped_rules else 'applied'}"
    return f"unverified: the server can judge it only once {event}"


def _earlier_run(write: Write) -> str | None:
    if write.live is None:
        return None
    if write.intent.turns[0].resumes(write.live):
        return "a deploy that was cut off has started it, so it is only awaited"
    return "its last run is deleted first"


def _history(intent: Intent) -> str | None:
    if intent.hand_over:
        return "finishes an interrupted hand-over"
    is_missing = intent.live is None and intent.applied_before and not intent.turns
    return "drift: it was deleted from the cluster" if is_missing else None


def _writers(intent: Intent, shown: Sequence[FieldDiff]) -> str | None:
    """Return who else wrote what the change overwrites."""
    if intent.adopting and intent.live:
        is_anothers = intent.live.app not in ("", intent.app)
        return f"adopted from app {intent.live.app}" if is_anothers else IS_ADOPTED
    if managers := sorted({found.manager for found in shown if found.manager}):
        edited = some((found.path for found in shown if found.manager), 3)
        return f"{'drift' if is_drift(intent) else 'overwrites drift'}: {' and '.join(managers)} changed {edited}"
    if is_drift(intent) and shown:
        return f"drift: {some((found.path for found in shown), 3)} changed in the cluster"
    return None


def _recreation(write: Write) -> str | None:
    refusal = write.prediction.refusal
    if not (refusal and write.recreated):
        return None
    why = "a field of it cannot change" if refusers.is_circumstance(refusal) else refusal.message
    return f"the server accepts it only as a new object: {why}"


def _count(write: Write) -> str | None:
    scaler = write.intent.autoscaler
    if scaler is None or write.live is None:
        return None
    if scaler.leaving and write.rescales:
        return f"{scaler.title} no longer scales it, so git's count returns"
    return autoscalers.count_note(write.rules, write.intent.desired, write.live, scaler)


def _template(write: Write) -> str | None:
    if not write.rules.pod_template:
        return None
    root = paths.parse(write.rules.pod_template)
    changed = (found.path[len(root) :] for found in write.differences if found.path[: len(root)] == root)
    secret = secret_names.of_intent(write.intent)
    inside = [secret_names.shown_path(path, secret) for path in changed]
    return f"{NEW_TEMPLATE}: {some(inside, 3)}" if inside else None
