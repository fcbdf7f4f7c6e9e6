"""A selection's apps at two commits: before and after a merge."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property

from msgspec.structs import replace

from reconciler.api.project import Project
from reconciler.api.pulls import no_cluster
from reconciler.api.revision import Revision, touched
from reconciler.model.app import App
from reconciler.model.errors import ClusterError, UsageError
from reconciler.model.outcome import Problem
from reconciler.planning.app_settings import SettingsChange, settings_change
from reconciler.source.config.apps import Apps
from reconciler.source.config.policies import settings_digest
from reconciler.source.errors import FileErrors, problems_of
from reconciler.source.git.repository import Snapshot

_NO_APPS = Apps((), (), configured=False)
_LOOK_BACK = 20


class Comparison:
    """A selection's apps and settings at two commits.

    Neither commit need have settings that can be read, or list the apps that `--app` names.
    """

    def __init__(self, project: Project, before: Snapshot | None, after: Snapshot) -> None:
        self._project, self._parent, self.after = project, before, after
        self.before, self.old = self._last_readable(before) if before else (after, _NO_APPS)
        self.errors: tuple[Problem, ...] = ()
        """Why the apps of `after` cannot be read. `new` then selects none."""
        try:
            self.new = project.listed_in(after)
        except (FileErrors, UsageError) as error:
            self.new, self.errors = _NO_APPS, problems_of(error)

    def _last_readable(self, snapshot: Snapshot) -> tuple[Snapshot, Apps]:
        """Return the settings that a daemon is still using, so that a commit that mends them is compared with those."""
        for earlier in self._back_from(snapshot):
            with suppress(FileErrors, UsageError):
                if not self._project.has_apps_in(earlier):
                    break
                return earlier, self._project.listed_in(earlier)
        return snapshot, _NO_APPS

    def _back_from(self, snapshot: Snapshot) -> Iterator[Snapshot]:
        yield snapshot
        repository = self._project.repository
        yield from map(repository.snapshot, repository.predecessors(snapshot.revision, _LOOK_BACK))

    @cached_property
    def settings(self) -> SettingsChange:
        if self.errors:
            return SettingsChange()
        change = settings_change(self.old.selected, self.new.selected, policies=self._policies_differ())
        known = {app.name for app in (*self.old.all, *self.new.selected)}
        return replace(change, unselected=tuple(app.name for app in self.new.all if app.name not in known))

    def _policies_differ(self) -> bool:
        if not self._parent:
            return False
        try:
            same_files = settings_digest(self._parent) == settings_digest(self.after)
            return not same_files and self._project.policy_in(self._parent) != self._project.policy_in(self.after)
        except FileErrors:
            return True

    def old_app(self, name: str) -> App | None:
        return self._old_apps.get(name)

    @cached_property
    def _old_apps(self) -> dict[str, App]:
        return {app.name: app for app in self.old.selected}

    @cached_property
    def entries(self) -> set[str]:
        """The apps with another source whose entries are new or changed. Nothing else here concerns such an app."""
        elsewhere = (app for app in self.new.selected if app.source != self._project.own)
        return {app.name for app in elsewhere if app != self.old_app(app.name)}

    def touched(self, after: Revision, apps: Sequence[App]) -> list[App]:
        """Return the apps that are new, or have other settings, other objects or a new approval."""
        before = after.at(self.before.revision)
        failed_contexts: set[str] = set()

        def objects_differ(app: App) -> bool:
            if app.context not in failed_contexts:
                try:
                    return touched(before, after, app) or _edits_broken(before, after, app)
                except ClusterError:
                    failed_contexts.add(app.context)
            return no_cluster.may_differ(before, after, app)

        def is_touched(app: App) -> bool:
            if app != self.old_app(app.name):
                return True
            is_here = app.source == self._project.own
            return is_here and (objects_differ(app) or after.has_approvals(app, self.before.revision))

        return list(filter(is_touched, apps))


def _edits_broken(before: Revision, after: Revision, app: App) -> bool:
    """Return whether the files of an app that does not render have changed, even if its errors have not."""
    broken_files = after.rendered(app).broken_files
    return bool(broken_files) and broken_files != before.rendered(app).broken_files
