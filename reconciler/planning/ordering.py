"""The order of a plan's writes and deletes."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple, get_args

from msgspec.structs import replace

from reconciler.kube import annotations
from reconciler.kube.kinds import DEFINITION, NAMESPACE
from reconciler.model.objects import Key
from reconciler.model.outcome import Change
from reconciler.model.plan import Cure, Removal, Step
from reconciler.model.policy import Stage
from reconciler.planning.impact.assess import Assessment
from reconciler.planning.making_way import Way

_STAGES: tuple[Stage, ...] = get_args(Stage)


class _Position(NamedTuple):
    wave: int
    stage: int


def _number(stage: Stage) -> int:
    """Return a stage's number. It is even, so that there is room after it for what waits for it."""
    return 2 * _STAGES.index(stage)


_SWITCH_STAGE = _number("workloads") + 1


def stage_name(number: int) -> str:
    return "Service switches" if number == _SWITCH_STAGE else _STAGES[min(max(number, 0) // 2, len(_STAGES) - 1)]


def step_for(found: Assessment, change: Change | None, cure: Cure | None = None, way: Way | None = None) -> Step:
    """Return the step that makes a write, at the position that its own kind and wave give it."""
    write, predecessor = found.write, found.start.predecessor
    clears = tuple(removals_in_order(way.clears)) if way else ()
    ousted = (gone.key for gone in clears if gone.rules.stage == write.rules.stage == "workloads")
    return Step(
        write.prediction,
        change,
        write.wave,
        _SWITCH_STAGE if found.follows else _number(write.rules.stage),
        replicas=found.start.replicas,
        pods=tuple(found.fate.pods),
        evict=tuple(found.fate.evicted),
        growths=found.impact.growths,
        overlaps=tuple(found.overlaps),
        follows=tuple(found.follows),
        succeeds=predecessor.key if predecessor else next(ousted, None),
        cure=cure,
        clears=clears,
    )


def steps_in_order(steps: Sequence[Step], cures: Mapping[Key, Cure], ways: Mapping[Key, Way]) -> list[Step]:
    """Return the steps by wave and stage, except that nothing comes before what it cannot do without."""
    position = {step.key: _Position(step.wave, step.stage) for step in steps}
    for step in steps:
        # A pre-install hook in a new namespace needs that namespace, whatever its wave.
        home = Key(*NAMESPACE, "", step.key.namespace)
        if home in position:
            position[home] = min(position[home], _Position(step.wave, 0))
    by_key = {step.key: step for step in steps}
    # A cure is listed after the cures of what it needs, and a Service may follow any of them.
    for step in (*steps, *(by_key[key] for key in cures if key in by_key), *(one for one in steps if one.follows)):
        for other in filter(None, map(by_key.get, _needed_by(step, ways))):
            position[step.key] = max(position[step.key], _after(other, position[other.key], step))
    for step in (by_key[key] for key in reversed(list(cures)) if key in by_key):
        # Putting it off instead would start the workloads that use it without it.
        for rule in cures[step.key].rules:
            if rule in position and not by_key[rule].cure:
                position[rule] = min(position[rule], position[step.key]._replace(stage=position[step.key].stage - 1))
            elif rule in position:
                position[step.key] = max(position[step.key], _after(by_key[rule], position[rule], step))
    for step in steps:
        # Its old pods wait for the switch, so the switch cannot wait for a later wave.
        for service in step.overlaps:
            if service in position:
                position[step.key] = position[step.key]._replace(wave=position[service].wave)
    moved = (replace(step, wave=position[step.key].wave, stage=position[step.key].stage) for step in steps)
    return sorted(moved, key=lambda step: (step.wave, step.stage))


def _needed_by(step: Step, ways: Mapping[Key, Way]) -> list[Key]:
    cure, way = step.cure or Cure(), ways.get(step.key, Way())
    return [*cure.follows, *way.holders, *step.follows]


def _after(other: Step, its: _Position, step: Step) -> _Position:
    """Return the first position at which `step` comes after the other. A wave's hooks follow its other writes."""
    if other.intent.turns and not step.intent.turns:
        return _Position(its.wave + 1, step.stage)
    return _Position(its.wave, its.stage + 1)


def is_container(removal: Removal) -> bool:
    return removal.key.group_kind in (NAMESPACE, DEFINITION)


def removals_in_order(removals: Iterable[Removal]) -> list[Removal]:
    """Return the removals in the reverse order of applying, with namespaces and CRDs last."""

    def position(removal: Removal) -> tuple[bool, int, int]:
        return is_container(removal), -(annotations.wave(removal.live.body) or 0), -_number(removal.rules.stage)

    return sorted(removals, key=position)
