"""A Lease that one process holds at a time."""

import getpass
import logging
import math
import os
import socket
import threading
import time
import uuid
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime

from reconciler.cluster.client import Client
from reconciler.cluster.lease_expiry import DURATION, RENEWED_WITH, Clock, Expiry, backer_of, elapsed, holder_of
from reconciler.cluster.resources import LEASES
from reconciler.cluster.state import ensure_namespace, refused
from reconciler.cluster.transport import ApiError
from reconciler.model.errors import ClusterError
from reconciler.model.objects import Json, Key, Live

log = logging.getLogger(__name__)

_INTERRUPT = "reconciler/interrupt"
_LATE = 3


class LeaseLost(ClusterError):
    pass


@dataclass(frozen=True)
class Timing:
    duration: int = DURATION
    """The seconds without a renewal after which others may take the Lease."""
    renew_every: float = 1
    clock: Clock = elapsed

    @property
    def give_up_after(self) -> float:
        """Return when a holder that cannot renew stops, which leaves time for its last writes to land."""
        return self.duration * 2 / 3


def identity() -> str:
    """Return who and where this process is. A container's user may have no name."""
    user = ""
    with suppress(KeyError, OSError):
        user = f"{getpass.getuser()}@"
    return f"{user}{socket.gethostname()} pid {os.getpid()}"


def assignment_name(app: str) -> str:
    """Return the name of the Lease that the daemon which serves this app holds."""
    return f"reconciler.{app}.daemon"


def _now() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")


