"""One snapshot of a repository, read as apps and turned into targets."""

import threading
from contextlib import suppress
from functools import cached_property, partial
from typing import NamedTuple, Self

from msgspec.structs import replace

from reconciler.api import lineage, listings, places
from reconciler.api.clusters import Readers
from reconciler.api.included import Outside
from reconciler.api.lookups import Lookups, given_object, outside, without_secrets
from reconciler.api.other_apps import RepositoryApps
from reconciler.api.selection import Selection
from reconciler.cluster.reader import Reader
from reconciler.cluster.state import Store
from reconciler.model.app import App, Capabilities, Look, ReadObject, Rendered, Scene, SourceName
from reconciler.model.errors import ReconcilerError
from reconciler.model.operation import SYNC, Operation
from reconciler.model.policy import Ignore, Policy
from reconciler.model.record import Listed, Record, State
from reconciler.model.release import Occasion
from reconciler.model.revisions import commit_of
from reconciler.model.transitions import Origin
from reconciler.observe.target import Target
from reconciler.planning.desired.other_apps import Listings
from reconciler.planning.gate import approvals
from reconciler.source.config.apps import Apps, configuration_file
from reconciler.source.config.policies import read_policy, tightened
from reconciler.source.git import signers
from reconciler.source.git.history import History
from reconciler.source.git.repository import Snapshot
from reconciler.source.inputs import Mask
from reconciler.source.render import render
from reconciler.source.source import Source


class Untrusted(NamedTuple):
    """Makes a revision fit for a pull request: nothing is rendered with a secret's value."""

    mask: Mask
    apps: Apps
    """The base's, whose namespaces alone a chart may look into."""


