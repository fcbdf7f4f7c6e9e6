"""Which pods must move under new placement rules, and whether they can."""

import pytest

from reconciler.kube.scheduling import fits
from reconciler.model.objects import Key, Live, canonical
from tests.harness import only, said
from tests.manifests import deployment, in_zones, stateful_set

ON_DELETE = {"updateStrategy": {"type": "OnDelete"}}
ZONE = "topology.kubernetes.io/zone"


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        ({}, False),
        ({"tolerations": [{"key": "gpu", "value": "yes"}]}, True),
        ({"tolerations": [{"key": "gpu", "value": "no"}]}, False),
        ({"tolerations": [{"key": "gpu", "operator": "Exists", "effect": "NoExecute"}]}, False),
        ({"tolerations": [{"operator": "Exists"}]}, True),
        ({"tolerations": [{"operator": "Exists"}], "nodeSelector": {ZONE: "b"}}, False),
        ({"tolerations": [{"operator": "Exists"}], **in_zones("a", "b")}, True),
        ({"tolerations": [{"operator": "Exists"}], **in_zones("b")}, False),
    ],
)
def test_a_node_fits_by_selector_affinity_and_tolerations(spec, expected):
    taints = [
        {"key": "gpu", "value": "yes", "effect": "NoSchedule"},
        {"key": "node.kubernetes.io/not-ready", "effect": "NoExecute"},
    ]
    raw = canonical({"metadata": {"labels": {ZONE: "a"}}, "spec": {"taints": taints}})
    assert fits(spec, Live(Key("", "Node", "", "n"), "", "", "", "", False, raw)) == expected


def test_an_on_delete_stateful_set_is_held_for_the_pods_that_a_sync_would_evict(cluster):
    cluster.deploy(stateful_set(claims=(), pod=in_zones("a"), **ON_DELETE))
    cluster.await_pods(2)
    assert only(cluster.plan(stateful_set(claims=(), pod=in_zones("a", "b"), **ON_DELETE))).class_ == "in-place"
    elsewhere = stateful_set(claims=(), pod=in_zones("b"), **ON_DELETE)
    change = only(cluster.plan(elsewhere))
    assert (change.effect, change.rule, "2 pods must move" in said(change.reasons)) == (
        "evicts 2 pods",
        "eviction",
        True,
    )
    assert only(cluster.plan(elsewhere, hidden=["Node"])).rule == "unknown"


def test_a_controller_that_rolls_every_pod_anyway_is_said_to(cluster):
    cluster.deploy(deployment(pod=in_zones("a")))
    reasons = said(only(cluster.plan(deployment(pod=in_zones("a", "b")))).reasons)
    assert "3 pods may stay" in reasons and "rolls every pod anyway" in reasons


@pytest.mark.parametrize(("strategy", "held"), [("RollingUpdate", False), ("Recreate", True)])
def test_rules_that_no_node_fits_warn_and_hold_only_if_pods_go_down_first(cluster, strategy, held):
    cluster.deploy(deployment(strategy={"type": strategy}))
    plan = cluster.plan(deployment(strategy={"type": strategy}, pod={"nodeSelector": {ZONE: "z"}}))
    assert "no node fits" in said(plan.warnings)
    assert only(plan).held == held


def test_a_volume_bound_to_the_old_zone_leaves_no_node_that_fits(cluster):
    cluster.deploy(stateful_set(replicas=1, pod=in_zones("a")))
    change = only(cluster.plan(stateful_set(replicas=1, pod=in_zones("b"))))
    assert change.rule == "no-node-fits"
    assert "volumes of db-0" in said(change.reasons)
