"""Renders a chart with `helm template`. Helm stores no release: the objects are ours, like any others."""

import posixpath
import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from pathlib import Path

from msgspec.structs import replace

from reconciler.kube import helm_marks
from reconciler.kube.definitions import defined_by
from reconciler.model.app import ApiResource, Capabilities, Look, Question, Rendered, Scene
from reconciler.model.objects import Json, canonical, digest
from reconciler.model.outcome import Problem
from reconciler.source import limits
from reconciler.source.errors import FileErrors
from reconciler.source.git.command import decode
from reconciler.source.inputs import Inputs
from reconciler.source.parse.parsed import Parsed, combine, failed, too_many
from reconciler.source.render import (
    chart_download,
    chart_output,
    chart_server,
    chart_text,
    charts,
    programs,
)
from reconciler.source.render.chart_job import ChartJob, Finish
from reconciler.source.render.common import Files, sensitive_values, with_plaintext, yaml_input
from reconciler.source.render.edition import edition_of
from reconciler.source.render.plain import CHART
from reconciler.source.render.random_values import with_generated

_FOLDER, _ARCHIVE = chart_output.FOLDER, "chart.tgz"


def template(inputs: Inputs, job: ChartJob, capabilities: Capabilities | None, scene: Scene) -> Rendered:
    """Return the chart's objects. Without `capabilities` there is no cluster, and Helm assumes its defaults."""
    if job.chart.repository:
        file = job.file
        archive = chart_download.pull(
            job.chart, file, digest=job.digest, plain_http=job.plain_http, stamped=job.stamped
        )
        chart = charts.Assembled({_ARCHIVE: archive})
    else:
        file = inputs.snapshot.shown(posixpath.join(job.folder, CHART))
        chart = charts.assemble(inputs, job.folder, _FOLDER)
    values = {path: origin for path, origin in chart.origins.items() if path == f"{_FOLDER}/values.yaml"}
    arguments = ["template", job.chart.release, _ARCHIVE if job.chart.repository else f"./{_FOLDER}"]
    arguments += [*(["--include-crds"] if job.with_crds else []), f"--namespace={job.namespace or 'default'}"]
    hidden = {}
    for index, given in enumerate(job.values):
        copy = f"values-{index}.yaml"
        values[copy], chart.files[copy] = given.shown, given.data
        arguments.append(f"--values={copy}")
        if given.hidden is not None:
            hidden[copy] = given.hidden
    chart.files |= job.files
    if scene.look:
        scene = scene._replace(look=_as_under_helm(scene.look, inputs.app.name, job))
    run = _Run([*arguments, *job.arguments], chart, file, values, capabilities, scene, job.finish)
    try:
        rendered = combine([with_plaintext(inputs, chart.files, values, run, hidden)])
    except FileErrors as error:
        rendered = failed(*error.problems)
    more = bool(run.asked) or run.reads.occasion
    edition = edition_of(
        f"{job.namespace}/{job.chart.release}", chart.files, run.decrypted, rendered.digest, may_render_more=more
    )
    # A chart that needs what it looks up has errors when it is shown nothing, and must still have a digest.
    whole = digest(canonical([edition.chart, edition.objects]))
    return replace(
        rendered,
        digest="" if rendered.errors and not run.asked else whole,
        edition=edition,
        lookups=tuple(sorted(run.asked)),
        reads_occasion=run.reads.occasion,
    )


def _as_under_helm(look: Look, app: str, job: ChartJob) -> Look:
    def marked(question: Question) -> list[Json]:
        found = look(question)
        for body in found:
            helm_marks.add_to_own(body, app, job.chart.release, job.namespace)
        return found

    return marked


