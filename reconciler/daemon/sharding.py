"""The replicas that serve one repository and cluster, and which of them does what."""

import logging
import math
import threading
import uuid
from collections import Counter
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache

from reconciler.api.clusters import Clusters
from reconciler.cluster.client import Query, concurrently
from reconciler.cluster.lease import Lease, Timing
from reconciler.cluster.lease_expiry import backer_of, holder_of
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


def nudge_in(seen: Seen) -> str | None:
    """Return the repository of a webhook that a replica is passing on, which is empty if it named none."""
    if seen.live.key.group_kind != LEASES.group_kind or not seen.live.key.name.startswith(_PRESENCE):
        return None
    now, before = (get(one.body, ("metadata", "annotations", _NUDGE)) for one in (seen.live, seen.before or seen.live))
    return None if now == before else str(now).partition(" ")[2]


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


@dataclass(eq=False)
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

    Only an assignment's own Lease gives the right to do it, so a disagreement costs time and nothing else. It lasts
    as long as the replica's, which is the only one that is renewed.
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
        self._share = lru_cache(maxsize=1)(share)
        self.loop = Loop(f"cluster {context}".strip(), self.step)

    @property
    def present(self) -> bool:
        return self._presence is not None and self._presence.held

    @property
    def why_down(self) -> str | None:
        """Why the cluster cannot be relied on now. Before the first try it is empty."""
        if self.loop.error or self._presence is None or not self._was_present:
            return self.loop.error
        return None if self._presence.is_current else "The cluster does not answer."

    def add(self, assignment: Assignment) -> None:
        self._assignments.append(assignment)
        self.loop.wake()

    def nudge(self, repository: str) -> None:
        if self._presence and len(self._replicas) > 1:
            with suppress(ClusterError):
                self._presence.annotate(_NUDGE, f"{uuid.uuid4().hex[:8]} {repository}")

    def leave(self) -> None:
        if self._presence:
            self._presence.release()
        concurrently(Lease.release, [assignment.lease for assignment in self._assignments if assignment.lease])

    def step(self) -> float:
        """Show that we are alive, see who else is, and take or give up assignments. Return when to do so again."""
        reader = self._clusters.reader(self._context)
        self._be_present(reader)
        leases = reader.standing(Query(LEASES, self._clusters.state_namespace))
        # A dead replica's deploy Leases then expire together with its presence, and not after it.
        reader.lease_expiry.observe([live for live in leases.values() if not live.cached(backer_of)])
        others = [live for key, live in leases.items() if key.name.startswith(self._prefix) and key.name != self._name]
        self._replicas = [self._name, *(live.key.name for live in others if not _remove_if_dead(reader, live))]
        if self.present:
            self._share_out(reader, {key.name: live for key, live in leases.items()})
        return 1

    def _lease(self, name: str, backer: Lease | None = None) -> Lease:
        reader = self._clusters.reader(self._context)
        return Lease(reader.client, self._clusters.state_namespace, name, self._timing, reader.lease_expiry, backer)

    def _be_present(self, reader: Reader) -> None:
        self._presence = self._presence or self._lease(self._name)
        if self._presence.held or not self._presence.try_acquire():
            return
        if self._was_present:
            # A restore of etcd undoes our renewals, even where no watch broke.
            reader.list_again()
        self._was_present = True
        self._reached()

    def _share_out(self, reader: Reader, leases: Mapping[str, Live]) -> None:
        assignments = list(self._assignments)
        open_ = [one for one in assignments if not (one.retired or one.declined)]
        owners = self._share(frozenset(one.lease_name for one in open_), frozenset(self._replicas))
        mine = {id(one) for one in open_ if owners[one.lease_name] == self._name}
        for assignment in assignments:
            if assignment.lease and assignment.held:
                assignment.lease.confirm(leases.get(assignment.lease_name))
        held = {one.lease_name for one in assignments if one.held}
        wanted = [one for one in open_ if id(one) in mine and one.lease_name not in held]
        # One whose hold has lapsed, or whose release failed, would otherwise last as long as this process.
        ours = {name for name, live in leases.items() if (key := live.cached(backer_of)) and key.name == self._name}
        concurrently(self._free, ours - held - {one.lease_name for one in wanted})
        concurrently(lambda one: self._take(one, self._rival(reader, one, leases)), wanted)
        concurrently(self._give_up, [one for one in assignments if one.retired or (one.held and id(one) not in mine)])

    def _free(self, name: str) -> None:
        if (lease := self._lease(name, self._presence)).try_acquire():
            lease.release()

    def _rival(self, reader: Reader, assignment: Assignment, leases: Mapping[str, Live]) -> str | None:
        """Return another replica that the watch shows to be alive and to hold it, which spares us asking."""
        live = leases.get(assignment.lease_name)
        backer = backer_of(live) if live else None
        presence = leases.get(backer.name) if backer and backer.name != self._name else None
        return holder_of(presence) if presence and not reader.lease_expiry.is_free(presence) else None

    def _take(self, assignment: Assignment, rival: str | None) -> None:
        assignment.lease = assignment.lease or self._lease(assignment.lease_name, self._presence)
        if rival is None and assignment.lease.try_acquire():
            log.debug("Took %s", assignment.lease_name)
            assignment.refused_since = None
            assignment.moved()
        elif assignment.refused_since is None:
            assignment.refused_since = self._timing.clock()
        elif self._timing.clock() - assignment.refused_since > _PATIENCE * self._timing.duration:
            assignment.refused_since = math.inf
            holder = rival or assignment.lease.holder
            log.warning("%s is held by %s, so this daemon leaves it", assignment.lease_name, holder)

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
