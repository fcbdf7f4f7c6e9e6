"""Reads that many plans share: remembered for one run, or kept current by watch."""

import math
import threading
import time
from collections import ChainMap, defaultdict
from collections.abc import Collection, Mapping
from concurrent.futures import Future

from reconciler.cluster.client import Client, Query, concurrently
from reconciler.cluster.discovery import Catalog, discover
from reconciler.cluster.lease_expiry import Expiry
from reconciler.cluster.resources import DEFINITIONS
from reconciler.cluster.transport import ApiError
from reconciler.cluster.watch import Listener, Seen, WatchCache
from reconciler.model.objects import Key, Live, Resource

_CATALOG_SECONDS = 300
_RECENT_SECONDS = 1
"""An answer that is older was not read for the plan in hand, but before a render or a wait."""


class Reader:
    """Lists each standing query once. `shared` says that several apps will ask, so wide queries pay."""

    def __init__(self, client: Client, *, shared: bool = False) -> None:
        self.client = client
        self.shared = shared
        self.lease_expiry = Expiry()
        self._lock = threading.Lock()
        self._locks: defaultdict[object, threading.Lock] = defaultdict(threading.Lock)
        self._lists: dict[Query, dict[Key, Live]] = {}
        self._listed_at: dict[Query, float] = {}
        self._forbidden: dict[Query, ApiError] = {}
        self._expected: dict[Query, Future[list[Live]]] = {}
        self._catalog: Catalog | None = None
        self._discovered = 0.0

    @property
    def may_lag(self) -> bool:
        """Whether its catalog may be older than a CRD that another app or sync has created."""
        return self.shared or time.monotonic() - self._discovered > _RECENT_SECONDS

    def catalog(self, *, fresh: bool = False) -> Catalog:
        with self._one("catalog"):
            if fresh or self._catalog is None or time.monotonic() - self._discovered > _CATALOG_SECONDS:
                self._catalog, self._discovered = discover(self.client), time.monotonic()
                self._forbidden = {}
            return self._catalog

    def standing(self, query: Query) -> Mapping[Key, Live]:
        with self._one(query):
            # A list that is on its way during a refresh is forgotten too.
            lists = self._lists
            if query not in lists:
                found = {live.key: live for live in self.client.find(query)}
                self._listed_at[query], lists[query] = time.monotonic(), found
            return lists[query]

    def forget_old(self) -> None:
        """Forget the lists that are not recent, unless several apps share them."""
        if self.shared:
            return
        for query in list(self._lists):
            if time.monotonic() - self._listed_at[query] > _RECENT_SECONDS:
                with self._one(query):
                    self._lists.pop(query, None)

    def expect(self, query: Query, answer: Future[list[Live]]) -> None:
        """Give the next `find` of this query an answer that is already on its way."""
        self._expected[query] = answer

    def find(self, query: Query) -> list[Live]:
        answer = self._expected.pop(query, None)
        return answer.result() if answer else self.client.find(query)

    def one_of(self, query: Query, key: Key) -> Live | None:
        """Return one of a standing query's objects."""
        return self.standing(query).get(key)

    def across(self, resource: Resource, namespaces: Collection[str], labels: str = "") -> Mapping[Key, Live]:
        """Return a standing query's objects in at least these namespaces, by one request where our rights allow."""
        everywhere = Query(resource, labels=labels)
        if not resource.namespaced:
            return self.remembering(everywhere)
        if self.shared or len(namespaces) > 1:
            try:
                return self.remembering(everywhere)
            except ApiError as error:
                if error.code != 403:
                    raise
        found = concurrently(self.remembering, [Query(resource, name, labels) for name in namespaces])
        return found[0] if len(found) == 1 else dict(ChainMap(*map(dict, found)))

    def wrote(self, resource: Resource, live: Live, *, gone: bool = False) -> None:
        """Tell the reader of a state that it may not have seen yet."""

    def refresh(self) -> None:
        """Forget what may be out of date."""
        self._lists = {}

    def list_again(self) -> None:
        """Doubt all that was read, even by watch, since etcd may have been restored."""
        self._discovered = -math.inf
        self.refresh()

    def close(self) -> None:
        self.refresh()

    def remembering(self, query: Query) -> Mapping[Key, Live]:
        """Return a standing query's objects, and remember a cluster-wide refusal: narrow rights are normal."""
        if error := self._forbidden.get(query):
            raise error.with_traceback(None)
        try:
            return self.standing(query)
        except ApiError as error:
            cluster_wide = not query.namespace and (query.resource.namespaced or not query.labels)
            if error.code == 403 and cluster_wide:
                self._forbidden[query] = error
            raise

    def _one(self, subject: object) -> threading.Lock:
        with self._lock:
            return self._locks[subject]


class AccountReader(Reader):
    """Has a ServiceAccount's rights. All that it takes from our own reader is the catalog, which anyone may read."""

    def __init__(self, ours: Reader, account: str) -> None:
        super().__init__(Client(ours.client.connection.acting_as(account)))
        self._ours = ours

    @property
    def may_lag(self) -> bool:
        return self._ours.may_lag

    def catalog(self, *, fresh: bool = False) -> Catalog:
        return self._ours.catalog(fresh=fresh)


class WatchingReader(Reader):
    """Keeps each standing query current, and tells `listener` of every change to one."""

    def __init__(self, client: Client, listener: Listener | None = None) -> None:
        super().__init__(client, shared=True)
        self._listener = listener
        self._caches: dict[Query, WatchCache] = {}

    def one_of(self, query: Query, key: Key) -> Live | None:
        cache = self._cache(query)
        return self.client.read(query.resource, key) if cache.error else cache.get(key)

    def standing(self, query: Query) -> Mapping[Key, Live]:
        cache = self._cache(query)
        if cache.error:
            # A broken watch mends itself, and then tells the listener what it missed.
            return {live.key: live for live in self.client.find(query)}
        return cache.objects()

    def catalog(self, *, fresh: bool = False) -> Catalog:
        catalog = super().catalog(fresh=fresh)
        for query in list(self._caches):
            if (query.resource.api_version, query.resource.kind) not in catalog.served:
                with self._one(query):
                    if query in self._caches:
                        self._caches.pop(query).stop()
        return catalog

    def wrote(self, resource: Resource, live: Live, *, gone: bool = False) -> None:
        for query, cache in list(self._caches.items()):
            if query.resource != resource or not _admits(query, live):
                continue
            if gone:
                cache.forget(live)
            else:
                cache.put(live)

    def list_again(self) -> None:
        super().list_again()
        for cache in list(self._caches.values()):
            cache.list_again()

    def close(self) -> None:
        while self._caches:
            _, cache = self._caches.popitem()
            cache.stop()

    def _cache(self, query: Query) -> WatchCache:
        with self._one(query):
            if query not in self._caches:
                self._caches[query] = WatchCache(self.client, query, self._changed).start()
            return self._caches[query]

    def _changed(self, seen: Seen) -> None:
        if seen.live.key.group_kind == DEFINITIONS.group_kind and (seen.gone or seen.before):
            self._discovered = -math.inf
        if self._listener:
            self._listener(seen)


def _admits(query: Query, live: Live) -> bool:
    """Return whether a standing query selects an object. They select by one label's presence, or by name."""
    return (
        query.namespace in ("", live.key.namespace)
        and query.fields in ("", f"metadata.name={live.key.name}")
        and (not query.labels or f'"{query.labels}":'.encode() in live.raw)
    )
