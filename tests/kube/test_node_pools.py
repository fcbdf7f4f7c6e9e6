import pytest

from reconciler.kube import node_pools, selectors

ZONE, POOL, SPOT = "topology.kubernetes.io/zone", "cloud.google.com/gke-nodepool", "cloud.google.com/gke-spot"
AS_YAML = """
nodeGroups:
- name: gke-prod-general-1a2b-grp
  health: {{cloudProviderTarget: 3, minSize: 1, maxSize: 9}}
- name: gke-prod-batch-3c4d-grp
  health:
    cloudProviderTarget: {nodes}
    maxSize: {most}
"""
AS_TEXT = """
NodeGroups:
  Name:        gke-prod-general-1a2b-grp
  Health:      Healthy (ready=3 cloudProviderTarget=3 (minSize=1, maxSize=9))
  Name:        gke-prod-batch-3c4d-grp
  Health:      Healthy (ready=0 cloudProviderTarget={nodes} (minSize=0, maxSize={most}))
"""


def suited(pools, selector):
    return any(node_pools.suits(pool, selectors.requirements(selector)) for pool in pools)


@pytest.mark.parametrize("status", [AS_YAML, AS_TEXT], ids=["yaml", "text"])
@pytest.mark.parametrize(
    ("nodes", "most", "selector", "expected"),
    [
        (0, 5, {POOL: "batch"}, True),
        (0, 5, {"team": "data"}, True),
        (0, 5, {POOL: "bacth"}, False),
        (0, 5, {"kubernetes.io/hostname": "n9"}, False),
        (0, 0, {POOL: "batch"}, False),
        (2, 5, {"team": "data"}, False),
    ],
)
def test_cluster_autoscaler_may_grow_a_group_that_is_empty(status, nodes, most, selector, expected):
    body = {"data": {"status": status.format(nodes=nodes, most=most)}}
    assert suited(node_pools.of_cluster_autoscaler(body), selector) == expected


@pytest.mark.parametrize(
    ("selector", "expected"),
    [
        ({"karpenter.sh/nodepool": "batch", "team": "data", ZONE: "a"}, True),
        ({"node.kubernetes.io/instance-type": "m7i.large"}, True),
        ({"matchExpressions": [{"key": "karpenter.k8s.aws/instance-cpu", "operator": "Gt", "values": ["8"]}]}, True),
        ({"matchExpressions": [{"key": "gpu", "operator": "DoesNotExist"}]}, True),
        ({"karpenter.sh/nodepool": "bacth"}, False),
        ({"team": "web"}, False),
        ({"taem": "data"}, False),
        ({ZONE: "c"}, False),
    ],
)
def test_karpenter_adds_the_nodes_that_a_pool_allows(selector, expected):
    requirements = [{"key": ZONE, "operator": "In", "values": ["a", "b"]}]
    template = {"metadata": {"labels": {"team": "data"}}, "spec": {"requirements": requirements}}
    pool = {"metadata": {"name": "batch"}, "spec": {"template": template}}
    assert suited(node_pools.of_karpenter(pool), selector) == expected


@pytest.mark.parametrize(
    ("selector", "expected"),
    [
        ({SPOT: "true"}, True),
        ({SPOT: "true", ZONE: "a"}, True),
        ({SPOT: "ture"}, False),
        ({SPOT: "true", "disk": "sdd"}, False),
        ({POOL: "batch"}, False),
    ],
)
def test_with_no_sign_of_an_autoscaler_only_a_fixed_label_counts(selector, expected):
    assert suited(node_pools.on_demand(selectors.requirements(selector), [{ZONE: "a"}]), selector) == expected
