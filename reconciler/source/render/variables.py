"""`${NAME}` in an app's manifests and values. It is replaced in parsed values, so no variable can add a field."""

import re
from collections.abc import Mapping
from typing import Any

from msgspec.structs import replace

from reconciler.model import paths
from reconciler.model.app import Rendered, Variable, variable_of
from reconciler.model.names import SUBSTITUTE
from reconciler.model.objects import Manifest, canonical
from reconciler.model.outcome import Problem
from reconciler.source import cache, limits
from reconciler.source.config.apps import FILE
from reconciler.source.parse.manifests import from_bodies
from reconciler.source.parse.parsed import Parsed, combine, weight

_REFERENCE = re.compile(r"\$(\$?)\{(?:([A-Za-z_][A-Za-z0-9_]*)(?:(:-|:?=)([^{}]*))?\}|(?=[A-Za-z_]))")
"""Its last branch is the start of a form that only a shell knows."""
_OPT_OUTS = {SUBSTITUTE: "false", "kustomize.toolkit.fluxcd.io/substitute": "disabled"}
_ALL_TEXT = {"metadata", "labels", "annotations", "matchLabels", "matchExpressions", "nodeSelector", "selector"}
_ALL_TEXT |= {"args", "command", "env", "tolerations"}
"""Everything below these keys is text to Kubernetes."""
_TEXT = {"name", "namespace", "image", "tag"}

_results = cache.Recent[tuple[Rendered, Rendered]](128 * limits.MIB)
"""Found by the id of the first, which is held so that its id is not used again."""


class Substitution:
    """Replaces the references in one object or values file, and notes those that have no value."""

    def __init__(self, variables: Mapping[str, Variable], source: bytes = b"") -> None:
        """A reference that stands in quotes in `source` is text."""
        self._variables, self._source = variables, source
        self.missing: set[str] = set()

    def of_values(self, node: Any) -> Any:
        return self._of(node, is_text=False, in_manifest=False)

    def of_manifest(self, body: dict[str, Any]) -> Any:
        is_text = body.get("kind") in ("ConfigMap", "Secret")
        return self._of(body, is_text=is_text, in_manifest=True)

    def _of(self, node: Any, *, is_text: bool, in_manifest: bool) -> Any:
        if isinstance(node, list):
            return [self._of(item, is_text=is_text, in_manifest=in_manifest) for item in node]
        if isinstance(node, dict):
            return {
                self._text(key): self._of(
                    value, is_text=is_text or _is_text(key, value, in_manifest), in_manifest=in_manifest
                )
                for key, value in node.items()
            }
        if not isinstance(node, str):
            return node
        whole = None if is_text else _REFERENCE.fullmatch(node)
        if whole and any(f"{quote}{node}{quote}".encode() in self._source for quote in "\"'"):
            whole = None
        return self._value(whole) if whole else self._text(node)

    def _text(self, text: str) -> str:
        def spelt(reference: re.Match[str]) -> str:
            value = self._value(reference)
            return str(value).lower() if isinstance(value, bool) else str(value)

        return _REFERENCE.sub(spelt, text)

    def _value(self, reference: re.Match[str]) -> Variable:
        escape, name, operator, default = reference.groups()
        if escape:
            return reference[0][1:]
        if name is None:
            self.missing.add("…")
            return ""
        value = self._variables.get(name)
        if operator and (value is None or (value == "" and operator.startswith(":"))):
            return variable_of(default)
        if value is None:
            self.missing.add(name)
        return "" if value is None else value

    def fault(self) -> str:
        if "…" in self.missing:
            return "it holds a ${…} that is neither ${NAME} nor ${NAME:=default}. Write $${ to leave it as it is."
        names = ", ".join(f"${{{one}}}" for one in sorted(self.missing))
        return (
            f"{names} has no value. Set it under variables in {FILE}, give it a default as in ${{NAME:=value}}, "
            "or write $${NAME} to leave it as it is."
        )


def _is_text(key: str, value: Any, in_manifest: bool) -> bool:
    return (in_manifest and key in _ALL_TEXT) or (key in _TEXT and isinstance(value, str))


def substituted(rendered: Rendered, variables: Mapping[str, Variable] | None) -> Rendered:
    """Return the manifests with their variables replaced. With None, the app has none, and `${…}` is ordinary text."""
    if variables is None:
        return rendered
    key = (id(rendered), canonical(variables))
    if known := _results.get(key):
        return known[1]
    result = _substituted(rendered, variables)
    _results.put(key, (rendered, result), 4096 + weight(rendered.manifests) + weight(result.manifests))
    return result


def _substituted(rendered: Rendered, variables: Mapping[str, Variable]) -> Rendered:
    if not any(b"${" in manifest.raw for manifest in rendered.manifests):
        return rendered
    rest = Parsed("", errors=rendered.errors, skipped=rendered.skipped)
    return combine([rest, *(_manifest(manifest, variables) for manifest in rendered.manifests)])


def _manifest(manifest: Manifest, variables: Mapping[str, Variable]) -> Parsed:
    if b"${" not in manifest.raw:
        return Parsed("", (manifest,))
    body, substitution = manifest.body(), Substitution(variables)
    if any(paths.get(body, ("metadata", "annotations", name)) == value for name, value in _OPT_OUTS.items()):
        return Parsed("", (manifest,))
    # A password may look like a reference.
    if manifest.decrypted:
        body |= substitution.of_manifest({"metadata": body["metadata"]})
    else:
        body = substitution.of_manifest(body)
    if substitution.missing:
        cause = substitution.fault()
        return Parsed("", errors=(Problem(cause, None, manifest.file, manifest.line),))
    found = from_bodies([(body, manifest.file, manifest.line)])
    return replace(found, manifests=tuple(one.as_secret_as(manifest) for one in found.manifests))
