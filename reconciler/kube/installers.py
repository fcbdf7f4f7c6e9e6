"""Whether a program may install a group's CRDs, or a custom resource may have a namespace made."""

import re
from collections.abc import Iterator, Mapping

from reconciler.kube import finalizers, mentions
from reconciler.kube.kinds import DEFINITION, is_custom
from reconciler.kube.pods import account_of, containers_of
from reconciler.model.objects import GroupKind, Json, Key
from reconciler.model.paths import get, items

ROLE: GroupKind = ("rbac.authorization.k8s.io", "ClusterRole")
BINDING: GroupKind = ("rbac.authorization.k8s.io", "ClusterRoleBinding")
_WRITES = {"*", "create", "update", "patch"}
_OPERATOR_WORDS = ("operator", "controller", "crd", "crds")
_COMMON_LABELS = {"k8s", "x-k8s", "api", "app", "apps", "core", "config"}


def may_define(group: str, key: Key, pod: Json, rights: Mapping[Key, Json]) -> bool:
    """Return whether an object, with this pod spec if any, may write the group's CRDs. `rights` are cluster-wide."""
    rules = list(_rules(key.namespace, account_of(pod) or "default", rights)) if pod else []
    writes = [rule for rule in rules if not _WRITES.isdisjoint(_texts(rule, "verbs"))]
    if finalizers.installs(key.group_kind) or any(map(_covers_definitions, writes)):
        return True
    names = [key.name, *(str(get(container, "image", "")) for container in containers_of(pod))]
    words = [label for label in group.split(".")[:-1] if label not in _COMMON_LABELS]
    # Rights that we can see, and that are all about other things, make it another group's operator.
    if not rules or any(group in _texts(rule, "apiGroups") for rule in rules):
        words += _OPERATOR_WORDS
    return any(re.search(rf"\b{re.escape(word)}\b", name) for word in words for name in names)


def _rules(namespace: str, account: str, rights: Mapping[Key, Json]) -> Iterator[Json]:
    names = {
        ("ServiceAccount", namespace, account),
        ("User", "", f"system:serviceaccount:{namespace}:{account}"),
        ("Group", "", f"system:serviceaccounts:{namespace}"),
    }
    for binding in rights.values():
        parts = ("kind", "namespace", "name")
        if any(tuple(str(get(one, part, "")) for part in parts) in names for one in items(binding, "subjects")):
            yield from items(rights.get(Key(*ROLE, "", str(get(binding, "roleRef.name")))), "rules")


def _covers_definitions(rule: Json) -> bool:
    groups, resources = _texts(rule, "apiGroups"), _texts(rule, "resources")
    return bool(groups & {"*", DEFINITION[0]} and resources & {"*", "customresourcedefinitions"})


def _texts(rule: Json, field: str) -> set[str]:
    return set(map(str, items(rule, field)))


def may_make_namespace(namespace: str, key: Key, body: Json) -> bool:
    """Return whether it is a custom resource that is named after the namespace, or that names it."""
    if not is_custom(key.group) or key.namespace == namespace:
        return False
    return f"-{key.name}-" in f"-{namespace}-" or namespace in mentions.words_of(str(body.get("spec")))
