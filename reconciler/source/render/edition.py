"""Digests a chart and its values, so that an edit to a comment or a README is no upgrade."""

import re
from typing import Any

from reconciler.model.objects import canonical, digest
from reconciler.model.release import Edition
from reconciler.source.parse.parsed import CIPHERTEXT
from reconciler.source.render.common import Files, yaml_input

_CHARTS = r"chart/(?:charts/[^/]+/)*"
_SETTINGS = re.compile(rf"values-[0-9]+\.yaml|{_CHARTS}(?:Chart|values|requirements)\.yaml")
_SUBSTANCE = re.compile(rf"chart\.tgz|{_CHARTS}(?:templates/.+|crds/.+|charts/[^/]+\.tgz)")


def edition_of(files: Files, release: str, namespace: str, objects: str) -> Edition:
    """`files` are as Helm gets them, but still encrypted. `objects` is the digest of what they render."""
    chart: dict[str, Any] = {}
    others = {}
    for path, data in files.items():
        if _SETTINGS.fullmatch(path) and not CIPHERTEXT.search(data):
            chart[path] = yaml_input(data, path).first
        elif _SUBSTANCE.fullmatch(path):
            chart[path] = digest(data.replace(b"\r\n", b"\n"))
        else:
            others[path] = digest(data)
    return Edition(digest(canonical([release, namespace, chart])), digest(canonical(others)), objects)
