"""What an app that another tool's objects define has beyond an entry of `reconciler.yaml`."""

from fnmatch import fnmatchcase
from typing import Any, Literal, NamedTuple

import msgspec

from reconciler.model.objects import Key
from reconciler.model.outcome import Problem

Tool = Literal["flux", "argocd"]


class Range(NamedTuple):
    """A chart whose version is not given exactly."""

    repository: str
    chart: str
    wanted: str
    plain_http: bool = False

    def __str__(self) -> str:
        return f"{self.repository.rstrip('/')}/{self.chart} {self.wanted}"


class Ignored(msgspec.Struct, frozen=True):
    """As an `ignore` entry of a policy. An empty list admits any object."""

    fields: tuple[str, ...]
    kinds: tuple[str, ...] = ()
    namespaces: tuple[str, ...] = ()
    names: tuple[str, ...] = ()
    managers: tuple[str, ...] = ()


class Allowed(msgspec.Struct, frozen=True):
    """Patterns with `*`. Something is allowed if one of `only` matches it, and none of `never`."""

    only: tuple[str, ...] = ("*",)
    never: tuple[str, ...] = ()

    def admits(self, name: str) -> bool:
        is_listed = any(fnmatchcase(name, one) for one in self.only)
        return is_listed and not any(fnmatchcase(name, one) for one in self.never)


class Limits(msgspec.Struct, frozen=True):
    """What the app's objects may be. A kind is written `group/Kind`, as in `apps/Deployment` and `/Secret`."""

    set_by: str
    """For messages, as in `project shop`."""
    namespaces: Allowed = Allowed()
    namespaced_kinds: Allowed = Allowed()
    cluster_kinds: Allowed = Allowed()

    def refusal(self, key: Key) -> str | None:
        if key.namespace and not self.namespaces.admits(key.namespace):
            return f"{self.set_by} does not allow namespace {key.namespace}"
        kinds = self.namespaced_kinds if key.namespace else self.cluster_kinds
        return None if kinds.admits(f"{key.group}/{key.kind}") else f"{self.set_by} does not allow the kind {key.kind}"


class LiveLimits(msgspec.Struct, frozen=True):
    """An object that has limits, where git lacks it."""

    key: Key
    context: str
    definition: Key | None = None
    """Set if the limits are those of an app above this one: what that app holds, and they must allow."""
    destination: tuple[str, str] = ("", "")
    """That app's cluster, as a server and a name."""


class Predecessor(msgspec.Struct, frozen=True):
    """The object by which the other tool deploys the same app. What that owns counts as the app's own."""

    kind: Literal["Kustomization", "HelmRelease", "Application"]
    namespace: str
    name: str
    context: str | None = None
    """Of the cluster that holds it, if that is not the app's."""
    storage: str = ""
    """The namespace of Helm's release Secrets."""
    cascades: bool = True
    """Its objects may be deleted with it."""


class Included(msgspec.Struct, frozen=True):
    tool: Tool
    origin: str
    """The defining object, as in `HelmRelease/podinfo/podinfo`."""
    recipe: dict[str, Any] = {}
    """How to render it, in plain JSON. Only its tool's package in `source/include` reads this."""
    unsupported: tuple[Problem, ...] = ()
    """Why it is neither planned nor deployed."""
    notes: tuple[Problem, ...] = ()
    """What is not carried over, and leaves its objects the same. Plans warn of each."""
    deploys: Literal["on push", "by hand", "never"] = "on push"
    repairs: bool = True
    prunes: bool = True
    ignored: tuple[Ignored, ...] = ()
    limits: Limits | None = None
    live_limits: tuple[LiveLimits, ...] = ()
    """They are read before the app is planned."""
    follows: str = ""
    """The repository and ref that git gives the tool for what we take to be the commit in hand."""
    hides_apps: bool = False
    """It may define other apps, and could not be read."""
    verified: str = ""
    """The git source whose signatures the other tool checks. Only `--signers` takes that over."""
    signed_artifact: str = ""
    """The chart or artifact whose signature the other tool checks, and that no digest pins. Nothing takes that over."""
    predecessor: Predecessor | None = None
    ranges: tuple[Range, ...] = ()
    pins: dict[str, str] = {}
    """The version of each range, by its text. It is filled in before the app is rendered."""
