"""Fields that git has dropped and an apply leaves as they are."""

from reconciler.cluster.client import Client
from reconciler.kube import fields, ownership
from reconciler.kube.fields import Field
from reconciler.kube.kinds import SERVICE
from reconciler.kube.ownership import Reassignment
from reconciler.model import paths
from reconciler.model.objects import Json, Live
from reconciler.model.plan import Intent
from reconciler.observe import probe

_ADDRESS: Field = ("f:spec", "f:clusterIP")


def stays_headless(live: Live, body: Json, after: Json, moved: Reassignment) -> bool:
    """Return whether git wants an address for a headless Service, which only a new Service gets."""
    if live.key.group_kind != SERVICE or paths.get(after, "spec.clusterIP") != "None":
        return False
    asks_for_none = paths.get(body, "spec.clusterIP") or paths.get(body, "spec.clusterIPs")
    return not asks_for_none and _ADDRESS not in moved.protected


def remaining(client: Client, intent: Intent, live: Live, body: Json, after: Json) -> tuple[str, ...]:
    """Return why dropped fields keep their values, leaving out those whose value is the default anyway."""
    if intent.same_manifest:
        return ()
    ours = ownership.owned(live.managers, "us") - ownership.count_fields(intent)
    dropped = fields.leaves(ours) - fields.present(ours, body)
    same = {one for one in dropped if fields.value_at(after, one) == fields.value_at(live.body, one)}
    staying = {one for one in same if fields.value_at(after, one) not in (None, "", [], {})}
    if not staying:
        return ()
    fresh = probe.as_new(client, intent, body) or {}
    staying = {one for one in staying if fields.value_at(fresh, one) != fields.value_at(after, one)}
    theirs = staying & ownership.owned(live.managers, "controller")
    reasons = {"a controller sets it too": theirs, "the server keeps what it has given": staying - theirs}
    named = {why: ownership.shown(intent, its) for why, its in reasons.items() if its}
    return tuple(f"{its} stays, though git drops it: {why}" for why, its in named.items())
