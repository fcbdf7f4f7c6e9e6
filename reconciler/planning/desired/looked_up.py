"""Between upgrades, a field that a chart looks up stays as it was applied, though the chart would now say otherwise."""

import glob
from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import Any

from reconciler.kube import fields, ownership
from reconciler.model import paths
from reconciler.model.generated import BLANK, decoded
from reconciler.model.objects import Json, Live
from reconciler.model.paths import Path


def hold(body: Json, live: Live, blind: Json, looked_up: Sequence[Path]) -> None:
    """Give these fields their live values. One that someone has damaged gets the chart's, as the best there is."""
    for path in looked_up:
        stored, default = paths.get(live.body, path), paths.get(blind, path)
        if stored is None and default is None:
            paths.drop(body, path)
        elif stored is not None and (_is_ours(live, path) or _is_instance(stored, default)):
            paths.put(body, path, stored)


def _is_ours(live: Live, path: Path) -> bool:
    writers = {ownership.role(one) for one in live.managers if fields.touches(ownership.tree_of(one), live.body, path)}
    return "us" in writers and "hand" not in writers


def _is_instance(stored: Any, default: Any) -> bool:
    """Return whether an install that found nothing could have written this value, whichever tool ran it."""
    if not (isinstance(stored, str) and isinstance(default, str)):
        return bool(stored == default)
    if BLANK not in default and BLANK in (plain := decoded(default) or ""):
        stored, default = decoded(stored) or "", plain
    return fnmatchcase(stored, "*".join(map(glob.escape, default.split(BLANK))))
