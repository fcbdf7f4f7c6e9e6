"""Assembles a Helm chart with its dependencies, from the repository or from a chart repository."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from reconciler.model.app import Chart
from reconciler.source.config.apps import chart_faults
from reconciler.source.errors import file_error
from reconciler.source.inputs import Inputs
from reconciler.source.parse.manifests import text_of
from reconciler.source.render.chart_download import pull
from reconciler.source.render.common import Files, read_all, yaml_input
from reconciler.source.render.plain import CHART
from reconciler.source.snapshot import Snapshot

_DEEPEST = 10


@dataclass
class Assembled:
    files: Files = field(default_factory=dict)
    origins: dict[str, str] = field(default_factory=dict)
    """The repository's name for each of the files that came from it."""


def assemble(inputs: Inputs, folder: str, into: str, depth: int = 0) -> Assembled:
    snapshot = inputs.snapshot
    chart_file = snapshot.shown(posixpath.join(folder, CHART))
    if not inputs.file(folder, CHART):
        raise file_error("does not exist. Point the app's path at the chart, or give helm a repository.", chart_file)
    if depth > _DEEPEST:
        raise file_error("its dependencies form a loop. Remove one of them.", chart_file)
    sources = dict(_walk(inputs, folder, ()))
    chart = _own_files(snapshot, sources, into)
    # A lock has no aliases: it lists a chart once for each use, in the same order.
    locked = defaultdict(list)
    for entry in _dependencies(chart, into, "Chart.lock", "requirements.lock"):
        locked[entry.get("name")].append(entry)
    for dependency in _dependencies(chart, into, CHART, "requirements.yaml"):
        name, repository = dependency.get("name", ""), dependency.get("repository", "")
        its_lock = locked[name].pop(0) if locked[name] else {}
        vendored = re.compile(rf"charts/{re.escape(name)}(/|-v?[0-9][^/]*\.tgz$)")
        if not repository or any(map(vendored.match, sources)):
            continue
        if repository.startswith("file://"):
            its_folder = inputs.find(folder, repository.removeprefix("file://"))
            inner = assemble(inputs, its_folder, f"{into}/charts/{name}", depth + 1)
            chart.files |= inner.files
            chart.origins |= inner.origins
        else:
            wanted = Chart(repository, name, _version(dependency, its_lock))
            for key, cause in chart_faults(wanted):
                remedy = "Run `helm dependency update` and commit Chart.lock, or commit the charts folder."
                raise file_error(f"the {key} of dependency {name} {cause} {remedy}", chart_file)
            chart.files[f"{into}/charts/{name}-{wanted.version}.tgz"] = pull(wanted, chart_file)
    return chart


def _own_files(snapshot: Snapshot, sources: dict[str, str], into: str) -> Assembled:
    """Read a chart's files, checking those that Helm reads as text and converting them to UTF-8."""
    contents = read_all(snapshot, set(sources.values()))
    chart = Assembled()
    for name, path in sources.items():
        data, file = contents[path], snapshot.shown(path)
        if name in (CHART, "values.yaml"):
            data = yaml_input(data, file).data
        elif name.startswith(("templates/", "crds/")):
            data = text_of(data, file).encode()
        chart.files[f"{into}/{name}"], chart.origins[f"{into}/{name}"] = data, file
    return chart


def _walk(inputs: Inputs, folder: str, above: tuple[str, ...]) -> Iterator[tuple[str, str]]:
    """Yield each file's name within the folder, and where its contents are. Links are followed, as Helm does."""
    if folder in above or len(above) > _DEEPEST:
        raise file_error("its symbolic links form a loop. Remove one.", inputs.snapshot.shown(folder))
    for path in inputs.under(folder):
        name, target = path[len(folder) :].lstrip("/"), inputs.find(path)
        if target in inputs.snapshot.entries:
            yield name, target
        else:
            yield from ((f"{name}/{inner}", file) for inner, file in _walk(inputs, target, (*above, folder)))


def _dependencies(chart: Assembled, into: str, *names: str) -> Iterator[dict[str, str]]:
    for path in (f"{into}/{name}" for name in names):
        listed = yaml_input(chart.files[path], chart.origins[path]).first if path in chart.files else {}
        for entry in listed["dependencies"] if isinstance(listed.get("dependencies"), list) else ():
            if isinstance(entry, dict):
                yield {key: str(value or "") for key, value in entry.items()}


def _version(dependency: dict[str, str], locked: dict[str, str]) -> str:
    """Return the version to fetch. An exact one in Chart.yaml wins over a lock file that may be older."""
    asked = dependency.get("version", "")
    is_exact = not any(key == "version" for key, _ in chart_faults(Chart(dependency["repository"], version=asked)))
    return asked if is_exact else locked.get("version", "")
