"""A folder of YAML and JSON files. Only contents that were not seen before are read."""

import posixpath
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field

from msgspec.structs import replace

from reconciler.model.outcome import Problem
from reconciler.source import cache, limits
from reconciler.source.errors import FileErrors, file_error
from reconciler.source.inputs import Inputs
from reconciler.source.parse.parsed import Parsed, too_many, weight
from reconciler.source.snapshot import LINK, SUBMODULE, Snapshot

KUSTOMIZATIONS = ("kustomization.yaml", "kustomization.yml", "Kustomization")
CHART = "Chart.yaml"

_SUFFIXES = (".yaml", ".yml", ".json")
_MARKERS = tuple(f"/{name}" for name in (*KUSTOMIZATIONS, CHART))
_SPARE_FILES = 500
"""Contents kept from other revisions, so that switching between branches parses nothing twice."""

_Pack = dict[str, Parsed]
_packs = cache.Recent[_Pack](256 * limits.MIB)
_plaintexts = cache.Recent[Parsed](32 * limits.MIB)


@dataclass
class Folder:
    files: dict[str, str] = field(default_factory=dict)
    """Each manifest's path, and the path of its contents, which differs for a link."""
    kustomizations: list[str] = field(default_factory=list)
    errors: list[Problem] = field(default_factory=list)
    skipped: dict[str, str] = field(default_factory=dict)

    def findings(self, snapshot: Snapshot) -> Parsed:
        skipped = (Problem(cause, file=snapshot.shown(path)) for path, cause in self.skipped.items())
        return Parsed("", errors=tuple(self.errors), skipped=tuple(skipped))


def is_kustomization(inputs: Inputs, folder: str) -> bool:
    return any(inputs.file(folder, name) for name in KUSTOMIZATIONS)


def sort_files(inputs: Inputs, folder: str, others: Collection[str]) -> Folder:
    """Sort the folder's files by their names alone. `others` are files and folders to leave out."""
    snapshot, found = inputs.snapshot, Folder()
    start = len(folder) + 1 if folder else 0
    configuration, policies = (posixpath.join(snapshot.base, name) for name in ("reconciler.yaml", ".reconciler/"))
    foreign = (policies, *(f"{path}/" for path in others))
    left_out = {configuration, *others}
    paths = [path for path in inputs.under(folder) if not path.startswith(foreign) and path not in left_out]
    built = _built_folders(snapshot, [path for path in paths if path.endswith(_MARKERS)], start, found)
    for path in paths:
        name = path[start:]
        if built and path.startswith(built):
            continue
        if name[0] == "." or "/." in name:
            if name.endswith(_SUFFIXES):
                hidden = path.find("/", start + f"/{name}".index("/."))
                found.skipped[path if hidden < 0 else path[:hidden]] = "hidden"
            continue
        try:
            _sort_visible(inputs, path, found)
        except FileErrors as error:
            found.errors += error.problems
    return found


def _sort_visible(inputs: Inputs, path: str, found: Folder) -> None:
    entry = inputs.snapshot.entries[path]
    if entry.mode == SUBMODULE:
        raise inputs.snapshot.unfetched(path)
    if path.endswith(_SUFFIXES):
        found.files[path] = path if entry.blob and entry.mode != LINK else _linked_file(inputs, path)
    elif entry.mode == LINK:
        found.skipped[path] = "a symbolic link, followed only if its name ends in .yaml, .yml or .json"
    elif any(suffix in posixpath.basename(path).lower() for suffix in _SUFFIXES):
        found.skipped[path] = "its name does not end in .yaml, .yml or .json"


def _built_folders(snapshot: Snapshot, markers: list[str], start: int, found: Folder) -> tuple[str, ...]:
    """Return the outermost subfolders whose files are a renderer's input, not manifests."""
    built: tuple[str, ...] = ()
    for path in sorted(markers, key=lambda path: (path.count("/"), path.endswith(CHART))):
        if path.startswith(built) or "/." in f"/{path[start:]}":
            continue
        folder = posixpath.dirname(path)
        built += (f"{folder}/",)
        if path.endswith(CHART):
            cause = "is a Helm chart inside a plain folder. Make it an app of its own, or move it out."
            found.errors.append(Problem(cause, file=snapshot.shown(folder)))
        else:
            found.kustomizations.append(folder)
    return built


