"""The new object needs what the old one holds: that is held as an outage, and once approved the old one goes first."""

import json

import pytest

from tests.admission import policy, refused, webhook
from tests.harness import eventually, only, said
from tests.manifests import config, custom, definition, deployment, in_zones, meta, secret, service, workload


def held(outcome):
    assert not outcome.errors, outcome
    return {change.key.name: change.rule for change in outcome.changes if change.held}


def approved(site, *manifests, **options):
    """Commit, see that it is held for its object `new` with nothing written, and sync with that approved."""
    site.commit(*manifests)
    outcome = site.sync()
    assert (held(outcome), outcome.applied) == ({"new": "outage"}, False)
    return site.sync(approve=[str(change.key) for change in outcome.changes if change.held], **options)


def on_port(port):
    return {"ports": [{"containerPort": 80, "hostPort": port}]}


def exposed(name, port=None, select="web"):
    return service(name, {"app": select}, type="NodePort", ports=[{"name": "http", "port": 80, "nodePort": port or 0}])


def node_port(site, name):
    return site.get(f"svc/{name}")["spec"]["ports"][0]["nodePort"]


def quota(**hard):
    return {"apiVersion": "v1", "kind": "ResourceQuota", "metadata": meta("room"), "spec": {"hard": hard}}


def test_a_renamed_daemon_set_takes_the_host_port_and_a_revert_gives_it_back(site):
    def agent(name, image="agent:1"):
        return workload("DaemonSet", name, image, pod=in_zones("b"), container=on_port(9301))

    site.deploy(agent("old"))
    outcome = approved(site, agent("new", "agent:crash"), timeout=2)
    assert (outcome.result, site.get("ds/new"), site.ready("app=old")) == ("rolled-back", None, 1)
    assert {change.key.name: change.action for change in outcome.reverted} == {"old": "create", "new": "delete"}

    assert approved(site, agent("new")).result == "synced"
    assert (site.get("ds/old"), site.ready("app=new")) == (None, 1)
    site.assert_settled()


def test_a_renamed_deployment_is_held_only_if_no_node_has_its_host_port_free(site):
    def web(name, replicas, port=9302):
        return deployment(name, replicas=replicas, pod=in_zones("a"), container=on_port(port))

    site.deploy(web("old", 1))
    assert held(site.propose(web("new", 1))) == held(site.propose(web("new", 2, port=9303))) == {}
    assert held(site.propose(web("new", 2))) == {"new": "outage"}


@pytest.mark.parametrize("address", ["nodePort", "clusterIP"])
def test_a_renamed_service_takes_the_address(site, address):
    site.deploy(exposed("old"))
    port, ip = node_port(site, "old"), site.get("svc/old")["spec"]["clusterIP"]
    new = exposed("new", port) if address == "nodePort" else service("new", {"app": "web"}, clusterIP=ip)
    invalid = new | {"spec": new["spec"] | {"sessionAffinity": "Sometimes"}}
    assert "sessionAffinity" in said(site.propose(invalid).errors)
    outcome = approved(site, new, deployment(replicas=1))
    assert (outcome.result, site.get("svc/old")) == ("synced", None)
    assert [(one.approved, one.unverified) for one in outcome.changes if one.key.name == "new"] == [(True, False)]
    site.assert_settled()


def test_a_node_port_moves_between_services_that_stay_and_back_when_the_deploy_fails(site):
    site.deploy(exposed("old"), service("new", {"app": "web"}), deployment(replicas=1))
    port = node_port(site, "old")
    site.deploy(exposed("old", port), service("new", {"app": "web"}), deployment(replicas=1))
    assert "already allocated" in said(site.propose(exposed("old", port), exposed("new", port)).errors)

    moved = service("old", {"app": "web"}), exposed("new", port)
    outcome = approved(site, *moved, deployment(image="web:crash", replicas=1), timeout=2)
    assert (outcome.result, node_port(site, "old")) == ("rolled-back", port)
    assert (approved(site, *moved, deployment(replicas=1)).result, node_port(site, "new")) == ("synced", port)


def test_a_host_that_a_webhook_keeps_unique_passes_to_a_renamed_ingress(site):
    def ingress(name, host="shop.example.com"):
        head = {"apiVersion": "networking.k8s.io/v1", "kind": "Ingress"}
        return head | {"metadata": meta(name), "spec": {"rules": [{"host": host}]}}

    def why_not(request):
        rules = request["object"]["spec"]["rules"]
        if rules[0]["host"] == "bad.example.com":
            return "this domain is not ours"
        others = [live for live in site.find("Ingress") if live.key.name != request["name"]]
        return "the host is already taken" if any(live.body["spec"]["rules"] == rules for live in others) else None

    site.deploy(ingress("old"))
    with webhook(site, why_not, "ingresses") as configuration:
        site.by_hand("create", configuration)
        assert "not ours" in said(refused(site, ingress("new", "bad.example.com")))
        assert approved(site, ingress("new")).result == "synced"
        assert [live.key.name for live in site.find("Ingress")] == ["new"]


def test_what_fits_a_quota_only_once_the_old_object_is_gone(site):
    room = quota(services="1", pods="3")
    old = deployment("old", replicas=2, select={"app": "web"})
    # A quota misses for minutes what is created in the same moment as itself.
    site.deploy(service("old", {"app": "web"}), old)
    site.deploy(room, service("old", {"app": "web"}), old)
    eventually(lambda: site.get("quota/room")["status"].get("used") == {"services": "1", "pods": "2"})
    assert "exceeded quota" in said(site.propose(room, service("old"), service("new"), old, config()).errors)
    assert approved(site, room, service("new", {"app": "web"}), old).result == "synced"

    kept = room, service("new", {"app": "web"})
    assert held(site.propose(*kept, deployment("new", replicas=1, select={"app": "web"}))) == {}
    plan = site.propose(*kept, deployment("new", replicas=2, select={"app": "web"}))
    assert (held(plan), plan.warnings) == ({"new": "outage"}, ())
    assert "deleted first" in said(next(one for one in plan.changes if one.action == "delete").reasons)


