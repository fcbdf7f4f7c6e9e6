"""What state an app is in. The command line, the status page, the metrics and the forge all ask here."""

from enum import StrEnum

import msgspec

from reconciler.model.outcome import Outcome
from reconciler.model.record import Record


class AppStatus(msgspec.Struct, frozen=True):
    """What the daemon last found out about an app and its branch's newest commit."""

    outcome: Outcome
    applied: str
    """The record's applied revision at that time. Once that moves, this is out of date."""
    waiting: str = ""
    """Why the commit is not deployed yet. `outcome` is then its plan."""
    drift: tuple[str, ...] = ()
    """What the last repair had to leave, or keeps having to repair."""


class AppState(StrEnum):
    SUSPENDED = "suspended"
    REPAIRING = "repairing"
    DEPLOYING = "deploying"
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


def state_of(record: Record, status: AppStatus | None = None) -> AppState:
    """Return the app's state. Without the daemon's status, it is that of the applied revision alone."""
    if record.suspended:
        return AppState.SUSPENDED
    if record.pending and record.pending.trigger == "repair":
        return AppState.REPAIRING
    return _of_revision(record, status)


def is_deployed(record: Record, status: AppStatus | None, commit: str) -> bool:
    """Return whether the app runs what this commit holds, held deletes aside, and has been seen healthy with it."""
    if status is None or status.waiting or status.outcome.revision != commit or not status.outcome.deployed:
        return False
    live = _of_revision(record, status) in (AppState.DEPLOYED, AppState.DRIFTED, AppState.HELD)
    return live and record.verified


def _of_revision(record: Record, status: AppStatus | None) -> AppState:
    last = record.last_deploy
    if last and last.result == "pending":
        return AppState.DEPLOYING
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
