"""Answers a plan's lookups in few requests."""

from collections import defaultdict
from collections.abc import Iterable, Set
from functools import partial

from reconciler.cluster.client import Client, Query, concurrently
from reconciler.cluster.discovery import Catalog
from reconciler.cluster.transport import ApiError
from reconciler.kube.kinds import is_custom
from reconciler.kube.owner_references import owner_references
from reconciler.model.objects import Live, Resource
from reconciler.planning.impact.surroundings import Answers, Lookup

_SELECTORS_PER_NAMESPACE = 10
_NAMESPACES_PER_KIND = 30
_AT_ONCE = 48
"""These lists are small, and a workload needs two. Each further round would cost a round trip."""


def fetch(client: Client, catalog: Catalog, lookups: Set[Lookup]) -> Answers:
    """Return each lookup's objects, or None for one that could not be read. A wider list may answer it."""
    find = partial(_find, client, catalog)
    answers: dict[Lookup, list[Live] | None] = {}
    crowded = _crowded(lookups)
    for everywhere, listed in zip(crowded, concurrently(find, crowded), strict=True):
        if listed is not None:
            answers |= _by_namespace(listed, crowded[everywhere])
    rest = _merged(lookup for lookup in lookups if lookup._replace(labels="") not in answers)
    answers.update(zip(rest, concurrently(find, rest, most=_AT_ONCE), strict=True))
    return answers


def _crowded(lookups: Set[Lookup]) -> dict[Lookup, set[Lookup]]:
    """Return the cluster-wide lists that would each answer for many namespaces, with those namespaces' lists."""
    found = defaultdict(set)
    for lookup in lookups:
        found[lookup._replace(namespace="", labels="")].add(lookup._replace(labels=""))
    return {wide: its for wide, its in found.items() if len(its) > _NAMESPACES_PER_KIND and wide not in its}


def _by_namespace(listed: list[Live], lookups: Set[Lookup]) -> dict[Lookup, list[Live]]:
    inside = defaultdict(list)
    for live in listed:
        inside[live.key.namespace].append(live)
    return {lookup: inside[lookup.namespace] for lookup in lookups}


def _merged(lookups: Iterable[Lookup]) -> list[Lookup]:
    """Return the lookups, with one whole list in place of many selectors."""
    parts = defaultdict(set)
    for lookup in lookups:
        parts[lookup._replace(labels="")].add(lookup)
    merged: list[Lookup] = []
    for whole, its in parts.items():
        merged += [whole] if whole in its or len(its) > _SELECTORS_PER_NAMESPACE else its
    return merged


def _find(client: Client, catalog: Catalog, lookup: Lookup) -> list[Live] | None:
    resource = catalog.preferred.get(lookup.group_kind)
    if resource is None:
        group, _ = lookup.group_kind
        return None if group in catalog.unavailable else []
    try:
        if lookup.name:
            return list(filter(None, [client.get(resource, lookup.namespace, lookup.name)]))
        listed = client.find(Query(resource, lookup.namespace, lookup.labels, metadata_only=lookup.owned_only))
    except ApiError as error:
        if error.code in (404, 405):
            return []
        # A kind that has nothing to do with the app, and whose conversion webhook is down, must not stop its plan.
        if error.code == 403 or lookup.owned_only:
            return None
        raise
    return list(filter(owner_references, listed)) if lookup.owned_only else listed


def labelled(client: Client, catalog: Catalog, labels: str, namespaces: Set[str]) -> list[Live]:
    """Return the objects of every kind with these labels: in the whole cluster, or else in these namespaces."""

    def of_kind(resource: Resource) -> list[Live]:
        found = if_readable(client, Query(resource, "", labels))
        if found is None and resource.namespaced:
            found = [one for name in namespaces for one in if_readable(client, Query(resource, name, labels)) or ()]
        return found or []

    resources = [resource for resource in catalog.preferred.values() if resource.listable]
    return [live for found in concurrently(of_kind, resources) for live in found]


def if_readable(client: Client, query: Query) -> list[Live] | None:
    """Return a list as it is now, or None if we cannot read it. A kind that has just gone has no objects."""
    try:
        return client.find(query)
    except ApiError as error:
        if error.code in (404, 405):
            return []
        # Another's kind, whose conversion webhook is down, must not stop every prune.
        if error.code == 403 or is_custom(query.resource.group):
            return None
        raise
