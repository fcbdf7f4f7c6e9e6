"""What can alter or refuse an object whose manifest has not changed: the server, its admission rules and a CRD."""

import secrets
from collections.abc import Collection, Mapping

from reconciler.cluster.client import Query, concurrently
from reconciler.cluster.discovery import Catalog
from reconciler.cluster.reader import Reader
from reconciler.cluster.resources import DEFINITIONS
from reconciler.cluster.transport import ApiError
from reconciler.kube.kinds import definition_key, is_custom
from reconciler.kube.refusers import ADMISSION
from reconciler.model.objects import Key, Live, Resource, canonical, digest
from reconciler.observe.live import if_allowed

_UNKNOWN = secrets.token_hex(8)
"""Stands for what we may not read. A proof made under it holds for this process alone."""


def configuration(reader: Reader, catalog: Catalog) -> str:
    """Return a digest of the server's version and its admission configuration."""
    return digest(canonical([catalog.version, list(map(_editions, lists(reader, catalog)))]))


def lists(reader: Reader, catalog: Catalog) -> list[Mapping[Key, Live] | None]:
    """Return the admission configuration kind by kind, with None for one that we may not list."""
    resources = [resource for (group, _), resource in sorted(catalog.preferred.items()) if group == ADMISSION]
    return concurrently(lambda resource: if_allowed(reader, resource), resources)


def _editions(found: Mapping[Key, Live] | None) -> list[str] | str:
    return _UNKNOWN if found is None else sorted(live.cached(_edition) for live in found.values())


def _edition(live: Live) -> str:
    return f"{live.uid} {live.peek()['metadata'].get('generation')}"


def definitions(
    reader: Reader, resources: Collection[Resource], known: Mapping[Key, Live]
) -> dict[Resource, Live | None]:
    """Return the CRD of each custom resource, or None where we cannot see one."""

    def fetch(resource: Resource) -> Live | None:
        key = definition_key(resource)
        try:
            return known.get(key) or reader.remembering(Query(DEFINITIONS, fields=f"metadata.name={key.name}")).get(key)
        except ApiError as error:
            if error.code != 403:
                raise
            return None

    custom = [resource for resource in resources if is_custom(resource.group)]
    return dict(zip(custom, concurrently(fetch, custom), strict=True))


def digest_for(resource: Resource, configured: str, known: Mapping[Resource, Live | None]) -> str:
    """Return a digest of all that bears on objects of this resource, given the digest of the configuration."""
    schema = ""
    if resource in known:
        definition = known[resource]
        schema = definition.cached(_edition) if definition else _UNKNOWN
    return digest(f"{resource.api_version} {configured} {schema}".encode())[:12]
