"""A deploy's writes to the app's state."""

import threading
from collections.abc import Callable, Sequence

from msgspec.structs import replace

from reconciler.cluster.client import Client
from reconciler.cluster.state import Store
from reconciler.kube.workloads import behaviour
from reconciler.model import transitions
from reconciler.model.approval import Trailer
from reconciler.model.objects import Key
from reconciler.model.outcome import Change
from reconciler.model.plan import Intent, Plan
from reconciler.model.record import Entry, HandOver, Record, Stall, State
from reconciler.planning.gate import approvals

Transition = Callable[[Record], Record]


class Journal:
    """It has a client of its own, since an app may have fewer rights than its state needs. Safe to share."""

    def __init__(self, store: Store, client: Client, trailers: Sequence[Trailer]) -> None:
        self._store, self._client, self._trailers = store, client, trailers
        self._entries: dict[Key, Entry | None] = {}
        self._approved: list[Change] = []
        self._noting, self._saving = threading.Lock(), threading.Lock()

    @property
    def record(self) -> Record:
        return self._store.record

    def state(self) -> State:
        """Return the state with everything noted so far, which is saved first."""
        self.save()
        return self._store.state()

    def note_entry(self, key: Key, entry: Entry | None) -> None:
        """Put an object in the inventory at the next save, or with None take it out."""
        with self._noting:
            self._entries[key] = entry

    def note_made(self, change: Change) -> None:
        """Spend the change's approval at the next save."""
        if change.approved:
            with self._noting:
                self._approved.append(change)

    def note_plan(self, plan: Plan) -> None:
        """Note what is about to be written, so that a crash can leave no object or write that we do not know of."""
        for key, entry in plan.entries.items():
            self.note_entry(key, entry)
        for step in plan.steps:
            if (entry := _before_writing(step.intent)) != step.intent.entry:
                self.note_entry(step.key, entry)

    def save_hand_over(self, key: Key, noted: HandOver | None) -> None:
        self.save(lambda record: transitions.hand_over(record, key, noted))

    def save_progress(self, message: str, stall: Stall | None = None) -> None:
        self.save(lambda record: transitions.progress(record, message, stall))

    def save(self, transition: Transition | None = None) -> None:
        """Write what was noted, and then the record, so that the record never claims more than the inventory holds."""
        with self._saving:
            with self._noting:
                entries, lines = dict(self._entries), {f"{made.action} {made.key}" for made in self._approved}
            self._store.save_entries(self._client, entries)
            with self._noting:
                saved = {key for key, entry in entries.items() if self._entries[key] is entry}
                self._entries = {key: entry for key, entry in self._entries.items() if key not in saved}
            record = approvals.spend(self.record, [one for one in self._trailers if one.line in lines])
            record = transition(record) if transition else record
            if record != self.record:
                self._store.save_record(self._client, record)


def _before_writing(intent: Intent) -> Entry:
    """Return an entry that is true whether or not the write is then made."""
    entry, live = intent.entry, intent.live
    if entry and live and entry.uid == live.uid:
        superseded = entry.superseded or not intent.same_manifest
        return replace(entry, decrypted=intent.decrypted or entry.decrypted, superseded=superseded)
    unknown = Entry(intent.resource.api_version, decrypted=intent.decrypted)
    is_gone = live is None and behaviour(intent.rules).runs_once and not intent.desired.manifest.hook
    if entry and is_gone and not intent.same_manifest:
        # The Job that has run must not run again if git goes back to it.
        return replace(unknown, manifest=entry.manifest, superseded=True)
    return unknown
