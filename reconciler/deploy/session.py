"""What every part of a deploy shares: the guarded client, the app's state, and the reasons to stop."""

import threading
import time
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from reconciler.cluster.client import Client
from reconciler.cluster.lease import Lease
from reconciler.cluster.reader import Reader
from reconciler.cluster.resources import CLAIMS
from reconciler.deploy.baseline import Baseline
from reconciler.deploy.journal import Journal
from reconciler.kube.refusals import circumstantial
from reconciler.model.errors import ReconcilerError
from reconciler.model.objects import Key, Live
from reconciler.model.outcome import Problem
from reconciler.model.record import Record
from reconciler.model.refusal import Refusal
from reconciler.model.text import some

if TYPE_CHECKING:
    from reconciler.deploy.examine import Subject


class Stale(ReconcilerError):
    """An object changed since it was planned, so its verdict may no longer hold."""


class Due(Stale):
    """It is the turn of these unverified writes, which the server can now judge."""

    def __init__(self, *keys: Key) -> None:
        super().__init__(f"{some(keys, 3)} can now be verified")
        self.keys = keys


class Failed(ReconcilerError):
    """The revision is at fault: the server refused part of it, or it did not become healthy."""

    def __init__(
        self, *problems: Problem, refusals: Mapping[Key, Refusal] | None = None, no_worse: bool = False
    ) -> None:
        """`no_worse` says that only pods which were down before are in its way."""
        super().__init__("; ".join(map(str, problems)))
        self.problems, self._refusals, self.no_worse = problems, refusals or {}, no_worse

    def is_circumstantial(self, written: Collection[Key]) -> bool:
        """Return whether every problem is a refusal that no revert would cure."""
        found = [self._refusals.get(problem.key) if problem.key else None for problem in self.problems]
        return all(refusal and circumstantial(refusal, written) for refusal in found)


class Lingering(Failed):
    """An object was deleted and is still there. Nothing brings it back, and its replacement has to wait."""


class Interrupted(ReconcilerError):
    """Someone asked us to stop waiting."""


class Superseded(Interrupted):
    """A newer commit is to be deployed."""


@dataclass
class Session:
    reader: Reader
    """Has the app's rights. Its state is written through `journal`."""
    journal: Journal
    lease: Lease
    timeout: float
    stop: Callable[[], None]
    """Raises `Interrupted` to end a wait."""
    soak: float = 0
    baselines: Mapping[Key, Baseline] = field(default_factory=dict)
    can_revert: bool = False
    shows_output: bool = False
    """A failure may carry a pod's log, since it is for a terminal."""
    hurting: bool = False
    """New pods have taken a workload below its floor. No newer commit may put off the revert."""
    soaked: dict[Key, "Subject"] = field(default_factory=dict)
    """The workloads of earlier waves whose new pods have had their soak, and must stay up while the deploy lasts."""
    shortfalls: dict[Key, Problem] = field(default_factory=dict)
    """The workloads whose pods work, and that have no room for all of them."""
    written: dict[Key, Live] = field(default_factory=dict)
    cleared: set[Key] = field(default_factory=set)
    """Deleted to make way for a write."""
    taken_down: set[Key] = field(default_factory=set)
    """Deleted to be created again."""
    warnings: list[Problem] = field(default_factory=list)
    """What its waits found that does not fail it."""
    abandoned: threading.Event = field(default_factory=threading.Event)
    """Set when one of several concurrent steps fails, so that the others stop waiting."""
    leaving_claims: list[Live] = field(default_factory=list)
    """Claims in git that someone has deleted. Once one is gone, pods wait for it to be created again."""
    _looked: float = 0

    @property
    def client(self) -> Client:
        return self.reader.client.guarded(self.lease.check)

    @property
    def record(self) -> Record:
        return self.journal.record

    def check(self) -> None:
        """Raise if the deploy must stop, or plan again."""
        self.lease.check()
        if self.lease.interrupted:
            raise Interrupted(f"interrupted by {self.lease.interrupted}")
        try:
            self.stop()
        except Superseded:
            if not self.hurting:
                raise
        if self.abandoned.is_set():
            raise Interrupted("another step failed")
        if self.leaving_claims and time.monotonic() - self._looked > 1:
            self._looked = time.monotonic()
            self._check_claims()

    def _check_claims(self) -> None:
        for claim in self.leaving_claims:
            if self.client.get(CLAIMS, claim.key.namespace, claim.key.name) is None:
                self.reader.wrote(CLAIMS, claim, gone=True)
                raise Stale(f"{claim.key} is gone")
