"""The other objects that a manifest or a message may be about. Any kind can name another, in any field."""

import re
from collections.abc import Iterator
from typing import Any

from reconciler.model import paths
from reconciler.model.objects import Json, Manifest

_ABOUT_ITSELF = {"apiVersion", "kind", "image", "labels", "matchLabels", "selector", "namespace", "status"}
_OWN_ITEMS = {"containers", "initContainers", "volumes", "volumeMounts", "ports", "env"}
"""Lists whose items have names of their own."""
_OWN_LABEL = re.compile(r"(k8s-)?app|name|release|chart|component|(app\.kubernetes\.io|helm\.sh|reconciler)/.*")
_HOST_FIELDS = ("host", "hosts", "hostname", "hostnames", "fqdn")
_NAME = re.compile(r"[\w*](?:[\w.-]*\w)?")


def open_body(manifest: Manifest) -> Json:
    """Return the body without the fields on which a pull request's plan may not depend."""
    body = manifest.body()
    for pattern in (*manifest.masked.secret, *manifest.masked.hidden) if manifest.masked else ():
        for path in list(paths.expand(body, pattern)):
            if paths.get(body, path) is not None:
                paths.put(body, path, "")
    return body


def names_in(body: Json) -> set[str]:
    """Return the values that may be another object's name, as in `web` or `Deployment/web`."""
    metadata = body.get("metadata", {})
    labels = paths.get(metadata, "labels", {})
    pointers = [value for name, value in labels.items() if not _OWN_LABEL.fullmatch(name)]
    rest = {**body, "metadata": [metadata.get("annotations"), metadata.get("ownerReferences"), pointers]}
    return {value.rpartition("/")[2] for _, value in _texts(rest, "")}


def hosts_in(body: Json) -> set[str]:
    return {value for field, value in _texts({**body, "metadata": None}, "") if field in _HOST_FIELDS}


def words_of(message: str) -> set[str]:
    return set(_NAME.findall(message))


def faults_metadata(message: str) -> bool:
    """Return whether the server finds fault with the object's metadata, which no schema governs."""
    return bool(re.search(r"(?<![\w.])metadata\.\w+[^ ]*: ", message))


def _texts(value: Any, field: str) -> Iterator[tuple[str, str]]:
    """Yield each text with the name of its field, leaving out what the object says of itself."""
    if isinstance(value, str):
        yield field, value
    elif isinstance(value, list):
        for item in value:
            yield from _texts(item, field)
    elif isinstance(value, dict):
        for name, item in value.items():
            if name not in _ABOUT_ITSELF and not (name == "name" and field in _OWN_ITEMS):
                yield from _texts(item, name)
