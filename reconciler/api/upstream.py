"""What the apps that one depends on change before it. A plan asks only when the server refuses something."""

import threading
from collections import defaultdict
from collections.abc import Callable, Mapping

from msgspec.structs import replace

from reconciler.api.revision import Revision
from reconciler.model.app import App
from reconciler.model.objects import Key
from reconciler.model.outcome import Outcome


def changes_before(revision: Revision, app: App, outcome_of: Callable[[App], Outcome]) -> Mapping[Key, str]:
    """Return the objects that a sync of the same apps changes on this one's cluster first, each with its app."""
    earlier = (other for other in revision.apps.needed_by(app) if revision.same_cluster(app, other))
    changes = ((change, other) for other in earlier for change in outcome_of(other).changes)
    return {change.key: other.name for change, other in changes if not (change.held and change.action == "delete")}


def carried_on(first: Outcome, second: Outcome) -> Outcome:
    """Return one outcome for a sync, and for the one that made the deletes which it had put off."""
    again = {one.key for one in second.changes} | {one.key for one in (*second.warnings, *second.errors) if one.key}
    made = [change for change in first.changes if not change.held and change.key not in again]
    earlier = (warning for warning in first.warnings if warning.key not in again)
    return replace(
        second,
        changes=(*made, *second.changes),
        warnings=tuple(dict.fromkeys((*earlier, *second.warnings))),
        unchanged=first.unchanged,
        applied=first.applied or second.applied,
    )


class Plans:
    """The plans of one revision's apps, each of which is made once."""

    def __init__(self, plan: Callable[[App, "Plans"], Outcome]) -> None:
        self._plan, self._made = plan, dict[str, Outcome]()
        self._lock, self._locks = threading.Lock(), defaultdict[str, threading.Lock](threading.Lock)

    def __call__(self, app: App) -> Outcome:
        with self._lock:
            lock = self._locks[app.name]
        with lock:
            if app.name not in self._made:
                self._made[app.name] = self._plan(app, self)
            return self._made[app.name]
