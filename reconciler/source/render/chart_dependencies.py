"""Reads what a chart depends on, and decides where each dependency comes from. Nothing is fetched."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from reconciler.source import cache
from reconciler.source.config.apps import CHART_REPOSITORY, EXACT_VERSION
from reconciler.source.errors import FileErrors, file_error
from reconciler.source.inputs import Inputs
from reconciler.source.render import helm_settings
from reconciler.source.render.common import yaml_input
from reconciler.source.render.plain import CHART

LOCAL = "file://"
_BY_NAME = re.compile(r"(?:@|alias:)(.*)", re.DOTALL)
_parsed = cache.Recent[dict[str, Any]](4096)

Read = Callable[[str], dict[str, Any]]
"""Returns the mapping in one of the chart's files, which is empty if there is no such file."""


@dataclass(frozen=True)
class Dependency:
    """An entry of a chart's list of dependencies, or of its lock."""

    name: str
    version: str
    repository: str
    alias: str

    def __str__(self) -> str:
        return f"{self.name} (as {self.alias})" if self.alias else self.name


@dataclass(frozen=True)
class Needed:
    """A dependency that the chart's `charts` folder does not hold."""

    dependency: Dependency
    repository: str
    """A URL, or a file:// path."""
    version: str
    """The version to fetch."""


def declared(read: Read) -> list[Dependency]:
    return _entries(read(list_name(read)))


def list_name(read: Read) -> str:
    """Return the name of the file whose dependencies Helm uses."""
    return "requirements.yaml" if "dependencies" in read("requirements.yaml") else CHART


def lock_name(read: Read) -> str:
    """Return the name of the lock that `helm dependency update` writes, unless there is only the other."""
    written, other = "Chart.lock", "requirements.lock"
    if read(CHART).get("apiVersion", "v1") == "v1":
        written, other = other, written
    return other if not read(written) and read(other) else written


def reader(inputs: Inputs, folder: str) -> Read:
    return partial(_read, inputs, folder)


def needed(inputs: Inputs, folder: str, file: str) -> list[Needed]:
    """Return where to get each dependency that is not committed.

    Rendering and the check of a pull request's hosts both ask this, so that they cannot disagree.
    """
    read = reader(inputs, folder)
    listed = declared(read)
    found = []
    for index, dependency in enumerate(listed):
        if not dependency.repository or _is_committed(inputs, folder, dependency.name):
            continue
        is_exact = re.fullmatch(EXACT_VERSION, dependency.version)
        if dependency.repository.startswith(LOCAL) or (is_exact and not _BY_NAME.match(dependency.repository)):
            # A lock, however old, has no say in these.
            found.append(Needed(dependency, dependency.repository, dependency.version))
            continue
        locked = _locked(read, listed, index, file)
        if not locked and not is_exact:
            raise lock_error(read, f"has no version for dependency {dependency}, which needs an exact one", file)
        version = locked.version if locked and not is_exact else dependency.version
        found.append(Needed(dependency, _url(read, dependency, locked, file), version))
    return found


def lock_error(read: Read, fault: str, file: str) -> FileErrors:
    lock = lock_name(read)
    return file_error(f"{lock} {fault}. Run `helm dependency update` and commit {lock}.", file)


def _read(inputs: Inputs, folder: str, name: str) -> dict[str, Any]:
    snapshot = inputs.snapshot
    if not (file := inputs.file(folder, name)):
        return {}
    identity = snapshot.identity(file)
    if (known := _parsed.get(identity)) is not None:
        return known
    return _parsed.put(identity, yaml_input(next(snapshot.read([file])), snapshot.shown(file)).first)


def _is_committed(inputs: Inputs, folder: str, name: str) -> bool:
    charts = inputs.find(folder, "charts")
    archive = re.compile(rf"{re.escape(name)}-v?[0-9][^/]*\.tgz")
    archives = [path for path in inputs.under(charts) if archive.fullmatch(path.removeprefix(f"{charts}/"))]
    return any(map(inputs.file, [f"{folder or '.'}/charts/{name}/{CHART}", *archives]))


def _entries(mapping: dict[str, Any]) -> list[Dependency]:
    listed = mapping.get("dependencies")
    entries = [entry for entry in listed if isinstance(entry, dict)] if isinstance(listed, list) else []
    keys = ("name", "version", "repository", "alias")
    return [Dependency(*(str(entry.get(key) or "") for key in keys)) for entry in entries]


def _locked(read: Read, listed: list[Dependency], index: int, file: str) -> Dependency | None:
    """Return the lock's entry for one dependency. A lock has no aliases: it lists each use of a chart in order."""
    name = listed[index].name
    uses = [place for place, dependency in enumerate(listed) if dependency.name == name]
    entries = [entry for entry in _entries(read(lock_name(read))) if entry.name == name]
    if not entries:
        return None
    if len(entries) != len(uses):
        raise lock_error(read, f"is out of date: a use of dependency {name} has been added or removed", file)
    return entries[uses.index(index)]


def _url(read: Read, dependency: Dependency, locked: Dependency | None, file: str) -> str:
    """Return the address of the dependency's repository. No message shows one from the user's own settings."""
    url = dependency.repository
    if by_name := _BY_NAME.match(url):
        added = {str(one.get("name")): str(one.get("url")) for one in helm_settings.added_repositories(file)}
        url = added.get(by_name[1]) or (locked.repository if locked else "")
        if not re.fullmatch(CHART_REPOSITORY, url):
            raise file_error(
                f"the repository of dependency {dependency} is {dependency.repository}, and neither {lock_name(read)} "
                "nor `helm repo list` gives that an https://, http:// or oci:// URL with no credentials. Write the URL "
                "in its place, or add it with `helm repo add`.",
                file,
            )
    if locked and locked.repository.rstrip("/") not in (url.rstrip("/"), dependency.repository):
        raise lock_error(read, f"is out of date: it has dependency {dependency} from another repository", file)
    return url
