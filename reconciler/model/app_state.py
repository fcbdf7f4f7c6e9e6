"""What state an app is in. The command line, the status page, the metrics and the forge all ask here."""

from enum import StrEnum

import msgspec
from msgspec.structs import replace

from reconciler.model.outcome import Change, Outcome, Problem
from reconciler.model.publishing import published_text
from reconciler.model.record import Authored, Obstacle, Record
from reconciler.model.text import shorten

QUIET_SECONDS = 600
"""Seconds without a repair after which drift no longer counts as returning."""
_KEPT = 50
_ERROR = 1000


class AppStatus(msgspec.Struct, frozen=True):
    """What the daemon last found out about an app and its branch's newest commit."""

    outcome: Outcome
    applied: str
    """The record's applied revision at that time. Once that moves, this is out of date."""
    waiting: str = ""
    """Why the commit is not deployed yet. `outcome` is then its plan."""
    drift: tuple[str, ...] = ()
    """What the last repair had to leave, or keeps having to repair."""
    terms: str = ""
    """A digest of the platform's entry and policies at that time, for an app with a source of its own."""
    fingerprint: str = ""
    """Set if the outcome also holds for any other commit that has this fingerprint."""
    commit: Authored | None = None
    """The last commit that changed the app, if the outcome is held, failed or waiting."""
    blocked: bool = False
    """The commit holds the very objects that failed, or were rolled back from."""
    contested: tuple[str, ...] = ()
    """The notes in `drift` about what keeps coming back."""


class AppState(StrEnum):
    UNKNOWN = "unknown"
    SUSPENDED = "suspended"
    REPAIRING = "repairing"
    DEPLOYING = "deploying"
    STUCK = "stuck"
    REVERTED = "reverted"
    ROLLED_BACK = "rolled back"
    FAILED = "failed"
    INTERRUPTED = "interrupted"
    NEW = "not deployed yet"
    BEHIND = "not at the newest commit"
    HELD = "held"
    WAITING = "waiting"
    UNVERIFIED = "not seen healthy"
    DRIFTED = "drifted"
    DEPLOYED = "deployed"


def state_of(record: Record, status: AppStatus | None = None, *, is_behind: bool = False) -> AppState:
    """Return the app's state. Without a status, it is that of the applied revision alone.

    `is_behind` says that a commit which is newer than both changes the app.
    """
    if record.suspended:
        return AppState.SUSPENDED
    if record.pending and record.pending.trigger == "repair":
        return AppState.REPAIRING
    state = _of_revision(record, status)
    return AppState.BEHIND if is_behind and state is AppState.DEPLOYED else state


def is_deployed(record: Record, status: AppStatus | None, commit: str) -> bool:
    """Return whether the app runs what this commit holds, held deletes aside, and has been seen healthy with it."""
    if status is None or status.waiting or status.outcome.revision != commit or not status.outcome.deployed:
        return False
    live = _of_revision(record, status) in (AppState.DEPLOYED, AppState.DRIFTED, AppState.HELD)
    return live and record.verified


def obstacle_of(outcome: Outcome, commit: Authored | None) -> Obstacle:
    """Return what a record keeps of a sync that was held or invalid."""
    errors = tuple(shorten(published_text(str(error)), _ERROR) for error in outcome.errors[:_KEPT])
    held = [(change.key, change.action, change.effect, change.data_loss) for change in outcome.changes if change.held]
    held.sort(key=lambda change: change[1] == "delete")
    return Obstacle(outcome.revision, commit, errors, tuple(held[:_KEPT]))


def status_by_hand(record: Record) -> AppStatus | None:
    """Return the status that the last sync by hand left, if something stood in its way."""
    if (obstacle := record.obstacle) is None:
        return None
    held = tuple(
        Change(key, action, "destructive", effect, data_loss=loses, held=True)
        for key, action, effect, loses in obstacle.held
    )
    errors = tuple(map(Problem, obstacle.errors))
    outcome = Outcome(record.app, obstacle.revision, "failed" if errors else "held", held, errors=errors)
    return AppStatus(outcome, record.applied, commit=obstacle.commit)


def is_lasting(status: AppStatus) -> bool:
    """Return whether a later commit that asks the same of the app would come to the same, with nothing to do."""
    outcome = status.outcome
    is_done = outcome.result == "synced" and not (status.waiting or outcome.unfinished)
    # A warning about an object, such as one that is left for another app, may end with a change to that app.
    return is_done and not any(warning.key for warning in outcome.warnings)


def is_kept_in_line(record: Record, status: AppStatus) -> bool:
    """Return whether repairs keep the app as git has it. Otherwise only a new plan can say that it still is."""
    return not (record.suspended or status.drift)


def carried_to(commit: str, status: AppStatus) -> AppStatus:
    """Return a lasting status as that of another commit."""
    before = status.outcome
    unchanged = before.unchanged + sum(change.action != "delete" and not change.runs for change in before.changes)
    return replace(status, outcome=replace(before, revision=commit, changes=(), applied=False, unchanged=unchanged))


def _of_revision(record: Record, status: AppStatus | None) -> AppState:
    last = record.last_deploy
    if last and last.result == "pending":
        return AppState.STUCK if last.stall else AppState.DEPLOYING
    if record.blocked and last and last.result == "rolled-back":
        return AppState.REVERTED
    if record.blocked and last and last.result == "failed":
        return AppState.FAILED
    if record.unsettled or record.hooks.outstanding:
        return AppState.INTERRUPTED
    if record.blocked:
        return AppState.ROLLED_BACK
    if status and (of_commit := _of_newest_commit(record, status)):
        return of_commit
    if not record.applied:
        return AppState.NEW
    if not record.verified:
        return AppState.UNVERIFIED
    return AppState.DRIFTED if status and status.drift else AppState.DEPLOYED


def _of_newest_commit(record: Record, status: AppStatus) -> AppState | None:
    if status.applied != record.applied:
        return AppState.BEHIND
    if status.outcome.errors:
        return AppState.FAILED
    if any(change.held for change in status.outcome.changes):
        return AppState.HELD
    return AppState.WAITING if status.waiting else None


def previewed(plan: Outcome, record: Record) -> Outcome | None:
    """Return the outcome of a commit that has nothing to wait for, being invalid or the same as what runs."""
    if plan.errors:
        return plan
    left_to_repair = all(change.drift and not record.suspended for change in plan.changes)
    is_deploying = record.pending is not None and record.pending.trigger != "repair"
    is_settled = record.verified and not (record.blocked or is_deploying)
    if is_settled and left_to_repair and not plan.off_record:
        return replace(plan, result="synced", changes=())
    return None
