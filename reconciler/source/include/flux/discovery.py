"""Walks from the included folder through every Kustomization that it leads to."""

import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from msgspec.structs import replace

from reconciler.model import paths
from reconciler.model.app import Include, Rendered
from reconciler.model.objects import Key
from reconciler.source import limits
from reconciler.source.errors import FileErrors, file_error
from reconciler.source.include.flux import artifact, bootstrap, builds, kinds, kustomizations, order, releases, specs
from reconciler.source.include.flux.catalog import Catalog, Entry
from reconciler.source.include.flux.kustomizations import Pending
from reconciler.source.include.flux.nodes import Node, node_for
from reconciler.source.include.flux.sources import Sources
from reconciler.source.include.found import Found, from_root
from reconciler.source.snapshot import Snapshot

_MOST_WALKS = 8
_ROOT = Key(*kinds.KUSTOMIZATION, kinds.SYSTEM, kinds.SYSTEM)
_FLUX_MANIFESTS = ("oci://ghcr.io/fluxcd/flux-manifests", "https://github.com/fluxcd/flux2")


def discover(snapshot: Snapshot, include: Include) -> list[Found]:
    start, catalog = bootstrap.read(snapshot, include.flux), None
    with ThreadPoolExecutor(min(os.cpu_count() or 1, 8)) as pool:
        for _ in range(_MOST_WALKS):
            catalog = Catalog(catalog)
            nodes = _Walk(snapshot, include, start, catalog).run(pool)
            if catalog.is_settled:
                order.arrange(nodes)
                follows = bootstrap.followed(start, catalog)
                for node in nodes:
                    node.included = replace(node.included, follows=follows)
                return [node.found for node in nodes]
    raise file_error("its variables or sources are defined by each other. Give one of them in the clear.", include.flux)


class _Walk:
    def __init__(self, snapshot: Snapshot, include: Include, start: bootstrap.Bootstrap, catalog: Catalog) -> None:
        self._snapshot, self._include, self._start, self._catalog = snapshot, include, start, catalog
        self._nodes: dict[Key, Node] = {}
        self._releases: list[Node] = []
        self._root: Node | None = None

    def run(self, pool: ThreadPoolExecutor) -> list[Node]:
        level = self._first_level()
        while level:
            pending = [one for node in level if (one := self._described(node))]
            built = pool.map(self._built, pending)
            level = [child for one, its in zip(pending, built, strict=True) for child in self._opened(one, its)]
        for node in self._releases:
            self._describe_release(node)
        nodes = list(self._nodes.values())
        if self._root and any(map(kinds.is_ordinary, self._start.built.manifests)):
            return [self._root, *nodes]
        return nodes

    def _first_level(self) -> list[Node]:
        start = self._start
        if own := start.own:
            # Its source is needed to build it, and is most often in that same build.
            for one in start.built.manifests:
                if kinds.key_of(one) in start.sources:
                    self._catalog.add(Entry(kinds.key_of(one), one.body(), one.file, one.line, {}))
            key = kinds.key_of(own)._replace(namespace=own.namespace or kinds.SYSTEM)
            return self._defined(Entry(key, own.body(), own.file, own.line, {}), None)
        folder = self._snapshot.shown(start.build.path)
        self._root = node_for(Entry(_ROOT, {}, folder, 0, {}), None, self._include.context)
        spec = specs.Kustomization(specs.Reference(kinds.SYSTEM))
        return self._opened(Pending(self._root, spec, start.build), start.built)

    def _described(self, node: Node) -> Pending | None:
        sources = self._sources()
        try:
            pending = kustomizations.describe(node, sources)
        except specs.Unsupported as error:
            node.refuse(*error.args)
            self._hides(node)
            return None
        if node.app.repository.removesuffix(".git") in _FLUX_MANIFESTS:
            self._leave_out(node)
            return None
        node.note(*sources.notes)
        node.verify(sources.verified, sources.signed_artifact)
        node.app = replace(node.app, path=pending.build.path or ".")
        return pending

    def _hides(self, node: Node) -> None:
        """Note that a Kustomization's folder is not built, and which that would be."""
        if node.entry.key.group_kind != kinds.KUSTOMIZATION:
            return
        node.included = replace(node.included, hides_apps=True)
        folder = from_root(str(paths.get(node.entry.body, "spec.path", "")))
        if folder and self._snapshot.is_folder(folder):
            node.app = replace(node.app, path=self._snapshot.shown(folder))

    def _built(self, pending: Pending) -> Rendered:
        if pending.node.app.has_own_source:
            return Rendered((), "")
        return builds.sealed(self._snapshot, pending.build)

    def _opened(self, pending: Pending, built: Rendered) -> list[Node]:
        """Take in a build, and return the Kustomizations that it defines."""
        node = pending.node
        if not node.app.has_own_source:
            with suppress(FileErrors):  # Reported when it is rendered.
                files = artifact.of(self._snapshot, pending.build.files)
                node.app = replace(node.app, path=files.shown(files.path_of(pending.build.path)))
        if built.errors:
            node.note("its folder does not build without keys and downloads, so any apps that it defines are unknown.")
        variables = kustomizations.variables_of(pending, self._catalog, self._start.strict)
        nested = []
        for entry in kustomizations.contents(pending, built, variables):
            if entry.key.group_kind in kinds.DEFINITIONS:
                nested += self._defined(entry, node)
            else:
                self._catalog.add(entry)
        return nested

    def _defined(self, entry: Entry, parent: Node | None) -> list[Node]:
        """Add the object's app, and return it if it has a folder to build."""
        if first := self._nodes.get(entry.key):
            # The first Kustomizations are found again by the one among them that builds their folder.
            is_rebuilt = first.parent in (None, self._root)
            if not is_rebuilt and paths.get(first.entry.body, "spec") != paths.get(entry.body, "spec"):
                assert parent
                first.refuse(f"{parent.included.origin} defines it too, and differently. Keep one of them.")
            return []
        if len(self._nodes) >= limits.APPS:
            raise file_error(f"defines more than the limit of {limits.APPS:,} apps. Split it.", self._include.flux)
        node = self._nodes[entry.key] = node_for(entry, parent, self._include.context)
        if parent:
            parent.children.append(node)
        if entry.fault:
            node.refuse(entry.fault)
            self._hides(node)
        elif entry.key.group_kind == kinds.RESOURCE_SET:
            node.refuse("a ResourceSet is not supported. Commit the objects that it makes.")
        elif entry.key.group_kind == kinds.HELM_RELEASE:
            self._releases.append(node)
        else:
            return [node]
        return []

    def _describe_release(self, node: Node) -> None:
        sources = self._sources()
        try:
            if not releases.describe(node, sources, self._catalog):
                self._leave_out(node)
        except specs.Unsupported as error:
            node.refuse(*error.args)
        node.note(*sources.notes)
        node.verify(sources.verified, sources.signed_artifact)

    def _leave_out(self, node: Node) -> None:
        """Drop an app that would install Flux, and have its Kustomization list it."""
        del self._nodes[node.entry.key]
        if parent := node.parent:
            parent.children.remove(node)
            installers = [*parent.included.recipe.get("installers", ()), node.entry.key.name]
            parent.included = replace(parent.included, recipe=parent.included.recipe | {"installers": installers})

    def _sources(self) -> Sources:
        return Sources(self._snapshot, self._catalog, self._start.sources)
