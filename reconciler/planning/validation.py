"""Our own checks on manifests. They need no cluster."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from reconciler.kube import annotations, selectors, workloads
from reconciler.kube.definitions import defined_by
from reconciler.kube.kinds import AUTOSCALER_KINDS, SERVICE
from reconciler.model.app import App
from reconciler.model.names import WAVE
from reconciler.model.objects import Json, Key, Manifest, Resource, group_of
from reconciler.model.outcome import Problem
from reconciler.model.paths import get
from reconciler.model.plan import Desired
from reconciler.model.policy import KindRules, Rule
from reconciler.model.text import some
from reconciler.planning.desired.autoscalers import target_of, workload_of
from reconciler.planning.desired.confinement import confined
from reconciler.planning.desired.resolve import resolve
from reconciler.planning.gate.offline import refuses
from reconciler.planning.gate.rules import violates
from reconciler.planning.impact.changes import Changes, Form, Write, form_of
from reconciler.planning.notes import problem
from reconciler.planning.rulebook import Rulebook, in_scope

_CLUSTER_SCOPED = ("Namespace", "Node", "PersistentVolume", "CustomResourceDefinition", "APIService")


class Validation(NamedTuple):
    errors: list[Problem]
    warnings: list[Problem]
    undecided: tuple[str, ...]
    """The `deny` rules that only a plan can decide. Each has a warning."""


def selector_fault(rules: KindRules, body: Json) -> str | None:
    """Return how a workload's selector misses its own template, if it does."""
    selector, labels = workloads.selector_of(rules, body), workloads.pod_labels(rules, body)
    if not selectors.requirements(selector) or not workloads.template_of(rules, body):
        return None
    if selectors.matches(selector, labels):
        return None
    return (
        f"selector {selectors.show(selector)} does not match template labels {selectors.show(labels) or '(none)'}. "
        "Make them agree."
    )


def faults(rules: KindRules, body: Json, live: Json) -> tuple[list[str], list[str]]:
    """Return errors, and warnings for what is already so in the cluster and is not being changed."""
    errors, warnings = [], []
    fault = selector_fault(rules, body)
    if fault and fault == selector_fault(rules, live):
        warnings.append(fault)
    elif fault:
        errors.append(fault)
    if annotations.wave(body) is None:
        errors.append(f'its wave is not a whole number. Write it like {WAVE}: "-1".')
    return errors, warnings


def validate(manifests: Sequence[Manifest], app: App, rulebook: Rulebook) -> Validation:
    """Return errors and warnings. With no cluster to ask, every kind is taken to exist."""
    assumed = {
        (m.api_version, m.kind): Resource(m.api_version, m.kind, "", namespaced=not _cluster_scoped(m))
        for m in manifests
    }
    desired, errors, _, _ = confined(resolve(manifests, assumed | defined_by(manifests), app.namespace), app)
    warnings, undecided = [], defaultdict(list)
    for key, wanted in desired.items():
        body = wanted.manifest.body()
        wrong, _ = faults(rulebook.rules_of(key.group_kind), body, {})
        errors += [problem(wanted, fault) for fault in wrong]
        for rule in rulebook.policy.user.rules:
            cause = rule.message or rule.require or rule.when or "it covers this object"
            refused = rule.verdict == "deny" and refuses(rule, key, wanted.manifest, app.name)
            if refused:
                errors.append(problem(wanted, f"denied by rule {rule.name}: {cause}"))
            elif refused is None:
                undecided[rule.name].append(key)
            elif _may_be_held(rule, key, body):
                warnings.append(problem(wanted, f"breaks rule {rule.name}: {cause}"))
    warnings += (_undecided(name, keys) for name, keys in undecided.items())
    return Validation(errors, warnings + _without_target(desired.values(), desired, rulebook), tuple(undecided))


def _undecided(rule: str, keys: Sequence[Key]) -> Problem:
    return Problem(
        f"rule {rule} cannot be decided for {some(keys)}: it depends on the server's defaults or on what is live. "
        "Run `reconciler plan`."
    )


