"""Sorts the server's answers: what changes, what is an error, and what needs no more than a note."""

from collections.abc import Mapping, Sequence

import msgspec
from msgspec.structs import replace

from reconciler.kube import refusals
from reconciler.kube.refusers import invalidity, is_refused
from reconciler.model.objects import Key, Live
from reconciler.model.plan import Cure, Prediction
from reconciler.model.record import Entry
from reconciler.model.refusal import Refusal
from reconciler.planning import cures, other_tools, validation
from reconciler.planning.desired import exemptions, proof
from reconciler.planning.desired.exemptions import Exemption
from reconciler.planning.impact.changes import Write
from reconciler.planning.notes import Notes, joined, problem


class Triage(msgspec.Struct, frozen=True):
    changes: Mapping[Key, Write]
    quiet: Sequence[Write]
    """Those that change only who owns fields, and hooks that are due and match already."""
    cures: Mapping[Key, Cure]
    """For each unverified change, what the server needs first."""
    entries: Mapping[Key, Entry]
    """Fresh proofs of objects that need no write."""
    exempt: Mapping[Key, Exemption]
    """Objects that were marked in the cluster by the time of their dry runs."""
    refusals: Mapping[Key, Refusal]
    notes: Notes
    invalid: Mapping[Key, Refusal] = {}
    """What the server's own validation refuses, whether or not the commit may cure that."""


def triage(
    predictions: Sequence[Prediction], named: Mapping[Key, Live | None], context: cures.Context, *, going_back: bool
) -> Triage:
    exempt = exemptions.among((prediction.intent for prediction in predictions), going_back=going_back)
    writes = [Write.of(prediction) for prediction in predictions if prediction.intent.key not in exempt]
    cured = cures.of_writes(writes, context)
    changes, quiet, entries, refused, notes = {}, [], {}, {}, []
    for write in writes:
        key, prediction = write.key, write.prediction
        faults, warnings = validation.faults(write.rules, write.intent.desired.manifest.body(), write.old.body)
        refusal = prediction.refusal if is_refused(prediction) and key not in cured else None
        errors = []
        if refusal and proof.untouched(write.intent):
            warnings.append(f"unchanged, but the server would now refuse it: {refusals.explained(refusal, key)}")
        elif faults:
            errors = faults
        elif refusal:
            errors, refused[key] = [refusals.explained(refusal, key)], refusal
        elif key in cured:
            changes[key] = _unverified(write)
        elif other_tools.undone(write, named):
            warnings.append("rolled back with kubectl rollout undo, and left so until its manifest changes")
        elif write.is_change:
            changes[key] = write
            warnings += [*prediction.warnings, *other_tools.still_writing(write)]
        elif prediction.changes_owners or write.intent.turns:
            quiet.append(write)
        elif entry := _fresh_entry(write):
            entries[key] = entry
        notes.append(_notes(write, errors, warnings))
    invalid = {write.key: why for write in writes if (why := invalidity(write.prediction))}
    return Triage(changes, quiet, cured, entries, exempt, refused, joined(*notes), invalid)


def _unverified(write: Write) -> Write:
    if write.recreated and is_refused(write.prediction):
        return write  # Whatever lifts the refusal, the old object goes, and that is judged before any write.
    return Write.of(replace(write.prediction, action="update" if write.live else "create", unverified=True))


def _fresh_entry(write: Write) -> Entry | None:
    entry = proof.entry_for(write.intent, write.live) if write.live else None
    return entry if entry != write.intent.entry else None


def _notes(write: Write, errors: list[str], warnings: list[str]) -> Notes:
    if write.prediction.uncleaned:
        warnings = [*warnings, "fields that git omits stay, because the server refuses the object without them"]
    warnings, desired = [*warnings, *write.prediction.remaining], write.intent.desired
    return Notes(tuple(problem(desired, error) for error in errors), tuple(problem(desired, one) for one in warnings))
