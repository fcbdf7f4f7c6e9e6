"""What the server's answer to a trial pod means for the pods that a write will really start."""

from collections.abc import Mapping, Sequence
from decimal import Decimal

from reconciler.kube import needs, refusals, workloads
from reconciler.kube.kinds import NAMESPACE, is_custom
from reconciler.kube.needs import Need
from reconciler.kube.pod_refusals import Shortfall, asks_who, share_of
from reconciler.model.objects import GroupKind, Key, Live
from reconciler.model.paths import get
from reconciler.model.refusal import Cause
from reconciler.model.text import plural
from reconciler.planning.impact.changes import Changes, Write
from reconciler.planning.impact.impact import Fate
from reconciler.planning.impact.startup import questions, starts
from reconciler.planning.impact.startup.facts import Denial, Facts
from reconciler.planning.impact.startup.missing import CANNOT_START, Obstacle
from reconciler.planning.impact.startup.supply import Lack

# `model.publishing` knows these words, and cuts what follows them down to plain ones.
_SAID = "in a dry run, the server denied the request for one:"
_UNKNOWN = "unknown whether the server will accept its pods"
_NAMED: dict[Cause, GroupKind] = {
    "missing-service-account": needs.ACCOUNT,
    "missing-priority-class": needs.PRIORITY_CLASS,
    "missing-runtime-class": needs.RUNTIME_CLASS,
}
_ENFORCE = "pod-security.kubernetes.io/enforce"
_LIMITS = (("", "ResourceQuota"), ("", "LimitRange"))
_POLICY_GROUPS = ("admissionregistration.k8s.io", "kyverno.io", "policies.kyverno.io", "constraints.gatekeeper.sh")


def rule_changes(changes: Changes) -> list[Key]:
    """Return the writes that change which pods the server accepts. A delete comes only once new pods are healthy."""
    return [key for key, write in changes.writes.items() if _changes_rules(write)]


def _changes_rules(write: Write) -> bool:
    if write.key.group_kind != NAMESPACE:
        is_rule = write.key.group_kind in _LIMITS or write.key.group in _POLICY_GROUPS
        return is_rule and (write.live is None or any(found.path[0] != "metadata" for found in write.differences))
    if write.live:
        return write.touches("metadata.labels")
    return bool(get(write.new.body, ("metadata", "labels", _ENFORCE), "privileged") != "privileged")


def judge(
    write: Write, fate: Fate, unmet: Mapping[Need, Lack], rules: Sequence[Key], changes: Changes, facts: Facts
) -> Obstacle | str | None:
    """Return why its pods will be refused, or why that is unknown, or None. `rules` are from `rule_changes`."""
    denial = facts.denials.get(write.key)
    if denial is None:
        nearby = [key for key in rules if _home(key) == write.key.namespace]
        return f"{_UNKNOWN}: {nearby[0]} changes too" if nearby else None
    refusal = denial.refusal
    if refusal.cause == "no-right":
        return f"{_UNKNOWN}: we may not create pods, which a dry run takes"
    if refusal.cause in _NAMED:
        return _for_want_of(_NAMED[refusal.cause], write, denial, unmet, changes)
    if not denial.about_pod or _is_of_another_pod(write, denial, changes):
        return f"{_UNKNOWN}: a dry run of one settled nothing"
    if cure := _cure(write, denial, rules, changes, facts):
        return f"{_UNKNOWN}: it refuses one now, but {cure} changes too"
    if denial.shortfalls:
        return _over_quota(write, fate, denial, changes)
    if _may_be_about_us(write, denial, facts):
        doubt = "new pods cannot start, unless the policy is only about who creates them"
        return _refused(denial, doubt, certain=False)
    return _refused(denial, certain=refusal.cause != "webhook-down")


def _refused(denial: Denial, effect: str = CANNOT_START, *, certain: bool = True) -> Obstacle:
    return Obstacle(f"{effect}: {_SAID} {denial.refusal.message}", certain)


