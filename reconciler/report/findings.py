"""What is wrong with an app, since when, which commit did it, and what to type. Every report of that asks here."""

import shlex
from collections.abc import Iterator
from itertools import takewhile
from typing import Literal, NamedTuple

from reconciler.model import revisions, transitions
from reconciler.model.app_health import ObjectHealth
from reconciler.model.app_state import AppState, AppStatus, state_of
from reconciler.model.record import Authored, Deploy, Record
from reconciler.model.standing import Standing
from reconciler.model.text import plural, some
from reconciler.report import wording
from reconciler.report.moments import commit_text, person

Tone = Literal["bad", "attention", "busy", "good"]
TONES: tuple[Tone, ...] = ("bad", "attention", "busy", "good")
Kind = Literal[
    "unreachable",
    "unhealthy",
    "unknown",
    "stuck",
    "deploying",
    "interrupted",
    "reverted",
    "failed",
    "rolled back",
    "not seen healthy",
    "invalid",
    "held",
    "waiting",
    "suspended",
    "drift",
]


class Step(NamedTuple):
    purpose: str
    text: str
    """A command, or a line for a commit message."""


class Finding(NamedTuple):
    kind: Kind
    tone: Tone
    title: str
    commit: Authored | None = None
    """The commit that it is about, which the title leads up to."""
    since: str = ""
    causes: tuple[str, ...] = ()
    steps: tuple[Step, ...] = ()
    until: tuple[str, str] | None = None
    """What will happen by itself, and when."""

    @property
    def joint(self) -> str:
        """What stands between its title and its commit."""
        return " " if self.title.endswith(" to") else ": "


def findings(standing: Standing) -> list[Finding]:
    """Return all that someone may need to know or do, the most urgent first."""
    if standing.unreachable:
        check = Step("To try the cluster", _command(standing, "status"))
        title = "Its state cannot be read"
        return [Finding("unreachable", "bad", title, None, standing.health.checked, (standing.unreachable,), (check,))]
    found = [*_of_health(standing), *_of_deploy(standing), *_of_newer_commit(standing), *_of_upkeep(standing)]
    return sorted(found, key=lambda finding: TONES.index(finding.tone))


def urgency(standing: Standing, found: list[Finding]) -> tuple[bool, int, str]:
    """Return what sorts apps by their findings, with those that are down first."""
    return standing.health_state != "unhealthy", TONES.index(found[0].tone if found else "good"), standing.name


def _command(standing: Standing, verb: str, *more: str) -> str:
    source = _source_of(standing) if verb in ("plan", "sync") else ()
    return shlex.join(["reconciler", verb, *source, "--app", standing.name, *standing.flags, *more])


def _source_of(standing: Standing) -> Iterator[str]:
    """Yield the arguments by which `plan` and `sync` read what the app was deployed from, in any folder."""
    record = standing.record
    origin = record.listed or record
    if origin.binding is None:
        return
    # A URL cannot name a folder in its repository.
    if not origin.folder or origin.location.startswith("/"):
        yield origin.location
    if origin.ref:
        yield from ("--ref", origin.ref)
    yield from standing.description


def _of_health(standing: Standing) -> Iterator[Finding]:
    if broken := standing.health.those("unhealthy"):
        since = min((one.since for one in broken if one.since), default="")
        title = f"Unhealthy: {plural(len(broken), 'object')} down"
        steps = (_look_at(broken[0], standing), *_way_back(standing))
        yield Finding("unhealthy", "bad", title, None, since, tuple(map(str, broken)), steps)
    if unknown := standing.health.those("unknown"):
        title = f"The health of {plural(len(unknown), 'object')} is unknown"
        steps = (_look_at(unknown[0], standing),)
        yield Finding("unknown", "attention", title, causes=tuple(map(str, unknown)), steps=steps)


def _look_at(unwell: ObjectHealth, standing: Standing) -> Step:
    key, pod, flags = unwell.key, unwell.failing_pod, standing.flags
    if unwell.message == "missing":
        return Step("To see what a sync would restore", _command(standing, "plan"))
    context = flags[:2] if flags[:1] == ("--context",) else ()
    kubectl = ["kubectl", *context, *(("-n", key.namespace) if key.namespace else ())]
    if pod and pod.container:
        previous = ["--previous"] if pod.restarted else []
        return Step("To read its log", shlex.join([*kubectl, "logs", pod.name, "-c", pod.container, *previous]))
    kind = ".".join(filter(None, [key.kind.lower(), key.group]))
    return Step("To look closer", shlex.join([*kubectl, "describe", *(("pod", pod.name) if pod else (kind, key.name))]))


def _way_back(standing: Standing) -> Iterator[Step]:
    """Yield the rollback to the good deploy before what runs, if there is one."""
    record, running = standing.record, standing.record.running
    if record.pending or running is None:
        return
    left = {running.revision, *record.left}
    earlier = (deploy for deploy in record.history if deploy.number < running.number and deploy.good)
    if good := next((deploy for deploy in earlier if deploy.revision not in left), None):
        command = _command(standing, "rollback", "--to", str(good.number))
        yield Step(f"To go back to {commit_text(good.blamed)}", command)


