"""What `kustomize build` gives, and the file and line that each of its objects came from."""

import posixpath
import re
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from reconciler.model import paths
from reconciler.model.app import Rendered
from reconciler.model.objects import canonical
from reconciler.source.errors import FileErrors, file_error
from reconciler.source.git.command import decode
from reconciler.source.inputs import Inputs
from reconciler.source.parse.manifests import from_bodies, objects_in, parse
from reconciler.source.parse.parsed import Parsed, combine
from reconciler.source.render import kustomize_chart_output, kustomize_charts, programs, remote_bases
from reconciler.source.render.common import Files, output_objects, sensitive_values, with_plaintext
from reconciler.source.render.kustomize_copy import OWN, Copy
from reconciler.source.render.kustomize_inputs import Edit, collect

Identity = tuple[str, ...]
"""An object's kind, namespace and name."""
Read = Callable[[Iterable[tuple[Any, str, int]]], Parsed]
"""Makes manifests of the objects that were built, each given with its file and line."""

_ORIGIN = "config.kubernetes.io/origin"
_WRAPPER = "wrapper"
_BEYOND_METADATA = re.compile(r"^(?!apiVersion:|kind:|metadata:)\w+:.*\n(?:(?: .*|- .*|)\n)*", re.MULTILINE)
"""A top-level field that says nothing of an object's origin, as Kustomize prints one."""


def build(inputs: Inputs, folder: str, edit: Edit | None = None, read: Read = from_bodies) -> Rendered:
    found = collect(inputs, folder, edit)
    own = remote_bases.Tree(inputs.snapshot, folder, found)
    bases = remote_bases.follow(inputs, own)
    file = inputs.snapshot.shown(found.kustomizations[folder])
    kustomize_charts.supply(inputs, own, bases.values(), file)
    copy = Copy(own, bases)
    candidates = {f"{OWN}/{path}": inputs.snapshot.shown(path) for path in found.may_be_encrypted}
    run = _Build(copy, posixpath.join(OWN, folder), file, read)
    return combine([with_plaintext(inputs, copy.files, candidates, run)])


