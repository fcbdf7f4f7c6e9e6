"""Deleting what git no longer lists."""

import logging
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from reconciler.cluster.client import Client, concurrently
from reconciler.cluster.reader import Reader
from reconciler.cluster.transport import ApiError
from reconciler.deploy import finalizing, in_use
from reconciler.deploy.dependents import Dependents
from reconciler.deploy.finalizing import Unfinalized
from reconciler.deploy.session import Session, Stale
from reconciler.kube import finalizers, ownership, redaction
from reconciler.kube.kinds import NAMESPACE, is_custom
from reconciler.model import paths
from reconciler.model.objects import Key, Live
from reconciler.model.outcome import Problem
from reconciler.model.plan import Plan, Removal
from reconciler.model.policy import Policy
from reconciler.planning.desired import lingering

log = logging.getLogger(__name__)

_DECISIVE = ("finalizers", "labels", "annotations", "ownerReferences")
Downstream = Callable[[], Sequence[Live]]
"""Gives what git has dropped from the apps that depend on this one, and they have yet to prune."""


class Pruned(NamedTuple):
    deferred: list[Problem]
    failed: list[Problem]


def still_needed(client: Client, plan: Plan, policy: Policy, downstream: Downstream) -> list[Problem]:
    """Return the plan's removals that must wait: for pods that need them, or for what it leaves unfinalized."""
    return _Needs(Reader(client), plan.removals, plan, policy, downstream).among(plan.removals)


def prune(
    session: Session,
    removals: Sequence[Removal],
    plan: Plan | None = None,
    policy: Policy | None = None,
    downstream: Downstream = tuple,
) -> Pruned:
    """Make these deletes, except those that must wait. Each step is finalized before the next begins."""
    needs = _Needs(session.reader, removals, plan, policy, downstream)
    result = Pruned(needs.among(removals), [])
    due = _without(removals, result.deferred)
    if due:
        log.info("%s: deleting %d no longer in git", session.record.app, len(due))
    dependents, taken, deleted = needs.dependents, set[Key](), set[str]()
    # What a built-in object owns matters only if another delete may be of its operator.
    may_drop_operator = plan is not None and len(due) > 1 and any(gone.rules.stage == "workloads" for gone in due)
    dependents.look_under(gone.live for gone in due if may_drop_operator or is_custom(gone.key.group))
    for step in _steps(session.reader, due, plan, dependents, result):
        session.check()
        failed, stuck = _take(session, _without(step, result.deferred), dependents, deleted, result)
        taken.update(gone.key for gone in step)
        result.failed.extend(failed)
        if stuck:
            needs.unfinalized += (Unfinalized(live, "which is not finalized") for live in stuck)
            rest = [gone for gone in _without(due, result.deferred) if gone.key not in taken]
            result.deferred.extend(needs.among(rest, out_of_time=True))
    return result


class _Needs:
    """What keeps objects from being deleted now."""

    def __init__(
        self,
        reader: Reader,
        removals: Sequence[Removal],
        plan: Plan | None,
        policy: Policy | None,
        downstream: Downstream,
    ) -> None:
        self._reader, self._policy, self.dependents = reader, policy, Dependents(reader)
        self.unfinalized = finalizing.left_by(reader, plan, downstream(), self.dependents) if plan and removals else []

    def among(self, removals: Sequence[Removal], *, out_of_time: bool = False) -> list[Problem]:
        """Return those that must wait. With `out_of_time`, so must any that would be waited for."""
        kept = []
        for gone in removals:
            is_slow = out_of_time and self.dependents.needs_operator(gone.live)
            others = (one for one in self.unfinalized if is_slow or finalizing.must_outlast(gone, one))
            if other := next(others, None):
                why = f"it may be needed to finalize {other.live.key}, {other.state}"
                kept.append(Problem(f"no longer in git, and not deleted yet: {why}", gone.key))
        return kept + in_use.among(self._reader, _without(removals, kept), self._policy)


def _without(removals: Sequence[Removal], problems: Sequence[Problem]) -> list[Removal]:
    keys = {problem.key for problem in problems}
    return [gone for gone in removals if gone.key not in keys]


