"""An app's manifests at one revision, whichever tool its folder is written for."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import lru_cache

from msgspec.structs import replace

from reconciler.model.app import App, Capabilities, Rendered, Scene
from reconciler.source.config.apps import Apps
from reconciler.source.errors import FileErrors, file_error
from reconciler.source.inputs import Inputs, Mask, remembered
from reconciler.source.parse.parsed import combine, failed
from reconciler.source.render import plain
from reconciler.source.snapshot import Snapshot


def render(
    snapshot: Snapshot, app: App, apps: Apps, capabilities: Callable[[], Capabilities | None], mask: Mask | None = None
) -> Rendered:
    """Return an app's manifests, or the faults in its files. SourceError is raised only when git itself fails.

    A chart is rendered blind, and with stand-ins for what it makes up, so the result follows from git alone.
    """
    inputs = Inputs(snapshot, mask)
    try:
        found = _by_its_tool(inputs, app, apps, capabilities)
    except FileErrors as error:
        return failed(*error.problems)
    return replace(found, masked=True) if mask and inputs.secret else found


def _by_its_tool(inputs: Inputs, app: App, apps: Apps, capabilities: Callable[[], Capabilities | None]) -> Rendered:
    folder = _folder(inputs, app)
    if not app.helm and any(inputs.file(folder, name) for name in plain.KUSTOMIZATIONS):
        return _kustomize(inputs, folder)
    if app.helm or inputs.file(folder, plain.CHART):
        return _helm(inputs, folder, app, capabilities())
    others = _inner_apps(inputs.snapshot, folder, apps)
    return remembered(inputs, ("plain", folder), others, lambda inner: _plain(inner, folder, others), on_disk=False)


def render_chart(
    snapshot: Snapshot, app: App, capabilities: Capabilities, scene: Scene, mask: Mask | None = None
) -> Rendered:
    """Return a chart's manifests as they are to be deployed. They are never cached, so no two share a password."""
    from reconciler.source.render.helm import template

    inputs = Inputs(snapshot, mask)
    try:
        return template(inputs, _folder(inputs, app), app, capabilities, scene)
    except FileErrors as error:
        return failed(*error.problems)


def _folder(inputs: Inputs, app: App) -> str:
    snapshot = inputs.snapshot
    folder = inputs.find(snapshot.base, app.path)
    if folder in snapshot.entries:
        raise file_error(f"is a file, and the path of app {app.name} must be a folder. Give its folder.", app.path)
    if not snapshot.is_folder(folder):
        where = "the working tree, or git ignores it" if snapshot.disk else f"commit {snapshot.revision[:12]}"
        raise file_error(
            f"there is no such folder in {where}. Correct the path of app {app.name}, or commit it.", app.path
        )
    return folder


def _inner_apps(snapshot: Snapshot, folder: str, apps: Apps) -> list[str]:
    inside = f"{folder}/" if folder else ""
    return [
        path
        for path in _app_folders(snapshot, tuple([app.path for app in apps.all]))
        if path.startswith(inside) and path != folder
    ]


@lru_cache(maxsize=2)
def _app_folders(snapshot: Snapshot, paths: tuple[str, ...]) -> list[str]:
    folders = []
    for path in paths:
        with suppress(FileErrors):  # Reported when that app is rendered.
            folders.append(snapshot.resolve(f"{snapshot.base or '.'}/{path}"))
    return folders


def _plain(inputs: Inputs, folder: str, inner_apps: list[str]) -> Rendered:
    snapshot = inputs.snapshot
    found = plain.sort_files(inputs, folder, inner_apps)
    built = _kustomize_each(inputs, found.kustomizations)
    return combine([found.findings(snapshot), *plain.read(inputs, folder, found.files), *built])


def _kustomize(inputs: Inputs, folder: str) -> Rendered:
    from reconciler.source.render.programs import version

    def make(inner: Inputs) -> Rendered:
        from reconciler.source.render.kustomize import build

        return build(inner, folder)

    program = version("kustomize", inputs.snapshot.shown(folder))
    return remembered(inputs, ("kustomize", folder), program, make, on_disk=True)


def _kustomize_each(inputs: Inputs, folders: Sequence[str]) -> list[Rendered]:
    """Build the kustomizations in a plain folder's subfolders, which must not build on each other."""
    built = []
    shown = inputs.snapshot.shown
    for folder in folders:
        own = Inputs(inputs.snapshot, inputs.mask)
        try:
            built.append(_kustomize(own, folder))
        except FileErrors as error:
            built.append(failed(*error.problems))
        inputs.paths |= own.paths
        inputs.secret |= own.secret
        for other in folders:
            if other != folder and f"{other}/{plain.KUSTOMIZATIONS[0]}" in own.paths:
                cause = f"builds on {shown(other)}, so both cannot be deployed. Set the app's path to one overlay."
                raise file_error(cause, shown(folder))
    return built


def _helm(inputs: Inputs, folder: str, app: App, capabilities: Capabilities | None) -> Rendered:
    from reconciler.source.render.programs import version

    def make(inner: Inputs) -> Rendered:
        from reconciler.source.render.helm import template

        found = template(inner, folder, app, capabilities, Scene())
        return replace(found, manifests=tuple(manifest.blanked() for manifest in found.manifests))

    settings = version("helm", inputs.snapshot.shown(folder)), folder, app.namespace, app.helm, capabilities
    return remembered(inputs, ("helm", app.name), settings, make, on_disk=True)
