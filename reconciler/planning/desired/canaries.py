"""Services that a canary controller has pointed at its own copy of a workload, and the workloads that it copied."""

from collections.abc import Iterator, Mapping, Sequence

import msgspec

from reconciler.kube import fields, marks, ownership, selectors, workloads
from reconciler.kube.kinds import DAEMON_SET, DEPLOYMENT, SERVICE
from reconciler.model import paths
from reconciler.model.objects import Json, Key, Live
from reconciler.model.outcome import Problem
from reconciler.model.paths import Path
from reconciler.model.plan import Autoscaler, Desired
from reconciler.model.record import Entry
from reconciler.planning.desired import autoscalers
from reconciler.planning.desired.autoscalers import Workload, workload_of
from reconciler.planning.desired.found import Found
from reconciler.planning.notes import problem
from reconciler.planning.rulebook import Rulebook

_COPIED = (DEPLOYMENT, DAEMON_SET)
_SELECTOR, _PORTS, _COUNT = ("spec", "selector"), ("spec", "ports"), ("spec", "replicas")


class Diversions(msgspec.Struct, frozen=True):
    ignored: Mapping[Key, tuple[Path, ...]] = {}
    """For each Service, the fields that are the controller's."""
    scalers: Mapping[Workload, Autoscaler] = {}
    kept: Sequence[Problem] = ()
    abandoned: Mapping[Key, int] = {}
    """The workloads that are still at 0 though their copies go or are gone, each with its copy's count."""


def lists(desired: Mapping[Key, Desired], live: Mapping[Key, Live]) -> set[tuple[tuple[str, str], str]]:
    """Return the kinds and namespaces in which to look for copies. Most plans have none."""
    return {(kind, service.key.namespace) for service, _ in _rewritten(desired, live) for kind in _COPIED}


def find(
    desired: Mapping[Key, Desired],
    found: Found,
    inventory: Mapping[Key, Entry],
    scalers: Mapping[Workload, Autoscaler],
    leaving: Sequence[Live],
    rulebook: Rulebook,
) -> Diversions:
    """Return what is a controller's for as long as its copy exists. `leaving` is what the commit deletes."""
    ignored, kept = {}, []
    taken: dict[Workload, Autoscaler] = {}
    gone = {live.uid for live in leaving}
    released = {target: 0 for one in leaving if (target := autoscalers.copied_by(one.key, one.body))}
    for service, manager in _rewritten(desired, found.live):
        wanted = desired[service.key]
        if _is_changed_by_git(service, inventory.get(service.key)):
            continue
        originals = list(_selected_by(wanted, desired, rulebook))
        every = list(_copies(service, found.neighbours or (), rulebook))
        copies = [one for one in every if not one.deleting and one.controller not in gone]
        vouched = any(_scales(manager, key, found, scalers) for key in originals)
        if found.neighbours is None:
            is_diverted = vouched
        else:
            is_diverted = any(vouched or one.controller or _writers(one, ("spec",), manager) for one in copies)
        if is_diverted:
            ignored[service.key] = (_SELECTOR, _PORTS) if _writers(service, _PORTS, manager) else (_SELECTOR,)
            taken |= {workload_of(key): Autoscaler(None, f"scaled by {manager}") for key in originals}
            kept.append(problem(wanted, "selector kept, because a controller has pointed it at its own copy"))
        else:
            count = max((paths.get(one.body, _COUNT, 0) for one in every), default=0)
            released |= {workload_of(key): count for key in originals if _scales(manager, key, found, {})}
    for workload in (*taken, *(workload for workload, scaler in scalers.items() if scaler.for_canary)):
        released.pop(workload, None)
    freed = (key for key in desired if workload_of(key) in released and key in found.live) if released else ()
    idle = {key: released[workload_of(key)] for key in freed if paths.get(found.live[key].body, _COUNT) == 0}
    return Diversions(ignored, taken, kept, idle)


def _is_changed_by_git(service: Live, entry: Entry | None) -> bool:
    """Return whether the selector still has all that git last applied, so that only git has changed that part."""
    if entry is None or entry.marks is None:
        return False
    part, is_whole = marks.gits_part(fields.field_at(_SELECTOR), _selector(service.body), entry.marks.gits)
    return is_whole and part is not None


def _rewritten(desired: Mapping[Key, Desired], live: Mapping[Key, Live]) -> Iterator[tuple[Live, str]]:
    """Yield each Service in whose selector a controller has changed what git says, with that controller."""
    for key, service in live.items():
        # Few Services have a second manager, and the others need not be decoded.
        if key.group_kind != SERVICE or key not in desired or service.raw.count(b'"manager":') < 2:
            continue
        if controllers := service.cached(_writers, _SELECTOR):
            wanted = _selector(desired[key].manifest.body())
            if wanted and not wanted.items() <= _selector(service.body).items():
                yield service, controllers[0]


def _writers(live: Live, path: tuple[str, ...], named: str | None = None) -> list[str]:
    """Return the controllers that have written to this part of the object."""
    steps = [f"f:{step}" for step in path]
    controllers = (entry for entry in live.managers if ownership.role(entry) == "controller")
    found = (entry["manager"] for entry in controllers if paths.get(entry, ("fieldsV1", *steps)) is not None)
    return [manager for manager in found if named in (None, manager)]


def _selector(service: Json) -> Json:
    found = paths.get(service, _SELECTOR)
    return found if isinstance(found, dict) else {}


def _selected_by(service: Desired, desired: Mapping[Key, Desired], rulebook: Rulebook) -> Iterator[Key]:
    selector = _selector(service.manifest.body())
    for key, one in desired.items():
        if key.group_kind in _COPIED and key.namespace == service.key.namespace:
            labels = workloads.pod_labels(rulebook.rules_of(key.group_kind), one.manifest.body())
            if selectors.matches(selector, labels):
                yield key


def _copies(service: Live, neighbours: Sequence[Live], rulebook: Rulebook) -> Iterator[Live]:
    """Yield the workloads behind the Service that are no app's."""
    for one in neighbours:
        if one.key.namespace == service.key.namespace and not ownership.applied_by(one, one.app):
            labels = workloads.pod_labels(rulebook.rules_of(one.key.group_kind), one.body)
            if selectors.matches(_selector(service.body), labels):
                yield one


def _scales(manager: str, workload: Key, found: Found, scalers: Mapping[Workload, Autoscaler]) -> bool:
    """Return whether a canary controller's object names this workload, or this controller has set its count."""
    scaler = scalers.get(workload_of(workload))
    if scaler and scaler.for_canary:
        return True
    return workload in found.live and bool(_writers(found.live[workload], _COUNT, manager))