class Lease:
    """A hold that has lapsed stays so until the Lease is acquired again, whatever a late renewal achieves.

    With a `backer` it is never renewed, and lasts as long as the present hold on that other Lease. So a process can
    hold thousands for the price of one. It must itself see that two of its threads do not take the same.
    """

    def __init__(
        self,
        client: Client,
        namespace: str,
        name: str,
        timing: Timing | None = None,
        expiry: Expiry | None = None,
        backer: "Lease | None" = None,
    ) -> None:
        self._backer, self._backers_hold = backer, threading.Event()
        self._client = client
        self._key = Key(*LEASES.group_kind, namespace, name)
        self._timing = timing or Timing()
        self._expiry = expiry or Expiry(self._timing.clock)
        self._identity = f"{identity()} ({uuid.uuid4().hex[:6]})"
        self._live: Live | None = None
        self._renewed = -math.inf
        """When the last renewal that succeeded was sent, which is before anyone else can have seen it."""
        self._released = threading.Event()
        self._writing = threading.Lock()
        self.holder: str | None = None
        """Who held it when we last looked."""
        self.interrupted: str | None = None
        """Who has asked the holder to stop waiting."""

    @property
    def held(self) -> bool:
        if self._backer:
            return self._live is not None and self._backer.held and not self._backers_hold.is_set()
        return self._live is not None and self._timing.clock() - self._renewed < self._timing.give_up_after

    @property
    def is_current(self) -> bool:
        """Whether it is held, and the last renewal that was due has not failed or hung."""
        return self.held and self._timing.clock() - self._renewed < self._timing.renew_every + _LATE

    def check(self) -> None:
        if not self.held:
            raise LeaseLost(f"Lost the Lease {self._key.namespace}/{self._key.name}, and stopped writing. Sync again.")

    def acquire(self, *, interrupt: str = "", check: Callable[[], None] | None = None) -> bool:
        """Wait for it, and return whether we had to. With `interrupt`, ask the holder to end its health wait."""
        awaited = None
        while not self.try_acquire():
            if self.holder and self.holder != awaited:
                awaited = self.holder
                log.warning("Waiting for %s, which holds the Lease %s", awaited, self._key.name)
                if interrupt:
                    with suppress(ClusterError):
                        self.annotate(_INTERRUPT, interrupt)
            if check:
                check()
            time.sleep(0.25)
        return awaited is not None

    def try_acquire(self) -> bool:
        try:
            live = self._client.get(LEASES, self._key.namespace, self._key.name)
            self.holder = holder_of(live) if live else None
            if live and self.holder != self._identity and not self._is_free(live):
                return False
            self._take(live)
        except ApiError as error:
            if error.code == 404:
                ensure_namespace(self._client, self._key.namespace)
                return self.try_acquire()
            if error.code == 409:
                return False
            raise refused(error, self._key.namespace) from error
        return True

    def confirm(self, seen: Live | None) -> None:
        """Give up a hold that someone has undone, which without renewals we would not notice. `seen` may be stale."""
        ours = self._live
        if ours is None or (seen and (seen.uid, seen.version) == (ours.uid, ours.version)):
            return
        found = self._client.read(LEASES, self._key)
        with self._writing:
            if self._live is ours:
                self._live = found if found and _continues(found, ours) else None

    def release(self) -> None:
        """Give it up. If that fails, it expires by itself."""
        self._released.set()
        with self._writing, suppress(ClusterError):
            try:
                self._update({"holderIdentity": None})
            finally:
                self._live = None

    def delete(self) -> None:
        """Give it up and remove it, unless someone else has taken it meanwhile."""
        self.release()
        with suppress(ClusterError):
            if (live := self._client.read(LEASES, self._key)) and not holder_of(live):
                self._client.delete(LEASES, live, exact=True)

    def annotate(self, name: str, value: str) -> None:
        self._client.patch(LEASES, self._key, {"metadata": {"annotations": {name: value}}}, retry=False, timeout=3)

    def _is_free(self, live: Live) -> bool:
        if backer := backer_of(live):
            if self._backer and backer == self._backer._key:
                return True
            found = self._client.read(LEASES, backer)
            return found is None or self._expiry.is_free(found)
        return self._expiry.is_free(live)

    def _take(self, live: Live | None) -> None:
        # The thread that renewed an earlier hold may still be at work.
        self._released.set()
        with self._writing:
            began, now = self._timing.clock(), _now()
            metadata: Json = {"name": self._key.name, "namespace": self._key.namespace}
            if self._backer:
                self._live, self._backers_hold = None, self._backer._released
                metadata["annotations"] = {RENEWED_WITH: self._backer._key.name}
            spec = {
                "holderIdentity": self._identity,
                "leaseDurationSeconds": self._timing.duration,
                "acquireTime": now,
                "renewTime": now,
            }
            if live:
                metadata["resourceVersion"] = live.version
            write = self._client.replace if live else self._client.create
            self._live = write(LEASES, {"metadata": metadata, "spec": spec})
            self._renewed, self.interrupted, self._released = began, None, threading.Event()
        if self._backer is None:
            threading.Thread(target=self._keep, args=[self._released], daemon=True, name="lease").start()

    def _keep(self, released: threading.Event) -> None:
        while not released.wait(self._timing.renew_every):
            with self._writing, suppress(ClusterError):
                if released.is_set() or not self.held:
                    return
                began = self._timing.clock()
                self._update({"renewTime": _now()})
                if self.held:
                    self._renewed = began

    def _update(self, spec: Json) -> None:
        """Write to the Lease for as long as it is ours, and forget it once it is not."""
        while self._live:
            patch = {"metadata": {"resourceVersion": self._live.version}, "spec": spec}
            try:
                self._live = self._client.patch(LEASES, self._key, patch, retry=False, timeout=3)
                return
            except ApiError as error:
                if error.code not in (404, 409):
                    raise
            found = self._client.get(LEASES, self._key.namespace, self._key.name, retry=False, timeout=3)
            if found and _continues(found, self._live):
                self._live = found
                self.interrupted = found.body["metadata"].get("annotations", {}).get(_INTERRUPT)
            else:
                self._live = None


def _continues(found: Live, written: Live) -> bool:
    """Return whether a Lease still shows the hold that we last wrote.

    Both times are from our own clock. An earlier one means that etcd was restored, which undid our other writes too.
    """
    renewed: str = found.body["spec"].get("renewTime") or ""
    return holder_of(found) == holder_of(written) and renewed >= written.body["spec"]["renewTime"]
