"""Tells the forge what became of each commit of the deployed branch."""

import math
import time
from collections.abc import Callable, Mapping, Set
from dataclasses import dataclass, field
from typing import NamedTuple

from reconciler.api.project import Project
from reconciler.api.pulls.deploy_reports import DeployReport, Progress
from reconciler.api.pulls.pull_requests import PullRequests
from reconciler.daemon.head import Head
from reconciler.daemon.publish import unsent
from reconciler.daemon.publish.commit_result import CommitResult
from reconciler.forges import DeploySummary, Failures, PullRequest
from reconciler.forges.comments import Stage
from reconciler.forges.statuses import SYNC, Check
from reconciler.model.app_state import AppStatus, is_deployed
from reconciler.model.outcome import Outcome, Problem
from reconciler.model.record import Record

_COMMITS = 50
"""Only the latest this many of one push are reported on, and a new process looks this far back."""
_OPEN_COMMITS = 200
_LAG = (2, 10, 60)
"""A forge may send the push before it marks the pull request as merged, so we ask again after these many seconds."""
_TRIES = 12
"""After this many, a failed report on a commit that is no longer the newest is given up."""


@dataclass
class _Commit:
    result: CommitResult
    previous: str | None
    """The branch's newest commit before the push that brought this one."""
    tip: bool
    """It was the branch's newest commit, so it gets a status."""
    entries: Set[str] | None = None
    """The apps with other sources whose entries it changes, once that is known."""
    said: object = None
    """The gist of the last report."""
    due: float = math.inf
    """When to report again although nothing has changed."""
    lags: list[int] = field(default_factory=lambda: list(_LAG))
    failed_tries: int = 0
    commented: bool = False
    held: bool = False
    """A pull request's comment shows a hold, which a later commit may end."""


class Found(NamedTuple):
    """What an app's cluster holds about it."""

    stored: AppStatus | None
    current: AppStatus | None
    """The same, or that carried over to the newest commit."""
    record: Record


ReadEntries = Callable[[Set[str]], tuple[Mapping[str, Found], Set[str]]]


