"""What is said on a forge, and when nothing is. Every function may be called again until it succeeds."""

import logging
from collections.abc import Sequence

from reconciler.model.outcome import Outcome
from reconciler.report import words
from reconciler.report.fitting import Entry, Section, fit
from reconciler.report.forges.forge import Forge, PullRequest, State, Status
from reconciler.report.markdown import to_markdown
from reconciler.report.quoting import code

log = logging.getLogger(__name__)

MARKER = "<!-- reconciler -->"
PLAN = "reconciler/plan"
SYNC = "reconciler/sync"
_PREFIX = f"{MARKER}\n\n"


def may_plan(forge: Forge, pull: PullRequest) -> bool:
    return not pull.fork or forge.can_write(pull.author)


def report_plan(forge: Forge, pull: PullRequest, outcomes: Sequence[Outcome], notes: Sequence[str] = ()) -> None:
    """`outcomes` are those of the apps that the pull request touches.

    With none and no notes, no comment is made, but an earlier one is corrected. The status is always set, since
    branch protection may require it.
    """
    set_status(forge, pull.head, PLAN, _state(outcomes), _description(outcomes), pull)
    upsert_comment(forge, pull.number, to_markdown(outcomes, _room(forge), notes), create=bool(outcomes or notes))


def report_conflict(forge: Forge, pull: PullRequest, files: Sequence[str] = ()) -> None:
    set_status(forge, pull.head, PLAN, "failure", "Not planned: it conflicts with the base branch", pull)
    top = f"### ❌ Not planned: this conflicts with {code(pull.base)}\n\nResolve the conflict and push to get a plan."
    entries = [Entry(f"- {code(file)}", "file", 0) for file in files]
    upsert_comment(forge, pull.number, fit(top, [Section("", entries)], _room(forge)))


def report_sync_started(forge: Forge, commit: str, waiting: str = "") -> None:
    set_status(forge, commit, SYNC, "pending", waiting or "Deploying")


def sync_reported(forge: Forge, commit: str, outcomes: Sequence[Outcome]) -> bool:
    status = forge.status(commit, SYNC)
    return status is not None and status.state == _state(outcomes)


def report_sync(forge: Forge, commit: str, outcomes: Sequence[Outcome]) -> None:
    """A commit has one status, so `outcomes` are those of all its apps."""
    set_status(forge, commit, SYNC, _state(outcomes), _description(outcomes))


def report_merged(forge: Forge, pull: PullRequest, outcomes: Sequence[Outcome], create: bool = True) -> None:
    """Replace the plan by the result of the deploy."""
    upsert_comment(forge, pull.number, to_markdown(outcomes, _room(forge)), create=create)


def upsert_comment(forge: Forge, number: int, markdown: str, create: bool = True) -> bool:
    """Whether it wrote. `markdown` must be already safe and within the limit."""
    body = _normal(_PREFIX + markdown)
    with forge.commenting:
        marked = (comment for comment in forge.comments(number) if comment.body.startswith(MARKER))
        ours = next((comment for comment in marked if comment.author == forge.login), None)
        if ours and _normal(ours.body) != body:
            forge.edit_comment(number, ours.id, body)
        elif not ours and create:
            forge.add_comment(number, body)
        else:
            return False
    log.info("Commented on pull request %d", number)
    return True


def set_status(
    forge: Forge, commit: str, context: str, state: State, description: str, pull: PullRequest | None = None
) -> bool:
    """Whether it wrote."""
    # GitHub refuses characters of four bytes.
    text = "".join(char for char in words.visible(description) if char <= "\uffff").strip()
    if len(text) > forge.description_limit:
        text = f"{text[: forge.description_limit - 3]}..."
    status = Status(context, state, text)
    if forge.status(commit, context) == status:
        return False
    forge.add_status(commit, status, pull)
    log.info("Set %s to %s on %s", context, state, words.short_revision(commit))
    return True


def _room(forge: Forge) -> int:
    return forge.comment_limit - len(_PREFIX)


def _normal(body: str) -> str:
    """As forges store it."""
    return body.replace("\r\n", "\n").strip()


def _state(outcomes: Sequence[Outcome]) -> State:
    return "success" if all(outcome.result in ("planned", "synced") for outcome in outcomes) else "failure"


def _description(outcomes: Sequence[Outcome]) -> str:
    return ": ".join(words.overall(outcomes))
