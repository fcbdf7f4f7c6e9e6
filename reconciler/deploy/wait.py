"""Waiting by watch, for as long as there is progress."""

import logging
import queue
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any

from reconciler.cluster.client import Query
from reconciler.cluster.resources import PODS
from reconciler.cluster.transport import ApiError
from reconciler.cluster.watch import WatchCache
from reconciler.deploy import trial
from reconciler.deploy.session import Failed, Lingering, Session
from reconciler.kube.health import patience
from reconciler.kube.health.trouble import is_broken, pod_trouble
from reconciler.kube.pods import is_ready
from reconciler.model.clock import from_now, seconds_since, timestamp
from reconciler.model.errors import ClusterError
from reconciler.model.objects import Key, Live, Resource
from reconciler.model.outcome import Problem
from reconciler.model.record import Stall
from reconciler.model.text import plural

log = logging.getLogger(__name__)

_TICK = 0.2
_SAY_EVERY = 1.0
_IDLE = 60


class Progress:
    """Changes to some objects, and the patience to wait for more."""

    def __init__(self, session: Session, stack: ExitStack) -> None:
        self._session, self._stack = session, stack
        self._events: queue.SimpleQueue[tuple[Live, bool]] = queue.SimpleQueue()
        self._caches: list[WatchCache] = []
        self._optional: dict[WatchCache, str] = {}
        """The watches that the wait can do without, with their namespaces."""
        self._best: dict[object, list[int]] = {}
        self._began = self._progressed = self._allowed = self._said_at = time.monotonic()
        self._progressed_at: dict[Key, float] = {}
        self._allowed_at: dict[Key, float] = {}
        self._allowed_until: dict[Key, float] = {}
        self._said: tuple[str, Stall | None] = "", None

    def follow(self, query: Query, seed: Iterable[Live] = (), *, optional: bool = False) -> WatchCache:
        cache = WatchCache(
            self._session.reader.client, query, lambda seen: self._events.put((seen.live, seen.gone)), seed
        )
        self._stack.enter_context(cache)
        if optional:
            self._optional[cache] = query.namespace
        self._caches.append(cache)
        return cache

    def is_blind_in(self, namespace: str) -> bool:
        """Return whether an optional watch there is refused."""
        return any(_is_forbidden(cache.error) for cache, its in self._optional.items() if its == namespace)

    def changes(self) -> list[tuple[Live, bool]]:
        """Return what has happened since the last call. It waits briefly, and raises when the deploy must stop."""
        self._session.check()
        for cache in self._caches:
            error = cache.error
            if _is_forbidden(error) and cache in self._optional:
                continue
            # Being unable to look is never the revision's fault, so it must not end in a revert.
            if error and (self.exhausted or _is_forbidden(error)):
                raise ClusterError(f"Cannot watch the deploy's progress: {error}")
        try:
            events = [self._events.get(timeout=_TICK)]
        except queue.Empty:
            return []
        return events + self.drain()

    def drain(self) -> list[tuple[Live, bool]]:
        return [self._events.get() for _ in range(self._events.qsize())]

    @property
    def can_see(self) -> bool:
        """Whether every watch that we have the rights for is current."""
        return all(cache.error is None or _is_forbidden(cache.error) for cache in self._caches)

    def measure(self, key: Key, measures: Iterable[int], aspect: str = "") -> None:
        """Note how near an object is. Only a new best counts as progress."""
        now, best = list(measures), self._best.get((key, aspect))
        if not now:
            return
        if best is not None and len(best) == len(now):
            now = list(map(max, now, best))
        if now != best:
            self._best[key, aspect] = now
            self.advanced(key)

    def allow(self, key: Key, seconds: float) -> None:
        """Keep the timeout from starting until this long after an object's last progress."""
        now = time.monotonic()
        self._allowed_until[key] = self._progressed_at.get(key, self._began) + seconds
        if now < self._allowed_until[key]:
            self._allowed = self._allowed_at[key] = now

    def idle_for(self, key: Key) -> float:
        return time.monotonic() - max(self._progressed_at.get(key, self._began), self._allowed_at.get(key, 0))

    def advanced(self, key: Key) -> None:
        self._progressed = self._progressed_at[key] = time.monotonic()

    @property
    def stalled_for(self) -> float:
        return time.monotonic() - self._progressed

    @property
    def exhausted(self) -> bool:
        return time.monotonic() - max(self._progressed, self._allowed) > self._session.timeout

    def is_late(self, key: Key, deadline: float | None) -> bool:
        return self.exhausted if deadline is None else self.idle_for(key) > deadline

    def seconds_left(self, key: Key | None = None, deadline: float | None = None) -> float:
        """Return how long the wait goes on if nothing moves: by an object's own deadline, or else by the timeout."""
        if key and deadline:
            return deadline - self.idle_for(key) + max(self._allowed_until.get(key, 0) - time.monotonic(), 0)
        start = max(self._progressed, self._allowed, *self._allowed_until.values())
        return start + self._session.timeout - time.monotonic()

    @property
    def is_idle(self) -> bool:
        """Whether nothing has moved for a while, and no object's own settings account for that."""
        return time.monotonic() - max(self._progressed, self._allowed) > min(_IDLE, self._session.timeout / 2)

    def say(self, message: Callable[[], str], stuck_for: Callable[[], float | None] | None = None) -> None:
        """Log and record what is awaited, when that has changed, and not too often.

        `stuck_for` gives the seconds until the wait fails, if it is stuck. By default it is once it is idle.
        """
        if time.monotonic() - self._said_at <= _SAY_EVERY:
            return
        self._said_at = time.monotonic()
        left = stuck_for() if stuck_for else self.seconds_left() if self.is_idle else None
        text, stall = message(), None if left is None else self._stall(left)
        if text != self._said[0]:
            log.info("%s: %s", self._session.record.app, text)
        if (text, stall) != self._said:
            self._session.journal.save_progress(text, stall)
            self._said = text, stall

    def _stall(self, left: float) -> Stall:
        """Return the stall to record. The one on record stands unless its end has moved by more than a moment."""
        known, until = self._said[1], from_now(left)
        if known and abs(seconds_since(known.until, until)) < _SAY_EVERY * 3:
            return known
        return Stall(timestamp(from_now(-self.stalled_for)), timestamp(until), self._session.can_revert)

    def give_up(self, key: Key, cause: str, deadline: float | None = None) -> Problem:
        return Problem(f"no progress for {deadline or self._session.timeout:g} s: {cause}", key)


