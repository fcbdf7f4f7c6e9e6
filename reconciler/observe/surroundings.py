"""Fetches the lists that planning needs, in few requests."""

from collections import defaultdict
from collections.abc import Set

from reconciler.cluster.client import Client, Query, concurrently
from reconciler.cluster.discovery import Catalog
from reconciler.cluster.transport import ApiError
from reconciler.model.objects import GroupKind, Live
from reconciler.planning.scene import EVERYTHING, Need, Scene

_SELECTORS_PER_NAMESPACE = 10
_NAMESPACES_PER_KIND = 30
_STATELESS = {"metrics.k8s.io", "custom.metrics.k8s.io", "external.metrics.k8s.io"}


def fetch(client: Client, catalog: Catalog, needs: Set[Need]) -> Scene:
    selectors: defaultdict[GroupKind, defaultdict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
    unreadable = []
    for need in needs:
        for group_kind in _kinds(need, catalog):
            selectors[group_kind][need.namespace].add(need.labels)
        if (need.group_kind == EVERYTHING and catalog.unavailable - _STATELESS) or need[0][0] in catalog.unavailable:
            unreadable.append(need)

    def find(need: Need) -> list[Live] | None:
        try:
            return client.find(Query(catalog.preferred[need.group_kind], need.namespace, need.labels))
        except ApiError as error:
            if error.code not in (403, 404, 405):
                raise
            return None if error.code == 403 else []

    found: list[Live] = []
    wide = [Need(kind) for kind, spaces in selectors.items() if len(spaces) > _NAMESPACES_PER_KIND and "" not in spaces]
    for need, listed in zip(wide, concurrently(find, wide), strict=True):
        if listed is not None:
            namespaces = selectors.pop(need.group_kind)
            found += (live for live in listed if live.key.namespace in namespaces)
    narrow = [
        Need(group_kind, namespace, labels)
        for group_kind, namespaces in selectors.items()
        for namespace, wanted in namespaces.items()
        for labels in ([""] if "" in wanted or len(wanted) > _SELECTORS_PER_NAMESPACE else wanted)
    ]
    for need, listed in zip(narrow, concurrently(find, narrow), strict=True):
        found += listed or ()
        unreadable += [need] if listed is None else []
    return Scene(found, unreadable)


def _kinds(need: Need, catalog: Catalog) -> list[GroupKind]:
    if need.group_kind != EVERYTHING:
        return [need.group_kind] if need.group_kind in catalog.preferred else []
    return [
        kind for kind, found in catalog.preferred.items() if found.namespaced and found.listable and kind[1] != "Event"
    ]
