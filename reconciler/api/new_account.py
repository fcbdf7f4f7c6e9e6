"""The plan of a new app whose account has no rights until an app that it depends on is deployed."""

from collections.abc import Mapping

from reconciler.api.revision import Revision
from reconciler.model.app import App
from reconciler.model.objects import Key
from reconciler.model.outcome import Change, Outcome
from reconciler.planning import validation
from reconciler.planning.desired.resolve import resolve
from reconciler.planning.rulebook import Rulebook


def granted_by(app: App, upstream: Mapping[Key, str]) -> str | None:
    """Return the app that first changes a binding which may give this one's account its rights."""
    for key, granter in upstream.items():
        if key.kind == "ClusterRoleBinding" or (key.kind, key.namespace) == ("RoleBinding", app.namespace):
            return granter
    return None


def plan(revision: Revision, app: App, granter: str) -> Outcome:
    """Return what git alone says: the faults in the app's files, or else each of its objects as unverified."""
    rendered, served = revision.rendered(app), revision.readers(app.context).catalog().served
    errors, warnings, _ = validation.validate(rendered.manifests, app, Rulebook(revision.policy_for(app)))
    if errors := [*rendered.errors, *errors]:
        return Outcome(app.name, revision.snapshot.revision, "failed", errors=tuple(errors))
    reasons = (f"unverified: the account {app.service_account} gets its rights from app {granter} first",)
    resolved = resolve(rendered.manifests, served, app.namespace)
    places = {key: (one.manifest.file, one.manifest.line) for key, one in resolved.desired.items()}
    places |= {error.key: (error.file, error.line) for error in resolved.errors if error.key}
    changes = tuple(
        Change(key, "create", "in-place", "created or adopted", reasons, unverified=True, file=file, line=line)
        for key, (file, line) in places.items()
    )
    return Outcome(app.name, revision.snapshot.revision, "planned", changes, warnings=tuple(warnings))