class _Build:
    def __init__(self, copy: Copy, folder: str, file: str, read: Read) -> None:
        self._copy, self._folder, self._file, self._read = copy, folder, file, read
        self._lines: dict[str, dict[Identity, int]] = {}

    def __call__(self, files: Files, secret: bool) -> Parsed:
        # Replacements, vars, selectors and patches can all see the annotation that gives an origin. So the objects
        # come from the user's kustomization as it is, and only their origins from one around it that asks for them.
        wrapper = {"resources": [f"../{self._folder}"], "buildMetadata": ["originAnnotations"]}
        wrapped = files | {f"{_WRAPPER}/kustomization.yaml": canonical(wrapper)}
        with self._laid_out(wrapped, secret) as root, ThreadPoolExecutor(1) as beside:
            asked = beside.submit(self._origins, root)
            bodies = self._objects(root)
        found = self._placed(bodies, asked.result())
        if not self._copy.of_charts:
            return found

        def again(changed: Files) -> list[Any]:
            with self._laid_out(changed, secret) as root:
                return list(self._objects(root))

        second = kustomize_chart_output.second_build(files, self._copy.of_charts, again)
        return kustomize_chart_output.judged(found, self._placed(second, asked.result()), secret)

    @contextmanager
    def _laid_out(self, files: Files, secret: bool) -> Iterator[Path]:
        with programs.scratch(files, self._file, secret) as root:
            for link, target in self._copy.links.items():
                (root / link).parent.mkdir(parents=True, exist_ok=True)
                (root / link).symlink_to(root / target)
            yield root

    def _objects(self, root: Path) -> Iterator[Any]:
        try:
            return self._parsed(self._built(root, self._folder))
        except programs.ProgramFailed as error:
            raise self._explained(error.problems[0].message) from None

    def _placed(self, bodies: Iterable[Any], origins: dict[Identity, str]) -> Parsed:
        return self._read((body, *self._place(_identity(body), origins)) for body in bodies)

    def _built(self, root: Path, folder: str) -> str:
        # Every reference was checked against the repository, which is a wider bound than Kustomize's own.
        arguments = ["build", "--load-restrictor=LoadRestrictionsNone", folder]
        if self._copy.of_charts:
            arguments += kustomize_charts.arguments(self._file)
        with programs.rendering:
            return decode(programs.run("kustomize", arguments, root, self._file, kustomize_charts.environment(root)))

    def _parsed(self, output: str) -> Iterator[Any]:
        return (body for body, _ in output_objects(output, "kustomize", lambda _: self._file))

    def _origins(self, root: Path) -> dict[Identity, str]:
        """Return the path that Kustomize names for each object, or none if asking for them breaks the build."""
        try:
            heads = self._parsed(_BEYOND_METADATA.sub("", self._built(root, _WRAPPER)))
            return {_identity(body): path for body in heads if (path := _origin(body))}
        except FileErrors:
            return {}

    def _explained(self, complaint: str) -> FileErrors:
        resources = (path for path, roles in self._copy.roles.items() if "resource" in roles)
        parsed = (parse(self._copy.files[path], self._copy.shown(path)) for path in resources)
        if ours := [problem for file in parsed for problem in file.errors]:
            return FileErrors(*ours)
        cause = re.sub(r"(?s)with config: `.*`", "", kustomize_charts.without_command(complaint))
        cause = self._copy.in_users_terms(re.sub(r"(?s).*recursed accumulation of path '[^']*': ", "", cause))
        message = programs.explained("kustomize", cause, self._secrets())
        return programs.ProgramFailed(*file_error(message, self._file).problems)

    def _secrets(self) -> Iterator[str]:
        for path, roles in self._copy.roles.items():
            if "secret" in roles:
                yield from (line.partition("=")[2] or line for line in decode(self._copy.files[path]).splitlines())
            if "values" in roles:
                yield from sensitive_values(self._copy.yaml[path].first)
        for file in self._copy.yaml.values():
            for body in (body for document in file.documents for body, _ in objects_in(document)):
                yield from sensitive_values(paths.get(body, "helmCharts"))
                if paths.get(body, "kind") == "Secret":
                    for values in (body.get("data"), body.get("stringData")):
                        yield from map(str, values.values() if isinstance(values, dict) else [values or ""])
                for path_to_literal in paths.expand(body, paths.parse("secretGenerator[*].literals[*]")):
                    literal = str(paths.get(body, path_to_literal))
                    yield literal.partition("=")[2] or literal

    def _place(self, identity: Identity, origins: dict[Identity, str]) -> tuple[str, int]:
        # A patch may have written anything into the annotation, so it counts only if it names one of the inputs.
        with suppress(FileErrors):
            if identity in origins and (path := self._copy.resolve(origins[identity])) in self._copy.files:
                return self._copy.shown(path), self._line(path, identity)
        return self._file, 0

    def _line(self, path: str, identity: Identity) -> int:
        """Return an object's line. Its name may have gained a prefix or suffix, so the longest within it will do."""
        if path not in self._lines:
            documents = self._copy.yaml[path].documents if path in self._copy.yaml else []
            objects = [pair for document in documents for pair in objects_in(document)]
            self._lines[path] = {_identity(body): line for body, line in reversed(objects)}
        lines = self._lines[path]
        if identity in lines:
            return lines[identity]
        kind, _, name = identity
        close = [(len(other[2]), line) for other, line in lines.items() if other[0] == kind and other[2] in name]
        return max(close)[1] if close else 0


def _origin(body: Any) -> str | None:
    """Return the path in an object's origin annotation, from the copy's root."""
    annotation = str(paths.get(body, ("metadata", "annotations", _ORIGIN), ""))
    if named := re.search(r"^(?:path|configuredIn): ['\"]?(.+?)['\"]?$", annotation, re.MULTILINE):
        return posixpath.normpath(posixpath.join(_WRAPPER, named[1]))
    return None


def _identity(body: Any) -> Identity:
    return tuple(str(paths.get(body, path, "")) for path in ("kind", "metadata.namespace", "metadata.name"))
