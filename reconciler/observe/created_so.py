"""Objects that differ from a dry run only because admission changes them when they are created, and not afterwards."""

from reconciler.cluster.client import Client
from reconciler.model import paths
from reconciler.model.plan import Prediction
from reconciler.observe import probe
from reconciler.planning import diff
from reconciler.planning.desired import proof
from reconciler.planning.desired.request import request


def is_as_created(client: Client, prediction: Prediction) -> bool:
    """Return whether the update would do nothing but undo that, to an object that nobody has touched."""
    intent = prediction.intent
    if intent.entry is None or not intent.entry.admission or not proof.untouched(intent):
        return False
    if not (differences := diff.predicted(prediction)):
        return False
    body = request(intent, None)
    if intent.entry.admission == intent.admission and all(paths.get(body, one.path) == one.new for one in differences):
        return True
    # The webhook may be gone by now, or the server may have respelt git's values.
    fresh = probe.as_new(client, intent, body)
    return fresh is not None and all(paths.get(fresh, one.path) == one.old for one in differences)
