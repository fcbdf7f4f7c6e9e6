"""What we write to the source: outcomes on the branch `reconciler/status`, and refs to the last good commits."""

from collections import ChainMap, defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import cast

from msgspec.structs import replace

from reconciler.api.sources import Sources
from reconciler.cluster.client import concurrently
from reconciler.model.app import App, SourceName
from reconciler.model.errors import ReconcilerError
from reconciler.model.names import KEPT_REFS
from reconciler.model.outcome import Outcome, Problem
from reconciler.model.record import Record
from reconciler.model.revisions import commit_of
from reconciler.source.source import Source, Writable


def commit(source: Writable, outcomes: Sequence[Outcome]) -> dict[str, str]:
    """Make one commit of the outcomes that are new, at most one for each app. Return why any app's was left out."""
    from reconciler.report.status import BRANCH, NewerFormat, status_files, status_message

    judged = [outcome for outcome in outcomes if outcome.judged]
    eventful = [outcome for outcome in judged if outcome.changes or outcome.errors]
    refused = {}

    def files(read: Callable[[str], bytes | None]) -> dict[str, bytes] | None:
        found: dict[str, bytes] = {}
        for outcome in judged:
            try:
                found |= status_files(outcome, read) or {}
            except NewerFormat as error:
                refused[outcome.name] = str(error)
        return found or None

    if judged:
        source.append(BRANCH, _joined(list(map(status_message, eventful or judged))), files)
    return refused


def history(source: Writable, app: str, limit: int) -> list[Outcome]:
    """Return the app's latest reports, newest first."""
    from reconciler.report.status import BRANCH, read_status, status_path

    found = (read_status(app, data) for _, data in source.log(BRANCH, status_path(app), limit))
    return [outcome for outcome in found if outcome]


def last_good_refs(records: Iterable[Record]) -> dict[str, str]:
    """Return the ref that keeps each app's last good commit. It moves on, so that purged history does go."""
    good = (one for one in records if one.last_good and one.instance)
    return {f"{KEPT_REFS}/{one.app}/{one.instance}": commit_of(one.last_good) for one in good}


def _joined(messages: list[str]) -> str:
    if len(messages) == 1:
        return messages[0]
    subjects = "\n".join(message.partition("\n")[0] for message in messages)
    return f"Status of {len(messages)} apps\n\n{subjects}\n"


def home(sources: Sources, name: SourceName) -> Writable | None:
    """Return where the status commits of a source's apps go. An artifact's go to the repository that lists them."""
    found = (source for source in (sources.of(name), sources.of(SourceName())) if isinstance(source, Writable))
    return next(found, None)


class Publisher:
    """Writes to the apps' sources once one command's deploys are over. What cannot be written is a warning."""

    def __init__(self, sources: Sources, apps: Iterable[App], *, enabled: bool) -> None:
        self._sources, self._enabled = sources, enabled
        self._names = {app.name: app.source for app in apps}
        self._moved: list[Record] = []

    def recorded(self, before: Record, after: Record) -> None:
        if last_good_refs([before]) != last_good_refs([after]):
            self._moved.append(after)

    def publish(self, outcomes: list[Outcome]) -> list[Outcome]:
        if not self._enabled:
            return outcomes
        grouped = defaultdict(list)
        for outcome in outcomes:
            if source := home(self._sources, self._names[outcome.name]):
                grouped[source].append(outcome)
        warnings = ChainMap(*concurrently(lambda source: self._write(source, grouped[source]), grouped))
        return [
            replace(outcome, warnings=(*outcome.warnings, Problem(warnings[outcome.name])))
            if outcome.name in warnings
            else outcome
            for outcome in outcomes
        ]

    def _write(self, source: Writable, outcomes: list[Outcome]) -> dict[str, str]:
        """Return a warning for each app whose status commit or ref is missing."""
        try:
            refused = commit(source, outcomes)
        except ReconcilerError as error:
            refused = {outcome.name: str(error) for outcome in outcomes}
        warnings = {name: f"the status commit was not made: {cause}" for name, cause in refused.items()}
        moved = [one for one in self._moved if self._sources.of(self._names[one.app]) is cast(Source, source)]
        try:
            if refs := last_good_refs(moved):
                source.keep(refs)
        except ReconcilerError as error:
            warnings = {one.app: f"its last good commit has no ref: {error}" for one in moved} | warnings
        return warnings
