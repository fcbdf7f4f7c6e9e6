"""The admission policy or webhook behind a refusal, and the objects that decide what it answers."""

from collections.abc import Sequence

import msgspec

from reconciler.kube import selectors
from reconciler.kube.kinds import NAMESPACE, SERVICE
from reconciler.model.objects import Json, Key, group_of
from reconciler.model.paths import get, items
from reconciler.model.plan import Prediction
from reconciler.model.refusal import Refusal

ADMISSION = "admissionregistration.k8s.io"
_MATCHES = ("matchConstraints", "matchResources")
Labels = Sequence[dict[str, str]] | None
"""An object's labels as they are and as they will be, if we know them."""


class Refuser(msgspec.Struct, frozen=True):
    """The default is for one that we may not read, and that may go by anything."""

    rules: frozenset[Key] = frozenset()
    """Its own objects. It stops refusing once one of them is deleted."""
    params: tuple[tuple[Json, Json], ...] = ()
    """A policy's `paramKind`, with each `paramRef`."""
    services: tuple[Key, ...] = ()
    """Those that a webhook is called through."""
    by_namespace: bool = True
    """A namespace's labels may decide."""
    by_rights: bool = False
    """Our own rights may."""
    opaque: bool = True
    """It is a program, which may look at any object."""

    def reads(self, other: Key, labels: Labels, subject: Key) -> bool:
        """Return whether it goes by another object when it judges `subject`."""
        if other.group_kind == NAMESPACE and other.name == subject.namespace and self.by_namespace:
            return True
        if other.group == "rbac.authorization.k8s.io" and self.by_rights:
            return True
        return any(_is_param(other, labels, subject, kind, reference) for kind, reference in self.params)

    def does_without(self, other: Key, labels: Labels, subject: Key) -> bool:
        """Return whether it may stop refusing `subject` once another object is deleted."""
        optional = (
            one for one in self.params if get(one[1], "parameterNotFoundAction") == "Allow" or not get(one[1], "name")
        )
        return other in self.rules or any(_is_param(other, labels, subject, *param) for param in optional)


def is_circumstance(refusal: Refusal) -> bool:
    """Return whether it comes of admission, a quota or our rights, and not of the object's own validation."""
    return bool(refusal.refuser) or refusal.cause not in ("other", "bad-schema", "wrong-uid")


def is_refused(prediction: Prediction) -> bool:
    """Return whether the server refuses the write, which it may do of a recreate too."""
    refusal = prediction.refusal
    return prediction.action == "refused" or (refusal is not None and is_circumstance(refusal))


def invalidity(prediction: Prediction) -> Refusal | None:
    """Return its refusal, if that comes of the object's own validation."""
    refusal = prediction.refusal
    return refusal if refusal and prediction.action == "refused" and not is_circumstance(refusal) else None


def refuser_of(refusal: Refusal, configured: Sequence[tuple[Key, Json]]) -> Refuser:
    """Return who refused, given the admission configuration that we may read: as it is, and then as it will be."""
    if refusal.binding:
        return _policy(refusal, configured)
    found = [(key, hook) for key, body in configured for hook in items(body, "webhooks")]
    found = [(key, hook) for key, hook in found if get(hook, "name") == refusal.refuser]
    services = filter(None, (get(hook, "clientConfig.service") for _, hook in found))
    return Refuser(
        frozenset(key for key, _ in found),
        services=tuple(Key(*SERVICE, get(one, "namespace", ""), get(one, "name", "")) for one in services),
    )


def _policy(refusal: Refusal, configured: Sequence[tuple[Key, Json]]) -> Refuser:
    policy = Key(ADMISSION, "ValidatingAdmissionPolicy", "", refusal.refuser)
    binding = Key(ADMISSION, "ValidatingAdmissionPolicyBinding", "", refusal.binding)
    policies, bindings = (
        [get(body, "spec", {}) for key, body in configured if key == one] for one in (policy, binding)
    )
    if not (policies and bindings):
        return Refuser(frozenset([policy, binding]))
    # The commit may point the binding at another policy.
    named = {policy._replace(name=get(spec, "policyName", "")) for spec in bindings}
    policies = [get(body, "spec", {}) for key, body in configured if key in named | {policy}]
    params = ((get(one, "paramKind"), get(other, "paramRef")) for one in policies for other in bindings)
    selects = any(get(spec, (part, "namespaceSelector")) for spec in (*policies, *bindings) for part in _MATCHES)
    return Refuser(
        frozenset([policy, binding, *named]),
        params=tuple(pair for pair in params if all(pair)),
        by_namespace=selects or "namespaceObject" in str(policies),
        by_rights="authorizer" in str(policies),
        opaque=False,
    )


def _is_param(key: Key, labels: Labels, subject: Key, kind: Json, reference: Json) -> bool:
    if key.group_kind != (group_of(kind.get("apiVersion", "")), kind.get("kind")):
        return False
    if key.namespace not in ("", reference.get("namespace") or subject.namespace):
        return False
    if reference.get("name"):
        return bool(key.name == reference["name"])
    selector = reference.get("selector")
    if labels is None or not selectors.requirements(selector):
        return True
    return any(selectors.matches(selector, its) for its in labels)
