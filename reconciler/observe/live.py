"""The live objects that a plan compares with, found with one list for each kind."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Set
from contextlib import suppress

from reconciler.cluster.client import Query, concurrently
from reconciler.cluster.discovery import Catalog
from reconciler.cluster.reader import Reader
from reconciler.cluster.resources import NAMESPACES
from reconciler.cluster.transport import ApiError
from reconciler.kube.kinds import AUTOSCALER_KINDS, CANARY_KINDS, JOB, NAMESPACE
from reconciler.model.errors import ClusterError
from reconciler.model.names import APP_LABEL
from reconciler.model.objects import Key, Live, Resource
from reconciler.model.plan import Desired
from reconciler.model.record import Entry

_FEW = 12
"""Up to this many, asking for objects by name costs less than listing all of their kind."""


def objects(
    reader: Reader,
    app: str,
    served: Mapping[Resource, list[Key]],
    desired: Mapping[Key, Desired],
    inventory: Mapping[Key, Entry],
) -> tuple[dict[Key, Live], set[str]]:
    """Return the objects of these keys that exist, and the namespaces that manifests name and the cluster lacks."""
    found: dict[Key, Live] = {}
    labelled = concurrently(lambda resource: owned(reader, app, resource, served[resource]), served)
    for keys, listed in zip(served.values(), labelled, strict=True):
        found.update((key, listed[key]) for key in keys if key in listed)
    # A Job that we ran may be gone for good. If it is to run again, its dry run finds any namesake.
    missing = [key for key in desired if key not in found and not (key.group_kind == JOB and key in inventory)]
    if not missing:
        return found, set()
    empty = {key.namespace for key in desired} - {key.namespace for key in found} - {""}
    absent = absent_namespaces(reader, empty)
    possible = (key for key in missing if key.namespace not in absent and desired[key].resource in served)
    unlabelled = by_resource({key: desired[key].resource for key in possible})
    for more in concurrently(lambda resource: by_name(reader, resource, unlabelled[resource]), unlabelled):
        found |= more
    # Another app may have created a namespace between the two reads.
    return found, {name for name in absent if Key(*NAMESPACE, "", name) not in found}


def owned(reader: Reader, app: str, resource: Resource, keys: Collection[Key]) -> Mapping[Key, Live]:
    """Return at least the objects of these keys that carry the app's label."""
    namespaces = {key.namespace for key in keys}
    try:
        return reader.across(resource, namespaces, APP_LABEL if reader.shared else f"{APP_LABEL}={app}")
    except ApiError as error:
        if error.code == 404:
            return {}
        raise _explained(error, resource) from error


def _explained(error: ApiError, resource: Resource) -> ClusterError:
    message = f"Cannot read {resource.plural}: {str(error).rstrip('.')}."
    if error.code == 403:
        message += f" Grant get, list, watch, create, patch, update and delete on {resource.plural}."
    return ClusterError(message)


def by_name(reader: Reader, resource: Resource, keys: Collection[Key]) -> dict[Key, Live]:
    """Return those of these objects that exist, whatever their labels."""
    try:
        return {live.key: live for live in _named(reader, resource, set(keys))}
    except ApiError as error:
        raise _explained(error, resource) from error


def if_allowed_by_name(reader: Reader, resource: Resource, keys: Collection[Key]) -> dict[Key, Live] | None:
    """Return those of these objects that exist, or None if we may not look."""
    try:
        return {live.key: live for live in _named(reader, resource, set(keys))}
    except ApiError as error:
        if error.code == 403:
            return None
        raise _explained(error, resource) from error


def _named(reader: Reader, resource: Resource, keys: Set[Key]) -> list[Live]:
    client, namespaces = reader.client, {key.namespace for key in keys}

    def listed(namespace: str) -> list[Live]:
        return [live for page, _ in client.pages(Query(resource, namespace)) for live in page if live.key in keys]

    if len(keys) <= _FEW:
        return list(filter(None, concurrently(lambda key: client.read(resource, key), sorted(keys))))
    if len(namespaces) > _FEW:
        with suppress(ApiError):
            return listed("")
    return [live for found in concurrently(listed, namespaces) for live in found]


def absent_namespaces(reader: Reader, names: Set[str]) -> set[str]:
    """Return those that do not exist. Where we may not look, the dry runs in them will tell."""
    found = _namespaces(reader, names)
    return set() if found is None else set(names) - {key.name for key in found}


def terminating_namespaces(reader: Reader, names: Set[str]) -> set[str]:
    """Return those that are being deleted. Where we may not look, the objects in them show it within seconds."""
    found: Mapping[Key, Live] | None = None
    if len(names) > 1 or (names and reader.shared):
        try:
            found = reader.remembering(Query(NAMESPACES, fields="status.phase=Terminating"))
        except ApiError as error:
            if error.code != 403:
                raise
    if found is None:
        # A Role can grant a get of its own namespace, but never a list.
        found = _namespaces(reader, names) or {}
    return {key.name for key, live in found.items() if live.deleting and key.name in names}


def _namespaces(reader: Reader, names: Set[str]) -> dict[Key, Live] | None:
    return if_allowed_by_name(reader, NAMESPACES, [Key(*NAMESPACE, "", name) for name in names])


def autoscalers(reader: Reader, catalog: Catalog, namespaces: Set[str]) -> tuple[list[Live], bool]:
    """Return the autoscalers in these namespaces, and whether that is all of them."""
    if not namespaces:
        return [], True
    resources = list(filter(None, map(catalog.preferred.get, (*AUTOSCALER_KINDS, *CANARY_KINDS))))
    lists = concurrently(lambda resource: if_allowed(reader, resource, namespaces), resources)
    found = [live for listed in lists if listed for key, live in listed.items() if key.namespace in namespaces]
    # A canary controller that we may not ask about still shows in what it has written.
    unlisted = {resource.group_kind for resource, listed in zip(resources, lists, strict=True) if listed is None}
    return found, unlisted.isdisjoint(AUTOSCALER_KINDS)


def if_allowed(reader: Reader, resource: Resource, namespaces: Collection[str] = ()) -> Mapping[Key, Live] | None:
    """Return at least the objects in these namespaces, or None if we may not list them."""
    try:
        return reader.across(resource, namespaces)
    except ApiError as error:
        if error.code not in (403, 404):
            raise
        return None if error.code == 403 else {}


def resources_of(catalog: Catalog, inventory: Mapping[Key, Entry]) -> dict[Key, Resource]:
    """Return the resource of each object whose kind is still served."""
    found = {
        key: catalog.served.get((entry.api_version, key.kind)) or catalog.preferred.get(key.group_kind)
        for key, entry in inventory.items()
    }
    return {key: resource for key, resource in found.items() if resource}


def scalable_namespaces(grouped: Mapping[Resource, list[Key]]) -> set[str]:
    return {key.namespace for resource, keys in grouped.items() if resource.scalable for key in keys}


def by_resource(resources: Mapping[Key, Resource]) -> dict[Resource, list[Key]]:
    grouped = defaultdict(list)
    for key, resource in resources.items():
        grouped[resource].append(key)
    return grouped
