"""New pods that the server would refuse."""

from reconciler.model.publishing import published
from tests.manifests import deployment, inside, meta, namespace_named, stateful_set
from tests.planning.impact.startup.cases import core, reasons, told, web
from tests.planning.replay import OTHER, SHOP

DENIED = "new pods cannot start: in a dry run, the server denied the request for one: "
PRIVILEGED = {"securityContext": {"privileged": True}}
ENFORCE = "pod-security.kubernetes.io/enforce"


def cpu(amount):
    return {"resources": {"requests": {"cpu": amount}, "limits": {"cpu": amount}}}


def quota(amount):
    return core("ResourceQuota", "share", spec={"hard": {"requests.cpu": amount}})


def policy(expression, message):
    head = {"apiVersion": "admissionregistration.k8s.io/v1", "metadata": meta("shop-pods")}
    rule = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]}
    scope = {"resourceRules": [rule], "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": SHOP}}}
    spec = {"matchConstraints": scope, "validations": [{"expression": expression, "message": message}]}
    binding = {"policyName": "shop-pods", "validationActions": ["Deny"]}
    return [
        head | {"kind": "ValidatingAdmissionPolicy", "spec": spec},
        head | {"kind": "ValidatingAdmissionPolicyBinding", "spec": binding},
    ]


def test_pod_security_refuses_unless_the_commit_relabels_the_namespace(cluster):
    def namespace(level):
        return namespace_named(SHOP) | {"metadata": meta(SHOP, {ENFORCE: level})}

    def verdict(*commit):
        held, warnings = told(cluster.plan(*commit))
        return held, any(one.startswith(f'{DENIED}violates PodSecurity "baseline:latest"') for one in warnings)

    cluster.deploy(namespace("baseline"), web())
    assert verdict(namespace("baseline"), web(container=PRIVILEGED)) == (["web"], True)
    assert verdict(namespace("privileged"), web(container=PRIVILEGED)) == ([], False)
    assert verdict(namespace("restricted"), web(container=PRIVILEGED)) == (["web"], True)
    with_account = web(container=PRIVILEGED, pod={"serviceAccountName": "new"})
    assert verdict(namespace("baseline"), with_account, core("ServiceAccount", "new")) == (["web"], True)
    assert "Namespace/shop changes too" in reasons(cluster.plan(namespace("restricted"), web("web:2")))


def test_a_limit_range_refuses_and_a_stateful_sets_pod_is_tried_with_its_claims(cluster):
    limits = core("LimitRange", "most", spec={"limits": [{"type": "Container", "max": {"cpu": "1"}}]})
    mount = {"volumeMounts": [{"name": "data", "mountPath": "/data"}]}
    cluster.deploy(limits, stateful_set(replicas=1, container=mount))
    assert told(cluster.plan(limits, stateful_set(replicas=1, container=mount | cpu("1")))) == ([], [])
    too_large = cluster.plan(limits, stateful_set(replicas=1, container=mount | cpu("2")))
    assert told(too_large) == (["db"], [f"{DENIED}maximum cpu usage per Container is 1, but limit is 2"])


def test_a_full_quota_is_freed_by_old_pods_that_stop_first(cluster):
    cluster.deploy(quota("2"), web(replicas=2, container=cpu("1")))

    def verdict(*commit):
        held, warnings = told(cluster.plan(*commit))
        return bool(held), "".join(warnings).partition(":")[0]

    assert verdict(quota("2"), web("web:2", 2, container=cpu("1"))) == (False, "")
    assert verdict(quota("2"), web("web:2", 1, container=cpu("2"))) == (False, "")
    fewer = "only {} new pods can start, even once the old ones have stopped"
    assert verdict(quota("2"), web("web:2", 2, container=cpu("2"))) == (True, fewer.format("1 of 2"))
    assert verdict(quota("2"), web("web:2", 3, container=cpu("1"))) == (False, fewer.format("2 of 3"))
    assert verdict(quota("2"), web("web:2", 2, container=cpu("3"))) == (True, "new pods cannot start")
    assert verdict(quota("2"), web("web:2", 2)) == (True, "new pods cannot start")
    assert verdict(quota("2"), web(replicas=3, container=cpu("1"))) == (False, "new pods cannot start")
    surging = deployment(image="web:2", replicas=2, container=cpu("1"), strategy={"type": "RollingUpdate"})
    assert verdict(quota("2"), surging) == (False, "new pods cannot start")
    assert verdict(quota("6"), web("web:2", 2, container=cpu("3"))) == (False, "")
    # A quota that the commit deletes goes before the pods that it would deny.
    assert verdict(web("web:2", 2, container=cpu("3"))) == (False, "")


def test_another_app_may_raise_the_quota_in_the_same_commit(cluster):
    cluster.deploy(inside(SHOP, quota("1")), app=OTHER)
    cluster.deploy(web(container=cpu("1")))
    assert told(cluster.plan(web(container=cpu("2"))))[0] == ["web"]
    raised = cluster.plan(web(container=cpu("2")), others={OTHER: [inside(SHOP, quota("2"))]})
    assert (told(raised), "ResourceQuota/shop/share changes too" in reasons(raised)) == (([], []), True)


def test_a_policys_denial_holds_and_is_published_only_as_plain_words(cluster):
    cluster.deploy(web())
    cluster.create(*policy("object.spec.containers.all(c, c.image == 'web:3')", "ask for token x7Kq9Zt4"))
    plan = cluster.plan(web("web:2"))
    held, (warning,) = told(plan)
    assert (held, warning.startswith(DENIED), warning.endswith("token x7Kq9Zt4")) == (["web"], True, True)
    assert told(published(plan))[1][0].endswith("ask for token (hidden)")
    assert told(cluster.plan(web("web:3"))) == ([], [])


def test_a_policy_about_who_creates_pods_holds_nothing(cluster):
    cluster.deploy(web())
    cluster.create(*policy("request.userInfo.username.endsWith('-controller')", "only controllers"))
    held, (warning,) = told(cluster.plan(web("web:2")))
    assert (held, "unless the policy is only about who creates them" in warning) == ([], True)


def test_a_policy_against_pods_without_an_owner_does_not_deny_a_trial(cluster):
    cluster.create(*policy("object.metadata.ownerReferences[0].kind == 'ReplicaSet'", "no bare pods"))
    assert told(cluster.plan(web())) == ([], [])
