"""Manifests that `kubectl apply` takes and a plain server-side apply gets wrong."""

import json

import pytest

from reconciler.deploy import migrate
from tests.harness import eventually, only, said
from tests.manifests import claim, config, custom, definition, deployment, hpa, job, meta, mounting, pod, service

TEXT = {"type": "string"}
ANYTHING = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}


def pod_spec(site, name="web"):
    return site.get(f"deploy/{name}")["spec"]["template"]["spec"]


def web(name="web", **options):
    return deployment(name, replicas=0, **options)


def variables(*pairs):
    return {"env": [{"name": name, "value": value} for name, value in pairs]}


@pytest.mark.parametrize("field", ["serviceAccountName", "serviceAccount"])
def test_a_dropped_account_goes(site, field):
    site.deploy(web(pod={field: "default"}))
    site.deploy(web())
    assert not {"serviceAccountName", "serviceAccount"} & pod_spec(site).keys()
    site.assert_settled()


def test_a_service_that_is_no_longer_headless_is_recreated_once_approved(site):
    site.deploy(service(clusterIP="None"))
    change = only(site.propose(service()))
    assert (change.action, change.rule, change.held) == ("recreate", "outage", True)
    assert site.sync(approve=[str(change.key)]).result == "synced"
    assert site.get("svc/web")["spec"]["clusterIP"] != "None"
    site.assert_settled()


def test_the_plan_says_why_a_dropped_field_stays_unless_it_is_the_default(site):
    site.deploy(service(ipFamilyPolicy="PreferDualStack", sessionAffinity="None"), config(a="1", b="2"))
    site.by_hand("apply --server-side --field-manager operator", config(b="2"))
    warnings = [warning.message for warning in site.propose(service(), config(a="1")).warnings]
    assert sorted(message for message in warnings if "stays" in message) == [
        "data.b stays, though git drops it: a controller sets it too",
        "spec.ipFamilyPolicy stays, though git drops it: the server keeps what it has given",
    ]


def test_what_git_drops_goes_after_the_record_of_owners_was_lost(site):
    sidecar = web()
    sidecar["spec"]["template"]["spec"]["containers"].append({"name": "side", "image": "side:1"})
    site.deploy(sidecar, config(a="1", b="2"))
    for what in ("deploy/web", "cm/settings"):
        site.kubectl("patch", what, "--type=merge", "-p", '{"metadata": {"managedFields": [{}]}}')
    site.kubectl("patch", "cm/settings", "-p", '{"data": {"theirs": "3"}}')
    plan = site.propose(web(), config(a="1"))
    paths = {found.path for change in plan.changes for found in change.diff}
    assert paths == {"data.b", "spec.template.spec.containers[name=side]"}
    site.sync()
    assert (len(pod_spec(site)["containers"]), site.get("cm/settings")["data"]) == (1, {"a": "1", "theirs": "3"})
    site.assert_settled()


def test_nulls_and_repeats_give_what_kubectl_gives_through_every_change(site):
    ports = [{"name": name, "containerPort": 80} for name in ("http", "metrics")]
    aliases = [{"ip": "127.0.0.1", "hostnames": [name]} for name in ("a", "b")]
    resources = {"limits": {"cpu": None, "memory": "1Gi"}, "requests": {"cpu": "1"}}
    editions = [
        {
            "container": variables(("A", "1"), ("B", "$(A)"), ("A", "$(A):2")) | {"resources": resources},
            "pod": {"nodeSelector": {"pool": None}, "hostAliases": aliases},
        },
        {"container": variables(("A", "1"), ("A", "3")) | {"ports": ports}},
        {"container": variables(("A", "3")) | {"ports": ports}},
        {},
    ]
    for number, options in enumerate(editions):
        outcome = site.deploy(web(**options))
        site.by_hand("apply", web(f"oracle-{number}", **options))
        assert pod_spec(site) == pod_spec(site, f"oracle-{number}")
        assert only(outcome).action == ("update" if number else "create")
        assert site.get("deploy/web")["metadata"]["generation"] <= 2 * number + 1
        site.assert_settled()
        assert not site.sync().applied
    assert len(site.find("rs", "app=web")) == len(editions)


