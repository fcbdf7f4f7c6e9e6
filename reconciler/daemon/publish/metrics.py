"""What `/metrics` shows."""

import threading
from collections.abc import Mapping, Set

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector, generate_latest

from reconciler.model.app_state import is_deployed
from reconciler.model.events import Applied, Concluded, Event, HandedOn, Looked, Repaired

_SECONDS = (0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 300, 600, 1800)


class Metrics:
    def __init__(self) -> None:
        self._registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self._syncs = Counter("reconciler_syncs", "Syncs, by result.", ["app", "result"], registry=registry)
        self._changes = Counter("reconciler_changes", "Changes applied, by class.", ["app", "class"], registry=registry)
        self._repairs = Counter("reconciler_drift_repairs", "Objects repaired after drift.", ["app"], registry=registry)
        self._push_to_live = Histogram(
            "reconciler_push_to_live_seconds",
            "From hearing of a commit to its being deployed and healthy.",
            ["app"],
            buckets=_SECONDS,
            registry=registry,
        )
        self._held = Gauge("reconciler_held_changes", "Changes that await approval.", ["app"], registry=registry)
        self._deployed = Gauge(
            "reconciler_app_deployed", "1 when the branch's newest commit is deployed.", ["app"], registry=registry
        )
        self._was_deployed: dict[str, bool] = {}
        """What each of this replica's workers found when it last rested."""
        self._healthy = Gauge(
            "reconciler_app_healthy",
            "1 while the app is known to be healthy, or to serve in a rollout.",
            ["app"],
            registry=registry,
        )
        self._scraping = threading.Lock()
        self._failing = Gauge("reconciler_failing", "1 while this part is backing off.", ["part"], registry=registry)

    def __call__(self, event: Event) -> None:
        match event:
            case Applied(outcome, seconds):
                for change in (*outcome.changes, *outcome.reverted):
                    if not change.held:
                        self._changes.labels(outcome.name, change.class_).inc()
                if outcome.deployed:
                    self._push_to_live.labels(outcome.name).observe(seconds)
            case Concluded(_, outcome):
                self._syncs.labels(outcome.name, outcome.result).inc()
            case Repaired(_, outcome):
                self._repairs.labels(outcome.name).inc(len(outcome.changes))
            case Looked(record, status, commit) if status:
                self._repairs.labels(record.app)
                self._held.labels(record.app).set(sum(1 for change in status.outcome.changes if change.held))
                self._was_deployed[record.app] = is_deployed(record, status, commit)
            case HandedOn(name):
                self._held.labels(name)
                self._held.remove(name)
                self._was_deployed.pop(name, None)

    def text(self, failing: Mapping[str, bool], healthy: Mapping[str, bool], at_newest: Set[str]) -> bytes:
        """Return the metrics. `failing` says of each of the daemon's parts whether it is, and `healthy` of each app.

        `at_newest` has the apps that run their newest commit now. A worker says nothing while it deploys or waits.
        """
        deployed = {name: was and name in at_newest for name, was in self._was_deployed.copy().items()}
        with self._scraping:
            for gauge, values in ((self._failing, failing), (self._healthy, healthy), (self._deployed, deployed)):
                gauge.clear()
                for label, value in values.items():
                    gauge.labels(label).set(value)
            return generate_latest(self._registry)
