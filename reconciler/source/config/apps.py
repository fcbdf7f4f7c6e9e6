"""Which apps a repository holds, from `reconciler.yaml` or the command line."""

import logging
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from itertools import islice

import msgspec
from msgspec.structs import replace

from reconciler.model import record
from reconciler.model.app import RENDER_KEYS, App, Chart, Include, Settings, SourceName
from reconciler.model.errors import UsageError
from reconciler.model.objects import Key, digest
from reconciler.model.units import seconds, seconds_or_zero
from reconciler.source import limits
from reconciler.source.config import each, includes, load, teams
from reconciler.source.config.load import Fault, Place, attempt, suggestion
from reconciler.source.errors import file_error
from reconciler.source.snapshot import Snapshot

log = logging.getLogger(__name__)

FILE = "reconciler.yaml"
APP_NAME = r"^[a-z0-9]([a-z0-9-]{0,51}[a-z0-9])?$"
NAMESPACE = r"^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$"
EXACT_VERSION = r"^v?[0-9]+\.[0-9]+\.[0-9]+([-+][0-9A-Za-z.+-]+)?$"
CHART_REPOSITORY = r"^(https?|oci)://[^@\s]+$"
VARIABLE = r"^[A-Za-z_][A-Za-z0-9_]*$"
CHART_NAME = r"^[A-Za-z0-9][A-Za-z0-9._-]*$"


class Configuration(Settings, frozen=True):
    """The contents of `reconciler.yaml`."""

    apps: tuple[App, ...] = ()
    include: tuple[Include, ...] = ()


class Apps(msgspec.Struct, frozen=True, dict=True):
    selected: tuple[App, ...]
    """In dependency order, as `all` is."""
    all: tuple[App, ...]
    configured: bool
    fleets: tuple[App, ...] = ()
    """The entries that have `each`."""
    members: Mapping[str, str] = {}
    """For each app of an entry with several contexts, the label of its folder."""
    places: Mapping[str, str] = {}
    """For each included app, the file and line of the object that defines it."""

    def fleet_of(self, name: str) -> str:
        """Return the label that the app shares with its folder's apps on other clusters, or nothing."""
        return self.members.get(name, "")

    def is_defined(self, key: Key) -> bool:
        """Return whether this object of Flux's or Argo CD's defines one of the apps."""
        return any(app.included and app.included.origin == str(key) for app in self.all)

    @cached_property
    def by_name(self) -> Mapping[str, App]:
        return {app.name: app for app in self.all}

    @cached_property
    def by_source(self) -> Mapping[SourceName, Sequence[App]]:
        found = defaultdict(list)
        for app in self.all:
            found[app.source].append(app)
        return dict(found)

    @cached_property
    def _positions(self) -> Mapping[str, int]:
        return {app.name: position for position, app in enumerate(self.selected)}

    def needed_by(self, app: App) -> list[App]:
        """Return the selected apps that `app` depends on, directly or through any other."""
        names, unvisited = set[str](), list(app.depends_on)
        while unvisited:
            if (name := unvisited.pop()) not in names and name in self.by_name:
                names.add(name)
                unvisited += self.by_name[name].depends_on
        positions = sorted(self._positions[name] for name in names if name in self._positions)
        return [self.selected[position] for position in positions]

    def of_source(self, source: SourceName) -> "Apps":
        """Return those that have their files there, and no others."""
        selected = tuple(app for app in self.by_source.get(source, ()) if app.name in self._positions)
        return Apps(selected, tuple(self.by_source.get(source, ())), self.configured, members=self.members)


