"""New pods that cannot start beside those of a workload that goes: for a host port, a claim, or a quota's room."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from decimal import Decimal
from typing import NamedTuple

from reconciler.kube import claims, pod_refusals, workloads
from reconciler.kube.kinds import NODE
from reconciler.kube.pods import containers_of
from reconciler.kube.scheduling import fits
from reconciler.model.objects import GroupKind, Json, Key, Live
from reconciler.model.paths import get, items
from reconciler.model.plan import Removal
from reconciler.model.units import quantity
from reconciler.planning.impact import owners, succession
from reconciler.planning.impact.changes import Changes, Form, Write, form_of
from reconciler.planning.impact.removal import running_pods
from reconciler.planning.impact.surroundings import Lookup, Surroundings

ROOM = "room in the quota"
_QUOTA: GroupKind = ("", "ResourceQuota")
_ANY_ADDRESS = ("", "0.0.0.0", "::")
_PROBES = ("livenessProbe", "readinessProbe", "startupProbe")


class _Port(NamedTuple):
    number: object
    protocol: str = "TCP"
    address: str = ""


def lookups(changes: Changes) -> Iterator[Lookup]:
    """Yield the lists that it needs. There are none unless one workload goes and another starts pods."""
    going, starting = _rivals(changes)
    if any(_after_the_same_ports(going, starting)):
        yield Lookup(NODE)
    homes = {gone.key.namespace for gone in going}
    yield from (
        Lookup(_QUOTA, one.key.namespace) for one in starting if one.live is None and one.key.namespace in homes
    )


def find(changes: Changes, surroundings: Surroundings) -> dict[Key, dict[Key, str]]:
    """Return, for each write whose pods would wait for ever, the workloads in their way and what those have."""
    going, starting = _rivals(changes)
    if not starting:
        return {}
    going = [gone for gone in going if running_pods(gone, surroundings)]
    pods = {gone.key: owners.pods_of(gone.rules, gone.live, surroundings) for gone in going}
    starts, found = succession.starts(changes, surroundings), defaultdict[Key, dict[Key, str]](dict)
    for write, gone in _after_the_same_ports(going, starting):
        if not _has_free_nodes(write, starts[write.key].count_for(write) or 1, pods[gone.key], surroundings):
            found[write.key][gone.key] = "host port"
    mounted_by = {claim: gone.key for gone in going for claim in _exclusive_claims(form_of(gone), surroundings)}
    for write in starting:
        start = starts[write.key]
        for claim in _claims(write.new) & mounted_by.keys():
            found[write.key][mounted_by[claim]] = "ReadWriteOncePod claim"
        if start.predecessor and (old := pods.get(start.predecessor.key)):
            count = len(old) if write.behaviour.per_node else start.count_for(write) or 1
            if _needs_their_room(write, count, old, changes, surroundings):
                found[write.key][start.predecessor.key] = ROOM
    return dict(found)


def _rivals(changes: Changes) -> tuple[list[Removal], list[Write]]:
    """Return the workloads that go, and if there are any, those that may start pods."""
    going = [gone for gone in changes.removals if _stays_up(workloads.behaviour(gone.rules))]
    writes = (write for write in changes.writes.values() if going and _stays_up(write.behaviour))
    return going, [one for one in writes if one.new.replicas != 0 and isinstance(get(one.new.template, "spec"), dict)]


def _stays_up(behaviour: workloads.Behaviour) -> bool:
    return behaviour.serves or behaviour.is_pod


def _after_the_same_ports(going: Sequence[Removal], starting: Sequence[Write]) -> Iterator[tuple[Write, Removal]]:
    for gone in going:
        old = form_of(gone)
        if get(old.template, "spec.hostNetwork") or _ports(get(old.template, "spec", {})):
            yield from ((write, gone) for write in starting if _share_ports(write, old))


def _claims(form: Form) -> set[Key]:
    return claims.keys_in(form.key.namespace, claims.named(form.rules, form.body))


def _exclusive_claims(form: Form, surroundings: Surroundings) -> list[Key]:
    found = filter(None, map(surroundings.get, _claims(form)))
    return [claim.key for claim in found if "ReadWriteOncePod" in items(claim.body, "spec.accessModes")]


def _share_ports(write: Write, old: Form) -> bool:
    """Return whether the write takes a port of the node that the old pods listen on."""
    new, held = get(write.new.template, "spec"), get(old.template, "spec", {})
    wanted, theirs = _ports(new) - _ports(get(write.old.template, "spec", {})), _ports(held)
    if write.live is None and not (wanted and theirs) and get(new, "hostNetwork") and get(held, "hostNetwork"):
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


def _has_free_nodes(write: Write, count: int, old_pods: Sequence[Live], surroundings: Surroundings) -> bool:
    if not old_pods or not surroundings.knows(NODE):
        return False
    spec, busy = write.new.template["spec"], {get(pod.body, "spec.nodeName") for pod in old_pods}
    nodes = {node.key.name: node for node in surroundings.of(NODE) if fits(spec, node)}
    if busy.isdisjoint(nodes):
        return True
    # The scheduler keeps pods apart only by the ports that they declare.
    is_declared = any(items(container, "ports") for container in containers_of(spec))
    free = [node for name, node in nodes.items() if name not in busy and not get(node.body, "spec.unschedulable")]
    return is_declared and not write.behaviour.per_node and len(free) >= count


def _needs_their_room(
    write: Write, count: int, old_pods: Sequence[Live], changes: Changes, surroundings: Surroundings
) -> bool:
    """Return whether its pods fit in the namespace's quotas once the old pods are gone, and not before."""
    shortages = []
    for quota in surroundings.of(_QUOTA, write.key.namespace):
        edit = changes.writes.get(quota.key)
        spec = get(edit.new.body if edit else quota.body, "spec", {})
        if spec.get("scopes") or spec.get("scopeSelector"):
            continue
        for resource, limit in get(spec, "hard", {}).items():
            shares = [pod_refusals.share_of(pod.body["spec"], resource) for pod in old_pods]
            # What the template leaves out, a LimitRange fills in as it did for the old pods.
            needed = count * (pod_refusals.share_of(write.new.template["spec"], resource) or max(shares))
            left = quantity(limit) - quantity(get(quota.body, ("status", "used", resource)))
            if needed and needed > left:
                shortages.append(needed - left - sum(shares, Decimal(0)))
    return bool(shortages) and max(shortages) <= 0
