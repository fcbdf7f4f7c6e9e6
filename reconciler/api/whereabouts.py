"""Which cluster an app is on, for commands that are given only its name."""

import logging
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from reconciler.model.app import App
from reconciler.model.errors import SourceError, UsageError
from reconciler.source.config.apps import (
    APP_NAME,
    FILE,
    apps_in,
    configuration_file,
    contexts_among,
    includes_apps,
    read_apps,
)
from reconciler.source.errors import FileErrors
from reconciler.source.git.repository import Repository
from reconciler.source.git.url import is_url
from reconciler.source.source import Source

log = logging.getLogger(__name__)

_EARLIER_VERSIONS = 20


def context_of(app: str, repo: str | None, context: str | None) -> str | None:
    """Return the app's kube context: the one given, or the one in the `reconciler.yaml` of REPO or of this folder."""
    if not re.fullmatch(APP_NAME, app):
        raise UsageError(f"{app!r} is not an app's name, which has only lower-case letters, digits and dashes.")
    if repo is None and context:
        return context
    if repo and (is_url(repo) or Path(repo, "HEAD").is_file()):
        return context_in(Repository(repo), None, app, context)
    return _agreed(_listed(repo), app, context)


def listed_apps(repo: str | None, context: str | None) -> list[App]:
    """Return the apps in the `reconciler.yaml` of REPO or of this folder, on the given context if there is one."""
    location = repo or next((str(folder) for folder in listing_folders(None)), None)
    if location is None:
        return []
    try:
        source = Repository(location)
        snapshot = source.working_tree()
        apps = read_apps(snapshot).all if configuration_file(snapshot) else ()
    except SourceError as error:
        if repo and not isinstance(error, FileErrors):
            raise
        log.warning("%s cannot be read, so only one cluster's apps are listed: %s", FILE, error)
        return []
    # In a folder that happens to be the current one, an app with no context may be meant for any cluster.
    return [app for app in apps if context in (None, app.context) or (repo and not app.context)]


def context_in(source: Source, ref: str | None, app: str, context: str | None) -> str | None:
    """Return the app's kube context: the one given, or the one in the source's newest readable `reconciler.yaml`."""
    try:
        snapshot = source.snapshot(ref)
    except SourceError:
        return context
    try:
        apps = read_apps(snapshot) if configuration_file(snapshot) else None
        listed = (*apps.all, *apps.fleets) if apps else ()
    except FileErrors:
        listed = _earlier_version(source, snapshot.revision) or ()
    return _agreed(listed, app, context)


def _agreed(apps: Iterable[App], name: str, context: str | None) -> str | None:
    possible = contexts_among(list(apps), name)
    listed = context if context in possible else next(iter(possible), "")
    if listed and context and context != listed:
        raise UsageError(f"{FILE} gives {name} the context {listed!r}. Drop --context, or edit the file.")
    return listed or context


def _listed(repo: str | None) -> Iterator[App]:
    for folder in listing_folders(repo):
        yield from _last_readable(folder)


def listing_folders(repo: str | None) -> Iterator[Path]:
    """Yield the folders that have a `reconciler.yaml`, from this one up to its repository's root."""
    start = Path(repo or ".").resolve()
    if not start.is_dir():
        raise SourceError(f"{repo} is not a folder or a git URL. Give the repository's folder or its URL.")
    for folder in (start, *start.parents):
        if (folder / FILE).is_file():
            yield folder
        if (folder / ".git").exists():
            return


def _last_readable(folder: Path) -> tuple[App, ...]:
    """Return the file's apps. One that is broken was never deployed, so the version before it tells the truth."""
    try:
        data = (folder / FILE).read_bytes()
        return read_apps(Repository(str(folder)).working_tree()).all if includes_apps(data) else apps_in(data)
    except OSError as error:
        cause = f"{FILE}: {error.strerror}."
    except FileErrors as error:
        cause = str(error)
    with suppress(SourceError):
        if (apps := _earlier_version(Repository(str(folder)), "HEAD")) is not None:
            return apps
    raise SourceError(
        f"{cause}\nSo the app's cluster is unknown. Correct the file, or name the cluster with --context."
    )


def _earlier_version(source: Source, until: str) -> tuple[App, ...] | None:
    path = str(Path(source.folder, FILE))
    for data in source.history.versions(path, until, _EARLIER_VERSIONS) if source.history else ():
        with suppress(FileErrors):
            return apps_in(data)
    return None
