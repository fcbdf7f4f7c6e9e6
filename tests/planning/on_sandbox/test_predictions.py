"""What the server is asked, and what then happens, for the mechanisms that changes.yaml does not sample."""

import pytest

from tests.harness import eventually, only, said
from tests.manifests import (
    claim,
    config,
    custom,
    definition,
    deployment,
    in_zones,
    job,
    meta,
    mounting,
    pod,
    secret,
    service,
    stateful_set,
    workload,
)


def replaced_by_sync(site, count):
    """Approve whatever is held, and check the pods against the plan."""
    before, plan = site.pods(), site.plan()
    assert sum(change.pods_replaced for change in plan.changes) == count, plan
    outcome = site.sync(approve=[str(change.key) for change in plan.changes if change.held])
    assert outcome.result == "synced", outcome
    eventually(lambda: len(before.keys() - site.pods().keys()) >= count)
    site.assert_settled()
    assert len(before.keys() - site.pods().keys()) == count


def test_pods_go_as_counted_when_no_template_changes_or_no_controller_rolls_them(site):
    def commit(step):
        lazy = {"updateStrategy": {"type": "OnDelete"}} if step == 1 else {}
        image, last = "web:1" if step == 0 else "web:2", step == 2
        partition = {"rollingUpdate": {"partition": 0 if last else 1}}
        return [
            stateful_set("partitioned", image, claims=(), updateStrategy=partition),
            workload("StatefulSet", "lazy", image, 1, **lazy),
            workload("DaemonSet", "daemon", image, pod=in_zones("b"), **lazy),
            deployment("paused", "web:2" if step == 1 else "web:1", 1, paused=step == 1),
            stateful_set("renumbered", claims=(), ordinals={"start": 1 if last else 0}),
            pod(image=image, hostname="other" if last else "first"),
            deployment("mounting", replicas=1, pod=mounting("data")),
            claim(storage_class="slow" if last else "fast"),
        ]

    def migration(**spec):
        return job(image="m:forever", parallelism=2, completions=9, **spec)

    site.deploy(*commit(0))
    site.deploy(*commit(1))
    site.deploy(*commit(1), migration(), wait=False)
    eventually(lambda: site.ready("job=migrate") == 2)
    counted = {
        change.key.name: change.pods_replaced for change in site.propose(*commit(2), migration(suspend=True)).changes
    }
    one_each = dict.fromkeys(["partitioned", "lazy", "daemon", "renumbered", "solo", "data"], 1)
    assert counted == one_each | {"paused": 0, "migrate": 2}
    replaced_by_sync(site, 8)


def test_class_kinds_are_recreated_without_a_hold(site):
    def classes(letter, number):
        fields = [
            ("storage.k8s.io/v1", "StorageClass", {"provisioner": f"example.com/{letter}"}),
            ("scheduling.k8s.io/v1", "PriorityClass", {"value": number}),
            ("node.k8s.io/v1", "RuntimeClass", {"handler": letter}),
            ("networking.k8s.io/v1", "IngressClass", {"spec": {"controller": f"a.io/{letter}"}}),
        ]
        return [
            {"apiVersion": version, "kind": kind, "metadata": meta(site.name), **rest} for version, kind, rest in fields
        ]

    site.deploy(*classes("a", 1))
    changes = site.deploy(*classes("b", 2)).changes
    assert [(change.action, change.class_, len(change.diff)) for change in changes] == [
        ("recreate", "destructive", 1)
    ] * 4
    site.assert_settled()


def test_an_ignored_field_is_set_at_creation_and_then_left_alone(site):
    ignore = "ignore: [{kinds: [Deployment], fields: ['spec.template.spec.containers[*].image']}]"
    site.deploy(deployment(replicas=1), files={".reconciler/policy.yaml": ignore})
    site.kubectl("set", "image", "deploy/web", "main=web:9")
    site.assert_settled()
    site.deploy(deployment(replicas=2))
    assert site.image() == "web:9"


def test_a_service_with_a_pinned_node_port_is_valid_as_a_new_object(site):
    site.deploy(service(type="LoadBalancer"))
    port = site.get("svc/web")["spec"]["ports"][0]["nodePort"]
    ports = [{"name": "http", "port": 80, "nodePort": port}]
    change = only(site.propose(service(type="LoadBalancer", ports=ports, loadBalancerClass="example.com/lb")))
    assert (change.action, change.rule) == ("recreate", "outage")


