"""Follows a `sourceRef` or `chartRef` to the files or the chart that it means."""

import re
from contextlib import suppress
from typing import NamedTuple, TypeVar

from msgspec.structs import replace

from reconciler.model.app import SourceName
from reconciler.model.objects import Key
from reconciler.source.config.apps import CHART_NAME, CHART_REPOSITORY, EXACT_VERSION
from reconciler.source.git.url import normalised
from reconciler.source.include.flux import kinds, specs
from reconciler.source.include.flux.catalog import Catalog, Entry
from reconciler.source.include.flux.recipe import ChartSource, Files
from reconciler.source.include.flux.specs import Unsupported
from reconciler.source.include.flux.tokens import has_token, is_sealed
from reconciler.source.include.found import is_this_branch, is_this_repository
from reconciler.source.snapshot import Snapshot

_S = TypeVar("_S", bound=specs.Spec)
_GIT_URL = re.compile(r"https?://[^@\s]+|ssh://(?:[\w.-]+@)?\w[^@\s]*")


class Located(NamedTuple):
    files: Files = Files()
    source: SourceName = SourceName()


def key_of(reference: specs.Reference | specs.Aliased, namespace: str) -> Key:
    return Key(kinds.SOURCES, reference.kind, reference.namespace or namespace, reference.name)


class Sources:
    """Resolves the references of one app. Its methods raise Unsupported."""

    def __init__(self, snapshot: Snapshot, catalog: Catalog, bootstrap: frozenset[Key]) -> None:
        self._snapshot, self._catalog, self._bootstrap = snapshot, catalog, bootstrap
        self.notes: list[str] = []
        self.verified = ""
        """The GitRepository among them that has `verify`."""
        self.signed_artifact = ""
        """The chart or artifact that has `verify` and no digest."""

    def files(self, key: Key) -> Located:
        if key.kind == "ExternalArtifact":
            return self._generated(key)
        if key.kind not in ("GitRepository", "OCIRepository"):
            raise Unsupported(f"its source {key} is of a kind that is not supported. Use git or an OCI repository.")
        if key.name == key.namespace == kinds.SYSTEM and self._catalog.find(key) is None:
            # An artifact is pushed from some folder, which only the user can name.
            return Located(Files(from_base=key.kind == "OCIRepository"))
        if key.kind == "GitRepository":
            return self._in_git(key)
        spec = self._read(key, specs.OciRepository)
        if spec.ref.semver and not spec.ref.digest:
            raise Unsupported(f"{key} follows a range of versions, which only a chart may. Give it a tag.")
        if spec.layer_selector or not re.fullmatch(r"oci://[^@\s]+", spec.url):
            raise Unsupported(f"{key} must have a plain oci:// URL and no layerSelector. Push it with one layer.")
        return Located(Files(spec.ignore), SourceName(spec.url, spec.ref.digest or spec.ref.tag))

    def chart(self, release: specs.HelmRelease, namespace: str) -> tuple[ChartSource, SourceName]:
        if release.chart and not release.chart_ref:
            return self._of_template(release.chart.spec, namespace)
        if release.chart or not release.chart_ref:
            raise Unsupported("it needs either chart or chartRef. Give one of them.")
        key = key_of(release.chart_ref, namespace)
        if key.kind == "HelmChart":
            return self._of_template(self._read(key, specs.HelmChart), key.namespace)
        if key.kind == "OCIRepository":
            return _checked(self._in_registry(key)), SourceName()
        located = self.files(key)
        return ChartSource("", located.files), located.source

    def _of_template(self, spec: specs.HelmChart, namespace: str) -> tuple[ChartSource, SourceName]:
        key = key_of(spec.source_ref, namespace)
        if spec.verify:
            self.signed_artifact = f"the chart {spec.chart}"
        if spec.values_files or (spec.reconcile_strategy == "Revision" and key.kind != "HelmRepository"):
            self.notes.append("Flux adds a suffix to this chart's version, and labels that show it will lose it.")
        chart = ChartSource(
            spec.chart, values_files=spec.values_files, ignore_missing_values_files=spec.ignore_missing_values_files
        )
        if key.kind != "HelmRepository":
            if spec.chart.endswith(".tgz"):
                raise Unsupported("its chart is an archive in a repository. Commit the chart's folder instead.")
            located = self.files(key)
            return replace(chart, files=located.files), located.source
        repository = self._read(key, specs.HelmRepository)
        chart = _published(chart, repository.url, spec.chart)
        return _checked(replace(chart, version=spec.version or "*", plain_http=repository.insecure)), SourceName()

    def _in_registry(self, key: Key) -> ChartSource:
        spec = self._read(key, specs.OciRepository)
        repository, _, name = spec.url.rstrip("/").rpartition("/")
        chart = ChartSource(name, repository=repository, stamped=True, plain_http=spec.insecure)
        if spec.ref.digest or spec.ref.semver:
            return replace(chart, digest=spec.ref.digest, version="" if spec.ref.digest else spec.ref.semver)
        # A tag cannot hold a plus.
        version = spec.ref.tag.replace("_", "+")
        if not re.fullmatch(EXACT_VERSION, version):
            raise Unsupported(f"{key} has the tag {spec.ref.tag}, which is no version. Give a version or a digest.")
        return replace(chart, version=version)

    def _in_git(self, key: Key) -> Located:
        spec = self._read(key, specs.GitRepository)
        ref = _ref(spec)
        is_ours = is_this_repository(self._snapshot, spec.url) and is_this_branch(self._snapshot, ref)
        if is_ours or key in self._bootstrap or self._is_like_bootstrap(spec):
            # We have these files already, with the user's own credentials.
            self.notes = [note for note in self.notes if not note.startswith(f"the secretRef of {key} ")]
            return Located(Files(spec.ignore))
        is_allowed_path = spec.url.startswith("file://") and self._snapshot.is_local
        if not (_GIT_URL.fullmatch(spec.url) or is_allowed_path):
            raise Unsupported(f"the URL of {key} is not valid. Use https:// or ssh://, with no password.")
        return Located(Files(spec.ignore), SourceName(spec.url, ref))

    def _is_like_bootstrap(self, spec: specs.GitRepository) -> bool:
        for key in self._bootstrap:
            if key.kind == "GitRepository" and (entry := self._catalog.find(key)):
                with suppress(Unsupported):
                    other = specs.read(entry.body, specs.GitRepository)
                    if (normalised(other.url), _ref(other)) == (normalised(spec.url), _ref(spec)):
                        return True
        return False

    def _generated(self, key: Key) -> Located:
        spec = self._read(key, specs.ArtifactGenerator)
        aliases = {f"@{one.alias}": key_of(one, key.namespace) for one in spec.sources}
        copies, used = [], set()
        for copy in next(one.copy for one in spec.artifacts if one.name == key.name):
            alias, _, source = copy.source.partition("/")
            if alias not in aliases or not copy.to.startswith("@artifact/"):
                raise Unsupported(f"{key} has a copy that is not from @alias/ to @artifact/. Correct it.")
            if copy.strategy != "Overwrite" or "{" in "".join([source, *copy.exclude]):
                raise Unsupported(f"{key} merges, extracts or uses braces, which is not supported. Use plain copies.")
            used.add(aliases[alias])
            copies.append(replace(copy, source=source, to=copy.to.removeprefix("@artifact/")))
        located = {self.files(one) if one.kind != "ExternalArtifact" else None for one in used}
        if len(located) != 1 or (only := located.pop()) is None:
            raise Unsupported(f"{key} must copy from exactly one repository. Make an artifact for each.")
        return only._replace(files=replace(only.files, copies=tuple(copies)))

    def _read(self, key: Key, shape: type[_S]) -> _S:
        entry = self._catalog.find(key)
        if entry is None:
            raise Unsupported(f"its source {key} is in no Kustomization of this folder. Commit it to one.")
        spec = _spec_of(entry, shape)
        if isinstance(spec, specs.Remote):
            if spec.secret_ref:
                self.notes.append(f"the secretRef of {key} is not read. Log in to it as for any other repository.")
            if spec.verify and key.kind == "GitRepository":
                self.verified = str(key)
            elif spec.verify and isinstance(spec, specs.OciRepository) and spec.ref.digest:
                self.notes.append(f"the signatures of {key} are not verified. Its digest is.")
            elif spec.verify:
                self.signed_artifact = str(key)
            if spec.suspend:
                self.notes.append(f"{key} is suspended, and is followed all the same.")
        return spec


