"""Every way in which an app's record changes. Each takes a record and returns the next, with no I/O and no clock."""

from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple, TypeVar

from msgspec.structs import replace

from reconciler.model import revisions
from reconciler.model.app import Binding, Track
from reconciler.model.hook_progress import Round, Run
from reconciler.model.objects import Key
from reconciler.model.operation import Operation
from reconciler.model.record import (
    Authored,
    Deploy,
    DeployResult,
    HandOver,
    Lack,
    Listed,
    Obstacle,
    Place,
    Record,
    Stall,
    Suspension,
)
from reconciler.model.release import Release

_T = TypeVar("_T")

DIED = "its process stopped before it finished"
_HISTORY = 30
_RECENT_REPAIRS = 6
_REPAIR_TARGETS = 5
_MESSAGE = 1000
_CREATED = 2000
"""How many created objects are remembered, so that the record always fits in one object."""
_JOB = ("batch", "Job")


class Origin(NamedTuple):
    """Where a revision's manifests come from."""

    binding: Binding
    location: str
    folder: str
    ref: str = ""
    track: Track | None = None
    listed: Listed | None = None
    account: str = ""
    pins: Mapping[str, str] = {}
    listing: str = ""

    @property
    def place(self) -> Place:
        settings = self.listed.app.render_settings if self.listed else None
        return Place(self.folder, self.binding.path, self.binding.namespace, settings, self.pins, self.listing)


class Block(NamedTuple):
    """What a rollback leaves behind, which the daemon must not deploy again."""

    digest: str
    revisions: tuple[str, ...]
    digests: tuple[str, ...] = ()


class Proposal(NamedTuple):
    """What a plan proposes, as far as the record cares."""

    revision: str
    origin: Origin
    desired: Collection[Key]
    watched: Collection[Key] = ()
    """What it writes, or finds written by a deploy that is not on record, and whose health counts."""
    classes: Mapping[str, int] = {}
    targets: tuple[str, ...] = ()
    doubted: tuple[Key, ...] = ()
    healthy_now: Collection[Key] = ()
    """Those of the record's `unwatched` that are healthy."""
    spared: Collection[Key] = ()
    """Those of them that it does not answer for. They cannot fail it, though they keep it from becoming good."""
    release: Release | None = None
    digest: str = ""
    """Of its manifests."""
    change_hooks: tuple[str, ...] = ()
    """The digests of the hooks that run in each deploy that changes the app."""
    commit: Authored | None = None


def to_verify(record: Record, operation: Operation, proposal: Proposal) -> set[Key]:
    """Return the objects of earlier deploys that were never seen healthy, and so must be in this one."""
    if not operation.judges_health:
        return set()
    unwatched = _without(record.unwatched, proposal.spared)
    keys = (*record.unsettled, *record.failed, *unwatched)
    return {key for key in keys if key in proposal.desired and not _is_excused(key, operation)}


def confirm(record: Record, proposal: Proposal, *, waits: bool) -> Record:
    """Record a sync that had nothing to write, and nothing to wait for."""
    record = _forget_others(_follow(record, proposal), proposal.desired)
    healthy = not record.unverified and (waits or record.last_good == record.applied)
    revision = proposal.revision
    record = replace(record, applied=revision, deployed=revision, blocked="", left=(), doubted=proposal.doubted)
    record = _past_hooks(_released(replace(record, left_digests=()), proposal), proposal)
    return _as_last_good(record) if healthy else record


def begin(
    record: Record, operation: Operation, proposal: Proposal, holder: str, now: str, block: Block | None = None
) -> Record:
    """Open a deploy. One that is still pending has lost its process, since we hold the Lease."""
    assert operation.trigger
    record = _close(record, "interrupted", DIED, now)
    number = max((deploy.number for deploy in record.history), default=0) + 1
    pending = Deploy(number, proposal.revision, operation.trigger, holder, now)
    pending = replace(pending, changes=proposal.classes, targets=proposal.targets, commit=proposal.commit)
    if operation.moves_last_good:
        record = will_write(_verified_late(record, proposal), proposal.watched)
        left = _joined(record.left, block.revisions) if block else ()
        record = replace(record, blocked=block.digest if block else "", left=left, doubted=proposal.doubted)
        digests = _joined(record.left_digests, block.digests) if block else ()
        record = replace(record, left_digests=digests, release=proposal.release, obstacle=None)
    record = _follow(record, proposal) if operation.moves_source else _read_from(record, proposal)
    return replace(record, pending=pending, applied=proposal.revision)


def will_write(record: Record, keys: Iterable[Key]) -> Record:
    return replace(record, unsettled=_joined(record.unsettled, keys))


def never_wrote(record: Record, keys: Collection[Key]) -> Record:
    return replace(record, unsettled=_without(record.unsettled, keys))


