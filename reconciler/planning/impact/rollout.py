"""Which pods of a long-running workload a write replaces, and whether its controller or a sync does so."""

import math
from collections.abc import Iterable, Mapping, Sequence

from reconciler.kube import claims, selectors, workloads
from reconciler.kube.kinds import CLAIM, NODE, REPLICA_SET, REVISION, VOLUME
from reconciler.kube.pods import ordinal
from reconciler.model.objects import Json, Live
from reconciler.model.paths import get
from reconciler.model.text import plural, some
from reconciler.planning.diff import same_template
from reconciler.planning.impact import placement
from reconciler.planning.impact.changes import Changes, Form, Write
from reconciler.planning.impact.impact import NOTHING, Fate, Impact, affecting, merged, noting, risking
from reconciler.planning.impact.placement import Placement
from reconciler.planning.impact.surroundings import Surroundings


def fate_of(write: Write, live: Live, pods: Sequence[Live], changes: Changes, surroundings: Surroundings) -> Fate:
    made_from = _templates(write, live, pods, surroundings)
    behind = _rolled(write, write.new, pods, made_from)
    rolled = behind
    if not write.touches(write.rules.pod_template):
        rolled = _without(behind, _rolled(write, write.old, pods, made_from))
    ours, why_ours = _replaced_by_us(write, pods, rolled)
    misplaced, placing = _placement(write, pods, rolled, changes, surroundings)
    dropped: Sequence[Live] = []
    if write.behaviour.per_node:
        dropped = misplaced
    elif workloads.is_on_delete(write.new.body):
        ours = _union(ours, misplaced)
    if write.behaviour.numbered:
        dropped = _renumbered(write, pods)
    evicted = _evicted(write, ours)
    replaced = _outlasting_scaling(write, _without(_union(rolled, ours), dropped))
    impact = merged(
        _why_these(write, pods, rolled),
        why_ours,
        placing,
        _manner(write, pods, replaced, evicted),
        affecting("stop", len(dropped)),
    )
    return Fate(pods, [*replaced, *dropped], _union(behind, ours, dropped), evicted, impact)


def why_held_back(form: Form) -> str | None:
    """Return why a new template would reach no running pod, if it would not."""
    if workloads.is_paused(form.rules, form.body):
        return "it is paused: pods keep the old template until it is resumed"
    if workloads.is_on_delete(form.body):
        return "its strategy is OnDelete: pods keep the old template until they are deleted"
    return None


def _union(*groups: Iterable[Live]) -> list[Live]:
    return list({pod.uid: pod for group in groups for pod in group}.values())


def _without(pods: Iterable[Live], others: Iterable[Live]) -> list[Live]:
    uids = {pod.uid for pod in others}
    return [pod for pod in pods if pod.uid not in uids]


def _templates(write: Write, live: Live, pods: Sequence[Live], surroundings: Surroundings) -> dict[str, Json]:
    """Return the template that each pod was made from, by the pod's UID."""
    children = surroundings.children(live)
    # A pod that none of its revisions accounts for was adopted, and the controller takes it to be out of date.
    has_revisions = any(child.key.group_kind == REVISION for child in children)
    found = dict.fromkeys((pod.uid for pod in pods), {} if has_revisions else write.old.template)
    for child in children:
        if child.key.group_kind == REPLICA_SET and write.behaviour.rolls_replica_sets:
            found |= {pod.uid: child.body["spec"]["template"] for pod in surroundings.children(child)}
        elif child.key.group_kind == REVISION:
            names = (child.key.name, child.labels.get("controller-revision-hash", child.key.name))
            made = (pod.uid for pod in pods if pod.labels.get("controller-revision-hash") in names)
            found |= dict.fromkeys(made, get(child.body, "data.spec.template", {}))
    return found


def _rolled(write: Write, form: Form, pods: Sequence[Live], made_from: Mapping[str, Json]) -> list[Live]:
    """Return the pods that the controller replaces when the workload has this form."""
    if why_held_back(form):
        return []
    if write.behaviour.numbered:
        pods = [pod for pod in pods if ordinal(pod) >= workloads.first_updated(form.body)]
    # Thousands of pods may share one template.
    templates = {id(template): template for template in made_from.values()}
    outdated = {identity for identity, template in templates.items() if not same_template(template, form.template)}
    return [pod for pod in pods if id(made_from[pod.uid]) in outdated]


