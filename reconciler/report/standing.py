"""What `reconciler status` prints."""

from collections.abc import Iterator, Sequence
from datetime import datetime

import msgspec

from reconciler.model.standing import Standing
from reconciler.model.text import plural, shorten, visible
from reconciler.report.findings import Finding, findings, urgency
from reconciler.report.json import dumps
from reconciler.report.moments import commit_text, commit_url, person, relative
from reconciler.report.record import classes, record_fields, table
from reconciler.report.wording import cluster, result_word, short_revision

_CAUSES = 20
_SUBJECT = 40
_COLORS = {"bad": "1;31", "attention": "1;33", "busy": "1;36", "good": "1;32"}


def status_json(standings: Sequence[Standing]) -> str:
    return dumps({"apps": msgspec.to_builtins(list(map(_fields, standings)))})


def _fields(standing: Standing) -> dict[str, object]:
    objects = [
        {**one.key._asdict(), "state": one.state, "message": one.message, "since": one.since, "pods": one.pods}
        for one in standing.health.objects
    ]
    found = [
        {
            "kind": one.kind,
            "title": one.title,
            "commit": one.commit,
            "since": one.since,
            "until": one.until[1] if one.until else "",
            "causes": one.causes,
            "steps": [step._asdict() for step in one.steps],
        }
        for one in findings(standing)
    ]
    added = {"running": standing.running, "health": standing.health_state, "objects": objects, "findings": found}
    return record_fields(standing) | added | {"unread": standing.unread}


def listing_text(standings: Sequence[Standing], now: datetime, color: bool) -> str:
    """Return a row for each app, the most urgent first, with a line below it for each of its findings."""
    ordered = sorted(((one, findings(one)) for one in standings), key=lambda pair: urgency(*pair))
    rows: list[tuple[str, ...]] = [("APP", "CLUSTER", "HEALTH", "STATE", "RUNNING", "SUBJECT", "AUTHOR", "AGE")]
    rows += (_row(standing, now) for standing, _ in ordered)
    heading, *shown = table(rows)
    lines = [heading]
    for line, (_, found) in zip(shown, ordered, strict=True):
        lines.append(line)
        for finding in found:
            cause = f": {visible(shorten(finding.causes[0], 200))}" if finding.causes else ""
            lines.append(f"  {_headline(finding, now, color)}{cause}")
    unread = [standing for standing in standings if standing.unread]
    for why in dict.fromkeys(standing.unread for standing in unread):
        count = plural(sum(standing.unread == why for standing in unread), "app")
        lines += ["", f"Not checked for newer commits ({count}): {visible(why)}"]
    if urgent := next((standing for standing, found in ordered if found and standing.record.binding), None):
        lines += ["", f"For causes and next steps: {' '.join(['reconciler status --app', urgent.name, *urgent.flags])}"]
    return "".join(f"{line}\n" for line in lines)


def _row(standing: Standing, now: datetime) -> tuple[str, ...]:
    start = (standing.name or "(all)", standing.cluster, standing.health_state, str(standing.state))
    commit = standing.running
    if commit is None:
        return (*map(visible, start), "", "", "", "")
    subject = commit.subject if len(commit.subject) <= _SUBJECT else f"{commit.subject[: _SUBJECT - 1]}…"
    age = relative(commit.time, now).removesuffix(" ago") if commit.time else ""
    return tuple(map(visible, (*start, short_revision(commit.id), subject, commit.author, age)))


def status_text(standing: Standing, now: datetime, color: bool) -> str:
    """Return one app's facts, and then its findings, so that the reader is left at what to type."""
    lines = [f"{name:<12} {visible(value)}" for name, value in _facts(standing, now)]
    for finding in findings(standing):
        lines += ["", _headline(finding, now, color), *_details(finding, now)]
    return "".join(f"{line}\n" for line in lines)


def _facts(standing: Standing, now: datetime) -> Iterator[tuple[str, str]]:
    record = standing.record
    yield "App", record.app
    yield "Cluster", cluster(standing.cluster, standing.server)
    yield "Health", standing.health_state
    for one in standing.health.objects[:_CAUSES]:
        if one.state == "progressing" or not one.tells:
            yield "", str(one)
    yield "State", str(standing.state)
    if commit := standing.running:
        yield "Running", commit_text(commit, now)
        if url := commit_url(record, commit.id):
            yield "", url
    if record.binding:
        yield "Source", f"{record.location}, path {record.binding.path}, namespace {record.binding.namespace}"
        yield "Revision", short_revision(record.applied)
        yield "Last good", short_revision(record.last_good) or "none"
    if pending := record.pending:
        yield "Pending", f"deploy {pending.number} of {short_revision(pending.revision)}, by {pending.holder}"
        yield "  changes", classes(pending)
    elif last := record.last_deploy:
        result = f"{result_word(last.result)} {relative(last.finished, now)}, by {person(last.holder)}"
        yield "Last deploy", f"{last.number} of {short_revision(last.revision)}: {result}"
    yield from (("Hand-over", f"{hand_over.key} is part-way") for hand_over in record.hand_overs)
    if standing.unread:
        yield "Newer", f"not checked: {standing.unread}"


def _headline(finding: Finding, now: datetime, color: bool) -> str:
    title = visible(finding.title)
    line = f"\x1b[{_COLORS[finding.tone]}m{title}\x1b[0m" if color else title
    if finding.commit:
        line += f"{finding.joint}{visible(commit_text(finding.commit, None if finding.since else now))}"
    return f"{line} ({relative(finding.since, now)})" if finding.since else line


def _details(finding: Finding, now: datetime) -> Iterator[str]:
    yield from (f"  {visible(shorten(cause, 1000))}" for cause in finding.causes[:_CAUSES])
    if len(finding.causes) > _CAUSES:
        yield f"  and {len(finding.causes) - _CAUSES:,} more, listed by -o json"
    if finding.until:
        yield f"  {finding.until[0]} {relative(finding.until[1], now)}, unless it moves."
    for step in finding.steps:
        yield f"  {visible(step.purpose)}:"
        yield from (f"    {visible(line)}" for line in step.text.split("\n"))