@pytest.fixture
def group(site):
    name = f"{site.name}.example.com"
    yield name
    site.kubectl("delete", "crd", f"queues.{name}", "--ignore-not-found", "--wait=false")


def rules(verdict):
    rule = {"name": "deletes", "verdict": verdict, "actions": ["delete"], "names": ["new"]}
    return {".reconciler/policy.yaml": json.dumps({"rules": [rule]})}


def failing():
    return deployment(image="web:crash", replicas=1)


def test_a_revert_leaves_an_adopted_policy_and_says_that_it_failed(site):
    site.deploy(deployment(replicas=1))
    guard = policy(site, "object.spec.template.spec.containers[0].image != 'web:1'", "deployments")
    site.by_hand("create", *guard)
    try:
        refused(site, deployment(replicas=2))
        site.commit(*guard, failing())
        outcome = site.sync(timeout=1)
        assert (outcome.result, outcome.reverted) == ("failed", ())
        assert "did not finish" in site.record().last_deploy.message and "denied" in said(outcome.errors)
    finally:
        site.by_hand("delete", *guard)


@pytest.mark.parametrize(("verdict", "result", "serving"), [("hold", "rolled-back", "old"), ("deny", "failed", "new")])
def test_a_revert_swaps_back_past_a_hold_and_fails_at_a_denial(site, verdict, result, serving):
    site.deploy(exposed("old"))
    port = node_port(site, "old")
    site.deploy(exposed("old", port), files=rules(verdict))
    outcome = approved(site, exposed("new", port, select="other"), failing(), timeout=1)
    assert (outcome.result, site.record().last_deploy.result) == (result, result)
    assert [live.key.name for live in site.find("Service")] == [serving]
    assert ("denied by rule deletes" in said(outcome.errors)) == (verdict == "deny")


def test_a_revert_says_that_a_node_port_which_git_does_not_name_is_lost(site):
    site.deploy(exposed("old"))
    outcome = approved(site, exposed("new", node_port(site, "old"), select="other"), failing(), timeout=1)
    assert "back with another node port" in said(outcome.warnings)


def test_a_revert_frees_the_host_port_for_a_workload_that_was_scaled_to_nothing(site):
    def web(name, replicas=1, image="web:1"):
        return deployment(name, image, replicas, pod=in_zones("b"), container=on_port(9304))

    site.deploy(web("blue"))
    site.commit(web("blue", 0), web("green", image="web:crash"))
    outcome = site.sync(timeout=3)
    assert (outcome.result, site.get("deploy/green"), site.ready("app=blue")) == ("rolled-back", None, 1)


def test_a_service_is_refused_unless_all_its_node_ports_are_freed(site):
    site.by_hand("create", exposed("foreign"))
    site.deploy(exposed("old"), exposed("stays"))
    for other in ("foreign", "stays"):
        ports = [{"name": n, "port": 80 + i, "nodePort": node_port(site, n)} for i, n in enumerate(("old", other))]
        plan = site.propose(service("new", type="NodePort", ports=ports), exposed("stays"))
        assert "already allocated" in said(plan.errors)
        assert other == "stays" or "ports[1]" in said(plan.errors)


def test_room_in_a_quota_is_found_whatever_a_secret_holds(site):
    site.deploy(secret("old", a="1"))
    site.deploy(quota(secrets="1"), secret("old", a="1"))
    eventually(lambda: site.get("quota/room")["status"].get("used") == {"secrets": "1"})
    assert held(site.propose(quota(secrets="1"), secret("new", a="1"))) == {"new": "outage"}


def test_a_rollback_skips_what_needs_the_version_that_a_crd_has_dropped(site, group):
    site.deploy(definition(group), custom(group, size=1), config(a="1"))
    site.deploy(definition(group, name="v2"), custom(group, size=2) | {"apiVersion": f"{group}/v2"}, config(a="2"))
    with site.project() as project:
        outcome = project.rollback(status_commit=False)
    assert (outcome.result, only(outcome).key.kind) == ("synced", "ConfigMap")
    assert f"queues.{group}, which is skipped" in said(one for one in outcome.warnings if one.key.kind == "Queue")


def test_a_recreate_whose_delete_is_slow_is_reported_and_finished_later(site, group):
    crd, queue = definition(group), custom(group)
    site.deploy(crd, queue | {"metadata": queue["metadata"] | {"finalizers": ["example.com/slow"]}})
    site.commit(crd | {"spec": crd["spec"] | {"scope": "Cluster"}}, queue)
    try:
        outcome = site.sync(approve=[f"CustomResourceDefinition/queues.{group}"], timeout=1)
    finally:
        site.kubectl("patch", f"queues.{group}", "jobs", "--type=merge", "-p", '{"metadata":{"finalizers":null}}')
    assert (outcome.result, outcome.applied, only(outcome).data_loss) == ("failed", True, True)
    assert (site.record().last_deploy.result, site.record().blocked) == ("interrupted", "")
    eventually(lambda: not site.kubectl("get", "crd", f"queues.{group}", "--ignore-not-found"))
    assert site.sync().result == "synced"
