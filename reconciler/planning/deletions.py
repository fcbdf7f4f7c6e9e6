"""A plan's deletes, which are judged together: one may be harmless only because another goes through."""

from collections.abc import Mapping, Sequence, Set

import msgspec

from reconciler.kube import refusals
from reconciler.model.objects import Key
from reconciler.model.outcome import Problem
from reconciler.model.plan import Removal
from reconciler.model.record import State
from reconciler.model.text import plural
from reconciler.planning import classify, making_way, ordering
from reconciler.planning.classify import Judged
from reconciler.planning.gate.approvals import Granted
from reconciler.planning.impact import moves
from reconciler.planning.impact.assess import Assessor
from reconciler.planning.impact.changes import Changes
from reconciler.planning.impact.impact import NOTHING, Impact, merged, noting, risking
from reconciler.planning.impact.surroundings import Surroundings

_MASS_DELETION = 5


class Deletions(msgspec.Struct, frozen=True):
    judged: Sequence[Judged]
    due: Sequence[Removal]
    """Those that go through, in the order to make them."""
    mass_deleted: Sequence[Key]
    """The held ones that are part of a mass deletion."""
    warnings: Sequence[Problem]


def judge(
    changes: Changes,
    surroundings: Surroundings,
    assessor: Assessor,
    state: State,
    granted: Granted,
    early: Mapping[Key, Key],
    *,
    swaps_back: bool,
) -> Deletions:
    """Judge the deletes. `early` are those that make way for a write, each with that write."""
    mass, ordered = _mass_deleted(changes, state), ordering.removals_in_order(changes.removals)

    def judged(removal: Removal, going: Set[Key]) -> Judged:
        extent = _extent(len(mass), changes, state) if removal.key in mass else NOTHING
        first = noting(f"deleted first, to make way for {early[removal.key]}") if removal.key in early else NOTHING
        impact = merged(first, assessor.of_removal(removal, going), _refusal(removal), extent)
        verdict = classify.of_removal(removal, impact, changes.rulebook.policy, granted)
        return making_way.swapped_back(verdict) if swaps_back else verdict

    found = {one.key: judged(one, frozenset()) for one in ordered if not ordering.is_container(one)}
    waiting = _waiting(found, changes, surroundings)
    found = {key: one for key, one in found.items() if key not in waiting}
    # A namespace or a CRD loses only what is still in it when its turn comes.
    going = {key for one in found.values() for key in _taken_by(one)}
    for container in filter(ordering.is_container, ordered):
        found[container.key] = judged(container, going)
        going |= _taken_by(found[container.key])
    return Deletions(
        list(found.values()),
        [one for one in ordered if one.key in found and found[one.key].goes_through],
        sorted(key for key, one in found.items() if key in mass and one.change.held and not one.notes.errors),
        [Problem(f"no longer in git, and kept until {workload} goes", key) for key, workload in waiting.items()],
    )


def _refusal(removal: Removal) -> Impact:
    if removal.refusal is None or removal.cure:
        return NOTHING
    return Impact(errors=(refusals.explained(removal.refusal, removal.key),))


def _taken_by(judged: Judged) -> set[Key]:
    return set() if judged.change.held else {judged.change.key, *(live.key for live in judged.impact.lost)}


def _waiting(found: Mapping[Key, Judged], changes: Changes, surroundings: Surroundings) -> dict[Key, Key]:
    """Return the deletes that must wait, each with the held workload that they move to another app with."""
    waiting: dict[Key, Key] = {}
    for removal in changes.removals:
        move = moves.to_another_app(removal, changes, surroundings)
        if move and found[removal.key].change.held:
            beside = moves.companions(removal.key, move, changes)
            waiting |= {key: removal.key for key in beside if not found[key].change.held}
    return waiting


def _mass_deleted(changes: Changes, state: State) -> set[Key]:
    """Return the deletes that are most of the app, or were when an earlier sync held them."""
    keys = {removal.key for removal in changes.removals}
    if not keys or not changes.desired:
        return keys
    standing = state.standing
    counted = keys & standing.keys()
    is_most = len(counted) > _MASS_DELETION and 2 * len(counted) > len(standing)
    return counted if is_most else keys.intersection(state.record.doubted)


def _extent(count: int, changes: Changes, state: State) -> Impact:
    if not changes.desired:
        return risking("mass-deletion", "the source has no objects at all")
    return risking("mass-deletion", f"{count} of the app's {plural(len(state.standing), 'object')} would go")
