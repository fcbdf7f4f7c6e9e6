"""What can be done with one app at one revision. Whatever goes wrong is in the outcome."""

from collections.abc import Callable
from dataclasses import replace as with_fields
from datetime import UTC, datetime
from functools import partial

from msgspec.structs import replace

from reconciler.api import entries, lineage, new_account, unmatched, upstream, vanished, windows
from reconciler.api.clear import with_clear_strings, without_fluxs_secrets
from reconciler.api.options import Options, limit
from reconciler.api.revision import Revision
from reconciler.api.targets import RepairTargets, RollbackTargets, SyncTargets, forward
from reconciler.api.teams import Teams
from reconciler.deploy.order import Order, Targets
from reconciler.kube import predecessors
from reconciler.model.app import App, Rendered
from reconciler.model.errors import ClusterError, ReconcilerError
from reconciler.model.operation import REPAIR, ROLLBACK, SYNC, Operation
from reconciler.model.outcome import Outcome, Problem
from reconciler.model.record import Record
from reconciler.observe import pipeline
from reconciler.observe.target import Target
from reconciler.planning import before_switch
from reconciler.source.errors import problems_of


def plan(revision: Revision, app: App, options: Options) -> Outcome:
    """Return what a sync would do."""
    return upstream.Plans(partial(_plan, revision, options))(app)


def plans(teams: Teams, options: Options) -> Callable[[App], Outcome]:
    """Return a function that plans any of the platform's apps, after those that it depends on where that matters."""

    def planned(app: App, others: Callable[[App], Outcome]) -> Outcome:
        return at_its_source(teams, app, lambda revision: _plan(revision, options, app, others))

    return upstream.Plans(planned)


def at_its_source(teams: Teams, app: App, work: Callable[[Revision], Outcome]) -> Outcome:
    """Return the outcome of work on the revision that holds the app's files, or why there is none."""
    try:
        revision = teams.revision_of(app)
    except ReconcilerError as error:
        return on_cluster(teams.platform, app, Outcome(app.name, "", "failed", errors=problems_of(error)))
    return work(revision)


def _plan(revision: Revision, options: Options, app: App, others: Callable[[App], Outcome]) -> Outcome:
    def work() -> Outcome:
        state, before = revision.state(app), partial(upstream.changes_before, revision, app, others)
        if app.account and not state.record.binding and (granter := new_account.granted_by(app, before())):
            return new_account.plan(revision, app, granter)
        target = forward(revision, app, state.record, with_fields(options, upstream=before))
        made = pipeline.plan(revision.reader(app), target, state)
        made = replace(made, outcome=without_fluxs_secrets(revision, app, made.outcome))
        predecessor = app.predecessor
        outcome = before_switch.without_adoption(made, predecessor) if predecessor else made.outcome
        outcome = unmatched.noted(outcome, options.approved)
        if options.public:
            outcome = with_clear_strings(revision, app, outcome, state.record)
        obstacles = _obstacles(revision, target, state.record, options, changes=bool(outcome.changes))
        return replace(outcome, warnings=(*outcome.warnings, *map(Problem, obstacles), *vanished.beside(revision, app)))

    return contained(revision, app, work)


def removal_by_predecessor(teams: Teams, app: App) -> Outcome | None:
    """Return what the other tool deletes once this app's defining object is gone, unless the app is ours by now."""
    predecessor = app.predecessor
    if not (app.included and predecessor and predecessor.cascades):
        return None
    app = replace(app, included=replace(app.included, prunes=True))

    def work() -> Outcome:
        revision = teams.revision_of(app)
        state = revision.state(app)
        if state.record.binding:
            return Outcome(app.name, "", "planned")
        target = with_fields(revision.target(app, rendered=Rendered((), "removed")), untrusted=True)
        outcome = pipeline.plan(revision.reader(app), target, state).outcome
        changes = tuple(replace(change, held=False, reasons=()) for change in outcome.changes)
        note = Problem(f"{predecessors.TITLES[predecessor.kind]} may delete these with the app, and no gate holds it")
        return replace(outcome, result="failed" if outcome.errors else "planned", changes=changes, warnings=(note,))

    outcome = contained(teams.platform, app, work)
    return outcome if outcome.changes or outcome.errors else None


def drift(revision: Revision, app: App, options: Options) -> Outcome:
    """Return what a repair would do."""

    def work() -> Outcome:
        state = revision.state(app)
        target = RepairTargets(revision, app, options).applied(state.record)
        return pipeline.plan(revision.reader(app), target, state).outcome

    return contained(revision, app, work)


