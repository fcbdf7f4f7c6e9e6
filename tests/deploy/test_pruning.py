import pytest

from tests.harness import eventually, only, said
from tests.manifests import (
    claim,
    config,
    custom,
    definition,
    deployment,
    inside,
    job,
    meta,
    namespace_named,
    secret,
    service,
    stateful_set,
    workload,
)


def names(site, kind="cm"):
    return {live.key.name for live in site.find(kind)} - {"kube-root-ca.crt"}


def test_a_label_alone_or_a_namesake_is_not_ours_to_delete(site):
    site.deploy(config("keep"), config("swapped"), config("mine"))
    labelled = {"labels": {"reconciler/app": site.name}}
    site.kubectl("delete", "cm/swapped")
    site.by_hand("create", *(config(name) | {"metadata": {"name": name, **labelled}} for name in ("copy", "swapped")))
    assert only(site.deploy(config("keep"))).key.name == "mine"
    assert names(site) == {"keep", "copy", "swapped"}


@pytest.mark.parametrize(
    "annotations",
    [
        {"reconciler/prune": "false"},
        {"argocd.argoproj.io/sync-options": "Validate=false, Prune=false"},
        {"kustomize.toolkit.fluxcd.io/prune": "disabled"},
        {"helm.sh/resource-policy": "keep"},
    ],
)
def test_an_annotation_opts_an_object_out(site, annotations):
    site.deploy(config(), config("kept", annotations))
    assert "left running" in said(site.deploy(config()).warnings)
    assert (names(site), site.plan().warnings) == ({"settings", "kept"}, ())


def test_another_api_version_of_the_same_object_is_not_a_deletion(site):
    spec = {"scaleTargetRef": {"kind": "Deployment", "name": "web", "apiVersion": "apps/v1"}, "maxReplicas": 3}
    scaler = {"kind": "HorizontalPodAutoscaler", "metadata": meta("web"), "spec": spec}
    site.deploy(scaler | {"apiVersion": "autoscaling/v1"})
    assert site.deploy(scaler | {"apiVersion": "autoscaling/v2"}).changes == ()


def test_a_hashed_config_map_stays_until_the_old_pods_are_gone(site):
    def web(name, **options):
        return config(name), deployment(
            container={"envFrom": [{"configMapRef": {"name": name}}]}, replicas=1, **options
        )

    site.deploy(*web("a"))
    assert "still used by" in said(site.deploy(*web("b", paused=True)).warnings)
    assert names(site) == {"a", "b"}
    site.deploy(*web("b"))
    assert names(site) == {"b"}


def test_deleting_a_job_or_a_replication_controller_takes_its_pods(site):
    site.deploy(config(), job(image="m:forever"), workload("ReplicationController"), wait=False)
    eventually(lambda: site.ready() == 4)
    outcome = site.deploy(config(), approve=[f"Job/{site.namespace}/migrate"])
    assert sum(change.pods_replaced for change in outcome.changes) == 4
    eventually(lambda: not site.pods())


def test_a_source_with_no_objects_is_held(site):
    site.deploy(config())
    site.commit(files={"app.yaml": "# nothing\n"})
    assert (only(site.sync()).rule, names(site)) == ("mass-deletion", {"settings"})


def test_a_mass_deletion_stays_held_although_the_commit_grew_the_app(site):
    site.deploy(*(config(f"old-{number}") for number in range(6)))
    site.commit(*(config(f"new-{number}") for number in range(6)))
    assert [site.sync().result for _ in range(2)] == ["held", "held"]
    site.sync(approve=[f"ConfigMap/{site.namespace}/old-0"])
    assert (site.sync().result, len(names(site))) == ("held", 11)


def test_a_file_that_cannot_be_read_prunes_nothing(site):
    site.deploy(config("a"), files={"b.yaml": [config("b")]})
    site.commit(files={"b.yaml": "kind: [unclosed"})
    outcome = site.sync()
    assert (outcome.result, outcome.changes, names(site)) == ("failed", (), {"a", "b"})


def test_a_namespace_is_held_only_while_it_has_other_contents(site):
    other = f"{site.namespace}-other"
    contents = [inside(other, service()), inside(other, deployment(replicas=1))]
    site.deploy(config(), namespace_named(other), *contents)
    site.commit(config(), *contents)
    assert "git still lists" in said(site.sync(approve=[f"Namespace/{other}"]).errors)
    site.kubectl("-n", other, "create", "secret", "generic", "precious")
    change = only(site.propose(config()), "Namespace")
    assert (change.held, "Secret" in said(change.reasons)) == (True, True)
    site.kubectl("-n", other, "delete", "secret", "precious")
    assert site.sync().result == "synced"
    assert (site.get(f"ns/{other}") or {"status": {"phase": "Terminating"}})["status"]["phase"] == "Terminating"


def test_the_state_namespace_is_never_pruned(site):
    with site.project(state_namespace=(home := f"{site.namespace}-state")) as project:
        site.commit(config(), namespace_named(home))
        assert project.sync()[0].result == "synced"
        site.commit(config())
        assert project.sync()[0].changes == ()
    assert site.get(f"ns/{home}")["status"]["phase"] == "Active"


