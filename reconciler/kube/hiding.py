"""A whole object with its secret values hidden. Its other keys stay, so that one can see what it has."""

from collections.abc import Iterable, Sequence
from typing import Any

from reconciler.kube import secret_names
from reconciler.model import paths
from reconciler.model.generated import BLANK, Generated
from reconciler.model.objects import Json, Manifest, group_of
from reconciler.model.outcome import HIDDEN
from reconciler.model.paths import Path
from reconciler.model.policy import KindRules

_IDENTITY = ("apiVersion", "kind", "metadata.name", "metadata.namespace")
_SECRET_OUTLINE = ("apiVersion", "kind", "metadata", "type", "immutable")
_METADATA_OUTLINE = ("name", "generateName", "namespace", "labels", "finalizers", "ownerReferences")


def hide_secrets(body: Json, manifest: Manifest, rules: KindRules, *, decrypted: bool) -> None:
    """Hide what is secret, decrypted or generated in a body that was made from this manifest."""
    is_marked = decrypted or manifest.generated or manifest.secrets or manifest.checksums or manifest.masked
    strays = _beyond_a_secrets_outline(body, manifest)
    if not (is_marked or rules.secret_fields or strays):
        return
    identity = {path: paths.get(body, path) for path in _IDENTITY}
    for value in manifest.generated:
        if paths.get(body, value.path) is not None:
            paths.put(body, value.path, _without_pieces(value))
    fields = [path for pattern in rules.secret_fields for path in paths.expand(body, paths.parse(pattern))]
    if manifest.masked:
        fields += (*manifest.masked.hidden, *manifest.masked.secret)
    hide_at(body, [*fields, *strays])
    if decrypted:
        hidden = secret_names.without_keys(_all_hidden(body, HIDDEN), manifest.secret_names)
        body.clear()
        body.update(hidden)
    elif texts := (*manifest.secrets, *manifest.checksums):
        body.update(without(texts, body))
    for path, name in identity.items():
        if name is not None:
            paths.put(body, path, name)


def _beyond_a_secrets_outline(body: Json, manifest: Manifest) -> list[Path]:
    """Return all but the harmless fields of what is meant as a Secret. A misspelt one has its values anywhere."""
    is_custom = "." in group_of(manifest.api_version)
    if manifest.kind.casefold() not in ("secret", "secrets") or is_custom:
        return []
    inner = [("metadata", name) for name in body.get("metadata", ()) if name not in _METADATA_OUTLINE]
    return [*((name,) for name in body if name not in _SECRET_OUTLINE), *inner]


def hide_blanks(body: Json, blind: Manifest) -> None:
    """Hide the stand-ins that a blind render has for what its chart makes up."""
    for path in blind.volatile:
        value = paths.get(body, path)
        if isinstance(value, str) and BLANK in value:
            paths.put(body, path, value.replace(BLANK, HIDDEN))
        elif value is not None:
            paths.put(body, path, HIDDEN)


def hide_at(body: Json, fields: Iterable[Path], mark: str = HIDDEN) -> None:
    """Put the mark in place of every value in these fields."""
    # All are found first, since the path to one may lead through an item's name that is itself to be hidden.
    found = [(paths.get(body, path[:-1]), path[-1:]) for path in fields]
    for parent, last in found:
        if (value := paths.get(parent, last)) is not None:
            paths.put(parent, last, _all_hidden(value, mark))


def without(secrets: Sequence[str], value: Any) -> Any:
    """Return the value with these texts hidden, wherever in it they are."""
    if isinstance(value, dict):
        return {name: without(secrets, item) for name, item in value.items()}
    if isinstance(value, list):
        return [without(secrets, item) for item in value]
    for secret in secrets if isinstance(value, str) else ():
        value = value.replace(secret, HIDDEN)
    return value


def _all_hidden(value: Any, mark: str) -> Any:
    if isinstance(value, dict):
        return {name: _all_hidden(item, mark) for name, item in value.items()}
    if isinstance(value, list):
        return [_all_hidden(item, mark) for item in value]
    return None if value is None else mark


def _without_pieces(value: Generated) -> str:
    if not value.is_text:
        return HIDDEN
    return "".join(part if isinstance(part, str) else HIDDEN for part in value.parts)
