"""An app as its record knows it, for a rollback or a retirement. Its newest entry may be broken or gone."""

from contextlib import suppress

from msgspec.structs import replace

from reconciler.api import places
from reconciler.api.clusters import Clusters, Readers
from reconciler.api.revision import Revision
from reconciler.api.selection import Selection
from reconciler.api.sources import Sources
from reconciler.model.app import App, SourceName
from reconciler.model.errors import SourceError
from reconciler.model.record import Listed, Record
from reconciler.source.config.apps import Apps, configuration_file, read_apps
from reconciler.source.snapshot import Snapshot
from reconciler.source.source import Source


def as_recorded(app: App, record: Record) -> App:
    """Return the app with the entry or the account that it was last synced with."""
    if record.listed:
        return replace(record.listed.app, context=app.context)
    return replace(app, service_account=record.account)


def entry(platform: Source, selection: Selection, app: App, record: Record) -> App:
    """Return the app at the source that it was deployed from, with the rights that it has now or last had."""
    now = recorded = as_recorded(app, record)
    with suppress(SourceError):
        now = _apps_in(platform.snapshot(selection.ref)).by_name.get(app.name, recorded)
    if now.repository != recorded.repository:
        now = recorded
    return replace(now, context=app.context, ref=recorded.ref)


def revision(
    sources: Sources, selection: Selection, clusters: Clusters, app: App, record: Record, commit: str | None
) -> Revision:
    """Return an earlier deploy's revision, with the app selected as it was then.

    With no commit it is for a retirement, which needs only the newest policies and none of a team's files.
    """
    readers, source = Readers(clusters, apps=1, writing=True), sources.of(app.source)
    place = record.place_of(commit or record.applied, source.folder)
    if commit:
        source, snapshot = places.files(source, commit, place)
    elif record.listed:
        snapshot = _newest_or_empty(sources, app, record)
    else:
        snapshot = source.snapshot(selection.ref)
    if not (record.listed and place.settings):
        apps = places.apps(snapshot, app, place, Apps((), (), configured=True), selection.namespace)
        return Revision(source, selection, snapshot, readers, apps)
    platform = _platform(sources.of(SourceName()), selection, readers, record.listed)
    return platform.over(source, app.source, snapshot, places.apps(snapshot, app, place, platform.apps, None))


def _newest_or_empty(sources: Sources, app: App, record: Record) -> Snapshot:
    """Return a team's newest commit, for its policies. Its repository may have been deleted before its app."""
    with suppress(SourceError):
        return sources.newest(app.source)
    return Snapshot({}, app.repository)


def _platform(source: Source, selection: Selection, readers: Readers, listed: Listed) -> Revision:
    """Return the platform's newest commit or, if that cannot be used, the one that the entry was read from."""
    with suppress(SourceError):
        snapshot = source.snapshot(selection.ref)
        newest = Revision(source, selection, snapshot, readers, _apps_in(snapshot))
        if newest.policy and not newest.unsigned:
            return newest
    snapshot = source.snapshot(listed.commit).based_at(listed.folder)
    return Revision(source, selection, snapshot, readers, _apps_in(snapshot))


def _apps_in(snapshot: Snapshot) -> Apps:
    return read_apps(snapshot) if configuration_file(snapshot) else Apps((), (), configured=False)
