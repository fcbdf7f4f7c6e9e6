"""What the server's refusals mean. The messages have the wording of Kubernetes 1.34."""

import json

import pytest

from reconciler.cluster.transport import ApiError
from reconciler.kube import refusals
from reconciler.model.objects import Key, Resource

WEBHOOK = (
    'Internal error occurred: failed calling webhook "a.example.com": failed to call webhook: '
    'Post "https://hook.policy.svc:443/?timeout=10s": no endpoints available for service "hook"'
)
NO_RIGHT = 'secrets "a" is forbidden: User "system:serviceaccount:shop:default" cannot patch resource "secrets"'
ESCALATION = 'roles.rbac.authorization.k8s.io "a" is forbidden: user "me" is attempting to grant RBAC permissions'
DENIED = 'admission webhook "a.example.com" denied the request: frozen'
BAD_TYPE = "failed to create typed patch object (shop/web; apps/v1, Kind=Deployment): .spec.replicas: expected numeric"
WRONG_UID = 'ConfigMap "a" is invalid: metadata.uid: Invalid value: "1": field is immutable'

QUEUES = Resource("example.com/v1", "Queue", "queues", True)
OURS = Key("example.com", "Queue", "shop", "jobs")
NEARBY = {
    "definition": Key("apiextensions.k8s.io", "CustomResourceDefinition", "", "queues.example.com"),
    "role": Key("rbac.authorization.k8s.io", "Role", "shop", "a"),
    "far role": Key("rbac.authorization.k8s.io", "Role", "blog", "a"),
    "binding": Key("rbac.authorization.k8s.io", "ClusterRoleBinding", "", "a"),
    "account": Key("", "ServiceAccount", "shop", "a"),
    "quota": Key("", "ResourceQuota", "shop", "a"),
    "backend": Key("apps", "Deployment", "policy", "hook"),
    "workload": Key("apps", "Deployment", "shop", "web"),
}


@pytest.mark.parametrize(
    ("message", "cures", "may_pass"),
    [
        (WEBHOOK, ["backend"], True),
        (NO_RIGHT, ["binding"], True),
        (ESCALATION, ["role", "binding"], True),
        ('rolebindings.rbac.authorization.k8s.io "a" not found', ["role"], True),
        (
            'pods "a" is forbidden: error looking up service account shop/a: serviceaccount "a" not found',
            ["account"],
            True,
        ),
        ('services "a" is forbidden: exceeded quota: q, requested: services=1', ["quota"], True),
        ("the server could not find the requested resource", [], True),
        (DENIED, [], False),
        (BAD_TYPE, [], False),
        (f'{BAD_TYPE}, got "exceeded quota"', [], False),
    ],
)
def test_a_refusal_names_what_could_lift_it_and_so_could_a_new_definition(message, cures, may_pass):
    refusal = refusals.classify(message)
    found = refusals.prerequisites(refusal, OURS, QUEUES, [OURS, *NEARBY.values()])
    assert (found, refusals.may_pass(refusal)) == ([NEARBY[name] for name in ("definition", *cures)], may_pass)
    assert refusal.message == ""


@pytest.mark.parametrize(
    ("message", "written", "expected"),
    [
        (NO_RIGHT, NEARBY["workload"], True),
        (WEBHOOK, NEARBY["workload"], True),
        (WEBHOOK, NEARBY["backend"], False),
        (WEBHOOK, Key("admissionregistration.k8s.io", "ValidatingWebhookConfiguration", "", "a"), False),
        (DENIED, NEARBY["workload"], False),
    ],
)
def test_a_revert_is_no_cure_for_a_missing_right_or_a_webhook_that_the_deploy_left_alone(message, written, expected):
    assert refusals.circumstantial(refusals.classify(message), [written]) == expected


@pytest.mark.parametrize(
    ("code", "message", "field", "expected"),
    [
        (500, "etcdserver: leader changed", None, {"transient", "servers_fault"}),
        (500, WEBHOOK, None, {"transient"}),
        (500, BAD_TYPE, None, set()),
        (422, "spec.selector: field is immutable", "spec.selector", {"invalid"}),
        (422, "ValidatingAdmissionPolicy 'a' with binding 'a' denied request: frozen", "spec", set()),
        (422, "frozen", None, set()),
        (422, WRONG_UID, "metadata.uid", {"invalid", "stale"}),
        (409, "the object has been modified", None, {"stale"}),
    ],
)
def test_an_error_says_whose_fault_it_is(code, message, field, expected):
    details = {"causes": [{"field": field}]} if field else {}
    error = ApiError(code, json.dumps({"message": message, "details": details}).encode())
    assert {name for name in ("transient", "servers_fault", "invalid", "stale") if getattr(error, name)} == expected


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ('admission webhook "a.example.com" does not support dry run', True),
        ("dryRun is not supported yet", True),
        ('admission webhook "a.example.com" denied the request: Dry-run requests are not allowed', True),
        ('configmaps "dry-run" not found', False),
        (DENIED, False),
    ],
)
def test_a_refusal_of_the_dry_run_itself_names_the_policys_way_through(message, expected):
    explained = refusals.explained(refusals.classify(message), OURS)
    assert ("kinds: [{kind: Queue, group: example.com, dry_run: false}]" in explained) == expected