def test_a_crd_with_instances_and_its_custom_resources_are_held(site):
    group = f"{site.name}.example.com"
    guarded = custom(group, name="guarded")
    guarded["metadata"]["finalizers"] = ["example.com/clean-up"]
    site.deploy(
        config(),
        config("b"),
        config("c"),
        definition(group),
        custom(group, name="plain"),
        custom(group, name="owner"),
        guarded,
    )
    owned = claim()
    uid = site.get(f"queues.{group}/owner")["metadata"]["uid"]
    owned["metadata"]["ownerReferences"] = [{"apiVersion": f"{group}/v1", "kind": "Queue", "name": "owner", "uid": uid}]
    site.by_hand("create", owned)
    site.commit(config(), config("b"), config("c"))
    rules = {change.key.name: change.rule for change in site.sync().changes}
    assert rules == {
        "plain": "custom-delete",
        "owner": "data-loss",
        "guarded": "custom-delete",
        f"queues.{group}": "data-loss",
    }
    assert names(site, f"queues.{group}") == {"plain", "owner", "guarded"}
    site.kubectl("patch", f"queues.{group}/guarded", "--type=merge", "-p", '{"metadata": {"finalizers": null}}')


@pytest.mark.parametrize(("policy", "held"), [("Retain", False), ("Delete", True)])
def test_deleting_a_stateful_set_is_held_only_if_it_takes_its_claims(site, policy, held):
    site.deploy(config(), stateful_set(persistentVolumeClaimRetentionPolicy={"whenDeleted": policy}))
    site.commit(config())
    assert only(site.sync()).held == held
    assert names(site, "pvc") == {"data-db-0", "data-db-1"}


def test_without_its_record_an_app_prunes_nothing_and_recovers(site):
    site.deploy(config("a"), config("b"))
    site.kubectl("-n", "reconciler-system", "delete", f"secret/reconciler.{site.name}")
    assert site.deploy(config("a")).changes == ()
    assert (site.deploy(config("a"), config("c")).result, names(site)) == ("synced", {"a", "b", "c"})


def test_a_delete_that_is_refused_after_the_health_wait_is_an_error_and_is_tried_again(site, proxy):
    site.deploy(config(k="1"), config("old"), service())
    site.commit(config(k="2"))

    def refuse(request):
        applied = any(r.method == "PATCH" and "/configmaps/" in r.path and not r.dry_run for r in proxy.requests)
        return 403 if applied and request.method == "DELETE" and "/configmaps/" in request.path else None

    proxy.fault = refuse
    with site.project(proxy.kubeconfig) as project:
        (outcome,) = project.sync(status_commit=False)
    assert (outcome.result, [error.key.name for error in outcome.errors]) == ("failed", ["old"])
    assert site.get("cm/old") and not site.get("svc/web")
    assert site.sync().result == "synced" and not site.get("cm/old")


def reading(name, **options):
    return deployment(container={"envFrom": [{"configMapRef": {"name": name}}]}, **options)


def test_a_config_map_stays_while_a_workload_with_no_pod_could_start_one(site):
    site.deploy(config(), config("a"))
    site.by_hand("create", reading("a", replicas=0))
    outcome = site.deploy(config())
    assert (outcome.unfinished, names(site)) == (True, {"settings", "a"})
    assert f"still used by Deployment/{site.namespace}/web" in said(outcome.warnings)
    site.kubectl("delete", "deploy/web")
    eventually(lambda: not site.find("rs"))
    assert (site.sync().unfinished, names(site)) == (False, {"settings"})


@pytest.mark.parametrize("pruned", [True, False])
def test_a_rollout_undo_is_kept_only_if_its_config_map_is_there(site, pruned):
    site.deploy(config("a"), reading("a", replicas=1))
    assert not site.deploy(*([] if pruned else [config("a")]), config("b"), reading("b", replicas=1)).unfinished
    site.kubectl("rollout", "undo", "deploy/web")
    outcome = site.sync()
    (source,) = site.get("deploy/web")["spec"]["template"]["spec"]["containers"][0]["envFrom"]
    assert (outcome.result, source["configMapRef"]["name"]) == ("synced", "b" if pruned else "a")
    assert ("reconciler rollback" in said(outcome.warnings)) == pruned


def test_a_pull_secret_stays_while_a_workload_would_get_it_from_its_account(site):
    pulls = {"imagePullSecrets": [{"name": "credentials"}]}
    account = {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "puller"}} | pulls
    site.deploy(config(), secret(a="1"))
    site.by_hand("create", account, deployment(replicas=0, pod={"serviceAccountName": "puller"}))
    site.commit(config())
    assert "still used by Deployment" in said(site.sync().warnings)
    site.kubectl("delete", "deploy/web")
    assert (only(site.sync()).action, site.get("secret/credentials")) == ("delete", None)


def test_what_git_dropped_while_the_state_was_lost_is_named_and_left_running(site):
    site.state_namespace = site.namespace
    site.deploy(config(), config("old"), service(), secret())
    site.kubectl("delete", "secrets", "-l", f"reconciler/state={site.name}")
    site.commit(config(), secret())
    for outcome in (site.plan(), site.sync()):
        assert [one.key.name for one in outcome.warnings if "state was lost" in one.message] == ["old", "web"]
    assert site.get("cm/old") and site.get("svc/web")
