"""The rights that a role or a binding grants, beyond those that it granted before."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import product
from typing import NamedTuple

from reconciler.kube import selectors
from reconciler.kube.findings import Finding, Quote, Words, listed, text_at, texts_at
from reconciler.model.objects import Json, Key
from reconciler.model.paths import get, items

_RBAC = "rbac.authorization.k8s.io"
_AGGREGATES_TO = "aggregate-to-"
_POWERFUL_ROLES = {
    "cluster-admin": "full control",
    "admin": "reaches Secrets and pods",
    "edit": "reaches Secrets and pods",
}
_POWERFUL_LABELS = (
    ({"kubernetes.io/bootstrapping": "rbac-defaults"}, _POWERFUL_ROLES["cluster-admin"]),
    ({f"{_RBAC}/{_AGGREGATES_TO}admin": "true"}, _POWERFUL_ROLES["admin"]),
    ({f"{_RBAC}/{_AGGREGATES_TO}edit": "true"}, _POWERFUL_ROLES["edit"]),
)
"""The labels of Kubernetes' own powerful ClusterRoles, and what a role gains by selecting them."""
_CROWDS = {
    "system:authenticated": "anyone who is logged in",
    "system:unauthenticated": "anyone, with no login",
    "system:anonymous": "anyone, with no login",
    "system:serviceaccounts": "every service account",
}
_POWERFUL_VERBS = {"escalate": "raises its own rights", "bind": "binds roles", "impersonate": "acts as others"}
_POWERFUL_RESOURCES = {
    "secrets": "reaches Secrets",
    "pods/exec": "enters pods",
    "pods/attach": "enters pods",
    "pods/portforward": "reaches pods' ports",
    "pods/proxy": "reaches pods' ports",
    "pods/ephemeralcontainers": "enters pods",
    "nodes/proxy": "enters pods",
    "serviceaccounts/token": "acts as others",
}


class _Rule(NamedTuple):
    groups: Sequence[str]
    resources: Sequence[str]
    urls: Sequence[str]
    verbs: Sequence[str]
    names: Sequence[str]


class _Target(NamedTuple):
    """What a verb is allowed on."""

    group: str | None
    """None for a URL."""
    resource: str
    name: str | None = None
    """None for every object of the resource."""


def granted(key: Key, old: Json, new: Json) -> Iterator[Finding]:
    """Yield what `new` grants and `old` does not. `old` is empty for an object that is created."""
    if key.group != _RBAC:
        return
    if key.kind in ("RoleBinding", "ClusterRoleBinding"):
        yield from _bound(key, old, new)
    else:
        yield from _gained(old, new)
    if key.kind == "ClusterRole":
        yield from _aggregated(old, new)


def deciding_fields(key: Key) -> list[str]:
    """Return the fields that decide what an object grants."""
    if key.group != _RBAC:
        return []
    return [
        "roleRef",
        "subjects",
        "rules",
        "aggregationRule",
        *(["metadata.labels"] if key.kind == "ClusterRole" else []),
    ]


def _gained(old: Json, new: Json) -> Iterator[Finding]:
    return _gathered(old, new) if get(new, "aggregationRule") else _allowed(_rules(old), _rules(new))


def _bound(key: Key, old: Json, new: Json) -> Iterator[Finding]:
    kind, role = _role(new)
    before = _subjects(key, old) if _role(old) == (kind, role) else []
    where: Words = (" in namespace ", Quote(key.namespace)) if key.namespace else (" across the cluster",)
    power = _POWERFUL_ROLES.get(role) if kind != "Role" else None
    by_crowd = defaultdict(list)
    for subject in _subjects(key, new):
        if subject not in before:
            by_crowd[_crowd(subject)].append(_subject_words(subject))
    for crowd, subjects in by_crowd.items():
        words = ("gives ", _kind_word(kind), " ", Quote(role), *where, " to ", *listed(subjects))
        yield Finding(words, tuple(filter(None, (power, crowd))))


def _role(binding: Json) -> tuple[str, str]:
    return text_at(binding, "roleRef.kind"), text_at(binding, "roleRef.name")


def _subjects(key: Key, binding: Json) -> list[Key]:
    found = []
    for subject in items(binding, "subjects"):
        kind = text_at(subject, "kind")
        namespace = (text_at(subject, "namespace") or key.namespace) if kind == "ServiceAccount" else ""
        found.append(Key("", kind, namespace, text_at(subject, "name")))
    return found


def _subject_words(subject: Key) -> Words:
    namespace: Words = (Quote(subject.namespace), "/") if subject.namespace else ()
    return _kind_word(subject.kind), " ", *namespace, Quote(subject.name)


def _kind_word(kind: str) -> str | Quote:
    return kind if kind in ("Role", "ClusterRole", "User", "Group", "ServiceAccount") else Quote(kind)


def _crowd(subject: Key) -> str | None:
    if subject.kind == "Group" and subject.name.startswith("system:serviceaccounts:"):
        return "every service account of a namespace"
    return _CROWDS.get(subject.name)


def _rules(role: Json) -> list[_Rule]:
    fields = ("apiGroups", "resources", "nonResourceURLs", "verbs", "resourceNames")
    return [_Rule(*(texts_at(rule, field) for field in fields)) for rule in items(role, "rules")]