def _spec_of(entry: Entry, shape: type[_S]) -> _S:
    try:
        if entry.fault:
            raise Unsupported(entry.fault)
        spec = specs.read(entry.body, shape)
        if has_token(spec) or is_sealed(spec):
            raise Unsupported("part of it comes from a Secret or from the cluster. Give it in the clear.")
    except Unsupported as error:
        raise Unsupported(*(f"in {entry.key} at {entry.file}:{entry.line}, {cause}" for cause in error.args)) from None
    return spec


def _ref(spec: specs.GitRepository) -> str:
    tag = spec.ref.tag and f"refs/tags/{spec.ref.tag}"
    return spec.ref.commit or spec.ref.name.removeprefix("refs/heads/") or tag or spec.ref.branch


def _published(chart: ChartSource, url: str, name: str) -> ChartSource:
    """In a registry, a chart's name may begin with folders."""
    if not url.startswith("oci://"):
        return replace(chart, repository=url)
    repository, _, name = f"{url.rstrip('/')}/{name}".rpartition("/")
    return replace(chart, repository=repository, name=name)


def _checked(chart: ChartSource) -> ChartSource:
    if not (re.fullmatch(CHART_REPOSITORY, chart.repository) and re.fullmatch(CHART_NAME, chart.name)):
        raise Unsupported("its chart's address is not valid. Use https:// or oci://, with no password.")
    return chart
