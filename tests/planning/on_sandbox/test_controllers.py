"""What controllers write to git's objects stays theirs."""

import json

from tests.admission import webhook
from tests.harness import eventually, only, said
from tests.manifests import config, deployment, hpa, job, meta, pod, service

LINUX = {"kubernetes.io/os": "linux"}
HASH = {"rollouts-pod-template-hash": "blue"}


def as_controller(site, what, patch, manager="some-controller"):
    kind = "json" if isinstance(patch, list) else "merge"
    site.kubectl("patch", what, "--type", kind, "--field-manager", manager, "-p", json.dumps(patch))


def selector(site):
    return site.get("svc/web")["spec"]["selector"]


def account(*secrets):
    return {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": meta("web")} | {
        "imagePullSecrets": [{"name": name} for name in secrets]
    }


def pull_secrets(site):
    return [one["name"] for one in site.get("sa/web").get("imagePullSecrets", ())]


def test_a_key_added_to_an_atomic_map_outlasts_repairs_and_gits_own_changes(site):
    site.deploy(service(select={"app": "web", "tier": "front"}))
    as_controller(site, "svc/web", {"spec": {"selector": HASH}})
    site.assert_settled()
    assert "added to spec.selector is kept" in said(site.sync().kept)
    plan = site.propose(service(select={"app": "www"}))
    assert {found.path for found in only(plan).diff} == {"spec.selector.app", "spec.selector.tier"}
    site.sync()
    assert selector(site) == {"app": "www"} | HASH
    site.deploy(service(select={"app": "shop"}))
    assert selector(site) == {"app": "shop"} | HASH
    site.assert_settled()
    as_controller(site, "svc/web", {"spec": {"selector": dict.fromkeys(HASH)}})
    site.sync()
    assert selector(site) == {"app": "shop"}


def test_what_a_person_does_to_an_atomic_map_is_undone_and_the_controllers_key_stays(site):
    site.deploy(service())
    as_controller(site, "svc/web", {"spec": {"selector": HASH}})
    site.sync()
    site.kubectl("patch", "svc/web", "-p", json.dumps({"spec": {"selector": {"app": "other", "by": "hand"}}}))
    assert only(site.sync()).drift
    assert selector(site) == {"app": "web"} | HASH


def test_a_controller_that_changes_gits_part_causes_drift(site):
    site.deploy(service())
    as_controller(site, "svc/web", {"spec": {"selector": {"app": "other"} | HASH}})
    assert only(site.sync()).drift
    assert selector(site) == {"app": "web"}


def test_an_item_added_to_an_atomic_list_stays_while_git_changes_and_drops_its_own(site):
    site.deploy(account("one", "two"))
    as_controller(site, "sa/web", [{"op": "add", "path": "/imagePullSecrets/-", "value": {"name": "theirs"}}])
    site.assert_settled()
    site.deploy(account("two", "three"))
    assert pull_secrets(site) == ["two", "three", "theirs"]
    site.deploy({name: value for name, value in account().items() if name != "imagePullSecrets"})
    assert pull_secrets(site) == ["theirs"]
    site.assert_settled()


def test_on_adoption_a_controllers_addition_stays_and_the_deploying_tools_goes(site):
    site.by_hand("create --field-manager some-tool", service(), deployment(replicas=0, container={"args": ["a", "b"]}))
    as_controller(site, "svc/web", {"spec": {"selector": HASH}})
    site.deploy(service(), deployment(replicas=0, container={"args": ["a"]}))
    assert selector(site) == {"app": "web"} | HASH
    assert site.get("deploy/web")["spec"]["template"]["spec"]["containers"][0]["args"] == ["a"]
    site.assert_settled()


def take_over(site):
    """Do what Flagger does to the Deployment and Service `web`."""
    site.by_hand("create --field-manager flagger", deployment("web-primary", replicas=1))
    as_controller(site, "svc/web", {"spec": {"selector": {"app": "web-primary"}}}, "flagger")
    as_controller(site, "deploy/web", {"spec": {"replicas": 0}}, "flagger")


