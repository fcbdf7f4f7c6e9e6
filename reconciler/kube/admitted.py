"""What admission changed in a Pod or Job as it was created. Only recreating it could bring back git's value."""

from collections.abc import Iterator
from typing import Any

from reconciler.kube import fields, marks, ownership, workloads
from reconciler.kube.fields import Field
from reconciler.model.objects import Json, Live
from reconciler.model.plan import Intent


def marks_of(intent: Intent, stored: Live) -> tuple[str, ...]:
    """Return a mark for each value in git that the object which we have written holds otherwise."""
    if not _is_fixed(intent):
        return ()
    differing = _differing(stored, intent.desired.manifest.body())
    return tuple(sorted(marks.of((field, wanted, value)) for field, wanted, value in differing))


def keep(intent: Intent, live: Live, body: Json) -> None:
    """Give a body from git those values again, where neither git nor the object has changed since."""
    if intent.entry and intent.entry.marks and intent.entry.marks.admitted and _is_fixed(intent):
        for field, wanted, value in list(_differing(live, body)):
            if marks.of((field, wanted, value)) in intent.entry.marks.admitted:
                fields.set_at(body, field, value)


def _is_fixed(intent: Intent) -> bool:
    """Return whether it is a Pod or a Job, other than a hook's, which is created anew for each run."""
    behaviour = workloads.behaviour(intent.rules)
    return not intent.runs and (behaviour.is_pod or behaviour.runs_once)


def _differing(live: Live, body: Json) -> Iterator[tuple[Field, Any, Any]]:
    for field in fields.leaves(ownership.owned(live.managers, "us")):
        wanted, value = fields.value_at(body, field), fields.value_at(live.body, field)
        if field[0] == "f:spec" and wanted and value and wanted != value:
            yield field, wanted, value
