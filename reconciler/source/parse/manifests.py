"""Finds the Kubernetes objects in one file, and tells a faulty manifest from YAML that was never meant as one."""

import base64
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

import msgspec

from reconciler.model.objects import Json, Key, Manifest, canonical, digest, group_of
from reconciler.model.outcome import Problem
from reconciler.source import limits
from reconciler.source.errors import FileErrors, file_error
from reconciler.source.parse import hooks
from reconciler.source.parse.documents import Document, decode, documents
from reconciler.source.parse.parsed import CIPHERTEXT, Parsed, lfs_pointer, too_many

_CONFLICT = re.compile(r"^(?:<{7}|>{7})(?: |\r?$)", re.MULTILINE)
_API_VERSION = re.compile(r"(?:[a-z0-9.-]+/)?[A-Za-z0-9][A-Za-z0-9.-]*")
_KIND = re.compile(r"[A-Za-z][A-Za-z0-9-]*")
_UNSAFE_NAME = re.compile(r"[/%\x00-\x1f\x7f]|^\.\.?$")
_SIGNS = ({"apiversion"}, {"kind"}, {"metadata"}, {"spec", "data", "stringdata", "items", "rules", "subjects"})
_TELLING = ("apiVersion", "metadata")
"""The only keys whose values tell a manifest from other data."""
_NO_MANIFEST = "not a Kubernetes manifest"
_BULK_BYTES = 4 * limits.MIB
"""A larger file is first judged by its outline, since building its values takes seconds."""
_TOOL_GROUPS = {"backstage.io", "k3d.io", "kind.x-k8s.io", "kpt.dev", "kustomize.config.k8s.io", "skaffold"}


def text_of(data: bytes, file: str) -> str:
    if problem := lfs_pointer(data, file):
        raise FileErrors(problem)
    try:
        text = decode(data)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise file_error("is not UTF-8 or UTF-16 text. Save it as UTF-8, or decrypt it.", file, line) from None
    if ("<<<<<<<" in text or ">>>>>>>" in text) and (marker := _CONFLICT.search(text)):
        line = text.count("\n", 0, marker.start()) + 1
        raise file_error("holds a merge conflict marker. Finish the merge.", file, line)
    return text


def parse(data: bytes, file: str) -> Parsed:
    if _is_bulk_data(data):
        return Parsed(file, skipped=(Problem(_NO_MANIFEST, file=file),))
    try:
        text = text_of(data, file)
    except FileErrors as error:
        return Parsed(file, errors=error.problems)
    manifests: list[Manifest] = []
    errors: list[Problem] = []
    skipped: list[Problem] = []
    strays: list[int] = []
    for document in documents(text):
        value = document.value
        if document.broken:
            errors += flaws(document, file)
        elif not _resembles_manifest(value):
            if value != {}:
                strays.append(document.line)
        elif _is_encrypted(value):
            return Parsed(file, encrypted=True)
        elif tool := _tool(value):
            skipped.append(Problem(f"configuration for {tool}, not for the cluster", None, file, document.line))
        else:
            found = from_bodies((body, file, line) for body, line in objects_in(document))
            manifests += found.manifests
            errors += [*flaws(document, file), *found.errors]
        if len(manifests) + len(errors) > limits.OBJECTS:
            return Parsed(file, errors=(too_many(file),))
    if manifests:
        cause = "this document has no apiVersion or kind, unlike the others in the file. Add them, or remove the ---."
        errors += [Problem(cause, None, file, line) for line in strays]
    elif not (errors or skipped):
        skipped.append(Problem(_NO_MANIFEST if strays else "holds no objects", file=file))
    return Parsed(file, tuple(manifests), tuple(sorted(errors, key=lambda error: error.line)), tuple(skipped))


def objects_in(document: Document) -> Iterator[tuple[Any, int]]:
    """Yield the document, or the items of a `*List`, each with its line."""
    return _objects(document.value, document.line, document.item_lines)


def from_bodies(bodies: Iterable[tuple[Any, str, int]], *, in_chart: bool = False) -> Parsed:
    """Check values that are meant as manifests, each given with its file and line."""
    manifests: list[Manifest] = []
    errors: list[Problem] = []
    for body, file, line in bodies:
        if isinstance(found := _manifest(body, file, line, in_chart), Manifest):
            manifests.append(found)
        else:
            errors += found
    return Parsed("", tuple(manifests), tuple(errors))


def flaws(document: Document, file: str) -> list[Problem]:
    return [Problem(cause, None, file, line) for line, cause in document.flaws]


def _is_bulk_data(data: bytes) -> bool:
    """Return whether a large file can be told to hold no manifest without building its values."""
    if len(data) < _BULK_BYTES or b"\0" in data:
        return False
    try:
        parts = msgspec.json.decode(data, type=dict[str, msgspec.Raw])
        outline = {key: msgspec.json.decode(part) if key in _TELLING else None for key, part in parts.items()}
    except (ValueError, RecursionError):
        return b"apiVersion" not in data and not (b"kind:" in data and b"metadata:" in data)
    return not _resembles_manifest(outline)


