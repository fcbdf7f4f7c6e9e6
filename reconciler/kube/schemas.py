"""The plainest ways to break a CRD's schema, for when no server has that schema to judge by."""

from collections.abc import Iterator
from typing import Any

from reconciler.model.objects import Json
from reconciler.model.paths import get, items

_TYPES: dict[str, tuple[type, ...]] = {
    "object": (dict,),
    "array": (list,),
    "string": (str,),
    "boolean": (bool,),
    "integer": (int, float),
    "number": (int, float),
}
_OF_EVERY_OBJECT = ("apiVersion", "kind", "metadata")


def of_version(definition: Json, api_version: str) -> Json:
    versions = (one for one in items(definition, "spec.versions") if one.get("name") == api_version.partition("/")[2])
    return dict(get(next(versions, {}), "schema.openAPIV3Schema", {}))


def faults(schema: Json, value: Any, path: str = "") -> Iterator[str]:
    """Yield what the server would be sure to refuse. No value is quoted."""
    if value is None:
        return
    if schema.get("type") in _TYPES and type(value) not in _TYPES[schema["type"]]:
        yield f"{path} must be of type {schema['type']}"
    elif schema.get("enum") and value not in schema["enum"]:
        yield f"{path} is none of the allowed values"
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from faults(schema.get("items") or {}, item, f"{path}[{index}]")
    elif isinstance(value, dict) and schema:
        yield from _of_fields(schema, value, path)


def _of_fields(schema: Json, value: Json, path: str) -> Iterator[str]:
    known, others = schema.get("properties") or {}, schema.get("additionalProperties")
    for name in schema.get("required") or ():
        if name not in value and "default" not in known.get(name, {}):
            yield f"{path}.{name} is required"
    is_whole = not path or schema.get("x-kubernetes-embedded-resource")
    for name, item in value.items():
        if is_whole and name in (*_OF_EVERY_OBJECT, "status"):
            continue
        if name in known:
            yield from faults(known[name], item, f"{path}.{name}")
        elif isinstance(others, dict):
            yield from faults(others, item, f"{path}.*")
        elif item is not None and not (others or schema.get("x-kubernetes-preserve-unknown-fields")):
            yield f"{path}.{name} is not declared"
