"""Secret values that have become names inside an object: a map's key, or what tells a list's item from the others."""

import re
from collections.abc import Container, Iterator, Set
from typing import Any

from msgspec.structs import replace

from reconciler.model import paths
from reconciler.model.objects import Manifest
from reconciler.model.outcome import HIDDEN
from reconciler.model.paths import ITEM_KEYS, Item, Path
from reconciler.model.plan import Intent

_OUTLINE = ("apiVersion", "kind", "metadata", "name", "namespace", "labels", "annotations", "spec", "data", "type")


def names_in(value: Any) -> Iterator[str]:
    """Yield every name that a path into this value can hold."""
    if isinstance(value, dict):
        yield from value
        for item in value.values():
            yield from names_in(item)
    elif isinstance(value, list):
        for item in value:
            if isinstance(item, dict):
                yield from (str(item[key]) for key in ITEM_KEYS if key in item)
            yield from names_in(item)


def words_in(data: bytes) -> set[str]:
    """Return all that a file may spell out as a name. This serves where no render without secrets can be had."""
    text = data.decode(errors="replace")
    return {*re.findall(r"[\w./-]+", text), *re.findall(r"\w+", text)}


def as_decrypted(manifest: Manifest, clear: Container[str]) -> Manifest:
    """Return a manifest marked as holding plaintext. Each of its names is secret, unless it is `clear`."""
    made = {name for name in names_in(manifest.body()) if name not in clear and name not in _OUTLINE}
    return replace(manifest, decrypted=True, secret_names=frozenset(made) | manifest.secret_names)


def of_intent(intent: Intent) -> Set[str]:
    """Return the secret names of the manifest, and of the live object that an earlier one made."""
    manifest = intent.desired.manifest
    if intent.live is None or not intent.decrypted or intent.same_manifest:
        return manifest.secret_names
    if intent.earlier and intent.last_wrote(intent.earlier):
        return manifest.secret_names | intent.earlier.secret_names
    known = {*names_in(manifest.body()), *_OUTLINE}
    if intent.earlier:
        known |= set(names_in(intent.earlier.body())) - intent.earlier.secret_names
    elif not manifest.secret_names and not (intent.entry and intent.entry.decrypted):
        return frozenset()
    # What made the live object cannot be read, so any name that only it has may be secret.
    return manifest.secret_names | (set(names_in(intent.live.body)) - known)


def shown_path(path: Path, secret: Container[str]) -> str:
    """Return a path as reports write it, with these names hidden."""

    def shown(step: str | int | Item) -> str | int | Item:
        if isinstance(step, Item):
            return Item(step.field, HIDDEN) if step.value in secret else step
        return HIDDEN if isinstance(step, str) and step in secret else step

    return paths.show(tuple(map(shown, path)))


def without_keys(value: Any, secret: Container[str]) -> Any:
    """Return the value with these keys hidden. They come last in their map, since their order would tell of them."""
    if isinstance(value, list):
        return [without_keys(item, secret) for item in value]
    if not isinstance(value, dict):
        return value
    shown = {name: without_keys(item, secret) for name, item in value.items() if name not in secret}
    for number, name in enumerate((name for name in value if name in secret), 1):
        shown[HIDDEN if number == 1 else f"{HIDDEN} {number}"] = without_keys(value[name], secret)
    return shown
