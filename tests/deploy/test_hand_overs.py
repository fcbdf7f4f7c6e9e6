"""From one form of a workload to another, with its Service never short of ready pods."""

import itertools
import signal
import subprocess
from contextlib import contextmanager, nullcontext

import pytest

from reconciler.cluster.client import Query
from reconciler.cluster.resources import LEASES, PODS, REPLICA_SETS, SECRETS, SERVICES
from reconciler.cluster.watch import WatchCache
from reconciler.kube import hand_over, selectors
from reconciler.kube.pods import is_ready
from reconciler.model.names import HAND_OVER_LABEL, HAND_OVER_SOURCE, STATE_LABEL
from tests.harness import eventually, only, said
from tests.killing import killed_after
from tests.manifests import (
    config,
    custom,
    definition,
    deployment,
    hpa,
    in_zones,
    job,
    service,
    stateful_set,
    wave,
    workload,
)

OLD, NEW, WIDER = {"app": "web"}, {"app": "www"}, {"app": "web", "tier": "front"}


@contextmanager
def traffic(site):
    """Fills in the fewest ready pods that the Service ever selected, and the most pods that there ever were.

    Pods and Services are watched apart, so their events are replayed in the order of their versions.
    """
    events, seen = [], {}
    with (
        WatchCache(site.client, Query(PODS, site.namespace), lambda seen: events.append(seen[:2])) as pods,
        WatchCache(site.client, Query(SERVICES, site.namespace), lambda seen: events.append(seen[:2])),
    ):
        start = len(events)
        yield seen
        eventually(
            lambda: {pod.version for pod in site.pods().values()} <= {pod.version for pod in pods.objects().values()}
        )
    state, served, total = {live.key: live for live, _ in events[:start]}, [], []
    for live, gone in sorted(events[start:], key=lambda event: int(event[0].version)):
        state = {key: other for key, other in state.items() if key != live.key} | ({} if gone else {live.key: live})
        selector = next(other for key, other in state.items() if key.kind == "Service").body["spec"]["selector"]
        alive = [
            pod for key, pod in state.items() if key.kind == "Pod" and not pod.deleting and "job" not in pod.labels
        ]
        served.append(sum(is_ready(pod) and selectors.matches(selector, pod.labels) for pod in alive))
        total.append(len(alive))
    seen |= {"fewest": min(served, default=None), "most": max(total, default=None)}


def assert_tidy(site, pods):
    eventually(lambda: len(site.pods()) == site.ready() == pods)
    eventually(lambda: not site.client.find(Query(REPLICA_SETS, site.namespace, HAND_OVER_LABEL)))
    assert all(found.controller and not hand_over.note_of(found) for found in site.pods().values())
    assert site.record().hand_overs == ()
    site.assert_settled()


