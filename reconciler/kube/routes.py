"""The hosts that an Ingress or a route newly serves, and the entrances that they come in through."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from reconciler.kube.findings import Finding, Quote, Words, listed, text_at
from reconciler.model import paths
from reconciler.model.objects import Json
from reconciler.model.paths import Path, get, items
from reconciler.model.policy import KindRules


class _Entrance(NamedTuple):
    """A class or a gateway. With no section or port, it stands for all of them."""

    name: str = ""
    namespace: str = ""
    section: str = ""
    port: str = ""

    def covers(self, other: "_Entrance") -> bool:
        is_same = (self.name, self.namespace) == (other.name, other.namespace)
        return is_same and self.section in ("", other.section) and self.port in ("", other.port)

    def words(self) -> Words:
        if not self.name:
            return ()
        namespace: Words = (Quote(self.namespace), "/") if self.namespace else ()
        section: Words = (" at listener ", Quote(self.section)) if self.section else ()
        port: Words = (" on port ", Quote(self.port)) if self.port else ()
        return " through ", *namespace, Quote(self.name), *section, *port


def routed(rules: KindRules, old: Json, new: Json) -> Iterator[Finding]:
    """Yield what `new` routes and `old` does not."""
    is_public = has_annotation(new, rules.public_annotations)
    goes_public = is_public and not has_annotation(old, rules.public_annotations)
    before, hosts_of = _ways_in(rules, old) if old and not goes_public else [], defaultdict(list)
    for host, entrance in _ways_in(rules, new):
        if not any(host == known and through.covers(entrance) for known, through in before):
            hosts_of[entrance].append(host_words(host))
    for entrance, hosts in hosts_of.items():
        yield Finding(("routes ", *listed(hosts), *entrance.words(), " from the internet" if is_public else ""))


def host_words(name: str) -> Words:
    return (Quote(name),) if name else ("any host",)


def has_annotation(body: Json, marks: Iterable[str]) -> bool:
    """Return whether an object has one of these annotations, each given as name=value."""
    pairs = (mark.partition("=") for mark in marks)
    return any(text_at(body, ("metadata", "annotations", name)) == value for name, _, value in pairs)


def _ways_in(rules: KindRules, route: Json) -> list[tuple[str, _Entrance]]:
    """Return each host of a route with each of its entrances. Either is empty where the route names none."""
    hosts = [text_at(host, ()) for host in _values(route, rules.route_hosts)] or [""]
    if get(route, "spec.defaultBackend"):
        hosts.append("")
    named = list(filter(None, _values(route, rules.route_entrances)))
    # A route whose parent is a Service steers a mesh's traffic, which is inside the cluster already.
    entrances = [_entrance(one, route) for one in named if get(one, "kind") != "Service"] if named else [_Entrance()]
    return list(dict.fromkeys((host, entrance) for host in hosts for entrance in entrances))


def _entrance(value: object, route: Json) -> _Entrance:
    if not isinstance(value, dict):
        return _Entrance(text_at(value, ()))
    name, namespace, section, port = (text_at(value, field) for field in ("name", "namespace", "sectionName", "port"))
    return _Entrance(name, "" if namespace == text_at(route, "metadata.namespace") else namespace, section, port)


def _values(route: Json, patterns: Iterable[str]) -> list[object]:
    return [value for pattern in patterns for value in _at(route, paths.parse(pattern))]


def _at(node: object, path: Path) -> list[object]:
    """Return the values at a path. `paths.expand` goes by items' names, and two parents may have the same."""
    if paths.EVERY not in path:
        return [get(node, path)]
    at = path.index(paths.EVERY)
    return [value for item in items(node, path[:at]) for value in _at(item, path[at + 1 :])]
