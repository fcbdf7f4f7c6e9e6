"""What a `deny` rule makes of a manifest with no cluster."""

import pytest

from reconciler.model.objects import Key, Manifest, canonical, group_of
from reconciler.model.policy import Rule
from reconciler.planning.gate.offline import refuses
from tests.manifests import config, deployment, secret

POD = "object.spec.template.spec"
WEB = deployment()
PRIVILEGED = f"{POD}.containers.exists(c, has(c.securityContext) && c.securityContext.privileged)"
MIXED = deployment(pod={"containers": [{"name": "a"}, {"name": "b", "securityContext": {"privileged": True}}]})


@pytest.mark.parametrize(
    ("rule", "body", "expected"),
    [
        ({}, WEB, True),
        ({"actions": ("create",)}, WEB, True),
        ({"actions": ("delete",)}, WEB, False),
        ({"actions": ("update",)}, WEB, None),
        ({"risks": ("outage",)}, WEB, None),
        ({"when": 'change.action == "create"'}, WEB, True),
        ({"when": "object.spec.replicas < old.spec.replicas"}, WEB, None),
        ({"when": 'object.metadata.namespace == "shop"'}, WEB, True),
        ({"when": 'has(object.data) && "password" in object.data'}, secret(password="x"), True),
        ({"when": 'has(object.data) && "password" in object.data'}, secret(user="x"), False),
        ({"when": f"{POD}.containers.exists(c, c.securityContext.privileged)"}, WEB, None),
        ({"when": PRIVILEGED}, MIXED, True),
        ({"when": PRIVILEGED}, WEB, None),
        ({"when": 'object.kind == "Service" && has(object.spec.externalIPs)'}, config(), False),
        ({"require": 'object.metadata.labels.team != ""'}, WEB, True),
        ({"require": "has(object.metadata.labels.team)"}, WEB, True),
        ({"require": 'object.metadata.labels.team != ""'}, deployment(labels={"team": "a"}), False),
        ({"require": f"{POD}.securityContext.runAsNonRoot"}, WEB, None),
        (
            {"require": f"{POD}.securityContext.runAsNonRoot"},
            deployment(pod={"securityContext": {"runAsNonRoot": False}}),
            True,
        ),
        ({"require": f"{POD}.containers.all(c, has(c.imagePullPolicy))"}, WEB, None),
        ({"require": f'{POD}.containers.all(c, "imagePullPolicy" in c)'}, WEB, None),
        ({"require": "object.spec.?revisionHistoryLimit.orValue(0) > 0"}, WEB, None),
        ({"require": f'{POD}.containers.all(c, !c.image.endsWith(":1"))'}, WEB, True),
        ({"require": f'{POD}.containers.all(c, !c.image.endsWith(":latest"))'}, WEB, False),
    ],
)
def test_a_rule_is_decided_only_where_no_default_and_nothing_live_could_change_the_answer(rule, body, expected):
    key = Key(group_of(body["apiVersion"]), body["kind"], "shop", body["metadata"]["name"])
    manifest = Manifest(body["apiVersion"], key.kind, "", key.name, "a.yaml", 1, canonical(body), "")
    assert refuses(Rule(name="mine", verdict="deny", **rule), key, manifest, "shop") is expected