def _of_deploy(standing: Standing) -> Iterator[Finding]:
    record, last = standing.record, standing.record.last_deploy
    if last is None:
        return
    again = Step("To try it again", _command(standing, "sync"))
    causes: tuple[str, ...] = (last.message,) if last.message else ()
    if (first := _first_failure(record)) and first.blamed.id != last.blamed.id:
        causes += (f"Every deploy has failed since {commit_text(first.blamed)}.",)
    stays = "It stays so until a sync, or a commit that changes this app."
    # A suspension hides none of this.
    match state_of(transitions.resume(record)):
        case AppState.DEPLOYING | AppState.STUCK:
            yield _pending(standing, last)
        case AppState.REVERTED:
            yield Finding("reverted", "bad", "Reverted", last.blamed, last.finished, (*causes, stays), (again,))
        case AppState.FAILED:
            steps = (*_way_back(standing), again)
            yield Finding("failed", "bad", "Failed, and left in place", last.blamed, last.finished, causes, steps)
        case AppState.ROLLED_BACK:
            yield _rolled_back(standing, last, stays)
        case AppState.INTERRUPTED:
            verb = ("rollback", "--to", last.revision) if last.trigger == "rollback" else ("sync",)
            steps = (Step("To finish it", _command(standing, *verb)),)
            yield Finding("interrupted", "attention", "Interrupted", last.blamed, last.finished, causes, steps)
        case AppState.UNVERIFIED:
            steps = (Step("To wait for its health", _command(standing, "sync")),)
            title = "Deployed, and not seen healthy"
            yield Finding("not seen healthy", "attention", title, last.blamed, last.finished, causes, steps)


def _first_failure(record: Record) -> Deploy | None:
    """Return the first of the latest deploys that all failed. Those after it may only have inherited its fault."""
    failures = list(takewhile(lambda deploy: deploy.result in ("failed", "rolled-back"), record.deploys))
    return failures[-1] if failures else None


def _pending(standing: Standing, deploy: Deploy) -> Finding:
    causes = (deploy.message or "applying", *deploy.targets)
    if (stall := deploy.stall) is None:
        title = "Rolling back to" if deploy.trigger == "rollback" else "Deploying"
        return Finding("deploying", "busy", title, deploy.blamed, deploy.started, causes)
    ending = "It will be reverted" if stall.reverts else "It will fail, and be left in place,"
    steps = [_look_at(one, standing) for one in standing.health.objects if one.failing_pod][:1]
    if standing.record.last_good not in ("", standing.record.applied):
        steps.append(Step("To go back now", _command(standing, "rollback")))
    return Finding("stuck", "bad", "Stuck", deploy.blamed, stall.since, causes, tuple(steps), (ending, stall.until))


def _rolled_back(standing: Standing, deploy: Deploy, stays: str) -> Finding:
    record = standing.record
    earlier = {one.revision: one.blamed for one in reversed(record.deploys)}
    left = dict.fromkeys(earlier[revision] for revision in record.left if revision in earlier)
    named = some(map(commit_text, left)) or some(map(revisions.shortened, record.left)) or "the newest commit"
    title = f"Rolled back by {person(deploy.holder)} to"
    steps = (Step("To deploy the newest commit again", _command(standing, "sync")),)
    return Finding(
        "rolled back", "attention", title, deploy.blamed, deploy.finished, (f"It left {named}.", stays), steps
    )


def _of_newer_commit(standing: Standing) -> Iterator[Finding]:
    record, status = standing.record, standing.status
    if record.pending and record.pending.trigger != "repair":
        return
    if standing.untried:
        both = (Step("To see its plan", _command(standing, "plan")), Step("To deploy it", _command(standing, "sync")))
        yield Finding("waiting", "busy", "Not deployed yet", standing.untried, steps=both)
    if status is None or status.applied != record.applied or status.blocked:
        return
    outcome, commit = status.outcome, status.commit or Authored(status.outcome.revision)
    if outcome.errors and not outcome.applied:
        steps = (Step("To see it in full", _command(standing, "plan")),)
        yield Finding("invalid", "bad", "Cannot deploy", commit, causes=tuple(map(str, outcome.errors)), steps=steps)
    elif outcome.errors and not (record.blocked or record.unsettled):
        yield Finding("invalid", "bad", "Failed in part", commit, causes=tuple(map(str, outcome.errors)))
    if any(change.held for change in outcome.changes):
        yield _held(standing, status, commit)
    elif status.waiting and not record.suspended:
        yield Finding("waiting", "busy", "Waiting", commit, causes=(status.waiting,))
    elif status.waiting:
        yield Finding("waiting", "busy", "Waiting for the app to be resumed", commit)
    elif outcome.unfinished and not outcome.errors:
        yield Finding("waiting", "busy", "Part of it has to wait", causes=tuple(map(str, outcome.warnings)))


def _held(standing: Standing, status: AppStatus, commit: Authored) -> Finding:
    held = wording.by_danger(change for change in status.outcome.changes if change.held)
    causes = [f"{one.key} {one.effect}{f' ({wording.DATA_LOSS})' if one.data_loss else ''}" for one in held]
    trailers = "\n".join(change.approval_trailer(standing.name) for change in held)
    steps = (Step("To see its plan", _command(standing, "plan")), Step("To approve, put in a commit message", trailers))
    causes.append(wording.hold_consequence(status.outcome))
    return Finding("held", "attention", "Held for approval", commit, causes=tuple(causes), steps=steps)


def _of_upkeep(standing: Standing) -> Iterator[Finding]:
    record, status = standing.record, standing.status
    if record.suspended:
        by, since = (record.suspension.by, record.suspension.since) if record.suspension else ("", "")
        title, steps = (
            f"Suspended by {person(by)}" if by else "Suspended",
            (Step("To resume it", _command(standing, "resume")),),
        )
        yield Finding("suspended", "attention", title, None, since, ("Nothing is deployed or repaired.",), steps)
    if status and status.drift:
        title = "Drift keeps returning" if status.contested else "Drifted, and not repaired"
        steps = (Step("To see what differs", _command(standing, "plan")),)
        yield Finding("drift", "attention", title, causes=status.drift, steps=steps)
