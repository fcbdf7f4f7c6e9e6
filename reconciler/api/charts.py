"""Turns a chart's blind render into what is deployed: rendered for its occasion, with what it looks up."""

from dataclasses import replace as with_fields
from functools import cache, partial

from msgspec.structs import replace

from reconciler.api import occasion
from reconciler.api.revision import Revision
from reconciler.model.app import Rendered
from reconciler.model.record import Record
from reconciler.observe.target import Target
from reconciler.planning.desired import chart_objects
from reconciler.planning.desired.chart_objects import Terms


def released(revision: Revision, target: Target, record: Record) -> Target:
    """Return the target with its release, if it is a chart. `revision` is the one that it was made from."""
    blind, app = target.rendered, target.app
    if blind.edition is None or (blind.errors and not blind.lookups):
        return target
    last = record.release or (occasion.from_git(revision, app, record) if record.applied else None)
    named = chart_objects.by_name(blind, app.namespace)

    def on(terms: Terms) -> Target:
        return _on(revision, target, replace(terms, blind=named))

    return occasion.decided(revision, target, record, blind.edition, last, on)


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