class CommitStatuses:
    """Follows the branch's commits until each has its result. `merged` is told of each merged pull request."""

    def __init__(self, project: Project, pulls: PullRequests, merged: Callable[[list[int]], None]) -> None:
        self._project, self._pulls, self._merged = project, pulls, merged
        self.unsent = unsent.Unsent()
        self.begin("")

    def begin(self, since: str) -> None:
        """Start afresh. `since` is the last commit that was deployed before we took over."""
        self._commits: dict[str, _Commit] = {}
        self._last, self._recalled = since, False
        self.entries: Set[str] = set()
        """The apps with other sources that some commit's result depends on."""
        self.unsent.forget(lambda _: True)

    def step(
        self, head: Head, apps: Mapping[str, Found], unreachable: Set[str], read_entries: ReadEntries
    ) -> float | None:
        """Report what is new, and return the seconds until something is due.

        `unreachable` are the apps whose cluster cannot be used. `read_entries` gives both for apps of other sources.
        """
        self._extend(head)
        # Before any request, so that an outage of the forge loses no outcome.
        waiting = self._collect(head, apps)
        if not self._recalled:
            with Failures().contained():
                self._recall(head)
            self._recalled = True
            waiting = self._collect(head, apps)
        self._find_entries(head)
        others, others_unreachable = read_entries(self.entries)
        waiting |= self._collect(head, others)
        for commit, noted in list(self._commits.items()):
            progress = _progress(noted, head, waiting, {*unreachable, *others_unreachable})
            self._update(noted, progress, newest=commit == head.commit)
        subjects = set(map(_subject, self._commits))
        self.unsent.forget(lambda subject: subject not in subjects)
        due = min(noted.due for noted in self._commits.values())
        if self.entries:
            # Nothing else says that their source has failed.
            due = min(due, time.monotonic() + _LAG[1])
        return None if due == math.inf else max(due - time.monotonic(), 0)

    def _update(self, noted: _Commit, progress: Progress, *, newest: bool) -> None:
        """Report on a commit if there is news or a report is due, and forget it once nothing more can happen."""
        gist = _gist(noted.result, progress)
        if gist != noted.said or noted.due <= time.monotonic():
            self._report(noted, progress, newest=newest)
            noted.said = gist
        awaits_apps = progress.unfinished or progress.unreachable
        if not (newest or awaits_apps or noted.held) and noted.due == math.inf:
            del self._commits[noted.result.commit]

    def _extend(self, head: Head) -> None:
        """Note the commits that the branch has gained, and forget those that it has lost."""
        if head.commit == self._last and head.commit in self._commits:
            return
        repository = self._project.repository
        steps = repository.steps(self._last, head.commit, _COMMITS) or repository.steps("", head.commit, 1)
        previous = steps[0][1] or None
        history = repository.history
        if history and self._commits and not history.contains(head.commit, self._last):
            # No later deploy says anything about a commit that a force-push has dropped.
            kept = (commit for commit in self._commits if history.contains(head.commit, commit))
            self._commits = {commit: self._commits[commit] for commit in kept}
        for commit, _ in steps:
            # A branch that was reset to a commit reports on it anew.
            self._commits.pop(commit, None)
            self._commits[commit] = _Commit(CommitResult(commit), previous, tip=commit == head.commit)
        self._commits = dict(list(self._commits.items())[-_OPEN_COMMITS:])
        self._last = head.commit

    def _find_entries(self, head: Head) -> None:
        """Note the apps with other sources that are yet to be deployed with the entry that a commit gave them."""
        has_teams = len(head.revision.apps.selected) > len(head.apps)
        awaited = set()
        for noted in self._commits.values():
            if noted.entries is None:
                noted.entries = self._deploy_report(noted).entries if has_teams else set()
            final = noted.result.final
            awaited |= {name for name in noted.entries if name not in final or not final[name].deployed}
        self.entries = awaited

    def _collect(self, head: Head, apps: Mapping[str, Found]) -> dict[str, str]:
        """Give each app's latest outcome to its commit and those before, and return why the other apps wait."""
        order, waiting = list(self._commits), {}
        for stored, current, record in apps.values():
            if stored and not stored.outcome.deployed and stored.outcome.revision != record.last_good:
                self._credit_last_good(head, record, order)
            for status in filter(None, [stored] if stored is current else [stored, current]):
                outcome = status.outcome
                if outcome.revision not in order:
                    continue
                if status.waiting:
                    waiting[outcome.name] = status.waiting
                    continue
                # The record may have moved on since, and the app's worker is then about to say how.
                is_newest = outcome.revision == head.commit
                if is_newest and outcome.deployed and not is_deployed(record, status, head.commit):
                    continue
                for commit in order[: order.index(outcome.revision) + 1]:
                    noted = self._commits[commit]
                    if outcome.name in head.apps or outcome.name in (noted.entries or ()):
                        noted.result.add(outcome)
        return waiting

    def _credit_last_good(self, head: Head, record: Record, order: list[str]) -> None:
        """Keep a later commit's failure from those whose own success was replaced before we saw it."""
        deploy = next((deploy for deploy in record.history if deploy.good), None)
        if not deploy or deploy.result != "synced" or deploy.revision not in order[:-1] or record.app not in head.apps:
            return
        note = Problem(f"deploy {deploy.number} had already applied this. reconciler history says what it changed.")
        outcome = Outcome(record.app, deploy.revision, "synced", applied=True, warnings=(note,), deploy=deploy.number)
        for commit in order[: order.index(deploy.revision) + 1]:
            if record.app not in (result := self._commits[commit].result).first:
                result.add(outcome)

    def _recall(self, head: Head) -> None:
        """Take up the commits since the last one whose status is a success, as an earlier process left them."""
        states = self._earlier_states(head)
        commits, previous = {}, None
        for commit, state in reversed(states.items()):
            if previous or state in ("pending", "failure"):
                known = self._commits.get(commit)
                fresh = _Commit(CommitResult(commit, recalled=state == "failure"), previous, tip=state == "pending")
                commits[commit] = known if known and known.tip else fresh
            if state:
                previous = commit
        if previous:
            newest = self._commits[head.commit]
            newest.previous = previous
            self._commits = commits | {head.commit: newest}

    def _earlier_states(self, head: Head) -> dict[str, str | None]:
        """Return the state of our status on each earlier commit, newest first, as far back as the last success."""
        check = Check(self._pulls.forge, SYNC, self._deploy_report(self._commits[head.commit]).selection)
        states: dict[str, str | None] = {}
        for commit in self._project.repository.predecessors(head.commit, _COMMITS):
            status = check.own(commit)
            states[commit] = status.state if status else None
            if states[commit] == "success":
                break
        return states

    def _deploy_report(self, noted: _Commit) -> DeployReport:
        return DeployReport(self._project, self._pulls.forge, self._pulls.branch, noted.result.commit, noted.previous)

    def _report(self, noted: _Commit, progress: Progress, *, newest: bool) -> None:
        """Make the commit's reports, and set when to make them again."""
        failures, waits = Failures(), []
        with failures.contained():
            waits = self._send(noted, progress, failures, newest=newest)
        self.unsent.note(_subject(noted.result.commit), failures.messages)
        if failures.messages:
            noted.failed_tries += 1
            if newest or noted.failed_tries < _TRIES:
                waits.append(unsent.RETRY_AFTER)
        noted.due = time.monotonic() + min(waits, default=math.inf)

    def _send(self, noted: _Commit, progress: Progress, failures: Failures, *, newest: bool) -> list[int]:
        """Comment and set the status, and return the seconds after which either should be looked at again."""
        report, waits = self._deploy_report(noted), []
        summary = report.summary(noted.result.first.values(), progress)
        decided = summary.state != "pending"
        # An app that waits may be none of the pull request's.
        may_have_result = decided or noted.result.recalled or not _is_deploying(progress)
        # Comments come first, so a success tells the next process that there is nothing to recall.
        if may_have_result:
            with failures.contained():
                if pulls := report.merged_pulls():
                    self._merged([pull.number for pull in pulls])
                    _comment(report, pulls, noted, progress, failures, newest=newest)
                elif noted.tip and noted.lags:
                    waits.append(noted.lags.pop(0))
        if noted.tip and (decided or newest):
            awaits_selection = report.set_status(summary, failures)
            if awaits_selection:
                waits.append(unsent.RETRY_AFTER)
        return waits


