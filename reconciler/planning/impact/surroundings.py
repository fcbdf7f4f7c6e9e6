"""What surrounds the changing objects: their pods, claims, nodes and so on."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from functools import cached_property
from typing import NamedTuple

import msgspec

from reconciler.kube.claims import is_ephemeral
from reconciler.kube.kinds import NAMESPACE, POD, is_custom
from reconciler.kube.owner_references import kind_of, owner_references
from reconciler.kube.pods import Users
from reconciler.model.objects import GroupKind, Key, Live
from reconciler.planning.desired.resolve import Discovery
from reconciler.planning.rulebook import Rulebook

EVERYTHING: GroupKind = ("", "*")
DATA: GroupKind = ("", "*data")
"""Stands for every kind that holds data."""
UNCLASSIFIED: GroupKind = ("", "*unclassified")
"""Stands for every custom kind of which no policy says whether it holds data."""

_STATELESS_GROUPS = {"metrics.k8s.io", "custom.metrics.k8s.io", "external.metrics.k8s.io"}


class Lookup(NamedTuple):
    """A list that planning needs. An empty namespace means all of them."""

    group_kind: GroupKind
    namespace: str = ""
    labels: str = ""
    owned_only: bool = False
    """Only the metadata of objects that have an owner is wanted."""
    name: str = ""
    """Only this object is wanted, which takes no right to list."""


Answers = Mapping[Lookup, Sequence[Live] | None]
"""None for a list that we could not read."""


class NotFetched(LookupError):
    """A judge asked for a list that `lookups` did not foresee. It is a bug, and never means "nothing there"."""


class Kinds(msgspec.Struct, frozen=True):
    """The kinds that the cluster serves, sorted by what they mean to a plan."""

    namespaced: Set[GroupKind] = frozenset()
    wildcards: Mapping[GroupKind, Set[GroupKind]] = {}
    """The kinds that each of `EVERYTHING`, `DATA` and `UNCLASSIFIED` stands for."""
    complete: bool = True
    """No API that could hold objects is unavailable."""
    automatic: Mapping[GroupKind, Sequence[str]] = {}
    """The conditions that tell what a platform puts in every namespace."""
    served: Set[GroupKind] = frozenset()

    def spelt_out(self, lookup: Lookup) -> list[Lookup]:
        """Return one lookup for each kind that this one stands for."""
        if lookup.group_kind not in (EVERYTHING, DATA, UNCLASSIFIED):
            return [lookup]
        if lookup.group_kind not in self.wildcards:
            raise NotFetched(lookup)
        kinds = self.wildcards[lookup.group_kind]
        if lookup.namespace:
            kinds = kinds & self.namespaced
        owned_only = lookup.group_kind == UNCLASSIFIED
        return [Lookup(kind, lookup.namespace, owned_only=owned_only) for kind in sorted(kinds)]


def kinds_of(discovery: Discovery, rulebook: Rulebook) -> Kinds:
    listable = {kind: rulebook.rules_of(kind) for kind, resource in discovery.preferred.items() if resource.listable}
    wildcards = {
        EVERYTHING: {kind for kind, rules in listable.items() if rules.kind != "Event"},
        DATA: {kind for kind, rules in listable.items() if rules.holds_data},
        UNCLASSIFIED: {kind for kind, rules in listable.items() if is_custom(rules.group) and rules.holds_data is None},
    }
    namespaced = {kind for kind, resource in discovery.preferred.items() if resource.namespaced}
    automatic = {kind: rules.automatic for kind, rules in listable.items() if rules.automatic}
    return Kinds(namespaced, wildcards, discovery.unavailable <= _STATELESS_GROUPS, automatic, set(discovery.preferred))


class Surroundings:
    """The answers to some lookups. Each list is readable, unreadable, or was never fetched, and the last raises."""

    def __init__(self, kinds: Kinds, answers: Answers) -> None:
        self.kinds, self._answers = kinds, answers
        # A whole object replaces its metadata.
        lists = [answers[lookup] for lookup in sorted(answers, key=lambda lookup: not lookup.owned_only)]
        self._objects = dict(sorted({live.key: live for found in lists for live in found or ()}.items()))
        self._lists: defaultdict[tuple[GroupKind, str], list[Live]] = defaultdict(list)
        self._children: defaultdict[str, list[Live]] = defaultdict(list)
        for key, live in self._objects.items():
            self._lists[key.group_kind, ""].append(live)
            if key.namespace:
                self._lists[key.group_kind, key.namespace].append(live)
                self._lists[EVERYTHING, key.namespace].append(live)
            if live.controller:
                self._children[live.controller].append(live)
        self._users: dict[str, Users] = {}
        self._unreadable: dict[Lookup, list[GroupKind]] = {}
        self._missing_owners: dict[Lookup, set[Lookup]] = {}

    def unasked(self, lookups: Iterable[Lookup]) -> set[Lookup]:
        """Return the lists, each of one kind, that these lookups need and that no answer covers."""
        lists = {one for lookup in lookups for one in self.kinds.spelt_out(lookup)}
        return {one for one in lists if not any(self._covering(one).values()) and not self._was_refused(one)}

    def _was_refused(self, lookup: Lookup) -> bool:
        """Return whether its own namespace's list was. A cluster-wide refusal says nothing of one namespace."""
        return any(wider.namespace == lookup.namespace for wider in self._covering(lookup))

    def with_answers(self, answers: Answers) -> "Surroundings":
        return Surroundings(self.kinds, {**self._answers, **answers})

    def knows(self, group_kind: GroupKind, namespace: str = "", labels: str = "") -> bool:
        """Return False if we may not read this list, so that its being empty means nothing."""
        unreadable = self.unreadable(Lookup(group_kind, namespace, labels))
        return not unreadable and (group_kind != EVERYTHING or self.kinds.complete)

    def unreadable(self, lookup: Lookup) -> list[GroupKind]:
        """Return those of a lookup's kinds that we could not list."""
        if lookup not in self._unreadable:
            lists = self.kinds.spelt_out(lookup)
            self._unreadable[lookup] = [one.group_kind for one in lists if not self._is_readable(one)]
        return self._unreadable[lookup]

    def _is_readable(self, lookup: Lookup) -> bool:
        covering = self._covering(lookup)
        if not covering:
            raise NotFetched(lookup)
        return any(covering.values())

    def _covering(self, lookup: Lookup) -> dict[Lookup, bool]:
        """Return the fetched lists that would hold all of this one's objects, and whether each could be read."""
        kind, namespace = lookup.group_kind, lookup.namespace
        wider = (lookup, Lookup(kind, namespace), Lookup(kind), Lookup(kind, owned_only=lookup.owned_only))
        return {one: self._answers[one] is not None for one in wider if one in self._answers}

    def of(self, group_kind: GroupKind, namespace: str = "", labels: str = "") -> list[Live]:
        """Return the objects of a list. With `labels`, others that do not match may be among them."""
        lookup = Lookup(group_kind, namespace, labels)
        self.unreadable(lookup)
        if group_kind not in (DATA, UNCLASSIFIED):
            return self.seen(group_kind, namespace)
        return [live for one in self.kinds.spelt_out(lookup) for live in self.seen(one.group_kind, namespace)]

    def get(self, key: Key) -> Live | None:
        self.unreadable(Lookup(key.group_kind, key.namespace))
        return self._objects.get(key)

    def users(self, namespace: str) -> Users:
        if namespace not in self._users:
            self._users[namespace] = Users(self.of(POD, namespace))
        return self._users[namespace]

    def seen(self, group_kind: GroupKind, namespace: str = "") -> list[Live]:
        """Return what the lookups happened to find. That an object is not among it proves nothing."""
        return self._lists.get((group_kind, namespace), [])

    def children(self, owner: Live) -> list[Live]:
        """Return the objects that it controls, among those seen."""
        return self._children.get(owner.uid, [])

    def descendants(self, owner: Live, depth: int = 6) -> Iterator[Live]:
        if depth == 0:
            return
        for child in self.children(owner):
            yield child
            yield from self.descendants(child, depth - 1)

    def owned_by(self, owner: Live) -> list[Live]:
        """Return the objects that name it as an owner, among those seen."""
        return self._owned.get(owner.uid, [])

    def is_data(self, live: Live) -> bool:
        return live.key.group_kind in self.kinds.wildcards[DATA] and not is_ephemeral(live)

    def may_be_data(self, live: Live) -> bool:
        """Return whether it is an owned custom resource that no policy clears. A pod's goes with every rollout."""
        if live.key.group_kind not in self.kinds.wildcards[UNCLASSIFIED]:
            return False
        owners = [kind_of(reference) for reference in owner_references(live)]
        return bool(owners) and POD not in owners

    def missing_owners(self, starts: Iterable[Live]) -> set[Lookup]:
        """Return the lists that would show the next link in each chain of owners above these objects."""
        lists, followed, waiting = set(), set(), list(starts)
        while waiting:
            live = waiting.pop()
            for reference in owner_references(live):
                kind, uid = kind_of(reference), reference["uid"]
                if uid not in self._by_uid:
                    lists.add(Lookup(kind, live.key.namespace if kind in self.kinds.namespaced else ""))
                elif uid not in followed:
                    followed.add(uid)
                    waiting.append(self._by_uid[uid])
        return lists

    def missing_owners_of(self, wildcard: GroupKind, namespace: str) -> set[Lookup]:
        """Return the lists that stand between the `DATA` or `UNCLASSIFIED` objects there and their topmost owners."""
        lookup = Lookup(wildcard, namespace)
        if lookup not in self._missing_owners:
            starts = list(filter(self.is_data if wildcard == DATA else self.may_be_data, self.of(wildcard, namespace)))
            if wildcard == DATA and not namespace:
                starts += self.seen(NAMESPACE)
            # Nothing in a namespace can own a cluster-scoped object, so such a chain cannot lead back to it.
            links = self.missing_owners(starts)
            self._missing_owners[lookup] = {link for link in links if link.namespace or not namespace}
        return self._missing_owners[lookup]

    @cached_property
    def _by_uid(self) -> Mapping[str, Live]:
        return {live.uid: live for live in self._objects.values()}

    @cached_property
    def _owned(self) -> Mapping[str, list[Live]]:
        owned = defaultdict(list)
        for live in self._objects.values():
            for reference in owner_references(live):
                owned[reference["uid"]].append(live)
        return owned
