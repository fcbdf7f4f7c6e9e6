"""What the daemon does next about one app's commit, and what it makes of the result. No I/O, and the time passed in."""

import math
from collections.abc import Callable
from datetime import datetime
from enum import Enum
from typing import NamedTuple

from msgspec.structs import replace

from reconciler.api import windows
from reconciler.model.app import App
from reconciler.model.app_state import AppStatus, is_deployed, is_kept_in_line, is_lasting
from reconciler.model.outcome import Outcome
from reconciler.model.record import Record

_WINDOW_CHECK = 60


class Wait(NamedTuple):
    reason: str
    seconds: float = math.inf
    """After which to ask again, if nothing else will say that it is over."""
    for_app: bool = False


class Situation(NamedTuple):
    head: str
    """The branch's newest commit."""
    record: Record
    invalid: bool = False
    """Its `reconciler.yaml` cannot be read."""
    wait: Wait | None = None
    fetched_for: str | None = None
    """An applied revision that `head` is known to have been fetched after."""


class Judged(NamedTuple):
    """What an outcome was reached under. While all of it stands, so does the outcome."""

    head: str
    record: Record
    waiting: str | None
    stopped: bool
    """The commit is held or invalid, so it takes no earlier deploy's place."""


class Memory(NamedTuple):
    """All that a worker remembers. A new process starts from the empty one, and reaches the same end."""

    judged: Judged | None = None
    failures: int = 0
    retry_at: float = math.inf
    resume_at: float = -math.inf


class Action(Enum):
    FETCH = "fetch first, since someone has applied a commit that we may not have"
    RESUME = "finish, judge and perhaps revert a deploy that was cut off"
    REJECT = "report that the commit's configuration cannot be read"
    PREVIEW = "plan the commit, which has to wait"
    DEPLOY = "sync the commit"


class Rest(NamedTuple):
    until: float


def wait_for(app: App, *, suspended: bool, scheduled: bool, undeployed: str | None, now: datetime) -> Wait | None:
    """Return why a commit may not be deployed yet. `undeployed` is an app that it depends on and that is not there."""
    if suspended:
        return Wait(f"the app is suspended until `reconciler resume --app {app.name}`")
    if app.included and app.included.deploys == "never":
        return Wait(f"git suspends {app.included.origin}, or what defines it")
    if app.included and app.included.deploys == "by hand":
        return Wait(f"it has no automated sync, so only `reconciler sync --app {app.name}` deploys it")
    if app.schedule and not scheduled:
        return Wait(f"its next scheduled sync is at {windows.local(windows.next_sync(app, now), app.timezone)}")
    if opens := windows.closed_until(app, now):
        return Wait(windows.closed(app, now), min((opens - now).total_seconds(), _WINDOW_CHECK))
    if undeployed:
        return Wait(f"it depends on {undeployed}, which is not deployed at this commit", for_app=True)
    return None


def decide(situation: Situation, memory: Memory, now: float) -> Action | Rest:
    head, record, invalid, wait, fetched_for = situation
    if record.applied not in ("", head, fetched_for):
        return Action.FETCH
    judged = memory.judged if memory.judged and memory.judged.head == head else None
    not_replaced = invalid or wait is not None or (judged is not None and judged.stopped)
    resumes = not_replaced and is_cut_off(record)
    if resumes and memory.resume_at <= now:
        return Action.RESUME
    if judged and _stands(judged, record, wait) and now < memory.retry_at:
        look_again = now + wait.seconds if wait else math.inf
        return Rest(min(memory.retry_at, look_again, memory.resume_at if resumes else math.inf))
    if invalid:
        return Action.REJECT
    return Action.PREVIEW if wait else Action.DEPLOY


def may_carry_over(memory: Memory, known: AppStatus, record: Record) -> bool:
    """Return whether the known outcome still stands, and so needs no sync for a commit that asks the same."""
    judged = memory.judged
    if judged is None or judged.head != known.outcome.revision or memory.retry_at < math.inf:
        return False
    is_live = is_deployed(record, known, judged.head) and is_kept_in_line(record, known)
    return is_live and judged.record == _without_repairs(record)


def is_cut_off(record: Record) -> bool:
    """Return whether a deploy stopped before its revision was judged, and nothing forbids going on with it."""
    last = record.last_deploy
    if last is None or not last.cut_off or record.suspended:
        return False
    return last.trigger == "rollback" or not (record.verified or record.blocked)


def may_supersede(record: Record, timeout: float, now: datetime) -> bool:
    """Return whether a newer commit may end the pending deploy's wait.

    Each deploy has its own timeout, so an unbroken run of them must end, or a broken rollout is never reverted.
    """
    if record.blocked:
        return False
    began = None
    for deploy in record.deploys[1:]:
        if deploy.result != "superseded":
            break
        began = datetime.fromisoformat(deploy.started)
    return began is None or (now - began).total_seconds() < timeout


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


def status_after(known: AppStatus | None, found: AppStatus, *, blocked: bool) -> tuple[AppStatus, bool]:
    """Return the status to post, and whether it is news. `blocked` says that the commit's objects are blocked."""
    if known is None:
        return found, True
    found, before, outcome = replace(found, drift=known.drift, contested=known.contested), known.outcome, found.outcome
    is_same = (before.revision, known.terms, known.waiting) == (outcome.revision, found.terms, found.waiting)
    if outcome.applied or not is_same:
        return found, True
    # The report of the deploy that failed says more than a refusal to try it again.
    already_failed = blocked and not before.deployed
    if found.waiting or already_failed or _gist(before) == _gist(outcome):
        fingerprint = found.fingerprint if is_lasting(known) else ""
        return replace(known, applied=found.applied, fingerprint=fingerprint, blocked=found.blocked), False
    return found, True


def remember(
    memory: Memory, found: AppStatus, record: Record, *, final: bool, now: float, pause: Callable[[int], float]
) -> Memory:
    """Return the memory once a commit has an outcome. `final` says that its errors will not pass by themselves."""
    outcome = found.outcome
    judged = Judged(outcome.revision, _without_repairs(record), found.waiting or None, outcome.stopped)
    passing = outcome.unfinished or (bool(outcome.errors) and not final)
    if found.waiting or not passing:
        return Memory(judged, resume_at=memory.resume_at)
    same_commit = memory.judged is not None and memory.judged.head == outcome.revision
    failures = memory.failures + 1 if same_commit else 1
    return Memory(judged, failures, now + pause(failures), memory.resume_at)


def remember_resume(memory: Memory, record: Record, now: float, pause: Callable[[int], float]) -> Memory:
    """Return the memory after a try at finishing a deploy, which left this record."""
    if not is_cut_off(record):
        return memory._replace(resume_at=-math.inf)
    return memory._replace(failures=memory.failures + 1, resume_at=now + pause(memory.failures + 1))


def _stands(judged: Judged, record: Record, wait: Wait | None) -> bool:
    same_wait = judged.waiting is None or (wait is not None and wait.reason == judged.waiting)
    return same_wait and judged.record == _without_repairs(record)


def _without_repairs(record: Record) -> Record:
    """Return what only a deploy changes: no repair, progress message or suspension."""
    last = record.last_deploy
    history = (replace(last, message="", stall=None),) if last else ()
    return replace(
        record,
        pending=None,
        history=history,
        suspended=False,
        suspension=None,
        obstacle=None,
        hand_overs=(),
        instance="",
    )


def _gist(outcome: Outcome) -> object:
    """Return a value that is equal for two tries that say the same."""
    return outcome.result, outcome.errors, [change.key for change in outcome.changes if change.held]
