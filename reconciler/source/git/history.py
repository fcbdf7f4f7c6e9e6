"""What a repository knows of its commits: their ancestry, their messages, and the refs that lead to them."""

from datetime import UTC, datetime

from reconciler.model.approval import Commit
from reconciler.model.clock import timestamp
from reconciler.model.record import Authored
from reconciler.model.revisions import commit_of
from reconciler.source import cache
from reconciler.source.git.command import Git, checked, decode

_FORMAT = "--format=%H%n%P%n%ae%n%at%n%B"
_SUBJECT = 200
_LAST_MOMENT = 253402300799
"""The end of the year 9999. Git accepts later dates, and Python does not."""


class History:
    def __init__(self, git: Git) -> None:
        self.git = git
        self._ancestry = cache.Recent[bool | None](256)
        self._logs = cache.Recent[list[Commit]](8)
        self._authored = cache.Recent[tuple[Authored, str | None] | None](256)

    def has(self, commit: str) -> bool:
        return self.git.commit(checked(commit_of(commit))) is not None

    def is_shallow(self) -> bool:
        return self.git.text("rev-parse", "--is-shallow-repository") == "true"

    def contains(self, commit: str, ancestor: str) -> bool:
        """Return whether `commit` is `ancestor`, or is known to descend from it."""
        commit, ancestor = commit_of(commit), commit_of(ancestor)
        if commit == ancestor:
            return True
        # Only a yes is remembered, since a fetch may bring what is missing.
        return bool(self._ancestry.once((commit, ancestor), lambda: self._descends(commit, ancestor) or None))

    def _descends(self, commit: str, ancestor: str) -> bool:
        asked = self.git.call("merge-base", "--is-ancestor", checked(ancestor), checked(commit), accept=(0, 1, 128))
        return asked.returncode == 0 or (self.is_shallow() and ancestor in self._cut_off_parents(commit))

    def mentioning(self, words: str, until: str, *, since: str | None) -> list[Commit]:
        """Return the commits up to `until` whose message holds these words, newest first.

        With `since`, only those that it lacks, or `until` alone if it is empty or unknown here.
        """
        until, since = commit_of(until), since and commit_of(since)

        def find() -> list[Commit]:
            span = [checked(until)]
            if since is not None:
                span.append(f"^{since}" if since and self.has(since) else "--no-walk")
            return self._log("--fixed-strings", "--regexp-ignore-case", f"--grep={words}", *span)

        return self._logs.once((words, until, since), find)

    def following(self, commit: str, until: str) -> list[Commit]:
        """Return the commits that descend from `commit` and lead to `until`, newest first."""
        if not self.has(commit):
            return []
        return self._log("--ancestry-path", f"^{commit_of(commit)}", checked(commit_of(until)))

    def authored(self, commit: str) -> tuple[Authored, str | None] | None:
        """Return a commit's subject, author and time, with its first parent. None means that it is not here."""
        return self._authored.once(commit_of(commit), lambda: self._read_authored(commit_of(commit)))

    def _read_authored(self, commit: str) -> tuple[Authored, str | None] | None:
        options = ("--no-walk", "--no-show-signature", "--format=%P%n%an%n%ct%n%s", "--encoding=UTF-8")
        found = self.git.call("log", *options, checked(commit), "--", accept=(0, 128))
        if found.returncode:
            return None
        parents, author, seconds, subject = found.stdout.decode(errors="replace").split("\n")[:4]
        authored = Authored(commit, subject[:_SUBJECT], author[:_SUBJECT], _time(seconds))
        return authored, parents.partition(" ")[0] or None

    def versions(self, path: str, until: str, limit: int) -> list[bytes]:
        """Return what this file held in the latest commits up to `until` that wrote it, newest first."""
        listed = self.git.call("rev-list", f"--max-count={limit}", checked(until), "--", path, accept=(0, 128)).stdout
        found = (self.git.file(commit, path) for commit in decode(listed).split())
        return [data for data in found if data is not None]

    def _log(self, *options: str) -> list[Commit]:
        output = self.git.repairing(lambda: self.git.text("log", "-z", _FORMAT, "--encoding=UTF-8", *options, "--"))
        return [_commit(record) for record in output.split("\0")[:-1]]

    def _cut_off_parents(self, commit: str) -> set[str]:
        """Return the parents that the oldest commits of a shallow clone name, though it lacks them."""
        oldest = decode(self.git.call("rev-list", "--max-parents=0", commit, "--", accept=(0, 128)).stdout).split()
        headers = [self.git.text("cat-file", "commit", one).partition("\n\n")[0] for one in oldest]
        lines = (line for header in headers for line in header.splitlines())
        return {line.removeprefix("parent ") for line in lines if line.startswith("parent ")}


def _commit(record: str) -> Commit:
    name, parents, author, seconds, message = record.split("\n", 4)
    return Commit(name, tuple(parents.split()), author, _time(seconds), message)


def _time(seconds: str) -> str:
    return timestamp(datetime.fromtimestamp(min(int(seconds or 0), _LAST_MOMENT), UTC))
