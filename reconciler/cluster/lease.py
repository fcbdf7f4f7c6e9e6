"""A Lease that one process holds at a time."""

import logging
import os
import socket
import threading
import time
import uuid
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime

from reconciler.cluster.client import Client
from reconciler.cluster.resources import LEASES
from reconciler.cluster.state import ensure_namespace, refused
from reconciler.cluster.transport import ApiError
from reconciler.model.errors import ClusterError
from reconciler.model.objects import Json, Key, Live

log = logging.getLogger(__name__)

DURATION = 15
_GIVE_UP = 10
"""A holder that has not renewed for this long stops, well before anyone may take its place."""
_INTERRUPT = "reconciler/interrupt"


class LeaseLost(ClusterError):
    pass


def identity() -> str:
    return f"{socket.gethostname()} pid {os.getpid()}"


def _now() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")


class Lease:
    def __init__(self, client: Client, namespace: str, name: str, *, renew_every: float = 1) -> None:
        self._client = client
        self._key = Key(*LEASES.group_kind, namespace, name)
        self._renew_every = renew_every
        self._identity = f"{identity()} ({uuid.uuid4().hex[:6]})"
        self._live: Live | None = None
        self._renewed = -float(_GIVE_UP)
        self._first_seen = ("", 0.0)
        self._released = threading.Event()
        self._writing = threading.Lock()
        self.holder = ""
        """Who held it when we last looked."""
        self.interrupted = ""
        """Who has asked the holder to stop waiting."""

    @property
    def held(self) -> bool:
        return self._live is not None and time.monotonic() - self._renewed < _GIVE_UP

    def check(self) -> None:
        if not self.held:
            raise LeaseLost(f"Lost the Lease {self._key.namespace}/{self._key.name}, and stopped writing. Sync again.")

    def acquire(self, *, interrupt: str = "", check: Callable[[], None] | None = None) -> bool:
        """Wait for it, and say whether we had to. With `interrupt`, ask the holder to end its health wait."""
        named = ""
        while not self.try_acquire():
            if self.holder and self.holder != named:
                log.warning("Waiting for %s, which holds the Lease %s", named := self.holder, self._key.name)
                if interrupt:
                    with suppress(ClusterError):
                        self.annotate(_INTERRUPT, interrupt)
            if check:
                check()
            time.sleep(0.25)
        return bool(named)

    def try_acquire(self) -> bool:
        try:
            live = self._client.get(LEASES, self._key.namespace, self._key.name)
            self.holder = live.body["spec"].get("holderIdentity", "") if live else ""
            if live and self.holder not in ("", self._identity) and not self._expired(live):
                return False
            self._take(live)
        except ApiError as error:
            if error.code == 404:
                ensure_namespace(self._client, self._key.namespace)
                return self.try_acquire()
            if error.code == 409:
                return False
            raise refused(error, self._key.namespace) from error
        self.interrupted, self._released = "", threading.Event()
        threading.Thread(target=self._keep, args=[self._released], daemon=True, name="lease").start()
        return True

    def release(self) -> None:
        """If this fails, the Lease expires by itself."""
        self._released.set()
        with self._writing, suppress(ClusterError):
            try:
                self._update({"holderIdentity": None})
            finally:
                self._live = None

    def annotate(self, name: str, value: str) -> None:
        self._client.patch(LEASES, self._key, {"metadata": {"annotations": {name: value}}}, retry=False, timeout=3)

    def _expired(self, live: Live) -> bool:
        """Clocks differ, so an old time on the Lease counts only once we have also seen it stand still."""
        spec = live.body["spec"]
        if self._first_seen[0] != (renewed := spec.get("renewTime") or "1970-01-01T00:00:00Z"):
            self._first_seen = (renewed, time.monotonic())
        still = time.monotonic() - self._first_seen[1]
        age = (datetime.now(UTC) - datetime.fromisoformat(renewed)).total_seconds()
        return still > DURATION or (age > DURATION and still > 2 * self._renew_every + 1)

    def _take(self, live: Live | None) -> None:
        began = time.monotonic()
        spec = {"holderIdentity": self._identity, "leaseDurationSeconds": DURATION}
        metadata = {"name": self._key.name, "namespace": self._key.namespace, "resourceVersion": live and live.version}
        body = {"metadata": metadata, "spec": spec | {"acquireTime": _now(), "renewTime": _now()}}
        self._live = (self._client.replace if live else self._client.create)(LEASES, body)
        self._renewed = began

    def _keep(self, released: threading.Event) -> None:
        while not released.wait(self._renew_every) and self.held:
            began = time.monotonic()
            with self._writing, suppress(ClusterError):
                self._update({"renewTime": _now()})
                if self.held:
                    self._renewed = began

    def _update(self, spec: Json) -> None:
        while self._live:
            patch = {"metadata": {"resourceVersion": self._live.version}, "spec": spec}
            try:
                self._live = self._client.patch(LEASES, self._key, patch, retry=False, timeout=3)
                return
            except ApiError as error:
                if error.code not in (404, 409):
                    raise
            live = self._client.get(LEASES, self._key.namespace, self._key.name, retry=False, timeout=3)
            self._live = live if live and live.body["spec"].get("holderIdentity") == self._identity else None
            if self._live:
                self.interrupted = self._live.body["metadata"].get("annotations", {}).get(_INTERRUPT, "")
