"""One object's health."""

import pytest

from reconciler.kube.health import health
from reconciler.kube.health.trouble import pod_trouble
from tests.kube.objects import live_of, rules_of
from tests.manifests import claim, config, definition, deployment, job, pod, service, stateful_set, workload

WEB = deployment(strategy={"type": "RollingUpdate"})
DAEMON = workload("DaemonSet")
SEEN = {"observedGeneration": 2}


def pods(total, updated, available):
    return SEEN | {"replicas": total, "updatedReplicas": updated, "availableReplicas": available}


def nodes(wanted, updated, available):
    return SEEN | {"desiredNumberScheduled": wanted, "updatedNumberScheduled": updated, "numberAvailable": available}


def condition(name, status, **more):
    return {"conditions": [{"type": name, "status": status, **more}]}


def health_of(manifest, status, **options):
    return health(rules_of(manifest), live_of(manifest | {"status": status}, generation=2), **options)


@pytest.mark.parametrize(
    ("manifest", "status", "state", "message"),
    [
        (WEB, {}, "progressing", "waiting for its controller"),
        (WEB, pods(3, 3, 3) | {"observedGeneration": 1}, "progressing", "waiting for its controller"),
        (WEB, pods(3, 3, 3), "healthy", ""),
        (WEB, pods(3, 3, 2), "progressing", "2/3 available"),
        (WEB, pods(4, 1, 3), "progressing", "3/3 available, 1 updated, 3 old"),
        (WEB, pods(0, 0, 0) | condition("ReplicaFailure", "True", message="no"), "progressing", "0/3 available: no"),
        (deployment(paused=True), pods(3, 0, 3), "healthy", ""),
        (workload("ReplicaSet"), SEEN | {"replicas": 3, "availableReplicas": 3}, "healthy", ""),
        (stateful_set(), pods(2, 2, 2), "healthy", ""),
        (stateful_set(), pods(2, 1, 2), "progressing", "2/2 available, 1 updated"),
        (stateful_set(), pods(3, 3, 3), "progressing", "3/2 available, 3 updated"),
        (stateful_set(updateStrategy={"rollingUpdate": {"partition": 1}}), pods(2, 1, 2), "healthy", ""),
        (stateful_set(updateStrategy={"type": "OnDelete"}), pods(2, 0, 2), "healthy", ""),
        (DAEMON, nodes(4, 4, 4), "healthy", ""),
        (DAEMON, nodes(4, 4, 3), "progressing", "3/4 available, 4 updated"),
        (job(), {"active": 1}, "progressing", "0/1 completed"),
        (job(), condition("Complete", "True"), "healthy", ""),
        (
            job(),
            condition("Failed", "True", reason="BackoffLimitExceeded"),
            "failed",
            "the Job failed (BackoffLimitExceeded)",
        ),
        (job(suspend=True), {}, "healthy", ""),
        (pod(), condition("Ready", "True"), "healthy", ""),
        (pod(), {"phase": "Succeeded"}, "healthy", ""),
        (pod(), {"phase": "Running"}, "progressing", "pod solo is Running and not ready"),
        (pod(), {"phase": "Failed"}, "failed", "pod solo is Failed and not ready"),
        (claim(), {"phase": "Bound"}, "healthy", ""),
        (claim(), {"phase": "Pending"}, "progressing", "not bound to a volume"),
        (claim(), {"phase": "Lost"}, "failed", "its volume is lost"),
        (service(), {}, "healthy", ""),
        (service(type="LoadBalancer"), {}, "progressing", "waiting for its load balancer"),
        (service(type="LoadBalancer"), {"loadBalancer": {"ingress": [{"ip": "127.0.0.1"}]}}, "healthy", ""),
        (definition("example.com"), {}, "progressing", "not established"),
        (definition("example.com"), condition("Established", "True"), "healthy", ""),
        (definition("example.com"), condition("NamesAccepted", "False", message="taken"), "failed", "taken"),
        (config(), {}, "healthy", ""),
    ],
)
def test_an_object_is_healthy_only_once_its_controller_says_so(manifest, status, state, message):
    found = health_of(manifest, status)
    assert (found.state, found.message) == (state, message)


def test_a_claim_that_waits_for_its_first_consumer_is_healthy():
    assert health_of(claim(), {"phase": "Pending"}, binds_late=True).state == "healthy"


def test_each_step_of_a_rollout_is_a_new_best_in_some_measure():
    steps = [
        health_of(WEB, pods(*counts)).progress for counts in [(3, 0, 3), (4, 1, 3), (4, 1, 4), (4, 2, 3), (4, 3, 3)]
    ]
    for at, now in enumerate(steps[1:], 1):
        assert any(measure > max(earlier) for measure, *earlier in zip(now, *steps[:at], strict=True))


def container(**state):
    return {"containerStatuses": [{"name": "main", "state": state}]}


@pytest.mark.parametrize(
    ("status", "trouble"),
    [
        (container(waiting={"reason": "CrashLoopBackOff"}), "pod solo is in CrashLoopBackOff (container main)"),
        (
            container(terminated={"reason": "Error", "exitCode": 2}),
            "pod solo ended with Error, exit code 2 (container main)",
        ),
        (condition("PodScheduled", "False", reason="Unschedulable", message="full"), "pod solo is Unschedulable: full"),
        (container(waiting={"reason": "ContainerCreating"}), "pod solo is Pending and not ready"),
        (condition("Ready", "True"), "pod vague is Pending and not ready"),
    ],
)
def test_a_pod_that_gives_a_cause_outranks_one_that_is_merely_not_ready(status, trouble):
    assert pod_trouble([live_of(pod("vague")), live_of(pod() | {"status": status})]) == trouble
