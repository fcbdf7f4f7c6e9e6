"""Objects that differ from a dry run only because admission changes them when they are created, and not afterwards."""

from collections.abc import Sequence

from reconciler.cluster.client import Client
from reconciler.kube import fields, ownership
from reconciler.model import paths
from reconciler.model.objects import Live
from reconciler.model.plan import Prediction
from reconciler.observe import probe
from reconciler.planning import diff
from reconciler.planning.desired import proof
from reconciler.planning.desired.request import request


def is_as_created(client: Client, prediction: Prediction) -> bool:
    """Return whether the update would do nothing but undo that, in fields that nobody has touched."""
    intent, live = prediction.intent, prediction.intent.live
    if not (live and intent.entry and intent.entry.admission and intent.same_manifest and intent.entry.uid == live.uid):
        return False
    differences = diff.predicted(prediction)
    is_untouched = proof.untouched(intent)
    if not differences or not (is_untouched or _are_ours(differences, live)):
        return False
    body = request(intent, None)
    is_on_record = is_untouched and intent.entry.admission == intent.admission
    if is_on_record and all(paths.get(body, one.path) == one.new for one in differences):
        return True
    # The webhook may be gone by now, or the server may have respelt git's values. A value that is ours may also be
    # from a write that the inventory never learnt of.
    fresh = probe.as_new(client, intent, body)
    return fresh is not None and all(paths.get(fresh, one.path) == one.old for one in differences)


def _are_ours(differences: Sequence[diff.Difference], live: Live) -> bool:
    """Return whether we alone own each of these values, so that no other writer can have changed one."""
    trees = [(ownership.role(entry), ownership.tree_of(entry)) for entry in live.managers]
    owners = ({role for role, tree in trees if fields.touches(tree, live.body, one.path)} for one in differences)
    return all(one.old is not None for one in differences) and all(roles == {"us"} for roles in owners)
