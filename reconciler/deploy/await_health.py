"""Waiting for what was written to become healthy, and for its new pods to stay up."""

import time
from collections import defaultdict
from collections.abc import Sequence
from itertools import chain, islice

from msgspec.structs import replace

from reconciler.cluster.client import Query, concurrently
from reconciler.deploy.awaited import Awaited
from reconciler.deploy.examine import Examiner, Subject
from reconciler.deploy.pod_watch import PodWatch
from reconciler.deploy.session import Failed, Session
from reconciler.deploy.wait import Progress, named, watching
from reconciler.kube.kinds import is_custom
from reconciler.model.names import APP_LABEL
from reconciler.model.objects import Live, Resource
from reconciler.model.outcome import Problem
from reconciler.model.text import plural
from reconciler.planning.notes import problem

_NAMESPACES_PER_KIND = 8
_BEFORE_PODS = 0.5
"""Seconds after which pods are followed, so that a wait that ends at once lists none."""
_BETWEEN_READINGS = 1
_EXPLAINED = 20
_STALL = 30


def await_health(session: Session, subjects: Sequence[Subject], *, soak: float = 0, may_stall: bool = False) -> bool:
    """Wait until all are healthy, and have been for `soak` if they start pods. Raises `Failed`, naming the others.

    With `may_stall`, it returns False once they have gone a short while without progress.
    """
    with watching(session) as progress:
        keys = {subject.live.key for subject in subjects}
        earlier = [subject for key, subject in session.soaked.items() if soak and key not in keys]
        return _Wait(session, progress, [*subjects, *earlier], soak).run(may_stall=may_stall)


