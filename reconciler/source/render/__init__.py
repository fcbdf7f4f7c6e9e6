"""An app's manifests at one revision, whichever tool its folder is written for."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from msgspec.structs import replace

from reconciler.model.app import App, Capabilities, ReadObject, Rendered, Scene
from reconciler.model.objects import Key, Manifest, canonical, digest
from reconciler.source.config.apps import FILE, Apps
from reconciler.source.errors import FileErrors, file_error
from reconciler.source.inputs import Inputs, Mask, remembered
from reconciler.source.parse.parsed import combine, failed
from reconciler.source.render import beside_chart, broken, neighbours, plain, tools
from reconciler.source.snapshot import Snapshot

if TYPE_CHECKING:
    from reconciler.source.render.chart_job import ChartJob


def render(
    snapshot: Snapshot,
    app: App,
    apps: Apps,
    capabilities: Callable[[], Capabilities | None],
    mask: Mask | None = None,
    *,
    scene: Scene | None = None,
    cluster: ReadObject | None = None,
) -> Rendered:
    """Return an app's manifests, or the faults in its files. SourceError is raised only when git itself fails.

    Without a `scene`, a chart is rendered blind, with stand-ins for what it makes up, so the result follows from git.
    """
    inputs = Inputs(snapshot, app, mask, cluster=cluster)
    try:
        found = _with_namespace(_by_its_tool(inputs, app, apps, capabilities, scene), app)
    except FileErrors as error:
        return _with_broken_files(failed(*error.problems), inputs, apps)
    if inputs.asked_cluster:
        found = replace(found, from_cluster=True)
    if inputs.secret:
        found = replace(found, masked=mask is not None, ciphertext=inputs.state())
    return _with_broken_files(found, inputs, apps) if found.errors else found


def _with_broken_files(rendered: Rendered, inputs: Inputs, apps: Apps) -> Rendered:
    return replace(rendered, broken_files=broken.files_digest(inputs, apps, rendered.errors))


def _by_its_tool(
    inputs: Inputs, app: App, apps: Apps, capabilities: Callable[[], Capabilities | None], scene: Scene | None
) -> Rendered:
    if app.included:
        from reconciler.source import include

        return include.render(inputs, app.included, capabilities, scene)
    folder = _folder(inputs, app)
    if app.helm or (inputs.file(folder, plain.CHART) and not plain.is_kustomization(inputs, folder)):
        return _with_the_rest(inputs, folder, app, apps, _helm(inputs, folder, app, capabilities(), scene))
    return _manifests(inputs, folder, app, neighbours.of(inputs.snapshot, app, apps).inside(folder))


def _manifests(inputs: Inputs, folder: str, app: App, others: list[str]) -> Rendered:
    """Return what a folder that is no chart holds. `others` are the files and folders in it to leave out."""
    if plain.is_kustomization(inputs, folder):
        found = tools.kustomize(inputs, folder)
    else:
        found = remembered(
            inputs, ("plain", folder), others, lambda inner: _plain(inner, folder, others), on_disk=False
        )
    if app.variables is None:
        return found
    from reconciler.source.render.variables import substituted

    return substituted(found, app.variables)


def _with_the_rest(inputs: Inputs, folder: str, app: App, apps: Apps, chart: Rendered) -> Rendered:
    """Return a chart's objects with those of `helm.manifests`, and a note for each file that is in neither."""
    snapshot, nearby = inputs.snapshot, neighbours.of(inputs.snapshot, app, apps)
    elsewhere = nearby.inside(folder)
    if app.helm and app.helm.manifests:
        place = inputs.find(folder, app.helm.manifests)
        if not snapshot.is_folder(place):
            cause = (
                f"the manifests folder {app.helm.manifests} of app {app.name} does not exist. Give it from its path."
            )
            raise file_error(cause, FILE)
        others = [*nearby.inside(place), *sorted(neighbours.values_files(snapshot, [app]))]
        chart = beside_chart.joined(chart, _manifests(inputs, place, app, others))
        if place == folder:
            return chart
        elsewhere.append(place)
    unread = tuple(beside_chart.unread(inputs, folder, nearby, elsewhere))
    return replace(chart, skipped=(*chart.skipped, *unread)) if unread else chart


def _with_namespace(rendered: Rendered, app: App) -> Rendered:
    """Add the namespace that the app is to create. An app with no objects stays empty, and so its deletes are held."""
    named = (one.name for one in rendered.manifests if (one.api_version, one.kind) == ("v1", "Namespace"))
    if not app.create_namespace or not rendered.manifests or app.namespace in named:
        return rendered
    if app.included and app.included.limits and app.included.limits.refusal(Key("", "Namespace", "", app.namespace)):
        return rendered
    raw = canonical({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": app.namespace}})
    namespace = Manifest("v1", "Namespace", "", app.namespace, FILE, 0, raw, digest(raw), implied=True)
    whole = rendered.digest and digest(canonical([rendered.digest, namespace.digest]))
    return replace(rendered, manifests=(namespace, *rendered.manifests), digest=whole)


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


def _plain(inputs: Inputs, folder: str, inner_apps: list[str]) -> Rendered:
    snapshot = inputs.snapshot
    found = plain.sort_files(inputs, folder, inner_apps)
    built = _kustomize_each(inputs, found.kustomizations)
    return combine([found.findings(snapshot), *plain.read(inputs, folder, found.files), *built])


def _kustomize_each(inputs: Inputs, folders: Sequence[str]) -> list[Rendered]:
    """Build the kustomizations in a plain folder's subfolders, which must not build on each other."""
    built = []
    shown = inputs.snapshot.shown
    for folder in folders:
        own = inputs.part()
        try:
            built.append(tools.kustomize(own, folder))
        except FileErrors as error:
            built.append(failed(*error.problems))
        inputs.paths |= own.paths
        inputs.secret |= own.secret
        for other in folders:
            if other != folder and f"{other}/{plain.KUSTOMIZATIONS[0]}" in own.paths:
                cause = f"builds on {shown(other)}, so both cannot be deployed. Set the app's path to one overlay."
                raise file_error(cause, shown(folder))
    return built


def _helm(inputs: Inputs, folder: str, app: App, capabilities: Capabilities | None, scene: Scene | None) -> Rendered:
    def job_for(inner: Inputs) -> "ChartJob":
        from reconciler.source.render.chart_values import job_of

        return job_of(inner, folder, app)

    return tools.helm(inputs, app.name, (folder, app.namespace, app.helm, app.variables), job_for, capabilities, scene)