def test_a_workload_with_repeats_is_adopted_and_repaired(site):
    manifest = web(container=variables(("A", "1"), ("A", "2")))
    site.by_hand("apply", manifest)
    before = pod_spec(site)
    assert only(site.deploy(manifest)).diff == ()
    site.kubectl("set", "image", "deploy/web", "main=web:2")
    assert only(site.sync()).drift
    assert pod_spec(site) == before
    first = {"op": "add", "path": "/spec/template/spec/containers/0/env/0", "value": {"name": "THEIRS"}}
    site.kubectl("patch", "deploy/web", "--type=json", "--field-manager=injector", "-p", json.dumps([first]))
    site.assert_settled()


def test_a_null_that_a_custom_resource_cannot_hold_is_left_out_and_the_others_stay(site):
    group = f"{site.name}.example.com"
    labels = {"type": "object", "additionalProperties": TEXT}
    rules = {"type": "array", "items": {"type": "object", "properties": {"host": TEXT}}}
    crd = definition(group, properties={"size": TEXT, "labels": labels, "rules": rules, "values": ANYTHING})
    spec = {"size": None, "labels": {"a.b/c": None, "d": "e"}, "rules": [{"host": None}], "values": {"probe": None}}
    site.deploy(crd, custom(group, unknown=None, **spec))
    stored = json.loads(site.kubectl("get", f"queues.{group}/jobs", "-o", "json"))["spec"]
    assert stored == {"labels": {"d": "e"}, "rules": [{}], "values": {"probe": None}}
    site.assert_settled()
    site.deploy(crd, custom(group, labels={}))
    assert json.loads(site.kubectl("get", f"queues.{group}/jobs", "-o", "json"))["spec"] == {"labels": {}}
    site.assert_settled()


def versions(group, *names, properties=None):
    """The last is the storage version."""
    crd = definition(group, properties=properties or dict.fromkeys("abc", TEXT))
    first = crd["spec"]["versions"][0]
    crd["spec"]["versions"] = [first | {"name": name, "storage": name == names[-1]} for name in names]
    return crd


def queue(group, version, name="jobs", **spec):
    return custom(group, name=name, **spec) | {"apiVersion": f"{group}/{version}"}


def stored(site, group, version, name="jobs"):
    return json.loads(
        site.kubectl("get", "--raw", f"/apis/{group}/{version}/namespaces/{site.namespace}/queues/{name}")
    )


def test_a_custom_resource_moves_to_a_new_version_after_someone_retired_the_old(site):
    group = f"{site.name}.example.com"
    site.by_hand("apply", versions(group, "v1", "v2"))
    site.kubectl("wait", "--for=condition=Established", f"crd/queues.{group}")
    site.deploy(queue(group, "v1", a="1", b="1"))
    site.kubectl("patch", f"queues.v1.{group}/jobs", "--type=merge", "--field-manager=op", "-p", '{"spec":{"c":"1"}}')
    site.by_hand("apply", versions(group, "v2"))
    eventually(lambda: f"{group}/v1" not in site.kubectl("api-versions"))
    change = only(site.propose(queue(group, "v2", a="2")))
    assert [(found.path, found.new) for found in change.diff] == [("spec.a", "2"), ("spec.b", None)]
    assert site.sync().result == "synced"
    assert stored(site, group, "v2")["spec"] == {"a": "2", "c": "1"}
    site.assert_settled()


def test_instances_are_migrated_off_a_stored_version_and_a_lost_field_is_held(site, monkeypatch):
    monkeypatch.setattr(migrate, "_OTHER_SERVERS_SECONDS", 0.5)
    group = f"{site.name}.example.com"
    site.deploy(versions(group, "v1"), queue(group, "v1", a="1"))
    site.by_hand("apply --server-side", queue(group, "v1", "theirs", b="2"))
    uid = stored(site, group, "v1", "theirs")["metadata"]["uid"]
    lossy = site.propose(versions(group, "v2", properties={"a": TEXT}), queue(group, "v2", a="1"))
    assert "drops spec.b" in only(lossy, "CustomResourceDefinition").effect and lossy.result == "held"
    outcome = site.deploy(versions(group, "v2"), queue(group, "v2", a="3"))
    assert "first migrated from v1 to v2" in said(only(outcome, "CustomResourceDefinition").reasons)
    assert site.get(f"crd/queues.{group}")["status"]["storedVersions"] == ["v2"]
    site.by_hand("apply --server-side", queue(group, "v2", "theirs", b="4"))
    theirs = stored(site, group, "v2", "theirs")
    assert (theirs["metadata"]["uid"], stored(site, group, "v2")["spec"]) == (uid, {"a": "3"})
    site.assert_settled()


