"""Bringing the cluster to one revision, planning again whenever an object changes under the plan."""

import logging
import time
from collections.abc import Collection, Iterable

from msgspec.structs import replace

from reconciler.deploy.handover import begin
from reconciler.deploy.hooks import Hooks
from reconciler.deploy.proposal import watched_keys
from reconciler.deploy.prune import prune
from reconciler.deploy.session import Failed, Session, Stale
from reconciler.deploy.stages import apply_plan
from reconciler.kube import refusals
from reconciler.kube.kinds import CLAIM
from reconciler.model import transitions
from reconciler.model.errors import ClusterError
from reconciler.model.objects import Key, Live
from reconciler.model.outcome import Outcome, Problem
from reconciler.model.plan import Plan
from reconciler.model.record import Record
from reconciler.observe import pipeline
from reconciler.observe.target import Target
from reconciler.planning.rulebook import Rulebook

log = logging.getLogger(__name__)

_PLANS = 12
_NOTICE_SECONDS = 3
"""How long the server may go on refusing an object after its prerequisite is applied."""


class Attempt:
    """The writes and deletes toward one target, and what came of them."""

    def __init__(self, session: Session, target: Target, plan: Plan) -> None:
        self.target = target
        self._session = session
        self._first = self._plan = plan
        self._changes = {change.key: change for change in plan.outcome.changes}
        self._errors: list[Problem] = []
        self._deleted: set[Key] = set()
        self._watched: set[Key] = set()
        """Written under any of its plans, and so to be seen healthy under the last."""
        session.written.clear()

    def apply(self, earlier: Collection[Key], *, wait: bool) -> None:
        """Make the plan's writes. `earlier` are objects of earlier deploys that must be healthy too."""
        session, judged = self._session, self.target.operation.judges_health
        for _ in range(_PLANS):
            if self._plan.outcome.stopped:
                raise Failed(*_obstacles(self._plan), refusals=self._plan.refusals)
            self._watched.update(watched_keys(self._plan))
            session.journal.note_plan(self._plan)
            session.journal.save(self._will_write if judged else None)
            session.leaving_claims = _leaving_claims(self._plan)
            try:
                also = {*earlier, *self._watched} if judged else ()
                return apply_plan(session, self._plan, Rulebook(self.target.policy), also, wait=wait)
            except Stale as stale:
                log.info("%s: %s; planning again", self.target.app.name, stale)
            finally:
                session.leaving_claims = []
            self._verify_again()
        raise ClusterError("Objects keep changing while they are applied. Find out what else writes to them.")

    def _will_write(self, record: Record) -> Record:
        return transitions.open_round(transitions.will_write(record, watched_keys(self._plan)), self._plan.round)

    @property
    def hook_keys(self) -> set[Key]:
        return {turn.key for turn in (*self._first.turns, *self._plan.turns)}

    def clear_hooks(self, failed: Collection[Key]) -> None:
        """Delete what the hooks' policies say must go once the deploy has failed on these objects."""
        Hooks(self._session, self._plan.turns, Rulebook(self.target.policy)).clear_after_failure(failed)

    def prune(self, *, wait: bool) -> list[Problem]:
        """Make the deletes, and return those that have to wait. They are planned afresh after a health wait."""
        session, allowed = self._session, {gone.key for gone in self._first.removals}
        deferred = self._delete(allowed) if allowed else []
        held = {change.key for change in self._changes.values() if change.held}
        for noted in session.record.hand_overs:
            if noted.key not in self._first.desired and noted.key not in held:
                begin.abandon(session, noted)
        leaving = {s.key for s in self._first.steps if s.intent.loses_autoscaler}
        if leaving:
            # Only now that its autoscaler is gone can a workload get git's count back.
            plan = self._plan_again()
            steps = tuple(step for step in plan.steps if step.key in leaving)
            self._plan = replace(plan, steps=steps, turns=(), round=None)
            if not plan.outcome.stopped:
                self.apply((), wait=wait)
        return deferred

    def _delete(self, allowed: set[Key]) -> list[Problem]:
        """Make those of the allowed deletes that still go through, and return the ones that have to wait."""
        waited = self._first.steps or self._first.turns or self._session.record.unsettled
        plan = self._plan_again() if waited else self._plan
        for _ in range(_PLANS):
            due = [gone for gone in plan.removals if gone.key in allowed]
            try:
                deferred, self._errors = prune(self._session, due, plan, self.target.policy)
            except Stale:
                plan = self._plan_again()
                continue
            self._deleted |= {gone.key for gone in due} - {problem.key for problem in (*deferred, *self._errors)}
            planned = {one.key: one for one in plan.outcome.changes if one.key in allowed and one.action == "delete"}
            self._changes |= planned
            spared, blocked = _no_longer_planned(sorted(allowed - planned.keys()), plan)
            self._errors += blocked
            return deferred + spared
        raise ClusterError("Objects keep changing while they are deleted. Find out what else writes to them.")

    def outcome(self) -> Outcome:
        applied = bool(self._deleted) or any(key in self._changes for key in self._session.written)
        planned, changes = self._first.outcome, tuple(self._changes.values())
        warnings = tuple(dict.fromkeys((*planned.warnings, *map(self._placed, self._session.warnings))))
        return replace(
            planned,
            changes=changes,
            errors=(*self._errors, *self._session.shortfalls.values()),
            warnings=warnings,
            applied=applied,
        )

    def failed(self, problems: Iterable[Problem]) -> Outcome:
        """Return the outcome of a deploy that failed. It lists only the changes that were made or held."""
        outcome = self.outcome()
        changes = tuple(change for change in outcome.changes if change.key in self._session.written or change.held)
        return replace(outcome, result="failed", changes=changes, errors=tuple(map(self._placed, problems)))

    def _placed(self, problem: Problem) -> Problem:
        wanted = self._first.desired.get(problem.key) if problem.key else None
        return replace(problem, file=wanted.manifest.file, line=wanted.manifest.line) if wanted else problem

    def _plan_again(self) -> Plan:
        session = self._session
        state = session.journal.state()
        session.reader.refresh()
        return pipeline.plan(session.reader, self.target, state)

    def _verify_again(self) -> None:
        """Plan again, giving the server time to accept what it could not judge before."""
        steps = (*self._plan.steps, *(turn.step for turn in self._plan.turns if turn.step))
        unverified = {step.key for step in steps if step.prediction.unverified}
        began = time.monotonic()
        self._plan = self._plan_again()
        while refused := [error.key for error in self._plan.outcome.errors if error.key in unverified]:
            causes = (refusal for key, refusal in self._plan.refusals.items() if key in refused)
            patience = self._session.timeout if any(map(refusals.awaits_webhook, causes)) else _NOTICE_SECONDS
            if time.monotonic() - began > patience:
                break
            self._session.check()
            time.sleep(0.3)
            self._plan = self._plan_again()
        fresh = (change for change in self._plan.outcome.changes if change.action != "delete")
        self._changes |= {change.key: change for change in fresh if change.key not in self._session.written}


