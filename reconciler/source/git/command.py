"""The git program, with one short-lived process for each call, so that any number of threads may share it."""

import os
import re
import subprocess
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TypeVar

from reconciler.model.errors import SourceError
from reconciler.source import limits, process

T = TypeVar("T")

IDENTITY = {
    f"GIT_{role}_{field}": value
    for role in ("AUTHOR", "COMMITTER")
    for field, value in (("NAME", "reconciler"), ("EMAIL", "reconciler@localhost"))
}

_SETTINGS = (
    f"core.hooksPath={os.devnull}",
    "core.fsmonitor=false",
    "core.splitIndex=false",
    "log.showSignature=false",
    "push.gpgSign=false",
    "http.lowSpeedLimit=1",
    "http.lowSpeedTime=60",
)
_ENVIRONMENT = {
    "LC_ALL": "C",
    "GIT_TERMINAL_PROMPT": "0",
    "GCM_INTERACTIVE": "never",
    "SSH_ASKPASS_REQUIRE": "never",
    "GIT_OPTIONAL_LOCKS": "0",
    "GIT_LITERAL_PATHSPECS": "1",
    "GIT_NO_REPLACE_OBJECTS": "1",
}
# Set when we are started from a git hook, where they would point every call at that hook's repository.
_PLACES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_OBJECT_DIRECTORY", "GIT_PREFIX")
_REF = re.compile(r"[^\x00-\x20\x7f:?*\[\\+-][^\x00-\x20\x7f:?*\[\\]*")
_BATCH_BYTES = 8 * limits.MIB


class GitFailed(SourceError):
    """Git ran and refused."""


def decode(output: bytes) -> str:
    return output.decode(errors="backslashreplace")


def spellings(ref: str) -> list[str]:
    """Return the refs that a name may mean. A branch is first, so that no tag can take over what it deploys."""
    return [ref] if ref == "HEAD" or ref.startswith("refs/") else [f"refs/heads/{ref}", f"refs/tags/{ref}"]


def checked(ref: str) -> str:
    """Return the name, provided that git cannot take it for an option or a pattern."""
    if not _REF.fullmatch(ref):
        raise SourceError(f"{ref!r} is not the name of a branch, tag or commit.")
    return ref


def tips_in(listing: str) -> dict[str, str]:
    """Return the commit of each ref that `git ls-remote` listed, looking through annotated tags."""
    tips = {name: commit for commit, _, name in (line.partition("\t") for line in listing.splitlines())}
    return {name: tips.get(f"{name}^{{}}", commit) for name, commit in tips.items()}