class Revision:
    """`apps` and `policies` replace the snapshot's own, as a pull request may not choose its cluster or its rules.

    With a `platform`, the snapshot is of an app's own source. That revision then lists the apps and has the policies.
    """

    def __init__(
        self,
        source: Source,
        selection: Selection,
        snapshot: Snapshot,
        readers: Readers,
        apps: Apps | None = None,
        policies: Snapshot | None = None,
        untrusted: Untrusted | None = None,
        platform: "Revision | None" = None,
    ) -> None:
        self.snapshot, self.readers, self.state_namespace = snapshot, readers, readers.state_namespace
        self._source, self._selection, self.platform = source, selection, platform
        self._apps, self._policies = apps, policies or snapshot
        self.untrusted, self.mask = untrusted, untrusted.mask if untrusted else None
        self._listings: dict[str, Listings] = {}
        self._outside = Outside(readers)
        self._lock = threading.Lock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self.platform is None:
            self.readers.close()

    @cached_property
    def apps(self) -> Apps:
        return self._apps or self._selection.apps(self.snapshot)

    @property
    def description(self) -> tuple[str, ...]:
        return (self.platform or self)._selection.description()

    def masked(self, mask: Mask, base_apps: Apps | None = None) -> "Revision":
        """Return this revision under a mask, which every revision that is reached from it has too."""
        apps = self.untrusted.apps if self.untrusted else base_apps
        assert apps
        untrusted = Untrusted(mask, apps)
        return Revision(
            self._source,
            self._selection,
            self.snapshot,
            self.readers,
            self._apps,
            self._policies,
            untrusted,
            self.platform,
        )

    def over(
        self, source: Source, name: SourceName, snapshot: Snapshot, apps: Apps, policies: Snapshot | None = None
    ) -> "Revision":
        """Return a commit of the source that some of this revision's apps have of their own."""
        selection = self._selection._replace(ref=name.ref or None)
        return Revision(source, selection, snapshot, self.readers, apps, policies, platform=self)

    def in_base(self, app: App) -> Rendered | None:
        """Return what the base of a pull request renders for this app, if it has the app on the same cluster."""
        old = self._base_app(app)
        if old is None:
            return None
        assert self.untrusted
        return self._other(self.untrusted.mask.base, self.untrusted.apps).rendered(old)

    def _base_app(self, app: App) -> App | None:
        old = self.untrusted.apps.by_name.get(app.name) if self.untrusted else None
        return old if old and (old.context, old.repository) == (app.context, app.repository) else None

    def _other(self, snapshot: Snapshot, apps: Apps) -> "Revision":
        return Revision(
            self._source, self._selection, snapshot, self.readers, apps, None, self.untrusted, self.platform
        )

    def at(self, ref: str | None) -> "Revision":
        if ref == self.snapshot.revision and not self.snapshot.uncommitted:
            return self
        snapshot, selection = self._source.snapshot(ref and commit_of(ref)), self._selection
        if self.platform:
            return self._other(snapshot, self.apps)
        if configuration_file(snapshot):
            selection = selection._replace(app=(), path=None)
        return Revision(self._source, selection, snapshot, self.readers, untrusted=self.untrusted)

    def latest(self) -> "Revision":
        return self.at(self._selection.ref)

    @cached_property
    def policy(self) -> Policy:
        return tightened(self.platform.policy, self._policies) if self.platform else read_policy(self._policies)

    def policy_for(self, app: App) -> Policy:
        policy = self.policy.for_app(app.name)
        if not (app.included and app.included.ignored):
            return policy
        own = (
            Ignore(one.fields, one.managers, kinds=one.kinds, namespaces=one.namespaces, names=one.names)
            for one in app.included.ignored
        )
        return replace(policy, user=replace(policy.user, ignore=(*policy.user.ignore, *own)))

    def reader(self, app: App) -> Reader:
        """Return a reader with the app's rights. Its state is kept with our own, through `readers`."""
        return self.readers.acting_as(app.context, app.account)

    def resolved(self, app: App) -> App:
        """Return the app with its charts' versions, and with what only a cluster knows: its namespace and limits."""
        if not app.namespace:
            app = replace(app, namespace=self.readers(app.context).client.connection.namespace)
        return self.pinned(self._outside.limited(app))

    def pinned(self, app: App) -> App:
        """Return the app with its charts' versions, which needs no cluster."""
        return self._outside.pinned(app, self.apps.places.get(app.name, "")) if app.included else app

    def rendered(self, app: App) -> Rendered:
        def capabilities() -> Capabilities:
            return self.readers(app.context).catalog().capabilities()

        return render(self.snapshot, self.resolved(app), self.apps, capabilities, self.mask, cluster=self._cluster(app))

    def rendered_for(self, app: App, occasion: Occasion, number: int) -> Rendered:
        """Return a chart's manifests for an install or upgrade, with what it looks up."""
        app, blind, reader = self.resolved(app), self.rendered(app), self.reader(app)
        namespaces = _namespaces(app, blind)
        visible = namespaces & self._base_namespaces(app) if self.mask else namespaces
        lookups = Lookups(reader.client, visible, cluster_wide=not app.is_confined)
        lookups.prefetch(blind.lookups)

        def render_with(look: Look) -> Rendered:
            scene = Scene(occasion, number, look)
            capabilities, cluster = reader.catalog().capabilities, self._cluster(app)
            return render(self.snapshot, app, self.apps, capabilities, self.mask, scene=scene, cluster=cluster)

        seen = render_with(partial(lookups.names_and_keys, self.mask.variant) if self.mask else lookups)
        if seen.errors and lookups.found_secrets and not self.mask:
            return without_secrets(seen, render_with(lookups.masked))
        return replace(
            seen, warnings=(*seen.warnings, *outside(seen.lookups, namespaces, cluster_wide=not app.is_confined))
        )

    def _cluster(self, app: App) -> ReadObject:
        return lambda key: given_object(self.reader(app), key)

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
        app = self.resolved(app)
        return Origin(
            self._source.binding(self.snapshot.named(self._commit), app),
            self._source.location,
            self.snapshot.base,
            self._selection.ref or "",
            listed=self.platform.listed(app) if self.platform else None,
            account=app.account,
            pins=app.included.pins if app.included else {},
            listing=(self.platform or self).snapshot.listing,
        )

    def listed(self, app: App) -> Listed:
        """Return the entry of an app with a source of its own, as read from this commit."""
        origin = self.origin(App(app.name, namespace=app.namespace, context=app.context))
        entry = replace(self.resolved(app), context="")
        return Listed(entry, self._commit, origin.binding, origin.location, origin.folder, origin.ref)

    @property
    def _commit(self) -> str:
        return commit_of(self.snapshot.revision)

    def candidate(self, origin: Origin) -> lineage.Candidate | None:
        return lineage.Candidate(self.history, self._commit, self._ref, origin) if self.history else None

    @cached_property
    def _ref(self) -> str | None:
        return self.history.git.full_name(self._selection.ref or "HEAD") if self.history else None

    def why_unsigned(self, commit: str) -> str | None:
        """Return why a commit may be neither deployed nor taken as an approval, if signatures are asked for."""
        file, history = self._selection.signers, self._source.history
        if file is None:
            return None
        if history is None:
            return f"--signers checks commits, and {self._source.location} has none"
        if signers.is_signed(history.git, commit_of(commit), signers.read_keys(file)):
            return None
        return f"commit {commit[:8]} is not signed by a key that --signers lists"

    @property
    def unsigned(self) -> str | None:
        """Why this revision may not be deployed: its own commit, or the one that lists its apps, lacks a signature."""
        if self.platform and (why := self.platform.unsigned):
            return f"the platform's {why}"
        return self.why_unsigned(self.snapshot.revision)

    def why_unverified(self, app: App) -> str | None:
        """Return why an app may not be deployed, if the other tool would check a signature that nothing checks here."""
        if app.included and app.included.verified and self._selection.signers is None:
            return f"Flux verifies the signatures of {app.included.verified}. Give its keys with --signers FILE"
        if app.included and app.included.signed_artifact:
            return (
                f"Flux verifies the signature of {app.included.signed_artifact}, and reconciler cannot. "
                "Pin it with an OCIRepository's ref.digest, or remove its verify"
            )
        return None

    def target(self, app: App, operation: Operation = SYNC, rendered: Rendered | None = None) -> Target:
        app, origin = self.resolved(app), self.origin(app)
        others = self.others(app, origin)
        if not operation.goes_back:
            others = replace(others, downstream=partial(self.downstream, app))
        return Target(
            app,
            self.snapshot.revision,
            rendered or self.rendered(app),
            self.policy_for(app),
            origin,
            self.state_namespace,
            others,
            self.snapshot.uncommitted,
            operation,
            read_elsewhere=self._outside.tools_object,
            is_defined=(self.platform or self).apps.is_defined,
        )

    def as_then(self, app: App) -> App:
        """Return the app with the settings that this revision gave it, and the cluster and rights that it has now."""
        return self.apps.by_name.get(app.name, app).placed_as(app)

    def as_deployed(self, app: App, record: Record, commit: str) -> tuple["Revision", App]:
        """Return a commit and the app's settings in it, read from the folder that it was deployed from."""
        place = record.place_of(commit, self.snapshot.base)
        source, snapshot = places.files(self._source, commit, place)
        apps = places.apps(snapshot, app, place, self.apps, self._selection.namespace)
        # The platform's own commits have no team's policies.
        platform = self.platform if place.settings else None
        then = Revision(source, self._selection, snapshot, self.readers, apps, None, self.untrusted, platform)
        return then, apps.selected[0]

    def with_files_of(self, commit: str) -> "Revision":
        """Return another commit, read with this one's apps."""
        snapshot = self._source.snapshot(commit_of(commit)).based_at(self.snapshot.base)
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
        listed, candidate = partial(self._listings_for, app), partial(self.candidate, origin)
        apps = self.platform.apps if self.platform else self.apps
        readers = self.readers(app.context), self.reader(app)
        return RepositoryApps(app, apps, origin, *readers, self.state_namespace, listed, candidate)

    def _listings_for(self, app: App) -> Listings:
        with self._lock:
            if app.context not in self._listings:
                self._listings[app.context] = listings.beside(self, app)
            found = self._listings[app.context]
        unreadable = tuple(name for name in found.unreadable if name != app.name)
        return replace(found, app=app.name, unreadable=unreadable, shares_namespaces=app.included is not None)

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
    if app.is_confined:
        return {app.namespace}
    return {app.namespace, *(one.namespace for one in rendered.manifests)} - {""}


def touched(before: Revision, after: Revision, app: App, as_before: App | None = None) -> bool:
    old, new = before.rendered(as_before or app), after.rendered(app)
    # A chart that refuses stand-ins has no digest.
    if after.mask and new.errors and old.edition != new.edition:
        return True
    return (old.digest, old.errors) != (new.digest, new.errors)