def _steps(
    reader: Reader, due: Sequence[Removal], plan: Plan | None, dependents: Dependents, so_far: Pruned
) -> Iterator[list[Removal]]:
    """Yield the deletes to make together."""
    resources, *others = finalizing.turns(due, dependents)
    yield from _by_position(resources)
    # A CRD or a namespace goes last, when no operator is left to finalize what is in it.
    listed = {gone.key for gone in due}
    staying = _namespaces_of(so_far)
    going = _without(due, so_far.deferred)
    containers = (gone.live for gone in going if gone.key.group_kind != NAMESPACE or gone.key.name not in staying)
    inside = {one.key: one for live in containers for one in finalizing.inside(reader, live, plan, dependents)}
    yield [one for key, one in inside.items() if key not in listed]
    for turn in others:
        yield from _by_position(turn)


def _namespaces_of(so_far: Pruned) -> set[str]:
    """Return the namespaces in which something stays."""
    return {problem.key.namespace for problem in (*so_far.deferred, *so_far.failed) if problem.key}


def _by_position(removals: Sequence[Removal]) -> Iterator[list[Removal]]:
    return (list(step) for _, step in groupby(removals, lambda one: (finalizing.wave_of(one.live), one.rules.stage)))


def _take(
    session: Session, step: Sequence[Removal], dependents: Dependents, deleted: set[str], so_far: Pruned
) -> tuple[list[Problem], list[Live]]:
    """Make one step's deletes, and add their UIDs to `deleted`.

    It returns a problem for each object that is still there, and those of them that need their operator.
    """
    staying = _namespaces_of(so_far)
    # Once the owner is gone, nothing else would tell a later sync that these are still to be finalized.
    if owned := dependents.going_with(deleted | {gone.live.uid for gone in step}) if step else []:
        known = session.journal.state().inventory
        for one in owned:
            if one.key not in known:
                session.journal.note_entry(one.key, lingering.entry_for(one))
        session.journal.save()

    def delete(removal: Removal) -> Problem | None:
        if removal.key.group_kind == NAMESPACE and removal.key.name in staying:
            return Problem("not deleted, because something in it could not be", removal.key)
        try:
            _delete_as_planned(session, removal)
        except ApiError as error:
            cause = redaction.scrub_for(str(error), removal.rules, removal.live)
            return Problem(f"could not be deleted, and will be tried again: {cause}", removal.key)
        if not finalizers.of_operators(removal.live):
            session.journal.note_entry(removal.key, None)
        return None

    failed = list(filter(None, concurrently(delete, step)))
    made = _without(step, failed)
    deleted.update(gone.live.uid for gone in made)
    awaited = [gone for gone in made if finalizers.of_operators(gone.live)]
    awaited += _without(dependents.going_with(deleted), so_far.failed) if made else ()
    stuck = finalizing.until_finalized(session, awaited)
    for gone in _without(awaited, stuck):
        session.reader.wrote(gone.resource, gone.live, gone=True)
        session.journal.note_entry(gone.key, None)
        deleted.add(gone.live.uid)
    left = {problem.key for problem in (*failed, *stuck)}
    needy = [one.live for one in (*step, *owned) if one.key in left and dependents.needs_operator(one.live)]
    return failed + stuck, needy


def _delete_as_planned(session: Session, removal: Removal) -> None:
    """Delete the version that was planned, or a later one that differs in nothing that the plan looked at."""
    resource, live = removal.resource, removal.live
    try:
        session.client.delete(resource, live, exact=True)
    except ApiError as error:
        if error.code != 409:
            raise
        now = session.client.read(resource, live.key)
        if now is None or now.uid != live.uid or now.deleting:
            return
        if _has_changed(removal, now):
            session.reader.wrote(resource, now)
            raise Stale(f"{live.key} changed since its deletion was planned") from None
        live = now
        session.client.delete(resource, live)
    if not finalizers.of_operators(live):
        session.reader.wrote(resource, live, gone=True)


def _has_changed(removal: Removal, now: Live) -> bool:
    skipped = (paths.parse(removal.rules.replicas),) if removal.rules.replicas else ()
    if ownership.fingerprint(now, skipped) != ownership.fingerprint(removal.live, skipped):
        return True
    return any(now.body["metadata"].get(name) != removal.live.body["metadata"].get(name) for name in _DECISIVE)
