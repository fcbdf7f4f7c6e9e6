"""What the garbage collector deletes with a pruned object, and an operator must finalize."""

from collections.abc import Callable, Iterable, Set

from reconciler.cluster.reader import Reader
from reconciler.kube import finalizers
from reconciler.kube.kinds import DEFINITION, NAMESPACE, POD, POD_OWNERS, SERVICE, is_custom
from reconciler.kube.owner_references import owner_references
from reconciler.kube.pods import MOUNTABLE
from reconciler.model.objects import Live
from reconciler.model.plan import Removal
from reconciler.model.policy import KindRules
from reconciler.observe import lists
from reconciler.planning.impact.surroundings import Lookup

_OFTEN_OWNED = {POD, *POD_OWNERS, *MOUNTABLE, SERVICE, NAMESPACE, ("networking.k8s.io", "Ingress")}
"""The built-in kinds that are looked through, besides every custom one."""


class Dependents:
    """The owned objects around those that a prune deletes. Kinds that we may not list are not asked."""

    def __init__(self, reader: Reader) -> None:
        self._reader, self._asked = reader, set[Lookup]()
        self._owned: dict[str, tuple[Live, set[str]]] = {}
        """By UID, each with its owners' UIDs."""

    def look_under(self, owners: Iterable[Live]) -> None:
        """Read what these may own. Of the built-in kinds, only those in a namespace are taken to own anything."""
        homes = {one.key.namespace for one in owners if one.key.namespace or is_custom(one.key.group)}
        if not homes:
            return
        catalog = self._reader.catalog()
        wanted = {
            Lookup(kind, home, owned_only=True)
            for kind, resource in catalog.preferred.items()
            if resource.listable and kind != DEFINITION and (is_custom(resource.group) or kind in _OFTEN_OWNED)
            for home in homes
            if resource.namespaced or not home
        }
        for found in lists.fetch(self._reader.client, catalog, wanted - self._asked).values():
            self._owned |= {one.uid: (one, {ref["uid"] for ref in owner_references(one)}) for one in found or ()}
        self._asked |= wanted

    def needs_operator(self, live: Live) -> bool:
        """Return whether it has an operator's finalizer, or something that it owns has."""
        if finalizers.of_operators(live):
            return True
        return bool(self._below({live.uid}, lambda owners, going: not owners.isdisjoint(going)))

    def going_with(self, deleted: Set[str]) -> list[Removal]:
        """Return those with an operator's finalizer that have no owner left once these UIDs are gone."""
        preferred = self._reader.catalog().preferred
        return [
            Removal(preferred[live.key.group_kind], KindRules(kind=live.key.kind, group=live.key.group), live)
            for live in self._below(deleted, set.issubset)
            if live.key.group_kind in preferred
        ]

    def _below(self, roots: Set[str], goes: Callable[[set[str], set[str]], bool]) -> list[Live]:
        if not any(finalizers.of_operators(live) for live, _ in self._owned.values()):
            return []
        going, found = set(roots), list[Live]()
        while more := [live for uid, (live, owners) in self._owned.items() if uid not in going and goes(owners, going)]:
            going.update(live.uid for live in more)
            found += more
        return list(filter(finalizers.of_operators, found))
