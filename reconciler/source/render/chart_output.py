"""Reads what Helm printed as manifests, each with the template that it came from."""

import re
from bisect import bisect_right
from typing import Any

from msgspec.structs import replace

from reconciler.model import paths
from reconciler.model.names import WAVE
from reconciler.model.outcome import Problem
from reconciler.source.parse.manifests import from_bodies
from reconciler.source.parse.parsed import Parsed
from reconciler.source.render.charts import Assembled
from reconciler.source.render.common import output_objects

FOLDER = "chart"
"""Where a chart from the repository is put for Helm."""

HOOK_WAVE = 1_000_000
"""A hook's wave is its weight away from this, so that adding a hook never changes another."""

_SOURCE = re.compile(r"^---\n# Source: (.+)$", re.MULTILINE)


def read(output: str, chart: Assembled, file: str) -> Parsed:
    starts, sources = [0], [""]
    position = 0
    for match in _SOURCE.finditer(output):
        starts.append(starts[-1] + output.count("\n", position, match.start()))
        sources.append(match[1])
        position = match.start()

    def place(line: int) -> tuple[str, int]:
        return origin(sources[bisect_right(starts, line) - 1], chart, file)

    bodies, skipped = [], []
    for body, line in output_objects(output, "helm", lambda line: place(line)[0]):
        if hooks := _unused_hooks(body):
            skipped.append(Problem(f"a Helm {hooks} hook, which is never applied", None, *place(line)))
        else:
            bodies.append((body, *place(line)))
    return replace(from_bodies(bodies), skipped=tuple(skipped))


def origin(source: str, chart: Assembled, file: str) -> tuple[str, int]:
    """Return the template that Helm names, and a line if it holds just one object."""
    path = f"{FOLDER}/{source.partition('/')[2]}"
    if path not in chart.origins:
        return source or file, 0
    before, *others = (b"\n" + chart.files[path]).split(b"\napiVersion:")
    return chart.origins[path], before.count(b"\n") + 1 if len(others) == 1 else 0


def _unused_hooks(body: Any) -> str:
    """Give an install or upgrade hook its wave. For any other hook, return when Helm would run it."""
    annotations = paths.get(body, "metadata.annotations")
    if not isinstance(annotations, dict) or "helm.sh/hook" not in annotations:
        return ""
    events = [event.strip().lower() for event in str(annotations["helm.sh/hook"]).split(",")]
    before, after = ({f"{when}-install", f"{when}-upgrade"}.intersection(events) for when in ("pre", "post"))
    if not (before or after):
        return " and ".join(events)
    written = str(annotations.get("helm.sh/hook-weight", ""))
    weight = int(written) if re.fullmatch(r"[-+]?[0-9]{1,18}", written) else 0
    wave = (-HOOK_WAVE if before else HOOK_WAVE) + max(-HOOK_WAVE // 2, min(weight, HOOK_WAVE // 2))
    body["metadata"] = {**body["metadata"], "annotations": {WAVE: str(wave), **annotations}}
    return ""