def read_apps(
    snapshot: Snapshot,
    names: Sequence[str] = (),
    path: str | None = None,
    namespace: str | None = None,
    context: str | None = None,
) -> Apps:
    """Return the repository's apps, with those in `names` selected, or all of them.

    `namespace` and `context` fill in what the file leaves out, and never override it.
    """
    _check_flags(names, namespace)
    if not (file := configuration_file(snapshot)):
        only = (App(_only_name(names), posixpath.normpath(path or "."), namespace or "", context or ""),)
        return Apps(only, only, configured=False)
    configuration = load.load_from(snapshot, file, Configuration, _faults)
    fleets = tuple(entry for entry in configuration.apps if entry.each)
    found = includes.found_in(snapshot, configuration.include) if configuration.include else []
    listed = configuration.apps
    if fleets or configuration.include:
        listed = _expanded(snapshot, file, listed, [one.app for one in found])
    apps = tuple(_filled_in(app, namespace, context) for app in _in_order(listed))
    places = {one.app.name: f"{one.file}:{one.line}" if one.line else one.file for one in found}
    every = Apps(apps, apps, True, fleets, each.members_of(snapshot, fleets), places)
    if not names:
        if path:
            raise UsageError(f"{FILE} gives each app's path. Drop --path, and choose an app with --app NAME.")
        return every
    given = {"path": path and posixpath.normpath(path), "namespace": namespace, "context": context}
    return replace(every, selected=_selected(apps, names, given))


def _expanded(snapshot: Snapshot, file: str, entries: tuple[App, ...], included: list[App]) -> tuple[App, ...]:
    """Return the apps that the entries stand for in this snapshot. A fault in one is reported at its entry's line."""
    placed: list[tuple[Place, App]] = [(("include",), app) for app in included]
    for index, entry in enumerate(entries):
        folders = each.folders_of(snapshot, entry.each) if entry.each else []
        apps = each.apps_of(entry, folders) if entry.each else [entry]
        placed += ((("apps", index), app) for app in islice(apps, max(limits.APPS + 1 - len(placed), 0)))
        if entry.each and not folders:
            log.warning("%s: no folder matches %s, so that entry has no apps", FILE, entry.each.folders)
    if faults := list(dict(_faults_among(placed)).items()):
        load.refuse(snapshot, file, Configuration, faults)
    return tuple(app for _, app in placed)


def _check_flags(names: Sequence[str], namespace: str | None) -> None:
    faults = [fault for name in names for fault in attempt(("--app",), _app_name, name or " ")]
    faults += attempt(("--namespace",), _namespace, namespace or "")
    if faults:
        (flag,), cause = faults[0]
        raise UsageError(f"{flag}: {cause}")


def _only_name(names: Sequence[str]) -> str:
    if not names:
        raise UsageError(f"There is no {FILE}, so name the app with --app NAME. Keep that name from then on.")
    if len(names) > 1:
        raise UsageError(f"There is no {FILE}, so the flags describe one app. Give --app once, or list them there.")
    return names[0]


def _filled_in(app: App, namespace: str | None, context: str | None) -> App:
    return replace(
        app,
        path=posixpath.normpath(app.path),
        namespace=app.namespace or namespace or "",
        context=app.context or context or "",
        included=app.included and includes.with_context(app.included, context or ""),
    )


def _selected(apps: tuple[App, ...], names: Sequence[str], given: dict[str, str | None]) -> tuple[App, ...]:
    """Return the apps of these names, provided that the flags in `given` agree with what the file says of them."""
    by_name = {app.name: app for app in apps}
    for name in names:
        if name not in by_name:
            hint = suggestion(name, list(by_name)) if apps else "Add it there."
            raise UsageError(f"{FILE} has no app {name!r}. {hint}")
        for key, wanted in given.items():
            value = getattr(by_name[name], key)
            if wanted and wanted != value:
                raise UsageError(f"{FILE} gives {name} the {key} {value!r}. Drop --{key}, or edit the file.")
    return tuple(app for app in apps if app.name in names)


def apps_as_deployed(snapshot: Snapshot, app: App, place: record.Place, namespace: str | None) -> Apps:
    """Return an earlier commit's apps, with this one selected. What its file does not say comes from `place`."""
    configured = configuration_file(snapshot) is not None
    listed = read_apps(snapshot).all if configured else ()
    unlisted = App(app.name, posixpath.relpath(place.path, place.folder or "."))
    then = next((other for other in listed if other.name == app.name), unlisted)
    then = replace(then, namespace=then.namespace or place.namespace).placed_as(app)
    others = (
        replace(other, namespace=other.namespace or namespace or "", context=other.context or app.context)
        for other in listed
        if other.name != app.name
    )
    return Apps((then,), (*others, then), configured)


