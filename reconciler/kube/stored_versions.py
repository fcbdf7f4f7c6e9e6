"""The forms that a CRD passes through so that it can drop a version in which instances are stored."""

import copy

from reconciler.model.objects import Json, Resource
from reconciler.model.paths import get, items


def storage_of(definition: Json) -> str:
    return next((str(get(one, "name")) for one in items(definition, "spec.versions") if get(one, "storage")), "")


def dropped(live: Json, wanted: Json) -> tuple[str, ...]:
    """Return the stored versions that the wanted CRD lacks."""
    names = [get(one, "name") for one in items(wanted, "spec.versions")]
    return tuple(name for name in items(live, "status.storedVersions") if name not in names)


def resource_of(definition: Json, version: str) -> Resource:
    spec = definition["spec"]
    names = spec["names"]
    return Resource(f"{spec['group']}/{version}", names["kind"], names["plural"], spec["scope"] == "Namespaced")


def converts(definition: Json) -> bool:
    return bool(get(definition, "spec.conversion.strategy") == "Webhook")


def interim(live: Json, wanted: Json, storage: str) -> Json:
    """Return the wanted CRD with the live one's versions too, and its webhook if the wanted one has none."""
    both = copy.deepcopy(wanted)
    versions = both["spec"]["versions"]
    names = [one["name"] for one in versions]
    versions += (dict(one) for one in live["spec"]["versions"] if one["name"] not in names)
    for one in versions:
        one["storage"] = one["name"] == storage
        one["served"] = one["served"] or one["name"] == storage_of(wanted)
    if converts(live) and not converts(wanted):
        both["spec"]["conversion"] = live["spec"]["conversion"]
    return both
