"""The local server that stands for GitHub, which tells of each commit status as it arrives."""

from tests.forges.stateful import GitHubState


class Forge(GitHubState):
    def __init__(self, server, on_status):
        super().__init__(server)
        self._on_status = on_status

    def propose(self, repository, commit):
        """Open a pull request, and return its number."""
        number = len(self.pulls) + 1
        repository.git("update-ref", f"refs/pull/{number}/head", commit.id)
        self.open(number, commit.id)
        return number

    def _store(self, commit, **status):
        self._on_status(commit, status)
        return super()._store(commit, **status)
