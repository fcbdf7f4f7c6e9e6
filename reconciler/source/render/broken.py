"""The files behind an app that does not render. A render stops at an error, so it notes only some of them."""

import posixpath
from collections.abc import Sequence

from reconciler.model.app import Chart
from reconciler.model.outcome import Problem
from reconciler.source.config.apps import FILE, Apps
from reconciler.source.inputs import Inputs
from reconciler.source.render import neighbours, plain


def files_digest(inputs: Inputs, apps: Apps, errors: Sequence[Problem]) -> str:
    """Return a digest that changes with any file that the app may be made of, and with none of another app's."""
    snapshot, app = inputs.snapshot, inputs.app
    nearby = neighbours.of(snapshot, app, apps)
    not_its_own = {*nearby.values_files, posixpath.join(snapshot.base, FILE)}
    suspects = inputs.part()
    suspects.paths |= inputs.paths | neighbours.values_files(snapshot, [app])
    for folder in {*inputs.folders, *_named_folders(inputs, errors)}:
        elsewhere = tuple(f"{inner}/" for inner in nearby.inside(folder))
        for path in snapshot.under(folder):
            is_hidden = "/." in f"/{path.removeprefix(folder)}"
            if not (path.startswith(elsewhere) or path in not_its_own or is_hidden or path.endswith(".md")):
                suspects.paths.add(path)
    return suspects.state()


def _named_folders(inputs: Inputs, errors: Sequence[Problem]) -> set[str]:
    """Return the folders that the app's settings name, and that of each kustomization with an error."""
    snapshot, app = inputs.snapshot, inputs.app
    chart = app.helm or Chart()
    names = [posixpath.dirname(one.file) for one in errors if posixpath.basename(one.file) in plain.KUSTOMIZATIONS]
    # An included app that has no folder, such as a remote chart, has the root for its path.
    if not chart.repository and not (app.included and app.path == "."):
        names.append(app.path)
    if chart.manifests:
        names.append(posixpath.join(app.path, chart.manifests))
    return neighbours.resolved(snapshot, (posixpath.join(snapshot.base, name) for name in names))
