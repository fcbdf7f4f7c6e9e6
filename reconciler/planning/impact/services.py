"""Keeping ready pods behind each Service while its selector, or the workloads that it selects, change."""

from collections.abc import Sequence

import msgspec

from reconciler.kube import selectors, workloads
from reconciler.kube.kinds import SERVICE
from reconciler.model.objects import Json, Key, Live
from reconciler.model.paths import get
from reconciler.model.plan import Removal
from reconciler.model.text import plural, some
from reconciler.planning.impact import borrowers
from reconciler.planning.impact.changes import Changes, Form, Write, form_of
from reconciler.planning.impact.impact import NOTHING, Impact, merged, noting, risking
from reconciler.planning.impact.removal import running_pods
from reconciler.planning.impact.serving import Serving, overlaps
from reconciler.planning.impact.surroundings import Surroundings


class Switch(msgspec.Struct, frozen=True):
    """A Service's move to another selector."""

    follows: Sequence[Key] = ()
    """The workloads whose pods must be ready first."""
    overlapping: Sequence[Key] = ()
    """Those of them whose old pods must keep serving until then."""
    impact: Impact = NOTHING


def switches(write: Write) -> bool:
    """Return whether it gives a Service another selector."""
    if write.key.group_kind != SERVICE:
        return False
    old, new = get(write.old.body, "spec.selector"), get(write.new.body, "spec.selector")
    return bool(old and new and old != new)


def judge_switch(service: Write, serving: Serving) -> Switch:
    """Return what a Service whose selector changes must wait for, or why it would be left with no pod."""
    namespace = service.key.namespace
    old, new = service.old.body["spec"]["selector"], service.new.body["spec"]["selector"]
    before, after = serving.ready(namespace, old), serving.ready(namespace, new)
    if before is not None and after is not None and {pod.uid for pod in before} <= {pod.uid for pod in after}:
        return Switch()
    selected = _selected_writes(namespace, new, serving.changes)
    why_idle = {write.key: serving.why_idle(write, old, new) for write in selected}
    idle = noting(*(f"{key} {why}" for key, why in why_idle.items() if why))
    starting = [write for write in selected if not why_idle[write.key]]
    if not starting:
        return Switch(impact=merged(idle, _to_running_pods(namespace, new, before, after, serving)))
    return Switch(
        [write.key for write in starting],
        [write.key for write in starting if overlaps(write, old) and write.new.template],
        merged(idle, noting("switches only once the pods that it will select are ready")),
    )


def _selected_writes(namespace: str, selector: Json, changes: Changes) -> list[Write]:
    nearby = (write for write in changes.verified if write.key.namespace == namespace and write.behaviour.serves)
    return [write for write in nearby if selectors.matches(selector, borrowers.labels_of(write.new, changes))]


def _to_running_pods(
    namespace: str, selector: Json, before: list[Live] | None, after: list[Live] | None, serving: Serving
) -> Impact:
    """Judge a switch to a selector for which the commit starts no pod."""
    if before is None or after is None:
        return risking("unknown", "unknown whether any ready pod matches the new selector: we may not list pods")
    if staying := serving.staying(namespace, after, selector):
        return noting(f"moves traffic from {plural(len(before), 'ready pod')} to {len(staying)}")
    verb = "will be left to match" if after else "matches"
    return risking("outage", f"no ready pod {verb} {selectors.show(selector)}; {len(before)} match the old selector")


def left_to_others(removal: Removal, changes: Changes, surroundings: Surroundings) -> list[tuple[Live, list[Key]]]:
    """Return the Services that go on selecting a workload that goes, each with the others in git that it selects."""
    if not workloads.behaviour(removal.rules).serves:
        return []
    found = []
    for service in surroundings.of(SERVICE, removal.key.namespace):
        selector, write = get(service.body, "spec.selector"), changes.writes.get(service.key)
        stays = service.key in changes.desired and not (write and write.touches("spec.selector"))
        if stays and selectors.matches(selector, borrowers.labels_of(form_of(removal), changes)):
            found.append((service, _selected_in_git(service.key.namespace, selector, changes)))
    return [(service, others) for service, others in found if others]


def _selected_in_git(namespace: str, selector: Json, changes: Changes) -> list[Key]:
    found = []
    for key, desired in changes.desired.items():
        if key.namespace != namespace:
            continue
        rules = changes.rulebook.rules_of(key.group_kind)
        if workloads.behaviour(rules).serves:
            labels = borrowers.labels_of(Form(key, rules, desired.manifest.body()), changes)
            if selectors.matches(selector, labels):
                found.append(key)
    return found


def judge_removal(removal: Removal, serving: Serving) -> Impact:
    """Judge a workload whose Services are left to others, which may have no pods."""
    left = left_to_others(removal, serving.changes, serving.surroundings)
    if not left or not running_pods(removal, serving.surroundings):
        return NOTHING
    reasons = [
        f"{service.key} would have no ready pod, since {some(others, 3)} will have none"
        for service, others in left
        if _is_left_empty(service, others, serving)
    ]
    return risking("outage", *reasons) if reasons else NOTHING


def _is_left_empty(service: Live, others: list[Key], serving: Serving) -> bool:
    namespace, selector = service.key.namespace, service.body["spec"]["selector"]
    written = [serving.changes.writes[key] for key in others if key in serving.changes.writes]
    if any(write.prediction.unverified or not serving.why_idle(write, selector, selector) for write in written):
        return False
    ready = serving.ready(namespace, selector)
    if ready is None:
        return len(written) == len(others)
    return bool(ready) and not serving.staying(namespace, ready, selector)
