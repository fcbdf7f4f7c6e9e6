"""Rendering and checking an app's files with no cluster."""

from msgspec.structs import replace

from reconciler.api.teams import Teams
from reconciler.kube import hiding
from reconciler.model import stand_ins
from reconciler.model.app import App, Rendered
from reconciler.model.errors import SourceError
from reconciler.model.objects import Manifest, canonical, group_of
from reconciler.model.outcome import HIDDEN, Outcome
from reconciler.planning import diff, validation
from reconciler.planning.rulebook import Rulebook
from reconciler.source.errors import problems_of
from reconciler.source.inputs import Mask
from reconciler.source.parse.parsed import failed
from reconciler.source.render import render


def rendered(teams: Teams, app: App, *, other_stand_ins: bool = False) -> Rendered:
    try:
        revision = teams.revision_of(app)
        app = revision.pinned(replace(app, namespace=app.namespace or "default"))
    except SourceError as error:
        return failed(*problems_of(error))
    mask = Mask(revision.snapshot, revision.snapshot, variant=1) if other_stand_ins else None
    return render(revision.snapshot, app, revision.apps, lambda: None, mask)


def without_secrets(teams: Teams, app: App) -> Rendered:
    """Return an app's manifests with secret values hidden. It fails if the policies that name them cannot be read."""
    try:
        rulebook = Rulebook(teams.revision_of(app).policy_for(app))
    except SourceError as error:
        return failed(*problems_of(error))
    found = rendered(teams, app)
    # A template may change a stand-in beyond recognition, so only a second render shows what was made from one.
    may_have_stand_ins = app.included and found.ciphertext
    second = rendered(teams, app, other_stand_ins=True) if may_have_stand_ins else found
    twins = {(one.kind, one.namespace, one.name): one for one in second.manifests}

    def hidden(manifest: Manifest) -> Manifest:
        body, rules = manifest.body(), rulebook.rules_of((group_of(manifest.api_version), manifest.kind))
        twin = twins.get((manifest.kind, manifest.namespace, manifest.name))
        if may_have_stand_ins and twin:
            hiding.hide_at(body, [one.path for one in diff.differences(body, twin.body())])
        hiding.hide_blanks(body, manifest)
        hiding.hide_secrets(body, manifest, rules, decrypted=manifest.decrypted or twin is None)
        return replace(manifest, raw=stand_ins.TEXT.sub(HIDDEN, canonical(body).decode()).encode())

    return replace(found, manifests=tuple(map(hidden, found.manifests)))


def validate(teams: Teams, app: App) -> Outcome:
    app = replace(app, namespace=app.namespace or "default")
    try:
        revision = teams.revision_of(app)
        rulebook = Rulebook(revision.policy_for(app))
    except SourceError as error:
        return Outcome(app.name, "", "failed", errors=problems_of(error))
    found = rendered(teams, app)
    errors, warnings, undecided = validation.validate(found.manifests, app, rulebook)
    errors = [*found.errors, *errors]
    outcome = Outcome(app.name, revision.snapshot.revision, "failed" if errors else "planned", (), len(found.manifests))
    warnings = [*found.warnings, *warnings]
    return replace(outcome, errors=tuple(errors), warnings=tuple(warnings), skipped=found.skipped, undecided=undecided)
