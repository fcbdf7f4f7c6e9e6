"""What git adds to the standing of apps: a newer commit that nothing has judged, and the policies for their health."""

import copy
import os
import queue
import threading
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from msgspec.structs import replace

from reconciler.api import blame
from reconciler.api.clusters import Clusters
from reconciler.api.project import Project
from reconciler.api.revision import Revision, touched
from reconciler.api.targets import foreign_source, is_blocked
from reconciler.api.teams import Teams
from reconciler.model.app import App
from reconciler.model.errors import ReconcilerError, SourceError
from reconciler.model.policy import Policy
from reconciler.model.record import Authored, Record
from reconciler.model.standing import Standing
from reconciler.source.config import includes
from reconciler.source.config.apps import configuration_file
from reconciler.source.git.repository import Repository
from reconciler.source.git.url import is_url

_SECONDS = 10
"""How long git may take over the next app. In an outage, what the cluster knows must not wait for it."""


class Looked(NamedTuple):
    standing: Standing
    policy: Policy | None = None


class _Platform(NamedTuple):
    location: str
    folder: str
    ref: str
    listing: str


def look(clusters: Clusters, context: str | None, repo: str | None, standings: Sequence[Standing]) -> list[Looked]:
    """Return each standing with what git adds, or with why git was not read."""
    grouped = defaultdict(list)
    for standing in standings:
        if standing.record.binding:
            grouped[_platform_of(standing.record, repo)].append(standing)
    answers: queue.SimpleQueue[Looked] = queue.SimpleQueue()

    def ask(platform: _Platform, its: list[Standing]) -> None:
        for answer in _look_in(clusters, context, platform, its):
            answers.put(answer)

    # A thread that hangs on a remote must not keep the command from ending.
    for group in grouped.items():
        threading.Thread(target=ask, args=group, daemon=True).start()
    slow = f"git did not answer within {_SECONDS} s"
    found = {one.name: Looked(replace(one, unread=slow) if one.record.binding else one) for one in standings}
    with suppress(queue.Empty):
        for _ in range(sum(map(len, grouped.values()))):
            answer = answers.get(timeout=_SECONDS)
            found[answer.standing.name] = answer
    return [found[standing.name] for standing in standings]


def _platform_of(record: Record, repo: str | None) -> _Platform:
    origin = record.listed or record
    is_reachable = is_url(origin.location) or os.path.isdir(origin.location)
    return _Platform(
        repo or (origin.location if is_reachable else "."), origin.folder or "", origin.ref, record.listing
    )


def _look_in(
    clusters: Clusters, context: str | None, platform: _Platform, standings: list[Standing]
) -> Iterator[Looked]:
    flux, argocd = includes.folders_in(platform.listing)
    try:
        source = Repository(platform.location, folder=platform.folder)
        project = Project(
            source, ref=platform.ref or None, context=context, clusters=clusters, flux=flux, argocd=argocd
        )
        snapshot = project.newest()
        listed = (
            Teams(project.revision(snapshot, apps=project.apps_in(snapshot)), project.sources)
            if configuration_file(snapshot)
            else None
        )
    except ReconcilerError as error:
        yield from (Looked(replace(standing, unread=str(error))) for standing in standings)
        return
    for standing in standings:
        try:
            yield _look_at(standing, listed or _by_flags(project, standing.record))
        except ReconcilerError as error:
            yield Looked(replace(standing, unread=str(error)))


def _by_flags(project: Project, record: Record) -> Teams:
    """Return the newest commit with the one app that the flags of its last sync described."""
    assert record.binding
    snapshot, project = project.newest(), copy.copy(project)
    path = os.path.relpath(record.binding.path, snapshot.base or ".")
    project.selection = project.selection._replace(app=(record.app,), path=path, namespace=record.binding.namespace)
    return Teams(project.revision(snapshot), project.sources)


def _look_at(standing: Standing, teams: Teams) -> Looked:
    record, app = standing.record, teams.platform.apps.by_name.get(standing.name)
    if app is None:
        raise SourceError("its reconciler.yaml no longer lists it")
    assert record.binding
    app = replace(app, namespace=app.namespace or record.binding.namespace)
    revision = teams.revision_of(app)
    if foreign_source(revision, app, record):
        raise SourceError(f"it was deployed from {record.location}, which is not at hand. Give that as REPO.")
    record = blame.with_commits(revision, record, (record.running, record.last_deploy))
    standing = replace(standing, record=record, description=revision.description)
    return Looked(_with_newest(standing, revision, app), teams.platform.policy)


def _with_newest(standing: Standing, revision: Revision, app: App) -> Standing:
    record, status, history = standing.record, standing.status, revision.history
    head = revision.snapshot.revision
    judged = status.outcome.revision if status else record.applied
    if head == judged or (head == record.applied and status is None):
        return standing
    if history and not history.has(record.applied):
        raise SourceError("this copy of its repository lacks the deployed commit. Fetch it.")
    # A clone may be behind, and then knows of nothing newer. At its URL, the branch has been moved back.
    if history and not is_url(revision.origin(app).location):
        has_passed_it = history.contains(record.applied, head) and head != record.applied
        if has_passed_it or history.contains(judged, head):
            return standing
    if status and (history is None or history.has(judged)) and not blame.differs(revision, app, judged):
        return standing
    deployed, settings = revision.as_deployed(app, record, record.applied)
    if not touched(deployed, revision, app, settings) or is_blocked(revision, app, record):
        # What was held or invalid has been taken back.
        is_over = status is not None and status.outcome.stopped
        return replace(standing, status=None) if is_over else standing
    return replace(standing, untried=blame.last_change(revision, app, record) or Authored(head))
