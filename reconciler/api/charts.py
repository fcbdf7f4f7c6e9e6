"""Turns a chart's blind render into what is deployed: rendered for its occasion, with what it looks up."""

from dataclasses import replace as with_fields
from functools import cache, partial

from msgspec.structs import replace

from reconciler.api import occasion
from reconciler.api.revision import Revision
from reconciler.model.app import Rendered
from reconciler.model.outcome import Change
from reconciler.model.record import Record
from reconciler.model.release import Release
from reconciler.observe import pipeline
from reconciler.observe.target import Target
from reconciler.planning.desired import chart_objects
from reconciler.planning.desired.chart_objects import Terms


def released(revision: Revision, target: Target, record: Record) -> Target:
    """Return the target with its release, if it is a chart. `revision` is the one that it was made from."""
    blind, app = target.rendered, target.app
    if blind.edition is None or (blind.errors and not blind.lookups):
        return target
    goes_back = target.operation.goes_back
    terms = partial(Terms, namespace=app.namespace, blind=chart_objects.by_name(blind, app.namespace))
    last = record.release or (occasion.from_git(revision, app, record) if record.applied else None)
    if last and last.edition.release == blind.edition.release:
        release = occasion.following(last, blind.edition, goes_back=goes_back)
        renews = blind.edition.upgrades(last.edition) or not (release.finished or goes_back)
        return _on(revision, target, terms(release, before=record.release, renews=renews))
    reader = revision.readers(app.context)
    found = occasion.installed_by_another(reader, target, blind.edition)
    if found is None:
        return _on(revision, target, terms(Release(blind.edition, finished=goes_back), renews=True))
    # Nothing says which edition the cluster has, so it is this one unless deploying it would change something.
    unchanged = _on(revision, target, terms(found, adopts=not record.applied))
    if goes_back or not any(map(is_upgrade, pipeline.plan(reader, unchanged, revision.state(app)).outcome.changes)):
        return unchanged
    return _on(revision, target, terms(occasion.upgrade_of(found), renews=True, adopts=not record.applied))


def is_upgrade(change: Change) -> bool:
    if change.drift or change.class_ == "scale-only" or change.action == "delete":
        return False
    edits = (field for field in change.diff if not field.manager.startswith("kubectl"))
    return change.action == "create" or any(not field.path.startswith("metadata") for field in edits)


def _on(revision: Revision, target: Target, terms: Terms) -> Target:
    """Return the target on these terms. Helm is not run for a release that may well be proved unchanged."""
    in_full = cache(partial(_in_full, revision, target, terms))
    if target.rendered.errors or not chart_objects.can_be_sketched(terms):
        return in_full()
    sketch = chart_objects.sketched(target.rendered, terms)
    return with_fields(target, rendered=sketch, chart=replace(terms, is_sketch=True), in_full=in_full)


def _in_full(revision: Revision, target: Target, terms: Terms) -> Target:
    seen = _seen(revision, target, terms)
    if seen.errors:
        return with_fields(target, rendered=seen, chart=terms)
    rendered, terms = chart_objects.settled(seen, terms)
    return with_fields(target, rendered=replace(rendered, digest=target.rendered.digest), chart=terms)


def _seen(revision: Revision, target: Target, terms: Terms) -> Rendered:
    blind, release = target.rendered, terms.release
    sees_occasion = blind.reads_occasion and release.occasion == "upgrade"
    if not (blind.lookups or sees_occasion or any(manifest.volatile for manifest in blind.manifests)):
        return blind
    seen = revision.rendered_for(target.app, release.occasion, release.number)
    if seen.errors and sees_occasion and (target.operation.goes_back or not terms.renews):
        # Many charts refuse an upgrade whose Secret is gone, and that must not stop every other repair.
        return revision.rendered_for(target.app, "install", release.number)
    return seen
