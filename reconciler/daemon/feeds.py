"""The daemon's sources: the platform's repository, and each that its newest usable commit lists."""

import time
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING

from reconciler.api.project import Project
from reconciler.api.revision import Revision
from reconciler.api.team_project import TeamProject
from reconciler.daemon.feed import Feed, Wiring
from reconciler.daemon.head import Head
from reconciler.model.app import App, SourceName
from reconciler.model.errors import ReconcilerError
from reconciler.model.policy import Policy
from reconciler.source.config.policies import built_in_policy

if TYPE_CHECKING:
    from reconciler.api.pulls.forge_set import ForgeSet


class Feeds:
    """Only the platform's poller changes it. Each mapping is replaced whole, so that any thread may read it."""

    def __init__(self, project: Project, forges: "ForgeSet | None", wiring: Wiring) -> None:
        self._project, self._forges, self._wiring = project, forges, wiring
        self.platform = Feed(project, forges.main if forges else None, wiring)
        self._teams: Mapping[SourceName, Feed] = {}
        self._listing: Revision | None = None
        self.apps: Mapping[str, App] = {}
        self.dependents: Mapping[str, list[str]] = {}
        """For each app, those that depend on it, directly or not."""

    def __iter__(self) -> Iterator[Feed]:
        return iter([self.platform, *self._teams.values()])

    @property
    def policy(self) -> Policy:
        """The platform's last usable policies, or else the built-in ones."""
        with suppress(ReconcilerError):
            return self._newest().policy
        return built_in_policy()

    def of(self, app: App) -> Feed | None:
        return self._teams.get(app.source) if app.has_own_source else self.platform

    def head_of(self, app: App) -> Head | None:
        feed = self.of(app)
        return feed.poller.head if feed else None

    def follow(self, head: Head) -> None:
        """Take the apps from the platform's new head. Teams keep their entries and policies while it cannot be used."""
        if self._listing is None or head.why_unusable is None:
            self._listing = head.revision
        elsewhere = {app.name: app for app in self._listing.apps.selected if app.has_own_source}
        apps = dict(head.apps) | elsewhere
        teams = {name: self._teams.get(name) or self._open(name) for name in {app.source for app in elsewhere.values()}}
        dependents = defaultdict(list)
        for app in apps.values():
            for other in self._listing.apps.needed_by(app) if app.has_own_source else head.needs(app):
                dependents[other.name].append(app.name)
        before, self._teams, self.apps, self.dependents = self._teams, teams, apps, dict(dependents)
        for name in before.keys() - teams.keys():
            before[name].retire()
        for name in teams.keys() - before.keys():
            for loop in teams[name].loops:
                loop.start()

    def read_again(self, head: Head) -> None:
        """Have the teams' heads take in what `follow` found."""
        for feed in self._teams.values() if self._listing is head.revision else ():
            feed.poller.read_again(head.announced)

    def read_included_again(self) -> None:
        """Look for new versions in ranges, and for new values in the cluster."""
        for feed in self:
            if (head := feed.poller.head) and any(app.included for app in head.apps.values()):
                feed.poller.read_again(time.monotonic())

    def _open(self, name: SourceName) -> Feed:
        project = TeamProject(self._project, name, self._newest)
        return Feed(project, self._forges.at(name.repository) if self._forges else None, self._wiring)

    def _newest(self) -> Revision:
        assert self._listing
        return self._listing
