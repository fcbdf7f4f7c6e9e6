"""From a target to its plan, in six phases. Each asks what it must, and leaves every decision to `planning`."""

from dataclasses import replace as with_fields
from functools import partial

from msgspec.structs import replace

from reconciler.cluster.reader import Reader
from reconciler.kube.kinds import NAMESPACE
from reconciler.model.hook_progress import Round
from reconciler.model.objects import Key
from reconciler.model.outcome import Outcome
from reconciler.model.plan import Plan
from reconciler.model.record import State
from reconciler.observe import curing, inherited, kinds, masked, startup, strays
from reconciler.observe.approve import with_approvals
from reconciler.observe.observer import Observer
from reconciler.observe.target import Target
from reconciler.planning import cures, dropped_limits, modes, other_tools
from reconciler.planning.desired import (
    autoscalers,
    canaries,
    coming_namespaces,
    earlier,
    generated_names,
    implied,
    kept_values,
    lingering,
    other_apps,
    pruning,
    redefinition,
)
from reconciler.planning.desired.found import Found
from reconciler.planning.desired.other_apps import Listings
from reconciler.planning.desired.shortlist import (
    Shortlist,
    among_other_apps,
    in_namespaces,
    missing_namespaces,
    select,
    without_other_teams,
)
from reconciler.planning.desired.wanted import Wanted, wanted_by
from reconciler.planning.hooks import due
from reconciler.planning.impact import between_apps, crowding, lookups
from reconciler.planning.impact.changes import Changes, Elsewhere
from reconciler.planning.impact.surroundings import Kinds, Lookup, Surroundings, kinds_of
from reconciler.planning.masked import outcome as masked_outcome
from reconciler.planning.notes import Notes, joined
from reconciler.planning.planner import Observed, make_plan
from reconciler.planning.rulebook import Rulebook
from reconciler.planning.triage import Triage, triage


def plan(reader: Reader, target: Target, state: State) -> Plan:
    """Return what the target's operation would do to the cluster."""
    reader.forget_old()
    return plan_with(Observer(reader), target, state)


def plan_with(observer: Observer, target: Target, state: State) -> Plan:
    made = _judge(target, observe(observer, target, state))
    if not target.operation.goes_back and due.calls_for_more(made, state):
        made = _judge(target, observe(observer, target, state, changes_app=True))
    elif not target.operation.goes_back and cures.may_need_hooks(made):
        hooked = _judge(target, observe(observer, target, state, changes_app=True))
        made = made if hooked.outcome.errors else hooked
    if modes.may_need_way(made, target.operation):
        making_way = with_fields(target, makes_way=True)
        freer = _judge(target, observe(observer, making_way, state))
        if any(step.clears for step in freer.steps):
            target, made = making_way, freer
    if policy := modes.keeping_claims(made, target.operation, target.policy):
        made = _judge(target, observe(observer, with_fields(target, policy=policy), state))
    if target.untrusted:
        made = masked_outcome.finished(made, state.inventory)
    return modes.limited(made, target.operation, state.record)


