"""GitHub and GitHub Enterprise Server."""

from functools import cached_property
from typing import ClassVar

import msgspec

from reconciler.report.forges.api import ForgeError
from reconciler.report.forges.forge import PullRequest, Status, User
from reconciler.report.forges.github_app import Installation
from reconciler.report.forges.github_style import GitHubStyle, Pull, Repository
from reconciler.report.forges.settings import ForgeSettings


class _Status(msgspec.Struct):
    context: str
    state: str
    description: str | None = None


class _Combined(msgspec.Struct):
    statuses: list[_Status]


class _Viewer(msgspec.Struct):
    login: str


class _Answer(msgspec.Struct):
    data: dict[str, _Viewer] | None = None


class GitHub(GitHubStyle):
    comment_limit = 65_536
    description_limit = 140
    _git_user = "x-access-token"
    _page: ClassVar = {"per_page": 100}
    _headers: ClassVar = {"Accept": "application/vnd.github+json", "X-GitHub-Api-Version": "2022-11-28"}

    def __init__(self, settings: ForgeSettings) -> None:
        self._installation = Installation(settings) if settings.app_id else None
        super().__init__(settings)

    def _token(self) -> str:
        return self._installation.token(self._api) if self._installation else self.settings.token

    @cached_property
    def login(self) -> str:
        if self._installation:
            return self._installation.login(self._api)
        try:
            return self._api.get("/user", User).login
        except ForgeError as error:
            if error.status != 403 or error.transient:
                raise
        # The tokens of Actions and of Apps may not call /user. On Enterprise Server, GraphQL is beside /api/v3.
        path = "/../graphql" if self.settings.api_url.endswith("/api/v3") else "/graphql"
        answer = self._api.send("POST", path, {"query": "{viewer{login}}"}, _Answer)
        if not answer.data or "viewer" not in answer.data:
            raise ForgeError(f"{self.settings.url} did not say whose the token is, so our comment cannot be found.")
        return answer.data["viewer"].login

    def merged_pulls(self, commit: str) -> list[PullRequest]:
        pages = self._api.pages(f"{self._repo}/commits/{commit}/pulls", list[Pull], **self._page)
        # In a fork network, the list can hold other repositories' pull requests, whose numbers mean nothing here.
        merged = [pull for page in pages for pull in page if pull.merged_at]
        ours = self._repository if merged else None
        return [pull.plain() for pull in merged if pull.base.repo == ours]

    @cached_property
    def _repository(self) -> Repository:
        return self._api.get(self._repo, Repository)

    def status(self, commit: str, context: str) -> Status | None:
        pages = self._api.pages(f"{self._repo}/commits/{commit}/status", _Combined, **self._page)
        found = (Status(s.context, s.state, s.description or "") for page in pages for s in page.statuses)
        return next((status for status in found if status.context == context), None)
