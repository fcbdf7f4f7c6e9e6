"""Takes the hooks out of a plan's steps, and puts their turns in order."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from msgspec.structs import replace

from reconciler.model.objects import Key
from reconciler.model.outcome import Change, HookRun
from reconciler.model.plan import Step, Turn
from reconciler.planning.hooks.due import Due


def in_order(due: Due, steps: Iterable[Step]) -> tuple[Turn, ...]:
    """Return the round's turns, each outstanding one with its step. `steps` have their final waves."""
    by_key = {step.key: step for step in steps if step.intent.turns}
    turns = (turn for key, its in due.turns.items() for turn in _with_step(its, by_key.get(key)))
    return tuple(sorted(turns, key=_position))


def _with_step(turns: Sequence[Turn], step: Step | None) -> Iterator[Turn]:
    for turn in turns:
        if turn.done:
            yield turn
        elif step:
            yield replace(turn, step=step, wave=max(turn.wave, step.wave))


def _position(turn: Turn) -> tuple[int, int, bool, int, str]:
    stage = turn.step.stage if turn.step and not turn.hook.runs else 0
    return turn.wave, turn.hook.weight, turn.hook.runs, stage, turn.key.name


def with_runs(changes: Iterable[Change], turns: Iterable[Turn]) -> tuple[Change, ...]:
    """Return the changes, each Job or Pod with its places among all that will run."""
    runs: defaultdict[Key, list[HookRun]] = defaultdict(list)
    for order, turn in enumerate((turn for turn in turns if turn.hook.runs and not turn.done), 1):
        runs[turn.key].append(HookRun(order, turn.event))
    return tuple(replace(change, runs=tuple(runs[change.key])) if change.key in runs else change for change in changes)
