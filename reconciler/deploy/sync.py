"""One operation as one deploy: plan, take the Lease, apply, wait, prune, and revert on failure."""

from collections.abc import Collection
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace

from reconciler.cluster.lease import Lease, identity
from reconciler.cluster.reader import Reader
from reconciler.cluster.state import StateChanged, Store
from reconciler.deploy import steady
from reconciler.deploy.attempt import Attempt
from reconciler.deploy.baseline import Baseline, baselines_of, lacks_of
from reconciler.deploy.journal import Journal
from reconciler.deploy.order import Order
from reconciler.deploy.proposal import proposal_of
from reconciler.deploy.prune import still_needed
from reconciler.deploy.revert import after_failure
from reconciler.deploy.session import Failed, Lingering, Session, Superseded
from reconciler.deploy.turns import Patience
from reconciler.model import transitions
from reconciler.model.app_state import obstacle_of
from reconciler.model.clock import timestamp
from reconciler.model.errors import ClusterError, ReconcilerError
from reconciler.model.objects import Key
from reconciler.model.operation import Operation
from reconciler.model.outcome import Outcome, Problem
from reconciler.model.plan import Plan
from reconciler.model.record import DeployResult, Record
from reconciler.model.transitions import Proposal
from reconciler.observe.target import Target
from reconciler.planning.gate import approvals


class Deployed(NamedTuple):
    outcome: Outcome
    before: Record
    """What the plan was made against."""
    after: Record


class _Planned(NamedTuple):
    store: Store
    before: Record
    target: Target
    plan: Plan
    proposal: Proposal


def deploy_lease_name(app: str) -> str:
    return f"reconciler.{app}.deploy"


def deploy_lease(reader: Reader, namespace: str, app: str) -> Lease:
    return Lease(reader.client, namespace, deploy_lease_name(app), expiry=reader.lease_expiry)


def deploy(operation: Operation, order: Order) -> Deployed:
    """Carry the order out. It takes the Lease only if there is something to write."""
    store, planned = Store(order.state_reader, order.state_namespace, order.app), None
    # While another deploy is pending, a plan would describe a cluster in mid-change.
    if not store.record.pending:
        planned = _plan(order, store, after_waiting=False)
        with suppress(StateChanged):
            if outcome := _without_writing(order, planned):
                return _ended(order, planned, outcome)
    lease = deploy_lease(order.state_reader, order.state_namespace, order.app)
    interrupt = f"a {operation.name} from {identity()}" if operation.interrupts else ""
    waited = lease.acquire(interrupt=interrupt, check=order.stop)
    try:
        if planned and not waited:
            with suppress(StateChanged):
                return _ended(order, planned, _write(order, planned, lease))
        order.reader.refresh()
        if waited:
            order.reader.catalog(fresh=True)
        store = Store(order.state_reader, order.state_namespace, order.app, fresh=True)
        planned = _plan(order, store, after_waiting=True)
        return _ended(order, planned, _without_writing(order, planned) or _write(order, planned, lease))
    finally:
        lease.release()


def _ended(order: Order, planned: _Planned, outcome: Outcome) -> Deployed:
    """Return the result, once the record says what stood in a sync's way, for `status` to show with no daemon."""
    store, target = planned.store, planned.target
    if target.operation.moves_source and store.record.binding and not store.record.pending:
        is_hindered = order.attended and (outcome.result == "held" or bool(outcome.errors and not outcome.applied))
        obstacle = obstacle_of(outcome, target.commit()) if is_hindered else None
        if obstacle != store.record.obstacle:
            with suppress(ClusterError):
                store.save_record(order.state_reader.client, transitions.note_obstacle(store.record, obstacle))
    newest = store.record.history[0].number if store.record.history else 0
    is_listed = store.record.history[:1] != planned.before.history[:1]
    return Deployed(replace(outcome, deploy=newest) if is_listed else outcome, planned.before, store.record)


def _plan(order: Order, store: Store, *, after_waiting: bool) -> _Planned:
    target = order.targets.wanted(store.record, after_waiting=after_waiting)
    state = store.state()
    target, plan = Patience(order.reader, target, order.timeout, order.stop).after_other_apps(target, state)
    too_young = partial(steady.unsoaked, order.reader.client, soak=order.soak)
    proposal = proposal_of(target, plan, state, verify_all=order.verify_all, unsoaked=too_young)
    return _Planned(store, store.record, target, plan, proposal)


def _without_writing(order: Order, planned: _Planned) -> Outcome | None:
    """Return the outcome if nothing may be written to the app's objects, or nothing needs to be."""
    store, record, target, plan, proposal = planned
    if plan.outcome.stopped:
        return plan.outcome
    if _has_work(order, planned):
        return None
    deferred = still_needed(order.reader.client, plan, target.policy, target.others.dropped_downstream)
    if len(deferred) < len(plan.removals):
        return None
    if target.operation.moves_source:
        confirmed = transitions.confirm(record, proposal, waits=order.wait)
        confirmed = approvals.after_deploy(confirmed, target.trailers, plan, store.state().inventory)
        if confirmed != record:
            store.save_record(order.state_reader.client, confirmed)
    return _concluded(plan.outcome, deferred)