def will_create(record: Record, created: Iterable[Key], adopted: Iterable[Key]) -> Record:
    """Note what a revert may delete. An object that was to be created is adopted if someone else is quicker."""
    keys = _without(_joined(record.created, created), adopted)
    return replace(record, created=keys[-_CREATED:] if record.last_good else ())


def open_round(record: Record, round_: Round | None) -> Record:
    """Record that these hooks are due until a deploy finishes."""
    return replace(record, hooks=replace(record.hooks, round=round_, rounds=round_.number)) if round_ else record


def note_run(record: Record, run: Run) -> Record:
    assert record.hooks.round
    return open_round(record, record.hooks.round.with_run(run))


def note_undeleted(record: Record, keys: Iterable[Key]) -> Record:
    """Note the deletes that have to wait, so that trying them again runs no hook."""
    return replace(record, hooks=replace(record.hooks, undeleted=tuple(keys) if record.hooks.manifests else ()))


def note_lacks(record: Record, lacks: Iterable[Lack]) -> Record:
    return replace(record, lacks=tuple(lacks))


def note_obstacle(record: Record, obstacle: Obstacle | None) -> Record:
    return replace(record, obstacle=obstacle)


def progress(record: Record, message: str, stall: Stall | None = None) -> Record:
    return replace(record, pending=replace(record.pending, message=message, stall=stall)) if record.pending else record


def hand_over(record: Record, key: Key, noted: HandOver | None) -> Record:
    """Record that a hand-over has begun, or with None that it is over."""
    others = tuple(other for other in record.hand_overs if other.key != key)
    return replace(record, hand_overs=(*others, noted) if noted else others)


def finish(
    record: Record,
    operation: Operation,
    proposal: Proposal,
    ending: tuple[DeployResult, str] | None,
    now: str,
    *,
    waited: bool,
) -> Record:
    """End a deploy whose writes were all made. With no `ending`, it did too little to be listed in the history."""
    if operation.moves_last_good:
        record = _past_hooks(_released(_forget_others(record, proposal.desired), proposal), proposal)
        record = _seen_healthy(record, operation, proposal) if waited else _not_waited_for(record)
        if record.pending and record.last_good != record.applied:
            record = replace(record, pending=replace(record.pending, unverified=True))
    if operation.moves_source:
        record = replace(record, deployed=record.applied)
    return _close(record, *ending, now) if ending else replace(record, pending=None)


def note_short(record: Record, keys: Iterable[Key]) -> Record:
    """Note the workloads that lack room. Their revision is good to go back to, and the app is not yet healthy."""
    return replace(record, unwatched=_joined(record.unwatched, keys))


def interrupt(record: Record, result: DeployResult, cause: str, now: str) -> Record:
    """End a deploy with no judgement on its revision. The next one waits for what it wrote."""
    return _close(record, result, cause, now)


def condemn(record: Record, digest: str, unhealthy: Iterable[Key]) -> Record:
    """Blame the pending deploy's revision, whose manifests have this digest. A rollback keeps its own block."""
    if record.hooks.round:
        record = open_round(record, replace(record.hooks.round, failed=True))
    return replace(
        record,
        blocked=record.blocked or digest,
        failed=_joined(record.unverified, unhealthy),
        unsettled=(),
        unwatched=(),
        hand_overs=tuple(replace(noted, evict=()) for noted in record.hand_overs),
    )


def revert_target(record: Record) -> str | None:
    """Return the revision that a failed deploy goes back to, if there is one."""
    return record.last_good if record.last_good not in ("", record.applied) else None


def begin_revert(record: Record, proposal: Proposal) -> Record:
    """Point the app at a good revision. Only one that could be planned may be said to be applied."""
    record = replace(_read_from(record, proposal), applied=proposal.revision, last_good=proposal.revision)
    record = _released(record, proposal)
    if record.hooks.round:
        record = open_round(record, replace(record.hooks.round, reverted_to=proposal.digest))
    return progress(record, f"reverting to {proposal.revision[:12]}")


def finish_revert(record: Record, cause: str, now: str) -> Record:
    record = replace(record, failed=_without(record.failed, record.unsettled), unsettled=(), created=())
    return _close(record, "rolled-back", cause, now)


def fail(record: Record, cause: str, now: str) -> Record:
    """End a deploy that failed and is left in place, or whose revert did not finish."""
    return _close(record, "failed", cause, now)


def suspend(record: Record, by: str, now: str) -> Record:
    return record if record.suspended else replace(record, suspended=True, suspension=Suspension(by, now))


def resume(record: Record) -> Record:
    return replace(record, suspended=False, suspension=None)


def _released(record: Record, proposal: Proposal) -> Record:
    return replace(record, release=replace(proposal.release, finished=True) if proposal.release else None)


