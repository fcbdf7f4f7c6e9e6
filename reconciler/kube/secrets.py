"""What is particular to the bodies of Secrets."""

import re

from reconciler.model import paths
from reconciler.model.generated import BLANK, encode
from reconciler.model.objects import Json
from reconciler.model.paths import Path

CONTENT_HASH = re.compile("-[2456789bcdfghkmt]{10}$")
"""Ends the name of a Secret that Kustomize generates."""
_TOOLS = ("reconciler/", "helm.sh/", "argocd.argoproj.io/", "kustomize.toolkit.fluxcd.io/")


def is_instruction(path: Path) -> bool:
    """Return whether a field is an annotation that says how to deploy its object, which is never secret."""
    return len(path) == 3 and path[:2] == ("metadata", "annotations") and str(path[2]).startswith(_TOOLS)


def fold_string_data(body: Json) -> None:
    """Move a Secret's `stringData` into `data`. The server never stores it, so a key dropped from it would stay."""
    if (body.get("apiVersion"), body.get("kind")) != ("v1", "Secret"):
        return
    plain = body.get("stringData") or {}
    if isinstance(plain, dict) and all(isinstance(value, str | None) for value in plain.values()):
        body.pop("stringData", None)
        for name, value in plain.items():
            paths.put(body, ("data", name), encode(value or "", "base64"))


def with_stand_ins(secret: Json) -> Json:
    """Return a live Secret with the same keys, and nothing of its values. An annotation may repeat them."""
    metadata = {name: value for name, value in secret["metadata"].items() if name != "annotations"}
    return {**secret, "metadata": metadata, "data": dict.fromkeys(secret.get("data") or {}, encode(BLANK, "base64"))}
