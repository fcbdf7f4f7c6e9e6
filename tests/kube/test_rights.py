"""What a role or a binding is said to grant."""

import pytest

from reconciler.kube.rights import granted
from reconciler.model.objects import Key
from reconciler.model.publishing import texts_in

ACCOUNT = {"kind": "ServiceAccount", "name": "web"}
TO_VIEW = {"labels": {"rbac.authorization.k8s.io/aggregate-to-view": "true"}}


def told(kind, old, new):
    key = Key("rbac.authorization.k8s.io", kind, "" if kind.startswith("Cluster") else "shop", "x")
    return [(one.text({*key, *texts_in(new)}), *one.dangers) for one in granted(key, old, new)]


def rule(verbs, resources, group="", **more):
    return {"apiGroups": [group], "resources": resources.split(), "verbs": verbs.split(), **more}


def role(*rules):
    return {"rules": list(rules)}


def binding(name, *subjects):
    return {"roleRef": {"kind": "ClusterRole", "name": name}, "subjects": list(subjects)}


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ([], [rule("get", "pods"), rule("get", "jobs", "batch")], [("allows get on pods, jobs (batch)",)]),
        ([], [rule("get", "pods secrets")], [("allows get on pods",), ("allows get on secrets", "reaches Secrets")]),
        ([], [rule("get", "secrets", "example.com")], [("allows get on secrets (example.com)",)]),
        ([], [rule("*", "pods")], [("allows * on pods", "wildcard")]),
        ([], [rule("create", "pods/exec")], [("allows create on pods/exec", "enters pods")]),
        ([], [rule("impersonate", "users")], [("allows impersonate on users", "acts as others")]),
        ([], [{"nonResourceURLs": ["/metrics"], "verbs": ["get"]}], [("allows get on /metrics",)]),
        ([rule("get", "pods")], [rule("get list", "pods")], [("allows list on pods",)]),
        ([rule("get", "pods", resourceNames=["a"])], [rule("get", "pods")], [("allows get on pods",)]),
        ([rule("get", "pods")], [rule("get", "pods", resourceNames=["a"])], []),
        ([rule("*", "*", "*")], [rule("get", "secrets")], []),
        ([rule("get list", "pods")], [rule("list", "pods"), rule("get", "pods")], []),
        ([], ["nonsense", {"verbs": "get", "resources": [{}]}], []),
    ],
)
def test_a_role_grants_only_what_no_earlier_rule_covered(old, new, expected):
    assert told("Role", role(*old), role(*new)) == expected


def test_a_binding_says_who_gets_which_role_and_where():
    assert told("RoleBinding", {}, binding("view", ACCOUNT)) == [
        ("gives ClusterRole view in namespace shop to ServiceAccount shop/web",)
    ]
    assert told("ClusterRoleBinding", {}, binding("cluster-admin", {"kind": "User", "name": "ann"})) == [
        ("gives ClusterRole cluster-admin across the cluster to User ann", "full control")
    ]


@pytest.mark.parametrize("name", ["authenticated", "unauthenticated", "serviceaccounts", "serviceaccounts:shop"])
def test_a_crowd_stands_out_and_earlier_subjects_are_not_repeated(name):
    wider = binding("view", ACCOUNT, {"kind": "Group", "name": f"system:{name}"})
    ((text, _danger),) = told("RoleBinding", binding("view", ACCOUNT), wider)
    assert text.endswith(f" to Group system:{name}")


def test_another_role_is_new_to_every_subject():
    assert told("RoleBinding", binding("view", ACCOUNT), binding("other", ACCOUNT))


def test_aggregation_is_called_out_from_both_ends():
    secrets = role(rule("get", "secrets"))
    labelled = secrets | {"metadata": TO_VIEW}
    ((text, danger),) = told("ClusterRole", secrets, labelled)
    assert ("aggregate-to-view" in text, danger) == (True, "reaches Secrets")
    assert told("ClusterRole", labelled, labelled) == []
    gathering = {"aggregationRule": {"clusterRoleSelectors": [{"matchLabels": {"a": "b"}}, {}]}}
    assert told("ClusterRole", {}, gathering) == [
        ("takes the rules of ClusterRoles selected by a=b",),
        ("takes the rules of every ClusterRole", "wildcard"),
    ]


def named(*names):
    return rule("get", "pods", resourceNames=list(names))


def gathering(selector):
    return {"aggregationRule": {"clusterRoleSelectors": [selector]}}


def test_names_are_granted_one_by_one():
    assert told("Role", role(named("a"), named("b")), role(named("a", "b"))) == []
    assert told("Role", role(named("a")), role(named("a", "b", "c"))) == [("allows get on pods named b, c",)]


@pytest.mark.parametrize("resource", ["pods/portforward", "pods/proxy"])
def test_a_way_to_a_pods_ports_stands_out(resource):
    assert told("Role", {}, role(rule("create", resource))) == [(f"allows create on {resource}", "reaches pods' ports")]


@pytest.mark.parametrize(
    ("operator", "values", "words", "dangers"),
    [
        ("DoesNotExist", [], "!a", ["wildcard"]),
        ("NotIn", ["b"], "a notin (b)", ["wildcard"]),
        ("In", ["b", "c"], "a in (b, c)", []),
        ("Exists", [], "a", []),
    ],
)
def test_a_selector_keeps_its_operator_and_stands_out_if_it_asks_for_no_label(operator, values, words, dangers):
    new = gathering({"matchExpressions": [{"key": "a", "operator": operator, "values": values}]})
    assert told("ClusterRole", {}, new) == [(f"takes the rules of ClusterRoles selected by {words}", *dangers)]


def test_passing_the_admins_rules_on_to_viewers_stands_out():
    old = gathering({"matchLabels": {"rbac.authorization.k8s.io/aggregate-to-admin": "true"}})
    for before, count in (({}, 2), (old, 1)):
        found = told("ClusterRole", before, old | {"metadata": TO_VIEW})
        assert [one[1:] for one in found] == [("reaches Secrets and pods",)] * count
