"""The clusters that apps are deployed to."""

import threading
from pathlib import Path
from typing import Self

from reconciler.cluster.access.contexts import Contexts
from reconciler.cluster.client import Client
from reconciler.cluster.connect import Connection
from reconciler.cluster.reader import AccountReader, Reader, WatchingReader
from reconciler.cluster.state import DEFAULT_NAMESPACE
from reconciler.cluster.watch import Listener


class Clusters:
    """One connection for each kube context, made on first use.

    The first read of the kubeconfig fixes the current context, and each context's server, for the life of this object.
    With a `listener`, live state is kept current by watch, and the listener is told of each change.
    """

    def __init__(
        self,
        kubeconfig: str | Path | None = None,
        state_namespace: str = DEFAULT_NAMESPACE,
        listener: Listener | None = None,
    ) -> None:
        self.state_namespace = state_namespace
        self._contexts, self._listener = Contexts(kubeconfig), listener
        self._readers: dict[str, Reader] = {}
        self._locks: dict[str, threading.Lock] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def reader(self, context: str | None = None) -> Reader:
        """Return the reader of this context, or of the current one."""
        name = self._contexts.pinned(context).name
        with self._locks.setdefault(name, threading.Lock()):
            if name not in self._readers:
                client = Client(Connection(self._contexts, name))
                self._readers[name] = WatchingReader(client, self._listener) if self._listener else Reader(client)
            return self._readers[name]

    def flags_for(self, context: str | None) -> tuple[str, ...]:
        """Return what a command needs beside `--app` to find an app of this context."""
        namespace = self.state_namespace
        elsewhere = ("--state-namespace", namespace) if namespace != DEFAULT_NAMESPACE else ()
        return (*(("--context", context) if context else ()), *elsewhere)

    def close(self) -> None:
        while self._readers:
            _, reader = self._readers.popitem()
            reader.close()
            reader.client.connection.close()


class Readers:
    """The readers for one call. Nothing that it remembers outlives the call, unless a watch keeps it current."""

    def __init__(self, clusters: Clusters, *, apps: int, writing: bool) -> None:
        self.clusters, self._apps, self._writing = clusters, apps, writing
        self._readers: dict[Reader, Reader] = {}
        """By the lasting reader of the same cluster."""
        self._lock = threading.Lock()
        self.state_namespace = clusters.state_namespace

    def close(self) -> None:
        for reader in self._readers.values():
            reader.close()

    def __call__(self, context: str) -> Reader:
        base = self.clusters.reader(context)
        if isinstance(base, WatchingReader):
            return base
        with self._lock:
            if base not in self._readers:
                # The last of many apps may be deployed long after the first, when a list would be out of date.
                watch = self._apps > 1 and self._writing
                self._readers[base] = (
                    WatchingReader(base.client) if watch else Reader(base.client, shared=self._apps > 1)
                )
            return self._readers[base]

    def acting_as(self, context: str, account: str) -> Reader:
        """Return a reader with a ServiceAccount's rights, or with none our own. An account's has read nothing yet."""
        return AccountReader(self(context), account) if account else self(context)
