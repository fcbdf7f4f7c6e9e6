"""An app's state, stored as Secrets: one for the record, and one for each page of the inventory.

Secrets, because the digest of a weak password can be guessed. Pages, so that a deploy rewrites only what it
touched. Every write names the version that it replaces.
"""

import base64
import secrets
import zlib
from collections.abc import Mapping
from typing import TypeVar

import msgspec
from msgspec.structs import replace

from reconciler.cluster.client import Client, Query, concurrently
from reconciler.cluster.reader import Reader
from reconciler.cluster.resources import NAMESPACES, SECRETS
from reconciler.cluster.transport import ApiError
from reconciler.model.errors import ClusterError
from reconciler.model.names import STATE_LABEL
from reconciler.model.objects import Json, Key, Live
from reconciler.model.record import FORMAT, Entry, Record, State

DEFAULT_NAMESPACE = "reconciler-system"
_PAGE_SIZE = 250

Page = dict[Key, Entry]
_Shape = TypeVar("_Shape")


class StateChanged(ClusterError):
    """Someone else wrote the state since we read it."""


class Unreadable(ClusterError):
    """One app's state is damaged, or of a later release."""


class _Stored(msgspec.Struct):
    data: dict[str, bytes]


class _Format(msgspec.Struct):
    format: int


class _StoredPage(msgspec.Struct):
    format: int
    entries: list[tuple[Key, Entry]]


def as_secret(namespace: str, name: str, app: str, value: msgspec.Struct | Json) -> Json:
    data = {"state": base64.b64encode(zlib.compress(msgspec.json.encode(value), 1)).decode()}
    metadata = {"name": name, "namespace": namespace, "labels": {STATE_LABEL: app}}
    return {"apiVersion": "v1", "kind": "Secret", "type": STATE_LABEL, "metadata": metadata, "data": data}


def query_of(namespace: str, app: str) -> Query:
    return Query(SECRETS, namespace, f"{STATE_LABEL}={app}")


def app_of(secret: Key) -> str:
    """Return the app that one of our Secrets is about."""
    return secret.name.partition(".")[2].partition(".")[0]


def stored_json(secret: Live) -> bytes:
    """Return what a Secret stores. Raises KeyError, zlib.error or msgspec.DecodeError when it is damaged."""
    return zlib.decompress(msgspec.json.decode(secret.raw, type=_Stored).data["state"])


def read_record(secret: Live) -> Record:
    return secret.cached(_record_in)


def watched_record(reader: Reader, namespace: str, app: str) -> Record:
    """Return an app's record from the standing list of all state, with no look at any other's."""
    key = Key(*SECRETS.group_kind, namespace, f"reconciler.{app}")
    try:
        secret = reader.one_of(Query(SECRETS, namespace, STATE_LABEL), key)
    except ApiError as error:
        raise refused(error, namespace) from error
    return read_record(secret) if secret else Record(app)


def _record_in(secret: Live) -> Record:
    return _decode(secret, Record)


def _page_in(secret: Live) -> Page:
    return dict(_decode(secret, _StoredPage).entries)


def _decode(secret: Live, shape: type[_Shape]) -> _Shape:
    try:
        text = stored_json(secret)
        if (found := msgspec.json.decode(text, type=_Format).format) > FORMAT:
            raise Unreadable(
                f"{secret.key} is in format {found}, and this release reads up to {FORMAT}. Upgrade reconciler."
            )
        return msgspec.json.decode(text, type=shape)
    except (KeyError, zlib.error, msgspec.DecodeError) as error:
        raise Unreadable(
            f"{secret.key} holds damaged app state. Restore it, or delete it: the next sync then records the "
            "objects that git lists, and leaves all others running."
        ) from error


def refused(error: ApiError, namespace: str) -> ClusterError:
    if error.code != 403:
        return error
    return ClusterError(
        f"Cannot keep app state in namespace {namespace}: {error}. Grant access to Secrets and Leases there, "
        "or name a namespace of your own with --state-namespace."
    )


def ensure_namespace(client: Client, namespace: str) -> None:
    try:
        client.create(NAMESPACES, {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace}})
    except ApiError as error:
        if error.code != 409:
            raise refused(error, namespace) from error


