"""What a pull request's plan says of grants and exposure that a secret decides."""

import pytest

from reconciler.model import paths
from reconciler.model.objects import Key, group_of
from reconciler.model.outcome import HIDDEN
from reconciler.model.policy import Policy, PolicyFile
from reconciler.model.stand_ins import Masked
from reconciler.planning.rulebook import Rulebook
from reconciler.planning.unjudged import unjudged
from reconciler.source.config.policies import built_in
from tests.manifests import config, custom, deployment, service

BALANCER = service(type="LoadBalancer")
CONTAINER = "spec.template.spec.containers[name=main]"


def topics(body, masked, called_out=()):
    key = Key(group_of(body["apiVersion"]), body["kind"], "shop", "web")
    rules = Rulebook(Policy(built_in(), PolicyFile())).rules_of(key.group_kind)
    return [topic for topic, _ in unjudged(key, rules, body, masked, set(called_out))]


@pytest.mark.parametrize(
    ("body", "field", "expected"),
    [
        (BALANCER, "spec.loadBalancerSourceRanges[0]", ["exposure"]),
        (BALANCER, 'metadata.annotations["example.com/token"]', []),
        (service(type=HIDDEN), "spec.type", ["exposure"]),
        (service(), "spec.ports[0].port", []),
        (custom("networking.k8s.io", "Ingress"), "spec.rules", ["exposure"]),
        (custom("rbac.authorization.k8s.io", "RoleBinding"), "subjects[0].name", ["rights"]),
        (deployment(), f"{CONTAINER}.ports[0].hostPort", ["exposure"]),
        (deployment(), f"{CONTAINER}.env[name=A].value", []),
        (config(), "data.k", []),
    ],
)
def test_a_secret_that_changes_is_called_out_only_if_it_decides_something(body, field, expected):
    assert topics(body, Masked(hidden=(paths.parse(field),))) == expected


def test_a_secret_that_stays_matters_only_beside_another_call_out():
    masked = Masked(secret=(("spec", "loadBalancerSourceRanges", 0),))
    assert (topics(BALANCER, masked), topics(BALANCER, masked, ["exposure"])) == ([], ["exposure"])
