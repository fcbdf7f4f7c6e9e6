"""One snapshot of a repository, read as apps and turned into targets."""

import threading
from contextlib import suppress
from functools import cached_property, partial
from typing import NamedTuple, Self

from msgspec.structs import replace

from reconciler.api import lineage
from reconciler.api.clusters import Readers
from reconciler.api.lookups import Lookups, outside, without_secrets
from reconciler.api.other_apps import RepositoryApps
from reconciler.cluster.state import Store
from reconciler.model.app import App, Capabilities, Look, Rendered, Scene
from reconciler.model.errors import ReconcilerError, UsageError
from reconciler.model.objects import Key
from reconciler.model.operation import SYNC, Operation
from reconciler.model.policy import Policy
from reconciler.model.record import Record, State
from reconciler.model.release import Occasion
from reconciler.model.transitions import Origin
from reconciler.observe.target import Target
from reconciler.planning.desired.other_apps import Listing, Listings
from reconciler.planning.desired.resolve import resolve
from reconciler.planning.gate import approvals
from reconciler.source.config import each
from reconciler.source.config.apps import Apps, apps_as_deployed, configuration_file, read_apps
from reconciler.source.config.policies import read_policy
from reconciler.source.git import signers
from reconciler.source.git.history import History
from reconciler.source.git.repository import Snapshot
from reconciler.source.inputs import Mask
from reconciler.source.render import render, render_chart
from reconciler.source.source import Source


class Selection(NamedTuple):
    app: tuple[str, ...] = ()
    """The names given with `--app`. None of them means every app."""
    path: str | None = None
    namespace: str | None = None
    context: str | None = None
    ref: str | None = None
    signers: str | None = None
    """The file of the keys by which a commit must be signed."""

    def apps(self, snapshot: Snapshot) -> Apps:
        return read_apps(snapshot, self.app, self.path, self.namespace, self.context)

    def checked(self, apps: Apps) -> Apps:
        """Return the apps, unless `--context` reads as a choice among a fleet's clusters, which it is not."""
        if self.context and not self.app and any(self.context in each.contexts_of(entry) for entry in apps.fleets):
            raise UsageError(
                "--context does not narrow a fleet, which goes to all its clusters. "
                "Choose its apps with --app, or drop --context and give the other apps theirs in the file."
            )
        return apps

    def listed(self, snapshot: Snapshot) -> Apps:
        """Return the snapshot's apps. A name in `--app` that its `reconciler.yaml` lacks selects nothing."""
        if not self.app or not configuration_file(snapshot):
            return self.apps(snapshot)
        every = self._replace(app=(), path=None).apps(snapshot)
        if names := tuple(app.name for app in every.all if app.name in self.app):
            return self._replace(app=names).apps(snapshot)
        return replace(every, selected=())


class Untrusted(NamedTuple):
    """Makes a revision fit for a pull request: nothing is rendered with a secret's value."""

    mask: Mask
    apps: Apps
    """The base's, whose namespaces alone a chart may look into."""