def test_what_a_canary_controller_took_over_is_its_own_for_as_long_as_its_copy_exists(site):
    site.deploy(deployment(replicas=2), service())
    take_over(site)
    site.assert_settled()
    outcome = site.deploy(deployment(image="web:2", replicas=2), service(sessionAffinity="ClientIP"))
    assert "replicas kept at 0" in said(outcome.kept) and "selector kept" in said(outcome.kept)
    assert (selector(site), site.image()) == ({"app": "web-primary"}, "web:2")
    assert site.get("deploy/web")["spec"]["replicas"] == 0
    site.assert_settled()
    site.kubectl("delete", "deploy/web-primary")
    assert site.sync().result == "synced"
    assert (selector(site), site.ready("app=web")) == ({"app": "web"}, 2)


def test_what_a_webhook_changes_only_at_creation_is_no_change_for_as_long_as_it_would_again(site):
    def mirrored(request):
        image = {"op": "replace", "path": "/spec/template/spec/containers/0/image", "value": "mirror/web:1"}
        return [image]

    with webhook(site, mirrored, "deployments", operations=["CREATE"], kind="Mutating") as configuration:
        site.by_hand("apply", configuration)
        eventually(lambda: "mirror/" in site.by_hand("create --dry-run=server -o json", deployment(replicas=0)))
        site.deploy(deployment(replicas=0))
        site.assert_settled()
        site.kubectl("rollout", "restart", "deploy/web")
        site.assert_settled()
        configuration["webhooks"][0]["timeoutSeconds"] = 20
        site.by_hand("apply", configuration)
        site.assert_settled()
        site.sync()
        assert site.image() == "mirror/web:1"
    change = eventually(lambda: site.plan().changes)[0]
    assert [found.new for found in change.diff] == ["web:1"]


def test_a_write_of_ours_that_the_inventory_lacks_is_not_taken_for_a_webhooks_work(site):
    site.deploy(config(at="0"))
    labelled = config(at="1")
    labelled["metadata"]["labels"] = {"reconciler/app": site.name}
    site.by_hand("apply --server-side --field-manager reconciler", labelled)
    assert only(site.sync()).drift
    assert site.get("cm/settings")["data"] == {"at": "0"}


def test_what_a_webhook_changed_in_a_job_or_a_pod_does_not_recreate_it(site):
    def mutated(request):
        spec = "/spec" if request["kind"]["kind"] == "Pod" else "/spec/template/spec"
        image = {"op": "replace", "path": f"{spec}/containers/0/image", "value": "mirror/web:1"}
        return [image, {"op": "add", "path": f"{spec}/nodeSelector", "value": LINUX | {"kubernetes.io/hostname": "n1"}}]

    manifests = [job(), pod(nodeSelector=LINUX)]
    with webhook(site, mutated, "jobs", "pods", operations=["CREATE"], kind="Mutating") as configuration:
        site.by_hand("apply", configuration)
        eventually(lambda: "mirror/" in site.by_hand("create --dry-run=server -o json", job()))
        site.deploy(*manifests)
        site.assert_settled()
        outcome = site.deploy(*(one | {"metadata": meta(one["metadata"]["name"], {"a": "b"})} for one in manifests))
        assert [(change.action, change.pods_replaced) for change in outcome.changes] == [("update", 0)] * 2


def test_gits_own_change_of_a_selector_is_no_canary(site):
    for colour in ("blue", "green"):
        site.by_hand(
            "create --field-manager some-controller", deployment(colour, replicas=0, select={"app": colour} | HASH)
        )
    site.deploy(service(select={"app": "blue"}))
    as_controller(site, "svc/web", {"spec": {"selector": HASH}})
    site.deploy(service(select={"app": "green"}))
    assert selector(site) == {"app": "green"} | HASH


def test_a_workload_that_a_canary_controller_left_at_0_starts_again_beside_its_autoscaler(site):
    site.deploy(deployment(replicas=None), service(), hpa(least=2))
    take_over(site)
    site.assert_settled()
    site.kubectl("delete", "deploy/web-primary")
    assert site.sync().result == "synced"
    assert (selector(site), site.ready("app=web")) == ({"app": "web"}, 2)
    site.assert_settled()


def test_what_git_drops_from_a_shared_list_goes_when_the_earlier_commit_cannot_be_read(site, monkeypatch):
    monkeypatch.setattr("reconciler.api.targets._applied", lambda *_: list)
    site.deploy(account("one", "two"))
    as_controller(site, "sa/web", [{"op": "add", "path": "/imagePullSecrets/-", "value": {"name": "theirs"}}])
    site.deploy(account("two"))
    assert pull_secrets(site) == ["two", "theirs"]
