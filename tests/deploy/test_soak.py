"""What becomes of a deploy once it is written: soak, harm, patience, and judging against the health before."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.harness import eventually, only, said
from tests.manifests import config, deployment, in_zones, job, meta, pod, service, stateful_set, wave, workload

STOP_FIRST = {"strategy": {"type": "Recreate"}}


def settings(site, **keys):
    return {"reconciler.yaml": json.dumps({"apps": [{"name": site.name, **keys}]})}


def quota(pods):
    return {"apiVersion": "v1", "kind": "ResourceQuota", "metadata": meta("room"), "spec": {"hard": {"pods": pods}}}


def limit_pods(site, count):
    site.by_hand("apply", quota(count))
    eventually(lambda: site.get("quota/room").get("status", {}).get("hard") == {"pods": str(count)})


@pytest.mark.parametrize("kind", ["Deployment", "StatefulSet", "DaemonSet"])
def test_pods_that_die_in_their_soak_are_reverted_within_the_timeout_and_nothing_is_pruned(site, monkeypatch, kind):
    monkeypatch.setattr("reconciler.deploy.trial.HARM_SECONDS", 0.5)
    options = {"replicas": 1, "pod": in_zones("b")}
    good = site.deploy(workload(kind, **options), config()).revision
    site.commit(workload(kind, image="web:dies", **options))
    outcome = site.sync(soak=600, timeout=600)
    assert (outcome.result, site.record().last_good, site.ready()) == ("rolled-back", good, 1)
    assert all(words in said(outcome.errors) for words in ("only 0 of 1 pods serve", "pod web-", "exit code 1"))
    assert site.get("cm/settings")


def test_harm_ends_a_hand_over_that_is_evicting_pods_in_turn(site, monkeypatch):
    monkeypatch.setattr("reconciler.deploy.trial.HARM_SECONDS", 0.5)
    site.deploy(stateful_set(replicas=1))
    plan = site.propose(stateful_set(image="db:crash", replicas=1, claims=("data", "logs")))
    outcome = site.sync(timeout=600, approve=[str(change.key) for change in plan.changes])
    assert "only 0 pods can serve" in said(outcome.errors)


@pytest.mark.parametrize("job_wave", [0, 1])
def test_pods_that_die_after_their_soak_fail_a_deploy_that_is_still_running(site, monkeypatch, job_wave):
    monkeypatch.setattr("reconciler.deploy.trial.HARM_SECONDS", 0.5)
    site.deploy(deployment(replicas=1))
    site.commit(deployment(image="web:2", replicas=1), job(image="m:forever", annotations=wave(job_wave)))
    with ThreadPoolExecutor() as pool:
        sync = pool.submit(site.sync, soak=0.1)
        eventually(lambda: (pending := site.record().pending) and "1/2 healthy; Job" in pending.message)
        (new,) = eventually(lambda: len(pods := site.pods("app=web")) == 1 and pods.values())
        site.kubectl("set", "image", f"pod/{new.key.name}", "main=web:crash")
        assert sync.result(60).result == "rolled-back"


def test_a_renamed_workload_that_takes_the_traffic_can_do_harm(site, monkeypatch):
    monkeypatch.setattr("reconciler.deploy.trial.HARM_SECONDS", 0.5)
    site.deploy(deployment(replicas=1), service())
    site.commit(deployment("www", "web:dies", replicas=1), service(select={"app": "www"}))
    assert site.sync(soak=600, timeout=30).result == "rolled-back"
    assert site.get("svc/web")["spec"]["selector"] == {"app": "web"}
    assert "only 0 of 1 pods serve" in site.record().history[0].message


def test_a_template_that_a_pause_held_back_is_reverted_when_it_is_let_out(site):
    ran = site.deploy(deployment(replicas=1)).revision
    site.deploy(deployment(image="web:crash", replicas=1, paused=True))
    site.commit(deployment(image="web:crash", replicas=1))
    assert (site.sync(timeout=2).reverted_to, site.image(), site.record().last_good) == (ran, "web:1", ran)


def test_scaling_down_a_workload_that_is_wholly_down_does_not_wait_for_it(site):
    site.deploy(deployment())
    site.kubectl("set", "image", "pods", "--all", "main=web:crash")
    eventually(lambda: "readyReplicas" not in site.get("deploy/web")["status"])
    assert "as before this deploy" in said(site.deploy(deployment(replicas=2)).warnings)


def test_an_apps_own_soak_and_timeout_win_and_a_deploy_that_starts_no_pod_does_not_soak(site):
    site.deploy(deployment(), config(), files=settings(site, soak="0s"), soak=600)
    site.deploy(deployment(replicas=2, minReadySeconds=1), config(k="2"), files=settings(site, soak="10m"))
    site.commit(deployment(replicas=2, image="web:unready"), files=settings(site, timeout="1s"))
    assert "no progress for 1 s" in said(site.sync(timeout=600).errors)


def test_a_soak_longer_than_the_timeout_is_no_stall(site):
    site.commit(deployment(replicas=1), pod())
    with site.start("sync", "--soak", "5s", "--timeout", "3s") as sync:
        eventually(lambda: (pending := site.record().pending) and "soaking" in pending.message)
        assert site.record().last_good == ""
        assert sync.wait(60) == 0


def test_a_deploy_that_did_not_wait_is_not_good_before_its_pods_have_had_their_soak(site):
    good = site.deploy(deployment(replicas=1)).revision
    site.deploy(deployment(replicas=1, image="web:2"), wait=False)
    site.kubectl("rollout", "status", "deploy/web")
    site.deploy(deployment(replicas=1, image="web:3"), wait=False, soak=600)
    assert site.record().last_good == good


def test_an_outage_from_a_missing_image_is_not_left_for_the_timeout(site, monkeypatch):
    monkeypatch.setattr("reconciler.deploy.trial.HARM_SECONDS", 0.5)
    site.deploy(deployment(**STOP_FIRST))
    site.commit(deployment(image="web:missing", **STOP_FIRST))
    assert (site.sync(timeout=600).result, site.ready()) == ("rolled-back", 3)


@pytest.mark.parametrize("deadline", [{}, {"progressDeadlineSeconds": 600}])
def test_min_ready_seconds_is_no_stall(site, deadline):
    site.deploy(deployment(replicas=1, minReadySeconds=5, **deadline), timeout=3)


def test_a_progress_deadline_in_git_replaces_the_timeout(site):
    site.commit(deployment(image="web:unready", progressDeadlineSeconds=1))
    assert "no progress for 1 s" in said(site.sync(timeout=600).errors)


def test_a_progress_deadline_also_ends_the_wait_of_a_service_that_switches(site):
    site.deploy(deployment("blue", replicas=1), service(select={"app": "blue"}))
    green = deployment("green", "web:unready", 1, progressDeadlineSeconds=1)
    site.commit(deployment("blue", replicas=1), green, service(select={"app": "green"}))
    assert "no progress for 1 s: 0/1 new pods ready" in said(site.sync(timeout=600).errors)


def test_a_running_job_outlasts_the_timeout_and_is_not_replaced_until_it_ends(site):
    site.commit(job(image="migrate:forever", activeDeadlineSeconds=6))
    with site.start("sync", "--timeout", "2s") as sync:
        eventually(lambda: site.ready() == 1)
        for replacement in (job(image="migrate:2"), job("another")):
            plan = site.propose(replacement)
            assert ([change.rule for change in plan.changes if change.held], plan.unfinished) == (["running-job"], True)
        assert "DeadlineExceeded" in sync.communicate()[0]
    assert not only(site.propose(job(image="migrate:2"))).held


def test_a_job_whose_pod_cannot_start_is_replaced_at_once(site):
    site.commit(job(image="migrate:missing"))
    assert "ImagePullBackOff" in said(site.sync(timeout=2).errors)
    site.deploy(job())


@pytest.mark.parametrize("refused", [job(annotations=wave(-1)), stateful_set(claims=())])
def test_a_workload_that_cannot_create_its_pod_says_so(site, refused):
    limit_pods(site, 0)
    site.commit(refused)
    assert "exceeded quota" in said(site.sync(timeout=2).errors)


def test_a_scale_up_that_is_short_of_room_keeps_what_serves_and_is_not_green_until_it_has_it(site):
    limit_pods(site, 9)
    site.deploy(deployment(replicas=2))
    larger = site.commit(deployment(replicas=10))
    for _ in range(2):
        outcome = site.sync(timeout=2)
        assert (outcome.result, "9/10 available" in said(outcome.errors), site.ready()) == ("failed", True, 9)
    record = site.record()
    assert (record.last_good, record.verified, record.blocked, len(record.history)) == (larger, False, "", 2)
    limit_pods(site, 10)
    assert (site.sync().result, site.record().verified) == ("synced", True)


@pytest.mark.parametrize(
    ("image", "unavailable", "result", "words"),
    [
        ("web:2", 2, "synced", "as before this deploy"),
        ("web:2", 1, "failed", "as many pods serve as before"),
        ("web:crash", 2, "rolled-back", "CrashLoopBackOff"),
    ],
)
def test_a_daemon_set_is_judged_on_the_nodes_where_it_was_up(site, monkeypatch, image, unavailable, result, words):
    monkeypatch.setattr("reconciler.deploy.trial.HARM_SECONDS", 0.5)

    def agents(image):
        strategy = {"rollingUpdate": {"maxUnavailable": unavailable}}
        return workload("DaemonSet", image=image, updateStrategy=strategy)

    site.deploy(agents("web:1"))
    apart = {"labelSelector": {"matchLabels": {"app": "web"}}, "topologyKey": "kubernetes.io/hostname"}
    affinity = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [apart]}}
    site.by_hand("apply", pod("blocker", nodeName="n4", affinity=affinity))
    site.kubectl("delete", "pod", "--selector=app=web", "--field-selector=spec.nodeName=n4")
    eventually(lambda: len(site.pods("app=web")) == 4 and site.get("ds/web")["status"]["numberReady"] == 3)
    site.commit(agents(image))
    if result == "synced":
        # What was down before must outlast the process that saw it.
        site.sync(wait=False)
    outcome = site.sync(timeout=3)
    assert (outcome.result, words in said([*outcome.errors, *outcome.warnings])) == (result, True), outcome
    assert site.ready("app=web") == 3
