"""Every state that a cluster's namespaces have been in, in etcd's own order."""

import json
import threading
import time
from contextlib import ExitStack, contextmanager
from functools import partial
from operator import itemgetter
from typing import NamedTuple

from reconciler.cluster.client import Query
from reconciler.cluster.resources import CLAIMS, CONFIG_MAPS, PODS, SECRETS, SERVICES
from reconciler.cluster.watch import Seen, WatchCache
from reconciler.model.errors import ClusterError
from reconciler.model.objects import Live, Resource
from tests.faults.queues import QUEUES
from tests.harness import eventually

DEPLOYMENTS = Resource("apps/v1", "Deployment", "deployments", True)
STATEFUL_SETS = Resource("apps/v1", "StatefulSet", "statefulsets", True)
SCALERS = Resource("autoscaling/v2", "HorizontalPodAutoscaler", "horizontalpodautoscalers", True)
RECORDED = (CONFIG_MAPS, SECRETS, SERVICES, CLAIMS, DEPLOYMENTS, STATEFUL_SETS, SCALERS, PODS, QUEUES)


class Mark(NamedTuple):
    """A point in a cluster's history."""

    era: int
    """A new one begins with each restart, since a restore gives out the same versions again."""
    version: int


class Moment(NamedTuple):
    mark: Mark
    objects: dict
    """By kind and name, without those that are being deleted."""
    deleted: Live | None = None
    """The object whose delete led to it."""


def patiently(action, *arguments, **options):
    """Try until the server answers, since it may be restarting."""
    deadline = time.monotonic() + 60
    while True:
        try:
            return action(*arguments, **options)
        except ClusterError:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.2)


class Recorder:
    def __init__(self, client, listener):
        self._client, self._listener = client, listener
        self._logs, self._beginnings, self._marking = {}, [], threading.Lock()
        self.is_on = False

    def __enter__(self):
        era = len(self._beginnings)
        with ExitStack() as stack:
            for resource in RECORDED:
                query = Query(resource, "", "!reconciler/state")
                cache = patiently(stack.enter_context, WatchCache(self._client, query, partial(self._note, era)))
                for live in cache.objects().values():
                    self._note(era, Seen(live))
            self._beginnings.append(Mark(era, self._version()))
            self._watches = stack.pop_all()
        self.is_on = True
        return self

    def __exit__(self, *_):
        self.is_on = False
        self._watches.close()

    @contextmanager
    def new_era(self):
        with self._marking:
            self.__exit__()
            yield
            self.__enter__()

    def follow(self, namespace):
        self._logs[namespace] = []

    def forget(self, namespace):
        del self._logs[namespace]

    def mark(self):
        """Return the present, as the server has it and not as the watches do."""
        with self._marking:
            return Mark(len(self._beginnings) - 1, self._version())

    def catch_up(self, namespace):
        """Wait until the watches have told of all that the namespace holds now."""
        listed = [live for resource in RECORDED for live in patiently(self._client.find, Query(resource, namespace))]
        versions = {live.version for live in listed}
        eventually(lambda: versions <= {seen.live.version for _, seen in list(self._logs[namespace])})

    def present(self, namespace):
        """Return the objects of the last moment, without working out the others."""
        era = len(self._beginnings) - 1
        last = {_key(seen): seen for mark, seen in self._ordered(namespace) if mark.era == era}
        return {key: seen.live for key, seen in last.items() if _exists(seen)}

    def moments(self, namespace):
        log, moments = self._ordered(namespace), []
        for beginning in self._beginnings[log[0][0].era if log else -1 :]:
            moments.append(Moment(beginning, {}))
            for mark, seen in log:
                if mark.era != beginning.era:
                    continue
                key, objects = _key(seen), dict(moments[-1].objects)
                deleted = objects.pop(key, None)
                if _exists(seen):
                    objects[key], deleted = seen.live, None
                if mark <= beginning:
                    moments[-1] = Moment(beginning, objects)
                else:
                    moments.append(Moment(mark, objects, deleted))
        return moments

    def _ordered(self, namespace):
        return sorted(self._logs[namespace], key=itemgetter(0))

    def _note(self, era, seen):
        if (log := self._logs.get(seen.live.key.namespace)) is not None:
            log.append((Mark(era, int(seen.live.version)), seen))
            self._listener(seen)

    def _version(self):
        listed = patiently(self._client.request, "GET", "/api/v1/namespaces/default/podtemplates", {"limit": 1})
        return int(json.loads(listed)["metadata"]["resourceVersion"])


def _key(seen):
    return seen.live.key.kind, seen.live.key.name


def _exists(seen):
    return not (seen.gone or seen.live.deleting)
