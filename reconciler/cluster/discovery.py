"""Which kinds the cluster serves."""

from collections.abc import Iterator

import msgspec

from reconciler.cluster.client import Client, concurrently
from reconciler.cluster.transport import not_kubernetes
from reconciler.model.app import ApiResource, Capabilities
from reconciler.model.errors import ClusterError
from reconciler.model.objects import GroupKind, Json, Resource
from reconciler.model.paths import get

_ACCEPT = ",".join(f"application/json;g=apidiscovery.k8s.io;v={v};as=APIGroupDiscoveryList" for v in ("v2", "v2beta1"))


class Catalog(msgspec.Struct, frozen=True):
    version: str
    served: dict[tuple[str, str], Resource]
    """By apiVersion and kind."""
    preferred: dict[GroupKind, Resource]
    unavailable: frozenset[str]
    """Groups whose server does not answer: that their kinds are missing proves nothing."""
    listed: tuple[ApiResource, ...] = ()
    """Everything that discovery names."""

    def capabilities(self) -> Capabilities:
        return Capabilities(self.version, self.listed)


def discover(client: Client) -> Catalog:
    def fetch(path: str) -> Json:
        headers = {} if path == "/version" else {"Accept": f"{_ACCEPT},application/json"}
        try:
            return msgspec.json.decode(client.request("GET", path, headers=headers), type=Json)
        except msgspec.DecodeError:
            raise not_kubernetes(client.connection) from None

    version, *roots = concurrently(fetch, ["/version", "/api", "/apis"])
    if "gitVersion" not in version:
        raise not_kubernetes(client.connection)
    if any("items" not in root for root in roots):
        raise ClusterError(f"Kubernetes {version['gitVersion']} is too old. Use 1.29 or later.")
    served: dict[tuple[str, str], Resource] = {}
    preferred: dict[GroupKind, Resource] = {}
    unavailable = set()
    listed: list[ApiResource] = []
    for group in (group for root in roots for group in root["items"]):
        name = group["metadata"].get("name", "")
        for entry in group.get("versions", ()):
            if entry.get("freshness") == "Stale":
                unavailable.add(name)
                continue
            listed += _listed(name, entry)
            for resource in _resources(name, entry):
                served.setdefault((resource.api_version, resource.kind), resource)
                preferred.setdefault(resource.group_kind, resource)
    return Catalog(version["gitVersion"], served, preferred, frozenset(unavailable), tuple(sorted(listed)))


def _listed(group: str, entry: Json) -> Iterator[ApiResource]:
    api_version = f"{group}/{entry['version']}".lstrip("/")
    for found in entry.get("resources", ()):
        named = {f"{found['resource']}/{sub['subresource']}": sub for sub in found.get("subresources", ())}
        for plural, one in {found["resource"]: found, **named}.items():
            if kind := get(one, "responseKind.kind"):
                yield ApiResource(api_version, kind, plural, found["scope"] == "Namespaced")


def _resources(group: str, entry: Json) -> Iterator[Resource]:
    """Yield the resources of one version of a group that can be applied."""
    for found in entry.get("resources", ()):
        verbs = found.get("verbs") or ()
        if "patch" in verbs:
            subresources = [sub["subresource"] for sub in found.get("subresources", ())]
            yield Resource(
                f"{group}/{entry['version']}".lstrip("/"),
                found["responseKind"]["kind"],
                found["resource"],
                found["scope"] == "Namespaced",
                scalable="scale" in subresources,
                has_status="status" in subresources,
                listable="list" in verbs,
            )
