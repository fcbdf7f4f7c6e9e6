"""Resizing a bare Pod in place: its dry run, and the write."""

from reconciler.cluster.apply import apply
from reconciler.cluster.client import Client
from reconciler.cluster.transport import ApiError
from reconciler.kube import resizing
from reconciler.kube.kinds import POD
from reconciler.model.names import MANAGER
from reconciler.model.objects import Json, Live
from reconciler.model.plan import Intent, Prediction
from reconciler.planning.desired.request import with_metadata


def predict(client: Client, intent: Intent, live: Live, body: Json) -> Prediction | None:
    """Return an update if the server takes the new sizes through `resize`, and the rest as it is."""
    if live.key.group_kind != POD or not resizing.differ(live.body, resizing.with_sizes_of(live.body, body)):
        return None
    wanted = with_metadata(resizing.as_in_git(live, body), resourceVersion=live.version)
    try:
        resized = client.replace(intent.resource, wanted, subresource=resizing.SUBRESOURCE, dry_run=True).peek()
        rest = apply(client, intent.resource, resizing.with_sizes_of(body, live.body), live, dry_run=True).peek()
    except ApiError as error:
        # Before Kubernetes 1.33 there is no such subresource.
        if error.invalid or error.code == 404 or error.refusal.cause == "no-right":
            return None
        raise
    if not resizing.differ(live.body, resized):
        return None
    return Prediction(intent, "update", resizing.with_sizes_of(rest, resized), changes_owners=True)


def is_due(prediction: Prediction) -> bool:
    live = prediction.intent.live
    if live is None or live.key.group_kind != POD or prediction.action != "update":
        return False
    return resizing.differ(live.body, prediction.after)


def carry_out(client: Client, prediction: Prediction, live: Live) -> Live:
    """Give this version of the pod its predicted sizes, so that the server accepts the apply that follows."""
    resource = prediction.intent.resource
    if resizing.differ(live.body, prediction.after):
        wanted = resizing.with_sizes_of(live.body, prediction.after)
        live = client.replace(resource, wanted, subresource=resizing.SUBRESOURCE)
    # As a second owner, the resize would keep a size that git drops later.
    resizer = (MANAGER, resizing.SUBRESOURCE)
    managers = [entry for entry in live.managers if (entry["manager"], entry.get("subresource")) != resizer]
    if len(managers) == len(live.managers):
        return live
    return client.patch(resource, live.key, {"metadata": {"uid": live.uid, "managedFields": managers}})
