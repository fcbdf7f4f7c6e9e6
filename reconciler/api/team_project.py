"""The apps that have their files in one other source, for whatever follows that source's commits and pull requests."""

from collections.abc import Callable

from reconciler.api.project import Project
from reconciler.api.revision import Revision
from reconciler.model.app import SourceName
from reconciler.model.policy import Policy
from reconciler.source.config.apps import Apps
from reconciler.source.config.policies import tightened
from reconciler.source.snapshot import Snapshot
from reconciler.source.source import Source


class TeamProject(Project):
    """Its apps are those of the platform's newest revision, whichever of its own commits is read."""

    def __init__(self, platform: Project, own: SourceName, newest: Callable[[], Revision]) -> None:
        self.source, self.clusters = platform.sources.of(own), platform.clusters
        self.selection = platform.selection._replace(ref=own.ref or None)
        self.sources, self.own, self.platform = platform.sources, own, newest

    def _prepare(self, source: Source) -> None:
        """Leave it as it is, since no file of its own lists its apps."""

    def newest(self) -> Snapshot:
        return self.sources.newest(self.own)

    def warn_if_edited(self, snapshot: Snapshot, path: str = ".") -> None:
        """Say nothing: a working tree is never taken for another ref."""

    def apps_in(self, snapshot: Snapshot) -> Apps:
        return self.platform().apps.of_source(self.own)

    def listed_in(self, snapshot: Snapshot) -> Apps:
        return self.apps_in(snapshot)

    def has_apps_in(self, snapshot: Snapshot) -> bool:
        return True

    def policy_in(self, snapshot: Snapshot) -> Policy:
        return tightened(self.platform().policy, snapshot)

    def revision(self, snapshot: Snapshot, *, apps: Apps | None = None, policies: Snapshot | None = None) -> Revision:
        return self.platform().over(self.source, self.own, snapshot, apps or self.apps_in(snapshot), policies)
