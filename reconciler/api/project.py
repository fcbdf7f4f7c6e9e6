"""A repository's apps, and what can be done with them.

Each method imports what it needs, so that a plan's first requests are on their way while the planner is loaded.
"""

import copy
import logging
import os
from collections.abc import Iterable
from dataclasses import replace as with_fields
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Self

from msgspec.structs import replace

from reconciler.api import read_ahead, whereabouts
from reconciler.api.clusters import Clusters, Readers
from reconciler.api.options import Options, soak_or_default
from reconciler.api.selection import Selection
from reconciler.api.sources import Sources
from reconciler.cluster.client import concurrently
from reconciler.model.app import App, Rendered, SourceName
from reconciler.model.errors import ReconcilerError, UsageError
from reconciler.model.included import Included
from reconciler.model.outcome import Outcome
from reconciler.model.policy import Policy
from reconciler.source.config import includes
from reconciler.source.config.apps import Apps, configuration_file
from reconciler.source.config.policies import read_policy
from reconciler.source.errors import problems_of
from reconciler.source.git.repository import Repository, Snapshot
from reconciler.source.git.signers import read_keys
from reconciler.source.git.url import is_url
from reconciler.source.source import Editable, Source

if TYPE_CHECKING:
    from reconciler.api.revision import Revision

log = logging.getLogger(__name__)


