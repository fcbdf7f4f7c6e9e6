"""What follows a deploy that failed: back to the last good revision, if there is one and the app allows it."""

import logging
from collections.abc import Collection, Iterator
from contextlib import suppress

from msgspec.structs import replace

from reconciler.deploy.attempt import Attempt
from reconciler.deploy.order import Order
from reconciler.deploy.proposal import proposal_of
from reconciler.deploy.session import Failed, Session
from reconciler.kube.kinds import SERVICE
from reconciler.kube.workloads import behaviour
from reconciler.model import transitions
from reconciler.model.clock import timestamp
from reconciler.model.errors import ReconcilerError, SourceError
from reconciler.model.objects import Key
from reconciler.model.outcome import Change, Outcome, Problem
from reconciler.model.paths import get
from reconciler.model.plan import Plan, Step
from reconciler.model.record import Record, State
from reconciler.observe import pipeline
from reconciler.observe.target import Target
from reconciler.planning.impact.holders import node_ports

log = logging.getLogger(__name__)

_FURTHEST = 5
"""How many good revisions before the last one a revert looks at."""


def after_failure(order: Order, session: Session, attempt: Attempt, failure: Failed, failed_plan: Plan) -> Outcome:
    blamed = [problem.key for problem in failure.problems if problem.key]
    # The record's round answers for hooks. No revert could make one healthy.
    unhealthy = [key for key in blamed if key not in attempt.hook_keys]
    with suppress(ReconcilerError):
        attempt.clear_hooks(blamed)
    existing = {*session.written, *failed_plan.live}
    target, journal, outcome = attempt.target, session.journal, attempt.failed(failure.problems)

    spared = {step.key for step in failed_plan.steps if _has_run(step) and step.key not in session.written}

    def condemned(record: Record) -> Record:
        return transitions.condemn(transitions.never_wrote(record, spared), target.rendered.digest, unhealthy)

    if not target.operation.moves_last_good:
        journal.save(lambda record: transitions.fail(record, str(failure), timestamp()))
        return outcome
    reverts, good = order.wait and target.app.revert, transitions.revert_target(journal.record)
    if not reverts or good is None or failure.no_worse:
        journal.save(lambda record: transitions.fail(condemned(record), str(failure), timestamp()))
        why = "there is no earlier good revision" if reverts else "reverting is off"
        if failure.no_worse:
            why = "as many pods serve as before, and going back would not mend those that were down already"
        return replace(outcome, warnings=(*outcome.warnings, Problem(f"left in place: {why}")))

    log.warning("%s: %s", order.app, failure)
    # The last good revision has had its soak, and there is nothing further to go back to.
    session.soak, session.can_revert, session.shortfalls = 0, False, {}
    try:
        # The blame and the revert are saved together, so a crash before then leaves a deploy to be judged again.
        state = journal.state()
        state = replace(state, record=condemned(state.record))
        session.reader.refresh()
        earlier, plan = _way_back(order, target, state, good, _let_out(failed_plan, failure))
        good = earlier.revision
        log.warning("%s: reverting to %s", order.app, good[:12])
        if plan.outcome.stopped:
            raise Failed(*plan.outcome.errors)
        proposal = proposal_of(earlier, plan, state)
        journal.save(lambda record: transitions.begin_revert(condemned(record), proposal))
        revert = Attempt(session, earlier, plan)
        revert.apply((), wait=True)
        reverted, last = revert.outcome(), revert.last_plan
        notes = (*outcome.warnings, *reverted.warnings, *last.outcome.warnings, *_moved_ports(failed_plan, session))
        outcome = replace(outcome, reverted=_made(reverted, last), warnings=tuple(dict.fromkeys(notes)))
        if unrestored := _unrestored(last, unhealthy):
            raise Failed(*unrestored)
        if earlier.rendered.from_cluster and (same := _as_they_failed(plan, unhealthy)):
            raise Failed(*same)
    except ReconcilerError as error:
        cause = f"the revert to {good[:12]} did not finish: {error}"
        with suppress(ReconcilerError):
            journal.save(lambda record: transitions.fail(condemned(record), f"{failure}; {cause}", timestamp()))
        return replace(outcome, errors=(*outcome.errors, Problem(cause)))
    journal.save(lambda record: transitions.finish_revert(record, str(failure), timestamp()))
    cause = f"left as the failed commit made it: this app did not list it at {good[:12]}"
    unlisted = (key for key in unhealthy if key in existing and key not in plan.desired and key not in session.cleared)
    warnings = (*outcome.warnings, *(Problem(cause, key) for key in unlisted))
    return replace(outcome, result="rolled-back", reverted_to=good, warnings=warnings)


