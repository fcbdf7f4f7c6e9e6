"""How an object can be reached from outside the cluster, beyond how it could before."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from ipaddress import ip_network

from reconciler.kube import workloads
from reconciler.kube.findings import Finding, Quote, Words, listed, text_at, texts_at
from reconciler.kube.kinds import SERVICE
from reconciler.model import paths
from reconciler.model.objects import Json
from reconciler.model.paths import get, items
from reconciler.model.policy import KindRules

_GATEWAY = ("gateway.networking.k8s.io", "Gateway")
_RANGES = 'metadata.annotations["service.beta.kubernetes.io/load-balancer-source-ranges"]'
_ANYWHERE = ("0.0.0.0/0", "::/0")


def exposed(rules: KindRules, old: Json, new: Json) -> Iterator[Finding]:
    """Yield what `new` exposes and `old` does not. `old` is empty for an object that is created."""
    if (rules.group, rules.kind) == SERVICE:
        yield from _load_balancer(rules, old, new)
        yield from _node_ports(old, new)
        yield from _external_addresses(old, new)
    if (rules.group, rules.kind) == _GATEWAY:
        yield from _listeners(old, new)
    if rules.route_hosts:
        yield from _routes(rules, old, new)
    if template := workloads.template_of(rules, new):
        yield from _on_the_node(get(workloads.template_of(rules, old), "spec"), get(template, "spec"))


def _added(old: Sequence[Words], new: Iterable[Words]) -> list[Words]:
    return [one for one in dict.fromkeys(new) if one not in old]


def _port(port: object, field: str = "port") -> Words:
    number, protocol = Quote(text_at(port, field)), text_at(port, "protocol")
    return (number,) if protocol in ("", "TCP") else (number, "/", Quote(protocol))


def _ports(service: Json, *types: str) -> list[Words]:
    """Return a Service's ports, if it has one of these types or none is given."""
    if types and get(service, "spec.type") not in types:
        return []
    return [_port(port) for port in items(service, "spec.ports")]


def _on(ports: Sequence[Words]) -> Words:
    return "port " if len(ports) == 1 else "ports ", *listed(ports)


def _load_balancer(rules: KindRules, old: Json, new: Json) -> Iterator[Finding]:
    if get(new, "spec.type") != "LoadBalancer":
        return
    is_internal, sources = _is_internal(rules, new), _sources(new)
    goes_public = _is_internal(rules, old) and not is_internal
    reaches_further = goes_public or not all(_is_within(one, _sources(old)) for one in sources or _ANYWHERE)
    ports = _added([] if reaches_further else _ports(old, "LoadBalancer"), _ports(new))
    if not ports:
        return
    words = ("an internal load balancer on " if is_internal else "a load balancer on ", *_on(ports))
    if sources:
        yield Finding((*words, ", only from ", *listed((Quote(source),) for source in sources)))
    else:
        yield Finding(words, () if is_internal else ("open to any address",))


def _is_internal(rules: KindRules, service: Json) -> bool:
    marks = (mark.partition("=") for mark in rules.internal_annotations)
    return any(text_at(service, ("metadata", "annotations", name)) == value for name, _, value in marks)


def _sources(service: Json) -> list[str]:
    """Return the ranges that a load balancer is limited to, or nothing if it is open to all."""
    found = texts_at(service, "spec.loadBalancerSourceRanges") or text_at(service, _RANGES).split(",")
    ranges = [one.strip() for one in found if one.strip()]
    return [] if any(one.endswith("/0") for one in ranges) else ranges


def _is_within(source: str, ranges: Sequence[str]) -> bool:
    if not ranges or source in ranges:
        return True
    try:
        inner, *outer = (ip_network(one, strict=False) for one in (source, *ranges))
    except ValueError:
        return False
    return any(inner[0] in network and inner[-1] in network for network in outer)


def _node_ports(old: Json, new: Json) -> Iterator[Finding]:
    had_them = get(old, "spec.allocateLoadBalancerNodePorts") is not False
    before = _ports(old, "NodePort", "LoadBalancer") if had_them else []
    if ports := _added(before, _ports(new, "NodePort")):
        yield Finding(("a NodePort on every node, for ", *_on(ports)))


def _external_addresses(old: Json, new: Json) -> Iterator[Finding]:
    for address in texts_at(new, "spec.externalIPs"):
        if ports := _added(_ports(old) if address in texts_at(old, "spec.externalIPs") else [], _ports(new)):
            yield Finding(("the external IP ", Quote(address), " on ", *_on(ports)))


def _host(name: str) -> Words:
    return (Quote(name),) if name else ("any host",)


def _listeners(old: Json, new: Json) -> Iterator[Finding]:
    def of(gateway: Json) -> list[Words]:
        through = Quote(text_at(gateway, "spec.gatewayClassName"))
        return [(*_listener(one), " through ", through) for one in items(gateway, "spec.listeners")]

    yield from (Finding(("listens for ", *words)) for words in _added(of(old), of(new)))


def _listener(listener: object) -> Words:
    protocol, port = (Quote(text_at(listener, field)) for field in ("protocol", "port"))
    return protocol, " to ", *_host(text_at(listener, "hostname")), " on port ", port


def _routes(rules: KindRules, old: Json, new: Json) -> Iterator[Finding]:
    before, hosts_of = _hosts(rules, old) if old else [], defaultdict(list)
    for host, entrance in _hosts(rules, new):
        if (host, entrance) not in before:
            hosts_of[entrance].append(_host(host))
    for entrance, hosts in hosts_of.items():
        through: Words = (" through ", Quote(entrance)) if entrance else ()
        yield Finding(("routes ", *listed(hosts), *through))


def _hosts(rules: KindRules, route: Json) -> list[tuple[str, str]]:
    """Return each host of a route with each of its entrances. Either is empty where the route names none."""

    def values(patterns: Iterable[str]) -> list[str]:
        found = (path for pattern in patterns for path in paths.expand(route, paths.parse(pattern)))
        return list(dict.fromkeys(text_at(route, path) for path in found))

    hosts = values(rules.route_hosts) or [""]
    if get(route, "spec.defaultBackend") and "" not in hosts:
        hosts.append("")
    entrances = [name for name in values(rules.route_entrances) if name] or [""]
    return [(host, entrance) for host in hosts for entrance in entrances]


def _on_the_node(old: object, new: object) -> Iterator[Finding]:
    """Yield what a pod's spec opens on its node."""
    if get(new, "hostNetwork") and not get(old, "hostNetwork"):
        yield Finding(("hostNetwork, so whatever its pods listen on is open on their nodes",), ("the node's network",))
    elif ports := _added(_host_ports(old), _host_ports(new)):
        yield Finding(("a hostPort on its pods' nodes, for ", *_on(ports)))


def _host_ports(spec: object) -> list[Words]:
    # On the node's network the server makes each port a host port, but only in the pods themselves.
    field = "containerPort" if get(spec, "hostNetwork") else "hostPort"
    containers = (*items(spec, "initContainers"), *items(spec, "containers"))
    return [_port(port, field) for one in containers for port in items(one, "ports") if get(port, field)]
