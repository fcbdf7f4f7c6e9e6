"""One app's loop: while this replica has the app, follow the branch, and repair drift in between."""

import time
from collections.abc import Callable
from contextlib import suppress
from queue import SimpleQueue

from reconciler.api import operations, records
from reconciler.api.targets import foreign_source
from reconciler.cluster.lease import assignment_name
from reconciler.daemon.app.deploy import UNREAD_CHECK, Deployer
from reconciler.daemon.app.repair import Repairer
from reconciler.daemon.head import Head
from reconciler.daemon.loop import Loop
from reconciler.daemon.parts import Parts
from reconciler.daemon.poller import Poller
from reconciler.daemon.sharding import Assignment
from reconciler.deploy.session import Interrupted
from reconciler.model.app import App
from reconciler.model.app_state import AppStatus
from reconciler.model.errors import ReconcilerError
from reconciler.model.events import HandedOn, Looked
from reconciler.model.objects import Key
from reconciler.model.record import Record


class Worker:
    """Other threads only leave messages for it, which it takes up before each step."""

    def __init__(self, app: App, parts: Parts, poller: Poller) -> None:
        self.app, self._parts, self._poller = app, parts, poller
        self.loop = Loop(f"app {app.name}", self._step, parts.pool, lane=(app.source, app.context))
        self.assignment = Assignment(assignment_name(app.name), self.loop.wake)
        self._messages: SimpleQueue[Callable[[], None]] = SimpleQueue()
        self._deployer = Deployer(parts, poller, self._check)
        self._repairer = Repairer(parts, self._check)
        self._fetching_for: str | None = None
        self._repairs_under: tuple[bool, str] | None = None
        self._foreign: tuple[object, str | None] = (None, None)

    def its_time(self, head: Head) -> None:
        def note() -> None:
            self._deployer.scheduled = head.commit, head.terms(head.apps.get(self.app.name, self.app))

        self._leave(note)

    def changed(self, key: Key) -> None:
        self._repairer.drift.suspect(key)
        self.loop.wake()

    def check_fully(self) -> None:
        """Dry-run every object, on the caller's thread so that no deploy waits for it."""
        if self.assignment.held and self._poller.head:
            self._repairer.check_fully(self._poller.head, self.app)
            self._leave(lambda: self._deployer.judge_again())

    def _leave(self, message: Callable[[], None]) -> None:
        self._messages.put(message)
        self.loop.wake(urgent=True)

    def _step(self) -> float | None:
        while not self._messages.empty():
            self._messages.get()()
        # Read after the messages, so that it is no older than the fetch that one of them tells of.
        head = self._poller.head
        if head is None:
            return self._without_head()
        if (app := head.apps.get(self.app.name)) is None or app.context != self.app.context:
            # It is about to be retired.
            return None
        self.app = app
        with self.assignment.working:
            if self._parts.latest.reachable(self.app):
                self._decline_if_foreign(head)
            if not self.assignment.held:
                self._hand_on()
                return None
            try:
                due = self._work(head, self.app)
            except Interrupted:
                self._repairs_under = None
                return 0
        return max(due - time.monotonic(), 0)

    def _without_head(self) -> float:
        """Repair drift from the cache while the app's source fails, and has never answered."""
        with self.assignment.working, suppress(Interrupted):
            if self.assignment.held and self._poller.loop.error and self._repairer.drift.due <= time.monotonic():
                record = records.watched(self._parts.clusters, self.app)
                if head := self._poller.from_cache(record.applied):
                    self.app = head.apps.get(self.app.name, self.app)
                    self._repairer.repair(head, self.app)
                    self._repairer.keep_watch(self.app, record)
        return UNREAD_CHECK

    def _work(self, head: Head, app: App) -> float:
        parts, drift = self._parts, self._repairer.drift
        due = self._deployer.step(head, app, self._fetch)
        record = records.watched(parts.clusters, app)
        had_looked = self._repairs_under is not None
        # No watch tells of the drift that gathered during a suspension, or that half a revert left.
        if self._repairs_under != (record.suspended, record.blocked):
            self._repairs_under = (record.suspended, record.blocked)
            drift.suspect()
        if drift.due <= time.monotonic():
            self._repairer.repair(head, app)
            if had_looked and (status := parts.latest.get(app)) and status.outcome.result == "held":
                # What is held may have been done, or undone, by hand.
                self._deployer.judge_again()
                due = 0
        self._repairer.keep_watch(app, record)
        parts.latest.store(app)
        parts.emit(Looked(record, parts.latest.at(head, app), head.commit))
        return min(due, drift.due)

    def _fetch(self, applied: str) -> None:
        def note() -> None:
            self._deployer.fetched_for, self._fetching_for = applied, None

        if applied != self._fetching_for:
            self._fetching_for = applied
            self._poller.after_fetch(lambda _: self._leave(note))

    def _decline_if_foreign(self, head: Head) -> None:
        """Leave the app's Lease to the daemon of the source that it is bound to, and raise to say so."""
        record = records.watched(self._parts.clusters, self.app)
        cause = self._foreign_source(head, record)
        if cause is None and self.assignment.declined:
            self._hand_on()
        self.assignment.declined = cause is not None
        if cause:
            outcome = operations.failure(head.revision, self.app, cause)
            known = self._parts.latest.get(self.app)
            if known is None or known.outcome != outcome:
                self._parts.latest.post(self.app, AppStatus(outcome, record.applied, terms=head.terms(self.app)))
                self._parts.emit(HandedOn(self.app.name))
            raise ReconcilerError(cause)

    def _foreign_source(self, head: Head, record: Record) -> str | None:
        asked = head.commit, head.announced, record.binding, record.track, record.folder, record.listed
        if self._foreign[0] != asked:
            self._foreign = asked, foreign_source(head.revision, self.app, record)
        return self._foreign[1]

    def _hand_on(self) -> None:
        scheduled, self._deployer = self._deployer.scheduled, Deployer(self._parts, self._poller, self._check)
        self._deployer.scheduled, self._repairs_under = scheduled, None
        self._parts.latest.hand_on(self.app.name)
        self._parts.emit(HandedOn(self.app.name))

    def _check(self) -> None:
        if self.loop.stopped:
            raise Interrupted("the daemon stopped")
        if not self.assignment.held:
            raise Interrupted("the daemon lost the app's Lease")
