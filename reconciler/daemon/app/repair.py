"""Repairs one app's drift, and says so without repeating itself."""

from collections.abc import Callable

from msgspec.structs import replace

from reconciler.api import deployed, health, operations, records
from reconciler.api.options import Options
from reconciler.daemon.app.drift import CONTESTED, Drift
from reconciler.daemon.head import Head
from reconciler.daemon.loop import back_off
from reconciler.daemon.parts import Parts
from reconciler.model.app import App
from reconciler.model.app_state import QUIET_SECONDS
from reconciler.model.events import DriftLeft, Repaired
from reconciler.model.outcome import Change, Outcome, Problem
from reconciler.model.publishing import is_words
from reconciler.model.record import Record
from reconciler.model.text import some

_WITHOUT_WATCH = 120


class Repairer:
    def __init__(self, parts: Parts, check: Callable[[], None]) -> None:
        self._parts, self._check = parts, check
        self.drift = Drift()
        self._failures, self._full = 0, False
        self._watched_for: object = None

    def keep_watch(self, app: App, record: Record) -> None:
        """See that we hear of changes to the objects of an app with an account, whose own reads start no watch.

        The watches are ours, and only wake it. Where we may not have one, it looks every few minutes.
        """
        deploy = record.applied, record.last_deploy
        if not app.account or deploy == self._watched_for:
            return
        if health.watch_objects(self._parts.clusters, app):
            self._watched_for = deploy
        else:
            self.drift.suspect(delay=_WITHOUT_WATCH)

    def check_fully(self, head: Head, app: App) -> None:
        if operations.drift(head.revision, app, Options(full=True)).changes:
            self._full = True
            self.drift.suspect()

    def repair(self, head: Head, app: App) -> None:
        self._check()
        record = records.watched(self._parts.clusters, app)
        self.drift.begin()
        if not record.applied:
            return
        if head.revision.unsigned:
            # A commit that may not be deployed may not widen a repair's rights either.
            app = deployed.as_recorded(app, record)
        if why := _why_not_repaired(app, record):
            self._report(app, _unrepaired(operations.drift(head.revision, app, Options()), why), record)
            return

        def recorded(_: Record, after: Record) -> None:
            nonlocal record
            record = after

        options = Options(
            timeout=self._parts.timeout, full=self._full, unattended=True, stop=self._check, recorded=recorded
        )
        outcome, self._full = operations.repair(head.revision, app, options), False
        if outcome.errors or outcome.unfinished:
            self._failures += 1
            self.drift.suspect(delay=back_off(self._failures))
            self._check()
        else:
            self._failures = 0
        self._report(app, outcome, record)

    def _report(self, app: App, outcome: Outcome, record: Record) -> None:
        parts, known = self._parts, self._parts.latest.get(app)
        in_a_row = self.drift.repaired(change.key for change in outcome.changes if outcome.applied)
        remarks = [_contested(change) for change in outcome.changes if in_a_row.get(change.key, 0) >= CONTESTED]
        contested = tuple(map(str, remarks))
        notes = (*map(str, (*outcome.errors, *outcome.warnings)), *contested)
        routine = all(count > CONTESTED for count in in_a_row.values())
        if in_a_row:
            if known and not known.outcome.deployed and known.outcome.revision != outcome.revision:
                remarks.append(Problem(f"the newer revision {known.outcome.revision[:8]} is not deployed"))
            told = replace(_no_better_than_its_deploy(outcome, record), warnings=(*outcome.warnings, *remarks))
            parts.emit(Repaired(app, told, routine))
        new = tuple(note for note in notes if known is None or note not in known.drift)
        if new and routine:
            parts.emit(DriftLeft(app, new))
        # Between two repairs of a contested object there is nothing to repair, and yet it is not over.
        if known and known.drift != notes and (notes or not self.drift.contested):
            parts.latest.post(app, replace(known, drift=notes, contested=contested))
        if self.drift.contested:
            self.drift.suspect(delay=QUIET_SECONDS)


def _why_not_repaired(app: App, record: Record) -> str | None:
    if record.suspended:
        return "the app is suspended"
    if app.included and (app.included.deploys == "never" or not app.included.repairs):
        return f"{app.included.origin} turns repairs off"
    return None


def _no_better_than_its_deploy(repair: Outcome, record: Record) -> Outcome:
    """Return what to publish of a repair. It finishes no deploy, so it may not call such a revision synced."""
    last = record.last_deploy
    if last is None or not (last.cut_off or last.result == "failed") or repair.errors:
        return repair
    ending = "has not finished" if last.cut_off else "failed"
    error = Problem(f"this drift is repaired, but deploy {last.number} {ending}. `reconciler status` says why.")
    return replace(repair, result="failed", errors=(error,))


def _unrepaired(drift: Outcome, why: str) -> Outcome:
    notes = (Problem(f"it has drifted{_how(change)}, and {why}", change.key) for change in drift.changes)
    return replace(drift, changes=(), warnings=tuple(notes))


def _how(change: Change) -> str:
    if change.action == "create":
        return " (it was deleted)"
    fields = [found.path for found in change.diff if is_words(found.path)]
    return f" ({some(fields, 3)})" if fields else ""


def _contested(change: Change) -> Problem:
    managers = sorted({found.manager for found in change.diff if found.manager and is_words(found.manager)})
    rival, remedy = " and ".join(managers) or "something", "Stop it, or ignore the field in a policy."
    return Problem(f"{rival} keeps changing it back, so repairs are slowing down. {remedy}", change.key)