def _no_longer_planned(keys: Iterable[Key], plan: Plan) -> tuple[list[Problem], list[Problem]]:
    """Return why a later plan leaves out these deletes: the warnings that spare some, and errors for the rest."""
    spared, blocked, errors = [], [], plan.outcome.errors
    for key in keys:
        if warnings := [warning for warning in plan.outcome.warnings if warning.key == key]:
            spared += warnings
        elif errors and key not in plan.entries:
            cause = next((error for error in errors if error.key == key), errors[0])
            blocked.append(Problem(f"not deleted, and will be tried again: {cause.message}", key))
    return spared, blocked


def _leaving_claims(plan: Plan) -> list[Live]:
    """Return the deleted claims that git lists and no step replaces, if an approved change may let them go."""
    if not any(change.approved and change.data_loss for change in plan.outcome.changes):
        return []
    claims = {key for key in plan.desired if key.group_kind == CLAIM} - {step.key for step in plan.steps}
    return [plan.live[key] for key in claims if key in plan.live and plan.live[key].deleting]


def _obstacles(plan: Plan) -> list[Problem]:
    held = [change for change in plan.outcome.changes if change.held and change.action != "delete"]
    return [*plan.outcome.errors, *(Problem(f"now needs approval: {change.effect}", change.key) for change in held)]
