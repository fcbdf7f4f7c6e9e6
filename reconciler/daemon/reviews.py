"""Keeps the plan in each open pull request current."""

import logging
import time
from typing import NamedTuple

from reconciler.api.pulls import PullRequests
from reconciler.model.errors import ReconcilerError
from reconciler.report.forges import ForgeError, PullRequest
from reconciler.source.repository import Snapshot

log = logging.getLogger(__name__)

_STALE = 600
"""Seconds after which a plan is made again regardless: pod counts change with no drift."""


class _Done(NamedTuple):
    head: str
    base: str
    apps: frozenset[str]
    began: float
    lasts: float
    error: str = ""


class Reviews:
    def __init__(self, pulls: PullRequests) -> None:
        self._pulls = pulls
        self._done: dict[int, _Done] = {}
        self._changed: dict[str, float] = {}
        self._queue: list[tuple[PullRequest, Snapshot]] = []
        self._calm = False
        self.look = True
        """Set to have the open pull requests listed again."""

    def cluster_changed(self, app: str) -> None:
        self._changed[app] = time.monotonic()

    def merged(self, numbers: list[int]) -> None:
        """A plan must not overwrite a result."""
        self._queue = [item for item in self._queue if item[0].number not in numbers]

    def step(self, calm: bool) -> bool:
        """Plans at most one pull request, and says whether more are due.

        While a commit is being deployed, only pushes are planned: every other comment would be edited twice.
        """
        self.look |= calm and not self._calm
        self._calm = calm
        if self.look:
            self.look = False
            try:
                self._list()
            except ReconcilerError:
                self.look = True
                raise
        if self._queue:
            self._review(*self._queue[0])
            del self._queue[0]
        return bool(self._queue)

    def _list(self) -> None:
        pulls = [pull for pull in self._pulls.forge.open_pulls() if pull.base == self._pulls.branch]
        self._done = {pull.number: self._done[pull.number] for pull in pulls if pull.number in self._done}
        base = self._pulls.base() if pulls else None
        # Someone is waiting for a pull request that was just pushed to.
        pulls.sort(key=lambda pull: pull.number in self._done and self._done[pull.number].head == pull.head)
        self._queue = [(pull, base) for pull in pulls if base and self._due(pull, base)]

    def _due(self, pull: PullRequest, base: Snapshot) -> bool:
        done = self._done.get(pull.number)
        if not done or done.head != pull.head:
            return True
        disturbed = any(self._changed.get(app, 0) > done.began for app in done.apps)
        return self._calm and (done.base != base.revision or disturbed or time.monotonic() - done.began > done.lasts)

    def _review(self, pull: PullRequest, base: Snapshot) -> None:
        last = self._done.get(pull.number)
        again = min(2 * last.lasts, _STALE) if last and last.error and last.head == pull.head else 1
        done = _Done(pull.head, base.revision, frozenset(), time.monotonic(), _STALE)
        try:
            review = self._pulls.review(pull, base)
            done = done._replace(apps=frozenset(outcome.name for outcome in review.outcomes), error=review.refusal)
            if unjudged := [outcome for outcome in review.outcomes if not outcome.judged]:
                done = done._replace(lasts=again, error=str(unjudged[0].errors[0]))
        except ReconcilerError as error:
            # What is wrong with one pull request must not hold up the others.
            if isinstance(error, ForgeError) and error.transient:
                raise
            done = done._replace(lasts=again, error=str(error))
        if done.error and not (last and last.error == done.error):
            log.warning("pull request %d is not planned: %s", pull.number, done.error)
        self._done[pull.number] = done