def sync(revision: Revision, app: App, options: Options) -> Outcome:
    outcome = carry_out(SYNC, revision, app, SyncTargets(revision, app, options), options)
    return replace(outcome, warnings=(*outcome.warnings, *vanished.beside(revision, app)))


def repair(revision: Revision, app: App, options: Options) -> Outcome:
    """Undo drift, toward the revision last applied."""
    return carry_out(REPAIR, revision, app, RepairTargets(revision, app, options), options)


def rollback(revision: Revision, app: App, options: Options) -> Outcome:
    """Return the app to this revision, which was deployed before, and keep the daemon from undoing that."""
    # Whoever began it may still be at work.
    operation = replace(ROLLBACK, interrupts=False) if options.resuming else ROLLBACK
    return replace(carry_out(operation, revision, app, RollbackTargets(revision, app, options), options), rollback=True)


def failure(revision: Revision, app: App, message: str) -> Outcome:
    outcome = Outcome(app.name, revision.snapshot.revision, "failed", errors=(Problem(message),))
    return on_cluster(revision, app, outcome)


def on_cluster(revision: Revision, app: App, outcome: Outcome) -> Outcome:
    """Return the outcome with the app's cluster and fleet named."""
    outcome = replace(outcome, fleet=revision.apps.fleet_of(app.name))
    try:
        connection = revision.readers(app.context).client.connection
    except ClusterError:
        return replace(outcome, cluster=app.context)
    return replace(outcome, cluster=connection.name, server=connection.host)


def contained(revision: Revision, app: App, work: Callable[[], Outcome]) -> Outcome:
    try:
        outcome = work()
    except ReconcilerError as error:
        outcome = Outcome(app.name, revision.snapshot.revision, "failed", errors=problems_of(error))
    return on_cluster(revision, app, _with_where_to_approve(outcome, revision, app))


def _with_where_to_approve(outcome: Outcome, revision: Revision, app: App) -> Outcome:
    if revision.platform is None or not any(change.held for change in outcome.changes):
        return outcome
    where = " at ".join(filter(None, [app.repository or "this repository", app.ref]))
    note = f"an approval line counts only in a commit of {where}"
    if revision.history is None:
        note = "an artifact has no approval lines, so approve with `reconciler sync --approve`"
    return replace(outcome, warnings=(*outcome.warnings, Problem(note)))


def carry_out(operation: Operation, revision: Revision, app: App, targets: Targets, options: Options) -> Outcome:
    from reconciler.deploy.sync import deploy  # A plan would pay for it too.

    def work() -> Outcome:
        order = Order(
            app.name,
            targets,
            revision.reader(app),
            revision.readers(app.context),
            revision.state_namespace,
            options.wait,
            verify_all=options.unattended or options.needed,
            timeout=limit(app.timeout, options.timeout),
            soak=limit(app.soak, options.soak),
            attended=not options.unattended,
            stop=options.stop,
        )
        outcome, before, after = deploy(operation, order)
        options.recorded(before, after)
        outcome = unmatched.noted(without_fluxs_secrets(revision, app, outcome), options.approved)
        return with_clear_strings(revision, app, outcome, before)

    return contained(revision, app, work)


def _obstacles(revision: Revision, target: Target, record: Record, options: Options, *, changes: bool) -> list[str]:
    """Return why a sync might not do what the plan says."""
    found = []
    if record.suspended:
        found.append("the app is suspended, so nothing is deployed until it is resumed")
    if target.app.included and target.app.included.deploys == "never":
        found.append(f"{target.app.included.origin} suspends it, so nothing is deployed")
    if record.pending:
        found.append(f"deploy {record.pending.number} is under way, so the cluster is in mid-change")
    if changes and (closed := windows.closed(target.app, datetime.now(UTC))):
        found.append(closed)
    if options.check_lineage and not target.uncommitted and (unsigned := revision.unsigned):
        found.append(f"a sync would refuse it: {unsigned}")
    if options.check_lineage and (unverified := revision.why_unverified(target.app)):
        found.append(f"a sync would refuse it: {unverified}")
    if options.check_lineage and not options.confirm_move:
        candidate = None if entries.moves_ref(target.app, record) else revision.candidate(target.origin)
        found += filter(None, [candidate and lineage.departure(record, candidate)])
    return found
