"""What a deploy is told to do."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from reconciler.cluster.reader import Reader
from reconciler.model.record import Record
from reconciler.model.transitions import Block
from reconciler.observe.target import Target


class Targets(Protocol):
    """How a deploy asks for manifests, which only the layer above it can read."""

    def wanted(self, record: Record, *, after_waiting: bool) -> Target:
        """Return what to deploy, or raise if the record forbids it. It is asked again once the Lease was waited for."""

    def reverting(self, failed: Target, record: Record, revision: str) -> Target:
        """Return the same app at its last good revision."""

    def block(self, record: Record) -> Block | None:
        """Return what the daemon must leave alone from now on."""


@dataclass(frozen=True)
class Order:
    app: str
    targets: Targets
    reader: Reader
    """Has the app's rights."""
    state_reader: Reader
    """May keep state and Leases in `state_namespace`."""
    state_namespace: str
    wait: bool
    verify_all: bool
    """Everything never seen healthy must be, touched or not, as when other apps depend on it."""
    timeout: float
    soak: float
    attended: bool
    """It is for a terminal, so a failure may carry a pod's log."""
    stop: Callable[[], None]
    """Called during every wait. It raises `Interrupted` to end the deploy there."""
