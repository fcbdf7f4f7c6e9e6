"""A fleet's folder in the Markdown report: a row for each cluster, and then each distinct plan once."""

from collections.abc import Iterator, Sequence

from reconciler.model.outcome import Outcome
from reconciler.model.text import plural, shorten
from reconciler.report import wording
from reconciler.report.fleet import Entry, NoResult, folded, outcomes_among, places
from reconciler.report.markdown_app import (
    DESTRUCTIVE,
    FOLD_END,
    NOTE,
    SKIPPED,
    UNFOLDED_ROWS,
    URGENT,
    app_parts,
    fold,
    icon,
    is_quiet,
    worst_first,
)
from reconciler.report.quoting import code, prose
from reconciler.report.truncate import Group, Item, Part, Section

_COLUMNS = "| Cluster | App | Result | See |\n|---|---|---|---|"
_CAUSE_WIDTH = 160


def overall_icon(entries: Sequence[Entry]) -> str:
    absent = [entry for entry in entries if isinstance(entry, NoResult)]
    if not all(entry.expected for entry in absent):
        return "❌"
    of_outcomes = icon(outcomes_among(entries))
    return "⏳" if absent and of_outcomes == "✅" else of_outcomes


def overall_text(entries: Sequence[Entry]) -> str:
    """Return the headline of any number of apps. It never says "no changes" while one has no result."""
    outcomes = outcomes_among(entries)
    absent = [entry for entry in entries if isinstance(entry, NoResult)]
    if not absent:
        return str(wording.overall_headline(outcomes))
    counts = wording.apps_by_result(outcomes)
    if missing := [entry for entry in absent if not entry.expected]:
        counts.insert(0, f"{plural(len(missing), 'app')} with no result")
    if pending := [entry for entry in absent if entry.expected]:
        counts.append(f"{plural(len(pending), 'app')} pending")
    changes = [change for outcome in outcomes for change in outcome.changes]
    return f"{', '.join(counts)}: {wording.tally(changes)}" if changes else ", ".join(counts)


def folder_headline(entries: Sequence[Entry]) -> str:
    return f"{overall_icon(entries)} {code(entries[0].fleet)} · {overall_text(entries)}"


def folder_parts(entries: Sequence[Entry], summary: bool) -> Iterator[Part]:
    """Yield what stands under the folder's headline. The entries are published, and in promotion order."""
    plans = folded(outcome for outcome in outcomes_among(entries) if not is_quiet(outcome))
    plans.sort(key=lambda equal: worst_first(equal[0]))
    marks = {outcome.name: f"({number})" for number, equal in enumerate(plans, 1) for outcome in equal}
    rows = [_row(entry, marks.get(entry.name, "")) for entry in entries]
    if len(rows) > UNFOLDED_ROWS and overall_icon(entries) == "✅":
        yield Section(f"{fold(plural(len(rows), 'cluster'))}\n{_COLUMNS}", rows, FOLD_END)
    else:
        yield Section(_COLUMNS, rows)
    for equal in plans:
        yield _plan(equal, marks[equal[0].name], summary)


def _plan(equal: Sequence[Outcome], mark: str, summary: bool) -> Group:
    first = equal[0]
    clusters = ", ".join(code(outcome.cluster) for outcome in equal)
    on = "On each of" if len(equal) > 1 else "On"
    parts: list[Part] = [f"##### {mark} {on} {clusters} · {wording.headline(first)}"]
    parts += app_parts(first, [outcome.name for outcome in equal], summary)
    if any(places(outcome) != places(first) for outcome in equal[1:]):
        parts.append(f"<sub>Files and lines are those of {code(first.cluster)}, and differ on others.</sub>")
    return Group(parts, "plan")


def _row(entry: Entry, mark: str) -> Item:
    verdict = _verdict(entry) if isinstance(entry, Outcome) else _why_no_result(entry)
    noun, rank = _importance(entry)
    return Item(f"| {code(entry.cluster)} | {code(entry.name)} | {verdict} | {mark} |", noun, rank)


def _verdict(outcome: Outcome) -> str:
    verdict = f"{icon([outcome])} {wording.headline(outcome)}"
    if not outcome.errors:
        return verdict
    return f"{verdict}<br><sub>{prose(shorten(str(outcome.errors[0]), _CAUSE_WIDTH))}</sub>"


def _why_no_result(entry: NoResult) -> str:
    if not entry.expected:
        return f"❌ No result: {prose(entry.why)}"
    return f"⏳ Waits: {prose(entry.why)}" if entry.why else "⏳ No result yet"


def _importance(entry: Entry) -> tuple[str, int]:
    """Return a row's noun and rank. A plan names its clusters too, so most rows give way to it."""
    if isinstance(entry, NoResult):
        return ("pending cluster row", NOTE) if entry.expected else ("failed cluster row", URGENT)
    if entry.result in ("failed", "rolled-back"):
        return "failed cluster row", URGENT
    if entry.result == "held":
        return "held cluster row", DESTRUCTIVE
    return "cluster row", DESTRUCTIVE if any(change.data_loss for change in entry.changes) else SKIPPED
