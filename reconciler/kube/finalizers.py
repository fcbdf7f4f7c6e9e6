"""Which objects an operator must finalize, and which objects that operator may be made of."""

from reconciler.kube import workloads
from reconciler.kube.kinds import DEFINITION, NAMESPACE, SERVICE, is_custom
from reconciler.kube.needs import ACCOUNT
from reconciler.model.objects import GroupKind, Live
from reconciler.model.paths import items
from reconciler.model.policy import KindRules

_GARBAGE_COLLECTORS = ("foregroundDeletion", "orphan")
_OPERATOR_KINDS = (ACCOUNT, SERVICE, NAMESPACE, DEFINITION, ("networking.k8s.io", "NetworkPolicy"))
_OPERATOR_GROUPS = ("rbac.authorization.k8s.io", "admissionregistration.k8s.io", "apiregistration.k8s.io")
_INSTALLER_GROUPS = (
    *("helm.toolkit.fluxcd.io", "kustomize.toolkit.fluxcd.io", "helm.cattle.io"),
    *("operators.coreos.com", "pkg.crossplane.io"),
)
_RESTRICTING_KINDS = ("ValidatingAdmissionPolicy", "ValidatingAdmissionPolicyBinding", "ResourceQuota", "LimitRange")
_APPLICATION: GroupKind = ("argoproj.io", "Application")


def of_operators(live: Live) -> list[str]:
    """Return an object's finalizers, less those that Kubernetes itself takes off."""
    if b'"finalizers"' not in live.raw:
        return []
    names = [str(name) for name in items(live.body, "metadata.finalizers") if name not in _GARBAGE_COLLECTORS]
    if is_custom(live.key.group):
        return names
    return [name for name in names if not f".{name.partition('/')[0]}".endswith((".kubernetes.io", ".k8s.io"))]


def installs(group_kind: GroupKind) -> bool:
    """Return whether objects of this kind stand for software that another controller installs."""
    return group_kind[0] in _INSTALLER_GROUPS or group_kind == _APPLICATION


def only_restricts(live: Live) -> bool:
    """Return whether it can get in the way of a write, and is of no use to an operator."""
    if live.key.group_kind == SERVICE:
        return any(port.get("nodePort") for port in items(live.body, "spec.ports"))
    return live.key.kind in _RESTRICTING_KINDS and not is_custom(live.key.group)


def may_be_operators(rules: KindRules) -> bool:
    """Return whether an operator may need an object of this kind. Nothing says which operator a finalizer is of."""
    group_kind, behaviour = (rules.group, rules.kind), workloads.behaviour(rules)
    runs = behaviour.serves or behaviour.is_pod or installs(group_kind)
    return runs or group_kind in _OPERATOR_KINDS or rules.group in _OPERATOR_GROUPS
