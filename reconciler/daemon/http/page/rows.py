"""What the overview says: a row for each app, the title, how far each fleet has got, and what a search finds."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from reconciler.daemon.monitor import Known
from reconciler.model.app import App
from reconciler.model.app_health import HealthState
from reconciler.model.app_state import AppState, is_deployed
from reconciler.model.objects import Key
from reconciler.model.record import Authored, Record
from reconciler.model.standing import Standing
from reconciler.report.findings import Finding, Tone, findings, urgency

HEALTH_TONES: Mapping[HealthState, Tone] = {
    "unhealthy": "bad",
    "unknown": "attention",
    "progressing": "busy",
    "healthy": "good",
}
_STATE_TONES: Mapping[AppState, Tone] = {
    AppState.STUCK: "bad",
    AppState.REVERTED: "bad",
    AppState.FAILED: "bad",
    AppState.UNKNOWN: "attention",
    AppState.ROLLED_BACK: "attention",
    AppState.SUSPENDED: "attention",
    AppState.INTERRUPTED: "attention",
    AppState.BEHIND: "attention",
    AppState.HELD: "attention",
    AppState.UNVERIFIED: "attention",
    AppState.DRIFTED: "attention",
}
_WORDS = {"unreachable": "unknown", "invalid": "failed", "drift": "drifted"}
_WITH_PODS = ("Deployment", "StatefulSet", "DaemonSet", "ReplicaSet", "Job", "CronJob", "Rollout")


class Row(NamedTuple):
    app: App
    standing: Standing
    findings: list[Finding]
    keys: tuple[Key, ...]
    head: str | None
    """Its source's newest commit, once that has answered."""

    @property
    def is_starting(self) -> bool:
        """Whether nothing has compared it with git yet."""
        return self.standing.status is None and self.standing.state in (AppState.DEPLOYED, AppState.NEW)

    @property
    def has_arrived(self) -> bool:
        """Whether it runs what its source's newest commit holds."""
        standing = self.standing
        return not standing.unreachable and is_deployed(standing.record, standing.status, self.head or "")

    @property
    def state(self) -> tuple[str, Tone]:
        state = self.standing.state
        if self.is_starting:
            return "Starting", "busy"
        if state is AppState.DEPLOYED:
            return ("In sync", "good") if self.has_arrived else ("Checking", "busy")
        return state.capitalize(), _STATE_TONES.get(state, "busy")

    @property
    def words(self) -> list[str]:
        """What the title and the filters call it, the most urgent first."""
        found = [_WORDS.get(finding.kind, finding.kind) for finding in self.findings]
        if self.standing.health_state == "progressing":
            found.append("progressing")
        is_sure = self.state[1] == "good" and self.standing.health_state == "healthy"
        return list(dict.fromkeys(found)) or ([] if is_sure else [self.state[0].lower()])

    def matches(self, query: str) -> bool:
        standing, commit = self.standing, self.standing.running or Authored("")
        named = (self.app.name, standing.cluster, self.app.namespace, self.state[0], *self.words)
        commits = [commit, *(finding.commit for finding in self.findings if finding.commit)]
        text = " ".join([*named, *(f"{one.id} {one.subject} {one.author}" for one in commits)]).lower()
        terms = query.lower().split()
        return all(term == standing.health_state if term in HEALTH_TONES else term in text for term in terms)


def row_of(known: Known, head: str | None) -> Row:
    standing = known.standing or Standing(record=Record(known.app.name), cluster=known.app.context)
    return Row(known.app, standing, findings(standing), known.keys, head)


def in_order(rows: Iterable[Row]) -> list[Row]:
    return sorted(rows, key=lambda row: urgency(row.standing, row.findings))


def counts(rows: Sequence[Row]) -> Counter[str]:
    return Counter(word for row in rows for word in row.words)


def title(rows: Sequence[Row], failing_parts: int) -> str:
    """Return the few words that a tab shows. They are "All well" only if every app was seen to be."""
    worst = Counter(row.words[0] for row in rows if row.words)
    said = [f"{count:,} {word}" for word, count in worst.items()]
    return ", ".join(said[:3]) or ("The daemon needs attention" if failing_parts else "All well")


class Fleet(NamedTuple):
    label: str
    commit: Authored | None
    """The newest that changes any of its apps."""
    rows: list[Row]

    @property
    def arrived(self) -> int:
        return sum(row.has_arrived for row in self.rows)


def fleets(rows: Iterable[Row], labels: Mapping[str, str]) -> list[Fleet]:
    """Return each fleet's folder with its apps in the order that a commit reaches them, the unfinished first."""
    grouped, by_name = defaultdict(list), {row.app.name: row for row in rows}
    for name, label in labels.items():
        if name in by_name:
            grouped[label].append(by_name[name])
    found = [Fleet(label, _newest(members), members) for label, members in grouped.items()]
    return sorted(found, key=lambda fleet: fleet.arrived == len(fleet.rows))


def _newest(rows: Sequence[Row]) -> Authored | None:
    ahead = [one.commit for row in rows for one in row.findings if one.commit and one.kind != "rolled back"]
    commits = ahead or [commit for row in rows if (commit := row.standing.running)]
    return max(commits, key=lambda commit: commit.time, default=None)


def is_named(key: Key, query: str) -> bool:
    """Return whether a search means this object. A pod's name finds the workload that it belongs to."""
    text = str(key).lower()
    is_its_pod = key.kind in _WITH_PODS and query.lower().startswith(f"{key.name}-")
    return is_its_pod or all(term in text for term in query.lower().split())
