"""Renders a HelmRelease."""

from functools import partial

import msgspec
from msgspec.structs import replace

from reconciler.model.app import Capabilities, Chart, Rendered, Scene
from reconciler.model.included import Included
from reconciler.model.objects import canonical, digest
from reconciler.model.outcome import Problem
from reconciler.source.errors import FileErrors, file_error
from reconciler.source.include.flux import artifact, kinds, post_render, values_files
from reconciler.source.include.flux.late import LateValues
from reconciler.source.include.flux.recipe import ChartSource, Release, ValuesSource
from reconciler.source.include.flux.render_objects import blank_warnings
from reconciler.source.include.flux.values import merged_values
from reconciler.source.inputs import Inputs
from reconciler.source.parse.parsed import Parsed, failed
from reconciler.source.render import chart_download, chart_output, programs, tools
from reconciler.source.render.chart_job import ChartJob, Values
from reconciler.source.render.common import marked


def render(
    inputs: Inputs, release: Release, included: Included, capabilities: Capabilities | None, scene: Scene | None
) -> Rendered:
    file, late = inputs.app.path, LateValues(inputs)
    unseen: list[ValuesSource] = []
    try:
        true = _settled(release, included, late, unseen)
        is_secret = late.are_true and late.uses > 0
        public = _settled(release, included, LateValues(inputs, blind=True), []) if is_secret else true
    except ValueError as error:
        raise file_error(str(error), file) from None
    its = artifact.inputs_of(inputs, release.chart.files, inputs.app) if release.chart.files else inputs
    kustomize = programs.version("kustomize", file) if release.post_renderers else None
    settings = (inputs.app.namespace, file, kustomize, is_secret, digest(canonical(true)))
    found = tools.helm(its, inputs.app.name, settings, partial(_job, true, public), capabilities, scene)
    inputs.secret |= its.secret
    cause = "is made by a chart, so it is not read as an app and nothing would deploy it. Commit it to a Kustomization."
    if defined := [one for one in found.manifests if kinds.defines_app(one)]:
        return failed(*(Problem(cause, kinds.key_of(one), one.file, one.line) for one in defined))
    cause = "the values in {} of {} are secret, so the chart is rendered here without them."
    warnings = (Problem(cause.format(one.key, one.given.key), file=file) for one in unseen)
    return replace(found, warnings=(*found.warnings, *warnings, *blank_warnings(late, file)))


def _settled(release: Release, included: Included, late: LateValues, unseen: list[ValuesSource]) -> Release:
    """Return the release with one version, all its values inline, and no token."""
    chart = release.chart
    for wanted in included.ranges:
        chart = replace(chart, version=included.pins[str(wanted)])
    values = merged_values(release, late, unseen)
    rest = msgspec.to_builtins(replace(release, chart=chart, values={}, values_from=(), tokens={}))
    try:
        return replace(msgspec.convert(late.filled(rest, release.tokens), Release), values=values)
    except msgspec.ValidationError:
        raise ValueError("a variable in commonMetadata does not give a text. Put quotes inside its value.") from None


def _job(true: Release, public: Release, inputs: Inputs) -> ChartJob:
    """`public` has stand-ins where `true` has secrets."""
    source, file = true.chart, inputs.app.path
    inputs.secret |= true is not public
    hidden = None if true is public else canonical(true.values)
    folder = inputs.snapshot.path_of(source.name) if isinstance(inputs.snapshot, artifact.Artifact) else ""
    job = ChartJob(
        Chart(source.repository, source.name, source.version, true.name),
        folder,
        inputs.app.namespace,
        [Values(file, canonical(public.values), hidden)],
        arguments=() if true.checks_schema else ("--skip-schema-validation=true",),
        with_crds=true.with_crds,
        finish=partial(_finished, true, public, file) if post_render.is_needed(true) else None,
        file=file,
        digest=source.digest,
        stamped=source.stamped,
        plain_http=source.plain_http,
    )
    return job._replace(files=_with_values_files(inputs, source, job)) if source.values_files else job


def _finished(true: Release, public: Release, file: str, found: Parsed, secret: bool) -> Parsed:
    with_stand_ins = post_render.finished(found, public, file, secret)
    if not secret or (true.post_renderers, true.metadata) == (public.post_renderers, public.metadata):
        return with_stand_ins
    try:
        result = post_render.finished(found, true, file, secret)
    except FileErrors:
        cause = "a post-renderer fails with a secret variable's value, so the message is withheld. Check that value."
        raise file_error(cause, file) from None
    return replace(result, manifests=marked(result.manifests, with_stand_ins.manifests, {}))


def _with_values_files(inputs: Inputs, source: ChartSource, job: ChartJob) -> dict[str, bytes]:
    """Return the files that take the place of the chart's own."""
    snapshot = inputs.snapshot
    if not isinstance(snapshot, artifact.Artifact):
        archive = chart_download.pull(
            job.chart, job.file, digest=job.digest, plain_http=job.plain_http, stamped=job.stamped
        )
        return {"chart.tgz": values_files.repacked(archive, source, job.file)}

    def read(name: str) -> bytes | None:
        path = inputs.file(snapshot.path_of(name))
        return next(snapshot.read([path])) if path else None

    return {f"{chart_output.FOLDER}/values.yaml": values_files.default_values(source, read, job.file)}
