"""A repository's apps, and what can be done with them."""

import logging
import os
from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace as with_fields
from functools import partial
from pathlib import Path
from threading import Event
from typing import Self

from msgspec.structs import replace

from reconciler.api import operations, records, retirement, rollback, upstream, whereabouts
from reconciler.api.clusters import Clusters, Readers
from reconciler.api.options import Options, soak_or_default
from reconciler.api.revision import Revision, Selection
from reconciler.api.status_branch import Publisher
from reconciler.cluster.client import concurrently
from reconciler.deploy.session import Interrupted
from reconciler.model.app import App
from reconciler.model.errors import ReconcilerError, UsageError
from reconciler.model.outcome import Outcome
from reconciler.planning import validation
from reconciler.planning.gate.approvals import from_flags
from reconciler.planning.rulebook import Rulebook
from reconciler.source.config.apps import Apps, apps_as_deployed
from reconciler.source.config.policies import read_policy
from reconciler.source.errors import problems_of
from reconciler.source.git.repository import Repository, Snapshot
from reconciler.source.git.signers import read_keys
from reconciler.source.git.url import is_url
from reconciler.source.render import render
from reconciler.source.source import Editable, Source

log = logging.getLogger(__name__)

_APPS_AT_ONCE = 8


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
    ) -> None:
        if signers is not None:
            read_keys(str(signers))
        self.source = Repository(str(repo)) if isinstance(repo, str | Path) else repo
        self.clusters = clusters or Clusters()
        names = [app] if isinstance(app, str) else app or ()
        self.selection = Selection(
            tuple(sorted(set(names))), path, namespace, context, ref, None if signers is None else str(signers)
        )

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
        record = records.status(clusters, app, context)
        reachable = is_url(record.location) or os.path.isdir(record.location)
        source = Repository(repo or (record.location if reachable else "."), folder=record.folder or "")
        listed = whereabouts.context_in(source, record.ref or None, app, context)
        here, there = (clusters.reader(name).client.connection for name in (context, listed))
        if here.name != there.name:
            raise UsageError(
                f"App {app} was found on {here.name}, but its reconciler.yaml gives it the context {there.name}. "
                "Name the cluster with --context."
            )
        return cls(source, app=app, ref=record.ref or None, context=listed, clusters=clusters, signers=signers)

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

    def validate(self) -> list[Outcome]:
        """Check manifests, configuration and policies, with no cluster."""
        snapshot = self._as_it_stands()
        apps, rulebook = self.selection.apps(snapshot), Rulebook(read_policy(snapshot))
        outcomes = []
        for app in (replace(app, namespace=app.namespace or "default") for app in apps.selected):
            rendered = render(snapshot, app, apps, lambda: None)
            errors, warnings = validation.validate(rendered.manifests, app.namespace, rulebook)
            errors = [*rendered.errors, *errors]
            outcome = Outcome(
                app.name, snapshot.revision, "failed" if errors else "planned", (), len(rendered.manifests)
            )
            outcomes.append(replace(outcome, errors=tuple(errors), warnings=tuple(warnings), skipped=rendered.skipped))
        return outcomes

    def plan(
        self, *, full: bool = False, approve: Iterable[str] = (), confirm_move: bool = False, public: bool = False
    ) -> list[Outcome]:
        """Return what a sync would do. A path is read from its working tree unless `ref` was given.

        `public` also reads the deployed revision, so that a published report may show the values that it holds.
        """
        options = Options(
            self._approvals(approve), full=full, confirm_move=confirm_move, check_lineage=True, public=public
        )
        with self.revision(self._as_it_stands()) as revision:
            return concurrently(operations.plans(revision, options), revision.apps.selected)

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
        options = Options(
            self._approvals(approve),
            wait,
            timeout,
            soak_or_default(soak),
            confirm_move=confirm_move,
            ignore_windows=ignore_windows,
        )
        publisher = Publisher(self.source, enabled=status_commit)
        options = with_fields(options, recorded=publisher.recorded)
        snapshot = self.source.snapshot(self.selection.ref)
        with self.revision(snapshot, writing=True) as revision:
            apps = revision.apps.selected
            self.warn_if_edited(snapshot, apps[0].path if len(apps) == 1 else ".")
            return publisher.publish(_sync_in_order(revision, options))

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
        app, selection = self._only_app("rollback"), self.selection
        name = app.name
        try:
            record = records.status(self.clusters, name, app.context)
            commit = rollback.chosen(record, to)
            source = rollback.source_with(commit, self.source, record)
        except ReconcilerError as error:
            cluster = self.clusters.reader(app.context).client.connection
            return Outcome(name, "", "failed", errors=problems_of(error), cluster=cluster.name, server=cluster.host)
        publisher = Publisher(source, enabled=status_commit)
        options = Options(self._approvals(approve), wait, timeout, soak_or_default(soak), recorded=publisher.recorded)
        place = record.place_of(commit, source.folder)
        snapshot = source.snapshot(commit).based_at(place.folder)
        apps = apps_as_deployed(snapshot, app, place, selection.namespace)
        with Revision(source, selection, snapshot, Readers(self.clusters, apps=1, writing=True), apps) as revision:
            return publisher.publish([operations.rollback(revision, apps.selected[0], options)])[0]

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
        app, options = self._only_app("retirement"), Options(self._approvals(approve), timeout=timeout)
        if keep_objects and (options.approved or not yes):
            raise UsageError("--keep-objects deletes only the app's state. Confirm it with --yes, and drop --approve.")
        record, snapshot = (
            records.status(self.clusters, app.name, app.context),
            self.source.snapshot(self.selection.ref),
        )
        place = record.place_of(record.applied, self.source.folder)
        apps = apps_as_deployed(snapshot, app, place, self.selection.namespace)
        with self.revision(snapshot, apps=apps, writing=True) as revision:
            if not yes and not options.approved:
                return retirement.plan(revision, apps.selected[0], options)
            suspend = partial(records.suspend, self.clusters, app.name, app.context)
            outcome = retirement.retire(
                revision, apps.selected[0], options, suspend, confirmed=yes, keep_objects=keep_objects
            )
            return Publisher(self.source, enabled=status_commit and not keep_objects).publish([outcome])[0]

    def _only_app(self, operation: str) -> App:
        if len(self.selection.app) != 1:
            raise UsageError(f"A {operation} is for one app. Name it with --app NAME.")
        name, selection = self.selection.app[0], self.selection
        return App(name, context=whereabouts.context_in(self.source, selection.ref, name, selection.context) or "")

    def revision(
        self, snapshot: Snapshot, *, apps: Apps | None = None, policies: Snapshot | None = None, writing: bool = False
    ) -> Revision:
        """Read a snapshot as apps. `apps` and `policies` replace its own."""
        apps = apps or self.selection.checked(self.selection.apps(snapshot))
        readers = Readers(self.clusters, apps=len(apps.selected), writing=writing)
        return Revision(self.source, self.selection, snapshot, readers, apps, policies)

    def warn_if_edited(self, snapshot: Snapshot, path: str = ".") -> None:
        if isinstance(self.source, Editable) and self.source.differs(snapshot, path):
            log.warning("The working tree differs from %s. Only that commit is deployed.", snapshot.revision[:12])

    def _as_it_stands(self) -> Snapshot:
        if isinstance(self.source, Editable) and not self.selection.ref:
            return self.source.working_tree()
        return self.source.snapshot(self.selection.ref)

    def _approvals(self, subjects: Iterable[str]) -> frozenset[str]:
        if (approvals := from_flags(list(subjects))) and len(self.selection.app) != 1:
            raise UsageError("An approval is for one app. Name it with --app NAME.")
        return approvals


