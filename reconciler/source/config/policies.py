"""The policies that we ship, and those in the repository's `.reconciler` folder."""

import posixpath
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from fnmatch import fnmatchcase
from functools import cache, partial
from pathlib import Path

import msgspec
from msgspec.structs import asdict, replace

import reconciler
from reconciler.kube.kinds import is_custom
from reconciler.model import expression
from reconciler.model.errors import SourceError
from reconciler.model.objects import digest
from reconciler.model.outcome import Problem
from reconciler.model.policy import CHANGE_FIELDS, HealthRule, KindRules, Policy, PolicyFile
from reconciler.source import cache as results
from reconciler.source.config import load
from reconciler.source.config.apps import configuration_file
from reconciler.source.config.load import Fault, attempt
from reconciler.source.errors import FileErrors
from reconciler.source.snapshot import Snapshot

FOLDER = ".reconciler"
SHIPPED = Path(reconciler.__file__).parent / "policies"
_HEALTH = SHIPPED / "health.yaml"

_on_object = partial(expression.check, variables={"object": None})
_on_change = partial(expression.check, variables={"object": None, "old": None, "change": CHANGE_FIELDS})


def read_policy(snapshot: Snapshot) -> Policy:
    return Policy(built_in=built_in(), user=_read(snapshot, _faults))


def built_in_policy() -> Policy:
    return Policy(built_in=built_in(), user=PolicyFile())


def tightened(platform: Policy, snapshot: Snapshot) -> Policy:
    """Return the platform's policy with that of a team's repository, in which nothing may loosen it."""
    return replace(platform, user=_joined([platform.user, _read(snapshot, _faults_of_team)]))


def _read(snapshot: Snapshot, check: Callable[[PolicyFile], Iterable[Fault]]) -> PolicyFile:
    files = []
    problems: list[Problem] = []
    for path in _policy_files(snapshot):
        try:
            files.append(load.load_from(snapshot, path, PolicyFile, check))
        except FileErrors as error:
            problems += error.problems
    if problems:
        raise FileErrors(*problems)
    return _joined(files)


def settings_digest(snapshot: Snapshot) -> str:
    """Return a digest that changes when `reconciler.yaml` or a policy does."""
    return load.identity(snapshot, filter(None, [configuration_file(snapshot), *_policy_files(snapshot)]))


@cache
def built_in() -> PolicyFile:
    """Return the shipped policies that a plan needs, which are all but the health rules."""
    if not (files := sorted(SHIPPED.glob("*.yaml"))):
        raise SourceError(f"The built-in policies are missing from {SHIPPED}. Install reconciler again.")
    return _joined([_shipped(file) for file in files if file != _HEALTH])


def with_health_rule(rules: KindRules) -> KindRules:
    """Return a kind's rules with the shipped health rule, unless a user's policy gives one."""
    if rules.health is not None or not is_custom(rules.group):
        return rules
    return replace(rules, health=_health_rule(rules.group, rules.kind))


@cache
def _health_rule(group: str, kind: str) -> HealthRule | None:
    for entry in reversed(_shipped(_HEALTH).kinds):
        if fnmatchcase(group, entry.group) and entry.kind in (kind, "*"):
            return entry.health
    return None


@cache
def _shipped(file: Path) -> PolicyFile:
    """Read it with the fast parser, and unchecked. The tests read it as they would a user's."""
    data = file.read_bytes()
    key = ("shipped", digest(data))
    if (policy := results.load(key, PolicyFile)) is None:
        from reconciler.source.parse.documents import documents

        policy = msgspec.convert(next(documents(data.decode())).value, PolicyFile)
        results.store(key, policy)
    return policy


def _policy_files(snapshot: Snapshot) -> list[str]:
    folder = snapshot.resolve(posixpath.join(snapshot.base, FOLDER))
    paths = snapshot.under(folder)
    return [path for path in paths if path.endswith((".yaml", ".yml")) and posixpath.dirname(path) == folder]


def _joined(files: Sequence[PolicyFile]) -> PolicyFile:
    return PolicyFile(
        kinds=tuple(kind for file in files for kind in file.kinds),
        ignore=tuple(ignore for file in files for ignore in file.ignore),
        rules=tuple(rule for file in files for rule in file.rules),
    )


def _faults(policy: PolicyFile) -> Iterator[Fault]:
    for section, scopes in (("ignore", policy.ignore), ("rules", policy.rules)):
        for index, scope in enumerate(scopes):
            for at, name in enumerate(scope.kinds):
                yield from attempt((section, index, "kinds", at), _kind_name, name)
    for index, kind in enumerate(policy.kinds):
        yield from attempt(("kinds", index, "kind"), _kind_name, kind.kind)
        for key in ("healthy", "failed", "paused", "silent") if kind.health else ():
            yield from attempt(("kinds", index, "health", key), _on_object, getattr(kind.health, key))
        for at, condition in enumerate(kind.automatic):
            yield from attempt(("kinds", index, "automatic", at), _on_object, condition)
        if kind.health and not kind.health.healthy and not is_custom(kind.group):
            yield ("kinds", index, "health"), "lacks healthy, which a built-in kind needs. Add it, or name the group."
    for index, rule in enumerate(policy.rules):
        yield from attempt(("rules", index, "when"), _on_change, rule.when)
        yield from attempt(("rules", index, "require"), _on_object, rule.require)
        if rule.verdict == "allow" and "data-loss" in rule.risks:
            cause = "no rule may allow data-loss. Approve each object by name, with --approve or a commit trailer."
            yield ("rules", index, "risks"), cause


def _faults_of_team(policy: PolicyFile) -> Iterator[Fault]:
    yield from _faults(policy)
    cause = "could loosen the platform's policies, and a team's can only tighten them. Ask to have it added there."
    for index in range(len(policy.ignore)):
        yield ("ignore", index), cause
    for index, rule in enumerate(policy.rules):
        if rule.verdict == "allow":
            yield ("rules", index, "verdict"), cause
    for index, kind in enumerate(policy.kinds):
        stricter = KindRules(kind.kind, kind.group, holds_data=kind.holds_data or None)
        stricter = replace(stricter, secret_fields=kind.secret_fields, recreate_outage=kind.recreate_outage)
        yield from (
            (("kinds", index, key), cause) for key, value in asdict(kind).items() if value != getattr(stricter, key)
        )


def _kind_name(text: str) -> None:
    """Refuse a name that no object can match, which would otherwise be ignored in silence."""
    if not re.fullmatch(r"\*|[A-Za-z][A-Za-z0-9-]*(\.[A-Za-z0-9-]+)*", text):
        raise ValueError(f"{text!r} is not a kind. Write it as in Deployment, one to an item.")
