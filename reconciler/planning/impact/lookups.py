"""Which lists the judges need, so that the cluster is asked only about what the changes can reach."""

from collections.abc import Iterator

from reconciler.kube import claims, selectors, workloads
from reconciler.kube.kinds import (
    CLAIM,
    DEFINITION,
    NAMESPACE,
    NODE,
    POD,
    POD_OWNERS,
    REPLICA_SET,
    REVISION,
    SERVICE,
    STATEFUL_SET,
    STORAGE_CLASS,
    VOLUME,
    defined_kind,
    is_custom,
)
from reconciler.kube.pods import MOUNTABLE, claims_of
from reconciler.model.objects import Live
from reconciler.model.paths import get
from reconciler.model.plan import Removal
from reconciler.model.policy import KindRules
from reconciler.planning.desired import autoscalers
from reconciler.planning.desired.autoscalers import Limit
from reconciler.planning.impact import (
    borrowers,
    deleted_claims,
    leftovers,
    new_nodes,
    owners,
    placement,
    readers,
    reloads,
    services,
)
from reconciler.planning.impact.changes import Changes, Write
from reconciler.planning.impact.startup import questions
from reconciler.planning.impact.surroundings import DATA, EVERYTHING, UNCLASSIFIED, Lookup, Surroundings


def first(changes: Changes) -> set[Lookup]:
    """Return the lists that these changes call for by themselves."""
    found = {lookup for write in changes.writes.values() for lookup in _of_write(write)}
    found.update(lookup for removal in changes.removals for lookup in _of_removal(removal))
    found.update(_of_moves(changes))
    found.update(questions.lists(changes))
    found.update(borrowers.lists(changes))
    return found


def following(changes: Changes, surroundings: Surroundings) -> set[Lookup]:
    """Return the lists that what was found calls for in turn. Most plans need none."""
    found: set[Lookup] = set()
    deleted = [write.key for write in changes.writes.values() if write.takes_dependents]
    deleted += [removal.key for removal in changes.removals]
    for namespace in {key.namespace for key in deleted}:
        found |= surroundings.missing_owners_of(DATA, namespace)
        found |= surroundings.missing_owners_of(UNCLASSIFIED, namespace)
    for departure in changes.elsewhere.departures:
        found |= surroundings.missing_owners_of(DATA, departure.live.key.namespace)
    for claim in deleted_claims.among(surroundings):
        found.add(Lookup(POD, claim.key.namespace))
        found |= surroundings.missing_owners(deleted_claims.keepers(claim, surroundings.seen(POD, claim.key.namespace)))
    for removal in changes.removals:
        for service, _ in services.left_to_others(removal, changes, surroundings):
            found.add(Lookup(POD, service.key.namespace, selectors.show(service.body["spec"]["selector"])))
        found.update(_of_adopted_pods(removal.rules, removal.live, surroundings))
    for write in changes.writes.values():
        if write.live and write.reaches_pods:
            found.update(_of_adopted_pods(write.rules, write.live, surroundings))
        found.update(_of_pods_behind(write, surroundings))
        if placement.may_need_new_node(write, surroundings):
            found.update(new_nodes.LOOKUPS)
    found.update(borrowers.lists_of_pods(changes, surroundings))
    found.update(reloads.lists(changes, surroundings))
    return found


def _of_write(write: Write) -> Iterator[Lookup]:
    namespace = write.key.namespace
    yield from _of_limit(autoscalers.limit_of(write.key, write.new.body))
    if placement.changed(write):
        yield Lookup(NODE)
    if write.intent.hand_over:
        yield from (Lookup(kind, namespace) for kind in (POD, REPLICA_SET, REVISION, CLAIM))
    if write.intent.autoscaler and claims.deleted_on_scaling(write.new.body):
        yield Lookup(CLAIM, namespace)
    if write.live:
        yield from _of_update(write, write.live)
        yield from _of_storage(write)


def _of_update(write: Write, live: Live) -> Iterator[Lookup]:
    namespace, group_kind = write.key.namespace, write.key.group_kind
    if write.takes_dependents:
        yield from _of_deletion(write.rules, live)
    if write.reaches_pods:
        yield from _of_pods(write.rules, live)
    if leftovers.could_meet(write):
        yield Lookup(REPLICA_SET, namespace)
    if readers.changed_items(write) or services.switches(write):
        yield Lookup(POD, namespace)
    if group_kind == DEFINITION and write.touches("spec.versions"):
        yield Lookup(defined_kind(live))


