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
_NOTES = re.compile(r".*\.md|.*/\..*", re.IGNORECASE)


def edition_of(release: str, files: Files, decrypted: Files, objects: str, *, may_render_more: bool) -> Edition:
    """`files` are as git has them, and `objects` is the digest of what they render blind.

    With `may_render_more`, the chart has parts that a blind render does not reach, and these may read any file.
    """
    chart: dict[str, Any] = {}
    others, hidden = {}, {}
    for path, data in files.items():
        if _SETTINGS.fullmatch(path) and not CIPHERTEXT.search(data):
            chart[path] = yaml_input(data, path).first
        elif _SUBSTANCE.fullmatch(path):
            chart[path] = digest(data.replace(b"\r\n", b"\n"))
        else:
            others[path] = digest(data)
            if _SETTINGS.fullmatch(path):
                hidden[path] = digest(decrypted.get(path, data))
    if may_render_more and any(b".Files" in files[path] for path in chart):
        hidden = {path: one for path, one in others.items() if not _NOTES.fullmatch(path)} | hidden
    return Edition(release, *(digest(canonical(one)) for one in ([release, chart], others, [objects, hidden])))