def _may_be_held(rule: Rule, key: Key, body: Json) -> bool:
    is_standing = bool(rule.require) and not rule.when and rule.verdict == "hold"
    return is_standing and in_scope(rule, key, get(body, "metadata.labels", {})) and violates(rule, body)


def _cluster_scoped(manifest: Manifest) -> bool:
    built_in = group_of(manifest.api_version).endswith("k8s.io") or manifest.api_version == "v1"
    named_so = manifest.kind.startswith(("Cluster", "Validating", "Mutating")) or manifest.kind.endswith("Class")
    return built_in and (named_so or manifest.kind in _CLUSTER_SCOPED)


def lost_targets(changes: Changes) -> list[Problem]:
    """Return a warning for each Service and autoscaler whose target this commit removes or relabels."""
    updates = [write for write in changes.writes.values() if write.live]
    gone = [form_of(removal) for removal in changes.removals if removal.rules.pod_template]
    gone += [write.old for write in filter(_relabels, updates)]
    retargeted = {write.key for write in filter(_retargets, updates)}
    namespaces = {form.key.namespace for form in gone} | {key.namespace for key in retargeted}
    if not namespaces:
        return []
    nearby = {key: wanted for key, wanted in changes.desired.items() if key.namespace in namespaces}
    pointers = (wanted for key, wanted in nearby.items() if key.group_kind in (SERVICE, *AUTOSCALER_KINDS))
    affected = (wanted for wanted in pointers if wanted.key in retargeted or _points_at(wanted, gone))
    return _without_target(affected, nearby, changes.rulebook)


def _retargets(write: Write) -> bool:
    return write.touches("spec.scaleTargetRef") or write.touches("spec.selector")


def _relabels(write: Write) -> bool:
    return bool(write.rules.pod_template) and write.touches(f"{write.rules.pod_template}.metadata.labels")


def _points_at(pointer: Desired, forms: Sequence[Form]) -> bool:
    body = pointer.manifest.body()
    selector, target = get(body, "spec.selector"), workload_of(target_of(pointer.key, body))
    beside = (form for form in forms if form.key.namespace == pointer.key.namespace)
    return any(selectors.matches(selector, form.labels) or target == workload_of(form.key) for form in beside)


def _without_target(subjects: Iterable[Desired], desired: Mapping[Key, Desired], rulebook: Rulebook) -> list[Problem]:
    targets, templates = set(map(workload_of, desired)), _PodLabels(desired, rulebook)
    found = []
    for wanted in subjects:
        if wanted.key.group_kind in AUTOSCALER_KINDS:
            target = workload_of(target_of(wanted.key, wanted.manifest.body()))
            if target not in targets:
                found.append(problem(wanted, f"its target {target.kind} {target.name} is not in this app"))
        elif wanted.key.group_kind == SERVICE:
            selector = get(wanted.manifest.body(), "spec.selector")
            if selector and isinstance(selector, dict) and not templates.match(wanted.key.namespace, selector):
                message = f"its selector {selectors.show(selector)} matches no workload in this app"
                found.append(problem(wanted, message))
    return found


class _PodLabels:
    """The pod labels of the workloads in git, indexed so that thousands of Services can be matched."""

    def __init__(self, desired: Mapping[Key, Desired], rulebook: Rulebook) -> None:
        self._by_label: defaultdict[tuple[str, str, str], list[dict[str, str]]] = defaultdict(list)
        for key, wanted in desired.items():
            rules = rulebook.rules_of(key.group_kind)
            labels = workloads.pod_labels(rules, wanted.manifest.body()) if rules.stage == "workloads" else {}
            for name, value in labels.items():
                self._by_label[key.namespace, name, str(value)].append(labels)

    def match(self, namespace: str, selector: Json) -> bool:
        options = [self._by_label[namespace, name, str(value)] for name, value in selector.items()]
        return any(selectors.matches(selector, labels) for labels in min(options, key=len))
