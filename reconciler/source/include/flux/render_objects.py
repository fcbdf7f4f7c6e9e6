"""Renders a Kustomization: its build with variables and common metadata, less Flux's own objects."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from reconciler.kube import secret_names
from reconciler.model.app import Rendered
from reconciler.model.objects import Json, Manifest
from reconciler.model.outcome import Problem
from reconciler.source.errors import FileErrors, file_error
from reconciler.source.include.flux import builds, kinds, specs
from reconciler.source.include.flux.late import LateValues
from reconciler.source.include.flux.recipe import Objects
from reconciler.source.inputs import Inputs
from reconciler.source.parse.manifests import from_bodies
from reconciler.source.parse.parsed import Parsed, combine, failed


def render(inputs: Inputs, recipe: Objects) -> Rendered:
    built = builds.whole(inputs, recipe.build)
    if errors := (*built.errors, *_undiscovered(inputs, recipe, built.manifests)):
        return failed(*errors)
    values, stand_ins = LateValues(inputs), LateValues(inputs, blind=True)
    if recipe.variables:
        try:
            values.applies(recipe.variables)
        except ValueError as error:
            raise file_error(str(error), inputs.app.path) from None
    parts = [_finished(one, recipe, values, stand_ins) for one in built.manifests if kinds.is_ordinary(one)]
    found = combine([*parts, Parsed("", skipped=tuple(_skipped(built.manifests, recipe)))])
    return replace(found, warnings=blank_warnings(values, inputs.app.path))


def blank_warnings(values: LateValues, file: str) -> tuple[Problem, ...]:
    cause = "the variable {} is not set, so it is left blank. Flux 2.9 refuses that: set it, or give it a default."
    return tuple(Problem(cause.format(name), file=file) for name in sorted(values.blanked))


def add_metadata(body: Json, metadata: specs.Metadata | None) -> None:
    if metadata is None or not isinstance(own := body.get("metadata"), dict):
        return
    for field, pairs in (("labels", metadata.labels), ("annotations", metadata.annotations)):
        if pairs and isinstance(own.get(field), dict | None):
            own[field] = (own.get(field) or {}) | pairs


def _finished(built: Manifest, recipe: Objects, values: LateValues, stand_ins: LateValues) -> Parsed:
    uses = values.uses
    try:
        found = _made(built, recipe, values)
    except ValueError as error:
        return _failed(built, str(error))
    holds_secrets = values.are_true and values.uses > uses
    if holds_secrets and found.errors:
        return _failed_without_values(built, recipe, stand_ins)
    manifests = [one.as_secret_as(built) for one in found.manifests]
    if holds_secrets:
        clear = set(secret_names.names_in(built.body()))
        manifests = [secret_names.as_decrypted(one, clear) for one in manifests]
    return replace(found, manifests=tuple(manifests))


def _made(built: Manifest, recipe: Objects, values: LateValues) -> Parsed:
    body = values.filled(built.body(), recipe.tokens) if recipe.tokens else built.body()
    body = values.substituted(body, recipe.variables)
    if metadata := recipe.metadata:
        labels, annotations = (
            {values.filled_text(key, recipe.tokens): values.filled_text(text, recipe.tokens) for key, text in pairs}
            for pairs in (metadata.labels.items(), metadata.annotations.items())
        )
        add_metadata(body, specs.Metadata(labels, annotations))
    found = from_bodies([(body, built.file, built.line)])
    # Discovery refuses these, but it does not see a remote base or another repository.
    if values.uses and found.manifests and _is_named_by_secret(built, recipe, values):
        raise ValueError("its name or namespace comes from a Secret or from the cluster. Give it in the clear.")
    return found


def _is_named_by_secret(built: Manifest, recipe: Objects, values: LateValues) -> bool:
    uses = values.uses
    names = values.filled({"name": built.name, "namespace": built.namespace}, recipe.tokens)
    values.substituted(names, recipe.variables)
    return values.uses > uses


def _failed(built: Manifest, cause: str) -> Parsed:
    if built.decrypted and cause.startswith("the variable "):
        cause = "a variable is not set, and its name is withheld because it may be part of a decrypted value."
        cause += " Set it in postBuild, or write $${ to keep the text as it is."
    return Parsed("", errors=(Problem(cause, kinds.key_of(built), built.file, built.line),))


def _failed_without_values(built: Manifest, recipe: Objects, stand_ins: LateValues) -> Parsed:
    """Return the errors that an object has with stand-ins, since those that it has with true values may quote one."""
    try:
        found = _made(built, recipe, stand_ins)
    except ValueError as error:
        return _failed(built, str(error))
    if found.errors:
        return found
    return _failed(built, "a secret variable's value makes it invalid. Check that no text becomes a number or a map.")


def _skipped(manifests: Sequence[Manifest], recipe: Objects) -> Iterator[Problem]:
    for one in manifests:
        key = kinds.key_of(one)
        if kinds.defines_app(one):
            described = kinds.INSTALLATION if one.name in recipe.installers else ""
        else:
            described = kinds.left_out_as(one)
        if described:
            yield Problem(described, key, one.file, one.line)


def _undiscovered(inputs: Inputs, recipe: Objects, manifests: Sequence[Manifest]) -> Iterator[Problem]:
    """Yield an error for each app that the build defines, and that discovery could not see."""
    definitions = [one for one in manifests if kinds.defines_app(one)]
    if not definitions:
        return
    seen, why = set(), "it is in another repository or branch. Include a folder of that one."
    if not inputs.app.has_own_source:
        sealed = builds.sealed(inputs.snapshot, recipe.build)
        seen = set(map(kinds.key_of, sealed.manifests))
        why = "it is in a remote base. Commit a copy."
        if sealed.errors:
            why = f"its folder does not build without keys and downloads: {FileErrors(*sealed.errors)}"
    for one in definitions:
        if kinds.key_of(one) not in seen:
            yield Problem(f"is not read as an app, because {why}", kinds.key_of(one), one.file, one.line)
