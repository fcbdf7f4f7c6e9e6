"""How an object is said to be reachable from outside the cluster."""

import pytest

from reconciler.kube.exposure import exposed
from reconciler.model.objects import group_of
from reconciler.model.policy import Policy, PolicyFile
from reconciler.model.publishing import texts_in
from reconciler.planning.rulebook import Rulebook
from reconciler.source.config.policies import built_in
from tests.manifests import custom, deployment, service

OPEN = ("a load balancer on port 80", "open to any address")
AWS_INTERNAL = {"service.beta.kubernetes.io/aws-load-balancer-internal": "true"}
AWS_PUBLIC = {"service.beta.kubernetes.io/aws-load-balancer-scheme": "internet-facing"}
ALB = "alb.ingress.kubernetes.io/scheme"
GATEWAY_API = "gateway.networking.k8s.io"


def balancer(*sources, internal=False, **spec):
    made = service(type="LoadBalancer", loadBalancerSourceRanges=list(sources), **spec)
    made["metadata"]["annotations"] = {"networking.gke.io/load-balancer-type": "Internal"} if internal else {}
    return made


def ingress(*hosts, **spec):
    return custom("networking.k8s.io", "Ingress", rules=[{"host": host} for host in hosts], **spec)


def gateway(*ports):
    listeners = [{"protocol": "HTTP", "port": port} for port in ports]
    return custom(GATEWAY_API, "Gateway", gatewayClassName="edge", listeners=listeners)


def route(parent, *others, **more):
    return custom(GATEWAY_API, "HTTPRoute", hostnames=["a.test"], parentRefs=[{"name": parent, **more}, *others])


def annotated(body, annotations):
    return body | {"metadata": {"annotations": annotations}}


def on_host(**address):
    return deployment(container={"ports": [{"hostPort": 81, **address}]})


CASES = [
    ({}, service(), None),
    ({}, balancer(), OPEN),
    ({}, balancer("0.0.0.0/0"), OPEN),
    ({}, balancer("10.0.0.0/8"), ("a load balancer on port 80, only from 10.0.0.0/8",)),
    ({}, balancer(internal=True), ("an internal load balancer on port 80",)),
    (balancer(internal=True), balancer(), OPEN),
    (balancer("10.0.0.0/8"), balancer(), OPEN),
    (balancer("10.1.0.0/16"), balancer("10.0.0.0/8"), ("a load balancer on port 80, only from 10.0.0.0/8",)),
    (balancer("10.0.0.0/8"), balancer("10.1.0.0/16"), None),
    (balancer(), balancer(internal=True), None),
    (
        balancer(),
        balancer(ports=[{"port": 80}, {"port": 53, "protocol": "UDP"}]),
        ("a load balancer on port 53/UDP", OPEN[1]),
    ),
    (service(), service(type="NodePort"), ("a NodePort on every node, for port 80",)),
    (balancer(), service(type="NodePort"), None),
    (service(), service(externalIPs=["192.0.2.1"]), ("the external IP 192.0.2.1 on port 80",)),
    (ingress("a.test"), ingress("a.test", "b.test"), ("routes b.test",)),
    (ingress("a.test", "b.test"), ingress("a.test"), None),
    (ingress("a.test"), ingress("a.test", defaultBackend={"service": {}}), ("routes any host",)),
    (ingress("a.test"), ingress("a.test", ingressClassName="edge"), ("routes a.test through edge",)),
    (gateway(80), gateway(80, 81), ("listens for HTTP to any host on port 81 through edge",)),
    (route("inner"), route("outer"), ("routes a.test through outer",)),
    ({}, custom("route.openshift.io", "Route", host="a.test"), ("routes a.test",)),
    ({}, deployment(container={"ports": [{"containerPort": 80}]}), None),
    ({}, deployment(container={"ports": [{"hostPort": 81}]}), ("a hostPort on its pods' nodes, for port 81",)),
    (deployment(pod={"hostNetwork": True}), deployment(image="web:2", pod={"hostNetwork": True}), None),
    (route("gw", namespace="inner"), route("gw", namespace="outer"), ("routes a.test through outer/gw",)),
    (route("gw"), route("gw", {"name": "gw", "namespace": "outer"}), ("routes a.test through outer/gw",)),
    (route("gw", sectionName="a"), route("gw", sectionName="b"), ("routes a.test through gw at listener b",)),
    (route("gw", sectionName="a"), route("gw"), ("routes a.test through gw",)),
    (route("gw"), route("gw", sectionName="a"), None),
    ({}, route("web", kind="Service", group=""), None),
    (annotated(balancer(), AWS_INTERNAL), annotated(balancer(), AWS_INTERNAL | AWS_PUBLIC), OPEN),
    (
        annotated(ingress("a.test"), {ALB: "internal"}),
        annotated(ingress("a.test"), {ALB: "internet-facing"}),
        ("routes a.test from the internet",),
    ),
    (annotated(ingress("a.test"), {ALB: "internet-facing"}), annotated(ingress("a.test"), {ALB: "internal"}), None),
    (on_host(hostIP="127.0.0.1"), on_host(), ("a hostPort on its pods' nodes, for port 81",)),
    (on_host(), on_host(hostIP="192.0.2.1"), None),
    (balancer(), balancer(select={"app": "db"}), (f"{OPEN[0]} now leads to other pods", OPEN[1])),
    (balancer(), balancer(select={"app": "web", "track": "stable"}), None),
    (balancer(internal=True), balancer(internal=True, select={"app": "db"}), None),
    (
        balancer(),
        balancer(ports=[{"port": 80, "targetPort": 5432}]),
        (f"{OPEN[0]} now leads to its pods' port 5432", OPEN[1]),
    ),
    (balancer("10.0.0.0/8"), balancer("0.0.0.0/1", "128.0.0.0/1", "fd00::/8"), OPEN),
    (balancer("10.0.0.0/9", "10.128.0.0/9"), balancer("10.0.0.0/8"), None),
    ({}, service(type="NodePort", ports="nonsense", externalIPs=3), None),
]


def told(old, new):
    rules = Rulebook(Policy(built_in(), PolicyFile())).rules_of((group_of(new["apiVersion"]), new["kind"]))
    return [(one.text(set(texts_in(new))), *one.dangers) for one in exposed(rules, old, new)]


@pytest.mark.parametrize(("old", "new", "expected"), CASES)
def test_only_what_is_newly_reachable_is_called_out(old, new, expected):
    assert told(old, new) == ([expected] if expected else [])


def test_the_nodes_network_stands_out():
    ((text, _danger),) = told(deployment(), deployment(pod={"hostNetwork": True}))
    assert text.startswith("hostNetwork")
