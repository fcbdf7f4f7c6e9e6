"""Seeded random workload edits: the pods that go are the pods that the plan counted."""

import random

import pytest

from reconciler.report.text import to_text
from tests.harness import eventually
from tests.manifests import env, in_zones, workload

ON_DELETE = {"type": "OnDelete"}


def choices(kind):
    common = {
        "image": ["web:1", "web:2", "web:3"],
        "container": [None, env(A="1"), env(A="1", B="2"), env(B="2", A="1")],
        "labels": [None, {"team": "a"}],
        "pod": [None, in_zones("a"), in_zones("a", "b"), in_zones("b", "c")],
        "select": [{"app": "web"}, {"app": "web", "tier": "x"}, {"app": "www"}],
    }
    counted = {"replicas": [0, 1, 2, 3]}
    partitions = [{"type": "RollingUpdate", "rollingUpdate": {"partition": number}} for number in range(3)]
    return common | {
        "Deployment": counted
        | {"paused": [False, False, True], "strategy": [{"type": "RollingUpdate"}, {"type": "Recreate"}]},
        "StatefulSet": counted | {"updateStrategy": [ON_DELETE, *partitions]},
        "DaemonSet": {"updateStrategy": [ON_DELETE, {"type": "RollingUpdate"}]},
    }.get(kind, counted)


def at_rest(site, kind):
    live = site.get(f"{kind}/web")
    wanted = live["spec"].get("replicas", live["status"].get("desiredNumberScheduled"))
    return (
        live["status"].get("observedGeneration") == live["metadata"]["generation"]
        and len(site.pods()) == site.ready() == wanted
    )


@pytest.mark.parametrize("kind", ["Deployment", "StatefulSet", "DaemonSet", "ReplicaSet", "ReplicationController"])
def test_prediction_equals_observation(site, kind, sandbox_seed):
    chance, options = random.Random(f"{kind} {sandbox_seed}"), choices(kind)
    settings = {"replicas": 2}
    site.deploy(workload(kind, **settings))
    for _ in range(6):
        before, count = site.pods(), settings["replicas"]
        settings |= {name: chance.choice(options[name]) for name in chance.sample(sorted(options), 2)}
        plan = site.propose(workload(kind, **settings))
        outcome = site.sync(approve=[str(change.key) for change in plan.changes if change.held], timeout=20)
        assert outcome.result == "synced", (settings, outcome)
        eventually(lambda: at_rest(site, kind))
        scaled_away = max(count - settings["replicas"], 0) if kind != "DaemonSet" else 0
        predicted = sum(change.pods_replaced for change in plan.changes)
        gone = len(before.keys() - site.pods().keys())
        assert gone == predicted + scaled_away, to_text([plan], color=False)
        assert all(change.class_ == "destructive" for change in plan.changes if change.pods_replaced)
    site.assert_settled()