def _allowed(old: Sequence[_Rule], new: Sequence[_Rule]) -> Iterator[Finding]:
    """Yield a finding for each set of verbs. What is sensitive has its own, so that a long list does not bury it."""
    verbs_on: dict[_Target, set[str]] = defaultdict(set)
    for rule in new:
        for target in _targets(rule):
            verbs_on[target].update(verb for verb in rule.verbs if not any(_covers(one, verb, target) for one in old))
    names_of = defaultdict(list)
    for target, verbs in verbs_on.items():
        if verbs:
            names_of[target._replace(name=None), tuple(sorted(verbs))].append(target.name)
    alike = defaultdict(list)
    for (target, allowed), names in names_of.items():
        only: Words = () if None in names else (" named ", *listed((Quote(str(name)),) for name in names))
        alike[allowed, only, _dangers(target, set(allowed))].append(_target_words(target))
    for (allowed, only, dangers), targets in alike.items():
        yield Finding(
            ("allows ", *listed((Quote(verb),) for verb in allowed), " on ", *listed(targets), *only), dangers
        )


def _targets(rule: _Rule) -> Iterator[_Target]:
    names: Sequence[str | None] = rule.names or [None]
    yield from (_Target(*parts) for parts in product(rule.groups, rule.resources, names))
    yield from (_Target(None, url) for url in rule.urls)


def _covers(rule: _Rule, verb: str, target: _Target) -> bool:
    if {verb, "*"}.isdisjoint(rule.verbs):
        return False
    if target.group is None:
        prefixes = tuple(url.removesuffix("*") for url in rule.urls if url.endswith("*"))
        return target.resource in rule.urls or target.resource.startswith(prefixes)
    spellings = {target.resource, "*", f"*/{target.resource.partition('/')[2]}"}
    has_names = not rule.names or target.name in rule.names
    return has_names and not ({target.group, "*"}.isdisjoint(rule.groups) or spellings.isdisjoint(rule.resources))


def _dangers(target: _Target, verbs: set[str]) -> tuple[str, ...]:
    found = {_POWERFUL_VERBS[verb] for verb in verbs if verb in _POWERFUL_VERBS}
    if "*" in verbs or target.group == "*" or "*" in target.resource:
        found.add("wildcard")
    if target.group in ("", "*") and target.resource in _POWERFUL_RESOURCES:
        found.add(_POWERFUL_RESOURCES[target.resource])
    return tuple(sorted(found))


def _target_words(target: _Target) -> Words:
    if not target.group:
        return (Quote(target.resource),)
    return Quote(target.resource), " (", Quote(target.group), ")"


def _gathered(old: Json, new: Json) -> Iterator[Finding]:
    """Yield the selectors by which a ClusterRole newly takes the rules of others."""
    before, after = (items(role, "aggregationRule.clusterRoleSelectors") for role in (old, new))
    for selector in (one for one in after if one not in before):
        if wanted := selectors.requirements(selector):
            words = ("takes the rules of ClusterRoles selected by ", *listed(map(_requirement_words, wanted)))
            yield Finding(words, _selection_dangers(selector))
        else:
            yield Finding(("takes the rules of every ClusterRole",), ("wildcard",))


def _requirement_words(requirement: Json) -> Words:
    """Return a requirement as kubectl writes it."""
    key, values = Quote(requirement["key"]), [(Quote(value),) for value in texts_at(requirement, "values")]
    match requirement.get("operator"):
        case "Exists":
            return (key,)
        case "DoesNotExist":
            return "!", key
        case "In":
            return (key, "=", *values[0]) if len(values) == 1 else (key, " in (", *listed(values), ")")
        case "NotIn":
            return key, " notin (", *listed(values), ")"
    return key, " ", Quote(text_at(requirement, "operator"))


def _selection_dangers(selector: Json) -> tuple[str, ...]:
    # One that asks for no label takes every role that does not opt out.
    if selectors.matches(selector, {}):
        return ("wildcard",)
    return tuple(sorted({danger for labels, danger in _POWERFUL_LABELS if selectors.matches(selector, labels)}))


def _aggregated(old: Json, new: Json) -> Iterator[Finding]:
    """Yield the labels by which other ClusterRoles take this one's rules, if the label or some of those are new."""
    before, has_new_rules = _labels(old, "metadata.labels"), any(_gained(old, new))
    for name, value in _labels(new, "metadata.labels").items():
        if _AGGREGATES_TO in name and value == "true" and (has_new_rules or before.get(name) != value):
            # Rules that it had already are called out nowhere else, although more people now get them.
            dangers = {
                danger for found in (*_allowed([], _rules(new)), *_gathered({}, new)) for danger in found.dangers
            }
            is_new = before.get(name) != value
            words = ("adds its rules to the ClusterRoles that select ", Quote(name))
            yield Finding(words, tuple(sorted(dangers)) if is_new else ())


def _labels(node: object, path: str) -> dict[str, str]:
    found = get(node, path)
    return {name: str(value) for name, value in found.items()} if isinstance(found, dict) else {}
