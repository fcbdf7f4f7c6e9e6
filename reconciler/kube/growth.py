"""Claims and volumes that have been expanded beyond what git says. Only deleting one would make it smaller."""

from reconciler.kube import claims
from reconciler.kube.kinds import CLAIM, VOLUME
from reconciler.model import paths
from reconciler.model.objects import Json, Live
from reconciler.model.plan import Intent
from reconciler.model.units import quantity

SIZES = {CLAIM: claims.SIZE, VOLUME: "spec.capacity.storage"}


def has_outgrown(live: Live, body: Json) -> bool:
    """Return whether the live object is larger than this manifest asks."""
    path = SIZES.get(live.key.group_kind)
    return path is not None and 0 < quantity(paths.get(body, path)) < quantity(paths.get(live.body, path))


def keep(intent: Intent, live: Live, body: Json) -> None:
    """Give a body from git the larger live size, unless git has lowered its own."""
    if not has_outgrown(live, body):
        return
    path = SIZES[live.key.group_kind]
    if intent.earlier and quantity(paths.get(body, path)) < quantity(paths.get(intent.earlier.body(), path)):
        return
    paths.put(body, path, paths.get(live.body, path))


def note(live: Live, body: Json) -> str:
    path = SIZES[live.key.group_kind]
    return f"size kept at {paths.get(live.body, path)}, to which it was expanded; git says {paths.get(body, path)}"
