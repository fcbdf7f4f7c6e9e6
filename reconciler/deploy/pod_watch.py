"""The pods of the workloads that a deploy waits for, kept current by watch."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from reconciler.cluster.client import Client, Query, concurrently
from reconciler.cluster.resources import PODS, REPLICA_SETS
from reconciler.cluster.transport import ApiError
from reconciler.deploy.examine import Subject
from reconciler.deploy.wait import Progress
from reconciler.kube import selectors, workloads
from reconciler.kube.health import serving
from reconciler.kube.kinds import REPLICA_SET, is_custom
from reconciler.model.objects import Live
from reconciler.model.policy import KindRules


def queries_for(owners: Iterable[tuple[KindRules, Live]]) -> dict[str, list[Query]]:
    """Return, for each namespace, the lists that hold these workloads' pods and what ties the pods to them."""
    grouped = defaultdict(list)
    for rules, live in owners:
        grouped[live.key.namespace].append((rules, live))
    return {namespace: _queries_in(namespace, group) for namespace, group in grouped.items()}


def children_of(client: Client, owners: Iterable[tuple[KindRules, Live]]) -> dict[str, serving.Children]:
    """Return what these workloads own, as it is now, for each namespace in which we may list that."""

    def find(query: Query) -> list[Live] | None:
        try:
            return client.find(query)
        except ApiError as error:
            if error.code != 403:
                raise
            return None

    wanted = queries_for(owners)
    queries = [query for its in wanted.values() for query in its]
    found = dict(zip(queries, concurrently(find, queries), strict=True))
    return {
        namespace: serving.by_controller(live for query in its for live in found[query] or ())
        for namespace, its in wanted.items()
        if all(found[query] is not None for query in its)
    }


def _queries_in(namespace: str, owners: Sequence[tuple[KindRules, Live]]) -> list[Query]:
    rules, live = owners[0]
    alone = len(owners) == 1 and not is_custom(rules.group)
    labels = selectors.show(workloads.selector_of(rules, live.body)) if alone else ""
    with_sets = any(REPLICA_SET in workloads.behaviour(rules).between for rules, _ in owners)
    return [Query(resource, namespace, labels) for resource in ((REPLICA_SETS, PODS) if with_sets else (PODS,))]


class PodWatch:
    """One list and one watch of each kind for a namespace, however many workloads it has."""

    def __init__(self, client: Client, progress: Progress) -> None:
        self._client, self._progress = client, progress
        self._children: dict[str, dict[str, Live]] = {}
        self._controllers: dict[str, str] = {}
        self._readable: dict[str, bool] = {}

    def follow(self, subjects: Sequence[Subject]) -> None:
        """Start following. Whatever is there arrives as changes."""
        unasked = (subject for subject in subjects if subject.live.key.namespace not in self._readable)
        wanted = queries_for((subject.rules, subject.live) for subject in unasked)
        self._readable |= zip(wanted, concurrently(self._follow, wanted.values()), strict=True)

    def read_again(self, subjects: Sequence[Subject]) -> list[Live]:
        """Return the pods of these workloads as the server has them now. A watch may lag, and not say so."""
        readable = (subject for subject in subjects if self._readable.get(subject.live.key.namespace))
        wanted = queries_for((subject.rules, subject.live) for subject in readable)
        queries = [query for queries in wanted.values() for query in queries if query.resource == PODS]
        return [pod for pods in concurrently(self._client.find, queries) for pod in pods]

    def _follow(self, queries: list[Query]) -> bool:
        try:
            for query in queries:
                self._progress.follow(query, optional=True)
        except ApiError as error:
            if error.code != 403:
                raise
            return False
        return True

    def take(self, live: Live, gone: bool) -> list[str]:
        """Take in a change, and return the UIDs of the owners that it may concern."""
        before = self._controllers.pop(live.uid, "")
        self._children.get(before, {}).pop(live.uid, None)
        if live.controller and not gone:
            self._controllers[live.uid] = live.controller
            self._children.setdefault(live.controller, {})[live.uid] = live
        owners = list(filter(None, {before, live.controller}))
        return [*owners, *(self._controllers.get(uid, "") for uid in owners)]

    def pods_of(self, subject: Subject) -> serving.Pods | None:
        """Return None while they are not followed, or if we may not read them."""
        namespace = subject.live.key.namespace
        known = self._readable.get(namespace) and not self._progress.is_blind_in(namespace)
        if known or workloads.behaviour(subject.rules).is_pod:
            return serving.pods_of(subject.rules, subject.live, self._children)
        return None
