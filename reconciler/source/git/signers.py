"""Whether a commit is signed by one of the SSH or OpenPGP keys in a file."""

import re
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

from reconciler.model.errors import SourceError, UsageError
from reconciler.source import cache, limits, process
from reconciler.source.git.command import Git, checked

_OPENPGP = re.compile(r"^-----BEGIN PGP PUBLIC KEY BLOCK-----.*?^-----END PGP PUBLIC KEY BLOCK-----", re.DOTALL | re.M)
_SSH = re.compile(
    r"(?P<who>\S+\s+(?:(?:cert-authority|namespaces=|valid-)\S*\s+)?)??"
    r"(?P<key>(?:sk-)?(?:ssh|ecdsa)-[\w@.-]+\s+AAAA[A-Za-z0-9+/=]{64,})(?:\s.*)?"
)
_PROGRAMS = {"gpg.program": "gpg", "gpg.ssh.program": "ssh-keygen", "gpg.x509.program": "false"}

_signed = cache.Recent[bool](1024)


class Keys(NamedTuple):
    ssh: str
    """As ssh-keygen's allowed signers."""
    openpgp: str


def read_keys(file: str) -> Keys:
    """Return the keys as the file has them now, so that removing one takes no restart."""
    try:
        text = Path(file).read_text(encoding="utf-8-sig", errors="replace")
    except OSError as error:
        raise UsageError(f"--signers {file}: {error.strerror}.") from None
    rest = _OPENPGP.sub(lambda block: "\n" * block[0].count("\n"), text)
    allowed = []
    for number, line in enumerate(map(str.strip, rest.splitlines()), 1):
        if not line or line.startswith("#"):
            continue
        if not (found := _SSH.fullmatch(line)):
            raise UsageError(
                f"{file}:{number}: this is no public key. Give SSH keys one to a line, or armored OpenPGP keys."
            )
        allowed.append(" ".join([*(found["who"] or "*").split(), *found["key"].split()]) + "\n")
    keys = Keys("".join(allowed), "\n".join(_OPENPGP.findall(text)))
    if not any(keys):
        raise UsageError(f"--signers {file}: it lists no key, so nothing could be deployed. Add one.")
    for program, listed in (("ssh-keygen", keys.ssh), ("gpg", keys.openpgp)):
        if listed and not shutil.which(program):
            raise UsageError(f"--signers {file}: its keys need {program}, which is not on PATH. Install it.")
    return keys


def is_signed(git: Git, commit: str, keys: Keys) -> bool:
    """Return whether one of these keys has signed the commit. The machine's own keys and settings count for nothing."""
    if (known := _signed.get((commit, keys))) is not None:
        return known
    with tempfile.TemporaryDirectory(prefix="reconciler-signers-") as name:
        folder = Path(name)
        (folder / "allowed").write_text(keys.ssh)
        (folder / "gpg.conf").write_text("no-autostart\nno-auto-key-retrieve\nno-auto-key-import\n")
        if keys.openpgp:
            _import(keys.openpgp, folder)
        settings = {**_PROGRAMS, "gpg.ssh.allowedSignersFile": folder / "allowed", "gpg.minTrustLevel": "undefined"}
        flags = [word for setting, value in settings.items() for word in ("-c", f"{setting}={value}")]
        done = git.call(*flags, "verify-commit", checked(commit), environment={"GNUPGHOME": name}, accept=(0, 1, 128))
    # A commit that is not here yet may be after the next fetch.
    return _signed.put((commit, keys), True) if done.returncode == 0 else False


def _import(armored: str, folder: Path) -> None:
    command = [shutil.which("gpg") or "gpg", "--batch", "--homedir", str(folder), "--import"]
    try:
        failed = process.run(command, {"LC_ALL": "C"}, limits.GIT_SECONDS, armored.encode()).returncode
    except subprocess.TimeoutExpired:
        failed = 1
    if failed:
        raise SourceError(
            "--signers: gpg cannot read one of the OpenPGP keys. Export it again with `gpg --armor --export`."
        )
