"""Quotas and limit ranges that a commit deletes. They go before what they forbid, be that an object or its pods."""

from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from reconciler.kube import mentions, refusals
from reconciler.model.objects import Key
from reconciler.model.plan import Cure, Removal
from reconciler.model.refusal import Refusal
from reconciler.planning.impact.changes import Changes, Write

_RANGE = ("", "LimitRange")
_LIMITS = (("", "ResourceQuota"), _RANGE)


def behind(write: Write, refusal: Refusal, removals: Sequence[Removal]) -> tuple[Key, ...]:
    """Return those that may be behind a refusal. The server names no limit range, and only the first quota."""
    limits = [gone.key for gone in removals if gone.key.group_kind in _LIMITS and gone.refusal is None]
    found = refusals.prerequisites(refusal, write.key, write.intent.resource, limits)
    words = mentions.words_of(refusal.message)
    return tuple(found) if any(key.group_kind == _RANGE or key.name in words for key in found) else ()


def for_pods(changes: Changes, cures: Mapping[Key, Cure]) -> tuple[Changes, Mapping[Key, Cure]]:
    """Give a cure to each workload whose pods one of them refuses, in place of that refusal."""
    facts, found = changes.startup, {}
    for key, denial in facts.denials.items() if facts else ():
        if limits := behind(changes.writes[key], denial.refusal, changes.removals):
            cure = cures.get(key, Cure())
            found[key] = replace(cure, dropped_rules=(*cure.dropped_rules, *limits))
    if facts is None or not found:
        return changes, cures
    denials = {key: denial for key, denial in facts.denials.items() if key not in found}
    return replace(changes, startup=replace(facts, denials=denials)), {**cures, **found}