def _why_these(write: Write, pods: Sequence[Live], rolled: Sequence[Live]) -> Impact:
    """Return why the pods that roll are not the ones that the diff suggests."""
    if not write.touches(write.rules.pod_template):
        why = "the template is unchanged, but these pods are behind it and were held back until now"
        return noting(why) if rolled else NOTHING
    held_back = why_held_back(write.new)
    if pods and held_back:
        return noting(held_back)
    partition = workloads.partition(write.new.body)
    return noting(f"partition {partition} keeps lower pods on the old template") if partition else NOTHING


def _replaced_by_us(write: Write, pods: Sequence[Live], rolled: Sequence[Live]) -> tuple[Sequence[Live], Impact]:
    """Return the pods that have to be replaced although no controller will do it, and why."""
    if write.behaviour.never_rolls and (rolled or _releases(write, pods)):
        return pods, noting(f"Kubernetes never rolls a {write.key.kind}, so sync replaces its pods in turn")
    if write.recreated and claims.template_names(write.new.body) - claims.template_names(write.old.body):
        return pods, noting("a running pod cannot mount a new claim, so its pods are replaced in turn")
    unfinished = write.intent.hand_over.evict if write.intent.hand_over else ()
    return [pod for pod in pods if pod.uid in unfinished], NOTHING


def _releases(write: Write, pods: Sequence[Live]) -> bool:
    """Return whether its new selector misses one of its pods."""
    if not write.rules.selector or not write.touches(write.rules.selector):
        return False
    return not all(selectors.matches(write.new.selector, pod.labels) for pod in pods)


def _evicted(write: Write, ours: Sequence[Live]) -> Sequence[Live]:
    outlasting = _outlasting_scaling(write, ours)
    # A ReplicaSet's controller chooses for itself which pods scaling removes, and removes none that it has released.
    if write.behaviour.never_rolls and (outlasting or _releases(write, ours)):
        return ours
    return outlasting


def _manner(write: Write, pods: Sequence[Live], replaced: Sequence[Live], evicted: Sequence[Live]) -> Impact:
    """Return how the pods are replaced, and what that risks."""
    count, body = len(replaced), write.new.body
    if workloads.is_on_delete(body):
        why = "Kubernetes would leave these pods as they are, so sync evicts them, one at a time"
        return merged(affecting("evict", count), risking("eviction", why) if evicted else NOTHING)
    if workloads.stops_all_first(body):
        outage = risking("outage", "its Recreate strategy stops every old pod before a new one starts")
        return merged(affecting("stop-then-start", count), outage if replaced and write.recreated else NOTHING)
    spared = len(_outlasting_scaling(write, pods)) - count
    return merged(affecting("roll", count), downtime(write.new, count, spared))


def downtime(form: Form, rolled: int, spared: int = 0) -> Impact:
    """Return the downtime of a rolling update, if the controller may take down all of a workload's pods at once.

    `spared` counts the running pods that stay. Those that scaling adds are new too, and may never be ready.
    """
    wanted = form.replicas or rolled + spared
    running = min(wanted, rolled + spared)
    # The controller's allowance is of the new count, and added pods use it up until they are ready.
    if not rolled or rolled < running or _down_at_once(form, wanted) < wanted:
        return NOTHING
    which = "its only pod stops" if running == 1 else "all its pods may stop"
    return Impact(downtime=True, reasons=(f"{form.key} is down for a while: {which} before a new one is ready",))


def _down_at_once(form: Form, pods: int) -> int:
    """Return how many old pods may be stopped without waiting for a new one to be ready."""
    behaviour = workloads.behaviour(form.rules)
    if workloads.stops_all_first(form.body):
        return pods
    if behaviour.never_rolls:
        return 1
    field = "spec.updateStrategy.rollingUpdate" if behaviour.rolls_pods else "spec.strategy.rollingUpdate"
    unavailable = str(get(form.body, f"{field}.maxUnavailable", 0))
    number = unavailable.removesuffix("%")
    down = int(number) if number.isdecimal() else 0
    if unavailable.endswith("%"):
        down = math.ceil(down * pods / 100) if behaviour.per_node else down * pods // 100
    surge = get(form.body, f"{field}.maxSurge", 0 if behaviour.rolls_pods else 1)
    return max(down, 1 if surge in (0, "0%") else 0)


