"""What every app's worker uses."""

from dataclasses import dataclass

from reconciler.api.clusters import Clusters
from reconciler.daemon.announcer import Announcer
from reconciler.daemon.board import Board
from reconciler.daemon.head import Branch, Head
from reconciler.daemon.metrics import Metrics


@dataclass(frozen=True)
class Shared:
    clusters: Clusters
    branch: Branch
    board: Board
    announcer: Announcer
    metrics: Metrics
    timeout: float

    @property
    def head(self) -> Head:
        """There are no workers before the first one."""
        assert self.branch.head
        return self.branch.head
