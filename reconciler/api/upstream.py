"""What the apps that one depends on change before it. A plan asks only when the server refuses something."""

import threading
from collections import defaultdict
from collections.abc import Callable, Mapping

from reconciler.api.revision import Revision
from reconciler.model.app import App
from reconciler.model.objects import Key
from reconciler.model.outcome import Outcome


def changes_before(revision: Revision, app: App, outcome_of: Callable[[App], Outcome]) -> Mapping[Key, str]:
    """Return the objects that a sync of the same apps changes on this one's cluster first, each with its app."""
    earlier = (other for other in revision.apps.needed_by(app) if revision.same_cluster(app, other))
    changes = ((change, other) for other in earlier for change in outcome_of(other).changes)
    return {change.key: other.name for change, other in changes if not (change.held and change.action == "delete")}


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
