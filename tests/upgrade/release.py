"""Release 0.1.0, taken from this repository's history and run beside today's code."""

import fcntl
import hashlib
import io
import os
import subprocess
import sys
import tarfile
import tempfile
from importlib.metadata import distributions
from pathlib import Path

import pytest
from packaging.utils import canonicalize_name

COMMIT = "b776471"
ROOT = Path(__file__).parents[2]


def unpack(folder, repository=ROOT):
    # Tests hide the git settings that would vouch for a checkout of another user's, as in a container.
    command = ["git", "-c", f"safe.directory={repository}", "archive", COMMIT, "reconciler", "policies"]
    done = subprocess.run([*command, "constraints.txt"], cwd=repository, capture_output=True)
    if done.returncode:
        pytest.fail(
            f"The upgrade test needs commit {COMMIT}, release 0.1.0, and git cannot give it: "
            f"{done.stderr.decode().strip()}. In a shallow clone, run `git fetch --unshallow`.",
            pytrace=False,
        )
    with tarfile.open(fileobj=io.BytesIO(done.stdout)) as archive:
        archive.extraction_filter = getattr(tarfile, "data_filter", None)
        archive.extractall(folder)


def libraries(source, cache):
    """The folder of those that the release pins and this environment lacks."""
    have = {canonicalize_name(one.name) for one in distributions()}
    pins = [line for line in (source / "constraints.txt").read_text().split() if "==" in line]
    lacking = [pin for pin in pins if canonicalize_name(pin.partition("==")[0]) not in have]
    mark = hashlib.sha256(" ".join([sys.implementation.cache_tag, *lacking]).encode()).hexdigest()[:12]
    folder = cache / f"release-{COMMIT}-{mark}"
    with folder.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if lacking and not folder.exists():
            _install(lacking, folder)
    return folder


def _install(pins, folder):
    with tempfile.TemporaryDirectory(dir=folder.parent) as staging:
        target, options = Path(staging, "libraries"), ["--quiet", "--no-deps", "--no-compile"]
        command = [sys.executable, "-m", "pip", "install", *options, "--target", target, *pins]
        done = subprocess.run(command, capture_output=True, text=True)
        assert done.returncode == 0, f"pip cannot install what release 0.1.0 needs: {done.stderr}"
        target.rename(folder)


class Release:
    def __init__(self, source, cache):
        unpack(source)
        self._path = os.pathsep.join(map(str, [source, libraries(source, cache)]))
        asked = self.run([sys.executable, "-c", "import reconciler; print(reconciler.__file__)"], cwd=cache)
        assert Path(asked.stdout.strip()).is_relative_to(source), asked

    def run(self, command, cwd):
        variables = os.environ | {"PYTHONPATH": self._path}
        return subprocess.run(command, cwd=cwd, env=variables, capture_output=True, text=True, timeout=90)
