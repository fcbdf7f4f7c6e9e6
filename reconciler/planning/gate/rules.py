"""Policy: whether a change goes through, is held, or is denied."""

from collections.abc import Iterable, Sequence, Set
from typing import Any, Literal, NamedTuple

import msgspec

from reconciler.model import expression, paths
from reconciler.model.objects import Json
from reconciler.model.outcome import Change
from reconciler.model.policy import Policy, Risk, Rule
from reconciler.planning.diff import Difference
from reconciler.planning.rulebook import in_scope

_PRECEDENCE = ("deny", "hold", "allow")


class Case(msgspec.Struct, frozen=True):
    """A change as rules see it. `old` is empty for a create, and `new` for a delete."""

    change: Change
    risks: Set[Risk]
    old: Json
    new: Json
    differences: Sequence[Difference] = ()


class Ruling(NamedTuple):
    verdict: Literal["allow", "hold", "deny"]
    rule: str = ""
    message: str = ""
    warnings: tuple[str, ...] = ()


class _Match(NamedTuple):
    """A rule that applies to a change."""

    rule: Rule
    note: str = ""
    already_broken: bool = False
    """The object broke it before, and the change touches nothing that it reads. That earns only a warning."""


def rule_on(case: Case, policy: Policy) -> Ruling:
    """Return the policy's ruling. A denial outranks a hold, and a user's `allow` lifts most default gates."""
    users, defaults = _matches(policy.user.rules, case), _matches(policy.built_in.rules, case)
    warnings = tuple(_already_broken(match.rule) for match in users + defaults if match.already_broken)
    allows = [match.rule for match in users if match.rule.verdict == "allow" and not match.already_broken]
    standing = [match for match in defaults if not any(_lifts(allow, match.rule) for allow in allows)]
    in_force = [match for match in standing + users if not match.already_broken]
    if not in_force:
        return Ruling("allow", warnings=warnings)
    rule, note, _ = min(in_force, key=lambda match: _PRECEDENCE.index(match.rule.verdict))
    return Ruling(rule.verdict, rule.name, "; ".join(filter(None, [rule.message, note])), warnings)


def _lifts(allow: Rule, gate: Rule) -> bool:
    if "data-loss" in gate.risks:
        return False
    return not allow.risks or not set(allow.risks).isdisjoint(gate.risks)


def _already_broken(rule: Rule) -> str:
    return f"already breaks rule {rule.name}: {rule.message}" if rule.message else f"already breaks rule {rule.name}"


def _matches(rules: Iterable[Rule], case: Case) -> list[_Match]:
    found = (_match(rule, case) for rule in rules if _is_about(rule, case))
    return [match for match in found if match]


def _is_about(rule: Rule, case: Case) -> bool:
    """Return whether a rule is about this change and this object, whatever its conditions say."""
    change = case.change
    if rule.risks and case.risks.isdisjoint(rule.risks):
        return False
    if (rule.actions and change.action not in rule.actions) or (rule.classes and change.class_ not in rule.classes):
        return False
    bodies = filter(None, (case.old, case.new))
    scoped = [in_scope(rule, change.key, paths.get(body, "metadata.labels", {})) for body in bodies]
    # Changing a label must neither escape a rule nor earn an exemption.
    return all(scoped) if rule.verdict == "allow" else any(scoped)


def _match(rule: Rule, case: Case) -> _Match | None:
    if rule.require and not case.new:
        return None
    try:
        if rule.when and not _holds(rule.when, case):
            return None
    except ValueError as error:
        note = f"its condition could not be evaluated ({error}); guard optional fields with has()"
        return None if rule.verdict == "allow" else _Match(rule, note)
    if not rule.require:
        return _Match(rule)
    if not violates(rule, case.new):
        return None
    broken_before = bool(case.old) and violates(rule, case.old)
    return _Match(rule, already_broken=broken_before and not _touches(rule.require, case))


def _holds(condition: str, case: Case) -> bool:
    if case.old:
        return expression.holds(condition, _variables(case))
    return expression.holds_without(condition, _variables(case), "old")


def violates(rule: Rule, body: Json) -> bool:
    """Return whether an object breaks a rule's `require`, or cannot be shown to meet it."""
    try:
        return not expression.holds(rule.require, {"object": body})
    except ValueError:
        return True


def _variables(case: Case) -> dict[str, Any]:
    change = case.change
    summary = {
        "action": change.action,
        "class": change.class_,
        "pods_replaced": change.pods_replaced,
        "data_loss": change.data_loss,
        "drift": change.drift,
        "paths": [paths.show(difference.path) for difference in case.differences],
    }
    variables = {"object": case.new or case.old, "change": summary}
    return variables | {"old": case.old} if case.old else variables


def _touches(condition: str, case: Case) -> bool:
    """Return whether the change edits anything that the condition reads."""
    return any(read.of(case.old) != read.of(case.new) for read in expression.reads(condition))
