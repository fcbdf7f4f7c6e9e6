"""One app: deploy the newest commit when it may be, and repair drift in between."""

import math
import time
from contextlib import suppress
from dataclasses import dataclass

from msgspec.structs import replace

from reconciler.api import operations, records
from reconciler.api.clusters import Clusters
from reconciler.api.operations import Options
from reconciler.daemon.announcer import Announcer, assignment_name
from reconciler.daemon.board import Board, Posting
from reconciler.daemon.drift import FIGHT, Drift
from reconciler.daemon.head import Branch, Head
from reconciler.daemon.loop import Loop, back_off
from reconciler.daemon.metrics import Metrics
from reconciler.daemon.team import Duty
from reconciler.daemon.timing import Successor, Turn, delay
from reconciler.deploy.writer import Interrupted
from reconciler.model.app import App
from reconciler.model.errors import ReconcilerError
from reconciler.model.outcome import Change, Outcome, Problem
from reconciler.model.record import Record


@dataclass(frozen=True)
class Shared:
    clusters: Clusters
    branch: Branch
    board: Board
    announcer: Announcer
    metrics: Metrics
    timeout: float


class Worker:
    def __init__(self, app: App, shared: Shared) -> None:
        self.app, self._shared = app, shared
        self.loop = Loop(f"app {app.name}", self._step)
        self.duty = Duty(assignment_name(app.name), self.loop.wake)
        self.drift = Drift()
        self._turn = Turn()
        self._scheduled = ""
        """The commit that was newest when the app's schedule last came round."""
        self._record: Record | None = None
        """As we last left it. A difference is someone else's doing."""
        self._settled = ("", "")
        """The commit last dealt with, and why it has to wait."""
        self._retry, self._failures, self._failed_repairs = math.inf, 0, 0
        self._full = False
        self._fetched_after = self._fetching_after = ""
        self._overtaken: tuple[Change, ...] = ()
        """Applied by deploys that a newer commit ended, and so still to be reported."""

    def its_time(self, head: Head) -> None:
        self._scheduled = head.commit
        self.loop.wake(urgent=True)

    def check_fully(self) -> None:
        """Dry-run everything, on the caller's thread so that no deploy waits for it."""
        if self.duty.held and (head := self._shared.branch.head):
            self._full = bool(operations.drift(head.revision, self.app, Options(full=True)).changes)
            self._retry = 0
            self.drift.suspect()
            self.loop.wake()

    def _step(self) -> float | None:
        with self.duty.working:
            if not self.duty.held:
                self._record, self._settled = None, ("", "")
                self._shared.board.hand_on(self.app.name)
                return None
            record = records.watched(self._shared.clusters, self.app)
            if record != self._record:
                self.drift.suspect()
            due = self._follow(record)
            if self.drift.due <= time.monotonic() and self._on_duty():
                self._repair()
        return max(min(due, self.drift.due) - time.monotonic(), 0)

    def _head(self) -> Head:
        head = self._shared.branch.head
        assert head
        self.app = head.apps.get(self.app.name, self.app)
        return head

    def _knows_of(self, applied: str) -> bool:
        """Someone may have deployed a commit that we have not fetched yet, and we must not undo it."""

        def fetched(_: Head) -> None:
            self._fetched_after = applied
            self.loop.wake()

        if applied in ("", self._fetched_after, self._head().commit):
            self._fetched_after, self._fetching_after = applied, ""
        elif applied != self._fetching_after:
            self._fetching_after = applied
            self._shared.branch.after_fetch(fetched)
        return self._fetched_after == applied

    def _follow(self, record: Record) -> float:
        """Deal with the newest commit. Returns when to look at it again."""
        shared, before = self._shared, self._record
        if not self._knows_of(record.applied):
            return math.inf
        head = self._head()
        if (turn := self._turn.at(head, self.app)) > time.monotonic():
            return turn
        waiting, opens = delay(head, self.app, record, self._scheduled, shared.board)
        news = record != before and record.applied in ("", head.commit)
        self._record = record
        if self._settled in ((head.commit, ""), (head.commit, waiting)) and not news and time.monotonic() < self._retry:
            return min(opens, self._retry)
        if self._settled[0] != head.commit:
            self._failures = 0
        self._settled, self._retry = ("", ""), math.inf
        if head.errors:
            self._conclude(head, Outcome(self.app.name, head.commit, "failed", errors=head.errors))
        elif waiting:
            self._wait(head, waiting)
        else:
            self._deploy(head)
        return min(opens, self._retry)

    def _wait(self, head: Head, waiting: str) -> None:
        """A commit that has nothing for this app, or that could not be deployed anyway, has nothing to wait for."""
        plan = operations.plan(head.revision, self.app, Options())
        if plan.errors or all(change.drift for change in plan.changes):
            quiet = Outcome(self.app.name, head.commit, "synced", unchanged=plan.unchanged, kept=plan.kept)
            self._conclude(head, plan if plan.errors else quiet)
            return
        known = self._shared.board.get(self.app)
        if not known or (known.outcome.revision, known.waiting) != (head.commit, waiting):
            self._shared.announcer.say(self.app, "Waiting", f"{head.commit[:8]} waits: {waiting}")
        self._post(Posting(plan, waiting, known.drift if known else ()))
        self._settled = (head.commit, waiting)

    def _deploy(self, head: Head) -> None:
        shared = self._shared
        successor = Successor(head, self.app, shared.branch, shared.board)

        def stop() -> None:
            self._check_on_duty()
            successor.check(self._scheduled)

        outcome = operations.sync(head.revision, self.app, Options(timeout=shared.timeout, unattended=True, stop=stop))
        self._record = records.watched(shared.clusters, self.app)
        shared.metrics.count_changes(outcome)
        if outcome.result == "failed" and (successor.found or not self._on_duty()):
            self._overtaken += tuple(change for change in outcome.changes if outcome.applied and not change.held)
            self.loop.wake()
            return
        if self._record.applied == head.commit:
            self._fetched_after = head.commit
        if outcome.deployed and (outcome.applied or self._overtaken):
            shared.metrics.push_to_live.labels(self.app.name).observe(time.monotonic() - head.announced)
        if self._overtaken and (outcome.applied or outcome.deployed):
            changes = {change.key: change for change in (*self._overtaken, *outcome.changes)}
            outcome, self._overtaken = replace(outcome, changes=tuple(changes.values()), applied=True), ()
        self._conclude(head, outcome)

    def _conclude(self, head: Head, outcome: Outcome) -> None:
        shared, known = self._shared, self._shared.board.get(self.app)
        source = self._record.blocked if self._record and not head.errors else ""
        blocked = bool(source) and source == head.revision.rendered(self.app).digest
        if outcome.unfinished or (outcome.errors and not blocked):
            self._failures += 1
            self._retry = time.monotonic() + back_off(self._failures)
        last = known.outcome if known and not known.waiting else None
        same = last is not None and last.revision == outcome.revision and not outcome.applied
        if not (same and last and (blocked or _gist(last) == _gist(outcome))):
            shared.metrics.syncs.labels(self.app.name, outcome.result).inc()
            if outcome.changes or outcome.errors or not last or last.result != "synced":
                shared.announcer.outcome(self.app, outcome)
            self._post(Posting(outcome, drift=known.drift if known else ()))
        elif known:
            self._measure(known)
        self._settled = (head.commit, "")

    def _repair(self) -> None:
        shared = self._shared
        self.drift.begin()
        record = records.watched(shared.clusters, self.app)
        if record.suspended or not record.applied:
            return
        options = Options(timeout=shared.timeout, full=self._full, stop=self._check_on_duty)
        outcome, self._full = operations.repair(self._head().revision, self.app, options), False
        if record == self._record and outcome.applied:
            now = records.watched(shared.clusters, self.app)
            self._record = now if replace(now, history=record.history) == record else record
        self._failed_repairs = self._failed_repairs + 1 if outcome.errors or outcome.unfinished else 0
        if self._failed_repairs:
            self.drift.suspect(delay=back_off(self._failed_repairs))
        if self._on_duty():
            self._report_repair(outcome)

    def _report_repair(self, outcome: Outcome) -> None:
        shared = self._shared
        rows = self.drift.repaired(change.key for change in outcome.changes if outcome.applied)
        fights = [_fought_over(change) for change in outcome.changes if rows.get(change.key, 0) >= FIGHT]
        shared.metrics.repairs.labels(self.app.name).inc(len(rows))
        known = shared.board.get(self.app)
        notes = tuple(map(str, (*outcome.errors, *outcome.warnings, *fights)))
        if rows and min(rows.values()) <= FIGHT:
            behind = known and not known.outcome.deployed and known.outcome.revision != outcome.revision
            remarks = (
                [Problem(f"the newer revision {known.outcome.revision[:8]} is not deployed")]
                if known and behind
                else []
            )
            shared.announcer.outcome(
                self.app, replace(outcome, warnings=(*outcome.warnings, *fights, *remarks)), repair=True
            )
        elif new := [note for note in notes if not known or note not in known.drift]:
            shared.announcer.say(self.app, "Drift", "drift is not repaired", new, warning=True)
        # Between two rounds of a fight there is nothing to repair, and yet it is not over.
        if known and known.drift != notes and (notes or not self.drift.fighting):
            with suppress(ReconcilerError):
                self._post(replace(known, drift=notes))

    def _post(self, posting: Posting) -> None:
        self._measure(posting)
        self._shared.board.post(self.app, posting)

    def _measure(self, posting: Posting) -> None:
        metrics, outcome = self._shared.metrics, posting.outcome
        metrics.held.labels(self.app.name).set(sum(change.held for change in outcome.changes))
        metrics.deployed.labels(self.app.name).set(outcome.deployed and not posting.waiting)

    def _on_duty(self) -> bool:
        return self.duty.held and not self.loop.stopped

    def _check_on_duty(self) -> None:
        if not self._on_duty():
            raise Interrupted("the daemon stopped" if self.loop.stopped else "another replica has the app now")


def _gist(outcome: Outcome) -> object:
    """Equal for two tries that say the same."""
    return outcome.result, outcome.errors, [change.key for change in outcome.changes if change.held]


def _fought_over(change: Change) -> Problem:
    managers = " and ".join(sorted({found.manager for found in change.diff if found.manager})) or "something"
    remedy = "Stop it, or ignore the field in a policy."
    return Problem(f"{managers} keeps changing it back, so repairs are slowing down. {remedy}", change.key)
