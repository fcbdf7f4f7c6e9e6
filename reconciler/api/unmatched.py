"""An `--approve` that names no change, as after a slip in the object's name."""

from collections.abc import Set

from msgspec.structs import replace

from reconciler.model.outcome import Outcome, Problem
from reconciler.model.text import some


def noted(outcome: Outcome, approved: Set[str]) -> Outcome:
    """Return the outcome with a warning for each. It is no error, so that a job which succeeded may be run again."""
    if outcome.errors:
        return outcome
    held = [str(change.key) for change in outcome.changes if change.held]
    hint = f" Held: {some(held)}" if held else ""
    unmatched = sorted(approved - {str(change.key) for change in outcome.changes})
    warnings = (Problem(f"--approve {subject} names no change, so it approves nothing.{hint}") for subject in unmatched)
    return replace(outcome, warnings=(*outcome.warnings, *warnings))
