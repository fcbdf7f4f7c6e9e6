"""A refusal that the same commit lifts: the object is unverified, and judged in its turn."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from reconciler.api.pulls.merge_plan import MergePlan
from reconciler.deploy import turns
from tests.admission import policy, refused, webhook
from tests.harness import eventually, only, said
from tests.manifests import (
    claim,
    config,
    custom,
    definition,
    deployment,
    inside,
    meta,
    namespace_named,
    secret,
    service,
    wave,
)
from tests.planning.steps import define


def unverified(outcome):
    assert not outcome.errors, outcome
    return sorted(change.key.kind for change in outcome.changes if change.unverified)


def cluster_wide(crd):
    return crd | {"spec": crd["spec"] | {"scope": "Cluster"}}


@pytest.fixture
def group(site):
    yield f"{site.name}.example.com"
    site.kubectl("delete", "crd", f"queues.{site.name}.example.com", "--ignore-not-found", "--wait=false")


@pytest.fixture
def cleaned(site):
    yield
    site.by_hand("delete --ignore-not-found", *policy(site, "true"))


def test_a_webhook_that_wants_a_deployment_judges_what_names_or_follows_it_in_its_turn(site, monkeypatch):
    def why_not(request):
        if request["name"] == "never":
            return "not this one"
        return None if site.get("deploy/web") else "its target is missing"

    web, naming = deployment(replicas=1), config("scaler", target="Deployment/web")
    with webhook(site, why_not, "configmaps") as configuration:
        site.by_hand("create", configuration)
        assert "its target is missing" in said(refused(site, web, config("unrelated")))
        assert (site.sync().applied, site.get("deploy/web")) == (False, None)

        assert unverified(site.propose(web, naming, config("late", wave(1)))) == ["ConfigMap", "ConfigMap"]
        outcome = site.sync()
        assert (outcome.result, unverified(outcome)) == ("synced", [])
        site.assert_settled()

        monkeypatch.setattr(turns, "_SLOW_NOTICE_SECONDS", 0)
        site.commit(deployment(image="web:2", replicas=1), naming, config("never", wave(1)))
        outcome = site.sync()
        assert (outcome.result, site.image(), site.get("cm/never")) == ("rolled-back", "web:1", None)
        assert "not this one" in said(outcome.errors)


@pytest.mark.parametrize("cure", ["relaxed", "params", "deleted"])
def test_a_policy_is_lifted_and_used_in_one_commit(site, cleaned, cure):
    # No other test may use ConfigMaps as params: once a policy that does is deleted, the server sees no new one.
    by_params = policy(site, "params.data.open == 'yes'", "secrets", params="switch")
    before, after = {
        "relaxed": (policy(site, "false", "secrets"), policy(site, "true", "secrets")),
        "params": [[*by_params, config("switch", wave(1), open=value)] for value in ("no", "yes")],
        "deleted": (policy(site, "false", "secrets"), []),
    }[cure]
    site.deploy(*before)
    # Neither an earlier wave nor an object that it names can change what a policy says.
    assert "denied request" in said(refused(site, *before, config("first", wave(-1)), secret(uses="first")))
    reader = deployment(replicas=1, container={"envFrom": [{"secretRef": {"name": "credentials"}}]})
    assert unverified(site.propose(*after, secret(a="1"), reader)) == ["Secret"]
    outcome = site.sync()
    assert (outcome.result, unverified(outcome), site.ready()) == ("synced", [], 1)
    site.assert_settled()


def test_a_delete_waits_for_the_policy_that_forbids_it_to_go(site, cleaned):
    rules = policy(site, "false", "secrets", operations=["DELETE"])
    site.deploy(config(), secret(a="1"), *rules)
    assert "cannot be deleted" in said(refused(site, config(), *rules))
    assert unverified(site.propose(config())) == ["Secret"]
    assert (site.sync().result, site.get("secret/credentials")) == ("synced", None)


def test_a_write_is_held_with_the_delete_of_the_webhook_that_refuses_it(site):
    hold = "rules: [{name: keep, verdict: hold, actions: [delete]}]"
    with webhook(site, lambda _: "no", "secrets") as configuration:
        site.deploy(config(), configuration, files={".reconciler/policy.yaml": hold})
        refused(site, config(), configuration, secret(a="1"))
        site.commit(config(k="2"), secret(a="1"))
        outcome = site.sync()
        assert (outcome.result, outcome.applied, only(outcome, "Secret").held) == ("held", False, True)
        assert site.sync(approve=[f"ValidatingWebhookConfiguration/{site.name}"]).result == "synced"
        site.assert_settled()


def test_a_kind_that_an_earlier_waves_operator_installs_is_judged_with_its_real_scope(site, group):
    queue = custom(group)
    assert "the cluster has no" in said(site.propose(deployment("operator", replicas=1), queue).errors)
    assert unverified(site.propose(deployment("operator", replicas=1, annotations=wave(-1)), queue)) == ["Queue"]
    with ThreadPoolExecutor() as pool:
        syncing = pool.submit(site.sync)
        eventually(site.ready)
        define(site, group, scope="Cluster")
    outcome = syncing.result()
    assert (outcome.result, unverified(outcome), str(only(outcome, "Queue").key)) == ("synced", [], "Queue/jobs")
    site.assert_settled()


def test_a_new_object_meets_the_gates_again_once_the_server_has_filled_in_its_defaults(site, group):
    rule = {"name": "small", "verdict": "deny", "kinds": ["Queue"], "when": "object.spec.?size.orValue(0) > 5"}
    crd = definition(group, properties={"size": {"type": "integer", "default": 9}})
    assert unverified(site.propose(crd, custom(group), files={".reconciler/p.yaml": json.dumps({"rules": [rule]})}))
    outcome = site.sync()
    assert "denied by rule small" in said(outcome.errors)
    assert not site.kubectl("get", f"queues.{group}", "-o", "name")


def test_a_plan_counts_on_the_namespace_and_the_crd_of_an_app_that_it_depends_on(site, group):
    base, web, home = f"{site.name}-base", f"{site.name}-web", f"{site.name}-home"
    apps = [{"name": base, "path": "base"}, {"name": web, "path": "web", "depends_on": [base]}]
    files = {
        "reconciler.yaml": json.dumps({"apps": apps}),
        "base/app.yaml": [namespace_named(home), definition(group)],
        "web/app.yaml": [inside(home, config("a")), inside(home, config("b")), custom(group)],
    }
    before = site.commit(files={"reconciler.yaml": json.dumps({"apps": apps[:1]}), "base/app.yaml": [config()]})
    head = site.commit(files=files)
    with site.project(app=web) as project:
        (alone,) = project.plan()
    assert (alone.result, alone.unchanged) == ("failed", 0)
    with site.project(app=None) as project:
        plan = project.plan()[1]
        assert (unverified(plan), plan.unchanged) == (["ConfigMap", "ConfigMap", "Queue"], 0)
        assert f"once app {base} has changed Namespace/{home}" in said(plan.changes[0].reasons)
        snapshot = project.repository.snapshot
        pull = MergePlan(project, snapshot(before), snapshot(head)).summary(head, [], lambda _: False)
        assert unverified(pull.outcomes[-1]) == unverified(plan)
        synced = project.sync(status_commit=False)[1]
    assert (synced.result, unverified(synced)) == ("synced", [])
    assert [change.key for change in synced.changes] == [change.key for change in plan.changes]


def test_a_sync_waits_for_the_kind_that_another_apps_operator_installs(site, group):
    base, web = f"{site.name}-base", f"{site.name}-web"
    apps = [{"name": base, "path": "base"}, {"name": web, "path": "web", "depends_on": [base]}]
    files = {"base/app.yaml": [deployment("operator", replicas=1)], "web/app.yaml": [custom(group)]}
    site.commit(files=files | {"reconciler.yaml": json.dumps({"apps": apps})})
    with site.project(app=None) as project, ThreadPoolExecutor() as pool:
        assert unverified(project.plan()[1]) == ["Queue"]
        syncing = pool.submit(project.sync, status_commit=False, timeout=60)
        eventually(lambda: site.record(base).last_good)
        define(site, group)
    assert [(outcome.result, outcome.errors) for outcome in syncing.result()] == [("synced", ())] * 2


def test_a_kind_that_cannot_be_dry_run_goes_through_once_the_policy_says_so(site):
    def why_not(request):
        return "dry run is not supported" if request["dryRun"] else None

    first = service(select={"app": "web", "tier": "a"}, publishNotReadyAddresses=True)
    rules = "rules: [{name: tiers, verdict: hold, when: 'has(old.spec.selector.tier)', actions: [update]}]"
    remedy = "kinds: [{kind: Service, dry_run: false}]"
    with webhook(site, why_not, "services", operations=["*"]) as configuration:
        site.by_hand("create", configuration)
        assert remedy in said(refused(site, first))
        files = {".reconciler/policy.yaml": f"{remedy}\n{rules}"}
        assert unverified(site.deploy(config(), first, files=files)) == ["Service"]
        site.assert_settled()

        change = only(site.propose(config(), service()))
        paths = ["spec.publishNotReadyAddresses", "spec.selector.tier"]
        assert (change.unverified, change.rule, [found.path for found in change.diff]) == (True, "tiers", paths)
        assert site.sync(approve=[str(change.key)]).result == "synced"
        site.assert_settled()

        site.kubectl("label", "svc/web", "by=hand")
        assert only(site.plan()).drift
        assert (unverified(site.deploy(config())), site.get("svc/web")) == (["Service"], None)


def test_gits_objects_exist_after_their_crd_has_changed_its_scope_either_way(site, group):
    crd = definition(group)
    site.deploy(crd, custom(group), custom(group, name="dropped"))
    for changed, key in ((cluster_wide(crd), "Queue/jobs"), (crd, f"Queue/{site.namespace}/jobs")):
        plan = site.propose(changed, custom(group))
        held, queue = only(plan, "CustomResourceDefinition"), only(plan, "Queue")
        assert (held.rule, queue.action, str(queue.key), plan.unchanged) == ("data-loss", "create", key, 0)
        outcome = site.sync(approve=[str(held.key)])
        assert (outcome.result, only(outcome, "Queue").drift) == ("synced", False)
        assert site.client.request("GET", f"/apis/{group}/v1/queues").count(b'"name":"jobs"') == 1
        site.assert_settled()


def test_an_invalid_object_is_noticed_before_its_crd_is_recreated(site, group):
    crd = definition(group)
    site.deploy(crd, custom(group, size=1))
    labelled = custom(group) | {"metadata": meta("jobs", {"bad": "not valid!"})}
    assert "metadata.labels" in said(site.propose(cluster_wide(crd), labelled).errors)
    site.commit(cluster_wide(definition(group, properties={"count": {"type": "integer"}})), custom(group, size=1))
    outcome = site.sync(approve=[f"CustomResourceDefinition/queues.{group}"])
    assert (".spec.size is not declared" in said(outcome.errors), outcome.applied) == (True, False)


@pytest.mark.parametrize("version", ["v1", "v2"], ids=["field", "version"])
def test_a_resource_may_use_what_its_upgraded_operator_adds_to_the_crd(site, group, version):
    def operator(image):
        return deployment("operator", image, replicas=1, annotations=wave(-1))

    number = {"type": "integer"}
    site.by_hand("apply", definition(group, properties={"a": number}))
    site.kubectl("wait", "--for=condition=Established", f"crd/queues.{group}")
    site.deploy(operator("op:1"), custom(group, a=1))
    uid, newer = site.find(f"queues.{group}")[0].uid, custom(group, a=1, b=2) | {"apiVersion": f"{group}/{version}"}
    assert site.propose(operator("op:1"), newer).errors
    assert unverified(site.propose(operator("op:2"), newer)) == ["Queue"]
    wider = definition(group, properties={"a": number, "b": number})
    if version == "v2":
        wider["spec"]["versions"].append(wider["spec"]["versions"][0] | {"name": "v2", "storage": False})
    with ThreadPoolExecutor() as pool:
        syncing = pool.submit(site.sync)
        eventually(lambda: syncing.done() or site.image("operator") == "op:2")
        site.by_hand("apply", wider)
    assert (syncing.result().result, only(syncing.result(), "Queue").action) == ("synced", "update")
    assert [(one.uid, one.body["spec"]["b"]) for one in site.find(f"queues.{group}")] == [(uid, 2)]


def test_an_object_waits_for_the_namespace_that_an_earlier_resource_asks_for(site, group):
    home = f"{site.name}-home"
    define(site, group)
    asking, other = (custom(group) | {"metadata": meta(name, None, wave(-1))} for name in (home, "other"))
    assert "does not exist" in said(site.propose(other, inside(home, config())).errors)
    assert unverified(site.propose(asking, inside(home, config()))) == ["ConfigMap"]
    with ThreadPoolExecutor() as pool:
        syncing = pool.submit(site.sync)
        eventually(lambda: syncing.done() or site.find(f"queues.{group}"))
        site.by_hand("create", namespace_named(home))
    assert (syncing.result().result, unverified(syncing.result())) == ("synced", [])
    site.assert_settled()


def test_a_quota_is_deleted_before_what_it_forbade(site):
    quota = {"apiVersion": "v1", "kind": "ResourceQuota", "metadata": meta("room"), "spec": {"hard": {"services": "0"}}}
    site.deploy(config(), quota)
    assert "quota" in said(refused(site, config(), quota, service()))
    site.deploy(config(), service())
    site.assert_settled()


def test_a_limit_range_is_deleted_before_the_pods_that_it_forbade(site):
    limits = {"limits": [{"type": "Container", "max": {"cpu": "1"}}]}
    limit_range = {"apiVersion": "v1", "kind": "LimitRange", "metadata": meta("small"), "spec": limits}
    large = deployment(replicas=1, container={"resources": {"limits": {"cpu": "2"}}})
    site.deploy(config(), limit_range)
    site.commit(config(), large)
    eventually(lambda: unverified(site.plan()))
    assert (site.sync().result, site.ready()) == ("synced", 1)


def test_a_recreate_that_a_policy_refuses_too_is_held_before_any_write(site, cleaned):
    strict, lax = (policy(site, text, "persistentvolumeclaims", operations=["CREATE"]) for text in ("false", "true"))
    site.deploy(claim())
    site.deploy(claim(), *strict)
    assert "denied request" in said(refused(site, claim(storage_class="slow"), *strict))
    site.commit(claim(storage_class="slow"), *lax)
    held = site.sync()
    change = only(held, "PersistentVolumeClaim")
    assert (held.applied, change.action, change.rule, change.unverified) == (False, "recreate", "data-loss", True)
    assert site.sync(approve=[str(change.key)]).result == "synced"
    assert site.get("pvc/data")["spec"]["storageClassName"] == "slow"


def test_a_plan_counts_on_the_node_port_that_an_app_which_it_depends_on_gives_up(site):
    base, web = f"{site.name}-base", f"{site.name}-web"
    apps = [{"name": base, "path": "base"}, {"name": web, "path": "web", "depends_on": [base]}]
    files = {"base/app.yaml": [config("a"), service("old", type="NodePort")], "web/app.yaml": [config("b")]}
    site.commit(files=files | {"reconciler.yaml": json.dumps({"apps": apps})})
    with site.project(app=None) as project:
        project.sync(status_commit=False)
        ports = site.get("svc/old")["spec"]["ports"]
        new, keeping = (service(name, {"app": "new"}, type="NodePort", ports=ports) for name in ("new", "old"))
        site.commit(files={"base/app.yaml": [config("a"), keeping], "web/app.yaml": [config("b"), new]})
        assert "already allocated" in said(project.plan()[1].errors)
        for left in ([service("old")], []):
            site.commit(files={"base/app.yaml": [config("a"), *left]})
            assert unverified(project.plan()[1]) == ["Service"]


def test_a_workload_that_cannot_be_dry_run_has_no_drift_or_rollout_made_up(site):
    def web(replicas):
        env = [{"name": "POD", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}]
        return deployment(replicas=replicas, container={"resources": {"requests": {"cpu": 0.5}}, "env": env})

    site.deploy(web(0), files={".reconciler/policy.yaml": "kinds: [{kind: Deployment, group: apps, dry_run: false}]"})
    site.kubectl("rollout", "restart", "deploy/web")
    assert site.plan().changes == ()
    change = only(site.propose(web(1)))
    assert ([found.path for found in change.diff], change.pods_replaced) == (["spec.replicas"], 0)
