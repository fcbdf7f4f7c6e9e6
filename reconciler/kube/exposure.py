"""How an object can be reached from outside the cluster, beyond how it could before."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from ipaddress import IPv4Network, IPv6Network, collapse_addresses, ip_network

from reconciler.kube import routes, workloads
from reconciler.kube.findings import Finding, Quote, Words, listed, text_at, texts_at
from reconciler.kube.kinds import SERVICE
from reconciler.model import paths
from reconciler.model.objects import Json
from reconciler.model.paths import get, items
from reconciler.model.policy import KindRules

_GATEWAY = ("gateway.networking.k8s.io", "Gateway")
_RANGES = 'metadata.annotations["service.beta.kubernetes.io/load-balancer-source-ranges"]'
_ANYWHERE = ("0.0.0.0/0", "::/0")
_EVERY_ADDRESS = ("0.0.0.0", "::")


def exposed(rules: KindRules, old: Json, new: Json) -> Iterator[Finding]:
    """Yield what `new` exposes and `old` does not. `old` is empty for an object that is created."""
    if (rules.group, rules.kind) == SERVICE:
        yield from _load_balancer(rules, old, new)
        yield from _node_ports(old, new)
        yield from _external_addresses(old, new)
    if (rules.group, rules.kind) == _GATEWAY:
        yield from _listeners(old, new)
    if rules.route_hosts:
        yield from routes.routed(rules, old, new)
    if template := workloads.template_of(rules, new):
        yield from _on_the_node(get(workloads.template_of(rules, old), "spec"), get(template, "spec"))


def deciding_fields(rules: KindRules, body: Json) -> list[str]:
    """Return the fields that decide what an object exposes."""
    marks = (mark.partition("=")[0] for mark in (*rules.internal_annotations, *rules.public_annotations))
    annotations = [paths.show(("metadata", "annotations", name)) for name in marks]
    if (rules.group, rules.kind) == SERVICE:
        is_inside = get(body, "spec.type", "ClusterIP") in ("ClusterIP", "ExternalName")
        if is_inside and not get(body, "spec.externalIPs"):
            return ["spec.type", "spec.externalIPs"]
        names = ("type", "externalIPs", "ports", "selector", "loadBalancerSourceRanges")
        return [*(f"spec.{name}" for name in names), _RANGES, *annotations]
    if (rules.group, rules.kind) == _GATEWAY:
        return ["spec.gatewayClassName", *(f"spec.listeners[*].{name}" for name in ("protocol", "port", "hostname"))]
    fields = [*rules.route_hosts, *rules.route_entrances, *annotations]
    if workloads.template_of(rules, body):
        spec = f"{rules.pod_template}.spec".removeprefix(".")
        ports = (f"{spec}.{containers}[*].ports[*]" for containers in ("containers", "initContainers"))
        fields += [f"{spec}.hostNetwork", *(f"{port}.{name}" for port in ports for name in ("hostPort", "hostIP"))]
    return fields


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
    before = [] if reaches_further else _ports(old, "LoadBalancer")
    balancer = "an internal load balancer on " if is_internal else "a load balancer on "
    dangers = () if is_internal or sources else ("open to any address",)
    if ports := _added(before, _ports(new)):
        yield Finding((balancer, *_on(ports), *_from(sources)), dangers)
    if not is_internal:
        for port, target in _new_targets(old, new):
            if port in before:
                yield Finding((balancer, *_on([port]), " now leads to ", *target, *_from(sources)), dangers)


def _new_targets(old: Json, new: Json) -> Iterator[tuple[Words, Words]]:
    """Yield each port of a Service that leads somewhere else than it did, and where."""
    was, now = (found if isinstance(found := get(one, "spec.selector"), dict) else {} for one in (old, new))
    # A selector that only gains labels selects some of the same pods.
    has_same_pods = was == now or (bool(was) and all(now.get(name) == value for name, value in was.items()))
    targets = {_port(port): _target(port) for port in items(old, "spec.ports")}
    for port in items(new, "spec.ports"):
        if not has_same_pods:
            yield _port(port), ("other pods",)
        # The server copies a port to its target, so comparing those of a hidden port would test a guess at it.
        elif isinstance(get(port, "port"), int) and targets.get(_port(port)) != _target(port):
            yield _port(port), ("its pods' port ", Quote(_target(port)))


def _target(port: object) -> str:
    return text_at(port, "targetPort") or text_at(port, "port")


def _is_internal(rules: KindRules, service: Json) -> bool:
    is_marked = routes.has_annotation(service, rules.internal_annotations)
    return is_marked and not routes.has_annotation(service, rules.public_annotations)


def _sources(service: Json) -> list[str]:
    """Return the ranges that a load balancer is limited to, or nothing if it is open to all."""
    found = texts_at(service, "spec.loadBalancerSourceRanges") or text_at(service, _RANGES).split(",")
    ranges = [one.strip() for one in found if one.strip()]
    return [] if any(network.prefixlen == 0 for network in _networks(ranges)) else ranges


def _from(sources: Sequence[str]) -> Words:
    if not sources:
        return ()
    are_known = all(_networks([source]) for source in sources)
    return ", only from " if are_known else ", from ", *listed((Quote(source),) for source in sources)


def _networks(ranges: Iterable[str]) -> list[IPv4Network | IPv6Network]:
    """Return the ranges that can be read, with adjacent ones joined."""
    found = []
    for one in ranges:
        with suppress(ValueError):
            found.append(ip_network(one, strict=False))
    return [
        *collapse_addresses(one for one in found if isinstance(one, IPv4Network)),
        *collapse_addresses(one for one in found if isinstance(one, IPv6Network)),
    ]


def _is_within(source: str, ranges: Sequence[str]) -> bool:
    if not ranges or source in ranges:
        return True
    return any(inner[0] in outer and inner[-1] in outer for inner in _networks([source]) for outer in _networks(ranges))


def _node_ports(old: Json, new: Json) -> Iterator[Finding]:
    had_them = get(old, "spec.allocateLoadBalancerNodePorts") is not False
    before = _ports(old, "NodePort", "LoadBalancer") if had_them else []
    if ports := _added(before, _ports(new, "NodePort")):
        yield Finding(("a NodePort on every node, for ", *_on(ports)))


def _external_addresses(old: Json, new: Json) -> Iterator[Finding]:
    for address in texts_at(new, "spec.externalIPs"):
        if ports := _added(_ports(old) if address in texts_at(old, "spec.externalIPs") else [], _ports(new)):
            yield Finding(("the external IP ", Quote(address), " on ", *_on(ports)))


def _listeners(old: Json, new: Json) -> Iterator[Finding]:
    def of(gateway: Json) -> list[Words]:
        through = Quote(text_at(gateway, "spec.gatewayClassName"))
        return [(*_listener(one), " through ", through) for one in items(gateway, "spec.listeners")]

    yield from (Finding(("listens for ", *words)) for words in _added(of(old), of(new)))


def _listener(listener: object) -> Words:
    protocol, port = (Quote(text_at(listener, field)) for field in ("protocol", "port"))
    return protocol, " to ", *routes.host_words(text_at(listener, "hostname")), " on port ", port


def _on_the_node(old: object, new: object) -> Iterator[Finding]:
    """Yield what a pod's spec opens on its node."""
    if get(new, "hostNetwork") and not get(old, "hostNetwork"):
        yield Finding(("hostNetwork, so whatever its pods listen on is open on their nodes",), ("the node's network",))
    elif ports := _added_host_ports(_host_ports(old), _host_ports(new)):
        yield Finding(("a hostPort on its pods' nodes, for ", *_on(ports)))


def _host_ports(spec: object) -> list[tuple[Words, str]]:
    """Return each host port that other machines can reach, with its address if it has just one."""
    # On the node's network the server makes each port a host port, but only in the pods themselves.
    field = "containerPort" if get(spec, "hostNetwork") else "hostPort"
    containers = (*items(spec, "initContainers"), *items(spec, "containers"))
    ports = (port for one in containers for port in items(one, "ports") if get(port, field))
    found = ((_port(port, field), text_at(port, "hostIP") if field == "hostPort" else "") for port in ports)
    return [(port, "" if address in _EVERY_ADDRESS else address) for port, address in found if not _is_local(address)]


def _is_local(address: str) -> bool:
    return address.startswith("127.") or address == "::1"


def _added_host_ports(old: Sequence[tuple[Words, str]], new: Iterable[tuple[Words, str]]) -> list[Words]:
    return list(dict.fromkeys(port for port, address in new if (port, address) not in old and (port, "") not in old))
