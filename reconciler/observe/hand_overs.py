"""The hand-overs that a lost state has forgotten, read from the objects that outlived them."""

from collections.abc import Mapping, Sequence, Set

from reconciler.cluster.client import Client, Query, concurrently
from reconciler.cluster.resources import PODS, REPLICA_SETS
from reconciler.kube import hand_over
from reconciler.kube.kinds import DEPLOYMENT, JOB, POD_OWNERS
from reconciler.model.names import HAND_OVER_LABEL, HAND_OVER_NOTE
from reconciler.model.objects import Key, Live
from reconciler.model.record import Entry, HandOver
from reconciler.observe.lists import if_readable

_ADOPTERS = frozenset(POD_OWNERS) - {JOB}


def unrecorded(desired: Set[Key], inventory: Mapping[Key, Entry]) -> set[Key]:
    """Return the objects that the state has no finished write of. It is the authority on all the others."""
    return {key for key in desired if (entry := inventory.get(key)) is None or not entry.uid}


def marked(client: Client, keys: Set[Key]) -> list[Live]:
    """Return the ReplicaSets and pods that may remember a hand-over of one of these."""
    adopters = {key for key in keys if key.group_kind in _ADOPTERS}
    with_pods = {key for key in adopters if key.group_kind != DEPLOYMENT}
    lists = [(Query(REPLICA_SETS, labels=HAND_OVER_LABEL), adopters), (Query(PODS, labels=HAND_OVER_NOTE), with_pods)]
    asked = [(query, {key.namespace for key in its}) for query, its in lists if its]
    return [live for found in concurrently(lambda one: _across(client, *one), asked) for live in found]


def remembered(keys: Set[Key], objects: Sequence[Live]) -> dict[Key, HandOver]:
    return {key: noted for key, noted in hand_over.remembered_by(objects).items() if key in keys}


def _across(client: Client, query: Query, namespaces: Set[str]) -> list[Live]:
    if len(namespaces) > 1 and (everywhere := if_readable(client, query)) is not None:
        return everywhere
    answers = concurrently(lambda name: if_readable(client, query._replace(namespace=name)), sorted(namespaces))
    return [live for found in answers for live in found or ()]
