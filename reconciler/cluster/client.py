"""The API's verbs, over plain JSON."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeVar
from urllib.parse import quote

import msgspec

from reconciler.cluster.connect import Connection
from reconciler.cluster.transport import ApiError, not_kubernetes, send
from reconciler.model.names import APP_LABEL, MANAGER
from reconciler.model.objects import Json, Key, Live, Resource

CONCURRENCY = 16
_PAGE = 3000
_APPLY = "application/apply-patch+yaml"
_METADATA_ONLY = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json"

T = TypeVar("T")
R = TypeVar("R")


class Query(NamedTuple):
    """A list to ask for. An empty namespace means all of them."""

    resource: Resource
    namespace: str = ""
    labels: str = ""
    fields: str = ""
    metadata_only: bool = False


class _Owner(msgspec.Struct, gc=False):
    uid: str
    controller: bool = False


class _Labels(msgspec.Struct, gc=False):
    app: str = msgspec.field(name=APP_LABEL, default="")


class _Metadata(msgspec.Struct, rename="camel", gc=False):
    name: str = ""
    namespace: str = ""
    uid: str = ""
    resource_version: str = ""
    labels: _Labels | None = None
    owner_references: tuple[_Owner, ...] = ()
    deletion_timestamp: str | None = None
    continue_: str = msgspec.field(name="continue", default="")


class _Head(msgspec.Struct, gc=False):
    metadata: _Metadata


class _Page(msgspec.Struct):
    metadata: _Metadata
    items: list[msgspec.Raw] | None = None


_head = msgspec.json.Decoder(_Head).decode
_page = msgspec.json.Decoder(_Page).decode


def as_live(resource: Resource, raw: bytes) -> Live:
    """Return an object as the server sent it, with only its metadata decoded."""
    meta, controller = _head(raw).metadata, ""
    for owner in meta.owner_references:
        if owner.controller:
            controller = owner.uid
    return Live(
        Key(*resource.group_kind, meta.namespace, meta.name),
        meta.uid,
        meta.resource_version,
        meta.labels.app if meta.labels else "",
        controller,
        meta.deletion_timestamp is not None,
        raw,
    )


def path_of(resource: Resource, namespace: str = "", name: str = "", subresource: str = "") -> str:
    root = "apis" if "/" in resource.api_version else "api"
    scope = ("namespaces", namespace) if namespace and resource.namespaced else ()
    parts = filter(None, (root, *resource.api_version.split("/"), *scope, resource.plural, name, subresource))
    return "".join(f"/{quote(part, safe='')}" for part in parts)


def concurrently(
    work: Callable[[T], R], items: Iterable[T], on_cancel: Callable[[], None] | None = None, *, most: int = CONCURRENCY
) -> list[R]:
    """Return the result for each item, in order.

    After a failure, work that has not begun never does, and `on_cancel` can hurry the rest.
    """
    items = list(items)
    if len(items) < 2:
        return [work(item) for item in items]
    pool = ThreadPoolExecutor(min(most, len(items)))
    try:
        return list(pool.map(work, items))
    except BaseException:
        if on_cancel:
            on_cancel()
        raise
    finally:
        pool.shutdown(cancel_futures=True)


@dataclass(frozen=True)
class Client:
    connection: Connection
    guard: Callable[[], None] | None = None
    """Called before every attempt at a write. It raises to stop the write."""

    def guarded(self, guard: Callable[[], None]) -> "Client":
        return replace(self, guard=guard)

    def request(
        self,
        method: str,
        path: str,
        query: Mapping[str, Any] | None = None,
        body: Any = None,
        headers: Mapping[str, str] | None = None,
        *,
        warnings: list[str] | None = None,
        **options: Any,
    ) -> bytes:
        before = self.guard if method != "GET" else None
        response = send(self.connection, method, path, query or {}, body, headers or {}, before=before, **options)
        if warnings is not None:
            warnings += (w.partition('"')[2][:-1].replace('\\"', '"') for w in response.headers.getlist("Warning"))
        return response.data

    def get(self, resource: Resource, namespace: str, name: str, **options: Any) -> Live | None:
        try:
            return as_live(resource, self.request("GET", path_of(resource, namespace, name), **options))
        except ApiError as error:
            if error.code == 404:
                return None
            raise
        except msgspec.DecodeError:
            raise not_kubernetes(self.connection) from None

    def read(self, resource: Resource, key: Key) -> Live | None:
        return self.get(resource, key.namespace, key.name)

    def pages(self, query: Query, size: int = _PAGE) -> Iterator[tuple[list[Live], str]]:
        """Yield each page, with the resourceVersion that a watch can start from."""
        path = path_of(query.resource, query.namespace)
        parameters = {"labelSelector": query.labels, "fieldSelector": query.fields, "limit": size}
        headers = {"Accept": _METADATA_ONLY} if query.metadata_only else {}
        while True:
            page = _page(self.request("GET", path, parameters, headers=headers))
            yield [as_live(query.resource, bytes(raw)) for raw in page.items or ()], page.metadata.resource_version
            if not page.metadata.continue_:
                return
            parameters["continue"] = page.metadata.continue_

    def find(self, query: Query) -> list[Live]:
        try:
            return [live for page, _ in self.pages(query) for live in page]
        except msgspec.DecodeError:
            raise not_kubernetes(self.connection) from None

    def apply(self, resource: Resource, body: Json, *, manager: str = MANAGER, **options: Any) -> Live:
        """Apply on the server, taking over any field that another manager set."""
        name = body["metadata"]["name"]
        return self._write("PATCH", resource, body, name, _APPLY, manager, **options)

    def create(self, resource: Resource, body: Json, **options: Any) -> Live:
        return self._write("POST", resource, body, "", "application/json", MANAGER, **options)

    def replace(self, resource: Resource, body: Json, **options: Any) -> Live:
        return self._write("PUT", resource, body, body["metadata"]["name"], "application/json", MANAGER, **options)

    def patch(self, resource: Resource, key: Key, patch: Json, *, manager: str = MANAGER, **options: Any) -> Live:
        """Send a JSON merge patch. `metadata.uid` and `metadata.resourceVersion` in it are preconditions."""
        body = {**patch, "metadata": {**patch.get("metadata", {}), "namespace": key.namespace or None}}
        return self._write("PATCH", resource, body, key.name, "application/merge-patch+json", manager, **options)

    def delete(self, resource: Resource, live: Live, *, propagation: str = "Background", exact: bool = False) -> None:
        """Delete this object and no successor of the same name; with `exact`, only this version of it."""
        preconditions = {"uid": live.uid, "resourceVersion": live.version if exact else None}
        options = {"propagationPolicy": propagation, "preconditions": preconditions}
        try:
            self.request("DELETE", path_of(resource, live.key.namespace, live.key.name), body=options)
        except ApiError as error:
            if error.code != 404:
                raise

    def outlived(self, resource: Resource, live: Live, error: ApiError) -> bool:
        """Return whether a write failed because this object is gone. A conflict alone does not prove that."""
        if not error.stale:
            return error.code == 404
        now = self.read(resource, live.key)
        return now is None or now.uid != live.uid

    def _write(
        self,
        method: str,
        resource: Resource,
        body: Json,
        name: str,
        content_type: str,
        manager: str,
        *,
        dry_run: bool = False,
        subresource: str = "",
        **options: Any,
    ) -> Live:
        query = {
            "fieldManager": manager,
            "force": "true" if content_type == _APPLY else None,
            "dryRun": "All" if dry_run else None,
            "fieldValidation": "Strict" if method == "POST" else None,
        }
        path = path_of(resource, body["metadata"].get("namespace") or "", name, subresource)
        return as_live(resource, self.request(method, path, query, body, {"Content-Type": content_type}, **options))
