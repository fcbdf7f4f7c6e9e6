"""The plan for one app: every write and delete judged, gated and put in order."""

from collections.abc import Mapping

import msgspec
from msgspec.structs import replace

from reconciler.kube import redaction
from reconciler.model.objects import Key
from reconciler.model.operation import REVERT, SYNC, Operation
from reconciler.model.outcome import Outcome
from reconciler.model.plan import Plan
from reconciler.model.record import Entry, State
from reconciler.planning import classify, deletions, making_way, ordering, terminating, validation
from reconciler.planning.desired import proof
from reconciler.planning.desired.exemptions import Exemption
from reconciler.planning.desired.found import Found
from reconciler.planning.desired.shortlist import Shortlist
from reconciler.planning.gate.approvals import Granted
from reconciler.planning.hooks import sequence
from reconciler.planning.impact.assess import Assessment, Assessor
from reconciler.planning.impact.changes import Changes
from reconciler.planning.impact.surroundings import Surroundings
from reconciler.planning.notes import Notes, joined
from reconciler.planning.triage import Triage


class Observed(msgspec.Struct, frozen=True):
    """Everything that git and the cluster said, as the phases before returned it."""

    blank: Outcome
    """It names the app and the revision."""
    state: State
    found: Found
    shortlist: Shortlist
    triage: Triage
    changes: Changes
    surroundings: Surroundings
    operation: Operation = SYNC


def make_plan(observed: Observed, granted: Granted) -> Plan:
    """Return the plan that these facts and approvals give. It changes neither."""
    changes, surroundings, triage = observed.changes, observed.surroundings, observed.triage
    ways = making_way.find(changes, triage.cures, surroundings)
    early = {gone.key: key for key, way in ways.items() for gone in way.clears}
    if not observed.operation.prunes:
        changes = replace(changes, removals=[gone for gone in changes.removals if gone.key in early])
    assessor = Assessor(changes, surroundings)
    # A revert only undoes the swap that was approved.
    reverts = observed.operation is REVERT
    deleted = deletions.judge(changes, surroundings, assessor, observed.state, granted, early, swaps_back=reverts)
    deletes = {one.change.key: one for one in deleted.judged}
    judged, steps = [], []
    for key, write in changes.writes.items():
        assessment, cure, way = assessor.of_write(write), triage.cures.get(key), ways.get(key)
        if way:
            assessment = making_way.assessed(assessment, way, changes, surroundings, holds=not reverts)
        verdict = classify.of_write(assessment, cure, changes.rulebook.policy, granted)
        if way and reverts and (way.holders or write.live is None):
            verdict = making_way.swapped_back(verdict)
        first = [deletes[gone.key] for gone in way.clears if gone.key in deletes] if way else []
        judged.append(classify.behind(verdict, first))
        if not verdict.notes.errors:
            steps.append(ordering.step_for(assessment, judged[-1].change, cure, way))
    steps += (ordering.step_for(Assessment(write), None) for write in triage.quiet)
    judged += deleted.judged

    exempt = {**observed.shortlist.exempt, **triage.exempt}
    leaving = terminating.find(changes, observed.found)
    notes = joined(
        observed.shortlist.notes,
        triage.notes,
        *(one.notes for one in judged),
        Notes(warnings=(*deleted.warnings, *validation.lost_targets(changes), *leaving.warnings)),
        _exemption_notes(exempt),
    )
    due, steps = observed.shortlist.due, ordering.steps_in_order(steps, triage.cures, ways)
    turns = sequence.in_order(due, steps)
    listed = sequence.with_runs((one.change for one in judged if not one.notes.errors), turns)
    not_unchanged = {*(one.key for one in listed), *(error.key for error in notes.errors), *leaving.keys, *exempt}
    outcome = replace(
        observed.blank,
        result=classify.result_of(listed, notes.errors),
        changes=listed,
        unchanged=len(changes.desired.keys() - not_unchanged - observed.shortlist.unjudged),
        errors=tuple(sorted(notes.errors, key=lambda error: (error.file, error.line))),
        warnings=notes.warnings,
        kept=notes.kept,
        skipped=notes.skipped,
        unfinished=bool(leaving.keys) or any(map(_waits_for_a_job, judged)),
        off_record=any(proof.off_record(triage.entries, steps, observed.state.inventory)),
    )
    return Plan(
        redaction.without_secret_labels(outcome, changes.desired),
        tuple(step for step in steps if not step.intent.turns),
        tuple(deleted.due),
        _entries(observed, exempt),
        tuple(deleted.mass_deleted),
        changes.desired,
        observed.found.live,
        holds={one.hold.key: one.hold for one in judged if one.hold},
        refusals={**triage.refusals, **{one.key: one.refusal for one in changes.removals if one.refusal}},
        turns=turns,
        round=due.round,
        change_hooks=due.change_hooks,
    )


def _waits_for_a_job(judged: classify.Judged) -> bool:
    return judged.change.held and "running-job" in judged.impact.risks


def _exemption_notes(exempt: Mapping[Key, Exemption]) -> Notes:
    return Notes(
        warnings=tuple(one.note for one in exempt.values() if not one.routine),
        skipped=tuple(one.note for one in exempt.values() if one.routine),
    )


def _entries(observed: Observed, exempt: Mapping[Key, Exemption]) -> dict[Key, Entry | None]:
    marked = {key: exemption.entry for key, exemption in exempt.items() if exemption.entry}
    return {**marked, **observed.triage.entries, **dict.fromkeys(observed.shortlist.forgotten)}
