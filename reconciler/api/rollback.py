"""Finds the revision that a rollback returns to. It needs nothing of the newest commit, which may be what is broken."""

from collections.abc import Iterator

from reconciler.model.errors import ReconcilerError, SourceError
from reconciler.model.record import Deploy, Record
from reconciler.model.revisions import commit_of, shortened
from reconciler.source.git.repository import Repository
from reconciler.source.source import Source


def chosen(record: Record, to: str) -> str:
    """Return the revision of the deploy that `to` numbers or names, or else of the good one before the current one."""
    named = [deploy.revision for deploy in record.history if _is_named(deploy, to)]
    revisions = named if to else _earlier_good(record)
    if not revisions:
        wanted = f"deploy {to}" if to else "earlier good deploy"
        raise SourceError(
            f"app {record.app} has no {wanted}. Choose one from `reconciler history --app {record.app}`, with --to."
        )
    return revisions[0]


def _is_named(deploy: Deploy, to: str) -> bool:
    return to in (str(deploy.number), shortened(deploy.revision)) or (len(to) > 3 and deploy.revision.startswith(to))


def _earlier_good(record: Record) -> list[str]:
    last = record.last_deploy
    if last and last.trigger == "rollback" and last.cut_off:
        return [last.revision]
    finished = [deploy for deploy in record.deploys if deploy.result in ("synced", "held")]
    good = [deploy for deploy in finished if deploy.good]
    unfinished = record.pending is not None or record.applied not in (record.last_good, record.deployed)
    if unfinished or not finished:
        return [deploy.revision for deploy in good]
    current = finished[0]
    if current.trigger == "rollback":
        # From a rollback, go further back rather than forward to what it left.
        current = [deploy for deploy in finished if deploy.revision == current.revision][-1]
    return [
        deploy.revision for deploy in good if deploy.number < current.number and deploy.revision != current.revision
    ]


def source_with(commit: str, given: Source, record: Record) -> Source:
    """Return the first that has the commit: the source given, the one on record, or the current folder's."""
    causes = []
    for source in _sources(given, record):
        try:
            source.snapshot(commit_of(commit))
            return source
        except ReconcilerError as error:
            causes.append(str(error))
    raise SourceError(f"{causes[0]} Or give a clone that has it as REPO.")


def _sources(given: Source, record: Record) -> Iterator[Source]:
    yield given
    for location in (record.location, "."):
        try:
            yield Repository(location)
        except ReconcilerError:
            continue