class Store:
    """One app's state as it was read, and as we have since written it."""

    def __init__(self, reader: Reader, namespace: str, app: str, *, fresh: bool = False) -> None:
        self._reader, self._namespace, self._app = reader, namespace, app
        own = query_of(namespace, app)
        try:
            if fresh:
                found = reader.client.find(own)
            elif not reader.shared:
                found = reader.find(own)
            else:
                found = list(reader.standing(own._replace(labels=STATE_LABEL)).values())
        except ApiError as error:
            raise refused(error, namespace) from error
        name, pages = self._name(), f"{self._name()}."
        self._secrets = {s.key.name: s for s in found if s.key.name == name or s.key.name.startswith(pages)}
        self._reports = [s for s in found if s.key.name in (f"reconciler-outcome.{app}", f"reconciler-notified.{app}")]
        head = self._secrets.get(name)
        self.record = read_record(head) if head else Record(app)
        self._pages: dict[str, Page] = {
            name: secret.cached(_page_in) for name, secret in self._secrets.items() if secret is not head
        }

    def state(self) -> State:
        inventory: Page = {}
        # Without its record nothing binds an inventory to a repository, so it must not license a delete.
        for page in self._pages.values() if self.record.binding else ():
            inventory.update(page)
        return State(self.record, inventory)

    def save_record(self, client: Client, record: Record) -> None:
        if record.binding and not self.record.binding:
            self.save_entries(client, dict.fromkeys(key for page in self._pages.values() for key in page))
        if not record.instance:
            record = replace(record, instance=secrets.token_hex(4))
        self._write(client, self._name(), record)
        self.record = record

    def save_entries(self, client: Client, entries: Mapping[Key, Entry | None]) -> None:
        """Write the pages that these entries change. An entry of None forgets the object."""
        edited = self._edited_pages(entries)

        def save(name: str) -> None:
            self._write(client, name, _StoredPage(FORMAT, list(edited[name].items())))
            self._pages[name] = edited[name]
            self._secrets[name].remember(_page_in, edited[name])

        concurrently(save, edited)

    def delete(self, client: Client) -> None:
        """Delete the state as it was read. The record goes last, so that this can be cut off and repeated."""
        for report in self._reports:
            client.delete(SECRETS, report)
        for name in sorted(self._secrets, key=len, reverse=True):
            client.delete(SECRETS, self._secrets[name], exact=True)
            self._reader.wrote(SECRETS, self._secrets[name], gone=True)

    def _edited_pages(self, entries: Mapping[Key, Entry | None]) -> dict[str, Page]:
        """Return each page that changes. An entry stays on its page, and a new one goes to the first with room."""
        edited: dict[str, Page] = {}
        new = {key: entry for key, entry in entries.items() if entry}
        for name, page in self._pages.items():
            here = page.keys() & entries.keys()
            if any(page[key] != entries[key] for key in here):
                edited[name] = {key: entry for key, old in page.items() if (entry := entries.get(key, old))}
            for key in here:
                new.pop(key, None)
        unplaced, number = list(new.items()), 0
        while unplaced:
            number += 1
            name = self._name(number)
            page = edited.get(name, self._pages.get(name, {}))
            if room := _PAGE_SIZE - len(page):
                edited[name], unplaced = page | dict(unplaced[:room]), unplaced[room:]
        return edited

    def _name(self, page: int = 0) -> str:
        return f"reconciler.{self._app}" + (f".{page}" if page else "")

    def _write(self, client: Client, name: str, value: Record | _StoredPage) -> None:
        body = as_secret(self._namespace, name, self._app, value)
        try:
            if known := self._secrets.get(name):
                body["metadata"]["resourceVersion"] = known.version
            written = (client.replace if known else client.create)(SECRETS, body)
        except ApiError as error:
            if error.code not in (404, 409):
                raise refused(error, self._namespace) from error
            current = client.get(SECRETS, self._namespace, name)
            # The conflict is with ourselves when the first reply was lost and the request repeated.
            if not current or current.body.get("data") != body["data"]:
                raise StateChanged(f"The state of app {self._app} changed during the sync. Run it again.") from error
            written = current
        self._secrets[name] = written
        self._reader.wrote(SECRETS, written)
