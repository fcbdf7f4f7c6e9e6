"""Pull-request comments and commit statuses. Importing this loads httpx, so do it only when there is a forge."""

from reconciler.report.forges.api import ForgeError
from reconciler.report.forges.forge import Forge, PullRequest
from reconciler.report.forges.gitea import Gitea
from reconciler.report.forges.github import GitHub
from reconciler.report.forges.gitlab import GitLab
from reconciler.report.forges.reporting import (
    may_plan,
    report_conflict,
    report_merged,
    report_plan,
    report_sync,
    report_sync_started,
    sync_reported,
)
from reconciler.report.forges.settings import ForgeSettings, forge_settings

__all__ = [
    "Forge",
    "ForgeError",
    "ForgeSettings",
    "PullRequest",
    "connect",
    "forge_settings",
    "may_plan",
    "report_conflict",
    "report_merged",
    "report_plan",
    "report_sync",
    "report_sync_started",
    "sync_reported",
]

_CLIENTS: dict[str, type[Forge]] = {"github": GitHub, "gitlab": GitLab, "gitea": Gitea}


def connect(settings: ForgeSettings) -> Forge:
    """Sends nothing yet. Close the result, or use it in a `with`."""
    return _CLIENTS[settings.kind](settings)
