"""Claims and volumes that have been expanded beyond what git says. Only deleting one would make it smaller."""

from reconciler.kube import claims
from reconciler.kube.kinds import CLAIM, VOLUME
from reconciler.model import paths
from reconciler.model.objects import Json, Live
from reconciler.model.units import quantity

_SIZES = {CLAIM: claims.SIZE, VOLUME: "spec.capacity.storage"}


def has_outgrown(live: Live, body: Json) -> bool:
    """Return whether the live object is larger than this manifest asks."""
    path = _SIZES.get(live.key.group_kind)
    return path is not None and 0 < quantity(paths.get(body, path)) < quantity(paths.get(live.body, path))
