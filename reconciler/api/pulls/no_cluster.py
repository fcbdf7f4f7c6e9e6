"""What can be learnt of an app from git alone."""

from msgspec.structs import replace

from reconciler.api.revision import Revision
from reconciler.model.app import App, Chart, Rendered
from reconciler.model.outcome import Problem
from reconciler.source.parse.parsed import CIPHERTEXT
from reconciler.source.render import render
from reconciler.source.render.masking import file_contents
from reconciler.source.render.plain import CHART
from reconciler.source.snapshot import Snapshot


def may_differ(before: Revision, after: Revision, app: App) -> bool:
    """Return whether the app might have other objects in `after`."""
    old, new = _rendered(before, app), _rendered(after, app)
    if old.errors or new.errors or old.digest != new.digest:
        return True
    # A template may hold objects that appear only once it is told what the cluster serves.
    return _chart_files(before.snapshot, app) != _chart_files(after.snapshot, app)


def faults_in_files(revision: Revision, app: App) -> tuple[Problem, ...]:
    """Return why the app does not render. Encrypted files are left out, since their keys may be another cluster's."""
    errors = _rendered(revision, app).errors
    return tuple(error for error in errors if not CIPHERTEXT.search(file_contents(revision.snapshot, error.file)))


def _rendered(revision: Revision, app: App) -> Rendered:
    app = replace(app, namespace=app.namespace or "default")
    return render(revision.snapshot, app, revision.apps, lambda: None, revision.mask)


def _chart_files(snapshot: Snapshot, app: App) -> dict[str, str]:
    """Return the identity of each of the app's values files, and of each file of a chart in its folder."""
    folder = f"{snapshot.base or '.'}/{app.path}"
    paths = [snapshot.resolve(f"{folder}/{name}") for name in (app.helm or Chart()).values_files]
    if snapshot.resolve(f"{folder}/{CHART}") in snapshot.entries:
        paths += snapshot.under(snapshot.resolve(folder))
    return {path: snapshot.identity(path) for path in paths}
