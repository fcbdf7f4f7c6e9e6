"""Checks that a chart is rendered only with those versions of its dependencies that it allows. Helm is the judge."""

import io
import json
import re
import tarfile
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

from reconciler.source import cache, limits
from reconciler.source.errors import file_error
from reconciler.source.render import programs
from reconciler.source.render.chart_dependencies import Dependency
from reconciler.source.render.common import Files, yaml_input
from reconciler.source.render.plain import CHART

_JUDGE = {
    f"judge/{CHART}": b"{apiVersion: v2, name: judge, version: 1.0.0}",
    "judge/templates/a.yaml": b"answers: [{{ range .Values.pairs }}{{ semverCompare (first .) (last .) }},{{ end }}]",
}


@dataclass(frozen=True)
class Subchart:
    """A chart in another's `charts` folder, by what its own Chart.yaml says."""

    path: str
    name: str
    version: str


def allowed(pairs: Iterable[tuple[str, str]], file: str) -> set[tuple[str, str]]:
    """Return those pairs of a range and a version in which the range allows the version. No range allows any."""
    unique = set(pairs)
    evident = {(wanted, version) for wanted, version in unique if wanted in ("", version)}
    asked = sorted(unique - evident)
    if not asked:
        return evident
    key = ("ranges", programs.version("helm", file), asked)
    if (answers := cache.load(key, list[bool])) is None:
        answers = _ask_helm(asked, file)
        cache.store(key, answers)
    return evident | {pair for pair, answer in zip(asked, answers, strict=True) if answer}


def subcharts(files: Files, origins: Mapping[str, str], folder: str) -> Iterator[Subchart]:
    """Yield the charts that Helm would load from this `charts` folder."""
    place = re.compile(rf"{re.escape(folder)}/[^_./][^/]*(\.tgz|/Chart\.yaml)")
    for path, data in files.items():
        if place.fullmatch(path):
            text = _archived_chart_file(data) if path.endswith(".tgz") else data
            about = yaml_input(text, origins.get(path, path)).first
            yield Subchart(path, str(about.get("name", "")), str(about.get("version", "")))


def check(listed: Sequence[Dependency], present: Sequence[Subchart], origins: Mapping[str, str], file: str) -> None:
    """Refuse subcharts that do not fit the dependencies.

    Helm itself would render one that fits no range, and leave out an alias that none fits, both in silence.
    """
    pairs = [(dependency, chart) for dependency in listed for chart in present if chart.name == dependency.name]
    good = allowed(((dependency.version, chart.version) for dependency, chart in pairs), file)
    fitting = [(dependency, chart) for dependency, chart in pairs if (dependency.version, chart.version) in good]
    served, used = {dependency for dependency, _ in fitting}, {chart for _, chart in fitting}
    for dependency, chart in pairs:
        if dependency not in served or chart not in used:
            raise file_error(
                f"dependency {dependency} must be version {dependency.version}, but "
                f"{origins.get(chart.path, 'the chart that was fetched')} has version {chart.version}. Correct the "
                "version, or run `helm dependency update` and commit all that it changes.",
                file,
            )


def _ask_helm(pairs: list[tuple[str, str]], file: str) -> list[bool]:
    files = _JUDGE | {"judge/values.yaml": json.dumps({"pairs": pairs}).encode()}
    with programs.scratch(files, file) as folder:
        try:
            output = programs.run("helm", ["template", "judge", "./judge"], folder, file)
        except programs.ProgramFailed as error:
            cause = programs.explained("helm", error.problems[0].message.rpartition("semverCompare: ")[2])
            remedy = "Give each dependency a version such as 1.2.3, or a range such as ^1.2."
            raise file_error(f"the versions of its dependencies cannot be compared: {cause}. {remedy}", file) from None
    return list(yaml_input(output, file).first["answers"])


def _archived_chart_file(archive: bytes) -> bytes:
    """Return an archive's Chart.yaml. It is empty if the archive is broken or too large, which rendering reports."""
    with (
        suppress(tarfile.TarError, zlib.error, EOFError, OSError),
        tarfile.open(fileobj=io.BytesIO(archive), mode="r:gz") as opened,
    ):
        for member in opened:
            if member.size > limits.FILE_BYTES or member.offset > limits.APP_BYTES:
                break
            if member.isfile() and member.name.partition("/")[2] == CHART and (stream := opened.extractfile(member)):
                return stream.read()
    return b""
