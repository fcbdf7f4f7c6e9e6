"""A plan, reduced to what the app's record keeps of it."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Set
from itertools import islice

from reconciler.deploy.examine import standing_health
from reconciler.kube import annotations, health
from reconciler.kube.health.value import HEALTHY
from reconciler.model.objects import Key, Live
from reconciler.model.plan import Plan, Step
from reconciler.model.policy import KindRules
from reconciler.model.record import State
from reconciler.model.transitions import Proposal
from reconciler.observe.target import Target
from reconciler.planning.desired import proof
from reconciler.planning.rulebook import Rulebook

_TARGETS = 20


Unsoaked = Callable[[Iterable[tuple[KindRules, Live]]], Set[Key]]


def proposal_of(
    target: Target, plan: Plan, state: State, *, verify_all: bool = True, unsoaked: Unsoaked = lambda _: set()
) -> Proposal:
    """Without `verify_all`, a commit is not blamed for what an earlier deploy left unhealthy by not waiting."""
    rulebook = Rulebook(target.policy)

    def is_healthy(key: Key) -> bool:
        live = plan.live.get(key)
        has_status = key in plan.desired and plan.desired[key].resource.has_status
        return live is None or standing_health(live, rulebook.rules_of(key.group_kind), has_status) == HEALTHY

    healthy_now = set(filter(is_healthy, state.record.unwatched))
    existing = healthy_now & plan.live.keys() if target.operation.moves_last_good else ()
    young = unsoaked((rulebook.rules_of(key.group_kind), plan.live[key]) for key in existing)
    unrecorded = (
        key for key in _written_off_record(plan, state) if health.has_health(rulebook.rules_of(key.group_kind))
    )
    return Proposal(
        target.revision,
        target.origin,
        plan.desired.keys() - {turn.key for turn in plan.turns},
        watched=[*watched_keys(plan), *unrecorded],
        classes=Counter(change.class_ for change in plan.outcome.changes if not change.held),
        targets=tuple(islice(_targets(plan), _TARGETS)),
        doubted=plan.mass_deleted,
        healthy_now=healthy_now - young - _edited(plan, state),
        spared=() if verify_all else _untouched(plan, set(state.record.unwatched) - healthy_now),
        release=target.release,
        digest=target.rendered.digest,
        change_hooks=tuple(sorted(plan.change_hooks.values())),
    )


def _edited(plan: Plan, state: State) -> set[Key]:
    """Return the objects that someone has changed, whose health says nothing of the revision that wrote them."""
    written = {step.key for step in plan.steps if step.intent.live and not proof.as_applied(step.intent)}
    return written | set(proof.off_record(plan.entries, plan.steps, state.inventory))


def _untouched(plan: Plan, keys: set[Key]) -> set[Key]:
    """Return those that the plan's changes do not follow. A migration stands before a rollout, touched or not."""
    waves = [*(step.wave for step in plan.steps if step.change), *(turn.wave for turn in plan.turns)]
    if not any(not change.held for change in plan.outcome.changes):
        return set()
    return {key for key in keys if key in plan.desired and not (waves and wave_of(plan, key) < max(waves))}


def watched_keys(plan: Plan) -> list[Key]:
    return [step.key for step in plan.steps if is_watched(step) and step.intent.resource.plural]


def is_watched(step: Step) -> bool:
    """Return whether the step is to blame if its object is unhealthy. A change of labels or annotations is not.

    An object that it adopts has never been seen healthy in this app, so it must be now.
    """
    change = step.change
    if change is None or not health.has_health(step.intent.rules):
        return False
    beyond_metadata = any(not found.path.startswith("metadata") for found in change.diff)
    return beyond_metadata or change.adopt or change.action != "update" or step.intent.hand_over is not None


def _written_off_record(plan: Plan, state: State) -> Iterator[Key]:
    """Yield the app's objects that match git through a write that its state lacks, being lost or restored."""
    yield from proof.off_record(plan.entries, plan.steps, state.inventory)
    yield from (step.key for step in plan.steps if step.intent.entry is None and not step.intent.adopting)


def _targets(plan: Plan) -> Iterator[str]:
    """Yield the images and counts that it heads for. The record holds no other part of a manifest."""
    for step in plan.steps:
        if step.change is None:
            continue
        counts = (step.intent.rules.replicas, *step.intent.rules.scale_fields)
        named = []
        for found in step.change.diff:
            if found.path in counts or found.path.endswith("].image"):
                before = f"{found.old} → " if step.change.drift and found.old is not None else ""
                named.append(f"{step.key} {found.path.rpartition('.')[2]}: {before}{found.new}")
        yield from named
        if not named:
            yield f"{step.key} {step.change.effect}"


def wave_of(plan: Plan, key: Key) -> int:
    return annotations.wave_of(plan.desired[key].manifest)