class _Run:
    def __init__(
        self,
        arguments: list[str],
        chart: charts.Assembled,
        file: str,
        values: dict[str, str],
        capabilities: Capabilities | None,
        scene: Scene,
        finish: Finish | None,
    ) -> None:
        self._finish = finish
        self._chart, self._file, self._values = chart, file, values
        self._capabilities, self._scene = capabilities, scene
        self.reads = chart_text.outside_reads(chart.files, file)
        self.asked: set[Question] = set()
        self.decrypted: Files = {}
        self._arguments = list(arguments)
        if self.reads.schemas:
            self._arguments.append("--skip-schema-validation")
        if scene.occasion == "upgrade":
            self._arguments.append("--is-upgrade")

    def __call__(self, files: Files, secret: bool) -> Parsed:
        if secret:
            self.decrypted = files
        if self.reads.revision and self._scene.number > 1:
            files = chart_text.with_revision(files, self._scene.number)
        found = self._twice(files, secret)
        if self._capabilities and (more := _unserved(found, self._capabilities)):
            # Helm installs `crds/` before it renders, so a chart's templates find those kinds served.
            self._capabilities = replace(self._capabilities, resources=(*self._capabilities.resources, *more))
            return self._twice(files, secret)
        return found

    def _twice(self, files: Files, secret: bool) -> Parsed:
        """Render twice, to learn which values are random or come from the clock."""
        later = chart_text.at_a_later_time(files) if self.reads.clock else files
        with ThreadPoolExecutor(1) as pool:
            alongside = pool.submit(self._once, later, secret)
            first = self._once(files, secret)
            try:
                second = chart_text.without_later_time(alongside.result())
            except programs.ProgramFailed:
                # The chart may refuse a date that is past the end of something.
                second = self._once(files, secret)
        found = self._read(first, secret)
        if first == second or found.errors:
            return found
        return with_generated(found, self._read(second, secret), reads_clock=self.reads.clock)

    def _read(self, output: str, secret: bool) -> Parsed:
        found = chart_output.read(output, self._chart, self._file)
        if self._finish is None or found.errors:
            return found
        return self._finish(found, secret or bool(self._scene.look))

    def _once(self, files: Files, secret: bool) -> str:
        # With an output folder, Helm neither checks the objects against the server nor asks whether they exist.
        arguments = [*self._arguments, "--output-dir=output/of", *_about(self._capabilities)]
        answers = chart_server.Answers(self._capabilities, self._scene.look) if self._capabilities else None
        with (
            programs.rendering,
            chart_server.serving(answers) if answers else nullcontext(b"") as kubeconfig,
            programs.scratch(
                files | {"kubeconfig": kubeconfig}, self._file, secret or bool(self._scene.look)
            ) as folder,
        ):
            try:
                programs.run("helm", arguments, folder, self._file)
            except programs.ProgramFailed as error:
                raise self._explained(error.problems[0].message) from None
            finally:
                self._note(answers)
            return _written(folder / "output", self._file)

    def _note(self, answers: chart_server.Answers | None) -> None:
        """Note what the chart looked up. Raises if the cluster did not answer, whatever the chart made of that."""
        if answers:
            self.asked |= answers.asked
            if answers.failure:
                raise answers.failure

    def _explained(self, complaint: str) -> programs.ProgramFailed:
        files = (yaml_input(self._chart.files[path], file).first for path, file in self._values.items())
        message = programs.explained("helm", complaint, (text for file in files for text in sensitive_values(file)))
        named = re.search(r"([\w.-]+/(?:[\w./-]+/)?templates/[\w./-]+)(?::([0-9]+))?", message)
        if not named:
            return programs.ProgramFailed(Problem(message, None, self._file))
        file, _ = chart_output.origin(named[1], self._chart, self._file)
        return programs.ProgramFailed(Problem(message, None, file, int(named[2] or 0)))


def _about(capabilities: Capabilities | None) -> list[str]:
    """Return the arguments that tell Helm of the cluster. Helm 4 asks the server, and Helm 3 takes these lists."""
    if capabilities is None:
        return []
    names = {name for one in capabilities.resources for name in (one.api_version, f"{one.api_version}/{one.kind}")}
    arguments = ["--dry-run=server", "--kubeconfig=kubeconfig", "--burst-limit=10000"]
    return [*arguments, f"--kube-version={capabilities.version}", *(f"--api-versions={name}" for name in names)]


def _written(output: Path, file: str) -> str:
    """Return the files that Helm wrote, a chart's before its subcharts'."""
    files = (path for path in output.rglob("*") if path.is_file())
    written = sorted(files, key=lambda path: (path.relative_to(output).parts.count("charts"), path))
    if sum(path.stat().st_size for path in written) > limits.APP_BYTES:
        raise FileErrors(too_many(file))
    return "".join(decode(path.read_bytes()) for path in written)


def _unserved(found: Parsed, capabilities: Capabilities) -> list[ApiResource]:
    """Return the kinds that a chart's `crds/` define, and the cluster lacks."""
    definitions = defined_by([one for one in found.manifests if one.in_crds])
    served = {(one.api_version, one.kind) for one in capabilities.resources}
    return [
        ApiResource(one.api_version, one.kind, one.plural, one.namespaced)
        for name, one in definitions.items()
        if name not in served
    ]
