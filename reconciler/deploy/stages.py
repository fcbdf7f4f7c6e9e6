"""Applying a plan: wave by wave, stage by stage, and concurrently within a stage."""

import logging
from collections.abc import Callable, Collection, Sequence
from itertools import groupby

from reconciler.cluster.client import concurrently
from reconciler.deploy import handover
from reconciler.deploy.settle import Subject, settle
from reconciler.deploy.step import complete, perform
from reconciler.deploy.writer import Interrupted, Writer
from reconciler.model.objects import Key
from reconciler.model.plan import Plan, Step
from reconciler.planning import health, marks
from reconciler.planning.desired import DEFINITION
from reconciler.planning.planner import STAGES, SWITCH_STAGE
from reconciler.planning.rulebook import Rulebook
from reconciler.planning.scene import plural

log = logging.getLogger(__name__)


def watched(step: Step) -> bool:
    """A change to labels or annotations cannot make an object unhealthy, so it is not blamed for being so."""
    change = step.change
    if change is None or not health.has_health(step.intent.kind):
        return False
    deep = any(not found.path.startswith("metadata") for found in change.diff)
    return deep or change.action != "update" or step.intent.hand_over is not None


def wave_of(plan: Plan, key: Key) -> int:
    return marks.wave(plan.desired[key].manifest.body()) or 0


def apply_plan(writer: Writer, plan: Plan, rulebook: Rulebook, carried: Collection[Key], *, wait: bool) -> None:
    """`carried` are objects of an earlier deploy that must be healthy too. Without `wait`, the last wave is not
    awaited, except for its hand-overs."""
    steps = {step.key: step for step in plan.steps}
    for key in steps:
        writer.written.pop(key, None)
    earlier = {
        key: wave_of(plan, key) for key in carried if key in plan.live and key in plan.desired and key not in steps
    }
    waves = sorted({step.wave for step in plan.steps if step.change} | set(earlier.values()))
    for wave in sorted({*waves, *(step.wave for step in plan.steps)}):
        mine = [step for step in plan.steps if step.wave == wave]
        _apply_wave(writer, mine, steps)
        everything = wait or wave < max(waves, default=wave)
        subjects = [
            _subject(writer, step)
            for step in mine
            if (watched(step) or (step.key in carried and health.has_health(step.intent.kind)))
            if everything or step.succeeds or handover.applies(step)
        ]
        subjects += [
            Subject(plan.desired[key], rulebook.kind(key.group_kind), plan.live[key])
            for key in earlier
            if earlier[key] == wave and everything
        ]
        if subjects:
            writer.save()
            settle(writer, subjects)


def _subject(writer: Writer, step: Step) -> Subject:
    return Subject(step.intent.desired, step.intent.kind, writer.written[step.key])


def _apply_wave(writer: Writer, mine: list[Step], steps: dict[Key, Step]) -> None:
    for stage, group in groupby(mine, key=lambda step: step.stage):
        batch = list(group)
        if changes := sum(step.change is not None for step in batch):
            name = "Service switches" if stage == SWITCH_STAGE else STAGES[min(stage // 2, len(STAGES) - 1)]
            log.info("%s: applying %s (%s)", writer.record.app, plural(changes, "change"), name)
        writer.check()
        _each(writer, batch, lambda step: perform(writer, step, steps))
        if definitions := [_subject(writer, step) for step in batch if step.key.group_kind == DEFINITION]:
            settle(writer, definitions)
            writer.reader.catalog(fresh=True)
    _each(writer, list(filter(handover.applies, mine)), lambda step: complete(writer, step))


def _each(writer: Writer, steps: Sequence[Step], work: Callable[[Step], None]) -> None:
    """The first failure ends the others' waits, and is the one reported."""
    failures: list[BaseException] = []

    def guarded(step: Step) -> None:
        try:
            if not failures:
                work(step)
        except Exception as failure:
            failures.append(failure)
            writer.abandoned.set()

    writer.abandoned.clear()
    concurrently(guarded, steps, on_cancel=writer.abandoned.set)
    writer.abandoned.clear()
    if failures:
        raise next((failure for failure in failures if type(failure) is not Interrupted), failures[0])
