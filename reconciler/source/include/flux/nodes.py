"""An app while it is being discovered, and what its defining object gives it whatever its kind."""

import re
from dataclasses import dataclass, field

from msgspec.structs import replace

from reconciler.model.app import App, SourceName
from reconciler.model.included import Included, Predecessor
from reconciler.model.objects import Key
from reconciler.model.outcome import Problem
from reconciler.model.units import seconds
from reconciler.source.config.apps import NAMESPACE
from reconciler.source.include.flux import kinds, specs
from reconciler.source.include.flux.catalog import Entry
from reconciler.source.include.flux.tokens import TOKEN, has_token
from reconciler.source.include.found import Found, app_name

LATE_NAME = "comes from a Secret or from the cluster, so it is not known from git. Give it in the clear."


@dataclass(eq=False)
class Node:
    entry: Entry
    parent: "Node | None"
    app: App
    included: Included
    needs: list[Key] = field(default_factory=list)
    """Its `dependsOn`."""
    children: "list[Node]" = field(default_factory=list)
    stands_alone: bool = True
    """Its objects can become healthy without its charts."""
    namespaces: set[str] = field(default_factory=set)
    """The Namespaces that its build holds."""

    def refuse(self, *causes: str) -> None:
        problems = (Problem(_hidden(cause), self._key, self.entry.file, self.entry.line) for cause in causes)
        self.included = replace(self.included, unsupported=(*self.included.unsupported, *problems))

    def note(self, *causes: str) -> None:
        """A note has no line, since an edit above it would then change the app."""
        problems = (Problem(_hidden(cause), self._key, self.entry.file) for cause in causes)
        self.included = replace(self.included, notes=tuple(dict.fromkeys([*self.included.notes, *problems])))

    def verify(self, repository: str, artifact: str) -> None:
        """Flux would not have taken its definition, either, from a source that fails the check."""
        if self.parent:
            repository = repository or self.parent.included.verified
            artifact = artifact or self.parent.included.signed_artifact
        self.included = replace(self.included, verified=repository, signed_artifact=artifact)

    def take(self, spec: specs.Deployed) -> None:
        """Take the settings that both kinds have. Raises Unsupported."""
        key = self.entry.key
        if has_token([key, spec.target_namespace, spec.service_account_name, spec.timeout, spec.depends_on]):
            raise specs.Unsupported(f"a name, namespace or timeout in it {LATE_NAME}")
        namespace = spec.target_namespace or key.namespace
        if not re.fullmatch(NAMESPACE, namespace):
            raise specs.Unsupported(f"{namespace!r} is not a namespace. Use lower-case letters, digits and dashes.")
        try:
            seconds(spec.timeout or "1s")
        except ValueError as error:
            raise specs.Unsupported(f"its timeout {error}") from None
        account = spec.service_account_name and f"{key.namespace}:{spec.service_account_name}"
        self.app = replace(self.app, namespace=namespace, timeout=spec.timeout, service_account=account)
        # Flux applies no change to what a suspended Kustomization defines.
        is_suspended = spec.suspend or (self.parent is not None and self.parent.included.deploys == "never")
        self.included = replace(self.included, deploys="never" if is_suspended else "on push")
        self.needs = [key._replace(namespace=one.namespace or key.namespace, name=one.name) for one in spec.depends_on]
        if spec.health_check_exprs or any(one.ready_expr for one in spec.depends_on):
            self.note("its expressions for health or readiness are not read. Give such kinds a health policy.")

    def read_from(self, source: SourceName) -> None:
        if source.repository:
            self.app = replace(self.app, repository=source.repository, ref=source.ref, confined=False, bases=("*",))

    @property
    def predecessor(self) -> Predecessor:
        assert self.included.predecessor
        return self.included.predecessor

    @property
    def found(self) -> Found:
        return Found(replace(self.app, included=self.included), self.entry.file, self.entry.line)

    @property
    def _key(self) -> Key:
        return Key(*map(_hidden, self.entry.key))


def node_for(entry: Entry, parent: Node | None, context: str) -> Node:
    key = Key(*map(_hidden, entry.key))
    namespace = key.namespace if re.fullmatch(NAMESPACE, key.namespace) else kinds.SYSTEM
    app = App(name_of(key), entry.file, namespace, context, sops_keys=())
    included = Included("flux", str(key))
    if key.group_kind == kinds.KUSTOMIZATION:
        included = replace(included, predecessor=Predecessor("Kustomization", key.namespace, key.name))
    elif key.group_kind == kinds.HELM_RELEASE:
        included = replace(included, predecessor=Predecessor("HelmRelease", key.namespace, key.name))
    return Node(entry, parent, app, included)


def name_of(key: Key) -> str:
    if key.group_kind == kinds.KUSTOMIZATION:
        return app_name(key.name) if key.namespace == kinds.SYSTEM else app_name(key.namespace, key.name)
    suffix = "chart" if key.group_kind == kinds.HELM_RELEASE else key.kind
    return app_name(key.name, suffix) if key.namespace == key.name else app_name(key.namespace, key.name, suffix)


def _hidden(text: str) -> str:
    return TOKEN.sub("${…}", text)