class Project:
    """The apps of a repository, or those that `app` names. The arguments are those of the command line.

    Methods raise `ReconcilerError` when the repository or its configuration cannot be read. Whatever goes wrong with
    one app is in that app's outcome.
    """

    def __init__(
        self,
        repo: str | Path | Source = ".",
        *,
        app: str | Iterable[str] | None = None,
        path: str | None = None,
        namespace: str | None = None,
        ref: str | None = None,
        context: str | None = None,
        clusters: Clusters | None = None,
        signers: str | Path | None = None,
        flux: str | None = None,
        argocd: str | None = None,
    ) -> None:
        if signers is not None:
            read_keys(str(signers))
        self.source = Repository(str(repo)) if isinstance(repo, str | Path) else repo
        self.sources, self.own = Sources(self.source), SourceName()
        """`own` is what the apps whose files are in `source` call it."""
        self.clusters = clusters or Clusters()
        names = [app] if isinstance(app, str) else app or ()
        self.selection = Selection(
            tuple(sorted(set(names))),
            path,
            namespace,
            context,
            ref,
            None if signers is None else str(signers),
            flux,
            argocd,
        )
        self._prepare(self.source)

    @classmethod
    def of_app(
        cls,
        app: str,
        clusters: Clusters,
        context: str | None = None,
        repo: str | None = None,
        signers: str | None = None,
    ) -> Self:
        """Return a deployed app, with the source that the cluster has on record for it, or else the current folder."""
        from reconciler.api import records

        record = records.status(clusters, app, context)
        origin = record.listed or record
        reachable = is_url(origin.location) or os.path.isdir(origin.location)
        source = Repository(repo or (origin.location if reachable else "."), folder=origin.folder or "")
        source.read_as(record.listing, origin.ref)
        listed = whereabouts.context_in(source, origin.ref or None, app, context)
        here, there = (clusters.reader(name).client.connection for name in (context, listed))
        if here.name != there.name:
            raise UsageError(
                f"App {app} was found on {here.name}, but its reconciler.yaml gives it the context {there.name}. "
                "Name the cluster with --context."
            )
        flux, argocd = includes.folders_in(record.listing)
        ref = origin.ref or None
        return cls(
            source, app=app, ref=ref, context=listed, clusters=clusters, signers=signers, flux=flux, argocd=argocd
        )

    def _prepare(self, source: Source) -> None:
        if isinstance(source, Repository):
            selection = self.selection
            source.read_as(includes.listing_of(selection.flux, selection.argocd), selection.ref or "")

    def at(self, source: Source) -> Self:
        """Return the same apps, read from another copy of their repository."""
        other = copy.copy(self)
        other.source, other.sources = source, self.sources.beside(source)
        self._prepare(source)
        return other

    @property
    def repository(self) -> Repository:
        """The source, for what only git can do."""
        if not isinstance(self.source, Repository):
            raise UsageError(f"{self.source.location} is not a git repository, so it has no pull requests.")
        return self.source

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.clusters.close()
        self.source.close()
        self.sources.close()

    def validate(self) -> list[Outcome]:
        """Check manifests, configuration and policies, with no cluster."""
        from reconciler.api import offline
        from reconciler.api.teams import Teams

        snapshot = self._as_it_stands()
        with self.revision(snapshot, apps=self.apps_in(snapshot)) as platform:
            self.policy_in(snapshot)
            teams = Teams(platform, self.sources)
            found = {app.name: offline.validate(teams, app) for app in teams.as_they_arrive()}
            return [found[app.name] for app in platform.apps.selected]

    def apps(self) -> Apps:
        """Return the repository's apps, with no cluster and no download."""
        return self.apps_in(self._as_it_stands())

    def render(self, *, hide_secrets: bool = False) -> dict[str, Rendered]:
        """Return each app's manifests, with no cluster. With `hide_secrets` they may be shown, and not be applied."""
        from reconciler.api import offline
        from reconciler.api.teams import Teams

        render = offline.without_secrets if hide_secrets else offline.rendered
        snapshot = self._as_it_stands()
        with self.revision(snapshot, apps=self.apps_in(snapshot)) as platform:
            teams = Teams(platform, self.sources)
            return {app.name: render(teams, app) for app in platform.apps.selected}

    def plan(
        self, *, full: bool = False, approve: Iterable[str] = (), confirm_move: bool = False, public: bool = False
    ) -> list[Outcome]:
        """Return what a sync would do. A path is read from its working tree unless `ref` was given.

        `public` also reads the deployed revision, so that a published report may show the values that it holds.
        """
        options = Options(
            self._approvals(approve), full=full, confirm_move=confirm_move, check_lineage=True, public=public
        )
        with self._to_be_planned(self._as_it_stands(), writing=False) as revision:
            from reconciler.api import operations
            from reconciler.api.teams import Teams

            return concurrently(operations.plans(Teams(revision, self.sources), options), revision.apps.selected)

    def sync(
        self,
        *,
        approve: Iterable[str] = (),
        wait: bool = True,
        timeout: float = 300,
        soak: float | None = None,
        status_commit: bool = True,
        confirm_move: bool = False,
        ignore_windows: bool = False,
    ) -> list[Outcome]:
        """Deploy the commit at `ref`. `timeout` and `soak` are in seconds, for apps that set none."""
        from reconciler.notify.channels import Channels

        options = Options(
            self._approvals(approve),
            wait,
            timeout,
            soak_or_default(soak),
            confirm_move=confirm_move,
            ignore_windows=ignore_windows,
        )
        channels, snapshot = Channels(), self.newest()
        with self._to_be_planned(snapshot, writing=True) as revision:
            from reconciler.api import aftermath, in_order
            from reconciler.api.status_branch import Publisher
            from reconciler.api.teams import Teams

            apps = revision.apps.selected
            publisher = Publisher(self.sources, apps, enabled=status_commit)
            self.warn_if_edited(snapshot, apps[0].path if len(apps) == 1 and not apps[0].has_own_source else ".")
            options = with_fields(options, recorded=publisher.recorded)
            outcomes = publisher.publish(in_order.sync(Teams(revision, self.sources), options))
            return aftermath.conclude(revision, outcomes, channels)

    def rollback(
        self,
        to: str = "",
        *,
        approve: Iterable[str] = (),
        wait: bool = True,
        timeout: float = 300,
        soak: float | None = None,
        status_commit: bool = True,
    ) -> Outcome:
        """Return the app to a deploy in its history, by default the good one before this, and hold it there."""
        from reconciler.api import aftermath, deployed, operations, records, rollback
        from reconciler.api.status_branch import Publisher
        from reconciler.notify.channels import Channels

        app, approved, channels = self._only_app("rollback"), self._approvals(approve), Channels()
        try:
            record = records.status(self.clusters, app.name, app.context)
            app = deployed.entry(self.source, self.selection, app, record)
            commit, sources = rollback.chosen(record, to), self.sources
            if not (app.has_own_source or record.place_of(commit, "").location):
                sources = Sources(rollback.source_with(commit, self.source, record))
            revision = deployed.revision(sources, self.selection, self.clusters, app, record, commit)
        except ReconcilerError as error:
            cluster = self.clusters.reader(app.context).client.connection
            return Outcome(app.name, "", "failed", errors=problems_of(error), cluster=cluster.name, server=cluster.host)
        publisher = Publisher(sources, [app], enabled=status_commit)
        options = Options(approved, wait, timeout, soak_or_default(soak), recorded=publisher.recorded)
        with revision:
            outcomes = publisher.publish([operations.rollback(revision, revision.apps.selected[0], options)])
            return aftermath.conclude(revision, outcomes, channels)[0]

    def retire(
        self,
        *,
        yes: bool = False,
        approve: Iterable[str] = (),
        keep_objects: bool = False,
        timeout: float = 300,
        status_commit: bool = True,
    ) -> Outcome:
        """Delete the app's objects, and then its state. With neither `yes` nor `approve`, only plan that."""
        from reconciler.api import deployed, records, retirement
        from reconciler.api.status_branch import Publisher

        app, options = self._only_app("retirement"), Options(self._approvals(approve), timeout=timeout)
        if keep_objects and (options.approved or not yes):
            raise UsageError("--keep-objects deletes only the app's state. Confirm it with --yes, and drop --approve.")
        record = records.status(self.clusters, app.name, app.context)
        app = deployed.entry(self.source, self.selection, app, record)
        with deployed.revision(self.sources, self.selection, self.clusters, app, record, None) as revision:
            app = revision.apps.selected[0]
            if app.included:
                # Nothing that the other tool's object says may keep its objects, or add to them.
                app = replace(app, included=Included(app.included.tool, app.included.origin))
            if not yes and not options.approved:
                return retirement.plan(revision, app, options)
            suspend = partial(records.suspend, self.clusters, app.name, app.context)
            outcome = retirement.retire(revision, app, options, suspend, confirmed=yes, keep_objects=keep_objects)
            return Publisher(self.sources, [app], enabled=status_commit and not keep_objects).publish([outcome])[0]

    def _only_app(self, operation: str) -> App:
        if len(self.selection.app) != 1:
            raise UsageError(f"A {operation} is for one app. Name it with --app NAME.")
        name, selection = self.selection.app[0], self.selection
        return App(name, context=whereabouts.context_in(self.source, selection.ref, name, selection.context) or "")

    def newest(self) -> Snapshot:
        return self.source.snapshot(self.selection.ref)

    def apps_in(self, snapshot: Snapshot) -> Apps:
        return self.selection.apps(snapshot)

    def listed_in(self, snapshot: Snapshot) -> Apps:
        """Return the snapshot's apps, of which those that `--app` names may have been retired."""
        return self.selection.listed(snapshot)

    def has_apps_in(self, snapshot: Snapshot) -> bool:
        return bool(configuration_file(snapshot) or self.selection.app)

    def policy_in(self, snapshot: Snapshot) -> Policy:
        return read_policy(snapshot)

    def revision(self, snapshot: Snapshot, *, apps: Apps | None = None, policies: Snapshot | None = None) -> "Revision":
        """Read a snapshot as apps. `apps` and `policies` replace its own."""
        from reconciler.api.revision import Revision

        apps = apps or self.selection.checked(self.apps_in(snapshot))
        readers = Readers(self.clusters, apps=len(apps.selected), writing=False)
        return Revision(self.source, self.selection, snapshot, readers, apps, policies)

    def _to_be_planned(self, snapshot: Snapshot, *, writing: bool) -> "Revision":
        apps = self.selection.checked(self.apps_in(snapshot))
        readers = Readers(self.clusters, apps=len(apps.selected), writing=writing)
        read_ahead.begin(readers, apps.selected)
        from reconciler.api.revision import Revision

        return Revision(self.source, self.selection, snapshot, readers, apps)

    def warn_if_edited(self, snapshot: Snapshot, path: str = ".") -> None:
        if isinstance(self.source, Editable) and self.source.differs(snapshot, path):
            log.warning("The working tree differs from %s. Only that commit is deployed.", snapshot.revision[:12])

    def _as_it_stands(self) -> Snapshot:
        if isinstance(self.source, Editable) and not self.selection.ref:
            return self.source.working_tree()
        return self.newest()

    def _approvals(self, subjects: Iterable[str]) -> frozenset[str]:
        from reconciler.planning.gate.approvals import from_flags

        if (approvals := from_flags(list(subjects))) and len(self.selection.app) != 1:
            raise UsageError("An approval is for one app. Name it with --app NAME.")
        return approvals
