"""Writes each app's news into its ledger, and sends what is due."""

import time
import uuid
from collections import defaultdict
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import NamedTuple

from reconciler.cluster.client import concurrently
from reconciler.model.clock import timestamp
from reconciler.model.standing import Standing
from reconciler.notify import alarms
from reconciler.notify.channels import Channels
from reconciler.notify.ledger import Ledger, Letter, StoredLedger
from reconciler.report.notice import digest_of

_ONE_BY_ONE = 10
_WRITES = 3


class Sender(NamedTuple):
    """An app that may have news."""

    standing: Standing
    channels: Sequence[str]
    ledger: StoredLedger
    patience: alarms.Patience | None = None
    """Without it, what is raised or over is told at once."""


class Post:
    def __init__(self, channels: Channels) -> None:
        self._channels = channels
        self._unsettled: set[str] = set()
        """Letters that were sent, and that their ledgers may still hold."""
        self._refusing: set[str] = set()

    @property
    def trouble(self) -> str | None:
        """Which channels did not take their last letter."""
        names = ", ".join(sorted(map(self._channels.name, set(self._refusing))))
        return f"{names} refused a notification, or did not answer" if names else None

    def go_round(self, senders: Sequence[Sender]) -> None:
        """Raises ClusterError if a ledger cannot be written."""
        claimed = [pair for pair in zip(senders, map(self._claim, senders), strict=True) if pair[1]]
        by_channel = defaultdict(list)
        for _, letters in claimed:
            for letter in letters:
                if letter.id not in self._unsettled:
                    by_channel[letter.channel].append(letter)
        concurrently(self._send, by_channel.values())
        for sender, letters in claimed:
            self._settle(sender.ledger, {letter.id for letter in letters})

    def _claim(self, sender: Sender) -> list[Letter]:
        standing, channels, stored, patience = sender
        for _ in range(_WRITES):
            known, now = stored.value, datetime.now(UTC)
            reading = alarms.read(standing, known.told, now)
            if patience:
                reading = patience.settled(reading, known.told, time.monotonic())
            told, notices = alarms.news(standing, reading, known.told)
            new = [Letter(uuid.uuid4().hex, to, notice, timestamp(now)) for notice in notices for to in channels]
            ledger, due = Ledger(told, (*known.outbox, *new)).claiming(channels, now)
            if stored.save(ledger):
                return due
        return []

    def _send(self, letters: list[Letter]) -> None:
        channel = letters[0].channel
        batches = [[letter] for letter in letters] if len(letters) <= _ONE_BY_ONE else [letters]
        for batch in batches:
            notice = batch[0].notice if len(batch) == 1 else digest_of([letter.notice for letter in batch])
            if not self._channels.send(channel, notice.title, notice.body, notice.kind):
                self._refusing.add(channel)
                return
            self._unsettled.update(letter.id for letter in batch)
        self._refusing.discard(channel)

    def _settle(self, stored: StoredLedger, claimed: set[str]) -> None:
        sent = claimed & self._unsettled
        for _ in range(_WRITES):
            if stored.save(stored.value.settled(sent, claimed - sent, datetime.now(UTC))):
                self._unsettled -= sent
                return