def _past_hooks(record: Record, proposal: Proposal) -> Record:
    return replace(record, hooks=record.hooks.closed(proposal.change_hooks, proposal.desired))


def _seen_healthy(record: Record, operation: Operation, proposal: Proposal) -> Record:
    seen = {*to_verify(record, operation, proposal), *record.unsettled}
    record = replace(
        record, unsettled=(), unwatched=_without(record.unwatched, seen), failed=_without(record.failed, seen)
    )
    was_good = any(deploy.good and deploy.revision == record.applied for deploy in record.history)
    good = all(was_good and _is_excused(key, operation) for key in record.unverified)
    return _as_last_good(record) if good else record


def _as_last_good(record: Record) -> Record:
    history = (replace(one, unverified=False) if one.revision == record.applied else one for one in record.history)
    return replace(record, last_good=record.applied, history=tuple(history), created=())


def _not_waited_for(record: Record) -> Record:
    unwatched, failed = _joined(record.unwatched, record.unsettled), _without(record.failed, record.unsettled)
    return replace(record, unsettled=(), unwatched=unwatched, failed=failed)


def _is_excused(key: Key, operation: Operation) -> bool:
    """Going back runs no Job again, so one that failed would fail every rollback."""
    return operation.goes_back and key.group_kind == _JOB


def _verified_late(record: Record, proposal: Proposal) -> Record:
    """Make a deploy that did not wait the last good one, if it turns out to be healthy now."""
    finished = record.applied == record.deployed and not (record.unsettled or record.failed or record.hooks.round)
    if not finished:
        return record
    record = replace(record, unwatched=_without(record.unwatched, proposal.healthy_now))
    return record if record.unwatched else _as_last_good(record)


def _follow(record: Record, proposal: Proposal) -> Record:
    """Bind the app to a sync's source. After a move, earlier revisions are still read from where they were."""
    origin = proposal.origin
    record = revisions.under(record, proposal.revision, origin.place)
    known = revisions.known(record) - {proposal.revision}
    places = {revision: record.place_of(revision, origin.folder) for revision in sorted(known) if record.binding}
    if record.binding and (record.binding.remote or record.location) != (origin.binding.remote or origin.location):
        places = {revision: replace(one, location=one.location or record.location) for revision, one in places.items()}
    return replace(
        record,
        binding=origin.binding,
        location=origin.location,
        folder=origin.folder,
        ref=origin.ref,
        track=origin.track,
        listed=origin.listed,
        account=origin.account,
        pins=origin.pins,
        listing=origin.listing,
        places={revision: place for revision, place in places.items() if place != origin.place},
    )


def _read_from(record: Record, proposal: Proposal) -> Record:
    """Note where an earlier revision was read from, so that repairs read it there too."""
    place = proposal.origin.place
    if proposal.revision in record.places or record.place_of(proposal.revision, place.folder) == place:
        return record
    return replace(record, places={**record.places, proposal.revision: place})


def _forget_others(record: Record, desired: Collection[Key]) -> Record:
    def listed(keys: tuple[Key, ...]) -> tuple[Key, ...]:
        return tuple(key for key in keys if key in desired)

    return replace(
        record, unsettled=listed(record.unsettled), unwatched=listed(record.unwatched), failed=listed(record.failed)
    )


def _close(record: Record, result: DeployResult, message: str, now: str) -> Record:
    if record.pending is None:
        return record
    targets = record.pending.targets[:_REPAIR_TARGETS] if record.pending.trigger == "repair" else ()
    ended = replace(
        record.pending, result=result, finished=now, targets=targets, message=message[:_MESSAGE], stall=None
    )
    history = [ended, *record.history]
    if record.history and _repeats(ended, record.history[0]):
        history = [replace(record.history[0], finished=now, message=ended.message), *record.history[1:]]
    if len(history) > _HISTORY:
        # A run of repairs must not push out the deploys that one might roll back to.
        repairs = [deploy for deploy in history[_RECENT_REPAIRS:] if deploy.trigger == "repair"]
        history.remove(repairs[-1] if repairs else history[-1])
    return replace(record, pending=None, history=tuple(history))


def _repeats(deploy: Deploy, previous: Deploy) -> bool:
    """Return whether it only found again that its revision falls short. Retries must not push out the history."""
    same = (deploy.revision, deploy.trigger, deploy.result) == (previous.revision, previous.trigger, previous.result)
    return same and deploy.result == "failed" and not deploy.changes


def _joined(first: Iterable[_T], second: Iterable[_T]) -> tuple[_T, ...]:
    return tuple(dict.fromkeys([*first, *second]))


def _without(keys: Iterable[Key], unwanted: Iterable[Key]) -> tuple[Key, ...]:
    dropped = set(unwanted)
    return tuple(key for key in keys if key not in dropped)