def _resembles_manifest(value: Any) -> bool:
    """Return whether a value was meant as a manifest, erring towards yes: skipping one would prune its object."""
    if isinstance(value, list):
        return any(isinstance(item, dict) and "apiVersion" in item and "kind" in item for item in value)
    if not isinstance(value, dict):
        return isinstance(value, str) and "apiVersion" in value
    if isinstance(value.get("apiVersion"), str) or value.keys() == {"kind"}:
        return True
    keys = {key.lower().strip() for key in value}
    named = isinstance(value.get("metadata"), dict) and "name" in value["metadata"]
    signs = [sign for sign in _SIGNS if keys & sign]
    return named or len(signs) > 1


def _is_encrypted(value: Any) -> bool:
    return isinstance(value, dict) and isinstance(value.get("sops"), dict) and "mac" in value["sops"]


def _tool(value: Any) -> str:
    version = value.get("apiVersion") if isinstance(value, dict) else None
    return group_of(version) if isinstance(version, str) and group_of(version) in _TOOL_GROUPS else ""


def _objects(value: Any, line: int, item_lines: list[int]) -> Iterator[tuple[Any, int]]:
    kind = value.get("kind") if isinstance(value, dict) else None
    is_list = isinstance(kind, str) and kind.endswith("List") and "items" in value
    if not is_list or not isinstance(value["items"], list | None):
        yield value, line
        return
    items = value["items"] or []
    lines = item_lines if len(item_lines) == len(items) else [line] * len(items)
    for item, at in zip(items, lines, strict=True):
        if isinstance(item, dict) and not item.get("kind") and not item.get("apiVersion"):
            item = {**item, "apiVersion": value.get("apiVersion"), "kind": value["kind"].removesuffix("List")}
        yield from _objects(item, at, [])


def _manifest(body: Any, file: str, line: int, in_chart: bool) -> Manifest | list[Problem]:
    if not isinstance(body, dict):
        cause = "a manifest must be a map with apiVersion, kind and metadata. Separate objects with --- lines."
        return [Problem(cause, None, file, line)]
    metadata = body["metadata"] if isinstance(body.get("metadata"), dict) else {}
    names = (body.get("apiVersion"), body.get("kind"), metadata.get("namespace"), metadata.get("name"))
    api_version, kind, namespace, name = (text if isinstance(text, str) else "" for text in names)
    raw = canonical(body)
    hook = None
    if b'/hook":' in raw and isinstance(metadata.get("annotations"), dict):
        hook = hooks.hook_of(body, (group_of(api_version), kind), in_chart=in_chart)
    if hook and hook.generated:
        name = metadata["generateName"]
    named = {**metadata, "name": name} if hook and hook.generated else body.get("metadata")
    causes = [*_type_faults(body), *_metadata_faults(named), *hooks.faults(body)]
    if _holds_ciphertext(body, raw):
        causes.append(
            "holds SOPS ciphertext that was not decrypted. Encrypt the whole file with sops, and commit that."
        )
    if not causes:
        return Manifest(api_version, kind, namespace, name, file, line, raw, digest(raw), hook=hook)
    # Faulty indentation can fold the following lines, values included, into any of these.
    showable = kind and name and not re.search(r"\s", kind + namespace + name)
    key = Key(group_of(api_version), kind, namespace, name) if showable else None
    return [Problem(cause, key, file, line) for cause in causes]


def _type_faults(body: Json) -> Iterator[str]:
    for field, pattern, example in (("apiVersion", _API_VERSION, "apps/v1"), ("kind", _KIND, "Deployment")):
        value = body.get(field)
        if value is None or value == "":
            yield f"{field} is missing. Add it, as in `{field}: {example}`, or move this file out of the app's folder."
        elif not (isinstance(value, str) and pattern.fullmatch(value)):
            yield f"{field} is not valid. Write it as in `{field}: {example}`."


def _metadata_faults(metadata: Any) -> Iterator[str]:
    if not isinstance(metadata, dict | None):
        yield "metadata must be a map. Indent name and namespace under it."
        return
    metadata = metadata or {}
    if metadata.get("name") in (None, ""):
        if metadata.get("generateName"):
            yield "generateName would make a new object on every sync. Give it a metadata.name."
        else:
            yield "metadata.name is missing. Add it."
    for field in ("name", "namespace"):
        if not isinstance(value := metadata.get(field), str | None):
            yield f"metadata.{field} must be a string. Put it in quotes."
        elif value and _UNSAFE_NAME.search(value):
            yield f"metadata.{field} may not be . or .., nor hold /, % or a control character. Rename it."
    for field in ("labels", "annotations"):
        if not isinstance(pairs := metadata.get(field), dict | None):
            yield f"metadata.{field} must be a map. Write each entry as `key: value`, with no dash."
            continue
        for key, value in (pairs or {}).items():
            if type(value) is not str and value is not None:
                yield f"the value of {key[:80]!r} in metadata.{field} must be a string. Put it in quotes."


def _holds_ciphertext(body: Json, raw: bytes) -> bool:
    if body.get("kind") == "Secret" and isinstance(body.get("data"), dict):
        for value in body["data"].values():
            with suppress(ValueError, TypeError):
                raw += base64.b64decode(value)
    return bool(CIPHERTEXT.search(raw))
