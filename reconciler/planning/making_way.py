"""Deletes that come before a write, and not after the deploy, since the write needs what the old object has."""

from collections.abc import Mapping, Sequence

import msgspec
from msgspec.structs import replace

from reconciler.kube import selectors
from reconciler.kube.kinds import SERVICE
from reconciler.kube.pods import MOUNTABLE
from reconciler.model.objects import Key
from reconciler.model.paths import get
from reconciler.model.plan import Cure, Removal
from reconciler.model.text import plural
from reconciler.planning.classify import Judged
from reconciler.planning.impact import crowding, holders, quota_room, succession
from reconciler.planning.impact.assess import Assessment
from reconciler.planning.impact.changes import Changes, Write
from reconciler.planning.impact.impact import NOTHING, Impact, merged, noting, risking
from reconciler.planning.impact.startup.missing import CANNOT_START
from reconciler.planning.impact.surroundings import Surroundings

_REVERSIBLE = frozenset(["outage", "custom-delete", "mass-deletion"])
"""The risks that a revert takes to swap back. What it deletes is no older than the deploy that failed."""


class Way(msgspec.Struct, frozen=True):
    """What must make way for one write."""

    holders: Mapping[Key, str] = {}
    """The objects that are deleted or updated first, each with what it gives up."""
    clears: Sequence[Removal] = ()
    """The deletes among them, and those of the rules that refuse it."""


def find(changes: Changes, cures: Mapping[Key, Cure], surroundings: Surroundings) -> dict[Key, Way]:
    crowded = crowding.find(changes, surroundings)
    quotas = quota_room.find(changes, crowded, surroundings)
    found = {}
    for key, write in changes.writes.items():
        cure, refusal = cures.get(key, Cure()), write.prediction.refusal
        what = quota_room.ROOM if refusal and refusal.cause == "quota-exceeded" else "host or name"
        # A dry run does not notice every address that is taken.
        addresses = holders.of_addresses(write, changes.removals, changes.writes)
        room = quotas.get(key, quota_room.Room())
        held = dict.fromkeys(cure.holders, what) | dict.fromkeys(room.holders, quota_room.ROOM)
        held |= addresses | crowded.get(key, {})
        if first := {*held, *cure.dropped_rules, *room.quotas}:
            found[key] = Way(held, [gone for gone in changes.removals if gone.key in first])
    return found


def assessed(found: Assessment, way: Way, changes: Changes, surroundings: Surroundings, *, holds: bool) -> Assessment:
    """Return a write's assessment with the gap in service that it causes. Without `holds`, that is no risk."""
    deleted = {gone.key for gone in way.clears}
    reasons = [
        f"it needs the {what} of {key}, which is {'deleted' if key in deleted else 'updated'} first. "
        "Neither serves in between"
        for key, what in way.holders.items()
    ]
    errors = tuple(filter(None, (_in_use(gone, surroundings) for gone in way.clears)))
    gap = risking("outage", *reasons) if reasons and holds and not errors else noting(*reasons)
    follows = found.follows or (_new_workloads(found.write, changes) if way.holders else ())
    impact = merged(_without_overlap(found.impact, way), gap, Impact(errors=errors) if errors else NOTHING)
    return replace(found, impact=impact, follows=follows)


def swapped_back(judged: Judged) -> Judged:
    """Return one half of a revert's swap without its hold, unless that guards data. A denial stands."""
    change, impact = judged.change, judged.impact
    if not change.held or impact.errors or not impact.risks <= _REVERSIBLE:
        return judged
    reasons = (*change.reasons[:-1], f"rule {change.rule} does not hold a revert that swaps back")
    return replace(judged, change=replace(change, held=False, rule="", reasons=reasons), hold=None)


def _in_use(gone: Removal, surroundings: Surroundings) -> str | None:
    pods = surroundings.users(gone.key.namespace).needing(gone.key) if gone.key.group_kind in MOUNTABLE else []
    if not pods:
        return None
    return (
        f"the server refuses it while {gone.key} exists, which cannot go first: it is in use by "
        f"{plural(len(pods), 'pod')}. Raise the quota, or remove that in a commit of its own."
    )


def _new_workloads(service: Write, changes: Changes) -> list[Key]:
    """Return the new workloads that a Service selects. The old Service goes on serving until they are ready."""
    selector = get(service.new.body, "spec.selector") if service.key.group_kind == SERVICE else None
    created = (one for one in changes.writes.values() if selector and one.live is None and one.behaviour.serves)
    nearby = (one for one in created if one.key.namespace == service.key.namespace and one.wave <= service.wave)
    return [one.key for one in nearby if selectors.matches(selector, one.new.labels)]


def _without_overlap(impact: Impact, way: Way) -> Impact:
    """Take out what other judges say on the footing that the old object is still there."""
    untrue = {succession.succeeds(gone.key) for gone in way.clears}
    impact = replace(impact, reasons=tuple(reason for reason in impact.reasons if reason not in untrue))
    lifted = [f"exceeded quota: {gone.key.name}," for gone in way.clears if gone.key.group_kind == quota_room.QUOTA]
    lifted += ["exceeded quota"] if quota_room.ROOM in way.holders.values() else []
    warnings = tuple(one for one in impact.warnings if not any(words in one for words in lifted))
    if warnings == impact.warnings or any(CANNOT_START in one for one in warnings):
        return replace(impact, warnings=warnings)
    reasons = tuple(reason for reason in impact.reasons if not reason.startswith(CANNOT_START))
    return replace(impact, warnings=warnings, reasons=reasons, risks=impact.risks - {"cannot-start"})
