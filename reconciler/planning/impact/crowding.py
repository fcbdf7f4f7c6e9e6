"""New pods that cannot start beside those of a workload that goes, for want of a host port or a claim."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence, Set
from typing import NamedTuple

from reconciler.kube import claims
from reconciler.kube.kinds import NODE
from reconciler.kube.pods import containers_of
from reconciler.kube.scheduling import fits
from reconciler.model.objects import Json, Key, Live
from reconciler.model.paths import get, items
from reconciler.model.plan import Removal
from reconciler.planning.impact import placement, quota_room, rivals, succession
from reconciler.planning.impact.changes import Changes, Form, Write, form_of
from reconciler.planning.impact.surroundings import Lookup, Surroundings

_ANY_ADDRESS = ("", "0.0.0.0", "::")
_PROBES = ("livenessProbe", "readinessProbe", "startupProbe")


class _Port(NamedTuple):
    number: object
    protocol: str = "TCP"
    address: str = ""


def lookups(changes: Changes) -> Iterator[Lookup]:
    """Yield the lists that show who is crowded. There are none unless one workload goes and another starts pods."""
    going = _on_host(rivals.going(changes))
    if going and any(_share_ports(write, form_of(gone)) for write in rivals.starting(changes) for gone in going):
        yield Lookup(NODE)
    yield from quota_room.lookups(changes)


def find(changes: Changes, surroundings: Surroundings) -> dict[Key, dict[Key, str]]:
    """Return, for each write whose pods would wait for ever, the workloads in their way and what those have."""
    going = rivals.going(changes)
    starting = rivals.starting(changes) if going else []
    if not starting:
        return {}
    pods = rivals.pods_of(going, surroundings)
    going = [gone for gone in going if gone.key in pods]
    starts, found = succession.starts(changes, surroundings), defaultdict[Key, dict[Key, str]](dict)
    listening, placed = _on_host(going), list[tuple[Write, Set[str]]]()
    for write in starting:
        if theirs := {gone.key: pods[gone.key] for gone in listening if _share_ports(write, form_of(gone))}:
            taken = {node for other, nodes in placed if _share_ports(write, other.new) for node in nodes}
            ousted, nodes = _place(write, starts[write.key].count_for(write) or 1, theirs, taken, surroundings)
            placed.append((write, nodes))
            found[write.key] |= dict.fromkeys(ousted, "host port")
    mounted_by = {claim: gone.key for gone in going for claim in _exclusive_claims(form_of(gone), surroundings)}
    for write in starting:
        for claim in _claims(write.new) & mounted_by.keys():
            found[write.key][mounted_by[claim]] = "ReadWriteOncePod claim"
    return dict(found)


def _on_host(going: Sequence[Removal]) -> list[Removal]:
    specs = ((gone, get(form_of(gone).template, "spec", {})) for gone in going)
    return [gone for gone, spec in specs if get(spec, "hostNetwork") or _ports(spec)]


def _claims(form: Form) -> set[Key]:
    return claims.keys_in(form.key.namespace, claims.named(form.rules, form.body))


def _exclusive_claims(form: Form, surroundings: Surroundings) -> list[Key]:
    found = filter(None, map(surroundings.get, _claims(form)))
    return [claim.key for claim in found if "ReadWriteOncePod" in items(claim.body, "spec.accessModes")]


def _share_ports(write: Write, old: Form) -> bool:
    """Return whether the write takes a port of the node that the old pods listen on."""
    new, held = get(write.new.template, "spec"), get(old.template, "spec", {})
    # The ports that it has already are its own only on the nodes where it runs.
    spreads = write.live is None or write.growth > 0 or placement.changed(write)
    own = set() if spreads else _ports(get(write.old.template, "spec", {}))
    wanted, theirs = _ports(new) - own, _ports(held)
    if spreads and not (wanted and theirs) and get(new, "hostNetwork") and get(held, "hostNetwork"):
        # A program need not declare the ports that it listens on, and has the same under any name.
        return not _programs(new).isdisjoint(_programs(held))
    return any(_collide(one, other) for one in wanted for other in theirs)


def _ports(spec: Json) -> set[_Port]:
    found, on_host = set(), get(spec, "hostNetwork")
    for container in containers_of(spec):
        for port in items(container, "ports"):
            if number := get(port, "hostPort") or (on_host and get(port, "containerPort")):
                found.add(_Port(str(number), str(get(port, "protocol", "TCP")), str(get(port, "hostIP", ""))))
        probed = (get(container, (probe, how, "port")) for probe in _PROBES for how in ("httpGet", "tcpSocket", "grpc"))
        found |= {_Port(str(number)) for number in probed if on_host and isinstance(number, int)}
    return found


def _collide(one: _Port, other: _Port) -> bool:
    addresses = {one.address, other.address}
    return one[:2] == other[:2] and (len(addresses) == 1 or not addresses.isdisjoint(_ANY_ADDRESS))


def _programs(spec: Json) -> set[str]:
    """Return its images' names, without a registry or a version."""
    images = (str(get(container, "image", "")) for container in items(spec, "containers"))
    return {image.partition("@")[0].rpartition("/")[2].partition(":")[0] for image in images}


def _place(
    write: Write, count: int, theirs: Mapping[Key, Sequence[Live]], taken: Set[str], surroundings: Surroundings
) -> tuple[list[Key], Set[str]]:
    """Return which of the workloads that have its port must go first, and the nodes that its pods then take."""
    if not all(theirs.values()) or not surroundings.knows(NODE):
        return list(theirs), set()
    spec = write.new.template["spec"]
    nodes = {node.key.name: node for node in surroundings.of(NODE) if fits(spec, node)}
    busy = {key: nodes.keys() & {get(pod.body, "spec.nodeName") for pod in pods} for key, pods in theirs.items()}
    staying = sorted((key for key in busy if busy[key]), key=lambda key: len(busy[key]))
    # The scheduler keeps pods apart only by the ports that they declare.
    if write.behaviour.per_node or not any(items(container, "ports") for container in containers_of(spec)):
        return staying, nodes.keys()
    usable = {name for name, node in nodes.items() if not get(node.body, "spec.unschedulable")} - set(taken)
    ousted: list[Key] = []
    while len(free := usable.difference(*(busy[key] for key in staying))) < count and staying:
        ousted.append(staying.pop())
    return ousted, set(sorted(free)[:count])
