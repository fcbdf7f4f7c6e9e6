"""What happens in the daemon, as values. Each way of telling people is a sink that takes those that concern it."""

from collections.abc import Callable
from dataclasses import dataclass

from reconciler.model.app import App
from reconciler.model.app_state import AppStatus
from reconciler.model.outcome import Outcome
from reconciler.model.record import Record
from reconciler.model.standing import Standing


@dataclass(frozen=True)
class Applied:
    """A sync wrote to the cluster, whatever came of it."""

    outcome: Outcome
    seconds: float
    """Since the daemon first heard of the commit."""


@dataclass(frozen=True)
class Concluded:
    """A commit has an outcome that was not known before."""

    app: App
    outcome: Outcome
    routine: bool
    """The app was in sync, and the commit has nothing for it."""


@dataclass(frozen=True)
class Waiting:
    app: App
    commit: str
    reason: str


@dataclass(frozen=True)
class Repaired:
    app: App
    outcome: Outcome
    routine: bool
    """Each object is one that keeps being changed back, which has been said already."""


@dataclass(frozen=True)
class DriftLeft:
    app: App
    notes: tuple[str, ...]


@dataclass(frozen=True)
class Looked:
    """How an app stands, each time that its worker has looked."""

    record: Record
    status: AppStatus | None
    commit: str
    """The branch's newest."""


@dataclass(frozen=True)
class Observed:
    """An app's standing has changed: its health, its record, its status, or whether its cluster answers."""

    app: App
    standing: Standing


@dataclass(frozen=True)
class StateChanged:
    """An app's record or status has changed, here or in another process."""

    name: str


@dataclass(frozen=True)
class HandedOn:
    """This replica no longer has the app."""

    name: str


Event = Applied | Concluded | Waiting | Repaired | DriftLeft | Looked | Observed | StateChanged | HandedOn
Sink = Callable[[Event], None]


def app_of(event: Event) -> str:
    match event:
        case Applied(outcome):
            return outcome.name
        case Looked(record):
            return record.app
        case StateChanged(name) | HandedOn(name):
            return name
    return event.app.name
