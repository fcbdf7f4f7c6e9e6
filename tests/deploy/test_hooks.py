"""Hooks on a cluster: when they run, in what order, and what is left of them afterwards."""

import json
import subprocess

import pytest
from msgspec.structs import replace

from reconciler.cluster.client import Query
from reconciler.cluster.reader import Reader
from reconciler.cluster.resources import PODS
from reconciler.cluster.state import Store
from reconciler.model.app_state import state_of
from reconciler.model.hook_progress import HookProgress
from reconciler.report.json import app_json, read_app, to_json
from reconciler.report.markdown import to_markdown
from reconciler.report.text import to_text
from tests.harness import eventually, only, said
from tests.jobs import jobs_run
from tests.manifests import claim, config, custom, definition, deployment, job, meta, pod, secret

BEFORE, AFTER = {"reconciler/hook": "before"}, {"reconciler/hook": "after"}


def helm(events, weight=0, delete="before-hook-creation"):
    return {"helm.sh/hook": events, "helm.sh/hook-weight": str(weight), "helm.sh/hook-delete-policy": delete}


def argo(events, delete="BeforeHookCreation"):
    return {"argocd.argoproj.io/hook": events, "argocd.argoproj.io/hook-delete-policy": delete}


def annotated(manifest, annotations):
    return manifest | {"metadata": manifest["metadata"] | {"annotations": annotations}}