def apps_with_settings(apps: Apps, app: App, settings: App) -> Apps:
    """Return the apps with this one selected, and rendered as an earlier entry had it."""
    rendering = {key: getattr(settings, key) for key in RENDER_KEYS}
    then = replace(app, **rendering).placed_as(app)
    return Apps((then,), (*(other for other in apps.all if other.name != app.name), then), configured=True)


def apps_in(data: bytes) -> tuple[App, ...]:
    """Return the entries of a `reconciler.yaml` with these contents."""
    return load.load(Configuration, FILE, digest(data), lambda: data, _faults).apps


def includes_apps(data: bytes) -> bool:
    """Return whether a `reconciler.yaml` with these contents has apps that only the repository's other files name."""
    return bool(load.load(Configuration, FILE, digest(data), lambda: data, _faults).include)


def contexts_among(entries: Sequence[App], name: str) -> list[str]:
    """Return the contexts that these apps or entries may give to the app of this name, the likeliest first."""
    exact = [entry.context for entry in entries if entry.name == name and not entry.each]
    return exact[:1] or each.contexts_for((entry for entry in entries if entry.each), name)


def configuration_file(snapshot: Snapshot) -> str | None:
    path = posixpath.join(snapshot.base, FILE)
    if path in snapshot.entries:
        return path
    if posixpath.join(snapshot.base, "reconciler.yml") in snapshot.entries:
        raise file_error(f"is not read under this name. Rename it to {FILE}.", "reconciler.yml")
    return None


def _in_order(apps: tuple[App, ...]) -> list[App]:
    """Return the apps, each after those that it depends on. Raises CycleError."""
    by_name = {app.name: app for app in apps}
    sorter = TopologicalSorter[str](dict.fromkeys(by_name, ()))
    for app in apps:
        sorter.add(app.name, *app.depends_on)
    return [by_name[name] for name in sorter.static_order() if name in by_name]


def _faults(configuration: Configuration) -> Iterator[Fault]:
    """Yield the file's faults. With `each` or `include`, the rest show only once their apps are known."""
    placed = [(("apps", index), entry) for index, entry in enumerate(configuration.apps)]
    fleets = [(place, entry, entry.each) for place, entry in placed if entry.each]
    for place, entry, settings in fleets:
        yield from each.faults(entry, settings, place)
    for index, include in enumerate(configuration.include):
        yield from includes.faults(include, ("include", index))
    if not fleets and not configuration.include:
        yield from _faults_among(placed)


def _faults_among(placed: Sequence[tuple[Place, App]]) -> Iterator[Fault]:
    if len(placed) > limits.APPS:
        yield placed[-1][0], f"this is past the limit of {limits.APPS:,} apps. Split the file between daemons."
        return
    sources: set[SourceName] = set()
    for place, app in placed:
        sources.add(app.source)
        if len(sources) > limits.SOURCES:
            yield place, f"this is past the limit of {limits.SOURCES} repositories and refs. Split the file."
            return
    first = {app.name: index for index, (_, app) in reversed(list(enumerate(placed)))}
    for index, (place, app) in enumerate(placed):
        if first[app.name] != index:
            yield (*place, "name"), f"another app is already named {app.name!r}. Rename one of them."
        for at, other in enumerate(app.depends_on):
            if other not in first:
                yield (*place, "depends_on", at), f"there is no app {other!r}. {suggestion(other, sorted(first))}"
        if app.included is None:
            yield from _app_faults(app, place)
    try:
        _in_order(tuple(app for _, app in placed))
    except CycleError as error:
        cycle = error.args[1][::-1]
        place, _ = placed[first[cycle[0]]]
        yield (*place, "depends_on"), f"these apps wait for each other: {' -> '.join(cycle)}. Remove one dependency."