def observe(observer: Observer, target: Target, state: State, *, changes_app: bool = False) -> Observed:
    """Return all the facts that a plan is made from. This is every phase but the last."""
    # A digest that a pull request can aim at would confirm a guess at the deployed manifests.
    rendered = replace(target.rendered, digest=f"masked {target.rendered.digest}") if target.sides else target.rendered
    prospect = due.Prospect(rendered, target.release, target.occasion)
    round_ = due.next_round(prospect, state.record.hooks, changes_app=changes_app)
    if target.sides:
        wanted, found = masked.read(observer, target, target.sides, state, round_)
    else:
        wanted, found = _read(observer, target, state, round_)
    if target.untrusted:
        wanted = masked.guarded(wanted, found, target, state)
    wanted, found = implied.without_anothers(wanted, found, target.app), _with_neighbours(observer, wanted, found)
    if noted := lingering.noted_among(wanted, state):
        # They lack the app's label, so no list has them.
        found = replace(found, live={**found.live, **{key: one for key, one in observer.named(noted).items() if one}})
    wanted = strays.with_warnings(observer, target, wanted, found, state)
    stored = state
    wanted, found, state = inherited.with_dropped(observer, target, wanted, found, state)
    if target.redefined:
        found, state = redefinition.without(target.redefined, found, state)
        wanted = replace(wanted, dropped={key: one for key, one in wanted.dropped.items() if key in state.inventory})
    rulebook = Rulebook(target.policy, autoscalers.scale_paths(found.admissions, found.definitions, wanted.desired))
    shortlist = _select(target, state, wanted, found, rulebook, round_)
    if target.in_full and any(intent.desired.manifest.volatile for intent in shortlist.intents):
        full = target.in_full()
        target = with_fields(target, rendered=full.rendered, chart=full.chart, in_full=None)
        return observe(observer, target, stored, changes_app=changes_app)
    sorted_out, changes = _dry_run(observer, target, state, found, shortlist, rulebook)
    if target.app.included is None and target.app.variables is None:
        unsubstituted = Notes(errors=tuple(other_tools.unsubstituted(changes.writes.values())))
        sorted_out = replace(sorted_out, notes=joined(sorted_out.notes, unsubstituted))
    # Going back never recreates a CRD.
    redefined = redefinition.kinds(changes, state) if not (target.redefined or target.operation.goes_back) else None
    if redefined:
        faults = Notes(errors=tuple(redefinition.faults(changes, sorted_out.invalid)))
        anew = observe(observer, with_fields(target, redefined=redefined), state, changes_app=changes_app)
        return replace(anew, triage=replace(anew.triage, notes=joined(anew.triage.notes, faults)))
    if target.redefined:
        shortlist = replace(shortlist, forgotten=[*shortlist.forgotten, *(stored.inventory.keys() - state.inventory)])
    changes, surroundings = _look_around(observer, target, found, changes)
    changes, cured = dropped_limits.for_pods(changes, sorted_out.cures)
    sorted_out = replace(sorted_out, cures=cured)
    blank = Outcome(target.app.name, target.revision, "planned", uncommitted=target.uncommitted)
    return Observed(blank, state, found, shortlist, sorted_out, changes, surroundings, target.operation)


def _read(observer: Observer, target: Target, state: State, round_: Round) -> tuple[Wanted, Found]:
    """Resolve and read the objects. A chart's then get the names and values that they are to keep."""
    if target.chart is None:
        wanted = _resolve(observer, target, state, round_)
        return wanted, observer.read(target.app.name, wanted, state.inventory)
    named = generated_names.find(target.rendered.manifests, state.inventory, target.chart)
    rendered = replace(target.rendered, manifests=tuple(named.manifests))
    wanted = _resolve(observer, with_fields(target, rendered=rendered), state, round_)
    found = observer.read(target.app.name, wanted, state.inventory)
    return kept_values.keep(wanted, found.live, state.inventory, target.chart, named.pieces), found


def _with_neighbours(observer: Observer, wanted: Wanted, found: Found) -> Found:
    """Read the workloads that a canary controller may have pointed the app's Services at."""
    lists = {Lookup(*each) for each in canaries.lists(wanted.desired, found.live)}
    if not lists:
        return found
    answers = list(observer.look_up(lists).values())
    return replace(found, neighbours=None if None in answers else [one for each in answers for one in each or ()])


def _resolve(observer: Observer, target: Target, state: State, round_: Round) -> Wanted:
    """Give each manifest its key and resource, and find what git has dropped."""
    app, rendered = target.app, target.rendered
    resolved, _ = kinds.resolver(observer, target, state, f"{app.name} {round_.number}", rendered.manifests)
    prunes = target.operation.prunes or target.makes_way
    wanted = wanted_by(app, rendered, resolved, state, observer.catalog, prunes=prunes)
    if not target.makes_way:
        return wanted
    deletable = modes.deletable_by_revert(state.record)
    return replace(wanted, dropped={key: one for key, one in wanted.dropped.items() if key in deletable})


def _select(target: Target, state: State, wanted: Wanted, found: Found, rulebook: Rulebook, round_: Round) -> Shortlist:
    """Choose the objects to ask the server about. Other apps are read only if one is dropped or not yet ours."""
    drops_something = not found.live.keys().isdisjoint(wanted.dropped)
    listings = target.others.listings() if drops_something else Listings()
    pruned = lingering.apart(
        wanted, found, state, lambda own: pruning.select(own, found, state, rulebook, target.state_namespace, listings)
    )
    going_back = target.operation.goes_back
    hooks = due.find(wanted.desired, target.occasion, None if going_back else round_)
    shortlist = select(wanted, found, pruned, state, rulebook, hooks, going_back=going_back, full=target.full)
    if other_apps.not_ours(shortlist.intents):
        newest = target.newest_others.listings() if target.newest_others else None
        owners = target.others.owners(other_apps.claimants(shortlist.intents, newest))
        shortlist = among_other_apps(shortlist, target.revision, target.others.listings(), newest, owners)
        if target.app.repository:
            shortlist = without_other_teams(shortlist, owners)
    shortlist = replace(shortlist, intents=earlier.with_earlier(shortlist.intents, target.applied))
    missing = _created_by_no_app(target, missing_namespaces(shortlist, found.absent_namespaces))
    if missing:
        missing -= coming_namespaces.expected(missing, shortlist.desired, curing.upstream_manifests(target))
    return in_namespaces(shortlist, missing)


