"""What the server's refusals mean. Only this module reads their text, and it reads it before any redaction."""

import re
from collections.abc import Collection, Sequence

from reconciler.kube.kinds import definition_key
from reconciler.kube.pod_refusals import shortfalls
from reconciler.model.objects import Key, Resource
from reconciler.model.refusal import Cause, Refusal

_CANNOT = r"(?:(?:no|not|n't) (?:be )?(?:support|allow|permit|implement)|unsupported)"
_PATTERNS: dict[Cause, str] = {
    # A wrong type or an unknown field, which the server reports as its own fault.
    "bad-schema": r"failed to create typed patch object|failed to convert new object",
    "no-dry-run": rf"(?i){_CANNOT}.{{0,30}}dry[- ]?run|dry[- ]?run.{{0,30}}{_CANNOT}|cannot (?:be )?dry[- ]?run",
    "webhook-down": r"failed calling webhook|conversion webhook for",
    "escalation": r"attempting to grant RBAC permissions",
    "no-right": r"is forbidden: User .* cannot \w+ resource",
    # For a binding to a missing role, the server says that the binding is not found.
    "missing-role": r"\.rbac\.authorization\.k8s\.io .* not found",
    "missing-service-account": r"serviceaccount .* not found",
    "missing-priority-class": r"no PriorityClass with name",
    "missing-runtime-class": r"RuntimeClass .* not found",
    "quota-exceeded": r"exceeded quota",
    "quota-unmet": r"failed quota|status unknown for quota",
    "limit-range": r"usage per \w+ is",
    "cannot-expand": r"must support resize",
    "pod-security": r"violates PodSecurity",
    "unknown-resource": r"could not find the requested resource|404 page not found",
    "wrong-uid": r"metadata\.uid",
}
"""The first that matches is the cause."""
_BACKEND = r"https://[\w-]+\.([\w-]+)\.svc"
_WEBHOOK = r'(?:admission|calling) webhook "([^"]+)"'
_POLICY = r"ValidatingAdmissionPolicy '([^']+)' with binding '([^']+)'"
_CLASH = r"(?i)already|taken|conflict|duplicat|unique|in use|used by|claimed|owned by|belongs to|collid|collis|overlap"

_ROLES = ("Role", "ClusterRole")
_BINDINGS = ("RoleBinding", "ClusterRoleBinding")
_CURES: dict[Cause, tuple[str, ...]] = {
    "escalation": (*_ROLES, *_BINDINGS),
    "no-right": _BINDINGS,
    "missing-role": _ROLES,
    "missing-service-account": ("ServiceAccount",),
    "missing-priority-class": ("PriorityClass",),
    "missing-runtime-class": ("RuntimeClass",),
    "quota-exceeded": ("ResourceQuota", "LimitRange"),
    "quota-unmet": ("ResourceQuota", "LimitRange"),
    "limit-range": ("LimitRange",),
    "cannot-expand": ("StorageClass",),
    "pod-security": ("Namespace",),
}
"""The kinds whose change, in the same commit, may lift a refusal."""
_BACKEND_KINDS = ("Service", "Deployment", "StatefulSet", "DaemonSet")


def classify(text: str) -> Refusal:
    """Return what the server's message means. Of the message, the result holds only names and a quota's amounts."""
    cause = _cause_of(text)
    backend = re.search(_BACKEND, text) if cause == "webhook-down" else None
    policy = re.search(_POLICY, text)
    refuser = policy or re.search(_WEBHOOK, text)
    return Refusal(
        cause,
        denied="denied request" in text or "denied the request" in text,
        by_webhook="webhook" in text,
        backend=backend[1] if backend else None,
        refuser=refuser[1] if refuser else "",
        binding=policy[2] if policy else "",
        clashes=bool(re.search(_CLASH, text)),
        lacking=tuple((one.resource, one.requested - one.left) for one in shortfalls(text)),
    )


def explained(refusal: Refusal, key: Key) -> str:
    """Return its message, with the remedy if the policy has one. That comes first: a report cuts a webhook's words."""
    if refusal.cause != "no-dry-run":
        return refusal.message
    group = f", group: {key.group}" if key.group else ""
    entry = f"kinds: [{{kind: {key.kind}{group}, dry_run: false}}]"
    return f"it cannot be dry-run. To go without, put `{entry}` in .reconciler/policy.yaml. {refusal.message}"


def _cause_of(text: str) -> Cause:
    for cause, pattern in _PATTERNS.items():
        if re.search(pattern, text):
            return cause
    return "other"


def prerequisites(refusal: Refusal, key: Key, resource: Resource, changing: Sequence[Key]) -> list[Key]:
    """Return the changing objects that the server may need before it accepts this one."""
    definition, cures = definition_key(resource), _CURES.get(refusal.cause, ())

    def may_cure(other: Key) -> bool:
        is_nearby = other.namespace in ("", key.namespace)
        return other == definition or (other.kind in cures and is_nearby) or _is_backend(other, refusal)

    return [other for other in changing if other != key and may_cure(other)]


def may_pass(refusal: Refusal) -> bool:
    """Return whether it can just mean that the server has not yet noticed what was applied a moment ago."""
    return refusal.backend is not None or refusal.cause in _CURES or refusal.cause == "unknown-resource"


def awaits_webhook(refusal: Refusal) -> bool:
    """Return whether it may pass once a webhook's pods are up, which takes longer than the server does to notice."""
    return refusal.by_webhook and may_pass(refusal)


def circumstantial(refusal: Refusal, written: Collection[Key]) -> bool:
    """Return whether we lack a right, or a webhook is down that the deploy did not touch. No revert cures those."""
    if refusal.cause != "webhook-down":
        return refusal.cause == "no-right"
    return not any(key.kind.endswith("WebhookConfiguration") or _is_backend(key, refusal) for key in written)


def _is_backend(key: Key, refusal: Refusal) -> bool:
    return key.kind in _BACKEND_KINDS and key.namespace == refusal.backend
