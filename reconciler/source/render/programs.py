"""Runs kustomize, helm and sops on a private copy of their inputs, with no more of our environment than they need."""

import os
import re
import shutil
import subprocess
import tempfile
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from reconciler.model.outcome import HIDDEN
from reconciler.source import limits, process
from reconciler.source.errors import FileErrors, file_error
from reconciler.source.git.command import decode

NETWORK = ("HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "SSL_CERT_", "HOME", "PATH", "XDG_CONFIG_HOME")
"""What a program needs to reach a service as the user has set it up."""

rendering = threading.Semaphore(16)
"""Held while a chart or kustomization is built, which takes memory and waits for no registry."""

_PACKAGES = {"kustomize": "kustomize", "helm": "kubernetes-helm", "sops": "go-sops"}
_MEMORY_BACKED = "/dev/shm"
_LONGEST_MESSAGE = 1500


class ProgramFailed(FileErrors):
    """The program ran, and refused its input."""


class TimedOut(FileErrors):
    """The program was ended for taking too long."""


def locate(program: str, file: str) -> str:
    if found := shutil.which(program):
        return os.path.abspath(found)
    raise file_error(
        f"needs the {program} program, which is not on PATH. Install it with `brew install {program}`, "
        f"`conda install -c conda-forge {_PACKAGES[program]}` or from its project's releases.",
        file,
    )


def version(program: str, file: str) -> tuple[str, int, int]:
    """Return what changes when the program is replaced, without running it."""
    path = locate(program, file)
    facts = os.stat(path)
    return path, facts.st_size, facts.st_mtime_ns


def inherited(*prefixes: str) -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name.upper().startswith(prefixes)}


@contextmanager
def scratch(files: Mapping[str, bytes], file: str, secret: bool = False) -> Iterator[Path]:
    """Make a private folder that holds these files. Plaintext is kept in memory where the system allows it."""
    parent = _MEMORY_BACKED if secret and os.access(_MEMORY_BACKED, os.W_OK) else None
    try:
        with tempfile.TemporaryDirectory(prefix="reconciler-", dir=parent) as name:
            root = Path(name).resolve()
            for path, data in files.items():
                if ".." in path.split("/") or path.startswith("/"):
                    raise file_error(f"{path!r} is not a usable file name. Rename it.", file)
                (root / path).parent.mkdir(parents=True, exist_ok=True)
                (root / path).write_bytes(data)
            yield root
    except OSError as error:
        raise file_error(f"cannot be copied to a temporary folder: {error.strerror}. Check TMPDIR.", file) from None


def run(
    program: str, arguments: Sequence[str], folder: Path, file: str, environment: Mapping[str, str] | None = None
) -> bytes:
    """Return a program's output. By default it has an empty home and no PATH, so it finds no plugin or credential."""
    return both_outputs(program, arguments, folder, file, environment)[0]


def both_outputs(
    program: str, arguments: Sequence[str], folder: Path, file: str, environment: Mapping[str, str] | None = None
) -> tuple[bytes, bytes]:
    """Return a program's standard output and standard error."""
    variables = {"HOME": str(folder / "home"), "PATH": os.devnull, "TMPDIR": str(folder), **(environment or {})}
    command = [locate(program, file), *arguments]
    try:
        done = process.run(command, variables, limits.RENDER_SECONDS, folder=folder, memory=limits.RENDER_MEMORY)
    except subprocess.TimeoutExpired:
        cause = f"{program} did not finish within the limit of {limits.RENDER_SECONDS} s. Simplify or split the app."
        raise TimedOut(*file_error(cause, file).problems) from None
    except OSError as error:
        raise file_error(f"{command[0]} cannot be started: {error.strerror}. Install it again.", file) from None
    if not done.returncode:
        return done.stdout, done.stderr
    message = decode(done.stderr).replace(f"{folder}/", "")
    if re.search("^fatal error: .*(out of|cannot allocate) memory", message, re.MULTILINE):
        size = limits.RENDER_MEMORY // limits.MIB
        raise file_error(f"{program} went over the limit of {size} MiB of memory. Simplify or split the app.", file)
    raise ProgramFailed(*file_error(message or f"it ended with status {done.returncode}.", file).problems)


def explained(program: str, message: str, secrets: Iterable[str] = ()) -> str:
    """Return a program's complaint on one line, without the secret values that it may quote."""
    pieces = {piece.strip() for secret in secrets for piece in (secret, *secret.splitlines())}
    for piece in sorted(filter(None, pieces), key=len, reverse=True):
        if piece in message:
            # A very short value is hidden only where it stands alone, or no word would be left whole.
            message = re.sub(
                re.escape(piece) if len(piece) > 3 else rf"(?<!\w){re.escape(piece)}(?!\w)", HIDDEN, message
            )
    text = " ".join(
        re.sub(r"^(Error: |# Warning: .*|level=.*|Use --debug .*)", "", message, flags=re.MULTILINE).split()
    )
    # The cause comes last, after a chain of what the program was doing.
    return f"{program} failed: {text if len(text) <= _LONGEST_MESSAGE else '...' + text[-_LONGEST_MESSAGE:]}"
