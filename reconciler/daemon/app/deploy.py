"""Carries out what `decide` says about one app's commit."""

import math
import time
from collections.abc import Callable
from datetime import UTC, datetime

from msgspec.structs import replace

from reconciler.api import blame, deployed, operations, records
from reconciler.api.options import Options
from reconciler.api.revision import Revision
from reconciler.api.targets import is_blocked
from reconciler.daemon.app import decide
from reconciler.daemon.app.decide import Action, Memory, Rest, Situation, Wait
from reconciler.daemon.app.successor import Successor
from reconciler.daemon.head import Head
from reconciler.daemon.loop import back_off
from reconciler.daemon.parts import Parts
from reconciler.daemon.poller import Poller
from reconciler.model import revisions
from reconciler.model.app import App
from reconciler.model.app_state import AppState, AppStatus, carried_to, is_deployed, is_lasting, state_of
from reconciler.model.errors import SourceError
from reconciler.model.events import Applied, Concluded, Waiting
from reconciler.model.objects import Key
from reconciler.model.outcome import Change, Outcome
from reconciler.model.record import Authored, Record
from reconciler.report.record import why_blocked

UNREAD_CHECK = 2
"""Seconds between looks at a source that has never answered."""


def _is_rollback(record: Record) -> bool:
    return record.last_deploy is not None and record.last_deploy.trigger == "rollback"


def _is_as_recorded(head: Head, app: App, record: Record) -> bool:
    """Return whether the head's commit means to the app what it does in the record."""
    return revisions.under(record, head.commit, head.revision.origin(app).place) == record


def _to_blame(head: Head, app: App, record: Record, found: AppStatus, known: AppStatus | None) -> Authored | None:
    """Return the commit to name for a status that is held, failed or waiting."""
    if found.outcome.result == "synced" and not found.waiting:
        return None
    earlier = (known.outcome.revision, known.commit) if known and known.commit else None
    if head.errors:
        is_the_same = known is not None and known.outcome.errors == head.errors
        return earlier[1] if earlier and is_the_same else blame.authored(head.revision, head.commit)
    if record.applied == head.commit and record.running:
        return record.running.blamed
    return blame.last_change(head.revision, app, record, earlier)


