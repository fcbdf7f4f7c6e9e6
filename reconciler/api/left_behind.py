"""The revisions that an app's rollback left, which the daemon must not deploy again."""

from itertools import takewhile

from reconciler.model.record import Record
from reconciler.source.git.history import History

_FURTHEST = 200


def by_rollbacks(record: Record, history: History | None, head: str) -> tuple[str, ...]:
    """Return them, also for a rollback that was stored with only a digest of what it left.

    Such a one names no commit of its own either. Its digest matches nothing once a renderer's output has changed.
    """
    deploys = record.deploys
    rollbacks = list(takewhile(lambda deploy: deploy.trigger == "rollback", deploys))
    unnamed = [deploy for deploy in rollbacks if deploy.commit is None]
    if not unnamed:
        return record.left
    before = [deploy.revision for deploy in deploys[len(rollbacks) :][:1]]
    newest = _newest_at(history, head, unnamed[0].started) if history else None
    found = dict.fromkeys(filter(None, [*record.left, *before, newest]))
    return tuple(revision for revision in found if revision != record.applied)


def _newest_at(history: History, head: str, moment: str) -> str | None:
    """Return the commit that the branch was at then, going by the commits' own times."""
    commit: str | None = head
    for _ in range(_FURTHEST):
        found = history.authored(commit) if commit else None
        if found is None:
            return None
        authored, commit = found
        if authored.time <= moment:
            return authored.id
    return None
