"""Which commit to name for what an app holds: the last that changed it, and not a README edit on top of that."""

from collections.abc import Collection
from contextlib import suppress

from msgspec.structs import replace

from reconciler.api.revision import Revision, touched
from reconciler.model.app import App
from reconciler.model.errors import ReconcilerError
from reconciler.model.record import Authored, Deploy, Record
from reconciler.model.revisions import commit_of

_FURTHEST = 20


def authored(revision: Revision, commit: str) -> Authored | None:
    """Return one commit of the revision's source, if that has a history which holds it."""
    with suppress(ReconcilerError):
        found = revision.history.authored(commit) if revision.history else None
        return found[0] if found else None
    return None


def with_commits(revision: Revision, record: Record, deploys: Collection[Deploy | None]) -> Record:
    """Return the record with the subject and author of these deploys, where it has only their revisions."""
    if not (wanted := [deploy for deploy in deploys if deploy and deploy.commit is None]):
        return record
    history = (
        replace(deploy, commit=authored(revision, deploy.revision)) if deploy in wanted else deploy
        for deploy in record.history
    )
    return replace(record, history=tuple(history))


def last_change(
    revision: Revision, app: App, record: Record, known: tuple[str, Authored] | None = None
) -> Authored | None:
    """Return the last commit after the applied one that changed the app, or else the revision's own.

    `known` is the answer for an earlier commit, at which the search may end.
    """
    commit = revision.snapshot.revision
    with suppress(ReconcilerError):
        for _ in range(_FURTHEST if record.applied else 0):
            if known and commit == known[0]:
                return known[1]
            found = revision.history.authored(commit) if revision.history else None
            if found is None or commit == commit_of(record.applied):
                break
            candidate, parent = found
            if parent in (None, commit_of(record.applied)) or differs(revision, app, parent):
                return candidate
            commit = parent
    return authored(revision, revision.snapshot.revision)


def differs(revision: Revision, app: App, commit: str) -> bool:
    """Return whether an earlier commit holds anything else for the app. One that cannot be read does."""
    with suppress(ReconcilerError):
        earlier = revision.at(commit)
        is_listed = not earlier.apps.configured or app.name in earlier.apps.by_name
        return not is_listed or touched(earlier, revision, app, earlier.as_then(app))
    return True
