"""Bringing the cluster to one revision, planning again whenever an object changes under the plan."""

import logging
from collections.abc import Collection, Iterable
from dataclasses import replace as with_fields

from msgspec.structs import replace

from reconciler.deploy import turns
from reconciler.deploy.handover import begin
from reconciler.deploy.hooks import Hooks
from reconciler.deploy.proposal import watched_keys
from reconciler.deploy.prune import prune
from reconciler.deploy.session import Due, Failed, Lingering, Session, Stale
from reconciler.deploy.stages import apply_plan
from reconciler.kube.kinds import CLAIM
from reconciler.model import transitions
from reconciler.model.errors import ClusterError
from reconciler.model.objects import Key, Live
from reconciler.model.outcome import Change, Outcome, Problem
from reconciler.model.plan import Cure, Plan, Step
from reconciler.model.record import Record
from reconciler.observe import pipeline
from reconciler.observe.target import Target
from reconciler.planning.rulebook import Rulebook

log = logging.getLogger(__name__)

_PLANS = 12
_LINGERS = "Its delete is made and cannot be undone. Once its finalizers let it go, a sync finishes this deploy."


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
        self._patience = turns.Patience(session.reader, target, session.timeout, session.check)
        session.written.clear()
        session.cleared.clear()
        session.taken_down.clear()

    def apply(self, earlier: Collection[Key], *, wait: bool) -> None:
        """Make the plan's writes. `earlier` are objects of earlier deploys that must be healthy too."""
        session, judged = self._session, self.target.operation.judges_health
        surprises = 0
        while surprises < _PLANS:
            if self._plan.outcome.stopped:
                raise Failed(*_obstacles(self._plan), refusals=self._plan.refusals)
            self._watched.update(watched_keys(self._plan))
            # An unverified object's key may be a guess, and nothing is written to it under this plan.
            verified = tuple(step for step in self._plan.steps if not step.cure)
            session.journal.note_plan(replace(self._plan, steps=verified))
            session.journal.save(self._will_write if judged else None)
            session.leaving_claims = _leaving_claims(self._plan)
            try:
                also = {*earlier, *self._watched} if judged else ()
                return apply_plan(session, self._plan, Rulebook(self.target.policy), also, wait=wait)
            except Stale as stale:
                log.info("%s: %s; planning again", self.target.app.name, stale)
                due = stale.keys if isinstance(stale, Due) else ()
                surprises += 0 if due else 1
            finally:
                session.leaving_claims = []
            self._verify_again(due)
        raise ClusterError("Objects keep changing while they are applied. Find out what else writes to them.")

    def _will_write(self, record: Record) -> Record:
        plan = self._plan
        created = (step.key for step in plan.steps if step.intent.live is None and not step.intent.hand_over)
        record = transitions.will_create(record, created, (step.key for step in plan.steps if step.intent.adopting))
        return transitions.open_round(transitions.will_write(record, watched_keys(plan)), plan.round)

    @property
    def last_plan(self) -> Plan:
        return self._plan

    @property
    def verified_keys(self) -> set[Key]:
        """The objects as its last plan has them, which knows the scope of every kind."""
        return self._plan.desired.keys() - self.hook_keys

    @property
    def hook_keys(self) -> set[Key]:
        return {turn.key for turn in (*self._first.turns, *self._plan.turns)}

    def clear_hooks(self, failed: Collection[Key]) -> None:
        """Delete what the hooks' policies say must go once the deploy has failed on these objects."""
        Hooks(self._session, self._plan.turns, Rulebook(self.target.policy)).clear_after_failure(failed)

    def prune(self, *, wait: bool) -> list[Problem]:
        """Make the deletes, and return those that have to wait. They are planned afresh after a health wait."""
        session, allowed = self._session, {gone.key for gone in self._first.removals} - self._session.cleared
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
        plan = (
            self._plan_deletes(self._first, self._first.desired.keys() | self._session.cleared)
            if waited
            else self._plan
        )
        for _ in range(_PLANS):
            due = [gone for gone in plan.removals if gone.key in allowed and not gone.cure]
            try:
                deferred, self._errors = prune(
                    self._session, due, plan, self.target.policy, self.target.others.dropped_downstream
                )
            except Stale:
                plan = self._plan_again()
                continue
            self._deleted |= {gone.key for gone in due} - {problem.key for problem in (*deferred, *self._errors)}
            planned = {one.key: one for one in plan.outcome.changes if one.key in allowed and one.action == "delete"}
            self._changes |= planned
            refused = [gone for gone in plan.removals if gone.key in allowed and gone.cure]
            if any(gone.cure in self._deleted for gone in refused):
                plan, allowed = self._plan_deletes(plan, self._deleted), allowed - self._deleted
                continue
            spared, blocked = _no_longer_planned(sorted(allowed - planned.keys()), plan)
            self._errors += blocked
            return (
                deferred + spared + [Problem(f"not deleted yet: it waits for {one.cure}", one.key) for one in refused]
            )
        raise ClusterError("Objects keep changing while they are deleted. Find out what else writes to them.")

    def _plan_deletes(self, before: Plan, made: Collection[Key]) -> Plan:
        """Plan again, giving the server time to accept the deletes that these changes are the cures of."""
        cures = {gone.key: Cure((gone.cure,)) for gone in before.removals if gone.cure and gone.cure in made}
        return self._patience.until_accepted(self._plan_again, cures)

    @property
    def _made(self) -> set[Key]:
        return {*self._session.written, *self._session.cleared, *self._session.taken_down}

    def outcome(self) -> Outcome:
        applied = bool(self._deleted or self._session.cleared) or not self._made.isdisjoint(self._changes)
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
        made = self._made
        changes = tuple(change for change in outcome.changes if change.key in made or change.held)
        return replace(outcome, result="failed", changes=changes, errors=tuple(map(self._placed, problems)))

    def cut_short(self, failure: Lingering) -> Outcome | None:
        """Return the outcome of a deploy that has to wait for its own delete, or None if the object is a hook's."""
        keys = {problem.key for problem in failure.problems if problem.key}
        if not keys <= self._changes.keys() - self.hook_keys:
            return None
        self._session.taken_down |= keys
        problems = (replace(one, message=f"{one.message}. {_LINGERS}") for one in failure.problems)
        return replace(self.failed(problems), unfinished=True)

    def _placed(self, problem: Problem) -> Problem:
        wanted = self._first.desired.get(problem.key) if problem.key else None
        return replace(problem, file=wanted.manifest.file, line=wanted.manifest.line) if wanted else problem

    def _plan_again(self) -> Plan:
        session = self._session
        state = session.journal.state()
        session.reader.refresh()
        return pipeline.plan(session.reader, self.target, state)

    def _verify_again(self, due: Collection[Key]) -> None:
        """Plan again, giving the server time to accept the writes whose turn has come."""
        before, waited = self._plan, {step.key: step for step in turns.unverified(self._plan)}
        self.target = with_fields(self.target, waiting=turns.waiting_after(before, due, self.target.waiting))
        cures = {key: step.cure for key, step in waited.items() if step.cure and key in due}
        plan = self._patience.until_accepted(self._plan_again, cures)
        self._plan = replace(plan, steps=tuple(_as_heir(step, waited.get(step.key)) for step in plan.steps))
        fresh = {change.key: change for change in plan.outcome.changes if change.action != "delete"}
        # The server may find nothing to change, or give the object another scope.
        for key in waited.keys() - fresh.keys() - self._session.written.keys():
            self._changes.pop(key, None)
        for key in fresh.keys() - self._session.written.keys():
            made_way = key in waited and waited[key].clears and key in self._changes
            self._changes[key] = _verified(self._changes[key], fresh[key]) if made_way else fresh[key]


def _as_heir(step: Step, earlier: Step | None) -> Step:
    """Return a step with what it inherits from a workload that has made way for it since."""
    if earlier is None or not earlier.clears or step.intent.live:
        return step
    return replace(step, replicas=earlier.replicas, succeeds=earlier.succeeds)


def _verified(planned: Change, fresh: Change) -> Change:
    """Return a change as it is judged now, with the approval by which another object has made way for it."""
    if fresh.rule or fresh.unverified:
        return fresh
    reasons = tuple(reason for reason in planned.reasons if not reason.startswith("unverified:"))
    return replace(fresh, approved=planned.approved, rule=planned.rule, reasons=reasons or fresh.reasons)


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
