"""What people have been told of an app, and what is still to be sent, kept in its cluster.

Every write names the version that it replaces, so of two processes only one can claim a letter.
"""

import zlib
from collections.abc import Collection, Mapping
from contextlib import suppress
from datetime import datetime, timedelta

import msgspec
from msgspec.structs import replace

from reconciler.cluster.client import Query
from reconciler.cluster.reader import Reader
from reconciler.cluster.resources import SECRETS
from reconciler.cluster.state import as_secret, ensure_namespace, stored_json
from reconciler.cluster.transport import ApiError
from reconciler.model.clock import seconds_since, timestamp
from reconciler.model.names import STATE_LABEL
from reconciler.model.objects import Key, Live
from reconciler.notify.alarms import DRIFT
from reconciler.report.notice import Notice

_CLAIM = 45
"""Seconds for which a letter is left to whoever has begun to send it."""
_LONGEST_PAUSE = 30
_KEPT_FOR = 24 * 3600
_MOST = 100


class Letter(msgspec.Struct, frozen=True):
    """One notice for one channel."""

    id: str
    channel: str
    notice: Notice
    written: str
    not_before: str = ""
    tries: int = 0


class Ledger(msgspec.Struct, frozen=True):
    told: Mapping[str, str] = {}
    """The mark of each topic that is open."""
    outbox: tuple[Letter, ...] = ()

    @property
    def is_at_rest(self) -> bool:
        """Whether nothing in it changes with the time alone."""
        return not self.outbox and DRIFT not in self.told

    def claiming(self, channels: Collection[str], now: datetime) -> tuple["Ledger", list[Letter]]:
        """Return the ledger with the letters that are due claimed, and those. None overtakes another to its channel."""
        kept = [letter for letter in self.outbox[-_MOST:] if seconds_since(letter.written, now) < _KEPT_FOR]
        busy = {letter.channel for letter in kept if letter.not_before > timestamp(now)}
        due = [letter for letter in kept if letter.channel in channels and letter.channel not in busy]
        until = timestamp(now + timedelta(seconds=_CLAIM))
        outbox = (replace(letter, not_before=until) if letter in due else letter for letter in kept)
        return replace(self, outbox=tuple(outbox)), due

    def settled(self, sent: Collection[str], failed: Collection[str], now: datetime) -> "Ledger":
        def later(letter: Letter) -> Letter:
            pause = timedelta(seconds=min(2 ** min(letter.tries + 1, 10), _LONGEST_PAUSE))
            return replace(letter, not_before=timestamp(now + pause), tries=letter.tries + 1)

        unsent = (letter for letter in self.outbox if letter.id not in sent)
        return replace(self, outbox=tuple(later(letter) if letter.id in failed else letter for letter in unsent))


class StoredLedger:
    """One app's ledger as it was read, and as we have since written it. One that is damaged counts as empty."""

    def __init__(self, reader: Reader, namespace: str, app: str) -> None:
        self._reader, self._app = reader, app
        self._key = Key(*SECRETS.group_kind, namespace, f"reconciler-notified.{app}")
        if reader.shared:
            self._secret = reader.one_of(Query(SECRETS, namespace, STATE_LABEL), self._key)
        else:
            self.read_again()

    @property
    def value(self) -> Ledger:
        return self._secret.cached(_ledger_in) if self._secret else Ledger()

    def read_again(self) -> None:
        self._secret = self._reader.client.read(SECRETS, self._key)

    def save(self, ledger: Ledger) -> bool:
        """Return False if someone else has written it since it was read."""
        if ledger == self.value:
            return True
        client, body = self._reader.client, as_secret(self._key.namespace, self._key.name, self._app, ledger)
        try:
            if self._secret:
                body["metadata"]["resourceVersion"] = self._secret.version
            self._secret = (client.replace if self._secret else client.create)(SECRETS, body)
        except ApiError as error:
            if error.code not in (404, 409):
                raise
            if error.code == 404 and self._secret is None:
                ensure_namespace(client, self._key.namespace)
            self.read_again()
            return False
        self._reader.wrote(SECRETS, self._secret)
        return True


def _ledger_in(secret: Live) -> Ledger:
    with suppress(KeyError, zlib.error, msgspec.DecodeError):
        return msgspec.json.decode(stored_json(secret), type=Ledger)
    return Ledger()