def account(name, annotations):
    return {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": meta(name, None, annotations)}


def chart(*manifests, version=1):
    return {"Chart.yaml": f"{{apiVersion: v2, name: c, version: {version}.0.0}}", "templates/all.yaml": manifests}


def web(image="web:1", **options):
    return deployment(image=image, replicas=1, **options)


@pytest.fixture
def ran(site):
    with jobs_run(site) as since:
        yield since


def finish(site, labels):
    """End a pod that would run for ever, once it is ready."""
    eventually(lambda: site.ready(labels))
    (running,) = site.pods(labels).values()
    site.kubectl("patch", "pod", running.key.name, "--subresource=status", "-p", '{"status": {"phase": "Succeeded"}}')


def kill_sync_once_ready(site, labels):
    with site.start("sync") as sync:
        eventually(lambda: site.ready(labels))
        sync.kill()
    site.shorten_leases(sync)


@pytest.mark.long
def test_a_chart_runs_the_jobs_that_helm_runs_and_leaves_what_helm_leaves(site, programs, ran):
    both = "before-hook-creation,hook-succeeded"
    every = "pre-install,pre-upgrade,post-install,post-upgrade"
    hooks = [
        account("admission", helm(every, -5, both)),
        job("b-second", annotations=helm("pre-install,pre-upgrade", 1, both)),
        job("a-second", annotations=helm("pre-install,pre-upgrade", 1)),
        job("z-first", annotations=helm(every, -1, both)),
        job("seed", annotations=helm("post-install", 0, "hook-succeeded")),
        job("backup", annotations=helm("pre-upgrade")),
        annotated(secret(k="v"), helm("pre-install")),
    ]

    def left():
        found = (live for kind in ("job", "sa", "secret") for live in site.find(kind))
        return sorted(str(one.key) for one in found if not one.key.name.startswith(("mark-", "sh.helm", "default")))

    def history(deploy):
        for version in (1, 2):
            site.commit(files=chart(config(), *hooks, version=version))
            deploy()
            yield ran(), left()

    def with_helm():
        command = ["helm", "upgrade", "--install", site.name, site.folder, "-n", site.namespace]
        subprocess.run([*command, "--kubeconfig", site.kubeconfig], check=True, capture_output=True)

    def with_us():
        planned = json.loads(to_json([site.plan()]))["apps"][0]["hooks"]
        plans.append([run["name"] for run in planned])
        assert site.sync().result == "synced"
        site.assert_settled()

    plans, expected = [], list(history(with_helm))
    site.kubectl("delete", "job/a-second", "job/backup", "secret/credentials", "cm/settings")
    site.kubectl("delete", "secrets", "--selector=owner=helm")
    assert list(history(with_us)) == expected
    assert plans == [jobs for jobs, _ in expected]
    assert plans[1] == ["z-first", "backup", "a-second", "b-second", "z-first"]


def test_a_failed_install_goes_on_without_repeating_what_runs_once(site, programs, ran):
    def hooks(image):
        yield account("runner", helm("pre-install", -1, "hook-succeeded"))
        yield job("once", annotations=helm("pre-install"))
        yield job("each", annotations=helm("pre-install,pre-upgrade", 1))
        yield job("last", image, annotations=helm("pre-install", 2, "hook-failed"))

    site.commit(files=chart(config(), *hooks("m:crash")))
    failed = site.sync()
    assert (failed.result, "exit code 1" in said(failed.errors)) == ("failed", True), failed
    assert (site.get("job/last"), site.get("sa/runner"), site.get("cm/settings")) == (None, None, None)
    assert (site.sync().result, site.record().last_good) == ("failed", "")
    assert "ServiceAccount" in said(change.key for change in site.deploy(files=chart(config(), *hooks("m:1"))).changes)
    assert ran() == ["once", "each", "last", "each", "last", "each", "last"]


def test_a_hook_that_the_chart_drops_stays_and_one_that_holds_data_outlives_its_policy(site, programs):
    password, scratch = annotated(secret(k="v"), helm("pre-install")), helm("pre-install", 0, "hook-succeeded")
    installed = site.deploy(files=chart(config(), password, annotated(claim(), scratch)))
    assert "it holds data" in said(installed.warnings)
    assert site.deploy(files=chart(config(), version=2)).changes == ()
    assert site.get("secret/credentials") and "deletionTimestamp" not in site.get("pvc/data")["metadata"]


def test_crds_come_before_the_hooks_that_use_them_and_the_first_of_two_wins(site, programs):
    group = f"{site.name}.example.com"
    files = chart(annotated(custom(group), helm("pre-install"))) | {
        "crds/queue.yaml": [annotated(definition(group), {"from": "parent"})],
        "charts/sub/Chart.yaml": "{apiVersion: v2, name: sub, version: 1.0.0}",
        "charts/sub/crds/queue.yaml": [annotated(definition(group), {"from": "child"})],
    }
    site.deploy(files=files)
    assert site.kubectl("get", f"crd/queues.{group}", "-o", "jsonpath={.metadata.annotations.from}") == "parent"
    assert "jobs" in site.kubectl("get", f"queues.{group}")


def test_an_install_that_is_healthy_only_after_its_hook_goes_through(site, programs):
    waiting = web(container={"envFrom": [{"secretRef": {"name": "credentials"}}]})
    site.deploy(files=chart(waiting, annotated(secret(k="v"), helm("post-install"))), timeout=6)
    assert site.ready() == 1


def test_an_install_that_its_hook_does_not_mend_fails(site, programs, ran):
    site.commit(files=chart(web("web:missing"), job(annotations=helm("post-install"))))
    assert ("Deployment" in said(site.sync(timeout=4).errors), ran()) == (True, ["migrate"])


def test_a_failed_smoke_test_reverts_and_runs_again_only_for_what_it_failed(site, ran):
    good = site.deploy(web(), job("smoke", annotations=AFTER), soak=1).revision
    site.commit(web("web:2"), job("smoke", "m:crash", annotations=AFTER))
    assert (site.sync().result, site.image(), ran()) == ("rolled-back", "web:1", ["smoke", "smoke"])
    record = site.record()
    assert (record.last_good, record.verified, state_of(record)) == (good, True, "reverted")
    assert (site.sync().result, ran()) == ("rolled-back", ["smoke"])
    assert (site.deploy(web(), job("smoke", annotations=AFTER)).changes, ran()) == ((), [])
    assert state_of(site.record()) == "deployed"


def test_hooks_run_for_changes_and_not_for_drift_adoption_or_deletes_that_wait(site, ran):
    hook, user = (
        job(annotations=argo("PreSync", "HookSucceeded")),
        pod(volumes=[{"name": "v", "configMap": {"name": "old"}}]),
    )
    site.by_hand("apply", config(annotations={"argocd.argoproj.io/tracking-id": "shop"}), claim(), config("old"), user)
    site.deploy(config(), claim(), config("old"), hook)
    site.kubectl("delete", "cm/settings")
    assert (only(site.sync()).drift, ran()) == (True, [])
    site.commit(config(), config("old"), hook)
    assert (site.sync().result, ran()) == ("held", [])
    site.deploy(config(k="2"), claim(), config("old"), hook, wait=False)
    assert (ran(), site.get("job/migrate")) == (["migrate"], None)
    hook = job(image="migrate:2", annotations=argo("PreSync", "HookSucceeded"))
    site.deploy(config(k="2"), claim(), config("old"), hook)
    assert ran() == ["migrate"]
    assert (site.deploy(config(k="2"), claim(), hook).unfinished, ran()) == (True, ["migrate"])
    assert (site.sync().unfinished, ran()) == (True, [])


def test_a_deploy_that_is_killed_awaits_its_running_hook_and_runs_only_the_rest(site, ran):
    hooks = job("first", annotations=BEFORE), job("long", "m:forever", annotations=argo("Sync"))
    site.commit(config(), *hooks, job("smoke", annotations=AFTER))
    kill_sync_once_ready(site, "job=long")
    assert ran() == ["first", "long"]
    assert [(change.key.name, change.held) for change in site.plan().changes] == [("long", False), ("smoke", False)]
    with site.start("sync") as sync:
        eventually(lambda: (pending := site.record().pending) and pending.number == 2 and "long" in pending.message)
        finish(site, "job=long")
        sync.communicate()
    assert (sync.returncode, ran(), site.record().verified) == (0, ["smoke"], True)


def test_a_newer_commit_waits_for_a_hook_that_is_still_running(site):
    generated = job("long", "m:forever") | {"metadata": {"generateName": "long-", "annotations": BEFORE}}
    site.commit(config(), generated)
    kill_sync_once_ready(site, "job=long")
    assert only(site.propose(config(k="2"), generated), "Job").rule == "running-job"


def test_generated_hooks_get_a_name_for_each_run_and_are_left_behind(site, ran):
    generated = job() | {"metadata": {"generateName": "migrate-", "annotations": argo("PreSync")}}
    planned = []
    for value in "12":
        planned.append(only(site.propose(config(k=value), generated), "Job").key.name)
        assert site.sync().result == "synced"
        site.assert_settled()
    assert ran() == planned and len(set(planned)) == 2
    site.deploy(config(k="2"))
    assert all(site.get(f"job/{name}") for name in planned)


def test_a_hook_pod_must_succeed_and_not_just_be_ready(site):
    site.commit(config(), annotated(pod(restartPolicy="Never"), BEFORE))
    with site.start("sync", "--soak=0s") as sync:
        eventually(lambda: (pending := site.record().pending) and "not finished" in pending.message)
        assert site.get("cm/settings") is None
        finish(site, "")
        sync.communicate()
    assert (sync.returncode, len(site.client.find(Query(PODS, site.namespace)))) == (0, 1)
    again = only(site.propose(config(k="2"), annotated(pod(restartPolicy="Never"), BEFORE)), "Pod")
    assert (again.held, again.effect) == (False, "runs as a before hook")


def test_going_back_runs_no_hook_and_a_dropped_one_is_pruned(site, ran):
    for value in "12":
        site.deploy(config(k=value), job(annotations=BEFORE))
    assert (site.run("rollback").returncode, site.get("cm/settings")["data"]) == (0, {"k": "1"})
    assert ran() == ["migrate", "migrate"]
    assert only(site.deploy(config(k="1"))).action == "delete"


def test_a_record_that_knows_nothing_of_hooks_runs_none_again(site, ran):
    site.deploy(config(), job(annotations=argo("PostSync")))
    store = Store(Reader(site.client), site.state_namespace, site.name)
    store.save_record(site.client, replace(store.record, hooks=HookProgress()))
    assert (site.sync().changes, ran()) == ((), ["migrate"])


def test_a_bad_hook_stops_the_commit_before_its_first_write(site):
    site.commit(config(), job(annotations=AFTER, backoffLimit=-1))
    assert ("backoffLimit" in said(site.sync().errors), site.get("cm/settings")) == (True, None)


def test_every_report_lists_the_runs_in_order_as_harmless(site):
    hooks = job("smoke", annotations=AFTER), job("twice", annotations=argo("PreSync,PostSync"))
    site.deploy(config(), *hooks)
    plan = site.propose(config(k="2"), *hooks)
    assert {(change.class_, change.drift, change.data_loss) for change in plan.changes} == {("in-place", False, False)}
    assert [change.diff for change in plan.changes if change.runs] == [(), ()]
    assert read_app(app_json(plan, public=False)).changes == plan.changes
    for report in (to_text([plan], color=False), to_markdown([plan]), to_json([plan]).partition('"hooks"')[2]):
        places = [report.index(f"runs as {words} hook") for words in ("a PreSync", "an after", "a PostSync")]
        assert places == sorted(places)


def test_the_scratch_volume_of_a_finished_run_is_no_data(site):
    hook = job(annotations=BEFORE)
    scratch = {"name": "scratch", "ephemeral": {"volumeClaimTemplate": {"spec": claim()["spec"]}}}
    hook["spec"]["template"]["spec"]["volumes"] = [scratch]
    site.deploy(config(), hook)
    again = only(site.propose(config(k="2"), hook), "Job")
    assert (again.held, again.data_loss) == (False, False)


def test_argo_cds_policies_go_by_the_whole_deploy(site):
    hooks = [job(policy.lower(), annotations=argo("PreSync", policy)) for policy in ("HookSucceeded", "HookFailed")]

    def left():
        return sorted(live.key.name for live in site.find("job"))

    site.deploy(config(), *hooks)
    assert left() == ["hookfailed"]
    site.commit(config(), *hooks, job(image="m:crash"))
    assert (site.sync().result, left()) == ("rolled-back", ["hooksucceeded", "migrate"])


def test_pods_that_need_a_hook_or_what_it_may_make_are_not_said_to_lack_it(site, programs):
    def release(needed, *more):
        user = web(container={"envFrom": [{"secretRef": {"name": needed}}]}, strategy={"type": "Recreate"})
        user["spec"]["template"]["metadata"]["annotations"] = {"hooks": str(len(more))}
        return chart(user, annotated(secret(k="v"), helm("pre-install")), *more)

    assert site.deploy(files=release("credentials")).warnings == ()
    for needed, events in (("credentials", "post-upgrade"), ("made", "pre-upgrade")):
        plan = site.propose(files=release(needed, job(annotations=helm(events))))
        assert (plan.result, plan.warnings) == ("planned", ())
    assert site.propose(files=release("made", job(annotations=helm("post-upgrade")))).result == "held"


@pytest.mark.long
def test_the_daemon_reverts_a_failed_upgrade_hook_and_repairs_no_hook(site, programs, remote, start, ran):
    def push(image, version):
        count, every = len(remote.statuses()), "pre-install,pre-upgrade,post-install,post-upgrade"
        runner = account("runner", helm(every))
        hook = job(image=image, annotations=helm(every), ttlSecondsAfterFinished=0)
        commit = remote.push(files=chart(config(k=str(version)), runner, hook, version=version))
        return commit, lambda: len(remote.statuses()) > count

    first, reported = push("m:1", 1)
    daemon = start(remote.url)
    eventually(reported)
    _, reported = push("m:crash", 2)
    daemon.hook()
    eventually(reported)
    assert (state_of(site.record()), site.record().last_good, ran()) == ("reverted", first, ["migrate"] * 3)
    site.kubectl("delete", "sa/runner", "cm/settings")
    assert eventually(lambda: site.get("cm/settings"))["data"] == {"k": "1"}
    assert (site.get("sa/runner"), ran()) == (None, [])
    mended, _ = push("m:2", 3)
    daemon.hook()
    eventually(lambda: site.record().last_good == mended)
    assert ran() == ["migrate"] * 2