class Revision:
    """`apps` and `policies` replace the snapshot's own, as a pull request may not choose its cluster or its rules."""

    def __init__(
        self,
        source: Source,
        selection: Selection,
        snapshot: Snapshot,
        readers: Readers,
        apps: Apps | None = None,
        policies: Snapshot | None = None,
        untrusted: Untrusted | None = None,
    ) -> None:
        self.snapshot, self.readers, self.state_namespace = snapshot, readers, readers.state_namespace
        self._source, self._selection = source, selection
        self._apps, self._policies = apps, policies or snapshot
        self._untrusted, self.mask = untrusted, untrusted.mask if untrusted else None
        self._listings: dict[str, Listings] = {}
        self._lock = threading.Lock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.readers.close()

    @cached_property
    def apps(self) -> Apps:
        return self._apps or self._selection.apps(self.snapshot)

    def masked(self, mask: Mask, base_apps: Apps | None = None) -> "Revision":
        """Return this revision under a mask, which every revision that is reached from it has too."""
        apps = self._untrusted.apps if self._untrusted else base_apps
        assert apps
        untrusted = Untrusted(mask, apps)
        return Revision(
            self._source, self._selection, self.snapshot, self.readers, self._apps, self._policies, untrusted
        )

    def in_base(self, app: App) -> Rendered | None:
        """Return what the base of a pull request renders for this app, if it has the app on the same cluster."""
        old = self._base_app(app)
        if old is None:
            return None
        assert self._untrusted
        return self._other(self._untrusted.mask.base, self._untrusted.apps).rendered(old)

    def _base_app(self, app: App) -> App | None:
        apps = self._untrusted.apps.all if self._untrusted else ()
        return next((old for old in apps if (old.name, old.context) == (app.name, app.context)), None)

    def _other(self, snapshot: Snapshot, apps: Apps) -> "Revision":
        return Revision(self._source, self._selection, snapshot, self.readers, apps, untrusted=self._untrusted)

    def at(self, ref: str | None) -> "Revision":
        if ref == self.snapshot.revision and not self.snapshot.uncommitted:
            return self
        snapshot, selection = self._source.snapshot(ref), self._selection
        if configuration_file(snapshot):
            selection = selection._replace(app=(), path=None)
        return Revision(self._source, selection, snapshot, self.readers, untrusted=self._untrusted)

    def latest(self) -> "Revision":
        return self.at(self._selection.ref)

    @cached_property
    def policy(self) -> Policy:
        return read_policy(self._policies)

    def resolved(self, app: App) -> App:
        return app if app.namespace else replace(app, namespace=self.readers(app.context).client.connection.namespace)

    def rendered(self, app: App) -> Rendered:
        def capabilities() -> Capabilities:
            return self.readers(app.context).catalog().capabilities()

        return render(self.snapshot, self.resolved(app), self.apps, capabilities, self.mask)

    def rendered_for(self, app: App, occasion: Occasion, number: int) -> Rendered:
        """Return a chart's manifests for an install or upgrade, with what it looks up."""
        app, blind, reader = self.resolved(app), self.rendered(app), self.readers(app.context)
        namespaces = _namespaces(app, blind)
        lookups = Lookups(reader.client, namespaces & self._base_namespaces(app) if self.mask else namespaces)
        lookups.prefetch(blind.lookups)

        def render_with(look: Look) -> Rendered:
            scene = Scene(occasion, number, look)
            return render_chart(self.snapshot, app, self.apps, reader.catalog().capabilities(), scene, self.mask)

        seen = render_with(partial(lookups.names_and_keys, self.mask.variant) if self.mask else lookups)
        if seen.errors and lookups.found_secrets and not self.mask:
            return without_secrets(seen, render_with(lookups.masked))
        return replace(seen, warnings=outside(seen.lookups, namespaces))

    def _base_namespaces(self, app: App) -> set[str]:
        old, rendered = self._base_app(app), self.in_base(app)
        return _namespaces(self.resolved(old), rendered) if old and rendered else set()

    def state(self, app: App) -> State:
        return Store(self.readers(app.context), self.state_namespace, app.name).state()

    @property
    def history(self) -> History | None:
        """None for a source that has none, and for files that are in no commit."""
        return self._source.history if self.snapshot.revision else None

    def origin(self, app: App) -> Origin:
        binding = self._source.binding(self.snapshot, self.resolved(app))
        return Origin(binding, self._source.location, self.snapshot.base, self._selection.ref or "")

    def candidate(self, origin: Origin) -> lineage.Candidate | None:
        return lineage.Candidate(self.history, self.snapshot.revision, self._ref, origin) if self.history else None

    @cached_property
    def _ref(self) -> str | None:
        return self.history.git.full_name(self._selection.ref or "HEAD") if self.history else None

    def why_unsigned(self, commit: str) -> str | None:
        """Return why a commit may be neither deployed nor taken as an approval, if signatures are asked for."""
        file, history = self._selection.signers, self._source.history
        if file is None or (history and signers.is_signed(history.git, commit, signers.read_keys(file))):
            return None
        return f"commit {commit[:8]} is not signed by a key that --signers lists"

    def target(self, app: App, operation: Operation = SYNC, rendered: Rendered | None = None) -> Target:
        app, origin = self.resolved(app), self.origin(app)
        others = self.others(app, origin)
        if not operation.goes_back:
            others = replace(others, downstream=partial(self.downstream, app))
        return Target(
            app,
            self.snapshot.revision,
            rendered or self.rendered(app),
            self.policy,
            origin,
            self.state_namespace,
            others,
            self.snapshot.uncommitted,
            operation,
        )

    def as_then(self, app: App) -> App:
        """Return the app with the settings that this revision gave it, on the cluster where it is now."""
        settings = next((other for other in self.apps.all if other.name == app.name), app)
        return replace(settings, context=app.context)

    def as_deployed(self, app: App, record: Record, commit: str) -> tuple["Revision", App]:
        """Return a commit and the app's settings in it, read from the folder that it was deployed from."""
        place = record.place_of(commit, self.snapshot.base)
        snapshot = self._source.snapshot(commit).based_at(place.folder)
        apps = apps_as_deployed(snapshot, app, place, self._selection.namespace)
        return self._other(snapshot, apps), apps.selected[0]

    def with_files_of(self, commit: str) -> "Revision":
        """Return another commit, read with this one's apps."""
        snapshot = self._source.snapshot(commit).based_at(self.snapshot.base)
        return self._other(snapshot, self.apps)

    def newer_heads(self, record: Record) -> list[str]:
        """Return where the app's branch stands, as far as we can learn, unless that is behind the applied revision."""
        heads = [lineage.branch_tip(self.history, record)] if self.history else []
        with suppress(ReconcilerError):
            heads.append(self._source.snapshot(record.ref or None).revision)
        history = self.history
        behind = {head for head in heads if head and history and history.contains(record.applied, head)}
        if history and not history.has(record.applied):
            # This clone has not even seen the applied revision, so whatever it has is older.
            behind.update(head for head in heads[1:] if head)
        return [head for head in heads if head and head not in behind]

    def has_approvals(self, app: App, since: str) -> bool:
        """Return whether a commit after `since` has a trailer for this app."""
        commits = self.history.mentioning(approvals.WORD, self.snapshot.revision, since=since) if self.history else []
        return any(True for commit in commits for _ in approvals.trailers_in(app.name, commit))

    def others(self, app: App, origin: Origin) -> RepositoryApps:
        """Return the other apps of this revision, as this one's plan may ask about them."""
        reader, listings = self.readers(app.context), partial(self._listings_for, app)
        candidate = partial(self.candidate, origin)
        return RepositoryApps(app.name, self.apps, origin, reader, self.state_namespace, listings, candidate)

    def _listings_for(self, app: App) -> Listings:
        with self._lock:
            if app.context not in self._listings:
                self._listings[app.context] = self._render_all(app) if len(self.apps.all) > 1 else Listings()
            found = self._listings[app.context]
        unreadable = tuple(name for name in found.unreadable if name != app.name)
        return Listings(app.name, found.by_key, unreadable, found.homes)

    def _render_all(self, app: App) -> Listings:
        """Return what each app on this one's cluster lists."""
        by_key: dict[Key, list[Listing]] = {}
        homes: dict[str, tuple[str, ...]] = {}
        unreadable = []
        served = self.readers(app.context).catalog().served
        for other in self.apps.all:
            if not self.same_cluster(app, other):
                continue
            rendered = self.rendered(other)
            if rendered.errors and rendered.lookups:
                rendered = self.rendered_for(other, "install", 1)
            if rendered.errors:
                unreadable.append(other.name)
            resolved = resolve(rendered.manifests, served, self.resolved(other).namespace)
            for key, desired in resolved.desired.items():
                if desired.manifest.implied:
                    homes[key.name] = (*homes.get(key.name, ()), other.name)
                else:
                    by_key.setdefault(key, []).append(Listing(other.name, desired.manifest))
            for key in {error.key for error in resolved.errors if error.key} - resolved.desired.keys():
                by_key.setdefault(key, []).append(Listing(other.name, None))
        return Listings(by_key=by_key, unreadable=tuple(unreadable), homes=homes)

    def downstream(self, app: App) -> list[str]:
        """Return the apps on its cluster that depend on this one, directly or not, and whether selected or not."""
        names = {app.name}
        for other in self.apps.all:
            if not names.isdisjoint(other.depends_on):
                names.add(other.name)
        later = (other for other in self.apps.all if other.name in names and other.name != app.name)
        return [other.name for other in later if self.same_cluster(app, other)]

    def same_cluster(self, app: App, other: App) -> bool:
        try:
            return len({self.readers(one.context).client.connection.host for one in (app, other)}) == 1
        except ReconcilerError:
            return False


def _namespaces(app: App, rendered: Rendered) -> set[str]:
    return {app.namespace, *(one.namespace for one in rendered.manifests)} - {""}


def touched(before: Revision, after: Revision, app: App) -> bool:
    old, new = before.rendered(app), after.rendered(app)
    # A chart that refuses stand-ins has no digest.
    if after.mask and new.errors and old.edition != new.edition:
        return True
    return (old.digest, old.errors) != (new.digest, new.errors)
