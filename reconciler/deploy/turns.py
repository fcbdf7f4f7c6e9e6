"""Unverified changes, each of which is planned again in its turn, once its cure has had time to work."""

import time
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import replace as with_fields
from functools import partial

from reconciler.cluster.reader import Reader
from reconciler.deploy.examine import standing_health
from reconciler.kube import refusals, refusers
from reconciler.model.objects import Key
from reconciler.model.plan import Cure, Plan, Step, Waiting
from reconciler.model.record import State
from reconciler.model.refusal import Refusal
from reconciler.observe import pipeline
from reconciler.observe.target import Target
from reconciler.planning.desired.coming_kinds import runs_something
from reconciler.planning.rulebook import Rulebook

_NOTICE_SECONDS = 5
"""How long the server may go on refusing an object once its cure is in."""
_SLOW_NOTICE_SECONDS = 10
"""The same for a role, a quota or a schema, and for a webhook whose old pods may still answer."""


def unverified(plan: Plan) -> list[Step]:
    return [step for step in (*plan.steps, *(turn.step for turn in plan.turns if turn.step)) if step.cure]


def waiting_after(plan: Plan, due: Collection[Key], before: Mapping[Key, Waiting]) -> dict[Key, Waiting]:
    """Return what the next plan must know, now that the turn of `due` has come."""
    found = {key: Waiting(None, one.spent) for key, one in before.items()}
    for step in unverified(plan):
        assert step.cure
        spent = found.get(step.key, Waiting()).spent
        found[step.key] = Waiting(None, spent | set(step.cure.keys)) if step.key in due else Waiting(step.cure, spent)
    return found


def _refusals(plan: Plan, keys: Iterable[Key]) -> list[Refusal]:
    """Return the refusals of these objects that no write of the plan can lift. A key's scope may have been a guess."""
    names = {(key.group_kind, key.name) for key in keys}
    found = dict(plan.refusals)
    found |= {step.key: step.prediction.refusal for step in _awaiting_apps(plan) if step.prediction.refusal}
    return [refusal for key, refusal in found.items() if (key.group_kind, key.name) in names]


def _awaiting_apps(plan: Plan) -> list[Step]:
    return [step for step in unverified(plan) if step.cure and step.cure.app]


class Patience:
    """Plans until the server accepts some objects, or has had its time."""

    def __init__(self, reader: Reader, target: Target, timeout: float, check: Callable[[], None]) -> None:
        self._reader, self._rulebook, self._timeout, self._check = reader, Rulebook(target.policy), timeout, check

    def until_accepted(self, plan: Callable[[], Plan], cures: Mapping[Key, Cure]) -> Plan:
        """Return the first plan that refuses none of these objects, or else the last. It waits while a cure starts."""
        began = in_effect = time.monotonic()
        by_operator = any(runs_something(key, self._rulebook) for cure in cures.values() for key in cure.follows)
        while True:
            made, now = plan(), time.monotonic()
            refused = _refusals(made, cures)
            if not refused or now - began > max(self._timeout, _SLOW_NOTICE_SECONDS):
                return made
            if any(self._is_starting(made, key) for cure in cures.values() for key in cure.keys):
                in_effect = now
            if now - in_effect > min(self._patience(refusal, by_operator=by_operator) for refusal in refused):
                return made
            self._check()
            time.sleep(min(0.2 + (now - began) / 10, 3))
            self._reader.refresh()
            if any(refusal.cause == "unknown-resource" for refusal in refused):
                self._reader.catalog(fresh=True)

    def _is_starting(self, plan: Plan, key: Key) -> bool:
        if key not in plan.live or key not in plan.desired:
            return False
        rules, has_status = self._rulebook.rules_of(key.group_kind), plan.desired[key].resource.has_status
        return standing_health(plan.live[key], rules, has_status).state == "progressing"

    def _patience(self, refusal: Refusal, *, by_operator: bool) -> float:
        # An operator may be healthy long before it has installed its CRDs.
        awaits_schema = by_operator and not refusers.is_circumstance(refusal)
        if awaits_schema or refusals.awaits_webhook(refusal) or refusal.cause == "unknown-resource":
            return self._timeout
        return _SLOW_NOTICE_SECONDS if refusal.by_webhook or refusals.may_pass(refusal) else _NOTICE_SECONDS

    def after_other_apps(self, target: Target, state: State) -> tuple[Target, Plan]:
        """Plan a deploy. The apps that it depends on are deployed, so what awaits them is judged before any write."""
        plan = partial(pipeline.plan, self._reader, state=state)
        made, alone = plan(target), with_fields(target, upstream=dict)
        if awaiting := _awaiting_apps(made):
            made = self.until_accepted(partial(plan, target), {step.key: step.cure or Cure() for step in awaiting})
        return alone, plan(alone) if _awaiting_apps(made) else made