def _created_by_no_app(target: Target, namespaces: set[str]) -> set[str]:
    return {name for name in namespaces if Key(*NAMESPACE, "", name) not in target.upstream()}


def _dry_run(
    observer: Observer, target: Target, state: State, found: Found, shortlist: Shortlist, rulebook: Rulebook
) -> tuple[Triage, Changes]:
    """Have the server try each write and delete, and sort its answers."""
    predictions = observer.predict(shortlist.intents, found, target.app.namespace)
    awaited = missing_namespaces(shortlist, found.absent_namespaces)
    missing = _created_by_no_app(target, awaited)
    predictions = coming_namespaces.refused_in(missing, predictions)
    removals = observer.check_removals(shortlist.removals)
    context = cures.Context(
        desired=shortlist.desired,
        rulebook=rulebook,
        removals=removals,
        unsettled=state.record.unsettled,
        waiting=target.waiting,
        missing_namespaces=missing,
    )
    context = curing.with_rights(observer, context, predictions)
    answers = (*(one.refusal for one in predictions), *(gone.refusal for gone in removals))
    if any(refusal and refusal.refuser for refusal in answers):
        context = replace(context, admission=observer.admission())
    named = observer.named(other_tools.needed_by_undos(predictions))
    sort = partial(triage, predictions, named, going_back=target.operation.goes_back)
    sorted_out = sort(context)
    if (sorted_out.refusals or awaited) and target.upstream():
        wider = curing.with_upstream(observer, target, context, list(sorted_out.refusals))
        sorted_out = sort(replace(wider, awaited_namespaces=awaited - missing))
    return sorted_out, Changes(
        writes=sorted_out.changes,
        removals=cures.of_removals(sorted_out.changes, context),
        desired=shortlist.desired,
        rulebook=rulebook,
        live=found.live,
        autoscalers=shortlist.autoscalers,
        autoscalers_known=found.autoscalers_known,
        takeovers=shortlist.takeovers,
    )


def _look_around(observer: Observer, target: Target, found: Found, changes: Changes) -> tuple[Changes, Surroundings]:
    """Fetch what the changes can reach, and meanwhile ask whether their pods can start."""
    if not target.operation.goes_back:
        changes = replace(changes, elsewhere=_elsewhere(observer, target, changes))
    changes = replace(changes, startup=startup.known(target, found, changes))
    if changes.startup is None:
        return changes, _surroundings(observer, changes)
    facts, surroundings = observer.at_once(
        partial(startup.asked, observer, target, changes, changes.startup), partial(_surroundings, observer, changes)
    )
    return replace(changes, startup=facts), surroundings


def _surroundings(observer: Observer, changes: Changes) -> Surroundings:
    """Fetch the lists that the judges need. Each link in a chain of owners above a claim costs one more round."""
    wanted = lookups.first(changes) | set(crowding.lookups(changes))
    if not wanted:
        return Surroundings(Kinds(), {})
    surroundings = Surroundings(kinds_of(observer.catalog, changes.rulebook), {})
    while unasked := surroundings.unasked(wanted):
        surroundings = surroundings.with_answers(observer.look_up(unasked))
        wanted = lookups.following(changes, surroundings)
    return surroundings


def _elsewhere(observer: Observer, target: Target, changes: Changes) -> Elsewhere:
    """Find the other halves of moves between apps. It asks nothing unless something with data comes or goes."""
    new, rulebook = between_apps.newcomers(changes.writes.values()), changes.rulebook
    if not new and not changes.removals:
        return Elsewhere()
    listings = target.others.listings()
    alike = between_apps.lookalikes(changes.removals, listings, rulebook)
    if not new and not alike:
        return Elsewhere()
    inventories = target.others.inventories()
    owners = between_apps.may_have_become(new, inventories, listings, rulebook)
    departures = between_apps.departures(filter(None, observer.named(owners).values()), owners, rulebook)
    return Elsewhere(departures, between_apps.not_yet_created(alike, inventories), listings)


def _judge(target: Target, observed: Observed) -> Plan:
    """Make the plan, and make it again if approvals release something that it holds."""
    return with_approvals(target, partial(make_plan, observed))