def _has_run(step: Step) -> bool:
    """Return whether the step replaces a Job that is complete or gone. Counted as failed, that one would run again."""
    live = step.intent.live
    return behaviour(step.intent.rules).runs_once and (live is None or bool(get(live.body, "status.completionTime")))


def _made(reverted: Outcome, last: Plan) -> tuple[Change, ...]:
    left = {problem.key for problem in last.left}
    return tuple(change for change in reverted.changes if change.key not in left)


def _unrestored(plan: Plan, unhealthy: Collection[Key]) -> list[Problem]:
    """Return why the good revision does not serve: an object is missing, lacks its address, or has to stay broken."""

    def is_vital(key: Key) -> bool:
        refusal = plan.refusals.get(key)
        # What is not in the good revision is left only because it could not make way.
        is_absent_or_in_the_way = key not in plan.live or key not in plan.desired
        return is_absent_or_in_the_way or (refusal is not None and (refusal.clashes or key in unhealthy))

    return [one for one in plan.left if one.key and is_vital(one.key)]


def _as_they_failed(plan: Plan, unhealthy: Collection[Key]) -> list[Problem]:
    changed = {step.key for step in plan.steps if step.change}
    cause = "going back does not change it, since its variables or values come from the cluster. Mend them there."
    return [Problem(cause, key) for key in unhealthy if key in plan.desired and key not in changed]


def _moved_ports(failed: Plan, session: Session) -> Iterator[Problem]:
    """Yield a warning for each Service that is back without a node port that the server had chosen for it."""
    for key, now in session.written.items():
        before = failed.live.get(key) if key.group_kind == SERVICE else None
        if before and not node_ports(before.body) <= node_ports(now.body):
            yield Problem("it is back with another node port, since its manifest names none. Tell its clients.", key)


def _let_out(plan: Plan, failure: Failed) -> set[Key]:
    """Return the failed workloads whose template an earlier deploy wrote, behind a pause, a partition or OnDelete."""
    failed = {problem.key for problem in failure.problems}
    rolled = (step for step in plan.steps if step.key in failed and step.change and step.change.pods_replaced)
    updated = (step for step in rolled if step.prediction.action == "update")
    return {step.key for step in updated if not _changes_template(step)}


def _changes_template(step: Step) -> bool:
    template = step.intent.rules.pod_template
    return step.change is not None and any(found.path.startswith(template) for found in step.change.diff)


def _way_back(order: Order, failed: Target, state: State, good: str, let_out: set[Key]) -> tuple[Target, Plan]:
    """Plan the revert. The last good revision has the bad template of `let_out`, so those need an earlier one."""

    def planned(revision: str) -> tuple[Target, Plan]:
        earlier = order.targets.reverting(failed, state.record, revision)
        return earlier, pipeline.plan(order.reader, earlier, state)

    revisions = dict.fromkeys([good, *(deploy.revision for deploy in state.record.history if deploy.good)])
    for revision in list(revisions)[: _FURTHEST + 1] if let_out else ():
        with suppress(SourceError):
            earlier, plan = planned(revision)
            if let_out <= {step.key for step in plan.steps if _changes_template(step)}:
                return earlier, plan
    return planned(good)
