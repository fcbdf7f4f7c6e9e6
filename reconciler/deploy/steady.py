"""Which workloads of deploys that did not wait have since had their pods up for a whole soak."""

from collections.abc import Iterable
from datetime import UTC, datetime

from reconciler.cluster.client import Client
from reconciler.deploy.pod_watch import children_of
from reconciler.deploy.trial import seconds_up
from reconciler.kube import workloads
from reconciler.kube.health import serving
from reconciler.kube.pods import running
from reconciler.model.objects import Key, Live
from reconciler.model.policy import KindRules


def unsoaked(client: Client, healthy: Iterable[tuple[KindRules, Live]], soak: float) -> set[Key]:
    """Return those with a pod that has been up for less. Pods that we may not list say nothing against them."""
    serves = ((rules, live) for rules, live in healthy if soak and workloads.behaviour(rules).serves)
    owners = [(rules, live) for rules, live in serves if serving.wanted(rules, live.body)]

    children = children_of(client, owners)
    young, now = set(), datetime.now(UTC)
    for rules, live in owners:
        pods = running(serving.pods_of(rules, live, children.get(live.key.namespace, {})).current)
        if pods and seconds_up(pods, now) < soak:
            young.add(live.key)
    return young
