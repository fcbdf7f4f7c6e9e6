"""Decrypts files with the sops program. Plaintext comes back on a pipe."""

import os
import re
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from reconciler.model.objects import canonical, digest
from reconciler.source.errors import FileErrors, file_error
from reconciler.source.parse.documents import decode
from reconciler.source.render import programs, sops_vault

_KEY_SERVICES = ("SOPS_", "AWS_", "AZURE_", "GOOGLE_", "CLOUDSDK_", "VAULT_", "HUAWEICLOUD_", "GNUPGHOME")
_AT_ONCE = 4
EDITED = "was changed after it was encrypted, so sops rejects it. Restore it, and change it with `sops edit`."


def keys() -> str:
    """Return a digest that changes when other keys would be used."""
    return digest(canonical(ascii(sorted(_environment().items()))))


def decrypt_each(files: Mapping[str, bytes], *, ignore_mac: bool = False) -> dict[str, bytes | FileErrors]:
    """Return each file's plaintext, or the reason why there is none."""
    attempt = partial(_attempt, ["--ignore-mac"] if ignore_mac else [])
    with ThreadPoolExecutor(_AT_ONCE) as pool:
        return dict(zip(files, pool.map(attempt, files, files.values()), strict=True))


def _environment() -> dict[str, str]:
    environment = programs.inherited(*programs.NETWORK, *_KEY_SERVICES)
    # The file names its own Vault, which would otherwise be sent the user's token wherever it is.
    environment.setdefault("SOPS_HC_VAULT_ALLOWLIST", environment.get("VAULT_ADDR") or "none")
    # The program runs in another folder.
    paths = {name: value for name, value in environment.items() if name.endswith(("_FILE", "HOME", "_CREDENTIALS"))}
    return environment | {name: os.path.abspath(value) for name, value in paths.items() if os.path.exists(value)}


def _attempt(flags: list[str], file: str, data: bytes) -> bytes | FileErrors:
    try:
        text = decode(data)
        form = form_of(text, file)
        sops_vault.require_allowlist(text, form, file)
        with programs.scratch({"encrypted": text.encode(), "empty": b"{}"}, file) as folder:
            return _decrypt(folder, flags, form, file)
    except UnicodeDecodeError:
        return file_error("is not UTF-8 text. Encrypt it with sops again.", file)
    except FileErrors as error:
        return error


def _decrypt(folder: Path, flags: list[str], form: str, file: str) -> bytes:
    arguments = ["--config", "empty", "--decrypt", *flags, "--input-type", form, "--output-type", form, "encrypted"]
    try:
        return programs.run("sops", arguments, folder, file, _environment())
    except programs.ProgramFailed as error:
        raise file_error(_cause(str(error)), file) from None


def form_of(text: str, file: str) -> str:
    """Return the format that sops wrote a file in."""
    if re.search(r"^sops_mac=", text, re.MULTILINE):
        return "dotenv"
    if re.search(r"^\[sops\]", text, re.MULTILINE):
        return "ini"
    if re.match(r'\s*\{\s*"data":\s*"ENC\[[^"]*",\s*"sops":', text) and not file.endswith(".json"):
        return "binary"
    return "json" if text.lstrip().startswith("{") else "yaml"


def _cause(complaint: str) -> str:
    """Return the complaint in our words, because sops may quote a line of the file or of the key."""
    if "Failed to get the data key" in complaint:
        return (
            "sops has no key that decrypts it. Set SOPS_AGE_KEY_FILE, or the credentials of its key service; "
            "`sops decrypt` on the file lists the keys that would do."
        )
    if "MAC" in complaint or "Could not decrypt" in complaint:
        return EDITED
    if "metadata not found" in complaint:
        return "holds SOPS ciphertext but no sops section. Encrypt the whole file with sops, and commit that."
    return "sops cannot decrypt it. Run `sops decrypt` on the file to see why."
