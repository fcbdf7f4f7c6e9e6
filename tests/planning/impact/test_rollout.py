"""What a change does to pods, for the mechanisms that changes.yaml does not sample."""

import pytest

from tests.harness import only, said
from tests.manifests import config, deployment, env, job, pod, stateful_set, workload

ON_DELETE = {"updateStrategy": {"type": "OnDelete"}}


def partitioned(image, partition):
    return stateful_set(image=image, replicas=3, claims=(), updateStrategy={"rollingUpdate": {"partition": partition}})


HISTORIES = {
    "a lower partition": ([partitioned("db:1", 2), partitioned("db:2", 2), partitioned("db:2", 1)], 1, "rolls 1 pod"),
    "a StatefulSet leaves OnDelete": (
        [
            workload("StatefulSet"),
            workload("StatefulSet", image="web:2", **ON_DELETE),
            workload("StatefulSet", image="web:2"),
        ],
        3,
        "rolls 3 pods",
    ),
    "a DaemonSet leaves OnDelete": (
        [
            workload("DaemonSet"),
            workload("DaemonSet", image="web:2", **ON_DELETE),
            workload("DaemonSet", image="web:2"),
        ],
        4,
        "rolls 4 pods",
    ),
    "resumed with the template of its pods": (
        [deployment(), deployment(image="web:2", paused=True), deployment()],
        0,
        "updated, no pods affected",
    ),
    "no replicas": ([deployment(replicas=0), deployment(image="web:2", replicas=0)], 0, "updated, no pods affected"),
    "scaled down meanwhile": (
        [deployment(replicas=4), deployment(image="web:2", replicas=1)],
        1,
        "rolls 1 pod, scales 4 → 1",
    ),
    "a later first ordinal": (
        [stateful_set(claims=()), stateful_set(claims=(), ordinals={"start": 1})],
        1,
        "stops 1 pod",
    ),
    "a ReplicaSet": ([workload("ReplicaSet"), workload("ReplicaSet", image="web:2")], 3, "rolls 3 pods"),
    "a bare pod's image": ([pod(), pod(image="web:2")], 1, "restarts 1 pod in place"),
}


@pytest.mark.parametrize("name", HISTORIES)
def test_the_pods_that_are_replaced_are_counted(cluster, name):
    (*earlier, last), count, effect = HISTORIES[name]
    for manifest in earlier:
        cluster.deploy(manifest)
    change = only(cluster.plan(last))
    assert (change.action, change.pods_replaced, change.effect) == ("update", count, effect)
    assert change.class_ == ("destructive" if count else "in-place")


def test_a_jobs_parallelism_is_scale_only_and_suspending_it_stops_its_pods(cluster):
    def migration(**spec):
        return job(image="m:forever", completions=9, **spec)

    cluster.deploy(migration(parallelism=2), wait=False)
    cluster.await_pods(2)
    assert only(cluster.plan(migration(parallelism=3))).class_ == "scale-only"
    assert only(cluster.plan(migration(parallelism=2, suspend=True))).effect == "suspended, stops 2 pods"


def test_a_bare_pod_is_held_for_anything_but_an_image(cluster):
    cluster.deploy(pod())
    change = only(cluster.plan(pod(hostname="other")))
    assert (change.action, change.rule, change.pods_replaced) == ("recreate", "outage", 1)
    assert [found.path for found in change.diff] == ["spec.hostname"]


def test_pods_that_we_may_not_list_are_estimated_and_a_recreate_around_them_is_held(cluster):
    cluster.deploy(deployment())
    for kind in ("Pod", "ReplicaSet"):
        rolled = only(cluster.plan(deployment(image="web:2"), hidden=[kind]))
        assert (rolled.effect, rolled.held) == ("rolls about 3 pods", False)
        assert only(cluster.plan(deployment(select={"app": "www"}), hidden=[kind])).rule == "unknown"


def test_pods_that_read_a_config_map_through_their_environment_are_named_unless_they_roll(cluster):
    def reader(**more):
        return deployment(replicas=2, container={"envFrom": [{"configMapRef": {"name": "settings"}}], **more})

    cluster.deploy(config(k="1"), reader())
    change = only(cluster.plan(config(k="2"), reader()))
    assert (change.class_, "2 pods through their environment" in said(change.reasons)) == ("in-place", True)
    assert "environment" not in said(only(cluster.plan(config(k="2"), reader(**env(A="1"))), "ConfigMap").reasons)


ALL_AT_ONCE = {"strategy": {"rollingUpdate": {"maxUnavailable": "100%", "maxSurge": 0}}}
ONE_BY_ONE = {"strategy": {"rollingUpdate": {"maxUnavailable": 1, "maxSurge": 0}}}


@pytest.mark.parametrize(
    ("kind", "spec", "before", "after", "category"),
    [
        ("Deployment", ALL_AT_ONCE, 2, 4, "destructive"),
        ("Deployment", ONE_BY_ONE, 1, 2, "rolling"),
        ("StatefulSet", {"podManagementPolicy": "Parallel"}, 1, 2, "rolling"),
        ("StatefulSet", {}, 1, 2, "rolling"),
        ("Deployment", {}, 3, 0, "scale-only"),
    ],
)
def test_a_new_image_with_a_new_count_is_headed_by_what_befalls_the_running_pods(
    cluster, kind, spec, before, after, category
):
    cluster.deploy(workload(kind, replicas=before, **spec))
    change = only(cluster.plan(workload(kind, image="web:2", replicas=after, **spec)))
    assert (change.category, change.scales_to_zero) == (category, after == 0)


def test_a_job_runs_only_once_its_parallelism_is_above_zero(cluster):
    assert only(cluster.plan(job(parallelism=0, completions=1))).effect == "created"
    cluster.deploy(job(parallelism=0, completions=1), wait=False)
    assert only(cluster.plan(job(parallelism=1, completions=1))).category == "run"
