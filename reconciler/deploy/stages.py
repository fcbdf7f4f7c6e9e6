"""Applying a plan: wave by wave, stage by stage, and concurrently within a stage."""

import logging
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from itertools import groupby, zip_longest

from reconciler.cluster.client import concurrently
from reconciler.deploy.await_health import await_health
from reconciler.deploy.borrowers import with_borrowers
from reconciler.deploy.examine import Subject
from reconciler.deploy.handover import begin
from reconciler.deploy.hooks import Hooks
from reconciler.deploy.proposal import is_watched, wave_of
from reconciler.deploy.session import Due, Interrupted, Session
from reconciler.deploy.step import complete, make_way, perform
from reconciler.kube import health
from reconciler.kube.kinds import DEFINITION
from reconciler.model.objects import Key
from reconciler.model.plan import Plan, Step
from reconciler.model.text import plural
from reconciler.planning.ordering import stage_name
from reconciler.planning.rulebook import Rulebook

log = logging.getLogger(__name__)


def apply_plan(session: Session, plan: Plan, rulebook: Rulebook, carried: Collection[Key], *, wait: bool) -> None:
    """Make the plan's writes, run its hooks, and wait for each wave to be healthy.

    `carried` are objects of an earlier deploy that must be healthy too. Without `wait`, the last wave is not awaited,
    except for its hand-overs.
    """
    steps = {step.key: step for step in plan.steps}
    for key in steps:
        session.written.pop(key, None)
        session.soaked.pop(key, None)
    # What has had its soak under an earlier plan of this deploy is still watched, and needs no second one.
    soaked = session.soaked.keys() if wait and session.soak else set()
    earlier = _earlier_by_wave(plan, rulebook, (key for key in carried if key not in steps and key not in soaked))
    hooks, hook_waves = Hooks(session, plan.turns, rulebook), {turn.wave for turn in plan.turns}
    last = max({step.wave for step in plan.steps if step.change} | earlier.keys() | hook_waves, default=None)
    waves = sorted({step.wave for step in plan.steps} | earlier.keys() | hook_waves)
    soak = session.soak if wait else 0
    stalled: list[Subject] = []
    for wave, following in zip_longest(waves, waves[1:]):
        mine = [step for step in plan.steps if step.wave == wave]
        _apply_wave(session, mine, steps)
        hooks.take(wave, soak)
        if wait or (last is not None and wave < last):
            subjects = [*_subjects(session, mine, carried), *earlier.get(wave, ()), *stalled]
            subjects = with_borrowers(session, rulebook, subjects)
            is_healthy = _await(session, subjects, soak, may_stall=_may_need_hooks(plan, following))
            stalled = [] if is_healthy else subjects
        else:
            _await(session, _subjects(session, filter(_hands_over, mine), carried), 0)
    hooks.clear_after_success()


def _may_need_hooks(plan: Plan, wave: int | None) -> bool:
    """Return whether this wave has a post-install hook to run, without which some charts never become healthy."""
    return any(turn.wave == wave and turn.event == "post-install" and not turn.done for turn in plan.turns)


def _earlier_by_wave(plan: Plan, rulebook: Rulebook, keys: Iterable[Key]) -> dict[int, list[Subject]]:
    """Return those of these objects that exist and are in git."""
    found = defaultdict(list)
    for key in keys:
        if key in plan.live and key in plan.desired:
            subject = Subject(plan.desired[key], rulebook.rules_of(key.group_kind), plan.live[key])
            found[wave_of(plan, key)].append(subject)
    return found


def _hands_over(step: Step) -> bool:
    return step.succeeds is not None or begin.applies(step)


def _subjects(session: Session, steps: Iterable[Step], carried: Collection[Key]) -> list[Subject]:
    return [_subject(session, step) for step in steps if _must_be_healthy(step, carried)]


def _await(session: Session, subjects: Sequence[Subject], soak: float, *, may_stall: bool = False) -> bool:
    if not subjects:
        return True
    session.journal.save()
    return await_health(session, subjects, soak=soak, may_stall=may_stall)


def _must_be_healthy(step: Step, carried: Collection[Key]) -> bool:
    return is_watched(step) or (step.key in carried and health.has_health(step.intent.rules))


def _subject(session: Session, step: Step) -> Subject:
    return Subject(step.intent.desired, step.intent.rules, session.written[step.key], step.intent.live)


def _apply_wave(session: Session, mine: list[Step], steps: dict[Key, Step]) -> None:
    for stage, group in groupby(mine, key=lambda step: step.stage):
        both = list(group)
        batch = [step for step in both if not step.cure]
        if changes := [step for step in batch if step.change]:
            log.info("%s: applying %s (%s)", session.record.app, plural(len(changes), "change"), stage_name(stage))
        session.check()
        _each(session, batch, lambda step: perform(session, step, steps))
        if definitions := [_subject(session, step) for step in batch if step.key.group_kind == DEFINITION]:
            await_health(session, definitions)
            session.reader.catalog(fresh=True)
        if unverified := [step for step in both if step.cure]:
            _each(session, unverified, lambda step: make_way(session, step, steps))
            raise Due(*(step.key for step in unverified))
    _each(session, list(filter(begin.applies, mine)), lambda step: complete(session, step))


def _each(session: Session, steps: Sequence[Step], work: Callable[[Step], None]) -> None:
    """Work on the steps concurrently. The first failure ends the others' waits, and is the one reported."""
    failures: list[BaseException] = []

    def guarded(step: Step) -> None:
        try:
            if not failures:
                work(step)
        except Exception as failure:
            failures.append(failure)
            session.abandoned.set()

    session.abandoned.clear()
    concurrently(guarded, steps, on_cancel=session.abandoned.set)
    session.abandoned.clear()
    if failures:
        raise next((failure for failure in failures if type(failure) is not Interrupted), failures[0])
