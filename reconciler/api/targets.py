"""Which manifests each operation deploys, given the app's record, and when the record forbids it."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from dataclasses import replace as with_fields
from datetime import UTC, datetime
from functools import cache, partial

from msgspec.structs import replace

from reconciler.api import blame, charts, entries, left_behind, lineage, masked_targets, windows
from reconciler.api.approvals import approving
from reconciler.api.options import Options
from reconciler.api.revision import Revision
from reconciler.model import revisions
from reconciler.model.app import App, Track
from reconciler.model.errors import ReconcilerError
from reconciler.model.objects import Manifest
from reconciler.model.operation import REPAIR, REVERT, ROLLBACK, Operation
from reconciler.model.record import Record
from reconciler.model.transitions import Block
from reconciler.observe.target import Target
from reconciler.planning.desired import binding
from reconciler.report.record import why_blocked


def forward(revision: Revision, app: App, record: Record, options: Options) -> Target:
    """Return the target of a plan or sync. Raises if the app is bound to another place."""
    target = with_fields(revision.target(app), full=options.full, approved=options.approved)
    target = with_fields(target, applied=_applied(revision, app, record), upstream=cache(options.upstream))
    if not options.confirm_move and (moved := binding.mismatch(record.app, record.binding, target.origin.binding)):
        raise ReconcilerError(moved)
    return approving(revision, masked_targets.released(revision, target, record), record)


def _applied(revision: Revision, app: App, record: Record) -> Callable[[], list[Manifest]]:
    """Return a function that renders the applied and the last good revision, as far as they can still be read."""

    @cache
    def manifests() -> list[Manifest]:
        found: list[Manifest] = []
        for commit in dict.fromkeys(filter(None, (record.applied, record.last_good))):
            with suppress(ReconcilerError):
                then, settings = revision.as_deployed(app, record, commit)
                found += then.rendered(settings).manifests
        return found

    return manifests


def check_signed(revision: Revision) -> None:
    if why := revision.unsigned:
        raise ReconcilerError(f"{why}. Check what it changes, and put a signed commit on top of it.")


def foreign_source(revision: Revision, app: App, record: Record) -> str | None:
    """Return why the app belongs to another daemon: it is bound to a source that no commit of this one can become."""
    if record.binding is None:
        return None
    if why := entries.foreign_platform(revision, app, record):
        return why
    origin = revision.origin(app)
    candidate = revision.candidate(origin)
    if candidate and not entries.moves_ref(app, record) and lineage.is_foreign(record, candidate):
        return lineage.objection(record, candidate)
    by_flags = not revision.apps.configured or record.folder not in (None, origin.folder)
    return (binding.mismatch(app.name, record.binding, origin.binding) or None) if by_flags else None


def objection(revision: Revision, app: App, record: Record) -> str | None:
    """Return why this revision, or the entry that leads to it, may not be synced without `--confirm-move`."""
    if why := entries.objection(revision, app, record):
        return why
    candidate = revision.candidate(revision.origin(app))
    return lineage.objection(record, candidate) if candidate and not entries.moves_ref(app, record) else None


def is_blocked(revision: Revision, app: App, record: Record) -> bool:
    """Return whether this revision holds, for the app, the very objects that failed or were rolled back from."""
    if not record.blocked:
        return False
    record = revisions.under(record, revision.snapshot.revision, revision.origin(app).place)
    rendered = revision.rendered(app)
    digest = rendered.digest
    rolled_back = left_behind.by_rollbacks(record, revision.history, revision.snapshot.revision)
    if digest == record.blocked or revision.snapshot.revision in rolled_back:
        return True
    # Whoever deployed or rolled back may not have had these commits, or may render them with another version of Helm.
    last = record.last_deploy
    failed = [last.revision] if last and last.result in ("failed", "rolled-back") and last.trigger == "sync" else []
    if rendered.from_cluster:
        # The value that failed may have been mended since.
        failed = []
    if revision.snapshot.revision in failed:
        return True
    left = {_digest_at(revision, app, record, commit) for commit in (*rolled_back, *failed)}
    return bool(digest) and digest in (left | set(record.left_digests)) - {
        _digest_at(revision, app, record, record.applied)
    }


def _digest_at(revision: Revision, app: App, record: Record, commit: str) -> str | None:
    with suppress(ReconcilerError):
        then, settings = revision.as_deployed(app, record, commit)
        return then.rendered(settings).digest
    # Its `reconciler.yaml` may be what is broken, and a commit that mends only that changes no object.
    with suppress(ReconcilerError):
        return revision.with_files_of(commit).rendered(app).digest
    return None


@dataclass(frozen=True)
class _Targets:
    revision: Revision
    app: App
    options: Options

    def reverting(self, failed: Target, record: Record, revision: str) -> Target:
        return with_fields(self._earlier(REVERT, record, revision), policy=failed.policy)

    def block(self, record: Record) -> Block | None:
        return None

    def _earlier(self, operation: Operation, record: Record, commit: str) -> Target:
        then, app = self.revision.as_deployed(self.app, record, commit)
        target = with_fields(then.target(app, operation), applied=_applied(self.revision, self.app, record))
        target = charts.released(then, target, record)
        newest = then if self.revision.unsigned else self.revision
        return with_fields(target, full=self.options.full, newest_others=newest.others(self.app, target.origin))


class SyncTargets(_Targets):
    def wanted(self, record: Record, *, after_waiting: bool) -> Target:
        revision, app, options = self.revision, self.app, self.options
        if record.suspended:
            raise ReconcilerError(f"app {app.name} is suspended. Run `reconciler resume --app {app.name}` first.")
        if app.included and app.included.deploys == "never":
            raise ReconcilerError(
                f"git suspends {app.included.origin}, or what defines it. Remove suspend to deploy it."
            )
        if options.resuming and record.applied != revision.snapshot.revision:
            raise ReconcilerError("another deploy has taken its place")
        if not (options.ignore_windows or options.resuming) and (closed := windows.closed(app, datetime.now(UTC))):
            raise ReconcilerError(f"{closed}. To deploy anyway, run sync with --ignore-windows.")
        is_in_chain = bool(app.depends_on) or any(app.name in other.depends_on for other in revision.apps.selected)
        if after_waiting and record.applied != revision.snapshot.revision and not is_in_chain:
            # The Lease's holder may have deployed a later commit, which we must not undo. Apps that follow each
            # other must all get the same one, so for them the lineage check below refuses instead.
            revision = revision.latest()
            app = revision.as_then(app)
        check_signed(revision)
        if why := revision.why_unverified(app):
            raise ReconcilerError(f"{why}.")
        if options.unattended and is_blocked(revision, app, record):
            raise ReconcilerError(why_blocked(record))
        target = forward(revision, app, record, options)
        if not options.confirm_move and (why := objection(revision, app, record)):
            raise ReconcilerError(why)
        origin = target.origin
        if origin.listed:
            origin = origin._replace(listed=entries.tracked(revision, app, record, origin.listed))
        if candidate := revision.candidate(origin):
            earlier = replace(record, track=Track()) if entries.moves_ref(app, record) else record
            origin = origin._replace(track=lineage.track_of(earlier, candidate))
        return with_fields(target, origin=origin, commit=cache(partial(blame.last_change, revision, app, record)))


class RepairTargets(_Targets):
    def wanted(self, record: Record, *, after_waiting: bool) -> Target:
        if record.suspended:
            raise ReconcilerError(f"app {record.app} is suspended")
        return self.applied(record)

    def applied(self, record: Record) -> Target:
        """Return what the app has drifted from, which may be asked of a suspended one too."""
        if not record.applied:
            raise ReconcilerError(f"app {record.app} is not deployed yet")
        target = self._earlier(REPAIR, record, record.applied)
        # A record that names no folder cannot say where to read the revision, so its path must vouch for ours.
        unplaced = record.folder is None and record.applied not in record.places
        if unplaced and (moved := binding.mismatch(record.app, record.binding, target.origin.binding)):
            raise ReconcilerError(moved)
        return target


class RollbackTargets(_Targets):
    def wanted(self, record: Record, *, after_waiting: bool) -> Target:
        last, commit = record.last_deploy, self.revision.snapshot.revision
        still_due = last is not None and last.cut_off and last.revision == commit and not record.suspended
        if self.options.resuming and not still_due:
            raise ReconcilerError("another deploy has taken its place")
        check_signed(self.revision)
        target = self._earlier(ROLLBACK, record, commit)
        known = next((deploy.commit for deploy in record.deploys if deploy.revision == commit and deploy.commit), None)
        return with_fields(
            target, approved=self.options.approved, commit=lambda: known or blame.authored(self.revision, commit)
        )

    def block(self, record: Record) -> Block | None:
        """Return the applied revision, and any newer commit of the branch that the daemon would deploy next."""
        if self.options.resuming:
            return Block(record.blocked, ())
        commits = [*self.revision.newer_heads(record), record.applied]
        left = tuple(dict.fromkeys(commit for commit in commits if commit != self.revision.snapshot.revision))
        digests = tuple(filter(None, (_digest_at(self.revision, self.app, record, commit) for commit in left)))
        return Block(digests[0] if digests else "unread", left, digests)
