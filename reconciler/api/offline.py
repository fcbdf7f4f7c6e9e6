"""Rendering and checking an app's files with no cluster."""

from msgspec.structs import replace

from reconciler.api.teams import Teams
from reconciler.kube import hiding
from reconciler.model.app import App, Rendered
from reconciler.model.errors import SourceError
from reconciler.model.objects import Manifest, canonical, group_of
from reconciler.model.outcome import Outcome
from reconciler.planning import validation
from reconciler.planning.rulebook import Rulebook
from reconciler.source.errors import problems_of
from reconciler.source.parse.parsed import failed
from reconciler.source.render import render


def rendered(teams: Teams, app: App) -> Rendered:
    try:
        revision = teams.revision_of(app)
        app = revision.pinned(replace(app, namespace=app.namespace or "default"))
    except SourceError as error:
        return failed(*problems_of(error))
    return render(revision.snapshot, app, revision.apps, lambda: None)


def without_secrets(teams: Teams, app: App) -> Rendered:
    """Return an app's manifests with secret values hidden. It fails if the policies that name them cannot be read."""
    try:
        rulebook = Rulebook(teams.revision_of(app).policy_for(app))
    except SourceError as error:
        return failed(*problems_of(error))

    def hidden(manifest: Manifest) -> Manifest:
        body, rules = manifest.body(), rulebook.rules_of((group_of(manifest.api_version), manifest.kind))
        hiding.hide_blanks(body, manifest)
        hiding.hide_secrets(body, manifest, rules, decrypted=manifest.decrypted)
        return replace(manifest, raw=canonical(body))

    found = rendered(teams, app)
    return replace(found, manifests=tuple(map(hidden, found.manifests)))


def validate(teams: Teams, app: App) -> Outcome:
    app = replace(app, namespace=app.namespace or "default")
    try:
        revision = teams.revision_of(app)
        rulebook = Rulebook(revision.policy_for(app))
    except SourceError as error:
        return Outcome(app.name, "", "failed", errors=problems_of(error))
    found = rendered(teams, app)
    errors, warnings = validation.validate(found.manifests, app, rulebook)
    errors = [*found.errors, *errors]
    outcome = Outcome(app.name, revision.snapshot.revision, "failed" if errors else "planned", (), len(found.manifests))
    return replace(outcome, errors=tuple(errors), warnings=(*found.warnings, *warnings), skipped=found.skipped)
