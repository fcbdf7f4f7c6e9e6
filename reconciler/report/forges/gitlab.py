"""GitLab, where a pull request is a merge request and a comment is a note."""

import time
from collections.abc import Iterator
from functools import cached_property
from urllib.parse import quote

import msgspec

from reconciler.report.forges.api import ForgeError
from reconciler.report.forges.forge import NOBODY, Comment, Commit, Forge, PullRequest, Status, User, Written

_DEVELOPER = 30
_STATES = {"pending": "running", "success": "success", "failure": "failed"}
_OUR_STATES = {theirs: ours for ours, theirs in _STATES.items()}
_CONFLICT_WAITS = (0.1, 0.5)


class _User(msgspec.Struct):
    id: int
    username: str


class _MergeRequest(msgspec.Struct):
    iid: int
    state: str
    target_branch: str
    target_project_id: int
    source_project_id: int | None = None
    sha: Commit | None = None
    author: _User | None = None

    def plain(self) -> PullRequest:
        return PullRequest(
            number=self.iid,
            state="merged" if self.state == "merged" else "closed" if self.state == "closed" else "open",
            head=self.sha or "",
            head_ref=f"refs/merge-requests/{self.iid}/head",
            base=self.target_branch,
            author=User(self.author.id, self.author.username) if self.author else NOBODY,
            fork=self.source_project_id != self.target_project_id,
        )


class _Member(msgspec.Struct):
    access_level: int
    state: str
    membership_state: str = "active"


class _Note(msgspec.Struct):
    id: int
    body: str
    author: _User
    system: bool


class _Status(msgspec.Struct):
    id: int
    status: str
    description: str | None = None


class GitLab(Forge):
    comment_limit = 1_000_000
    description_limit = 255
    _git_user = "oauth2"

    @property
    def _project(self) -> str:
        return f"/projects/{quote(self.settings.repo, safe='')}"

    @cached_property
    def login(self) -> str:
        return self._api.get("/user", _User).username

    def open_pulls(self) -> list[PullRequest]:
        pages = self._api.pages(f"{self._project}/merge_requests", list[_MergeRequest], state="opened", per_page=100)
        return [request.plain() for page in pages for request in page if request.sha]

    def pull(self, number: int) -> PullRequest:
        return self._api.get(f"{self._project}/merge_requests/{number}", _MergeRequest).plain()

    def merged_pulls(self, commit: str) -> list[PullRequest]:
        path = f"{self._project}/repository/commits/{commit}/merge_requests"
        pages = self._api.pages(path, list[_MergeRequest], per_page=100)
        return [request.plain() for page in pages for request in page if request.state == "merged"]

    def can_write(self, user: User) -> bool:
        member = self._api.find(f"{self._project}/members/all/{user.id}", _Member)
        return bool(
            member and member.access_level >= _DEVELOPER and member.state == member.membership_state == "active"
        )

    def comments(self, number: int) -> Iterator[Comment]:
        path = f"{self._project}/merge_requests/{number}/notes"
        for page in self._api.pages(path, list[_Note], sort="asc", per_page=100):
            yield from (Comment(note.id, note.author.username, note.body) for note in page if not note.system)

    def add_comment(self, number: int, body: str) -> None:
        self._api.send("POST", f"{self._project}/merge_requests/{number}/notes", {"body": body}, Written)

    def edit_comment(self, number: int, comment: int, body: str) -> None:
        self._api.send("PUT", f"{self._project}/merge_requests/{number}/notes/{comment}", {"body": body}, Written)

    def status(self, commit: str, context: str) -> Status | None:
        path = f"{self._project}/repository/commits/{commit}/statuses"
        pages = self._api.pages(path, list[_Status], name=context, per_page=100)
        last = max((status for page in pages for status in page), key=lambda status: status.id, default=None)
        return Status(context, _OUR_STATES.get(last.status, last.status), last.description or "") if last else None

    def add_status(self, commit: str, status: Status, pull: PullRequest | None) -> None:
        body = {"name": status.context, "state": _STATES[status.state], "description": status.description}
        waits = list(_CONFLICT_WAITS)
        while True:
            try:
                self._api.send("POST", f"{self._project}/statuses/{commit}", body, Written)
                return
            except ForgeError as error:
                if error.status == 400 and status.state == "pending" and "Cannot transition" in str(error):
                    return  # It is already running, and its description cannot be edited.
                if error.status == 409 and waits:
                    time.sleep(waits.pop(0))
                elif error.status == 404 and pull and "ref" not in body:
                    # No branch here holds a fork's commit. Naming a ref sooner would split the commit's pipeline.
                    body["ref"] = pull.head_ref
                else:
                    raise
