"""Renders a chart with `helm template`. No release is stored: the objects are ours, like any others."""

import posixpath
import re
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from msgspec.structs import replace

from reconciler.model.app import App, Capabilities, Chart, Rendered
from reconciler.model.outcome import Problem
from reconciler.source.config.apps import FILE
from reconciler.source.errors import file_error
from reconciler.source.git.command import decode
from reconciler.source.inputs import Inputs
from reconciler.source.parse.parsed import Parsed, combine
from reconciler.source.render import chart_download, chart_output, charts, programs, random_values
from reconciler.source.render.common import Files, read_all, with_plaintext, yaml_input
from reconciler.source.render.edition import edition_of
from reconciler.source.render.plain import CHART

_FOLDER, _ARCHIVE = chart_output.FOLDER, "chart.tgz"
_SENSITIVE = re.compile(r"pass|secret|token|key|credential|auth|dsn", re.IGNORECASE)


def template(inputs: Inputs, folder: str, app: App, capabilities: Capabilities | None) -> Rendered:
    snapshot, settings = inputs.snapshot, app.helm or Chart()
    if settings.repository:
        file, chart = FILE, charts.Assembled({_ARCHIVE: chart_download.pull(settings, FILE)})
    else:
        file, chart = snapshot.shown(posixpath.join(folder, CHART)), charts.assemble(inputs, folder, _FOLDER)
    arguments = ["template", settings.release or app.name, _ARCHIVE if settings.repository else f"./{_FOLDER}"]
    arguments += ["--include-crds", f"--namespace={app.namespace or 'default'}"]
    if capabilities:
        arguments += [f"--kube-version={capabilities.version}"]
        arguments += [f"--api-versions={version}" for version in capabilities.api_versions]
    reads = charts.outside_reads(chart.files, file)
    if reads.schemas:
        arguments.append("--skip-schema-validation")
    values = {path: origin for path, origin in chart.origins.items() if path == f"{_FOLDER}/values.yaml"}
    for index, name in enumerate(settings.values):
        if not (path := inputs.file(folder, name)):
            raise file_error(
                f"the values file {name} of app {app.name} does not exist. Give it from the app's path.", FILE
            )
        copy = f"values-{index}.yaml"
        values[copy] = snapshot.shown(path)
        chart.files[copy] = yaml_input(read_all(snapshot, [path])[path], values[copy]).data
        arguments.append(f"--values={copy}")
    run = _Run(arguments, chart, file, values, reads.clock)
    rendered = combine([with_plaintext(inputs, chart.files, values, run)])
    return replace(
        rendered, edition=edition_of(chart.files, settings.release or app.name, app.namespace, rendered.digest)
    )


class _Run:
    def __init__(
        self, arguments: list[str], chart: charts.Assembled, file: str, values: dict[str, str], reads_clock: bool
    ) -> None:
        self._arguments, self._chart, self._file = arguments, chart, file
        self._values, self._reads_clock = values, reads_clock

    def __call__(self, files: Files, secret: bool) -> Parsed:
        """Render twice, to learn which values are random or come from the clock."""
        with programs.scratch(files, self._file, secret) as folder, ThreadPoolExecutor(1) as pool:

            def output() -> str:
                try:
                    return decode(programs.run("helm", self._arguments, folder, self._file))
                except programs.ProgramFailed as error:
                    raise self._explained(error.problems[0].message) from None

            alongside = None if self._reads_clock else pool.submit(output)
            first = output()
            if not alongside:
                time.sleep(1 - time.time() % 1)
            second = alongside.result() if alongside else output()
        found = chart_output.read(first, self._chart, self._file)
        return (
            found
            if first == second or found.errors
            else random_values.with_random_paths(found, chart_output.read(second, self._chart, self._file))
        )

    def _explained(self, complaint: str) -> programs.ProgramFailed:
        files = (yaml_input(self._chart.files[path], file).first for path, file in self._values.items())
        message = programs.explained("helm", complaint, (text for file in files for text in _secrets(file, False)))
        named = re.search(r"([\w.-]+/(?:[\w./-]+/)?templates/[\w./-]+)(?::([0-9]+))?", message)
        file, line = (
            (chart_output.origin(named[1], self._chart, self._file)[0], int(named[2] or 0))
            if named
            else (self._file, 0)
        )
        return programs.ProgramFailed(Problem(message, None, file, line))


def _secrets(value: Any, sensitive: bool) -> Iterator[str]:
    """Yield the values whose keys suggest a secret, since a schema's or template's complaint may quote them."""
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _secrets(item, sensitive or bool(_SENSITIVE.search(key)))
    elif isinstance(value, list):
        for item in value:
            yield from _secrets(item, sensitive)
    elif sensitive and isinstance(value, str):
        yield value
