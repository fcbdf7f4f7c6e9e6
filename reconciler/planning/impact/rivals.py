"""The workloads of a plan that go, and those whose new pods may need what they have."""

from collections.abc import Iterable

from reconciler.kube import workloads
from reconciler.model.objects import Key, Live
from reconciler.model.paths import get
from reconciler.model.plan import Removal
from reconciler.planning.impact import owners
from reconciler.planning.impact.changes import Changes, Write
from reconciler.planning.impact.removal import running_pods
from reconciler.planning.impact.surroundings import Surroundings


def going(changes: Changes) -> list[Removal]:
    return [gone for gone in changes.removals if _stays_up(workloads.behaviour(gone.rules))]


def written(changes: Changes) -> list[Write]:
    """Return the writes to workloads, wave by wave. Within a wave, those that give pods up come first."""
    found = (write for write in changes.writes.values() if _stays_up(write.behaviour))
    valid = (write for write in found if isinstance(get(write.new.template, "spec"), dict))
    return sorted(valid, key=lambda write: (write.wave, write.growth >= 0))


def starting(changes: Changes) -> list[Write]:
    return [write for write in written(changes) if write.new.replicas != 0]


def pods_of(removals: Iterable[Removal], surroundings: Surroundings) -> dict[Key, list[Live]]:
    """Return the pods of each workload that runs some. The list is empty if we may not see them."""
    running = (gone for gone in removals if running_pods(gone, surroundings))
    return {gone.key: owners.pods_of(gone.rules, gone.live, surroundings) for gone in running}


def _stays_up(behaviour: workloads.Behaviour) -> bool:
    return behaviour.serves or behaviour.is_pod
