"""What only an app's own page shows. It is read on the side, so that a slow remote or cluster stalls no page."""

import threading
import time
from collections import defaultdict, deque
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import Generic, NamedTuple, TypeVar

from msgspec.structs import replace

from reconciler.api import blame, health, status_branch
from reconciler.cluster.state import Store
from reconciler.daemon.feeds import Feeds
from reconciler.daemon.http.page.rows import Row
from reconciler.daemon.monitors import Monitors
from reconciler.model.app_health import ObjectHealth
from reconciler.model.errors import ReconcilerError
from reconciler.model.events import Event, Repaired
from reconciler.model.objects import Key, manifest_of
from reconciler.model.outcome import Outcome
from reconciler.model.publishing import published
from reconciler.model.record import Deploy

_T = TypeVar("_T")
_REPORTS = 30
_REPORTS_SECONDS = 60
_OBJECTS_SECONDS = 2
_PATIENCE = 1
_APPS = 20
"""How many apps' details are kept."""


class _OnTheSide(Generic[_T]):
    """Each app's last value, which is read again on another thread once its stamp has changed."""

    def __init__(self) -> None:
        self._known: dict[str, tuple[object, Future[_T], _T | None]] = {}
        self._lock = threading.Lock()

    def get(self, name: str, stamp: object, read: Callable[[], _T] | None) -> _T | None:
        """Without `read`, return only what is known."""
        with self._lock:
            known, reading, value = self._known.pop(name, (None, None, None))
            is_due = reading is None or (known != stamp and reading.done())
            if read and is_due:
                value = reading.result() if reading and not reading.exception() else value
                known, reading = stamp, Future[_T]()
                threading.Thread(target=self._read, args=[read, reading], daemon=True).start()
            if reading is None:
                return None
            self._known = dict([*self._known.items(), (name, (known, reading, value))][-_APPS:])
        has_come = wait([reading], _PATIENCE if read and is_due else 0).done and not reading.exception()
        return reading.result() if has_come else value

    @staticmethod
    def _read(read: Callable[[], _T], reading: Future[_T]) -> None:
        try:
            reading.set_result(read())
        except Exception as error:  # Unanswered, it would never be read again.
            reading.set_exception(error)
            if not isinstance(error, ReconcilerError):
                raise


class Past(NamedTuple):
    deploy: Deploy
    report: Outcome | None


class Details:
    def __init__(self, feeds: Feeds, monitors: Monitors) -> None:
        self._feeds, self._monitors = feeds, monitors
        self._reports, self._objects = _OnTheSide[list[Outcome]](), _OnTheSide[list[ObjectHealth]]()
        self._files = _OnTheSide[dict[Key, str]]()
        self._repairs: defaultdict[str, deque[Outcome]] = defaultdict(lambda: deque(maxlen=_REPORTS))

    def __call__(self, event: Event) -> None:
        """Keep the repairs that this replica makes, since those that repeat get no status commit."""
        if isinstance(event, Repaired):
            self._repairs[event.app.name].appendleft(published(event.outcome))

    def objects(self, row: Row) -> list[ObjectHealth] | None:
        app, clusters = row.app, self._feeds.platform.project.clusters
        monitor = self._monitors.of(app.name)
        rulebook = monitor.rulebook if monitor and not row.standing.unreachable else None

        def read() -> list[ObjectHealth]:
            assert rulebook
            reader = clusters.reader(app.context)
            return health.of_objects(reader, Store(reader, clusters.state_namespace, app.name).state(), rulebook)

        stamp = row.standing.health.objects, row.keys, time.monotonic() // _OBJECTS_SECONDS
        return self._objects.get(app.name, stamp, read if rulebook and row.keys else None)

    def files(self, row: Row) -> dict[Key, str]:
        """Return the file and line of each object at the applied revision."""
        record, head = row.standing.record, self._feeds.head_of(row.app)

        def read() -> dict[Key, str]:
            assert head
            then, settings = head.revision.as_deployed(row.app, record, record.applied)
            by_name = defaultdict(list)
            for manifest in then.rendered(settings).manifests:
                by_name[manifest.name].append(manifest)
            found = {key: manifest_of(key, by_name[key.name]) for key in row.keys}
            return {key: f"{one.file}:{one.line}" if one.line else one.file for key, one in found.items() if one}

        can_read = head and record.applied and not row.standing.unreachable
        return self._files.get(row.app.name, (record.applied, row.keys), read if can_read else None) or {}

    def undeployed(self, row: Row) -> Outcome | None:
        """Return the plan of a commit that is held or waits. Another replica's diffs are only on the status branch."""
        status = row.standing.status
        if status is None or not any(finding.kind in ("held", "waiting") for finding in row.findings):
            return None
        outcome = published(status.outcome)
        if not any(change.diff or change.contents for change in outcome.changes):
            same = (one for one in self._of_branch(row) if _gist(one) == _gist(outcome))
            outcome = next(same, outcome)
        if outcome.deployed and not status.waiting:
            return replace(outcome, changes=tuple(change for change in outcome.changes if change.held))
        return outcome

    def history(self, row: Row) -> list[Past]:
        """Return each deploy with its report, if there is one."""
        record, head = row.standing.record, self._feeds.head_of(row.app)
        if head:
            record = blame.with_commits(head.revision, record, record.deploys)
        reports = [*self._repairs.get(row.app.name, deque()).copy(), *self._of_branch(row)]
        return [Past(one, next((its for its in reports if _is_of(one, its)), None)) for one in record.history]

    def _of_branch(self, row: Row) -> list[Outcome]:
        feed = self._feeds.of(row.app)
        if feed is None or (branch := feed.status_branch) is None:
            return []
        count = feed.status_commits.count if feed.status_commits else 0
        status = row.standing.status
        stamp = (
            row.standing.record.history[:1],
            status and status.outcome.revision,
            count,
            time.monotonic() // _REPORTS_SECONDS,
        )
        return (
            self._reports.get(row.app.name, stamp, lambda: status_branch.history(branch, row.app.name, _REPORTS)) or []
        )


def _gist(outcome: Outcome) -> object:
    return outcome.revision, outcome.cluster, [(change.key, change.held) for change in outcome.changes]


def _is_of(deploy: Deploy, report: Outcome) -> bool:
    """Return whether this is a deploy's report. One with no number may be of any repair of its revision."""
    if not report.applied or report.revision != deploy.revision:
        return False
    if report.deploy:
        return report.deploy == deploy.number
    is_repair = all(change.drift for change in report.changes)
    return report.result == deploy.result and deploy.trigger != "repair" and not is_repair