def test_a_selector_change_stays_within_max_unavailable_and_max_surge(site):
    strategy = {"strategy": {"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 1}}}
    site.deploy(service(), deployment(replicas=4, **strategy))
    with traffic(site) as seen:
        site.deploy(service(), deployment(replicas=4, select=WIDER, image="web:slow", **strategy))
    assert seen["fewest"] >= 3 and seen["most"] <= 5
    assert_tidy(site, 4)


@pytest.mark.parametrize(
    ("kind", "pods", "floor"),
    [
        ("Deployment", 3, 3),
        ("StatefulSet", 3, 2),
        ("DaemonSet", 4, 3),
        ("ReplicaSet", 3, 3),
        ("ReplicationController", 3, 3),
    ],
)
def test_a_common_label_change_never_leaves_the_service_short(site, kind, pods, floor):
    site.deploy(service(), workload(kind))
    with traffic(site) as seen:
        outcome = site.deploy(service(select=NEW), workload(kind, select=NEW))
    assert (only(outcome, kind).pods_replaced, seen["fewest"] >= floor) == (pods, True), seen
    assert_tidy(site, pods)
    assert site.ready("app=www") == pods


def test_a_template_label_that_the_service_follows_keeps_the_old_pods_serving(site):
    def version(number):
        labels = OLD | {"version": number}
        return service(select=labels), deployment(pod_labels=labels)

    site.deploy(*version("1"))
    with traffic(site) as seen:
        site.deploy(*version("2"))
    assert seen["fewest"] == 3
    assert_tidy(site, 3)


def test_a_renamed_workload_is_healthy_before_the_old_one_goes_even_without_waiting(site):
    site.deploy(service(), deployment())
    with traffic(site) as seen:
        site.deploy(service(select=NEW), deployment("www", "web:slow"), wait=False)
        eventually(lambda: len(site.pods()) == 3)
    assert seen["fewest"] == 3


@pytest.mark.parametrize("kind", ["ReplicaSet", "ReplicationController"])
def test_a_kind_that_kubernetes_never_rolls_is_rolled(site, kind):
    site.deploy(service(), workload(kind))
    with traffic(site) as seen:
        site.deploy(service(), workload(kind, image="web:2"))
    assert seen == {"fewest": 3, "most": 4}
    assert_tidy(site, 3)
    assert {pod.body["spec"]["containers"][0]["image"] for pod in site.pods().values()} == {"web:2"}


@pytest.mark.parametrize(
    ("kind", "changes", "pods"), [("ReplicationController", {"replicas": 1}, 1), ("DaemonSet", {"select": WIDER}, 4)]
)
def test_a_new_image_that_comes_with_another_change_leaves_no_old_pod(site, kind, changes, pods):
    site.deploy(workload(kind, replicas=2))
    site.deploy(workload(kind, image="web:2", **changes))
    assert_tidy(site, pods)
    assert {pod.body["spec"]["containers"][0]["image"] for pod in site.pods().values()} == {"web:2"}


@pytest.mark.parametrize("kind", ["Deployment", "ReplicationController"])
def test_a_hand_over_to_a_broken_image_is_reverted_with_the_old_pods_untouched(site, kind):
    site.deploy(service(), workload(kind))
    pods = site.pods().keys()
    site.commit(service(select=NEW), workload(kind, select=NEW, image="web:missing"))
    with traffic(site) as seen:
        outcome = site.sync(timeout=3)
    assert (outcome.result, "ImagePullBackOff" in said(outcome.errors), seen["fewest"]) == ("rolled-back", True, 3)
    eventually(lambda: site.pods().keys() == pods)


def test_a_recreate_strategy_makes_a_selector_change_a_held_outage(site):
    site.deploy(deployment(strategy={"type": "Recreate"}))
    assert only(site.propose(deployment(select=NEW, strategy={"type": "Recreate"}))).rule == "outage"


def test_a_stateful_set_is_recreated_around_its_pods_and_its_claims_grow(site):
    shedding = {"persistentVolumeClaimRetentionPolicy": {"whenDeleted": "Delete"}}
    site.deploy(stateful_set(**shedding))
    site.kubectl("rollout", "restart", "sts/db")
    site.kubectl("rollout", "status", "sts/db")
    pods, claims = site.pods().keys(), site.get("pvc/data-db-1")["metadata"]["uid"]
    assert (
        only(site.deploy(stateful_set(size="2Gi", **shedding))).effect
        == "recreated, pods kept, expands 2 claims to 2Gi"
    )
    grown = site.get("pvc/data-db-1")
    assert (grown["metadata"]["uid"], grown["spec"]["resources"]["requests"]["storage"]) == (claims, "2Gi")
    assert_tidy(site, 2)
    assert site.pods().keys() == pods


def test_the_plan_says_when_claims_cannot_grow(site):
    site.deploy(stateful_set(storage_class="slow"))
    assert "will not grow to 2Gi" in said(only(site.deploy(stateful_set(storage_class="slow", size="2Gi"))).reasons)


def test_an_added_claim_template_replaces_pods_in_turn(site):
    site.deploy(service("db"), stateful_set(replicas=3))
    with traffic(site) as seen:
        change = only(site.deploy(service("db"), stateful_set(replicas=3, claims=("data", "logs"))))
    assert (change.pods_replaced, change.data_loss, seen["fewest"]) == (3, False, 2)
    assert all("logs" in {volume["name"] for volume in pod.body["spec"]["volumes"]} for pod in site.pods().values())


def test_leftovers_from_a_different_source_are_an_error_that_names_them(site):
    key = only(site.deploy(deployment())).key
    marks = {"labels": {HAND_OVER_LABEL: hand_over.label_for(key)}, "annotations": {HAND_OVER_SOURCE: "another-uid"}}
    site.by_hand("create", workload("ReplicaSet", "stray", replicas=0, **marks))
    assert "ReplicaSet/" in said(site.propose(deployment(select=NEW)).errors)


def uids(site, *kinds, labels=""):
    return {live.uid for kind in kinds for live in site.find(kind, labels)}


def forms(scenario, number):
    """The app after `number` changes, and how many pods must serve throughout."""
    labels = {"app": f"v{number}"}
    return {
        "deploy": lambda: (
            [
                service(),
                job(image=f"m:{number}", annotations=wave(-1)),
                config(f"c{number}"),
                deployment(image=f"web:{number}", replicas=2),
            ],
            2,
        ),
        "Deployment": lambda: (
            [service(select=labels), deployment(select=labels, replicas=1, revisionHistoryLimit=0), hpa()],
            2,
        ),
        "rename": lambda: ([service(select=labels), deployment(f"v{number}", replicas=1), hpa(f"v{number}")], 2),
        "StatefulSet": lambda: (
            [
                service(select=labels),
                stateful_set(select=labels, persistentVolumeClaimRetentionPolicy={"whenDeleted": "Delete"}),
            ],
            1,
        ),
        "ReplicationController": lambda: (
            [service(), workload("ReplicationController", image=f"web:{number}", replicas=2)],
            2,
        ),
    }[scenario]()


def sync_killed_after(site, writes):
    """Returns whether it got to its end first. Its Lease is deleted, so that the next sync need not wait."""
    command = [*killed_after(writes), *site.command("sync", "--no-status-commit")[1:]]
    done = subprocess.run(command, cwd=site.folder, capture_output=True, text=True, timeout=120)
    assert done.returncode in (0, -signal.SIGKILL), done.stdout + done.stderr
    site.client.delete(LEASES, site.client.get(LEASES, "reconciler-system", f"reconciler.{site.name}.deploy"))
    return done.returncode == 0


@pytest.mark.long
@pytest.mark.parametrize("scenario", ["deploy", "Deployment", "rename", "StatefulSet", "ReplicationController"])
def test_a_sync_killed_after_any_write_converges_with_no_orphan_and_no_lost_capacity(site, scenario, request):
    site.deploy(*forms(scenario, 0)[0])
    if scenario in ("Deployment", "rename"):
        site.kubectl("scale", "deploy", "--all", "--replicas=2")
        eventually(lambda: site.ready() == 2)
    claims, every = uids(site, "PersistentVolumeClaim"), request.config.getoption("kill_every")
    for writes in itertools.count(1 + request.config.getoption("seed") % every, every):
        manifests, floor = forms(scenario, writes)
        site.commit(*manifests)
        with traffic(site) as seen:
            finished = sync_killed_after(site, writes)
            outcome = site.sync(timeout=30)
            assert outcome.result == "synced", (writes, outcome)
            assert_tidy(site, 2)
        assert seen["fewest"] >= floor, writes
        assert len(uids(site, *{manifest["kind"] for manifest in manifests}, labels="reconciler/app")) == len(manifests)
        assert uids(site, "PersistentVolumeClaim") == claims
        if finished:
            break
    assert writes > 5


def scaled_forms(scenario, number, group):
    """An app that git gives 1 replica and its autoscaler 2, or none at all, after `number` changes."""
    labels, image = {"app": f"v{number}"}, f"web:{number}"
    if scenario == "plain recreate":
        counted = {"scale": {"specReplicasPath": ".spec.size", "statusReplicasPath": ".status.size"}}
        fixed = {"type": "integer", "x-kubernetes-validations": [{"rule": "self == oldSelf", "message": "immutable"}]}
        crd = definition(group, properties={"size": {"type": "integer"}, "shard": fixed}, subresources=counted)
        return [custom(group, name="web", size=1, shard=number), hpa(kind="Queue", api_version=f"{group}/v1"), crd]
    made = {
        "Deployment": lambda: deployment(select=labels, replicas=1, revisionHistoryLimit=0),
        "StatefulSet": lambda: stateful_set("web", select=labels, replicas=1),
        "StatefulSet at zero": lambda: stateful_set("web", select=labels, replicas=1),
        "claim template": lambda: stateful_set("web", "web:slow", 1, [f"c{n}" for n in range(number + 1)]),
        "DaemonSet": lambda: workload("DaemonSet", select=labels, pod=in_zones("a")),
        "ReplicaSet": lambda: workload("ReplicaSet", select=labels, replicas=1),
        "ReplicationController": lambda: workload("ReplicationController", image=image, replicas=1),
    }[scenario]()
    scalers = [] if scenario == "DaemonSet" else [hpa(kind=made["kind"], api_version=made["apiVersion"])]
    return [made, *scalers, service(select=made["spec"]["template"]["metadata"]["labels"])]


def delete_state(site):
    for secret in site.client.find(Query(SECRETS, site.state_namespace, STATE_LABEL)):
        if secret.key.name.split(".")[:2] == ["reconciler", site.name]:
            site.client.delete(SECRETS, secret)
    assert not site.record().applied


def scaled(site, scenario):
    """Deploys the scenario's first form, and returns functions that give a later one and finish its deploy."""
    group, count = f"{site.name}.example.com", 0 if scenario.endswith("at zero") else 2
    first = scaled_forms(scenario, 0, group)
    site.deploy(*first)
    name = f"queues.{group}/web" if scenario == "plain recreate" else f"{first[0]['kind']}/web"
    if scenario != "DaemonSet":
        site.kubectl("scale", name, f"--replicas={count}")
    pods = 0 if scenario == "plain recreate" else count
    eventually(lambda: len(site.pods()) == site.ready() == pods)

    def assert_finished(manifests):
        outcome = site.sync(timeout=30, approve=[f"Queue/{site.namespace}/web"] if "plain" in scenario else [])
        assert outcome.result == "synced", outcome
        spec = site.get(name)["spec"]
        assert spec.get("replicas", spec.get("size", count)) == count
        assert_tidy(site, pods)
        assert not any(map(hand_over.note_of, site.find("hpa")))
        wanted = manifests[0]["spec"]
        for pod in site.pods().values():
            mounted = {volume["name"] for volume in pod.body["spec"].get("volumes", ())}
            assert pod.body["spec"]["containers"][0]["image"] == wanted["template"]["spec"]["containers"][0]["image"]
            assert mounted >= {one["metadata"]["name"] for one in wanted.get("volumeClaimTemplates", ())}

    return lambda number: scaled_forms(scenario, number, group), assert_finished


SCALED = {"Deployment": 2, "StatefulSet": 1, "claim template": 1, "DaemonSet": 1, "ReplicaSet": 2}
SCALED |= {"ReplicationController": 2, "StatefulSet at zero": None, "plain recreate": None}
"""How many pods must serve throughout."""
TURNING_POINTS = {"ReplicationController": "PATCH /replicationcontrollers/"}
TURNING_POINTS |= dict.fromkeys(["claim template", "ReplicaSet"], "POST /eviction")


@pytest.mark.parametrize("scenario", SCALED)
def test_a_sync_killed_with_its_state_deleted_keeps_the_count_and_leaves_no_old_pod(site, scenario, request):
    """With `--kill-every 1` it dies after each write. Otherwise only after its delete, or its turning point."""
    form, assert_finished = scaled(site, scenario)
    approval = f"Change\n\nReconciler-Approve: {site.name} recreate Queue/{site.namespace}/web"
    at_each = request.config.getoption("kill_every") == 1
    for number, writes in enumerate(itertools.count(1) if at_each else [TURNING_POINTS.get(scenario, "DELETE /")], 1):
        site.commit(*form(number), message=approval)
        with traffic(site) if SCALED[scenario] else nullcontext() as seen:
            finished = sync_killed_after(site, writes)
            delete_state(site)
            assert_finished(form(number))
        assert seen is None or seen["fewest"] >= SCALED[scenario], writes
        if finished:
            break
    assert number > 5 if at_each else not finished


def test_a_workload_that_leaves_git_in_mid_recreate_leaves_no_note_for_a_namesake(site):
    form, _ = scaled(site, "plain recreate")
    site.commit(*form(1), message=f"Change\n\nReconciler-Approve: {site.name} recreate Queue/{site.namespace}/web")
    assert not sync_killed_after(site, "DELETE /")
    assert any(map(hand_over.note_of, site.find("hpa")))
    site.deploy(*form(1)[1:])
    site.deploy(*form(2))
    assert site.get(f"queues.{site.name}.example.com/web")["spec"]["size"] == 1


def test_a_conflict_on_an_old_replica_set_stops_the_hand_over_rather_than_orphan_it(site, proxy):
    site.deploy(deployment())
    site.commit(deployment(select=NEW))
    proxy.fault = lambda request: 409 if request.method == "PATCH" and "/replicasets/" in request.path else None
    with site.project(proxy.kubeconfig) as project:
        assert project.sync(status_commit=False)[0].result == "failed"
    assert site.sync().result == "synced"
    assert_tidy(site, 3)


def test_a_conflict_does_not_make_an_invalid_manifest_pass_for_a_recreate(site, proxy):
    site.deploy(deployment())
    site.commit(deployment(select=NEW, minReadySeconds=-1))
    proxy.fault = lambda request: 409 if request.method == "POST" else None
    with site.project(proxy.kubeconfig) as project:
        (plan,) = project.plan()
    assert (plan.result, plan.changes) == ("failed", ())


@pytest.mark.parametrize("then", [{"select": {"app": "third"}}, {"select": NEW, "image": "web:2"}, {"select": OLD}])
def test_the_pods_that_serve_after_a_cut_off_switch_are_not_the_first_to_go_in_the_next_deploy(site, then):
    site.deploy(service(), deployment())
    site.commit(service(select=NEW), deployment(select=NEW))
    assert not sync_killed_after(site, "PATCH /services/")
    assert (site.get("svc/web")["spec"]["selector"], len(site.pods())) == (NEW, 6)
    with traffic(site) as seen:
        site.deploy(service(select=then["select"]), deployment(**then))
    assert seen["fewest"] == 3
    assert_tidy(site, 3)
