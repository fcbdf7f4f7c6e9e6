"""Keeps a file that names a Vault from a sops that would send the user's token to whichever one it names."""

import json
import re
from functools import lru_cache
from typing import Any

import yaml
from yaml.cyaml import CSafeLoader

from reconciler.source import limits
from reconciler.source.errors import file_error
from reconciler.source.parse import scalars
from reconciler.source.render import programs

_FIRST_WITH_ALLOWLIST = (3, 13)
_KEY = "hc_vault"


def require_allowlist(text: str, form: str, file: str) -> None:
    """Refuse a file that may name a Vault, unless the installed sops obeys SOPS_HC_VAULT_ALLOWLIST."""
    if may_name_vault(text, form) and not _has_allowlist(programs.version("sops", file)):
        raise file_error(
            "may name a Vault (hc_vault), and a sops older than 3.13.0 sends your Vault token to any address that a "
            "file names. Install sops 3.13.0 or later.",
            file,
        )


def may_name_vault(text: str, form: str) -> bool:
    """Return whether sops could find a Vault entry. A file that we cannot read may hold one.

    The key counts at any depth and in any case. An empty list does not, since older releases write one in every file.
    """
    if form in ("dotenv", "ini"):
        return bool(re.search(f"{_KEY}__(list|map)_", text, re.IGNORECASE))
    try:
        return _in_yaml(text) if form == "yaml" else _in_json(text)
    except (yaml.YAMLError, ValueError, RecursionError):
        return True


def _in_json(text: str) -> bool:
    found: list[list[object]] = []

    def look(pairs: list[tuple[str, Any]]) -> object:
        found.extend(value for key, value in pairs if key.lower() == _KEY and isinstance(value, list))
        return object()

    json.loads(text, object_pairs_hook=look)
    return any(found)


def _in_yaml(text: str) -> bool:
    """Look at the parser's events, because our own documents are split and merged as kubectl does it, not sops."""
    depth, after_key, in_its_list = 0, False, False
    for event in yaml.parse(text, CSafeLoader):
        if in_its_list and not isinstance(event, yaml.SequenceEndEvent):
            return True
        if after_key and isinstance(event, yaml.AliasEvent):
            return True
        in_its_list = after_key and isinstance(event, yaml.SequenceStartEvent)
        after_key = False
        if isinstance(event, yaml.ScalarEvent):
            after_key = str(scalars.tagged(event.tag or "", event.value)).lower() == _KEY
            if after_key and event.anchor:
                return True  # An alias can make it a key anywhere.
        elif isinstance(event, yaml.CollectionStartEvent):
            depth += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            depth -= 1
        if depth > limits.DEPTH:
            return True
    return False


@lru_cache(maxsize=4)
def _has_allowlist(program: tuple[str, int, int]) -> bool:
    """Ask sops for its version, once for each installed program."""
    path = program[0]
    with programs.scratch({}, path) as folder:
        try:
            answer = programs.run("sops", ["--disable-version-check", "--version"], folder, path)
        except programs.ProgramFailed:
            return False  # The flag that keeps it offline is itself unknown before 3.8.
    found = re.match(rb"sops v?([0-9]+)\.([0-9]+)", answer)
    return found is not None and (int(found[1]), int(found[2])) >= _FIRST_WITH_ALLOWLIST
