"""The contents of policy files. `policies/` and `docs/policies.md` explain each key."""

from fnmatch import fnmatchcase
from itertools import chain
from typing import Literal

from msgspec.structs import replace

from reconciler.model import paths
from reconciler.model.app import Settings
from reconciler.model.outcome import Action, Class

Stage = Literal["definitions", "foundations", "configuration", "workloads", "dependents", "webhooks"]
Rollout = Literal["deployment", "statefulset", "daemonset", "hand-over", "job", "pod", "all", "none"]
Risk = Literal[
    "data-loss",
    "outage",
    "custom-recreate",
    "custom-delete",
    "eviction",
    "running-job",
    "no-node-fits",
    "cannot-start",
    "mass-deletion",
    "takeover",
    "new-secret",
    "unknown",
]
CHANGE_FIELDS = ("action", "class", "pods_replaced", "data_loss", "drift", "paths")
"""What the variable `change` holds in a rule's condition."""


class HealthRule(Settings, frozen=True):
    """How to read a kind's status. The texts are CEL conditions over `object`."""

    healthy: str = ""
    """Takes the place of the general rule."""
    failed: str = ""
    paused: str = ""
    """Its controller leaves it alone, or waits for a person."""
    silent: str = ""
    """No status is to be expected."""
    conditions: tuple[str, ...] = ()
    """The types of status conditions that must be there, and true."""


class KindRules(Settings, frozen=True):
    kind: str
    group: str = ""
    stage: Stage = "dependents"
    pod_template: str = ""
    selector: str = ""
    replicas: str = ""
    paused: str = ""
    rollout: Rollout = "all"
    scale_fields: tuple[str, ...] = ()
    holds_data: bool | None = None
    """None where no policy says."""
    recreate_outage: bool = False
    secret_fields: tuple[str, ...] = ()
    kept_fields: tuple[str, ...] = ()
    injected_fields: tuple[str, ...] = ()
    derived_fields: tuple[str, ...] = ()
    route_hosts: tuple[str, ...] = ()
    route_entrances: tuple[str, ...] = ()
    internal_annotations: tuple[str, ...] = ()
    public_annotations: tuple[str, ...] = ()
    automatic: tuple[str, ...] = ()
    """CEL conditions over `object`."""
    dry_run: bool = True
    health: HealthRule | None = None

    def __post_init__(self) -> None:
        single = filter(None, [self.pod_template, self.selector, self.replicas, self.paused])
        lists = self.scale_fields, self.secret_fields, self.kept_fields, self.injected_fields, self.derived_fields
        for path in chain(single, *lists, self.route_hosts, self.route_entrances):
            paths.parse(path)


class Scope(Settings, frozen=True, kw_only=True):
    """Which objects an entry is about. An empty list admits any; apps, names and namespaces may hold `*`."""

    apps: tuple[str, ...] = ()
    kinds: tuple[str, ...] = ()
    namespaces: tuple[str, ...] = ()
    names: tuple[str, ...] = ()
    labels: dict[str, str] = {}  # noqa: RUF012 (msgspec copies it)

    def covers(self, app: str) -> bool:
        return not self.apps or any(fnmatchcase(app, pattern) for pattern in self.apps)


class Ignore(Scope, frozen=True):
    fields: tuple[str, ...] = ()
    managers: tuple[str, ...] = ()
    """Field managers, whose fields are ignored too."""

    def __post_init__(self) -> None:
        if not (self.fields or self.managers):
            raise ValueError("it ignores nothing. Give fields or managers.")
        for path in self.fields:
            paths.parse(path)


class Rule(Scope, frozen=True):
    name: str
    verdict: Literal["allow", "hold", "deny"]
    actions: tuple[Action, ...] = ()
    classes: tuple[Class, ...] = ()
    risks: tuple[Risk, ...] = ()
    when: str = ""
    """CEL over `object`, `old` and `change`: the rule applies when it is true."""
    require: str = ""
    """CEL over `object`: the rule applies when it is false."""
    message: str = ""


class PolicyFile(Settings, frozen=True):
    kinds: tuple[KindRules, ...] = ()
    ignore: tuple[Ignore, ...] = ()
    rules: tuple[Rule, ...] = ()


class Policy(Settings, frozen=True):
    """Each side is its files joined in name order."""

    built_in: PolicyFile
    user: PolicyFile

    def for_app(self, app: str) -> "Policy":
        """Return the policy without the entries that select other apps."""
        ignore = tuple(entry for entry in self.user.ignore if entry.covers(app))
        rules = tuple(rule for rule in self.user.rules if rule.covers(app))
        return replace(self, user=replace(self.user, ignore=ignore, rules=rules))
