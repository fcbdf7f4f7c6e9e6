"""The daemon's latest status of an app, as a Secret. It has no diffs, and one that cannot be read counts as absent."""

import zlib
from contextlib import suppress

import msgspec
from msgspec.structs import replace

from reconciler.cluster.client import Query
from reconciler.cluster.reader import Reader
from reconciler.cluster.resources import SECRETS
from reconciler.cluster.state import as_secret, stored_json
from reconciler.model.app_state import AppStatus
from reconciler.model.names import STATE_LABEL
from reconciler.model.objects import Json, Key, Live
from reconciler.report.json import app_json, read_app

_STORED_BYTES = 900_000
_MOST_HELD = 1000


def secret_of(reader: Reader, namespace: str, app: str) -> Live | None:
    return reader.one_of(Query(SECRETS, namespace, STATE_LABEL), Key(*SECRETS.group_kind, namespace, _name(app)))


def read(reader: Reader, namespace: str, app: str) -> AppStatus | None:
    secret = secret_of(reader, namespace, app)
    return secret.cached(_status_in) if secret else None


def write(reader: Reader, namespace: str, app: str, status: AppStatus) -> Live:
    body = as_secret(namespace, _name(app), app, _bare(status))
    if len(body["data"]["state"]) > _STORED_BYTES:
        held = tuple(change for change in status.outcome.changes if change.held)
        shorter = replace(status, outcome=replace(status.outcome, changes=held[:_MOST_HELD], kept=()))
        body = as_secret(namespace, _name(app), app, _bare(shorter))
    secret = reader.client.apply(SECRETS, body)
    reader.wrote(SECRETS, secret)
    return secret


def _name(app: str) -> str:
    return f"reconciler-outcome.{app}"


def _bare(status: AppStatus) -> Json:
    outcome = status.outcome
    changes, reverted = (
        tuple(
            replace(change, diff=(), contents=None, reasons=change.reasons if change.held else ()) for change in listed
        )
        for listed in (outcome.changes, outcome.reverted)
    )
    bare = app_json(replace(outcome, changes=changes, reverted=reverted, skipped=()), public=True)
    return msgspec.structs.asdict(status) | {"outcome": bare}


def _status_in(secret: Live) -> AppStatus | None:
    with suppress(KeyError, ValueError, zlib.error, msgspec.DecodeError):
        stored = msgspec.json.decode(stored_json(secret), type=Json)
        return msgspec.convert({"applied": ""} | stored | {"outcome": read_app(stored["outcome"])}, AppStatus)
    return None
