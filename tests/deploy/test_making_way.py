"""The new object needs what the old one holds: that is held as an outage, and once approved the old one goes first."""

import pytest

from tests.admission import refused, webhook
from tests.harness import eventually, said
from tests.manifests import config, deployment, in_zones, meta, service, workload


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
    site.deploy(room, service("old", {"app": "web"}), deployment("old", replicas=2, select={"app": "web"}))
    eventually(lambda: site.get("quota/room")["status"]["used"] == {"services": "1", "pods": "2"})
    old = deployment("old", replicas=2, select={"app": "web"})
    assert "exceeded quota" in said(site.propose(room, service("old"), service("new"), old, config()).errors)
    assert approved(site, room, service("new", {"app": "web"}), old).result == "synced"

    kept = room, service("new", {"app": "web"})
    assert held(site.propose(*kept, deployment("new", replicas=1, select={"app": "web"}))) == {}
    plan = site.propose(*kept, deployment("new", replicas=2, select={"app": "web"}))
    assert (held(plan), plan.warnings) == ({"new": "outage"}, ())
    assert "deleted first" in said(next(one for one in plan.changes if one.action == "delete").reasons)