def _has_work(order: Order, planned: _Planned) -> bool:
    operation, record, plan = planned.target.operation, planned.before, planned.plan
    if plan.steps or plan.turns or plan.entries:
        return True
    if record.pending or record.binding is None or operation.interrupts:
        return True
    if operation.prunes and (record.hand_overs or record.ends_cut_off):
        return True
    return order.wait and bool(planned.proposal.spared or transitions.to_verify(record, operation, planned.proposal))


def _concluded(outcome: Outcome, deferred: Collection[Problem]) -> Outcome:
    """Return the outcome of a deploy that ran to its end, less the deletes that have to wait."""
    waiting = {problem.key for problem in deferred}
    changes = tuple(change for change in outcome.changes if change.key not in waiting)
    warnings, unfinished = (*outcome.warnings, *deferred), outcome.unfinished or bool(deferred)
    outcome = replace(outcome, changes=changes, warnings=warnings, unfinished=unfinished)
    if outcome.errors:
        return replace(outcome, result="failed")
    return replace(outcome, result="held" if any(change.held for change in changes) else "synced")


def _write(order: Order, planned: _Planned, lease: Lease) -> Outcome:
    store, before, target, plan, proposal = planned
    operation = target.operation
    journal = Journal(store, order.state_reader.client.guarded(lease.check), target.trailers)
    block = order.targets.block(before)
    baselines = baselines_of(plan, before)
    proposal = proposal._replace(commit=target.commit())

    def begun(record: Record) -> Record:
        record = transitions.begin(record, operation, proposal, identity(), timestamp(), block)
        return transitions.note_lacks(record, lacks_of(baselines)) if operation.judges_health else record

    journal.save(begun)
    session = _session(order, target, baselines, journal, lease)
    attempt = Attempt(session, target, plan)
    earlier = transitions.to_verify(before, operation, proposal)
    try:
        attempt.apply({*earlier, *proposal.watched}, wait=order.wait and operation.judges_health)
        deferred = attempt.prune(wait=order.wait) if operation.prunes else []
    except Failed as failure:
        if isinstance(failure, Lingering) and (unfinished := attempt.cut_short(failure)):
            _interrupt(journal, "interrupted", "; ".join(map(str, unfinished.errors)))
            return unfinished
        if session.cleared or not failure.is_circumstantial(session.written):
            return after_failure(order, session, attempt, failure, plan)
        _interrupt(journal, "interrupted", str(failure))
        return attempt.failed(failure.problems)
    except ReconcilerError as error:
        _interrupt(journal, "superseded" if isinstance(error, Superseded) else "interrupted", str(error))
        return attempt.failed([Problem(str(error))])
    except KeyboardInterrupt:
        _interrupt(journal, "interrupted", "interrupted from the keyboard")
        raise
    outcome = _concluded(attempt.outcome(), deferred)
    listed = bool(plan.outcome.changes or plan.turns or earlier or before.pending or operation.interrupts)
    listed = listed or (operation.moves_source and bool(proposal.watched or before.ends_cut_off))
    planned = planned._replace(proposal=proposal._replace(desired={*proposal.desired, *attempt.verified_keys}))
    _finish(journal, planned, outcome if listed else None, list(session.shortfalls), waited=order.wait)
    if order.wait and operation.moves_last_good:
        cause = "is not healthy since a deploy that did not wait, so this revision is not recorded as good"
        doubts = [Problem(cause, key) for key in journal.record.unwatched if key in proposal.spared]
        return replace(outcome, warnings=(*outcome.warnings, *doubts))
    return outcome


def _session(order: Order, target: Target, baselines: dict[Key, Baseline], journal: Journal, lease: Lease) -> Session:
    reverts = order.wait and target.app.revert and target.operation.moves_last_good
    return Session(
        order.reader,
        journal,
        lease,
        order.timeout,
        order.stop,
        soak=order.soak,
        baselines=baselines,
        can_revert=reverts and transitions.revert_target(journal.record) is not None,
        shows_output=order.attended,
    )


def _interrupt(journal: Journal, result: DeployResult, cause: str) -> None:
    """Close the deploy if we still can. Otherwise the next one does."""
    with suppress(ReconcilerError):
        journal.save(lambda record: transitions.interrupt(record, result, cause, timestamp()))


def _finish(journal: Journal, planned: _Planned, listed: Outcome | None, short: list[Key], *, waited: bool) -> None:
    _, _, target, plan, proposal = planned
    ending: tuple[DeployResult, str] | None = None
    if listed:
        assert listed.result != "planned"
        ending = listed.result, "; ".join(map(str, listed.errors))
    owned = journal.state().inventory

    def finished(record: Record) -> Record:
        record = transitions.finish(record, target.operation, proposal, ending, timestamp(), waited=waited)
        record = transitions.note_short(record, short)
        if target.operation.prunes:
            record = transitions.note_undeleted(record, (gone.key for gone in plan.removals if gone.key in owned))
        if target.operation.moves_source:
            record = approvals.after_deploy(record, target.trailers, plan, owned)
        return record

    journal.save(finished)