def _placement(
    write: Write, pods: Sequence[Live], rolled: Sequence[Live], changes: Changes, surroundings: Surroundings
) -> tuple[Sequence[Live], Impact]:
    """Return the pods that the new rules bar from their nodes, and what follows from those rules."""
    if not placement.changed(write):
        return [], NOTHING
    down_first = _takes_pods_down_first(write, pods, rolled)
    unknown = NOTHING
    if not _placement_known(write, surroundings):
        why = "unknown which pods must move, or whether any node fits: we may not list nodes or volumes"
        unknown = risking("unknown", why) if down_first else noting(why)
    if not surroundings.knows(NODE):
        return [], unknown
    found = placement.place(write, pods, changes, surroundings)
    parts = [unknown, noting(*_moves_in_words(found, rolls_all=bool(rolled) and len(rolled) == len(pods)))]
    if found.nowhere:
        parts.append(Impact(warnings=(f"{found.nowhere}, so new pods will stay pending",)))
    if found.nowhere and down_first:
        parts.append(risking("no-node-fits", f"{found.nowhere}, and old pods go down before new ones start"))
    return found.must_move, merged(*parts)


def _placement_known(write: Write, surroundings: Surroundings) -> bool:
    if not claims.mounted(write.rules, write.old.body):
        return surroundings.knows(NODE)
    return surroundings.knows(NODE) and surroundings.knows(VOLUME) and surroundings.knows(CLAIM, write.key.namespace)


def _moves_in_words(found: Placement, *, rolls_all: bool) -> Iterable[str]:
    if found.must_move:
        places = some(f"{pod.key.name} on {pod.body['spec']['nodeName']}" for pod in found.must_move)
        yield f"{plural(len(found.must_move), 'pod')} must move: {places}"
    if found.may_stay:
        yield f"{plural(len(found.may_stay), 'pod')} may stay: {some(pod.key.name for pod in found.may_stay)}"
    if found.may_stay and rolls_all:
        yield "the controller rolls every pod anyway"
    if found.grower:
        yield needs_new_node(found.grower)
    if found.new_nodes:
        yield f"starts a pod on {plural(found.new_nodes, 'more node')}"


def needs_new_node(grower: str) -> str:
    return f"new pods need a node that {grower} has yet to add"


def _takes_pods_down_first(write: Write, pods: Sequence[Live], rolled: Sequence[Live]) -> bool:
    if pods and (write.behaviour.per_node or workloads.is_on_delete(write.new.body)):
        return True
    return bool(rolled) and stops_before_starting(write)


def stops_before_starting(write: Write) -> bool:
    """Return whether its controller stops an old pod without waiting for a new one to be ready."""
    body = write.new.body
    if write.behaviour.per_node:
        return get(body, "spec.updateStrategy.rollingUpdate.maxSurge", 0) in (0, "0%")
    if write.behaviour.rolls_pods or workloads.stops_all_first(body):
        return True
    return not write.behaviour.never_rolls and _down_at_once(write.new, write.new.replicas or 0) > 0


def _renumbered(write: Write, pods: Sequence[Live]) -> Sequence[Live]:
    """Return the pods that a moved `ordinals.start` stops, beyond those that scaling removes."""
    if not write.touches("spec.ordinals"):
        return []
    outside = [pod for pod in pods if ordinal(pod) not in workloads.ordinals(write.new.body)]
    return outside[max(-write.growth, 0) :]


def _outlasting_scaling(write: Write, pods: Sequence[Live]) -> Sequence[Live]:
    if write.behaviour.numbered:
        return sorted((pod for pod in pods if ordinal(pod) in workloads.ordinals(write.new.body)), key=ordinal)
    return pods[max(-write.growth, 0) :]
