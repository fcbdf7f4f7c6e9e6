"""The log and Kubernetes Events, which say the same things."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from reconciler.api.clusters import Clusters
from reconciler.cluster.lease import assignment_name
from reconciler.cluster.resources import EVENTS, LEASES
from reconciler.model.app import App
from reconciler.model.clock import timestamp
from reconciler.model.errors import ClusterError
from reconciler.model.events import Concluded, DriftLeft, Event, Repaired, Waiting
from reconciler.model.outcome import Outcome
from reconciler.model.publishing import published_text
from reconciler.model.text import shorten
from reconciler.report import wording

log = logging.getLogger(__name__)

_LOGGED_DETAILS = 20
_EVENT_DETAILS = 3


class _Notice(NamedTuple):
    app: App
    reason: str
    summary: str
    details: Sequence[str] = ()
    warning: bool = False
    outcome: Outcome | None = None


def to_log(event: Event) -> None:
    if (notice := _notice(event)) is None:
        return
    fields = {"app": notice.app.name}
    if outcome := notice.outcome:
        fields |= {"revision": outcome.revision, "result": outcome.result, "cluster": outcome.cluster}
    for line in (notice.summary, *notice.details[:_LOGGED_DETAILS]):
        log.log(logging.WARNING if notice.warning else logging.INFO, "%s: %s", notice.app.name, line, extra=fields)


def to_cluster(clusters: Clusters, event: Event) -> None:
    """Create a Kubernetes Event on the app's Lease. One that cannot be created is dropped."""
    if (notice := _notice(event)) is None:
        return
    namespace, name, now = clusters.state_namespace, assignment_name(notice.app.name), timestamp()
    lines = [notice.summary, *notice.details[:_EVENT_DETAILS]]
    body = {
        "metadata": {"generateName": f"{notice.app.name}.", "namespace": namespace},
        "involvedObject": {"apiVersion": LEASES.api_version, "kind": "Lease", "namespace": namespace, "name": name},
        "type": "Warning" if notice.warning else "Normal",
        "reason": notice.reason,
        "message": shorten("; ".join(map(published_text, lines)), 900),
        "source": {"component": "reconciler"},
        "firstTimestamp": now,
        "lastTimestamp": now,
        "count": 1,
    }
    with suppress(ClusterError):
        clusters.reader(notice.app.context).client.create(EVENTS, body, retry=False, timeout=3)


def _notice(event: Event) -> _Notice | None:
    match event:
        case Concluded(app, outcome, routine=False):
            return _of_outcome(app, outcome, wording.headline(outcome)[0])
        case Repaired(app, outcome, routine=False):
            return _of_outcome(app, outcome, "Repaired" if outcome.result == "synced" else wording.headline(outcome)[0])
        case Waiting(app, commit, reason):
            return _Notice(app, "Waiting", f"{commit[:8]} waits: {reason}")
        case DriftLeft(app, notes):
            return _Notice(app, "Drift", "drift is not repaired", notes, warning=True)
    return None


def _of_outcome(app: App, outcome: Outcome, lead: str) -> _Notice:
    held = [f"{c.key} {c.effect}. To approve: {c.approval_trailer(app.name)}" for c in outcome.changes if c.held]
    made = [f"{c.key} {c.effect}" for c in wording.by_danger(outcome.changes) if outcome.applied and not c.held]
    details = [*map(str, outcome.errors), *held, *map(str, outcome.warnings), *made]
    revision, rest = wording.short_revision(outcome.revision), wording.headline(outcome)[1]
    summary = f"{lead} at {revision}: {rest}; on {outcome.cluster}"
    return _Notice(app, lead.title().replace(" ", ""), summary, details, outcome.result != "synced", outcome)
