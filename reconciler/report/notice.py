"""The text of a notification. It is published, so it follows those rules, and it mentions nobody."""

import re
from collections.abc import Iterable, Sequence
from typing import Literal

import msgspec

from reconciler.model.publishing import published_text
from reconciler.model.standing import Standing
from reconciler.model.text import plural, shorten, some, visible
from reconciler.report.findings import Finding, findings
from reconciler.report.moments import clock_time, commit_text, commit_url

_CAUSES = 3
_STEP_LINES = 10
_IN_A_DIGEST = 15
_MENTION = re.compile(r"(?<![A-Za-z0-9])@|@(?![A-Za-z0-9])|@(?=everyone|here|all|room|channel|online)", re.IGNORECASE)
"""An @ inside a word, as in a digest or a context's name, calls nobody unless such a word follows."""
_TAGS = str.maketrans(
    "<>", "\N{SINGLE LEFT-POINTING ANGLE QUOTATION MARK}\N{SINGLE RIGHT-POINTING ANGLE QUOTATION MARK}"
)


class Notice(msgspec.Struct, frozen=True):
    kind: Literal["failure", "warning", "success"]
    title: str
    body: str


def of_finding(standing: Standing, finding: Finding) -> Notice:
    title = finding.title + (f"{finding.joint}{commit_text(finding.commit)}" if finding.commit else "")
    lines = [shorten(published_text(cause), 400) for cause in finding.causes[:_CAUSES]]
    if len(finding.causes) > _CAUSES:
        lines.append(f"And {len(finding.causes) - _CAUSES:,} more.")
    if finding.since:
        lines.append(f"Since {clock_time(finding.since)}.")
    for step in finding.steps:
        text = step.text.split("\n")
        lines += [f"{step.purpose}:", *text[:_STEP_LINES]]
        if len(text) > _STEP_LINES:
            lines.append(f"And {len(text) - _STEP_LINES:,} more, which its plan lists.")
    if finding.commit is None:
        lines += _running(standing)
    if (commit := finding.commit or standing.running) and (url := commit_url(standing.record, commit.id)):
        lines.append(url)
    return _notice("failure" if finding.tone == "bad" else "warning", standing, title, lines)


def of_recovery(standing: Standing, over: Sequence[str]) -> Notice:
    left = [finding.title for finding in findings(standing) if finding.tone in ("bad", "attention")]
    lines = [f"No longer a problem: {some(over)}.", *_running(standing)]
    if standing.health_state != "healthy":
        return _notice(
            "warning", standing, "Recovered in part", [*lines, f"Still: {'; '.join(left) or 'progressing'}."]
        )
    return _notice("success", standing, "Recovered", [*lines, *(f"Still: {title}." for title in left)])


def digest_of(notices: Sequence[Notice]) -> Notice:
    """Return one notice in place of many that are due at once, as when a node fails."""
    ordered = sorted(notices, key=lambda notice: notice.kind != "failure")
    lines = [shorten(notice.title, 90) for notice in ordered[:_IN_A_DIGEST]]
    if len(ordered) > _IN_A_DIGEST:
        lines.append(f"And {len(ordered) - _IN_A_DIGEST:,} more.")
    body = "\n".join(["For causes and next steps: reconciler status", *lines])
    return Notice(ordered[0].kind, f"{plural(len(notices), 'notification')} at once", body)


def _running(standing: Standing) -> list[str]:
    deploy, commit = standing.record.running, standing.running
    deployed = f", deployed at {clock_time(deploy.finished)}" if deploy and deploy.finished else ""
    return [f"It runs {commit_text(commit)}{deployed}."] if commit else []


def _notice(
    kind: Literal["failure", "warning", "success"], standing: Standing, title: str, lines: Iterable[str]
) -> Notice:
    heading = _as_text(shorten(f"{standing.name} on {standing.cluster}: {title}", 200))
    return Notice(kind, heading, "\n".join(map(_as_text, lines)))


def _as_text(line: str) -> str:
    """Return one line in which no chat finds a mention or a tag."""
    return _MENTION.sub("\N{FULLWIDTH COMMERCIAL AT}", visible(line)).translate(_TAGS)
