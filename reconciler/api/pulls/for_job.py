"""Whose pull request a CI job plans: the platform's, or that of a repository which the platform lists."""

from reconciler.api.project import Project
from reconciler.api.pulls.forge_set import ForgeSet
from reconciler.api.pulls.pull_requests import PullRequests
from reconciler.api.sources import Sources
from reconciler.api.team_project import TeamProject
from reconciler.forges import Forge
from reconciler.model.errors import ReconcilerError


def pull_requests(project: Project, forge: Forge, number: int) -> list[PullRequests]:
    """Return the pull requests of the forge's repository, once for each source that is this one's base branch."""
    forges = ForgeSet(forge)
    project.sources = Sources(project.source, forges.open)
    try:
        platform = project.revision(project.newest())
    except ReconcilerError:
        # Only a pull request of the platform's own can be planned then, and that reports it.
        return [PullRequests(project, forge)]
    names = [name for name in dict.fromkeys(app.source for app in platform.apps.selected) if any(name)]
    ours = [name for name in names if _is_on(forges.at(name.repository), forge)]
    candidates = [PullRequests(TeamProject(project, name, lambda: platform), forge) for name in ours]
    if not any(name.repository for name in ours):
        candidates.insert(0, PullRequests(project, forge))
    if len(candidates) == 1:
        return candidates
    base = forge.pull(number).base
    return [one for one in candidates if one.branch == base] or candidates[:1]


def _is_on(found: Forge | None, forge: Forge) -> bool:
    if found is None:
        return False
    return (found.settings.url, found.settings.repo.lower()) == (forge.settings.url, forge.settings.repo.lower())