class Git:
    def __init__(self, folder: Path, display: str) -> None:
        self.folder = folder
        self.display = display

    def environment(self) -> dict[str, str]:
        return {}

    def obtain(self, ref: str) -> str | None:
        """Return the commit that a branch, tag or commit id stands for, ready to be read."""
        return self.commit(*spellings(ref), ref)

    def default_branch(self) -> str:
        """Return the branch that is checked out, or HEAD itself when there is none."""
        return decode(self.call("branch", "--show-current").stdout).strip() or "HEAD"

    def full_name(self, ref: str) -> str | None:
        """Return the ref that `obtain` follows for this name, or None for a commit id or a detached HEAD."""
        for name in dict.fromkeys([*spellings(checked(ref)), ref]):
            found = self.call("rev-parse", "--verify", "--quiet", "--symbolic-full-name", name, accept=(0, 1, 128))
            if found.returncode == 0:
                full = decode(found.stdout).strip()
                return full if full.startswith("refs/") else None
        return None

    def refs_at(self, commit: str) -> list[str]:
        return self.text("for-each-ref", "--format=%(refname)", f"--points-at={commit}").splitlines()

    def known_tips(self, branch: str) -> list[str]:
        """Return where the branch stands here, and where it stood on each remote at the last fetch."""
        patterns = (f"refs/heads/{branch}", f"refs/remotes/*/{branch}")
        return self.text("for-each-ref", "--format=%(objectname)", *patterns).split()

    def upstream_url(self) -> str:
        """Return the address of the remote that this is a clone of, or nothing."""
        return self._upstream()[1]

    def upstream_tip(self, ref: str) -> str | None:
        """Return the commit of a full ref on that remote now, or here if there is no remote."""
        name = self._upstream()[0]
        if not name:
            return self.commit(ref)
        listed = self.call("ls-remote", "--", name, ref, f"{ref}^{{}}", seconds=limits.REF_CHECK_SECONDS)
        return tips_in(decode(listed.stdout)).get(ref)

    def set_refs(self, commits: Mapping[str, str]) -> None:
        self.call("update-ref", "--stdin", stdin=_lines([f"update {ref} {commit}" for ref, commit in commits.items()]))

    def is_gone(self, ref: str) -> bool:
        return self.commit(ref) is None and self.upstream_tip(ref) is None

    def _upstream(self) -> tuple[str, str]:
        listed = self.call("config", "--get-regexp", r"^remote\..*\.url$", accept=(0, 1)).stdout
        urls = {key: url for key, _, url in (line.partition(" ") for line in decode(listed).splitlines())}
        key = "remote.origin.url" if "remote.origin.url" in urls else next(iter(urls), "")
        return key.removeprefix("remote.").removesuffix(".url"), urls.get(key, "")

    def repairing(self, action: Callable[[], T]) -> T:
        """Run `action`. A user's own repository is never ours to repair."""
        return action()

    def call(
        self,
        *arguments: str,
        stdin: bytes = b"",
        environment: Mapping[str, str] | None = None,
        seconds: float = limits.GIT_SECONDS,
        accept: Sequence[int] = (0,),
    ) -> process.Finished:
        inherited = {k: v for k, v in os.environ.items() if k not in _PLACES and not k.startswith("RECONCILER_")}
        settings = [word for setting in _SETTINGS for word in ("-c", setting)]
        command = ["git", "-C", str(self.folder), *settings, *arguments]
        variables = {**inherited, **_ENVIRONMENT, **self.environment(), **(environment or {})}
        try:
            finished = process.run(command, variables, seconds, stdin)
        except subprocess.TimeoutExpired:
            raise SourceError(f"{self.display}: git {arguments[0]} did not finish in {seconds:g} s.") from None
        except OSError as error:
            raise SourceError(f"Cannot run git: {error.strerror}. Install git 2.38 or later.") from None
        if finished.returncode not in accept:
            lines = [line for line in decode(finished.stderr).splitlines() if line and not line.startswith("hint:")]
            cause = " ".join(line.removeprefix("fatal: ").strip() for line in lines[:6])
            raise GitFailed(f"{self.display}: git {arguments[0]} failed: {cause}")
        return finished

    def text(self, *arguments: str, stdin: bytes = b"", environment: Mapping[str, str] | None = None) -> str:
        return decode(self.call(*arguments, stdin=stdin, environment=environment).stdout).removesuffix("\n")

    def commit(self, *names: str) -> str | None:
        """Return the commit that the first of these names to exist stands for."""
        found = self._describe([f"{name}^{{commit}}" for name in names])
        return next((entry[0] for entry in found if entry), None)

    def blobs(self, names: Sequence[str]) -> Iterator[bytes | None]:
        """Yield each blob in turn, a few megabytes at a time. None stands for one that is over the size limit."""
        batch: list[tuple[str, int]] = []
        total = 0
        for blob, size in self._sizes(names):
            if _BATCH_BYTES < size <= limits.FILE_BYTES:
                # Cutting it out of a batch would copy it once more.
                yield from self._read(batch)
                yield self.call("cat-file", "blob", blob).stdout
                batch, total = [], 0
                continue
            batch.append((blob, size))
            total += size
            if total > _BATCH_BYTES:
                yield from self._read(batch)
                batch, total = [], 0
        yield from self._read(batch)

    def file(self, commit: str, path: str) -> bytes | None:
        (found,) = self._describe([f"{commit}:{path}"])
        return self.call("cat-file", "blob", found[0]).stdout if found else None

    def _describe(self, names: Sequence[str]) -> list[tuple[str, int] | None]:
        answers = self.text("cat-file", "--batch-check=%(objectname) %(objectsize)", stdin=_lines(names))
        pairs = (line.rpartition(" ") for line in answers.split("\n") if line)
        return [(name, int(size)) if size.isdigit() else None for name, _, size in pairs]

    def _sizes(self, names: Sequence[str]) -> list[tuple[str, int]]:
        found = list(filter(None, self._describe(names)))
        if len(found) != len(names):
            raise GitFailed(f"{self.display}: some of the commit's files are missing from git. Run git fsck.")
        return found

    def _read(self, batch: list[tuple[str, int]]) -> Iterator[bytes | None]:
        wanted = [blob for blob, size in batch if size <= limits.FILE_BYTES]
        output = self.call("cat-file", "--batch=", "--buffer", stdin=_lines(wanted)).stdout if wanted else b""
        if len(output) != sum(size + 2 for _, size in batch if size <= limits.FILE_BYTES):
            raise GitFailed(f"{self.display}: some of the commit's files are damaged in git. Run git fsck.")
        start = 1
        for _, size in batch:
            if size > limits.FILE_BYTES:
                yield None
            else:
                yield output[start : start + size]
                start += size + 2


def _lines(names: Sequence[str]) -> bytes:
    return os.fsencode("".join(f"{name}\n" for name in names))
