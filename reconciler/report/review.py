"""A pull request's plan: what it did not cause is set apart, and what is not the app's is withheld."""

from collections.abc import Sequence

from msgspec.structs import replace

from reconciler.model.objects import Manifest
from reconciler.model.outcome import Change, Outcome, Problem

_FOREIGN = "already exists outside this app and is adopted. Its fields are withheld: `reconciler plan` shows them."


def beyond_its_edits(outcome: Outcome, old: Sequence[Manifest], new: Sequence[Manifest]) -> bool:
    """Return whether some change that is not plain drift is to an object that both revisions hold alike."""
    differing = {m.digest for m in old} ^ {m.digest for m in new}
    edited = {(m.kind, m.name) for m in (*old, *new) if m.digest in differing}
    return any(not change.drift and (change.key.kind, change.key.name) not in edited for change in outcome.changes)


def set_apart(outcome: Outcome, base: Outcome) -> Outcome:
    """Return the outcome with the changes that `base`, the plan without the pull request, also has marked as drift.

    A delete that both hold is no reason to block the merge.
    """
    anyway = {change.key: replace(change, file="", line=0) for change in base.changes}
    changes, warnings = [], list(outcome.warnings)
    for change in outcome.changes:
        if anyway.get(change.key) != replace(change, file="", line=0):
            changes.append(change)
        elif change.held and change.action == "delete":
            warnings.append(Problem("its deletion already awaits approval on the base branch", change.key))
        else:
            changes.append(replace(change, drift=True))
    result = "planned" if outcome.result == "held" and not any(change.held for change in changes) else outcome.result
    return replace(outcome, result=result, changes=tuple(changes), warnings=tuple(warnings))


def without_adopted_fields(outcome: Outcome) -> Outcome:
    """Return the outcome without the fields of objects that are not the app's yet, which its author may not read."""

    def withheld(change: Change) -> Change:
        ruling = [reason for reason in change.reasons if f" by rule {change.rule}" in reason]
        return replace(change, diff=(), reasons=(_FOREIGN, *ruling), call_outs=change.call_outs_if_new)

    return replace(outcome, changes=tuple(withheld(change) if change.adopt else change for change in outcome.changes))