def test_a_claim_that_was_expanded_by_hand_keeps_its_size_until_git_asks_for_more_or_less(site):
    def sized(size, image="web:1", **labels):
        return claim(size=size) | {"metadata": meta("data", labels)}, deployment(
            image=image, replicas=1, pod=mounting("data")
        )

    def size():
        return site.get("pvc/data")["spec"]["resources"]["requests"]["storage"]

    site.deploy(*sized("2Gi"))
    site.kubectl("patch", "pvc/data", "-p", '{"spec": {"resources": {"requests": {"storage": "5Gi"}}}}')
    assert "size kept at 5Gi" in said(site.deploy(*sized("2Gi", "web:2")).kept)
    site.deploy(*sized("3Gi", "web:2", team="a"))
    assert size() == "5Gi"
    site.assert_settled()
    change = only(site.propose(*sized("1Gi", "web:2")))
    assert change.held and "To keep its data" in said(change.reasons)
    site.deploy(*sized("6Gi", "web:2"))
    assert size() == "6Gi"


def test_someone_elses_list_item_that_clashes_with_gits_is_removed_in_place(site):
    site.deploy(service())
    edit = [{"op": "replace", "path": "/spec/ports/0/port", "value": 83}]
    site.kubectl("patch", "svc/web", "--type=json", "--field-manager=dashboard", "-p", json.dumps(edit))
    site.by_hand("create", service("made", ports=[{"port": 8080}]))
    outcome = site.deploy(service(), service("made", ports=[{"port": 80}]))
    assert {change.action for change in outcome.changes} == {"update"}
    assert [port["port"] for one in site.find("svc") for port in one.body["spec"]["ports"]] == [80, 80]
    site.assert_settled()


def test_a_default_that_follows_from_other_fields_follows_their_changes(site):
    def policy(**spec):
        head = {"apiVersion": "networking.k8s.io/v1", "kind": "NetworkPolicy", "metadata": meta("web")}
        return head | {"spec": {"podSelector": {}, **spec}}

    for spec, types in [({}, ["Ingress"]), ({"egress": [{}]}, ["Ingress", "Egress"]), ({}, ["Ingress"])]:
        site.deploy(policy(**spec))
        assert site.get("NetworkPolicy/web")["spec"]["policyTypes"] == types
        site.assert_settled()


def test_an_autoscaler_that_moves_to_v1_loses_the_metrics_that_git_dropped(site):
    target = {"type": "Value", "value": "1"}
    scaler = hpa()
    scaler["spec"]["metrics"] = [{"type": "External", "external": {"metric": {"name": "queue"}, "target": target}}]
    site.deploy(scaler, wait=False)
    scaler = hpa() | {"apiVersion": "autoscaling/v1"}
    scaler["spec"]["targetCPUUtilizationPercentage"] = 70
    site.deploy(scaler, wait=False)
    assert [metric["type"] for metric in site.get("hpa/web")["spec"]["metrics"]] == ["Resource"]
    site.assert_settled()


def test_an_account_that_git_omits_goes_on_adoption_and_recreates_a_bare_pod(site):
    account = {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": meta("admin")}
    site.by_hand("apply", account, web(pod={"serviceAccountName": "admin"}))
    site.deploy(web(), pod(serviceAccountName="admin"))
    assert "serviceAccountName" not in pod_spec(site)
    assert only(site.propose(web(), pod())).action == "recreate"


def test_a_repeated_variable_does_not_make_a_job_or_a_pod_immutable(site):
    def manifests(image, **labels):
        found = [job(), pod(image=image)]
        for one in found:
            one["metadata"] |= {"labels": labels}
            one["spec"].get("template", one)["spec"]["containers"][0] |= variables(("A", "1"), ("A", "2"))
        return found

    site.deploy(*manifests("web:1", a="1"))
    site.assert_settled()
    assert {change.action for change in site.deploy(*manifests("web:2", b="1")).changes} == {"update"}
    assert site.get("pod/solo")["metadata"]["labels"].keys() == {"b", "reconciler/app"}
    site.assert_settled()


def test_a_field_that_only_the_retired_version_shows_is_not_lost_unasked(site):
    group = f"{site.name}.example.com"
    both, narrow = versions(group, "v2", "v1"), versions(group, "v2", properties={"a": TEXT})
    both["spec"]["versions"][0] = narrow["spec"]["versions"][0] | {"storage": False}
    site.deploy(both)
    site.by_hand("create", queue(group, "v1", b="precious"))
    change = only(site.propose(narrow))
    assert change.held and "drops spec.b" in change.effect
