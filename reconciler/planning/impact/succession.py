"""New workloads that take the place of ones that go, and the count that each new workload starts with."""

from collections.abc import Mapping, Sequence

import msgspec

from reconciler.kube import claims, selectors, workloads
from reconciler.kube.kinds import SERVICE
from reconciler.model.objects import Json, Key
from reconciler.model.paths import get
from reconciler.model.plan import Removal
from reconciler.model.text import plural
from reconciler.planning.desired.autoscalers import workload_of
from reconciler.planning.impact import likeness
from reconciler.planning.impact.changes import Changes, Form, Write, form_of
from reconciler.planning.impact.impact import NOTHING, Impact, merged, noting
from reconciler.planning.impact.surroundings import Surroundings


class Start(msgspec.Struct, frozen=True):
    """How a workload that is created begins."""

    predecessor: Form | None = None
    replicas: int | None = None
    """The count to create it with, in place of git's."""
    impact: Impact = NOTHING

    def count_for(self, write: Write) -> int | None:
        return write.new.replicas if self.replicas is None else self.replicas


def starts(changes: Changes, surroundings: Surroundings) -> dict[Key, Start]:
    """Return a start for every write. That of an object which exists says nothing."""
    predecessors = _predecessors(changes, surroundings)
    return {key: _start(write, predecessors.get(key)) for key, write in changes.writes.items()}


def _predecessors(changes: Changes, surroundings: Surroundings) -> dict[Key, Form]:
    """Pair each workload that goes with a new one in its namespace that takes its place."""
    created = [write for write in changes.writes.values() if write.live is None and write.behaviour.serves]
    found: dict[Key, Form] = {}
    for removal in changes.removals:
        if not workloads.behaviour(removal.rules).serves:
            continue
        free = [new for new in created if new.key.namespace == removal.key.namespace and new.key not in found]
        if heirs := _heirs(removal, free, changes, surroundings):
            found[heirs[0].key] = form_of(removal)
    return found


def _heirs(removal: Removal, free: Sequence[Write], changes: Changes, surroundings: Surroundings) -> list[Write]:
    """Return the new workloads that have its labels, its Service or its autoscaler."""
    if not free:
        return []
    old = form_of(removal)
    selecting = _selectors_after(old, changes.writes, surroundings)
    scaler = changes.autoscalers.get(workload_of(old.key))

    def takes_over(write: Write) -> bool:
        own = write.intent.autoscaler
        if scaler and own and scaler.key and own.key == scaler.key:
            return True
        labels = write.new.labels
        return labels == old.labels or any(selectors.matches(selector, labels) for selector in selecting)

    return list(filter(takes_over, free)) or [write for write in free if _is_renamed(old, write.new)]


def _selectors_after(old: Form, writes: Mapping[Key, Write], surroundings: Surroundings) -> list[Json]:
    """Return what the Services that now select this workload will select after the commit."""
    found = []
    for service in surroundings.of(SERVICE, old.key.namespace):
        if selectors.matches(get(service.body, "spec.selector"), old.labels):
            after = writes[service.key].new.body if service.key in writes else service.body
            found.append(get(after, "spec.selector"))
    return found


def _is_renamed(old: Form, new: Form) -> bool:
    """Return whether it is the same StatefulSet, although its labels and its Service were renamed with it."""
    shares_template = bool(claims.template_names(old.body) & claims.template_names(new.body))
    return shares_template and not set(likeness.traits(old)).isdisjoint(likeness.traits(new))


def _start(write: Write, predecessor: Form | None) -> Start:
    replicas, why = _starting_count(write, predecessor)
    if predecessor is None:
        return Start(None, replicas, why)
    return Start(predecessor, replicas, merged(noting(succeeds(predecessor.key)), why))


def succeeds(predecessor: Key) -> str:
    return f"succeeds {predecessor}, which goes once this is healthy"


def _starting_count(write: Write, predecessor: Form | None) -> tuple[int | None, Impact]:
    if write.live or not write.rules.replicas:
        return None, NOTHING
    scaler, resumed, in_git = write.intent.autoscaler, write.intent.hand_over, write.new.replicas is not None
    if resumed and resumed.replicas is not None and (scaler or not in_git):
        return resumed.replicas, NOTHING
    if scaler is None:
        return None, NOTHING
    inherited = predecessor.replicas if predecessor else None
    if inherited and not scaler.leaving:
        return inherited, noting(f"starts with the {plural(inherited, 'replica')} that it inherits ({scaler.title})")
    if scaler.key and not in_git:
        return scaler.minimum, noting(f"starts with {plural(scaler.minimum, 'replica')}, the minimum of {scaler.title}")
    return None, NOTHING
