"""The replicas that serve one repository and cluster, and which of them does what."""

import logging
import math
import threading
import uuid
from collections import Counter
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass, field

from reconciler.api.clusters import Clusters
from reconciler.cluster.client import Query, concurrently
from reconciler.cluster.lease import Lease, Timing
from reconciler.cluster.reader import Reader
from reconciler.cluster.resources import LEASES
from reconciler.cluster.transport import ApiError
from reconciler.cluster.watch import Seen
from reconciler.daemon.loop import Loop
from reconciler.model.errors import ClusterError
from reconciler.model.objects import Live, digest
from reconciler.model.paths import get

log = logging.getLogger(__name__)

_TIMING = Timing(renew_every=3)
_PRESENCE = "reconciler-replica"
_PATIENCE = 3
"""The durations of a Lease after which its holder is not about to hand it on."""
_NUDGE = "reconciler/nudge"


def share(assignments: Collection[str], replicas: Collection[str]) -> dict[str, str]:
    """Choose a replica for each assignment: evenly, and so that few move when one of either comes or goes."""
    most, taken, owners = math.ceil(len(assignments) / len(replicas)), Counter[str](), {}
    for assignment in sorted(assignments):
        free = (replica for replica in replicas if taken[replica] < most)
        owners[assignment] = owner = min(free, key=lambda replica: digest(f"{assignment} {replica}".encode()))
        taken[owner] += 1
    return owners


def is_nudge(seen: Seen) -> bool:
    """Return whether a replica is passing on a webhook that only it received."""
    if seen.live.key.group_kind != LEASES.group_kind or not seen.live.key.name.startswith(_PRESENCE):
        return False
    notes = (get(live.body, ("metadata", "annotations", _NUDGE)) for live in (seen.live, seen.before or seen.live))
    return len(set(notes)) > 1


def _remove_if_dead(reader: Reader, presence: Live) -> bool:
    """Delete a replica's Lease if it has stopped renewing it, and return whether it had."""
    if not reader.lease_expiry.is_free(presence):
        return False
    try:
        reader.client.delete(LEASES, presence, exact=True)
    except ApiError as error:
        if error.code != 409:
            raise
        # It has renewed, and our watch is behind.
        return False
    return True


@dataclass
class Assignment:
    """Work that one replica does at a time."""

    lease_name: str
    moved: Callable[[], None]
    """Called when this replica gains or gives up the assignment."""
    working: threading.Lock = field(default_factory=threading.Lock)
    """An assignment is handed to another replica only between pieces of work."""
    lease: Lease | None = None
    retired: bool = False
    declined: bool = False
    """It belongs to a daemon of another source, so no replica of ours may hold its Lease."""
    refused_since: float | None = None

    @property
    def held(self) -> bool:
        return self.lease is not None and self.lease.held


class Sharding:
    """Each replica shows that it is alive with a Lease of its own, so all of them work out the same shares.

    Only an assignment's own Lease gives the right to do it, so a disagreement costs time and nothing else.
    """

    def __init__(
        self, clusters: Clusters, context: str, group: str, reached: Callable[[], None], timing: Timing = _TIMING
    ) -> None:
        """Make a loop that calls `reached` whenever the cluster has just become reachable."""
        self._reached, self._timing = reached, timing
        self._clusters, self._context = clusters, context
        self._prefix = f"{_PRESENCE}.{group}."
        self._name = self._prefix + uuid.uuid4().hex[:8]
        self._presence: Lease | None = None
        self._assignments: list[Assignment] = []
        self._was_present = False
        self._replicas = [self._name]
        self.loop = Loop(f"cluster {context}".strip(), self.step)

    @property
    def present(self) -> bool:
        return self._presence is not None and self._presence.held

    def add(self, assignment: Assignment) -> None:
        self._assignments.append(assignment)
        self.loop.wake()

    def nudge(self) -> None:
        if self._presence and len(self._replicas) > 1:
            with suppress(ClusterError):
                self._presence.annotate(_NUDGE, uuid.uuid4().hex[:8])

    def leave(self) -> None:
        concurrently(Lease.release, [assignment.lease for assignment in self._assignments if assignment.lease])
        if self._presence:
            self._presence.release()

    def step(self) -> float:
        """Show that we are alive, see who else is, and take or give up assignments. Return when to do so again."""
        reader = self._clusters.reader(self._context)
        self._be_present(reader)
        leases = reader.standing(Query(LEASES, self._clusters.state_namespace)).values()
        # A dead replica's other Leases then expire together with its presence, and not one after another.
        reader.lease_expiry.observe(leases)
        others = [live for live in leases if live.key.name.startswith(self._prefix) and live.key.name != self._name]
        self._replicas = [self._name, *(live.key.name for live in others if not _remove_if_dead(reader, live))]
        self._share_out()
        return 1

    def _lease(self, name: str) -> Lease:
        reader = self._clusters.reader(self._context)
        return Lease(reader.client, self._clusters.state_namespace, name, self._timing, reader.lease_expiry)

    def _be_present(self, reader: Reader) -> None:
        self._presence = self._presence or self._lease(self._name)
        if self._presence.held or not self._presence.try_acquire():
            return
        if self._was_present:
            # A restore of etcd undoes our renewals, even where no watch broke.
            reader.list_again()
        self._was_present = True
        self._reached()

    def _share_out(self) -> None:
        assignments = list(self._assignments)
        open_ = [one for one in assignments if not (one.retired or one.declined)]
        owners = share({one.lease_name for one in open_}, self._replicas)
        mine = {id(one) for one in open_ if owners[one.lease_name] == self._name}
        concurrently(self._take, [one for one in open_ if id(one) in mine and not one.held])
        for assignment in assignments:
            if assignment.retired or (assignment.held and id(assignment) not in mine):
                self._give_up(assignment)

    def _take(self, assignment: Assignment) -> None:
        assignment.lease = assignment.lease or self._lease(assignment.lease_name)
        if assignment.lease.try_acquire():
            log.debug("Took %s", assignment.lease_name)
            assignment.refused_since = None
            assignment.moved()
        elif assignment.refused_since is None:
            assignment.refused_since = self._timing.clock()
        elif self._timing.clock() - assignment.refused_since > _PATIENCE * self._timing.duration:
            assignment.refused_since = math.inf
            log.warning("%s is held by %s, so this daemon leaves it", assignment.lease_name, assignment.lease.holder)

    def _give_up(self, assignment: Assignment) -> None:
        if assignment.working.acquire(blocking=False):
            try:
                if assignment.lease:
                    assignment.lease.release()
            finally:
                assignment.working.release()
            if assignment.retired:
                self._assignments.remove(assignment)
            assignment.moved()