def _of_storage(write: Write) -> Iterator[Lookup]:
    namespace = write.key.namespace
    if is_custom(write.key.group) and write.rescales:
        yield Lookup(CLAIM, namespace)
    if not claims.mounted(write.rules, write.old.body):
        return
    if write.reaches_pods or write.scale_only:
        yield Lookup(CLAIM, namespace)
    if placement.changed(write):
        yield Lookup(VOLUME)
    if write.recreated:
        yield Lookup(STORAGE_CLASS)


def _of_adopted_pods(rules: KindRules, live: Live, surroundings: Surroundings) -> Iterator[Lookup]:
    """Yield the lists of a Deployment's pods that its selector misses. It adopts a ReplicaSet by that one's labels."""
    selector = workloads.selector_of(rules, live.body)
    for child in surroundings.children(live) if workloads.behaviour(rules).rolls_replica_sets else ():
        spec = child.body["spec"]
        has_pods = spec.get("replicas") or get(child.body, "status.replicas")
        if has_pods and not selectors.matches(selector, get(spec, "template.metadata.labels", {})):
            yield Lookup(POD, live.key.namespace, selectors.show(spec["selector"]))


def _of_pods_behind(write: Write, surroundings: Surroundings) -> Iterator[Lookup]:
    """Yield the lists for claims that the template no longer names, and that a pod held back from a rollout mounts."""
    if write.live is None or not write.reaches_pods or claims.mounted(write.rules, write.old.body):
        return
    if any(map(claims_of, owners.pods_of(write.rules, write.live, surroundings))):
        yield Lookup(CLAIM, write.key.namespace)
        if placement.changed(write):
            yield Lookup(VOLUME)


def _of_removal(removal: Removal) -> Iterator[Lookup]:
    yield from _of_deletion(removal.rules, removal.live)
    yield from _of_limit(autoscalers.limit_after(removal.live))
    if workloads.behaviour(removal.rules).serves:
        yield Lookup(SERVICE, removal.key.namespace)


def _of_moves(changes: Changes) -> Iterator[Lookup]:
    for departure in changes.elsewhere.departures:
        yield Lookup(DATA, departure.live.key.namespace)
    for forms in changes.elsewhere.arrivals.values():
        yield from (Lookup(CLAIM, form.key.namespace) for form in forms)
    forms = [departure.form for departure in changes.departures]
    if any(form.key.group_kind == CLAIM or claims.mounted(form.rules, form.body) for form in forms):
        created = (write for write in changes.writes.values() if write.live is None and write.new.template)
        yield from (Lookup(CLAIM, write.key.namespace) for write in created)


def _of_limit(limit: Limit | None) -> Iterator[Lookup]:
    """Yield the lists that show what scaling loses. Above 0, only a StatefulSet's pods have claims to lose."""
    if limit and (limit.replicas == 0 or limit.target.group_kind == STATEFUL_SET):
        yield Lookup(limit.target.group_kind, limit.target.namespace)
        yield Lookup(CLAIM, limit.target.namespace)


def _of_deletion(rules: KindRules, live: Live) -> Iterator[Lookup]:
    key = live.key
    yield Lookup(DATA, key.namespace)
    yield Lookup(UNCLASSIFIED, key.namespace)
    if not key.namespace:
        yield Lookup(NAMESPACE)
    if key.group_kind == NAMESPACE:
        yield Lookup(EVERYTHING, key.name)
    elif key.group_kind == DEFINITION:
        yield Lookup(defined_kind(live))
    elif key.group_kind in MOUNTABLE:
        yield Lookup(POD, key.namespace)
    elif is_custom(key.group):
        yield from (Lookup(group_kind, key.namespace) for group_kind in (POD, *POD_OWNERS))
    else:
        yield from _of_pods(rules, live)


def _of_pods(rules: KindRules, live: Live) -> Iterator[Lookup]:
    behaviour = workloads.behaviour(rules)
    if behaviour.has_pods and not behaviour.is_pod:
        pods = owners.pod_lookup(rules, live)
        yield from (pods._replace(group_kind=group_kind) for group_kind in (POD, *behaviour.between))
