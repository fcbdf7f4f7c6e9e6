"""The apps that one command or daemon serves, as its flags choose them."""

from typing import NamedTuple

from msgspec.structs import replace

from reconciler.model.errors import UsageError
from reconciler.source.config import each
from reconciler.source.config.apps import Apps, configuration_file, read_apps
from reconciler.source.snapshot import Snapshot


class Selection(NamedTuple):
    app: tuple[str, ...] = ()
    """The names given with `--app`. None of them means every app."""
    path: str | None = None
    namespace: str | None = None
    context: str | None = None
    ref: str | None = None
    signers: str | None = None
    """The file of the keys by which a commit must be signed."""
    flux: str | None = None
    argocd: str | None = None
    """This and `flux` are folders to include, in place of a `reconciler.yaml`."""

    def apps(self, snapshot: Snapshot) -> Apps:
        if (self.flux or self.argocd) and snapshot.hides_settings:
            raise UsageError("There is a reconciler.yaml. Drop --flux and --argocd, and list the folder under include.")
        return read_apps(snapshot, self.app, self.path, self.namespace, self.context)

    def description(self) -> tuple[str, ...]:
        """Return the flags that say what a `reconciler.yaml` otherwise would."""
        flags = {"--path": self.path, "--namespace": self.namespace, "--flux": self.flux, "--argocd": self.argocd}
        return tuple(word for flag, value in flags.items() if value not in (None, ".") for word in (flag, str(value)))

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
