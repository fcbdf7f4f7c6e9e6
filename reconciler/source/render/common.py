"""What Kustomize and Helm share: checking their inputs, reading their output, and following plaintext through them."""

import re
import zlib
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import Any

from msgspec.structs import replace

from reconciler.kube import secret_names
from reconciler.kube.secrets import CONTENT_HASH
from reconciler.model.objects import Manifest
from reconciler.model.outcome import Problem
from reconciler.source import limits
from reconciler.source.errors import FileErrors, file_error
from reconciler.source.inputs import Inputs
from reconciler.source.parse.documents import Document, documents
from reconciler.source.parse.manifests import flaws, objects_in, text_of
from reconciler.source.parse.parsed import CIPHERTEXT, Parsed, lfs_pointer, too_many
from reconciler.source.render import masking
from reconciler.source.render.programs import ProgramFailed
from reconciler.source.snapshot import Snapshot

Files = dict[str, bytes]

# Kustomize's suffix on a generated name, and the checksum by which a chart rolls its pods.
_CONTENT_HASHES = re.compile(rb'-[2456789bcdfghkmt]{10}"|"[0-9a-f]{64}"')
_SENSITIVE = re.compile(r"pass|secret|token|key|credential|auth|dsn", re.IGNORECASE)
_CHECKSUM = re.compile(rb'"([0-9a-f]{64})"')


def read_all(snapshot: Snapshot, paths: Collection[str]) -> Files:
    files: Files = {}
    size = 0
    for path, data in zip(paths, snapshot.read(list(paths)), strict=True):
        files[path] = data
        size += len(data)
        if size > limits.APP_BYTES:
            raise FileErrors(too_many(snapshot.shown(path)))
    pointers = [problem for path, data in files.items() if (problem := lfs_pointer(data, snapshot.shown(path)))]
    if pointers:
        raise FileErrors(*pointers)
    return files


@dataclass(frozen=True)
class YamlInput:
    """A file that has passed our limits, and whose syntax errors therefore come with a line and no quoted value."""

    data: bytes
    """In UTF-8, however it was saved."""
    documents: list[Document]

    @property
    def first(self) -> dict[str, Any]:
        value = self.documents[0].value if self.documents else None
        return value if isinstance(value, dict) else {}


def yaml_input(data: bytes, file: str) -> YamlInput:
    text = text_of(data, file)
    found = list(documents(text))
    if problems := [problem for document in found if document.broken for problem in flaws(document, file)]:
        raise FileErrors(*problems)
    return YamlInput(text.encode(), found)


def output_objects(text: str, program: str, file_at: Callable[[int], str]) -> Iterator[tuple[Any, int]]:
    """Yield the objects that a program printed, with their lines. Of a repeated key the last wins, as there."""
    if len(text) > limits.APP_BYTES:
        raise FileErrors(too_many(file_at(0)))
    for count, document in enumerate(documents(text, repeated_keys=True)):
        if count > limits.OBJECTS:
            raise FileErrors(too_many(file_at(0)))
        if document.flaws:
            raise FileErrors(
                *(Problem(f"in {program}'s output, {why}", file=file_at(at)) for at, why in document.flaws)
            )
        if document.value != {}:
            yield from objects_in(document)


def with_plaintext(
    inputs: Inputs,
    files: Files,
    may_be_encrypted: Mapping[str, str],
    make: Callable[[Files, bool], Parsed],
    hidden: Files | None = None,
) -> Parsed:
    """Run `make` on the files, decrypted. `may_be_encrypted` gives the name to show for each candidate.

    A program may do anything to a value, so it is also run on the ciphertext. An object that comes out the same both
    times holds no plaintext, and only the complaints of that second run are safe to show. Under a mask it is run once,
    with stand-ins. `hidden` has the true contents of files for which `files` holds stand-ins already.
    """
    encrypted = {path: file for path, file in may_be_encrypted.items() if CIPHERTEXT.search(files[path])}
    if not encrypted and not hidden:
        return make(files, False)
    inputs.secret = True
    plaintexts = _decrypted(inputs, files, encrypted) if encrypted else {}
    if inputs.mask:
        return make(files | plaintexts, False)
    plaintexts |= hidden or {}
    try:
        found = make(files | plaintexts, True)
    except ProgramFailed as error:
        raise _without_plaintext(error, lambda: make(files, False)) from None
    try:
        public = make(files, False).manifests
    except FileErrors:
        public = ()
    return replace(found, manifests=marked(found.manifests, public, files))


def marked(manifests: Sequence[Manifest], twins: Sequence[Manifest], files: Files) -> tuple[Manifest, ...]:
    """Return the manifests, each marked with what it has from secrets. `twins` are those made from `files` alone."""
    public = {_CONTENT_HASHES.sub(b"", twin.raw): twin for twin in twins}
    namesakes = {_identity(twin): twin for twin in twins}
    spelt = cache(lambda: {word for path, data in files.items() for word in secret_names.words_in(_text(path, data))})

    def mark(manifest: Manifest) -> Manifest:
        if twin := public.get(_CONTENT_HASHES.sub(b"", manifest.raw)):
            return _with_checksums(manifest, twin)
        twin = namesakes.get(_identity(manifest))
        return secret_names.as_decrypted(manifest, set(secret_names.names_in(twin.body())) if twin else spelt())

    return tuple(map(mark, manifests))


def sensitive_values(value: Any, sensitive: bool = False) -> Iterator[str]:
    """Yield the values whose keys suggest a secret, since a schema's or template's complaint may quote them."""
    if isinstance(value, dict):
        for key, item in value.items():
            yield from sensitive_values(item, sensitive or bool(_SENSITIVE.search(key)))
    elif isinstance(value, list):
        for item in value:
            yield from sensitive_values(item, sensitive)
    elif sensitive and isinstance(value, str):
        yield value


def _decrypted(inputs: Inputs, files: Files, encrypted: Mapping[str, str]) -> Files:
    """Return the plaintext of each encrypted file, or raise the problems of all that have none."""
    results = masking.opened({file: files[path] for path, file in encrypted.items()}, inputs)
    errors = [result for result in results.values() if isinstance(result, FileErrors)]
    if errors:
        raise FileErrors(*(problem for error in errors for problem in error.problems))
    return {path: data for path, file in encrypted.items() if isinstance(data := results[file], bytes)}


def _identity(manifest: Manifest) -> tuple[str, ...]:
    return manifest.kind, manifest.namespace, CONTENT_HASH.sub("", manifest.name)


def _text(path: str, data: bytes) -> bytes:
    """Return a file's bytes, or all that a chart's archive holds."""
    if not path.endswith(".tgz"):
        return data
    with suppress(zlib.error):
        return zlib.decompressobj(zlib.MAX_WBITS | 16).decompress(data, limits.APP_BYTES)
    return b""


def _with_checksums(manifest: Manifest, twin: Manifest) -> Manifest:
    checksums = set(_CHECKSUM.findall(manifest.raw)) - set(_CHECKSUM.findall(twin.raw))
    return replace(manifest, checksums=tuple(sorted(checksum.decode() for checksum in checksums)))


def _without_plaintext(error: ProgramFailed, on_ciphertext: Callable[[], object]) -> FileErrors:
    cause = "cannot be rendered, and the message is withheld because it may quote a decrypted value."
    try:
        on_ciphertext()
    except ProgramFailed as safe:
        if str(safe) == str(error):
            return safe
        cause += f" With the values left encrypted, {safe.problems[0].message}"
    return file_error(f"{cause} Render it by hand to see more.", error.problems[0].file)
