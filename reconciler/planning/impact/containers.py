"""Objects that hold others: a namespace its contents, and a CRD its instances."""

from collections.abc import Iterator, Set
from contextlib import suppress
from typing import Any

from reconciler.kube import ownership, stored_versions
from reconciler.kube.health.value import condition_of
from reconciler.kube.kinds import DEFINITION, NAMESPACE, POD, SECRET, defined_kind, is_custom
from reconciler.kube.owner_references import kind_of, owner_references
from reconciler.kube.pods import running
from reconciler.model import expression
from reconciler.model.objects import Json, Key, Live
from reconciler.model.paths import get
from reconciler.model.text import plural, some
from reconciler.planning.impact import owners
from reconciler.planning.impact.changes import Write
from reconciler.planning.impact.impact import NOTHING, Impact, affecting, losing, merged, noting
from reconciler.planning.impact.surroundings import EVERYTHING, Surroundings

_DERIVED = ("Event", "Endpoints", "EndpointSlice")
_UNSEEN = losing("deleted", "deletes whatever is in it", "unknown what it holds: we could not list everything")


def judge(live: Live, surroundings: Surroundings, going: Set[Key]) -> Impact:
    """Return what is still in a namespace or CRD that is deleted, once the objects in `going` are gone."""
    if live.key.group_kind == NAMESPACE:
        return _namespace(live.key.name, surroundings, going)
    if live.key.group_kind == DEFINITION:
        return _definition(live, surroundings, going)
    return NOTHING


def _namespace(name: str, surroundings: Surroundings, going: Set[Key]) -> Impact:
    staying = (live for live in surroundings.of(EVERYTHING, name) if live.key not in going)
    contents = [live for live in staying if _is_content(live, surroundings)]
    if not contents:
        return NOTHING if surroundings.knows(EVERYTHING, name) else _UNSEEN
    lost = [live for live in contents if _may_hold_data(live, surroundings)]
    return merged(_deleting(contents, lost), affecting("go-with-namespace", len(running(surroundings.of(POD, name)))))


def _definition(definition: Live, surroundings: Surroundings, going: Set[Key]) -> Impact:
    kind = defined_kind(definition)
    instances = [live for live in surroundings.of(kind) if live.key not in going and not live.deleting]
    if not instances:
        # With no version served, its instances are still stored.
        is_hidden = kind not in surroundings.kinds.served and _was_established(definition)
        return NOTHING if surroundings.knows(kind) and not is_hidden else _UNSEEN
    return _deleting(instances, instances + owners.data_under(instances, surroundings))


def _was_established(definition: Live) -> bool:
    return condition_of(definition.body, "Established").get("status") == "True"


def _deleting(contents: list[Live], lost: list[Live]) -> Impact:
    why = f"it still holds {some(live.key for live in contents)}"
    return losing("deleted", f"deletes {plural(len(contents), 'object')} in it", why, lost)


def _is_content(live: Live, surroundings: Surroundings) -> bool:
    """Return whether it is more than something that the platform made for the namespace or for another object in it."""
    if surroundings.is_data(live):
        return not live.deleting or bool(surroundings.users(live.key.namespace).needing(live.key))
    if live.deleting or live.key.kind in _DERIVED or _is_automatic(live, surroundings):
        return False
    above = {kind_of(reference) for reference in owner_references(live)}
    return not above or not above <= surroundings.kinds.namespaced


def _is_automatic(live: Live, surroundings: Surroundings) -> bool:
    for condition in surroundings.kinds.automatic.get(live.key.group_kind, ()):
        # One that cannot be evaluated proves nothing.
        with suppress(ValueError):
            if expression.holds(condition, {"object": live.body}):
                return True
    return False


def _may_hold_data(live: Live, surroundings: Surroundings) -> bool:
    return surroundings.is_data(live) or live.key.group_kind == SECRET or is_custom(live.key.group)


def judge_schema(write: Write, surroundings: Surroundings) -> Impact:
    """Return what a CRD's new schema costs. The server prunes from every instance what it no longer declares."""
    if write.live is None or write.key.group_kind != DEFINITION or not write.touches("spec.versions"):
        return NOTHING
    old, new, kind = _served(write.old.body), _served(write.new.body), defined_kind(write.live)
    retired = noting(*(f"clients that use version {name} stop working" for name in old if name not in new))
    if stored := write.prediction.migrates:
        storage = stored_versions.storage_of(write.new.body)
        retired = merged(retired, noting(f"its instances are first migrated from {' and '.join(stored)} to {storage}"))
    if not (stored_versions.converts(write.old.body) or stored_versions.converts(write.new.body)):
        # With no webhook to convert it, an instance of a retired version is read by the storage version's schema.
        storage_version = new.get(stored_versions.storage_of(write.new.body))
        new = dict.fromkeys(old, storage_version) | new if storage_version else new
    dropped = {instance.key: _dropped_from(instance, new) for instance in surroundings.of(kind)}
    for instance in write.prediction.as_stored:
        dropped[instance.key] = dropped.get(instance.key, set()) | _dropped_from(instance, new)
    if fields := sorted(set[str]().union(*dropped.values())):
        instances = [instance for instance in surroundings.of(kind) if dropped[instance.key]]
        effect = f"drops {some(fields, 3)} from its instances"
        return merged(retired, losing("deleted", effect, "the new schema lacks fields that are in use", instances))
    if not surroundings.knows(kind):
        why = "unknown whether instances use fields that the new schema lacks: we may not list them"
        return merged(retired, noting(why))
    return retired


def _served(definition: Json) -> dict[str, Json]:
    return {version["name"]: version for version in get(definition, "spec.versions", ()) if version.get("served")}


def _dropped_from(instance: Live, versions: dict[str, Json]) -> set[str]:
    version = instance.body["apiVersion"].rpartition("/")[2]
    if version not in versions:
        return set()
    content = {name: value for name, value in ownership.content(instance.body).items() if name != "metadata"}
    return set(_undeclared(content, get(versions[version], "schema.openAPIV3Schema", {}), ""))


def _undeclared(value: Any, schema: Json, path: str) -> Iterator[str]:
    """Yield the paths in a value that its schema does not declare."""
    if isinstance(value, list):
        each = schema.get("items") or {"x-kubernetes-preserve-unknown-fields": True}
        for item in value:
            yield from _undeclared(item, each, f"{path}[*]")
    elif isinstance(value, dict) and not schema.get("x-kubernetes-embedded-resource"):
        for name, item in value.items():
            below = get(schema, ("properties", name), schema.get("additionalProperties"))
            if isinstance(below, dict):
                yield from _undeclared(item, below, f"{path}.{name if 'properties' in schema else '*'}")
            elif not below and not schema.get("x-kubernetes-preserve-unknown-fields"):
                yield f"{path}.{name}".lstrip(".")