def _sync_in_order(revision: Revision, options: Options) -> list[Outcome]:
    """Sync several apps at once, each after those that it depends on, and only if they were deployed."""
    apps = revision.apps.selected
    if len(apps) == 1:
        return [operations.sync(revision, apps[0], options)]
    needs = {app.name: [other.name for other in revision.apps.needed_by(app)] for app in apps}
    results: dict[str, Future[Outcome]] = {}
    cancelled = Event()

    def stop() -> None:
        if cancelled.is_set():
            raise Interrupted("interrupted from the keyboard")

    def run(app: App) -> Outcome:
        for name in needs[app.name]:
            if not results[name].result().deployed:
                return operations.failure(revision, app, f"not deployed, because it depends on {name}, which was not")
        # What others depend on has to be healthy before they start.
        needed = any(app.name in names for names in needs.values())
        before = partial(upstream.changes_before, revision, app, lambda other: results[other.name].result())
        mine = with_fields(options, stop=stop, wait=options.wait or needed, needed=needed, upstream=before)
        return operations.sync(revision, app, mine)

    pool = ThreadPoolExecutor(_APPS_AT_ONCE)
    try:
        for app in apps:
            results[app.name] = pool.submit(run, app)
        outcomes = {name: result.result() for name, result in results.items()}
        for app in reversed(apps):
            # Its deletes may have waited for those of the apps that depend on it.
            first, later = outcomes[app.name], (outcomes[name] for name in needs if app.name in needs[name])
            if first.deployed and first.unfinished and any(other.deployed for other in later):
                outcomes[app.name] = upstream.carried_on(first, operations.sync(revision, app, options))
        return list(outcomes.values())
    finally:
        cancelled.set()
        pool.shutdown(cancel_futures=True)
