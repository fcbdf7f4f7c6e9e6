"""Tells the forge what became of each commit of the deployed branch."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field

from reconciler.api.pulls import PullRequests
from reconciler.daemon.board import Board, Posting
from reconciler.daemon.head import Head
from reconciler.model.outcome import Outcome
from reconciler.report import forges
from reconciler.source.repository import Repository

_COMMITS = 50
"""Only the latest this many are reported on."""
_LAG = (2, 10, 60)
"""A forge may send the push before it marks the pull request as merged, so we ask again after these many seconds."""


@dataclass
class _Commit:
    parent: str
    tip: bool
    """It was the branch's newest commit, so it gets a status."""
    outcomes: dict[str, Outcome] = field(default_factory=dict)
    pending: str | None = None
    said: list[Outcome] | None = None
    asks: list[float] = field(default_factory=list)


class Results:
    """An app's result for a commit is its first outcome at that commit or a later one."""

    def __init__(self, pulls: PullRequests, repository: Repository, board: Board) -> None:
        self._pulls, self._repository, self._board = pulls, repository, board
        self._commits: dict[str, _Commit] = {}
        self._last = ""

    def begin(self, since: str) -> None:
        """`since` is the last commit that was deployed before we took over."""
        self._commits, self._last = {}, since

    def step(self, head: Head, merged: Callable[[list[int]], None]) -> float | None:
        self._extend(head)
        postings = {app.name: posting for app in head.apps.values() if (posting := self._board.get(app))}
        for posting in postings.values():
            self._collect(posting)
        for commit, noted in list(self._commits.items()):
            if head.apps.keys() <= noted.outcomes.keys():
                self._report(commit, noted, merged)
                if commit != head.commit and not noted.asks:
                    del self._commits[commit]
            elif noted.tip:
                waits = [f"{name} waits: {p.waiting}" for name, p in postings.items() if p.waiting]
                if noted.pending != (waiting := next(iter(waits), "")) and commit == head.commit:
                    forges.report_sync_started(self._pulls.forge, commit, waiting)
                    noted.pending = waiting
        asks = [noted.asks[0] for noted in self._commits.values() if noted.asks]
        return max(min(asks) - time.monotonic(), 0) if asks else None

    def _extend(self, head: Head) -> None:
        if head.commit not in self._commits:
            steps = self._repository.steps(self._last, head.commit, _COMMITS) or self._repository.steps(
                "", head.commit, 1
            )
            self._commits |= {commit: _Commit(parent, commit == head.commit) for commit, parent in steps}
            self._commits = dict(list(self._commits.items())[-_COMMITS:])
            self._last = head.commit

    def _collect(self, posting: Posting) -> None:
        outcome, order = posting.outcome, list(self._commits)
        if not posting.waiting and outcome.revision in order:
            for commit in order[: order.index(outcome.revision)]:
                self._commits[commit].outcomes.setdefault(outcome.name, outcome)
            self._commits[outcome.revision].outcomes[outcome.name] = outcome

    def _report(self, commit: str, noted: _Commit, merged: Callable[[list[int]], None]) -> None:
        forge, outcomes, now = self._pulls.forge, list(noted.outcomes.values()), time.monotonic()
        if noted.said == outcomes and not (noted.asks and noted.asks[0] <= now):
            return
        # The status is written last, so one that is there says that an earlier process did all of this.
        if noted.said is None and noted.tip and forges.sync_reported(forge, commit, outcomes):
            noted.said = outcomes
            return
        merged(numbers := self._pulls.report_deploy(commit, noted.parent, outcomes))
        if noted.tip:
            forges.report_sync(forge, commit, outcomes)
        later = noted.asks[1:] if noted.said == outcomes else [now + lag for lag in _LAG if noted.tip]
        noted.said, noted.asks = outcomes, [] if numbers else later
