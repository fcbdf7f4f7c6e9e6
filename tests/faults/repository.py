"""A git repository with its remote, and what each of its commits asks for and approves."""

import os
import subprocess
import tempfile
import time
from typing import NamedTuple

from tests.faults.releases import OPTIONAL, Release


class Approval(NamedTuple):
    app: str
    name: str
    authored: int

    @property
    def line(self):
        return f"Reconciler-Approve: {self.app} delete {OPTIONAL[self.name]}/{self.app}/{self.name}"


class Commit(NamedTuple):
    id: str
    parent: "Commit | None"
    releases: dict
    """By folder."""
    message: str
    authored: int
    approvals: frozenset
    """Those in its own message."""
    in_force: frozenset
    """Those of its ancestors too, unless the object has been listed again since."""

    @property
    def ancestry(self):
        """Itself first."""
        return [self, *(self.parent.ancestry if self.parent else ())]


class Repository:
    def __init__(self, folder, apps, neighbour, fixed_files):
        """`neighbour` is a namespace that is not a team's own."""
        self.remote, self.apps = folder.with_suffix(".git"), apps
        self.url = f"ssh://localhost{self.remote}"
        self._neighbour, self._fixed_files = neighbour, fixed_files
        self.commits, self.head = {}, None
        self.heads = []
        """Every commit that the branch has been at, in order."""
        self.remote.mkdir()
        self.git("init", "-q", "--bare", "--template=")

    def git(self, *arguments, given=None):
        """Run git in the remote."""
        environment = os.environ | {"GIT_DIR": str(self.remote)}
        done = subprocess.run(["git", *arguments], env=environment, input=given, capture_output=True, check=True)
        return done.stdout.decode().strip()

    def first(self):
        return self._write(None, {app.folder: Release(app.folder) for app in self.apps}, "Begin")

    def commit(self, *releases, approves=(), parent=None):
        """Make a commit that no branch has yet. `approves` pairs apps with the names of their objects."""
        parent, now = parent or self.head, int(time.time())
        approvals = frozenset(Approval(app.name, name, now) for app, name in approves)
        message = "\n".join([f"Commit {len(self.commits)}\n", *sorted(approval.line for approval in approvals)])
        return self._write(parent, parent.releases | {one.folder: one for one in releases}, message, now, approvals)

    def revert(self, commit):
        """As `git revert`, with each conflict settled in its favour."""
        message = f'Revert "{commit.message.splitlines()[0]}"\n\nThis reverts commit {commit.id}.'
        return self._write(self.head, self._with_change(commit, commit.parent), message)

    def cherry_pick(self, commit):
        """As `git cherry-pick`, which keeps the message and the author's date."""
        releases = self._with_change(commit.parent, commit)
        return self._write(self.head, releases, commit.message, commit.authored, commit.approvals)

    def merge(self, commit):
        """Merge a child of the head, without a fast-forward."""
        merged = self._write(self.head, commit.releases, "Merge a pull request", merges=commit)
        self.commits[merged.id] = merged._replace(in_force=commit.in_force)
        return self.commits[merged.id]

    def push(self, commit):
        """Move the branch, by force if need be."""
        self.head = commit
        self.heads.append(commit)
        self.git("update-ref", "refs/heads/main", commit.id)

    def clone(self, commit):
        """Return the folder of a clone that was last pulled at this commit."""
        folder = tempfile.mkdtemp(prefix="clone-", dir=self.remote.parent)
        for arguments in (
            ["clone", "-q", self.remote, "."],
            ["reset", "-q", "--hard", commit.id],
            ["update-ref", "refs/remotes/origin/main", commit.id],
            ["remote", "set-url", "origin", self.url],
        ):
            subprocess.run(["git", *arguments], cwd=folder, check=True, capture_output=True)
        return folder

    def named(self, revision):
        """Return the commit of a revision as the product writes it, or None."""
        start = revision.partition("+")[0]
        return next((one for one in list(self.commits.values()) if start and one.id.startswith(start)), None)

    def _with_change(self, before, after):
        def changed(folder):
            fields = zip(Release._fields, before.releases[folder], after.releases[folder], strict=True)
            return {name: new for name, old, new in fields if old != new}

        return {folder: release._replace(**changed(folder)) for folder, release in self.head.releases.items()}

    def _write(self, parent, releases, message, authored=None, approvals=frozenset(), merges=None):
        """One `git fast-import` does the work of add, commit and push."""
        now, ref = int(time.time()), f"refs/drafts/{len(self.commits)}"
        files = dict(self._fixed_files)
        for release in releases.values():
            files |= release.files(self._neighbour)
        lines = [f"commit {ref}", "mark :1", f"author Test <test@example.com> {authored or now} +0000"]
        lines += [f"committer Test <test@example.com> {now} +0000", f"data {len(message)}", message]
        lines += [f"{word} {one.id}" for word, one in (("from", parent), ("merge", merges)) if one]
        for name, text in files.items():
            lines += [f"M 644 inline {name}", f"data {len(text)}", text]
        # A cherry-pick within the same second can be its original, and the next draft then reuses its ref.
        made = self.git("fast-import", "--quiet", "--force", given="\n".join([*lines, "", "get-mark :1", ""]).encode())
        folders = {app.name: app.folder for app in self.apps}
        earlier = parent.in_force if parent else frozenset()
        in_force = frozenset(one for one in earlier | approvals if not getattr(releases[folders[one.app]], one.name))
        self.commits[made] = Commit(made, parent, releases, message, authored or now, approvals, in_force)
        return self.commits[made]