def _is_forbidden(error: ClusterError | None) -> bool:
    return isinstance(error, ApiError) and error.code == 403


@contextmanager
def watching(session: Session) -> Iterator[Progress]:
    with ExitStack() as stack:
        yield Progress(session, stack)


def named(resource: Resource, key: Key) -> Query:
    return Query(resource, key.namespace, fields=f"metadata.name={key.name}")


def until(session: Session, resource: Resource, live: Live, done: Callable[[Live | None], Any], awaited: str) -> Live:
    """Wait for one object, which is None once it is gone, and return its last state."""
    last, gone = live, False
    with watching(session) as progress:
        if not done(last):
            progress.follow(named(resource, live.key), [live])
        while not done(None if gone else last):
            for seen, deleted in progress.changes():
                if seen.uid == live.uid:
                    last = seen
                gone = gone or deleted or seen.uid != live.uid
            progress.say(lambda: f"waiting for {live.key} {awaited}")
            progress.allow(live.key, patience.of_deletion(last))
            if progress.exhausted:
                raise Failed(progress.give_up(live.key, f"waiting for it {awaited}"))
    return last


def until_gone(session: Session, resource: Resource, live: Live) -> Live:
    try:
        last = until(session, resource, live, lambda now: now is None, "to be deleted")
    except Failed as failure:
        raise Lingering(*failure.problems) from None
    session.reader.wrote(resource, last, gone=True)
    return last


def until_pods(
    session: Session,
    key: Key,
    labels: str,
    counts: Callable[[Live], bool],
    needed: Callable[[Mapping[Key, Live]], int],
    also: Iterable[Query] = (),
    floor: int = 0,
    deadline: float | None = None,
) -> None:
    """Wait until enough of the pods that count are ready. `needed` sees the pods and the objects of `also`.

    It fails early if some of them are broken, and that leaves fewer than `floor` of all the pods serving.
    The workload's own `deadline` replaces the timeout.
    """
    harmed_since = None
    with watching(session) as progress:
        caches = [progress.follow(query) for query in (Query(PODS, key.namespace, labels), *also)]

        def stuck_for() -> float | None:
            return progress.seconds_left(key, deadline) if progress.is_idle else None

        while True:
            seen = {k: live for cache in caches for k, live in cache.objects().items()}
            pods = [pod for pod in seen.values() if pod.key.kind == "Pod" and counts(pod)]
            ready, wanted = len(list(filter(is_ready, pods))), needed(seen)
            if ready >= wanted:
                return
            message = ": ".join(filter(None, [f"{ready}/{wanted} new pods ready", pod_trouble(pods)]))
            every = [pod for pod in seen.values() if pod.key.kind == "Pod"]
            serving = len(list(filter(is_ready, every)))
            if session.can_revert and serving < floor and any(map(is_broken, pods)):
                harmed_since, session.hurting = harmed_since or time.monotonic(), True
                if time.monotonic() - harmed_since >= trial.HARM_SECONDS:
                    raise Failed(Problem(f"only {plural(serving, 'pod')} can serve; {message}", key))
            progress.measure(key, [ready])
            progress.allow(key, max(map(patience.of_pod, every), default=0))
            progress.say(lambda: f"{key}: {message}", stuck_for)  # noqa: B023
            if progress.is_late(key, deadline):
                raise Failed(progress.give_up(key, message, deadline))
            progress.changes()
