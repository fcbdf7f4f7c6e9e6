"""`reconciler status`, with no daemon."""

import json
import shlex
import shutil
import subprocess

import pytest

from reconciler.cluster.resources import LEASES, PODS
from reconciler.model.objects import Key
from tests.harness import PROGRAM, eventually
from tests.manifests import claim, config, deployment, hpa


@pytest.fixture
def site(site):
    site.state_namespace = site.namespace
    return site


def status(site, *arguments, folder=None):
    cluster = ["--kubeconfig", str(site.kubeconfig), "--state-namespace", site.state_namespace]
    done = subprocess.run(
        [PROGRAM, "status", *cluster, *arguments], cwd=folder or site.folder, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def found(site, **options):
    (app,) = json.loads(status(site, "-o", "json", **options))["apps"]
    return app, {finding["kind"]: finding for finding in app["findings"]}


def test_crashing_pods_are_named_with_their_reason_and_the_command_that_it_gives_mends_them(site):
    site.deploy(deployment(replicas=2))
    site.commit(deployment(image="web:2", replicas=2), message="Release 2")
    site.commit(files={"README.md": "Notes"}, message="Write notes")
    site.sync()
    eventually(lambda: len(site.pods()) == 2)
    pods = site.crash()
    eventually(lambda: "readyReplicas" not in site.get("deploy/web")["status"])
    row, cause = status(site).splitlines()[1:3]
    assert row.split()[2:4] == ["unhealthy", "deployed"] and "Release 2  Test" in row
    assert f"0/2 available; pod {pods[0]} is in CrashLoopBackOff" in cause
    assert f"kubectl -n {site.namespace} logs {pods[0]} -c main --previous" in status(site, "--app", site.name)
    assert "unhealthy: 0/2 available" in str(site.sync().warnings[0])
    command = shlex.split(found(site)[1]["unhealthy"]["steps"][1]["text"])
    assert subprocess.run([PROGRAM, *command[1:], "--kubeconfig", site.kubeconfig], capture_output=True).returncode == 0
    app, findings = found(site)
    assert (site.image(), app["health"], list(findings)) == ("web:1", "healthy", ["rolled back"])
    assert "Release 2" in findings["rolled back"]["causes"][0]


def test_a_paused_workload_is_unhealthy_when_its_pods_are(site):
    site.deploy(deployment(replicas=1))
    site.kubectl("rollout", "pause", "deploy/web")
    site.crash()
    eventually(lambda: found(site)[0]["health"] == "unhealthy")


def causes(site):
    findings = found(site)[1]
    return dict(cause.split("/", 2)[2].split(": ", 1) for cause in findings.get("unhealthy", {}).get("causes", ()))


def test_a_workload_at_zero_is_down_unless_git_or_whatever_scales_it_wants_that(site):
    marked = deployment("marked", replicas=1)
    marked["metadata"]["annotations"] = {"reconciler/scaled-by": "a schedule"}
    stopped = [deployment(name, replicas=1) for name in ("fixed", "scaled", "patched", "asleep")]
    site.deploy(*stopped, marked, deployment("off", replicas=0), hpa("scaled"))
    site.kubectl("scale", "--replicas=0", "deploy/fixed", "deploy/scaled", "deploy/marked")
    site.kubectl("patch", "deploy/patched", "-p", '{"spec": {"replicas": 0}}')
    site.kubectl("patch", "deploy/asleep", "-p", '{"spec": {"replicas": 0}}', "--field-manager=downscaler")
    assert causes(site).keys() == {"fixed", "scaled", "patched"}


def test_any_object_that_is_gone_is_missing_and_one_that_only_lost_its_label_is_not(site):
    site.deploy(config(), claim(), deployment(replicas=1))
    site.kubectl("delete", "cm/settings")
    site.kubectl("label", "deploy/web", "reconciler/app-")
    site.kubectl("patch", "pvc/data", "-p", '{"metadata": {"finalizers": null}}')
    volume = site.get("pvc/data")["spec"]["volumeName"]
    site.kubectl("delete", f"pv/{volume}", "--wait=false")
    site.kubectl("patch", f"pv/{volume}", "-p", '{"metadata": {"finalizers": null}}')
    eventually(lambda: causes(site) == {"settings": "missing", "data": "its volume is lost"})


def test_a_pod_that_was_evicted_earlier_does_not_hide_the_cause(site):
    site.deploy(deployment(replicas=3))
    first = min(pod.key for pod in site.pods().values())
    site.client.patch(PODS, first, {"status": {"phase": "Failed", "reason": "Evicted"}}, subresource="status")
    eventually(lambda: len(site.pods()) == 3 and len(site.find("Pod")) == 4)
    site.crash()
    eventually(lambda: "CrashLoopBackOff" in causes(site).get("web", ""))


def test_the_sync_that_it_gives_works_in_any_folder_and_a_later_commit_does_not_take_the_blame(site, tmp_path):
    site.commit(files={"prod/web.yaml": [deployment(replicas=1)]})
    assert site.run("sync", "--path", "prod").returncode == 0
    site.commit(files={"prod/web.yaml": [deployment(image="web:missing", replicas=1)]}, message="Bad image")
    site.commit(files={"README.md": "Notes"})
    assert "Bad image" in found(site)[1]["waiting"]["commit"]["subject"]
    site.run("sync", "--path", "prod", "--timeout", "1s")
    site.commit(files={"prod/c.yaml": [config()]}, message="Add settings")
    site.run("sync", "--path", "prod", "--timeout", "1s")
    reverted = found(site)[1]["reverted"]
    assert "Bad image" in reverted["causes"][1]
    site.commit(files={"prod/web.yaml": [deployment(image="web:2", replicas=1)]})
    command = [PROGRAM, *shlex.split(reverted["steps"][0]["text"])[1:], "--kubeconfig", site.kubeconfig]
    assert subprocess.run(command, cwd=tmp_path, capture_output=True).returncode == 0
    assert site.image() == "web:2"


def test_a_damaged_record_is_one_unknown_app_in_the_list(site):
    site.deploy(config())
    site.kubectl("create", "secret", "generic", "reconciler.other", "--from-literal=state=x")
    site.kubectl("label", "secret/reconciler.other", "reconciler/state=other")
    apps = json.loads(status(site, "-o", "json"))["apps"]
    assert {app["name"]: app["health"] for app in apps} == {"other": "unknown", site.name: "healthy"}


def test_a_newer_commit_is_shown_until_it_is_deployed_and_why_even_away_from_the_repository(site, tmp_path):
    site.deploy(config(), claim())
    site.commit(files={"README.md": "Notes"})
    assert found(site)[1] == {}
    site.commit(config(), message="Drop the claim")
    app, findings = found(site)
    assert (app["state"], findings["waiting"]["commit"]["subject"]) == ("not at the newest commit", "Drop the claim")
    assert site.sync().result == "held"
    trailer = found(site)[1]["held"]["steps"][1]["text"]
    site.commit(files={"app.yaml": "kind: ["}, message="Break it")
    site.commit(files={"README.md": "More"}, message="Write more")
    assert site.sync().result == "failed"

    shutil.move(site.folder, tmp_path / "moved")
    app, findings = found(site, folder=tmp_path)
    assert (app["state"], findings["invalid"]["commit"]["subject"], bool(app["unread"])) == ("failed", "Break it", True)
    shutil.move(tmp_path / "moved", site.folder)
    site.commit(config(), message=f"Mend it\n\n{trailer}")
    assert site.sync().result == "synced"
    assert (found(site)[0]["state"], found(site)[1]) == ("deployed", {})


def test_a_reverted_commit_stays_blamed_with_its_cause_whatever_is_pushed_on_top(site):
    site.commit(deployment(replicas=1), message="First")
    site.sync()
    site.commit(deployment(image="web:missing", replicas=1), message="Bad")
    assert site.sync(timeout=1).result == "rolled-back"
    site.commit(files={"README.md": "Notes"})
    app, findings = found(site)
    assert (app["running"]["subject"], list(findings)) == ("First", ["reverted"])
    assert (
        findings["reverted"]["commit"]["subject"] == "Bad" and "ImagePullBackOff" in findings["reverted"]["causes"][0]
    )


def test_a_stuck_deploy_says_when_it_is_reverted_and_one_whose_process_died_is_interrupted(site):
    site.deploy(deployment(replicas=1))
    site.commit(deployment(image="web:missing", replicas=1))
    with site.start("sync", "--timeout", "10m") as sync:
        eventually(lambda: site.record().pending and site.record().pending.stall)
        assert "It will be reverted in 9 minutes" in status(site, "--app", site.name)
        sync.kill()
    lease = Key(*LEASES.group_kind, site.state_namespace, f"reconciler.{site.name}.deploy")
    site.client.patch(LEASES, lease, {"spec": {"renewTime": "2020-01-01T00:00:00.000000Z"}})
    assert found(site)[0]["state"] == "interrupted"


def test_every_app_is_listed_also_when_it_is_new_or_its_cluster_is_down(site, closed_port, tmp_path):
    settings = json.loads(site.kubectl("config", "view", "--raw", "-o", "json"))
    settings["clusters"].append({"name": "down", "cluster": {"server": closed_port}})
    settings["contexts"].append({"name": "down", "context": settings["contexts"][0]["context"] | {"cluster": "down"}})
    site.kubeconfig = tmp_path / "two"
    site.kubeconfig.write_text(json.dumps(settings))
    apps = [{"name": "shop", "path": "shop"}, {"name": "new", "path": "new"}, {"name": "far", "context": "down"}]
    site.write({"new/a.yaml": [config("new")], "far.yaml": [config("far")]})
    site.commit(files={"reconciler.yaml": json.dumps({"apps": apps}), "shop/a.yaml": [config()]}, message="\x1b[2Jhi")
    site.name = "shop"
    site.sync()
    site.run("suspend")
    apps = json.loads(status(site, "-o", "json"))["apps"]
    states = {app["name"]: (app["health"], app["state"]) for app in apps}
    assert states == {
        "far": ("unknown", "unknown"),
        "new": ("unknown", "not deployed yet"),
        "shop": ("healthy", "suspended"),
    }
    text = status(site)
    assert "Suspended by" in text and "\\x1b[2Jhi" in text