def _for_want_of(
    kind: GroupKind, write: Write, denial: Denial, unmet: Mapping[Need, Lack], changes: Changes
) -> Obstacle | str | None:
    """Judge a refusal for a missing object. If we could read that, it has been judged with the commit in view."""
    lacks = [lack for need, lack in unmet.items() if need.key.group_kind == kind]
    if lacks:
        return _refused(denial) if "unknown" in lacks else None
    is_coming = any(need.key.group_kind == kind for need in starts.needs_at_restart(write.new, changes))
    return f"{_UNKNOWN}: it can try one only once their {kind[1]} is applied" if is_coming else None


def _home(key: Key) -> str:
    return key.name if key.group_kind == NAMESPACE else key.namespace


def _is_of_another_pod(write: Write, denial: Denial, changes: Changes) -> bool:
    """Return whether the real pod differs in a way that may matter: in its account, or by what an operator adds."""
    if denial.invalid:
        return is_custom(write.key.group)
    return denial.refusal.denied and questions.has_new_account(write, changes)


def _may_be_about_us(write: Write, denial: Denial, facts: Facts) -> bool:
    """Return whether a policy denies us the pods that run now in the same words, and may look at who asks."""
    policy = facts.read.get(denial.policy) if denial.policy else None
    return denial == facts.old_denials.get(write.key) and (policy is None or asks_who(policy.body))


def _cure(write: Write, denial: Denial, rules: Sequence[Key], changes: Changes, facts: Facts) -> Key | None:
    """Return a change of the commit, in this app or another, that may lift the refusal."""
    refusal, namespace = denial.refusal, write.key.namespace
    changing = [*changes.writes, *facts.unapplied] if refusal.backend else [*rules, *facts.unapplied]
    changing = [key for key in changing if key.group_kind != NAMESPACE or key.name == namespace]
    home = changes.writes.get(Key(*NAMESPACE, "", namespace))
    if refusal.cause == "pod-security" and home and not _relaxes_pod_security(home):
        return None
    if refusal.denied:
        found = [key for key in changing if key.group in _POLICY_GROUPS or key.group_kind == NAMESPACE]
    else:
        found = refusals.prerequisites(refusal, write.key, write.intent.resource, changing)
    return next(iter(found), None)


def _relaxes_pod_security(namespace: Write) -> bool:
    """Return whether it changes the enforced level, other than to the strictest, or that level's version."""
    changed = {found.path[-1]: found.new for found in namespace.differences}
    return f"{_ENFORCE}-version" in changed or changed.get(_ENFORCE, "restricted") != "restricted"


def _over_quota(write: Write, fate: Fate, denial: Denial, changes: Changes) -> Obstacle | str | None:
    """Judge a quota that has no room now, counting what the write's old pods give back."""
    others = (one for one in changes.verified if one.key.namespace == write.key.namespace and one is not write)
    certain = not any(other.growth < 0 for other in others)
    if not starts.stops_first(write, fate) and write.growth >= 0:
        return _refused(denial, certain=certain)
    if not fate.pods:
        return f"{_UNKNOWN}: its quota is full, and we cannot see the pods that would make room"
    wanted = len(fate.pods) if write.new.replicas is None else write.new.replicas
    room = min(_room(shortfall, fate.pods) for shortfall in denial.shortfalls)
    at_once = write.takes_dependents or workloads.stops_all_first(write.new.body)
    first_to_go = fate.pods if at_once else fate.pods[: max(-write.growth, 0) + 1]
    if not all(_room(shortfall, first_to_go) for shortfall in denial.shortfalls):
        return _refused(denial, certain=certain)
    if room >= wanted:
        return None
    effect = f"only {room} of {plural(wanted, 'new pod')} can start, even once the old ones have stopped"
    return _refused(denial, effect, certain=certain and room < len(fate.pods))


def _room(shortfall: Shortfall, stopped: Sequence[Live]) -> int:
    """Return how many new pods fit once these have stopped."""
    freed = sum((share_of(pod.body["spec"], shortfall.resource) for pod in stopped), Decimal(0))
    return max(int((shortfall.left + freed) // shortfall.requested), 0)
