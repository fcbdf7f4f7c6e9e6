"""Reads what Helm printed as manifests, each with the template that it came from."""

import re
from bisect import bisect_right
from collections.abc import Iterable
from typing import Any

from msgspec.structs import replace

from reconciler.kube.annotations import HELM_EVENTS
from reconciler.model.objects import Manifest
from reconciler.model.outcome import Problem
from reconciler.source.parse.hooks import helm_events
from reconciler.source.parse.manifests import from_bodies
from reconciler.source.parse.parsed import Parsed
from reconciler.source.render.charts import Assembled
from reconciler.source.render.common import output_objects

FOLDER = "chart"
"""Where a chart from the repository is put for Helm."""

_IN_CRDS = re.compile(r"[^/]+/(?:charts/[^/]+/)*crds/")
_SOURCE = re.compile(r"^---\n# Source: (.+)$", re.MULTILINE)


def read(output: str, chart: Assembled, file: str) -> Parsed:
    starts, sources = [0], [""]
    position = 0
    for match in _SOURCE.finditer(output):
        starts.append(starts[-1] + output.count("\n", position, match.start()))
        sources.append(match[1])
        position = match.start()

    def source_at(line: int) -> str:
        return sources[bisect_right(starts, line) - 1]

    def place(line: int) -> tuple[str, int]:
        return origin(source_at(line), chart, file)

    early, bodies, skipped = [], [], []
    for body, line in output_objects(output, "helm", lambda line: place(line)[0]):
        if _IN_CRDS.match(source_at(line)):
            early.append((body, *place(line)))
        elif events := _unused_events(body):
            skipped.append(Problem(f"a Helm {events} hook, which is never applied", None, *place(line)))
        else:
            bodies.append((body, *place(line)))
    definitions, others = from_bodies(early), from_bodies(bodies, in_chart=True)
    manifests = (*_first_of_each(definitions.manifests), *others.manifests)
    return Parsed("", manifests, (*definitions.errors, *others.errors), tuple(skipped))


def origin(source: str, chart: Assembled, file: str) -> tuple[str, int]:
    """Return the template that Helm names, and a line if it holds just one object."""
    path = f"{FOLDER}/{source.partition('/')[2]}"
    if path not in chart.origins:
        return source or file, 0
    before, *others = (b"\n" + chart.files[path]).split(b"\napiVersion:")
    return chart.origins[path], before.count(b"\n") + 1 if len(others) == 1 else 0


def _unused_events(body: Any) -> str:
    """Return when Helm would run a hook that is for no install or upgrade."""
    events = helm_events(body)
    return " and ".join(events) if HELM_EVENTS.keys().isdisjoint(events) else ""


def _first_of_each(definitions: Iterable[Manifest]) -> Iterable[Manifest]:
    """Return the objects of `crds/` folders, once each. Helm passes over one that it has created already."""
    first: dict[tuple[str, ...], Manifest] = {}
    for one in definitions:
        first.setdefault((one.kind, one.namespace, one.name), replace(one, hook=None, in_crds=True))
    return first.values()
