"""Syncing several apps at once, each after those that it depends on, and only if they were deployed."""

from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace as with_fields
from datetime import UTC, datetime
from functools import cache, partial
from threading import Event

from reconciler.api import operations, upstream, windows
from reconciler.api.options import Options
from reconciler.api.teams import Teams
from reconciler.deploy.session import Interrupted
from reconciler.model.app import App
from reconciler.model.app_state import previewed
from reconciler.model.errors import ReconcilerError
from reconciler.model.outcome import Outcome

_APPS_AT_ONCE = 32
"""Most of a deploy is waiting for pods and their soak."""


def sync(teams: Teams, options: Options) -> list[Outcome]:
    platform = teams.platform
    apps = platform.apps.selected
    if len(apps) == 1:
        return [_sync(teams, apps[0], options)]
    needs = {app.name: [other.name for other in platform.apps.needed_by(app)] for app in apps}
    needed = {name for names in needs.values() for name in names}
    results: dict[str, Future[Outcome]] = {}
    cancelled = Event()

    def stop() -> None:
        if cancelled.is_set():
            raise Interrupted("interrupted from the keyboard")

    @cache
    def is_deployed(name: str) -> bool:
        return results[name].result().deployed or _lacks_nothing(teams, platform.apps.by_name[name])

    def run(app: App) -> Outcome:
        for name in needs[app.name]:
            if not is_deployed(name):
                return operations.failure(platform, app, f"not deployed, because it depends on {name}, which was not")
        # What others depend on has to be healthy before they start.
        is_needed = app.name in needed
        before = partial(upstream.changes_before, platform, app, lambda other: results[other.name].result())
        mine = with_fields(options, stop=stop, wait=options.wait or is_needed, needed=is_needed, upstream=before)
        return _sync(teams, app, mine)

    pool = ThreadPoolExecutor(_APPS_AT_ONCE)
    try:
        for app in teams.as_they_arrive():
            results[app.name] = pool.submit(run, app)
        outcomes = {app.name: results[app.name].result() for app in apps}
        for app in reversed(apps):
            # Its deletes may have waited for those of the apps that depend on it.
            first, later = outcomes[app.name], (outcomes[name] for name in needs if app.name in needs[name])
            if first.deployed and first.unfinished and any(other.deployed for other in later):
                outcomes[app.name] = upstream.carried_on(first, _sync(teams, app, options))
        return list(outcomes.values())
    finally:
        cancelled.set()
        pool.shutdown(cancel_futures=True)


def _lacks_nothing(teams: Teams, app: App) -> bool:
    """Return whether an app that may not be deployed now runs what this commit asks of it, as the daemon judges it."""
    with suppress(ReconcilerError):
        revision = teams.revision_of(app)
        record = revision.state(app).record
        is_suspended = record.suspended or (app.included is not None and app.included.deploys == "never")
        if is_suspended or windows.closed(app, datetime.now(UTC)):
            outcome = previewed(operations.plan(revision, app, Options()), record)
            return outcome is not None and outcome.deployed
    return False


def _sync(teams: Teams, app: App, options: Options) -> Outcome:
    return operations.at_its_source(teams, app, lambda revision: operations.sync(revision, app, options))
