"""Going back to an earlier revision is an ordinary plan with some things left out."""

from msgspec.structs import replace

from reconciler.kube import claims, workloads
from reconciler.kube.kinds import AUTOSCALER_KINDS, CLAIM, DEFINITION
from reconciler.model.objects import Key
from reconciler.model.operation import REVERT, Operation
from reconciler.model.outcome import Outcome, Problem
from reconciler.model.paths import get
from reconciler.model.plan import Cure, Plan, Step
from reconciler.model.policy import Ignore, Policy
from reconciler.model.record import Record
from reconciler.model.units import quantity
from reconciler.planning.classify import result_of

_ADDRESS_FIELDS = ("ports", "hostNetwork", "clusterIP", "loadBalancerIP")
_PLACEMENT_FIELDS = ("nodeSelector", "nodeName", "affinity", "tolerations", "volumes")


def keeping_claims(plan: Plan, operation: Operation, policy: Policy) -> Policy | None:
    """Return a policy to plan again with, if restoring a count would lose data and the rest can be restored."""
    if not (operation.goes_back and operation.skips_held):
        return None
    losing = (step for step in plan.steps if step.change and step.change.data_loss and step.change.action == "update")
    ignores = [
        Ignore((path,), kinds=(step.key.kind,), namespaces=(step.key.namespace,), names=(step.key.name,))
        for step in losing
        for path in _count_paths(step)
    ]
    return replace(policy, user=replace(policy.user, ignore=(*policy.user.ignore, *ignores))) if ignores else None


def _count_paths(step: Step) -> tuple[str, ...]:
    rules = step.intent.rules
    if rules.replicas:
        return rules.replicas, *rules.scale_fields
    return rules.scale_fields if step.key.group_kind in AUTOSCALER_KINDS else ()


def may_need_way(plan: Plan, operation: Operation) -> bool:
    """Return whether a revert may be hindered by what the failed commit created, which it would otherwise leave."""
    return operation is REVERT and (bool(plan.refusals) or any(map(_may_take_something, plan.steps)))


def _may_take_something(step: Step) -> bool:
    if step.intent.live is None:
        return True
    edited = [found.path for found in step.change.diff] if step.change else []
    words = (*_ADDRESS_FIELDS, *_PLACEMENT_FIELDS)
    return step.intent.rules.replicas in edited or any(word in path for path in edited for word in words)


def deletable_by_revert(record: Record) -> set[Key]:
    """Return what a revert may delete if it is in the way. It leaves every count to its autoscaler."""
    return {key for key in record.created if key.group_kind not in AUTOSCALER_KINDS}


def limited(plan: Plan, operation: Operation, record: Record) -> Plan:
    """Return the part of a plan that this operation may carry out."""
    if not operation.goes_back:
        return plan
    if not operation.judges_health and plan.outcome.revision != record.last_good:
        plan = _only_drift(plan)
        plan = _leaving(plan, _stopgaps(plan, record))
    irreversible = {step.key: _why_irreversible(step) for step in plan.steps if step.change}
    reasons = [Problem(why, key) for key, why in irreversible.items() if why]
    plan = _leaving(plan, _with_dependents(plan, reasons), prunes=operation.prunes)
    if operation.skips_held:
        obstacles = _with_dependents(plan, _obstacles(plan.outcome))
        plan = replace(_leaving(plan, obstacles), left=tuple(obstacles))
        general = tuple(error for error in plan.outcome.errors if not error.key)
        unfinished = plan.outcome.unfinished or general != plan.outcome.errors
        plan = replace(plan, outcome=replace(plan.outcome, errors=general, unfinished=unfinished))
    return replace(plan, outcome=replace(plan.outcome, result=result_of(plan.outcome.changes, plan.outcome.errors)))


def _only_drift(plan: Plan) -> Plan:
    """Return the plan less what carries on a stopped deploy, whose rollout may stand behind a failed migration."""
    steps = tuple(step for step in plan.steps if step.intent.same_manifest and not step.intent.hand_over)
    keys = {step.key for step in steps}
    changes = tuple(change for change in plan.outcome.changes if change.key in keys)
    return replace(plan, steps=steps, outcome=replace(plan.outcome, changes=changes))


def _stopgaps(plan: Plan, record: Record) -> list[Problem]:
    """Return the edits to workloads that were never seen healthy as git has them. They may be all that serves."""
    cause = "a repair would replace its pods with ones that were never seen healthy. Commit a fix, or run sync"
    rolling = (step.key for step in plan.steps if step.change and step.change.pods_replaced)
    return [Problem(cause, key) for key in rolling if key in record.unverified]


def _why_irreversible(step: Step) -> str | None:
    intent = step.intent
    if workloads.behaviour(intent.rules).runs_once and (intent.live is None or step.prediction.action == "recreate"):
        return "a Job is never run again by going back"
    if intent.same_manifest or intent.live is None:
        return None
    if step.key.group_kind == DEFINITION:
        return "a CRD is never downgraded"
    now, then = (quantity(get(body, claims.SIZE)) for body in (intent.live.body, step.prediction.after))
    return "a claim is never shrunk" if step.key.group_kind == CLAIM and then < now else None


def _obstacles(outcome: Outcome) -> list[Problem]:
    """Return what is held or invalid, object by object."""
    held = [change for change in outcome.changes if change.held]
    problems = [Problem(f"{one.effect}, held by rule {one.rule}", one.key, one.file, one.line) for one in held]
    return problems + [error for error in outcome.errors if error.key]


def _with_dependents(plan: Plan, reasons: list[Problem]) -> list[Problem]:
    """Return the reasons to leave objects out, and one for each step that cannot do without those objects."""
    left = {reason.key for reason in reasons if reason.key}
    steps = (step for step in plan.steps if left and step.key not in left)
    needs = {step.key: _needed_among(step, left) for step in steps}
    more = [
        Problem(f"it depends on a change to {other}, which is skipped", key) for key, other in needs.items() if other
    ]
    return _with_dependents(plan, reasons + more) if more else reasons


def _needed_among(step: Step, left: set[Key]) -> Key | None:
    cure = step.cure or Cure()
    needed = [*(gone.key for gone in step.clears), *step.follows, *cure.holders]
    needed += (key for key in cure.keys if key.group_kind == DEFINITION)
    # Any one of its other cures may be enough.
    needed += cure.keys if left.issuperset(cure.keys) else ()
    return next((key for key in needed if key in left), None)


def _leaving(plan: Plan, reasons: list[Problem], *, prunes: bool = False) -> Plan:
    """Return the plan without the objects that these name, and with a warning for each."""
    left, outcome = {reason.key for reason in reasons}, plan.outcome
    warnings = (replace(reason, message=f"left as it is: {reason.message}") for reason in reasons)
    steps = tuple(step for step in plan.steps if step.key not in left)
    # What was to make way for one of them stays too.
    spared = {gone.key for step in plan.steps for gone in step.clears if step.key in left and not prunes}
    left |= spared - {gone.key for step in steps for gone in step.clears}
    changes = tuple(change for change in outcome.changes if change.key not in left)
    return replace(
        plan,
        outcome=replace(outcome, changes=changes, warnings=(*outcome.warnings, *warnings)),
        steps=steps,
    )
