"""What a write needs and another object has: an address, a host, a quota's room. It has to be given up first."""

from collections.abc import Iterator, Mapping, Sequence, Set
from decimal import Decimal

from msgspec.structs import replace

from reconciler.kube import claims, mentions, pod_refusals
from reconciler.kube.kinds import POD, SERVICE
from reconciler.model import paths
from reconciler.model.objects import Json, Key, Live, canonical
from reconciler.model.plan import Intent, Removal
from reconciler.model.refusal import Refusal
from reconciler.model.units import quantity
from reconciler.planning.impact.changes import Write

_ADDRESSES = {
    "node port": ("spec.ports[*].nodePort", "spec.healthCheckNodePort"),
    "cluster IP": ("spec.clusterIP", "spec.clusterIPs[*]"),
    "load balancer IP": ("spec.loadBalancerIP",),
}


def behind(
    write: Write, refusal: Refusal, going: Sequence[Removal], writes: Mapping[Key, Write], taken: Set[Key]
) -> Iterator[Key]:
    """Yield the objects whose deletes or updates would end this refusal. The room of `taken` is spoken for."""
    alike = [gone.live for gone in going if gone.key.group_kind == write.key.group_kind]
    if refusal.cause == "quota-exceeded":
        nearby = [live for live in alike if live.key.namespace == write.key.namespace and live.key not in taken]
        yield from _making_room(refusal, nearby)
    elif refusal.denied and refusal.by_webhook:
        yield from (live.key for live in alike if _is_rival(write, refusal, live))
        yield from _giving_up_hosts(write, refusal, writes)
    elif refusal.clashes:
        freed = {value for its in _freed(going, writes).values() for sort, value in its if sort == "node port"}
        yield from of_addresses(write, going, writes) if freed.issuperset(refusal.taken_ports) else ()


def of_addresses(write: Write, going: Sequence[Removal], writes: Mapping[Key, Write]) -> dict[Key, str]:
    """Return the Services that let go of an address which this one takes, each with what sort of address it is."""
    if write.key.group_kind != SERVICE:
        return {}
    needed = _addresses(write.intent.desired.manifest.body()) - _addresses(write.old.body)
    if not needed:
        return {}
    return {key: min(its & needed)[0] for key, its in _freed(going, writes).items() if its & needed}


def _freed(going: Sequence[Removal], writes: Mapping[Key, Write]) -> dict[Key, set[tuple[str, str]]]:
    freed = {gone.key: _addresses(gone.live.body) for gone in going if gone.key.group_kind == SERVICE}
    for key, other in writes.items():
        if other.live and key.group_kind == SERVICE:
            freed[key] = _addresses(other.old.body) - _addresses(other.new.body)
    return freed


def node_ports(service: Json) -> set[str]:
    return {value for sort, value in _addresses(service) if sort == "node port"}


def without_node_ports(intent: Intent, keeping: str = "") -> Intent:
    """Return a Service's intent with its node ports, or all but one, left to the server."""
    manifest, body = intent.desired.manifest, intent.desired.manifest.body()
    for path in _places(body, "node port"):
        if str(paths.get(body, path)) != keeping:
            paths.drop(body, path)
    return replace(intent, desired=replace(intent.desired, manifest=replace(manifest, raw=canonical(body))))


def _addresses(service: Json) -> set[tuple[str, str]]:
    found = ((sort, paths.get(service, path)) for sort in _ADDRESSES for path in _places(service, sort))
    return {(sort, str(value)) for sort, value in found if value and value != "None"}


def _places(service: Json, sort: str) -> list[paths.Path]:
    return [path for pattern in _ADDRESSES[sort] for path in paths.expand(service, paths.parse(pattern))]


def _is_rival(write: Write, refusal: Refusal, old: Live) -> bool:
    """Return whether a webhook refuses it because of the old object. Any one sign alone can be chance."""
    words = mentions.words_of(refusal.message)
    body = mentions.open_body(write.intent.desired.manifest)
    own = {write.key.name, write.key.namespace}
    quoted = (mentions.names_in(body) & mentions.names_in(old.body) & words) - own
    shares = bool(quoted or mentions.hosts_in(body) & mentions.hosts_in(old.body))
    is_cited = old.key.name in words and old.key.name != write.key.namespace
    return [refusal.clashes, shares, is_cited].count(True) > 1


def _giving_up_hosts(write: Write, refusal: Refusal, writes: Mapping[Key, Write]) -> Iterator[Key]:
    hosts = mentions.hosts_in(mentions.open_body(write.intent.desired.manifest)) if refusal.clashes else set()
    for key, other in writes.items() if hosts else ():
        is_alike = key.group_kind == write.key.group_kind
        if is_alike and hosts & (mentions.hosts_in(other.old.body) - mentions.hosts_in(other.new.body)):
            yield key


def _making_room(refusal: Refusal, going: Sequence[Live]) -> list[Key]:
    """Return enough of these objects to make up for what the quota lacks, or none if all of them would not."""
    lacking = dict(refusal.lacking)
    chosen = []
    for live in sorted(going, key=lambda live: -sum(_share(live, resource) for resource in lacking)):
        if any(amount > 0 and _share(live, resource) for resource, amount in lacking.items()):
            chosen.append(live.key)
            lacking = {resource: amount - _share(live, resource) for resource, amount in lacking.items()}
    return [] if any(amount > 0 for amount in lacking.values()) else chosen


def _share(live: Live, resource: str) -> Decimal:
    """Return how much of a quota's resource an object uses, given that others of its kind do."""
    spec = live.body.get("spec", {})
    storage_class, _, name = resource.rpartition(".storageclass.storage.k8s.io/")
    if live.key.group_kind == POD:
        return pod_refusals.share_of(spec, resource)
    if storage_class and storage_class != spec.get("storageClassName"):
        return Decimal(0)
    if name == "requests.storage":
        return quantity(paths.get(live.body, claims.SIZE))
    if name == "services.nodeports":
        return Decimal(len([port for port in paths.items(spec, "ports") if port.get("nodePort")]))
    return Decimal(name != "services.loadbalancers" or spec.get("type") == "LoadBalancer")