def test_a_full_quota_does_not_make_a_recreate_invalid(site):
    quota = {"apiVersion": "v1", "kind": "ResourceQuota", "metadata": meta("q"), "spec": {"hard": {"services": "1"}}}
    site.deploy(service())
    site.by_hand("create", quota)
    eventually(lambda: site.get("quota/q").get("status", {}).get("used") == {"services": "1"})
    assert only(site.propose(service(clusterIP="None"))).action == "recreate"


def test_a_probe_type_left_by_another_tool_is_cleared_in_place(site):
    site.by_hand("create", deployment(container={"livenessProbe": {"tcpSocket": {"port": 80}}}))
    site.deploy(deployment())
    uid = site.get("deploy/web")["metadata"]["uid"]
    site.commit(deployment(container={"livenessProbe": {"httpGet": {"port": 80}}}))
    assert only(site.plan()).action == "update"
    replaced_by_sync(site, 3)
    assert site.get("deploy/web")["metadata"]["uid"] == uid


def test_a_change_freeze_is_an_error_and_never_a_recreate(site):
    site.needs(30, "admission policies")
    rule = {"apiGroups": ["apps"], "apiVersions": ["v1"], "operations": ["UPDATE"], "resources": ["deployments"]}
    scope = {"matchLabels": {"kubernetes.io/metadata.name": site.namespace}}
    head = {"apiVersion": "admissionregistration.k8s.io/v1", "metadata": meta(site.name)}
    spec = {
        "matchConstraints": {"resourceRules": [rule], "namespaceSelector": scope},
        "validations": [{"expression": "false", "message": "frozen"}],
    }
    freeze = [
        head | {"kind": "ValidatingAdmissionPolicy", "spec": spec},
        head
        | {
            "kind": "ValidatingAdmissionPolicyBinding",
            "spec": {"policyName": site.name, "validationActions": ["Deny"]},
        },
    ]
    site.deploy(deployment(replicas=1))
    site.by_hand("create", *freeze)
    try:
        site.commit(deployment(image="web:2", replicas=1))
        assert "frozen" in said(eventually(lambda: site.plan().errors))
        plan = site.propose(deployment(replicas=1, select={"app": "www"}))
        assert (plan.changes, "frozen" in said(plan.errors)) == ((), True)
        assert site.propose(deployment(replicas=1), config()).result == "planned"
    finally:
        site.by_hand("delete", *freeze)


def test_a_new_crd_field_and_its_first_use_are_unverified_then_applied_in_order(site):
    group, text = f"{site.name}.example.com", {"type": "string"}
    site.deploy(definition(group, properties={"a": text}), custom(group, a="1"))
    plan = site.propose(definition(group, properties={"a": text, "b": text}), custom(group, a="1", b="2"))
    assert only(plan, "Queue").unverified
    outcome = site.sync()
    assert (outcome.result, only(outcome, "Queue").unverified) == ("synced", False)
    assert site.get(f"queues.{group}/jobs")["spec"] == {"a": "1", "b": "2"}


def test_recreating_a_secret_that_has_keys_from_elsewhere_keeps_them_and_is_held(site):
    site.deploy(secret(a="1"))
    site.kubectl("patch", "secret/credentials", "-p", '{"stringData": {"extra": "2"}}')
    site.commit(secret(a="1") | {"type": "example.com/other"})
    replaced_by_sync(site, 0)
    assert site.get("secret/credentials")["data"].keys() == {"a", "extra"}


def test_pods_that_a_hand_over_left_on_an_old_template_are_counted_when_they_go(site):
    def commit(app, *, held_back):
        strategy = {"type": "OnDelete" if held_back else "RollingUpdate"}
        return [
            deployment(replicas=1, select={"app": app}, paused=held_back),
            workload("DaemonSet", "agent", select={"agent": app}, pod=in_zones("b"), updateStrategy=strategy),
        ]

    site.deploy(*commit("old", held_back=False))
    site.deploy(*commit("new", held_back=True))
    count = len(site.pods())
    site.commit(*commit("new", held_back=False))
    replaced_by_sync(site, count)


@pytest.mark.parametrize("kind", ["ReplicationController", "ReplicaSet"])
def test_pods_that_a_new_selector_releases_stop_even_when_none_is_wanted(site, kind):
    site.deploy(workload(kind, replicas=2))
    site.deploy(workload(kind, replicas=0, select={"app": "other"}))
    assert not site.pods()