def _linked_file(inputs: Inputs, path: str) -> str:
    if target := inputs.file(path):
        return target
    raise file_error(
        "is a symbolic link to no file in the repository. Correct or remove it.", inputs.snapshot.shown(path)
    )


def read(inputs: Inputs, folder: str, files: dict[str, str]) -> Iterator[Parsed]:
    """Yield what each file holds, decrypted."""
    snapshot = inputs.snapshot
    identities = {path: snapshot.identity(target) for path, target in files.items()}
    pack = _pack(snapshot, folder, files, identities)
    encrypted = {identity: files[path] for path, identity in identities.items() if pack[identity].encrypted}
    plaintexts = _decrypt(inputs, encrypted) if encrypted else {}
    for path, identity in identities.items():
        yield plaintexts.get(identity, pack[identity]).moved_to(snapshot.shown(path))


def _pack(snapshot: Snapshot, folder: str, files: dict[str, str], identities: dict[str, str]) -> _Pack:
    """Return at least these contents, parsed. A folder's are cached as one file, so that a warm run opens one."""
    key = ("parsed", snapshot.origin, folder)
    in_memory = _packs.get(key)
    pack = known = in_memory or cache.load(key, _Pack) or {}
    new = {identity: path for path, identity in identities.items() if identity not in known}
    if new:
        pack = {identity: known[identity] for identity in identities.values() if identity in known}
        pack |= _parse(snapshot, new, files)
        spare = [(identity, old) for identity, old in known.items() if identity not in pack]
        pack.update(spare[:_SPARE_FILES])
        cache.store(key, pack)
    if pack is not in_memory:
        _packs.put(key, pack, 4096 + weight(manifest for parsed in pack.values() for manifest in parsed.manifests))
    return pack


def _parse(snapshot: Snapshot, new: dict[str, str], files: dict[str, str]) -> _Pack:
    from reconciler.source.parse.manifests import parse

    pack = {}
    count = size = 0
    contents = snapshot.contents([files[path] for path in new.values()])
    for (identity, path), data in zip(new.items(), contents, strict=True):
        file = snapshot.shown(path)
        parsed = Parsed(file, errors=snapshot.too_large(path).problems) if data is None else parse(data, file)
        pack[identity] = parsed
        count, size = count + len(parsed.manifests), size + weight(parsed.manifests)
        if count > limits.OBJECTS or size > limits.APP_BYTES:
            raise FileErrors(too_many(file))
    return pack


def _decrypt(inputs: Inputs, paths: dict[str, str]) -> _Pack:
    from reconciler.kube import secret_names
    from reconciler.source.parse.manifests import parse
    from reconciler.source.render import masking

    inputs.secret = True
    snapshot, keys = inputs.snapshot, inputs.keys.digest
    cached = () if inputs.mask else paths
    found = {identity: parsed for identity in cached if (parsed := _plaintexts.get((identity, keys)))}
    new = {identity: path for identity, path in paths.items() if identity not in found}
    files = dict(zip(map(snapshot.shown, new.values()), snapshot.read(list(new.values())), strict=True))
    for identity, (file, plaintext) in zip(new, masking.opened(files, inputs).items(), strict=True):
        if isinstance(plaintext, FileErrors):
            found[identity] = Parsed(file, errors=plaintext.problems)
        elif inputs.mask:
            found[identity] = parse(plaintext, file)
        else:
            parsed = parse(plaintext, file)
            clear = secret_names.words_in(files[file])
            parsed = replace(parsed, manifests=tuple(secret_names.as_decrypted(one, clear) for one in parsed.manifests))
            found[identity] = _plaintexts.put((identity, keys), parsed, 4096 + weight(parsed.manifests))
    return found