def _app_faults(app: App, place: Place) -> Iterator[Fault]:
    yield from attempt((*place, "name"), _app_name, app.name or " ")
    yield from attempt((*place, "namespace"), _namespace, app.namespace)
    yield from attempt((*place, "schedule"), check_cron, app.schedule)
    yield from attempt((*place, "timezone"), check_time_zone, app.timezone or " ")
    yield from attempt((*place, "timeout"), seconds, app.timeout)
    yield from attempt((*place, "soak"), seconds_or_zero, app.soak)
    if not app.path or app.path.startswith("/") or "\0" in app.path:
        yield (*place, "path"), f"must be a folder relative to {FILE}. Write . for that folder itself."
    for at, window in enumerate(app.windows):
        for key, check in (("start", check_cron), ("duration", seconds), ("timezone", check_time_zone)):
            yield from attempt((*place, "windows", at, key), check, getattr(window, key) or " ")
    if app.create_namespace and not app.namespace:
        yield (*place, "create_namespace"), "needs the app's namespace. Add namespace beside it."
    for name in app.variables or ():
        if not re.fullmatch(VARIABLE, name):
            yield (*place, "variables", name), "a name must be letters, digits and _, and not begin with a digit."
    for at, name in enumerate(app.notify):
        if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]*", name):
            yield (
                (*place, "notify", at),
                "must be a name, such as shop-team. Put its URL in RECONCILER_NOTIFY_SHOP_TEAM.",
            )
    yield from teams.faults(app, place)
    if app.helm:
        yield from (((*place, "helm", key), cause) for key, cause in chart_faults(app.helm))


def chart_faults(chart: Chart) -> Iterator[tuple[str, str]]:
    if chart.release and not re.fullmatch(APP_NAME, chart.release.replace(".", "-")):
        yield "release", "must be at most 53 lower-case letters, digits, dots and dashes."
    if chart.manifests.startswith("/") or "\0" in chart.manifests:
        yield "manifests", "must be a folder relative to the app's path."
    if not chart.repository:
        if chart.manifests and posixpath.normpath(chart.manifests).split("/")[0] in (
            ".",
            "templates",
            "crds",
            "charts",
        ):
            yield "manifests", "is a part of the chart. Give a folder of its own, such as manifests."
        if chart.chart or chart.version:
            yield "repository", "is needed with chart and version. For a chart in this repository, set the app's path."
        return
    if not re.fullmatch(CHART_REPOSITORY, chart.repository):
        yield "repository", "must be an https://, http:// or oci:// URL with no credentials. Log in with helm itself."
    if not re.fullmatch(CHART_NAME, chart.chart):
        yield "chart", "must be the chart's name in the repository, such as ingress-nginx."
    if not re.fullmatch(EXACT_VERSION, chart.version):
        yield "version", "must be one exact version, such as 4.11.2, so that a commit always means the same objects."


def _app_name(text: str) -> None:
    if not re.fullmatch(APP_NAME, text):
        raise ValueError(f"{text!r} is not an app name. Use at most 53 lower-case letters, digits and inner dashes.")


def _namespace(text: str) -> None:
    if not re.fullmatch(NAMESPACE, text):
        raise ValueError(f"{text!r} is not a namespace. Use at most 63 lower-case letters, digits and inner dashes.")


def check_time_zone(text: str) -> None:
    import zoneinfo

    try:
        zoneinfo.ZoneInfo(text)
    except (KeyError, ValueError, OSError):
        hint = suggestion(text, sorted(zoneinfo.available_timezones()))
        hint = hint if hint.endswith("?") else "Write it as in Europe/Paris."
        raise ValueError(f"{text!r} is not a time zone. {hint}") from None


def check_cron(text: str) -> None:
    from datetime import datetime

    from cronsim import CronSim, CronSimError

    with suppress(CronSimError):
        if len(text.split()) == 5 and CronSim(text, datetime.min):
            return
    remedy = "Give minute, hour, day, month and weekday, as in '0 9 * * mon-fri'."
    if "-sun" in text.lower():
        remedy += " At the end of a range, write Sunday as 7."
    raise ValueError(f"{text!r} is not a cron expression. {remedy}")
