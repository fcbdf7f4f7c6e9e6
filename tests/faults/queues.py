"""A stand-in operator: it gives each Queue a finalizer and a status, and lets it go when it is deleted."""

import threading
import time
from queue import SimpleQueue

from reconciler.cluster.client import path_of
from reconciler.model.errors import ClusterError
from reconciler.model.objects import Resource

GROUP = "faults.example.com"
QUEUES = Resource(f"{GROUP}/v1", "Queue", "queues", True)


class Operator:
    def __init__(self, client):
        self._client, self._due = client, SimpleQueue()
        self._thread = threading.Thread(target=self._work, daemon=True)

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._due.put(None)
        self._thread.join()

    def notice(self, seen):
        if seen.live.key.kind == QUEUES.kind and not seen.gone:
            self._due.put(seen.live.key)

    def _work(self):
        while key := self._due.get():
            try:
                if live := self._client.read(QUEUES, key):
                    self._reconcile(live)
            except ClusterError:
                time.sleep(0.05)
                self._due.put(key)

    def _reconcile(self, live):
        metadata = live.body["metadata"]
        finalizers = [] if live.deleting else [f"{GROUP}/drain"]
        stalls = live.body["spec"]["version"].endswith("stall")
        condition = {"type": "Stalled" if stalls else "Ready", "status": "True", "reason": "Reconciled"}
        status = {"observedGeneration": metadata["generation"], "conditions": [condition]}
        if metadata.get("finalizers", []) != finalizers:
            self._patch(live, "", {"metadata": {"finalizers": finalizers}})
        elif live.body.get("status") != status:
            self._patch(live, "status", {"status": status})

    def _patch(self, live, subresource, body):
        path = path_of(QUEUES, live.key.namespace, live.key.name, subresource)
        headers = {"Content-Type": "application/merge-patch+json"}
        self._client.request("PATCH", path, {"fieldManager": "queue-operator"}, body, headers)