class Deployer:
    """Only its worker's steps may call it."""

    def __init__(self, parts: Parts, poller: Poller, check: Callable[[], None]) -> None:
        """`check` raises `Interrupted` once this replica must stop."""
        self._parts, self._poller, self._check = parts, poller, check
        self._memory = Memory()
        self._superseded: dict[Key, Change] = {}
        """Applied by deploys that a newer commit ended, and so still to be reported."""
        self.scheduled: tuple[str, str] | None = None
        """The commit that was newest when the app's schedule last came round, and the app's terms then."""
        self.fetched_for: str | None = None
        self._terms: str | None = None

    def judge_again(self) -> None:
        self._memory = self._memory._replace(retry_at=-math.inf)

    def step(self, head: Head, app: App, fetch: Callable[[str], None]) -> float:
        """Take one action, and return when to be called again at the latest. `fetch` is given the applied revision."""
        self._note_terms(head.terms(app))
        record = records.watched(self._parts.clusters, app)
        wait = self._wait_at(head, app, suspended=record.suspended)
        situation = Situation(head.commit, record, bool(head.errors), wait, self.fetched_for)
        match decide.decide(situation, self._memory, time.monotonic()):
            case Rest(until):
                return until
            case Action.FETCH:
                fetch(record.applied)
                return math.inf
            case Action.RESUME:
                self._resume(head, app, record)
            case Action.REJECT:
                self._conclude(head, app, Outcome(app.name, head.commit, "failed", errors=head.errors), record)
            case Action.PREVIEW | Action.DEPLOY if self._carry_over(head, app, record):
                pass
            case Action.PREVIEW:
                assert wait
                self._preview(head, app, record, wait)
            case Action.DEPLOY if self._leave_drift(head, app, record):
                pass
            case Action.DEPLOY:
                outcome, record = self._sync(head, app, head.revision, record, resuming=False)
                if outcome:
                    self._conclude(head, app, outcome, record)
        if record.applied == head.commit:
            self.fetched_for = head.commit
        return 0

    def _note_terms(self, terms: str) -> None:
        """Take a change of the app's terms as a new commit."""
        if self._terms not in (None, terms):
            self._memory = Memory(resume_at=self._memory.resume_at)
        self._terms = terms

    def _carry_over(self, head: Head, app: App, record: Record) -> bool:
        """Conclude a commit that does not concern the app, with no write, and return whether it is one."""
        known, history = self._parts.latest.get(app), head.revision.history
        if not (known and known.fingerprint and decide.may_carry_over(self._memory, known, record)):
            return False
        since = known.outcome.revision
        if known.fingerprint != head.fingerprint(app):
            return False
        # The record has to move on from what a force-push has dropped, or a registry may.
        if history is None or not history.contains(head.commit, since) or head.revision.has_approvals(app, since):
            return False
        status = carried_to(head.commit, known)
        self._memory = decide.remember(self._memory, status, record, final=False, now=time.monotonic(), pause=back_off)
        self._parts.latest.post(app, status, is_carried=True)
        self._parts.emit(Concluded(app, status.outcome, routine=True))
        return True

    def _leave_drift(self, head: Head, app: App, record: Record) -> bool:
        """Conclude a commit whose sync would only be a repair, if the app has none, and return whether it is one."""
        if not app.included or app.included.repairs or not record.verified:
            return False
        plan = operations.plan(head.revision, app, Options(public=True))
        outcome = decide.previewed(plan, record) if plan.changes and not plan.errors else None
        if outcome:
            self._conclude(head, app, outcome, record)
        return outcome is not None

    def _wait_at(self, head: Head, app: App, *, suspended: bool = False) -> Wait | None:
        undeployed = next((other.name for other in head.needs(app) if not self._is_deployed(other, head, app)), None)
        scheduled = bool(app.schedule) and self.scheduled == (head.commit, head.terms(app))
        wait = decide.wait_for(
            app, suspended=suspended, scheduled=scheduled, undeployed=undeployed, now=datetime.now(UTC)
        )
        if wait and any(self._parts.head_of(other) is None for other in head.needs(app)):
            # Nothing tells us when its remote gives up.
            return wait._replace(seconds=min(wait.seconds, UNREAD_CHECK))
        return wait

    def _is_deployed(self, other: App, head: Head, app: App) -> bool:
        """Return whether an app that this one needs runs the newest commit of its source."""
        latest = self._parts.latest
        its_head = head if other.source == app.source else self._parts.head_of(other)
        if its_head is None:
            return self._parts.is_unread(other) and self._runs_as_listed(other)
        if its_head.apps.get(other.name) != other:
            # A new commit of the platform has reached one of the two heads, and is about to reach the other.
            return False
        status = latest.at(its_head, other)
        return status is not None and is_deployed(records.watched(self._parts.clusters, other), status, its_head.commit)

    def _runs_as_listed(self, app: App) -> bool:
        """Return whether an app whose remote is down is healthy, and was deployed with the entry that it has now."""
        if not self._parts.latest.reachable(app):
            return False
        record = records.watched(self._parts.clusters, app)
        if record.listed is None or state_of(record) is not AppState.DEPLOYED:
            return False
        now = replace(app, namespace=app.namespace or record.listed.app.namespace)
        return deployed.as_recorded(app, record) == now

    def _sync(
        self, head: Head, app: App, revision: Revision, record: Record, *, resuming: bool
    ) -> tuple[Outcome | None, Record]:
        """Return the outcome, or None if a newer commit ended the deploy, and the record as the deploy left it."""
        successor = Successor(self._parts, self._poller, head, app, self._wait_at)

        def stop() -> None:
            self._check()
            successor.check()

        def recorded(_: Record, after: Record) -> None:
            nonlocal record
            record = after

        options = Options(
            timeout=self._parts.timeout,
            soak=self._parts.soak,
            resuming=resuming,
            unattended=True,
            stop=stop,
            recorded=recorded,
        )
        finishes_rollback = resuming and _is_rollback(record)
        outcome = (operations.rollback if finishes_rollback else operations.sync)(revision, app, options)
        if outcome.applied:
            self._parts.emit(Applied(outcome, time.monotonic() - head.announced))
        if outcome.result == "failed":
            self._check()
        if outcome.result == "failed" and successor.found:
            self._superseded |= {change.key: change for change in outcome.changes if not change.held}
            return None, record
        if self._superseded and (outcome.applied or outcome.deployed):
            changes = self._superseded | {change.key: change for change in outcome.changes}
            outcome, self._superseded = replace(outcome, changes=tuple(changes.values()), applied=True), {}
        return outcome, record

    def _resume(self, head: Head, app: App, record: Record) -> None:
        outcome: Outcome | None
        current, app = app, deployed.as_recorded(app, record) if head.revision.unsigned else app
        try:
            if _is_rollback(record) or record.listed or record.pins:
                revision, app = head.revision.as_deployed(app, record, record.applied)
            else:
                revision = head.revision.at(record.applied)
        except SourceError:
            # It was never pushed. The app's state says that its deploy is interrupted.
            outcome = None
        else:
            outcome, record = self._sync(head, revision.as_then(app), revision, record, resuming=True)
        self._memory = decide.remember_resume(self._memory, record, time.monotonic(), back_off)
        if outcome and outcome.revision == head.commit and _is_as_recorded(head, current, record):
            self._conclude(head, app, outcome, record)
        elif outcome and outcome.judged:
            self._parts.emit(Concluded(app, outcome, routine=False))

    def _preview(self, head: Head, app: App, record: Record, wait: Wait) -> None:
        if is_blocked(head.revision, app, record):
            self._conclude(head, app, operations.failure(head.revision, app, why_blocked(record)), record)
            return
        plan = operations.plan(head.revision, app, Options(public=True))
        unseen = wait.for_app and any(other.source != app.source for other in head.needs(app))
        if unseen and plan.errors and head.fingerprint(app):
            # Its files are sound, and the plan does not know what the other source is about to give it.
            plan, outcome = replace(plan, result="planned", errors=()), None
        else:
            outcome = decide.previewed(plan, record)
        if outcome:
            self._conclude(head, app, outcome, record)
        elif self._post(head, app, AppStatus(plan, record.applied, wait.reason), record, blocked=False, final=False):
            self._parts.emit(Waiting(app, head.commit, wait.reason))

    def _conclude(self, head: Head, app: App, outcome: Outcome, record: Record) -> None:
        outcome, known = operations.on_cluster(head.revision, app, outcome), self._parts.latest.get(app)
        blocked = not head.errors and is_blocked(head.revision, app, record)
        was_synced = known is not None and not known.waiting and known.outcome.result == "synced"
        routine = was_synced and not (outcome.changes or outcome.errors)
        if self._post(head, app, AppStatus(outcome, record.applied), record, blocked=blocked, final=bool(head.errors)):
            self._parts.emit(Concluded(app, outcome, routine))

    def _post(self, head: Head, app: App, found: AppStatus, record: Record, *, blocked: bool, final: bool) -> bool:
        """Remember and post what was found, and return whether it is news."""
        now, known = time.monotonic(), self._parts.latest.get(app)
        lasts = is_lasting(found) and found.outcome.revision == head.commit
        found = replace(found, terms=head.terms(app), fingerprint=head.fingerprint(app) if lasts else "")
        found = replace(found, blocked=blocked, commit=None if blocked else _to_blame(head, app, record, found, known))
        self._memory = decide.remember(self._memory, found, record, final=final or blocked, now=now, pause=back_off)
        status, news = decide.status_after(known, found, blocked=blocked)
        self._parts.latest.post(app, status, is_carried=not news and status == known)
        return news
