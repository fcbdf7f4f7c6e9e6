"""What follows a sync or a rollback by hand: a look at the app's health, and its notifications."""

from collections.abc import Sequence

from msgspec.structs import replace

from reconciler.api import blame, health
from reconciler.api.revision import Revision
from reconciler.cluster.client import concurrently
from reconciler.cluster.reader import Reader
from reconciler.model.app import App
from reconciler.model.app_health import AppHealth
from reconciler.model.app_state import AppStatus
from reconciler.model.errors import ReconcilerError
from reconciler.model.outcome import Outcome, Problem
from reconciler.model.standing import Standing
from reconciler.notify.channels import Channels
from reconciler.notify.ledger import StoredLedger
from reconciler.notify.post import Post, Sender
from reconciler.planning.rulebook import Rulebook


def conclude(platform: Revision, outcomes: Sequence[Outcome], channels: Channels) -> list[Outcome]:
    """Return the outcomes with a warning for each object that is down in an app that needed nothing."""
    apps = {app.name: app for app in platform.apps.selected}
    senders: list[Sender] = []

    def looked_at(outcome: Outcome) -> Outcome:
        app = apps[outcome.name]
        is_idle, listeners = outcome.result == "synced" and not outcome.applied, channels.of(app)
        if not is_idle and not listeners:
            return outcome
        try:
            standing = _standing(platform, app, outcome)
            if listeners:
                ledger = StoredLedger(Reader(platform.readers(app.context).client), platform.state_namespace, app.name)
                senders.append(Sender(standing, listeners, ledger))
        except ReconcilerError as error:
            return _warned(outcome, f"nobody was notified: {error}") if listeners else outcome
        down = standing.health.those("unhealthy") if is_idle else ()
        doubts = (Problem(f"it is as git has it, and unhealthy: {one.cause}", one.key) for one in down)
        return replace(outcome, warnings=(*outcome.warnings, *doubts))

    concluded = concurrently(looked_at, outcomes)
    if senders and (why := _send(channels, senders)):
        return [_warned(concluded[0], f"a notification was not sent: {why}"), *concluded[1:]]
    return concluded


def _standing(platform: Revision, app: App, outcome: Outcome) -> Standing:
    state, reader = platform.state(app), platform.readers(app.context)
    record = state.record
    if outcome.applied:
        reader.refresh()
    commit = record.obstacle.commit if record.obstacle else None
    if commit is None and outcome.stopped and outcome.revision:
        commit = blame.authored(platform, outcome.revision)
    return Standing(
        record=record,
        status=AppStatus(outcome, record.applied, commit=commit),
        health=health.of_app(reader, state, Rulebook(platform.policy)) if record.applied else AppHealth(),
        cluster=outcome.cluster,
        flags=platform.readers.clusters.flags_for(app.context),
        description=platform.description,
    )


def _send(channels: Channels, senders: Sequence[Sender]) -> str | None:
    """Return why something was not sent. It then waits in its ledger for the next sync."""
    post = Post(channels)
    try:
        post.go_round(senders)
    except ReconcilerError as error:
        return str(error)
    return post.trouble


def _warned(outcome: Outcome, message: str) -> Outcome:
    return replace(outcome, warnings=(*outcome.warnings, Problem(message)))
