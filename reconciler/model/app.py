"""An app, as the command line or `reconciler.yaml` describes it, and what git holds for it."""

import re
from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import msgspec
from msgspec.structs import replace

from reconciler.model.included import Included, Predecessor
from reconciler.model.objects import Json, Key, Manifest
from reconciler.model.outcome import Problem
from reconciler.model.release import Edition, Occasion


class Settings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Base of everything that users write: a misspelt key is an error."""


class Window(Settings, frozen=True):
    """A recurring period in which deploys are allowed or denied."""

    kind: Literal["allow", "deny"]
    start: str
    """A five-field cron expression."""
    duration: str
    timezone: str = "UTC"


class Chart(Settings, frozen=True):
    """Helm settings. Without `repository`, the chart is the app's folder."""

    repository: str = ""
    chart: str = ""
    version: str = ""
    release: str = ""
    values: tuple[str | dict[str, Any], ...] = ()
    """Files, and mappings."""
    manifests: str = ""
    """A folder that is deployed with the chart."""

    @property
    def values_files(self) -> list[str]:
        return [entry for entry in self.values if isinstance(entry, str)]


Variable = str | int | bool


def variable_of(text: str) -> Variable:
    """Return the value of unquoted text. Only what reads back the same is no text, so 1.10 and 007 stay as they are."""
    if text in ("true", "false"):
        return text == "true"
    return int(text) if re.fullmatch(r"0|-?[1-9][0-9]{0,17}", text) else text


class Each(Settings, frozen=True):
    """Makes an entry stand for one app for each folder on each cluster."""

    folders: str = ""
    contexts: tuple[str | tuple[str, ...], ...] = ()
    """In the order that a commit reaches them. Those of an inner list go together."""


class Include(Settings, frozen=True):
    """A folder whose Flux or Argo CD objects define apps."""

    flux: str = ""
    argocd: str = ""
    context: str = ""
    clusters: dict[str, str] = {}
    """The kube context for each of Argo CD's other destinations, by its server or name."""


class SourceName(NamedTuple):
    """Where an app's files are. Both are empty for the commit that lists it."""

    repository: str = ""
    ref: str = ""


OUR_KEYS = "*"
RENDER_KEYS = ("path", "namespace", "helm", "create_namespace", "variables", "included")
UNWRITTEN_KEYS = ("included",)


class App(Settings, frozen=True):
    name: str
    path: str = "."
    namespace: str = ""
    """For objects that name none. Empty means the kube context's, as for kubectl."""
    context: str = ""
    depends_on: tuple[str, ...] = ()
    schedule: str = ""
    """A five-field cron expression."""
    timezone: str = "UTC"
    """Of `schedule`."""
    windows: tuple[Window, ...] = ()
    revert: bool = True
    timeout: str = ""
    """A duration, as `soak` is. Empty means the command's."""
    soak: str = ""
    helm: Chart | None = None
    create_namespace: bool = False
    variables: dict[str, Variable] | None = None
    """None leaves `${…}` alone."""
    each: Each | None = None
    """Set only on an entry of `reconciler.yaml`, never on one of the apps that it stands for."""
    repository: str = ""
    """A git or OCI address. Empty means the repository that lists the app."""
    ref: str = ""
    service_account: str = ""
    confined: bool | None = None
    """None means that it is if it has a `repository`."""
    sops_keys: tuple[str, ...] | None = None
    """The names of the keys that it is given. None means ours, unless it has a `repository`."""
    bases: tuple[str, ...] = ()
    """Patterns for the other repositories that an app with a `repository` may take Kustomize bases from."""
    notify: tuple[str, ...] = ()
    """The names of the channels that hear of it, beside those that hear of every app."""
    included: Included | None = None
    """Set for an app that `include` brings in. It is no key of `reconciler.yaml`."""

    @property
    def source(self) -> "SourceName":
        return SourceName(self.repository, self.ref)

    @property
    def has_own_source(self) -> bool:
        """Whether its files are in another commit than the one that lists it."""
        return bool(self.repository or self.ref)

    @property
    def is_confined(self) -> bool:
        return bool(self.repository) if self.confined is None else self.confined

    @property
    def account(self) -> str:
        """The ServiceAccount whose rights it has, as `namespace:name`, or nothing."""
        if ":" in self.service_account or not self.service_account:
            return self.service_account
        return f"{self.namespace}:{self.service_account}"

    @property
    def render_settings(self) -> "App":
        """The app with only the keys that decide which objects a commit holds."""
        return App(self.name, **{key: getattr(self, key) for key in RENDER_KEYS})

    def placed_as(self, now: "App") -> "App":
        """Return these settings with the cluster, source and rights that the app has now. No old commit widens them."""
        placed = replace(self, context=now.context, repository=now.repository, ref=now.ref, bases=now.bases)
        if self.included and (bound := now.included):
            limited = replace(self.included, limits=bound.limits, live_limits=bound.live_limits)
            placed = replace(placed, included=replace(limited, prunes=bound.prunes, ignored=bound.ignored))
        account = now.service_account if self.namespace == now.namespace else now.account
        return replace(placed, service_account=account, confined=now.confined, sops_keys=now.sops_keys)

    @property
    def predecessor(self) -> Predecessor | None:
        return self.included.predecessor if self.included else None

    @property
    def given_keys(self) -> tuple[str, ...] | None:
        """The names of the SOPS keys that may decrypt its files, or None for all that this process has."""
        if self.sops_keys is None:
            return () if self.repository else None
        return None if OUR_KEYS in self.sops_keys else self.sops_keys


