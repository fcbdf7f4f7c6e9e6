"""A bare copy of a remote repository in the cache, which processes share under a file lock."""

import fcntl
import logging
import os
import re
import shutil
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

from reconciler.caches import cache_folder
from reconciler.model.errors import SourceError
from reconciler.model.names import KEPT_REFS
from reconciler.model.objects import digest
from reconciler.source import limits
from reconciler.source.git.command import Git, GitFailed, decode, spellings, tips_in
from reconciler.source.git.url import Remote

T = TypeVar("T")

COMMIT_ID = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")
_ABBREVIATION = re.compile(r"[0-9a-f]{4,64}")
_LISTED_ID = re.compile(r"^([0-9a-f]+)\t", re.MULTILINE)
_EVERYTHING = ("+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*", f"+{KEPT_REFS}/*:{KEPT_REFS}/*")
# Nothing is ever pruned, because a rollback may need a commit that a force-push has left unreachable.
_CONFIG = "[gc]\npruneExpire = never\ncruftPacks = true\nautoDetach = false\n"

log = logging.getLogger(__name__)


class Clone(Git):
    def __init__(self, remote: Remote) -> None:
        try:
            folder = cache_folder("mirrors") / digest(os.fsencode(remote.url))
        except OSError as error:
            raise SourceError(
                f"Cannot make the cache {error.filename}: {error.strerror}. Point XDG_CACHE_HOME at a writable folder."
            ) from None
        super().__init__(folder, remote.url)
        self._remote = remote
        self._threads = threading.RLock()
        self._held = False
        self._full_names: dict[str, str] = {}
        self._object_format: str | None = None
        """The remote's, as its latest listing showed it."""

    def environment(self) -> dict[str, str]:
        # Without this, git would take a damaged mirror for a plain folder of whichever repository lies above it.
        return {"GIT_DIR": str(self.folder)}

    def advertised(self, ref: str) -> tuple[str, str] | None:
        """Return the full name and the commit of a ref on the remote."""
        names = spellings(ref)
        patterns = [pattern for name in names for pattern in (name, f"{name}^{{}}")]
        lines = self._ls_remote(patterns, "--symref").splitlines()
        aliases = tips_in("\n".join(line.removeprefix("ref: ") for line in lines if line.startswith("ref: ")))
        tips = tips_in("\n".join(line for line in lines if not line.startswith("ref: ")))
        name = next((name for name in names if name in tips), None)
        if name is None:
            return None
        self._full_names[ref] = aliases.get(name, name)
        return name, tips[name]

    def full_name(self, ref: str) -> str | None:
        if ref not in self._full_names and not COMMIT_ID.fullmatch(ref):
            self.advertised(ref)
        return self._full_names.get(ref)

    def default_branch(self) -> str:
        self.advertised("HEAD")
        return self._full_names.get("HEAD", "").removeprefix("refs/heads/")

    def refs_at(self, commit: str) -> list[str]:
        tips = tips_in(self._ls_remote([], "--heads", "--tags"))
        return [name for name, tip in tips.items() if tip == commit and not name.endswith("^{}")]

    def known_tips(self, branch: str) -> list[str]:
        tip = self.obtain(f"refs/heads/{branch}")
        return [tip] if tip else []

    def upstream_url(self) -> str:
        return self.display

    def upstream_tip(self, ref: str) -> str | None:
        found = self.advertised(ref)
        return found[1] if found else None

    def is_gone(self, ref: str) -> bool:
        return self.advertised(ref) is None

    def obtain(self, ref: str) -> str | None:
        if COMMIT_ID.fullmatch(ref):
            return self.repairing(lambda: self._obtain_commit(ref))
        if found := self.advertised(ref):
            return self.repairing(lambda: self._present(found[1]) or self._fetch_ref(found[0]))
        return self.repairing(lambda: self._search(ref)) if _ABBREVIATION.fullmatch(ref) else None

    def push(self, *refspecs: str) -> None:
        options = ["push", "--quiet", "--no-verify", "--no-follow-tags", "--recurse-submodules=no"]
        self._talk(self, limits.GIT_SECONDS, options, refspecs)

    def set_refs(self, commits: Mapping[str, str]) -> None:
        present = {commit for commit in set(commits.values()) if self.obtain(commit)}
        if refspecs := [f"+{commit}:{ref}" for ref, commit in commits.items() if commit in present]:
            try:
                self.push(*refspecs)
            except GitFailed:
                # A daemon and a command may be setting the same ref at once.
                if any(self.advertised(ref) != (ref, commit) for ref, commit in commits.items()):
                    raise

    def repairing(self, action: Callable[[], T]) -> T:
        try:
            return action()
        except GitFailed:
            with self._locked():
                if not self._sound():
                    if self.folder.exists():
                        log.warning("The cached copy of %s is damaged; fetching it again", self.display)
                    shutil.rmtree(self.folder, ignore_errors=True)
                    self._fetch(*_EVERYTHING)
            return action()

    def blobs(self, names: Sequence[str]) -> Iterator[bytes | None]:
        done = 0
        try:
            for blob in super().blobs(names):
                yield blob
                done += 1
        except GitFailed:
            rest = names[done:]
            yield from self.repairing(lambda: list(Git.blobs(self, rest)))

    def _ls_remote(self, patterns: Sequence[str], *options: str) -> str:
        outside = Git(Path("/"), self.display)
        listing = self._talk(outside, limits.REF_CHECK_SECONDS, ["ls-remote", *options], patterns)
        if first := _LISTED_ID.search(listing):
            self._object_format = "sha256" if len(first[1]) == 64 else "sha1"
        return listing

    def _sound(self) -> bool:
        try:
            self.call("fsck", "--no-dangling", "--no-progress", seconds=limits.FETCH_SECONDS)
        except GitFailed:
            return False
        return True

    def _present(self, commit: str) -> str | None:
        return self.commit(commit) if self.folder.exists() else None

    def _obtain_commit(self, commit: str) -> str | None:
        try:
            return self._present(commit) or self._fetch_ref(commit)
        except GitFailed:  # Some servers give out commits only by the name of a ref.
            return self._search(commit)

    def _search(self, commit: str) -> str | None:
        self._fetch(*_EVERYTHING)
        return self.commit(commit)

    def _fetch_ref(self, name: str) -> str | None:
        # A flat name cannot collide when the remote replaces the branch `a` with `a/b`.
        local = f"refs/fetched/{digest(os.fsencode(name))}"
        with self._locked():
            self._fetch(f"+{name}:{local}")
            return self.commit(local)

    def _fetch(self, *refspecs: str) -> None:
        log.info("Fetching %s", self.display)
        with self._locked():
            self._match_remote()
            for stale in [*self.folder.glob("*.lock"), *self.folder.glob("refs/**/*.lock")]:
                stale.unlink()
            options = ["fetch", "--quiet", "--prune", "--no-tags", "--no-auto-gc", "--no-recurse-submodules"]
            self._talk(self, limits.FETCH_SECONDS, [*options, "--update-shallow"], refspecs)
            self.call("gc", "--auto", "--quiet", seconds=limits.FETCH_SECONDS, accept=(0, 128))

    def _match_remote(self) -> None:
        """See that the mirror exists and has the remote's kind of ids, since git cannot fetch across the two."""
        if self._object_format is None:
            self._ls_remote([], "--heads", "--tags")
        wanted = self._object_format
        if wanted and self.folder.exists() and self.text("rev-parse", "--show-object-format") != wanted:
            shutil.rmtree(self.folder)
        if not self.folder.exists():
            self._create(wanted or "sha1")

    def _create(self, object_format: str) -> None:
        draft = self.folder.with_suffix(".new")
        shutil.rmtree(draft, ignore_errors=True)
        draft.mkdir(mode=0o700)
        options = ("--quiet", "--bare", "--template=", "--initial-branch=unused/head")
        Git(draft, self.display).call("init", *options, f"--object-format={object_format}")
        with (draft / "config").open("a") as config:
            config.write(_CONFIG)
        draft.rename(self.folder)

    def _talk(self, git: Git, seconds: float, options: Sequence[str], refs: Sequence[str]) -> str:
        credentials = self._remote.credentials()
        try:
            return decode(
                git.call(*options, "--", self.display, *refs, environment=credentials, seconds=seconds).stdout
            )
        except GitFailed as error:
            message = str(error)
            if secret := credentials.get("RECONCILER_GIT_PASSWORD") or self._remote.user:
                message = message.replace(secret, "***")
            raise GitFailed(f"{message.rstrip('.')}. Check the URL, the network and your git credentials.") from None

    @contextmanager
    def _locked(self) -> Iterator[None]:
        with self._threads:
            if self._held:
                yield
                return
            try:
                with (cache_folder("mirrors") / f"{self.folder.name}.lock").open("w") as file:
                    self._wait_for(file.fileno())
                    self._held = True
                    yield
            except OSError as error:
                raise SourceError(f"Cannot write the cache {self.folder}: {error.strerror}.") from None
            finally:
                self._held = False

    def _wait_for(self, descriptor: int) -> None:
        deadline = time.monotonic() + limits.FETCH_SECONDS
        while time.monotonic() < deadline:
            try:
                return fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                time.sleep(0.02)
        raise SourceError(f"{self.display}: another process has held {self.folder} for {limits.FETCH_SECONDS} s.")
