"""What the user has set up for Helm: the repositories that they added, and the variables that their logins need."""

import os
import re
from functools import lru_cache
from pathlib import Path
from typing import Any

from reconciler.source.errors import file_error
from reconciler.source.render import programs
from reconciler.source.render.common import yaml_input

_HELM = ("HELM_REGISTRY_CONFIG", "HELM_REPOSITORY_CONFIG", "HELM_CONFIG_HOME", "DOCKER_CONFIG")
# Helm reads none of these. It hands them to the docker-credential program that the user has named for a registry.
_CLOUDS = (
    *("AWS_", "GOOGLE_", "CLOUDSDK_", "GCE_METADATA_", "AZURE_", "IDENTITY_", "MSI_"),
    *("ALIBABA_CLOUD_", "DIGITALOCEAN_", "OCI_CLI_", "REQUESTS_CA_BUNDLE"),
)
_KEYRINGS = ("DBUS_SESSION_BUS_ADDRESS", "XDG_RUNTIME_DIR", "XDG_DATA_HOME", "GNUPGHOME", "PASSWORD_STORE_")
_PATHS = ("_FILE", "_DIR", "HOME", "_CONFIG", "_CREDENTIALS", "_PATH", "_BUNDLE")
_SECRET = re.compile("SECRET|TOKEN|PASSWORD$|KEY|HEADER")


def environment() -> dict[str, str]:
    """Return the variables with which Helm, in another folder, logs in as it does for the user."""
    found = programs.inherited(*programs.NETWORK, *_HELM, *_CLOUDS, *_KEYRINGS)
    paths = (name for name, value in found.items() if name.endswith(_PATHS) and os.path.exists(value))
    return found | {name: os.path.abspath(found[name]) for name in paths}


def secrets() -> list[str]:
    """Return the values that must not be shown if a credential helper's complaint quotes them."""
    return [value for name, value in programs.inherited(*_CLOUDS).items() if _SECRET.search(name)]


def added_repositories(file: str) -> list[dict[str, Any]]:
    """Return what `helm repo add` stored for each repository, such as its name, address and credentials."""
    settings = _repositories_file(tuple(programs.inherited("HOME", "XDG_CONFIG_HOME", *_HELM).items()))
    try:
        listed = yaml_input(settings.read_bytes(), str(settings)).first.get("repositories")
    except (FileNotFoundError, NotADirectoryError):
        return []
    except OSError as error:
        raise file_error(f"Helm's list of repositories cannot be read: {error.strerror}. Check it.", file) from None
    return [entry for entry in listed if isinstance(entry, dict)] if isinstance(listed, list) else []


@lru_cache(maxsize=4)
def _repositories_file(variables: tuple[tuple[str, str], ...]) -> Path:
    with programs.scratch({}, "helm") as folder:
        no_plugins = dict(variables) | {"HELM_PLUGINS": str(folder)}
        return Path(
            programs.run("helm", ["env", "HELM_REPOSITORY_CONFIG"], folder, "helm", no_plugins).decode().strip()
        )