class Binding(msgspec.Struct, frozen=True):
    """Where an app's manifests come from. A sync from anywhere else could prune the wrong objects."""

    remote: str
    """Normalised and without credentials; empty for a repository that has no remote."""
    roots: tuple[str, ...]
    """The history's first commits; empty where they are unknown, as in a shallow clone."""
    path: str
    namespace: str


class Track(msgspec.Struct, frozen=True):
    """What an app follows in its repository."""

    branch: str = ""
    """The last branch that it was deployed from."""
    tag: str = ""
    """Set if its latest deploy was of a tag."""


class ApiResource(NamedTuple):
    """A kind as discovery lists it, even one that cannot be applied or is a subresource."""

    api_version: str
    kind: str
    plural: str
    namespaced: bool


class Capabilities(msgspec.Struct, frozen=True):
    """What Helm is told about the cluster."""

    version: str
    resources: tuple[ApiResource, ...]


class Question(NamedTuple):
    """One `lookup` of a chart. Without a name it asks for a list."""

    resource: ApiResource
    namespace: str
    name: str


Look = Callable[[Question], list[Json]]
ReadObject = Callable[[Key], Json | None]
"""Gives a live ConfigMap or Secret, or None if it does not exist."""


class Scene(NamedTuple):
    """What a chart is told beyond its values. By default it is blind: an install, which finds nothing."""

    occasion: Occasion = "install"
    number: int = 1
    look: Look | None = None


class Rendered(msgspec.Struct, frozen=True):
    """An app's manifests at one revision. With any error, `manifests` is incomplete and must not be deployed."""

    manifests: tuple[Manifest, ...]
    digest: str
    """Equal for two revisions that hold the same objects, wherever their files are, and no upgrade of a chart."""
    errors: tuple[Problem, ...] = ()
    skipped: tuple[Problem, ...] = ()
    edition: Edition | None = None
    """Set if they come from a chart."""
    lookups: tuple[Question, ...] = ()
    reads_occasion: bool = False
    """The chart may render an upgrade otherwise than an install."""
    warnings: tuple[Problem, ...] = ()
    masked: bool = False
    """It was rendered with stand-ins for encrypted values."""
    from_cluster: bool = False
    """It has values that the cluster gave, so the same commit may render otherwise at another time."""
    ciphertext: str = ""
    """A digest of the files behind it, if some are encrypted. The same objects may come to need another key."""
    broken_files: str = ""
    """A digest of the files that it may be made of, if it has errors. Those can hide any edit."""