class _Wait:
    def __init__(self, session: Session, progress: Progress, subjects: Sequence[Subject], soak: float) -> None:
        self._session, self._progress, self._total = session, progress, len(subjects)
        self._pods, examiner = PodWatch(session.client, progress), Examiner(session)
        self._pending = {one.live.uid: Awaited(session, progress, examiner, one, soak) for one in subjects}
        self._soaked: dict[str, Awaited] = {}
        """Those that have passed a soak. They are watched for as long as any other is pending."""
        self._next_reading = 0.0
        self._cause = "", 0.0, ""
        """What the first stalled object's pods said, with its UID and when to ask again."""

    def run(self, *, may_stall: bool) -> bool:
        for awaited in self._pending.values():
            awaited.look(None)
        self._conclude()
        if self._pending:
            self._follow()
        follow_pods_at: float | None = time.monotonic() + _BEFORE_PODS
        while self._pending:
            self._progress.say(self._summary, self._stuck_for)
            changes, touched = self._progress.changes(), set()
            if follow_pods_at and time.monotonic() > follow_pods_at:
                self._pods.follow([one.subject for one in self._watched.values() if one.owns_pods])
                changes += self._progress.drain()
                follow_pods_at, touched = None, set(self._watched)
            self._take(changes, touched)
            if may_stall and self._has_stalled():
                return False
            self._conclude()
        whole = (one for one in self._soaked.values() if one.health.state == "healthy")
        self._session.soaked = self._session.soaked | {one.key: one.subject for one in whole}
        return True

    def _has_stalled(self) -> bool:
        """Return whether nothing has moved for a while, which is always less than would fail the deploy."""
        now = time.monotonic()
        limits = [one.deadline or self._session.timeout for one in self._pending.values() if one.soak_left(now) is None]
        return bool(limits) and self._progress.stalled_for > min(_STALL, min(limits) / 2)

    @property
    def _watched(self) -> dict[str, Awaited]:
        return self._pending | self._soaked

    def _follow(self) -> None:
        grouped: defaultdict[Resource, defaultdict[str, list[Live]]] = defaultdict(lambda: defaultdict(list))
        for awaited in self._watched.values():
            subject = awaited.subject
            if subject.lender and subject.live.app != self._session.record.app:
                self._progress.follow(named(subject.desired.resource, subject.live.key), [subject.live])
            else:
                grouped[subject.desired.resource][subject.live.key.namespace].append(subject.live)
        labels = f"{APP_LABEL}={self._session.record.app}"
        for resource, namespaces in grouped.items():
            if len(namespaces) > _NAMESPACES_PER_KIND:
                self._progress.follow(Query(resource, "", labels), list(chain(*namespaces.values())))
                continue
            for namespace, seed in namespaces.items():
                self._progress.follow(Query(resource, namespace, labels), seed)

    def _take(self, changes: list[tuple[Live, bool]], touched: set[str]) -> None:
        watched = self._watched
        for live, gone in changes:
            if live.key.kind in ("Pod", "ReplicaSet"):
                touched.update(self._pods.take(live, gone))
            if awaited := watched.get(live.uid):
                awaited.update(live, gone)
                touched.add(live.uid)
        for uid, awaited in watched.items():
            # A custom resource's health can change with the time alone.
            if uid in touched or is_custom(awaited.key.group):
                awaited.look(self._pods.pods_of(awaited.subject) if awaited.has_pods else None)

    def _conclude(self) -> None:
        """Drop those that have passed, and raise if any has failed."""
        now = time.monotonic()
        if not self._progress.can_see:
            return
        for uid in [uid for uid, awaited in self._soaked.items() if awaited.relapses()]:
            self._pending[uid] = self._soaked.pop(uid)
        for awaited in self._passed(now):
            uid = awaited.subject.live.uid
            self._pending.pop(uid).note_passing()
            if awaited.soaks:
                self._soaked[uid] = awaited
        if self._session.can_revert:
            self._session.hurting = any(one.has_been_harmed for one in self._pending.values())
        if failed := [one for one in self._pending.values() if one.has_failed(now)]:
            raise self._failure(failed)
        for awaited in self._pending.values():
            awaited.ask_for_time()
        if late := [one for one in self._pending.values() if one.is_late(now) and not one.settle_for_less()]:
            raise self._failure(late, late=True)

    def _passed(self, now: float) -> list[Awaited]:
        """Return those that have passed. A soak ends only on pods that were read after its last second."""
        passed = [one for one in self._pending.values() if one.has_passed(now)]
        soaked = [one for one in passed if one.soaks]
        if soaked and now < self._next_reading:
            return [one for one in passed if not one.soaks]
        if soaked:
            self._next_reading = now + _BETWEEN_READINGS
            pods = self._pods.read_again([one.subject for one in soaked if one.owns_pods])
            self._take([(pod, False) for pod in pods], set())
        return [one for one in passed if one.has_passed(now)]

    def _summary(self) -> str:
        now = time.monotonic()
        left = {uid: awaited.soak_left(now) for uid, awaited in self._pending.items()}
        stalled = [uid for uid, seconds in left.items() if seconds is None]
        if not stalled:
            return f"healthy; soaking the new pods of {plural(len(left), 'workload')}"
        awaited, (uid, due, cause) = self._pending[stalled[0]], self._cause
        # Events are listed soon after a stall begins, and then less and less often.
        if self._progress.stalled_for < 1:
            cause = awaited.health.message
        elif uid != stalled[0] or now > due:
            cause = awaited.explain(with_output=False).cause
            self._cause = stalled[0], now + self._progress.stalled_for, cause
        return f"{self._total - len(stalled)}/{self._total} healthy; {awaited.key}: {cause}"

    def _stuck_for(self) -> float | None:
        """Return the seconds until the wait fails, if it is idle or has a new pod that reports why it is down."""
        now = time.monotonic()
        stalled = [one for one in self._pending.values() if one.soak_left(now) is None]
        if not stalled or not (self._progress.is_idle or any(one.has_broken_pods for one in stalled)):
            return None
        return min(one.seconds_left(now) for one in stalled)

    def _failure(self, failed: list[Awaited], *, late: bool = False) -> Failed:
        self._pods.follow([one.subject for one in failed if one.owns_pods and one.pods is None])
        self._take(self._progress.drain(), {one.subject.live.uid for one in failed})
        with_output = self._session.shows_output
        explained = concurrently(lambda one: one.explain(with_output=with_output), islice(failed, _EXPLAINED))
        problems: list[Problem] = []
        for index, awaited in enumerate(failed):
            cause, output = explained[index] if index < _EXPLAINED else (awaited.health.message, ())
            message = self._progress.give_up(awaited.key, cause, awaited.deadline).message if late else cause
            problems.append(replace(problem(awaited.subject.desired, message), output=output))
        refused = {one.key: one.refusal for one in failed if one.refusal}
        return Failed(*problems, refusals=refused, no_worse=late and all(one.is_no_worse() for one in failed))
