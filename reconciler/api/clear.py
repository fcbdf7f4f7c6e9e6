"""Reads the revisions on both sides of an outcome, to learn which of its strings may be published."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice

from msgspec.structs import replace

from reconciler.api.revision import Revision
from reconciler.kube.clear import cleared, without_unknown_old
from reconciler.model.app import App
from reconciler.model.errors import ReconcilerError
from reconciler.model.objects import Manifest
from reconciler.model.outcome import Outcome
from reconciler.model.record import Record

_RECENT_COMMITS = 5


def without_fluxs_secrets(revision: Revision, app: App, outcome: Outcome) -> Outcome:
    """Return the outcome with only those live strings of adopted objects that a recent commit holds in the clear.

    Flux may have decrypted or substituted any other, and no inventory says so. A pull request's plan is always
    published, and is held to its base.
    """
    if not (app.included and app.included.tool == "flux") or revision.untrusted:
        return outcome

    def recent() -> Iterator[Sequence[Manifest]]:
        yield revision.rendered(app).manifests
        for commit in islice(_first_parents(revision), _RECENT_COMMITS):
            with suppress(ReconcilerError):
                then = revision.at(commit)
                yield then.rendered(then.as_then(app)).manifests

    return replace(outcome, changes=without_unknown_old(outcome.changes, recent()))


def _first_parents(revision: Revision) -> Iterator[str]:
    """Yield the revision's commit, and those before it."""
    commit: str | None = revision.snapshot.revision
    while commit and revision.history and (found := revision.history.authored(commit)):
        yield commit
        _, commit = found


def with_clear_strings(revision: Revision, app: App, outcome: Outcome, before: Record) -> Outcome:
    """Return the outcome with each change's clear strings. `before` is the record that it was planned against."""

    def manifests(*commits: str) -> Iterator[Sequence[Manifest]]:
        for commit in dict.fromkeys(filter(None, commits if before.binding else ())):
            # What cannot be read stays hidden.
            with suppress(ReconcilerError):
                then, settings = revision.as_deployed(app, before, commit)
                yield then.rendered(settings).manifests

    def planned() -> Iterator[Sequence[Manifest]]:
        if outcome.revision == revision.snapshot.revision:
            yield revision.rendered(app).manifests
        else:
            yield from manifests(outcome.revision)

    earlier = before.applied, before.last_good
    # Until the switch, what runs is what another tool has made of the base branch.
    base = revision.in_base(app) if app.included and not before.binding else None
    return replace(
        outcome,
        changes=cleared(outcome.changes, iter([base.manifests]) if base else manifests(*earlier), planned()),
        reverted=cleared(outcome.reverted, manifests(outcome.revision, *earlier), manifests(outcome.reverted_to)),
    )