def _comment(
    report: DeployReport,
    pulls: list[PullRequest],
    noted: _Commit,
    progress: Progress,
    failures: Failures,
    *,
    newest: bool,
) -> None:
    """Give the result, once there is one, to the pull requests that the commit merged."""
    summary = report.result(noted.result.final.values(), progress)
    if summary.state == "pending":
        return
    keep = _stages_to_keep(noted, summary, newest=newest)
    for pull in pulls:
        report.comment(pull, summary, keep, failures)
    noted.commented, noted.held = True, summary.stage == "held"


def _stages_to_keep(noted: _Commit, summary: DeploySummary, *, newest: bool) -> set[Stage]:
    """Return the stages of comment to leave alone, since an earlier process knew more, such as the diffs."""
    keep: set[Stage] = set()
    if noted.result.recalled or not (noted.commented or newest):
        keep.update(("synced", "failed"))
    if not noted.commented:
        keep.add(summary.stage)
        if summary.missing:
            keep.add("synced")
    return keep


def _progress(noted: _Commit, head: Head, waiting: Mapping[str, str], unreachable: Set[str]) -> Progress:
    listed = [*head.apps, *(name for name in noted.entries or () if name in head.revision.apps.by_name)]
    awaited = [name for name in listed if name not in noted.result.first]
    unfinished = {name: waiting.get(name, "") for name in awaited if name not in unreachable}
    return Progress(listed, unfinished, [name for name in awaited if name in unreachable])


def _is_deploying(progress: Progress) -> bool:
    """Return whether some app has neither an outcome nor a reason to wait."""
    return not all(progress.unfinished.values())


def _subject(commit: str) -> str:
    return f"commit {commit[:8]}"


def _gist(result: CommitResult, progress: Progress) -> object:
    """Return a value that changes when there is more to say. While others are deploying, a good app adds nothing."""
    outcomes: list[Outcome] = [*result.first.values(), *result.final.values()]
    deploying = _is_deploying(progress)
    if deploying:
        outcomes = [outcome for outcome in outcomes if outcome.result != "synced"]
    waiting = {name: why for name, why in progress.unfinished.items() if why}
    return deploying, outcomes, waiting, progress.unreachable, set(progress.listed)
