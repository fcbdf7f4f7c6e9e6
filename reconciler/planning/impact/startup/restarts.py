"""The workloads that go on running, and could not start again without an object or a key that the commit removes."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from reconciler.kube import makers, needs, selectors, workloads
from reconciler.kube.kinds import JOB, POD, SECRET, STATEFUL_SET
from reconciler.kube.needs import Need
from reconciler.kube.owner_references import kind_of, owner_references
from reconciler.kube.pods import running
from reconciler.model.objects import Json, Key, Live
from reconciler.model.plan import Removal
from reconciler.model.text import some
from reconciler.planning.impact.changes import Changes, Form, Write, form_of
from reconciler.planning.impact.impact import NOTHING, Impact, merged, noting
from reconciler.planning.impact.startup import starts
from reconciler.planning.impact.startup.facts import Facts
from reconciler.planning.impact.startup.missing import keys_in_words
from reconciler.planning.impact.startup.supply import Supply
from reconciler.planning.impact.surroundings import Lookup, Surroundings

_WORKLOADS = (("apps", "Deployment"), STATEFUL_SET, ("apps", "DaemonSet"), ("batch", "CronJob"))
Needers = Mapping[Key, Sequence[tuple[Key, Need]]]
"""For each object, the workloads that need it, and how."""


def takers(changes: Changes) -> list[Key]:
    """Return the objects whose change or deletion may take away something that a pod needs."""
    deleted = (gone.key for gone in changes.removals if gone.key.group_kind in needs.NEEDED or may_go_with(gone))
    return [*(write.key for write in changes.verified if _lost_items(write)), *deleted]


def may_go_with(removal: Removal) -> list[Key]:
    """Return the Secrets that were made from an object. Those that it owns are deleted with it."""
    key = removal.key
    if not makers.may_make(key.group_kind) or key.group_kind == JOB or not key.namespace:
        return []
    return [made for made in makers.made_by(key, removal.live.body) if made.group_kind == SECRET]


def lists_for(namespace: str) -> list[Lookup]:
    """Return the lists of what runs there, or anywhere. Pods stand for the workloads of other kinds."""
    return [Lookup(kind, namespace) for kind in ((*_WORKLOADS, POD) if namespace else _WORKLOADS)]


def _lost_items(write: Write) -> set[str]:
    if write.key.group_kind not in (needs.CONFIG_MAP, SECRET):
        return set()
    return needs.items_of(write.old.body) - needs.items_of(write.new.body)


def judge(changes: Changes, facts: Facts, supply: Supply, surroundings: Surroundings) -> dict[Key, Impact]:
    """Return a warning for each change that others will miss at their next restart."""
    keys, removals = facts.taking, {removal.key: removal for removal in changes.removals}
    needers = {
        namespace: _needers(namespace, changes, facts, supply, surroundings)
        for namespace in {key.namespace for key in keys}
    }
    found = {}
    for key in keys:
        nearby = needers[key.namespace]
        if key not in removals:
            found[key] = NOTHING if supply.is_made(key) else _of_write(changes.writes[key], nearby, changes)
            continue
        owned = [live for made in may_go_with(removals[key]) if (live := facts.read.get(made))]
        gone = [key, *(live.key for live in owned if supply.is_deleted(live))]
        parts = [_of_deletion(one, key, nearby) for one in gone if not supply.is_made(one)]
        if key.namespace and not surroundings.knows(POD, key.namespace):
            parts.append(noting("unknown which pods need it: we may not list pods"))
        found[key] = merged(*parts)
    return found


def _of_write(write: Write, needers: Needers, changes: Changes) -> Impact:
    lost = _lost_items(write)
    missed = [(key, need) for key, need in needers.get(write.key, ()) if need.item in lost]
    if not missed:
        return NOTHING
    manifests = filter(None, (changes.manifest_of(key) for key, _ in missed))
    keys = keys_in_words((need.item for _, need in missed), manifests)
    return Impact(warnings=(_warning(missed, keys),))


def _of_deletion(gone: Key, deleted: Key, needers: Needers) -> Impact:
    if gone not in needers:
        return NOTHING
    what = "it" if gone == deleted else f"{gone.kind} {gone.name} with it"
    return Impact(warnings=(_warning(needers[gone], what),))


def _warning(missed: Sequence[tuple[Key, Need]], what: str) -> str:
    blocked = {key for key, need in missed if need.purpose != "pull"}
    needed = "needed" if blocked else "needed to pull images"
    names = some(sorted(blocked or {key for key, _ in missed}), 3)
    return f"this commit removes {what}, {needed} at the next restart of {names}. Keep that, or stop using it."


def _needers(namespace: str, changes: Changes, facts: Facts, supply: Supply, surroundings: Surroundings) -> Needers:
    """Return who needs what there. A workload whose pods start now has its own warning."""
    before, after = _forms(namespace, changes, facts, supply, surroundings)
    staying = [form for form in after.values() if form.key not in facts.starting]
    if namespace:
        names = {key.name.encode() for key in (*facts.taking, *facts.read)}
        # Few of a namespace's pods name any of these, and the rest need not be decoded.
        pods = (pod for pod in surroundings.of(POD, namespace) if any(name in pod.raw for name in names))
        staying += _other_pods(running(pods), [*before, *after.values()], changes)
    found = defaultdict(list)
    for form in staying:
        behaviour = workloads.behaviour(form.rules)
        for need in [] if behaviour.runs_once else starts.needs_at_restart(form, changes):
            # A pod that is only restarted is not admitted or scheduled again.
            is_past = behaviour.is_pod and need.key.group != ""
            if need.purpose != "unmounted" and not is_past:
                found[need.key].append((form.key, need))
    return found


def _forms(
    namespace: str, changes: Changes, facts: Facts, supply: Supply, surroundings: Surroundings
) -> tuple[list[Form], dict[Key, Form]]:
    """Return the workloads there as they are, and as the commit leaves them."""

    def form(key: Key, body: Json) -> Form:
        return Form(key, changes.rulebook.rules_of(key.group_kind), body)

    def is_nearby(key: Key) -> bool:
        return namespace in ("", key.namespace) and changes.rulebook.rules_of(key.group_kind).stage == "workloads"

    listed = [live for kind in _WORKLOADS for live in surroundings.of(kind, namespace)]
    before = [*(form(live.key, live.body) for live in listed), *map(form_of, changes.removals)]
    after = {live.key: form(live.key, live.body) for live in listed if not (live.deleting or supply.is_deleted(live))}
    after |= {key: form(key, manifest.body()) for _, key, manifest in facts.listings.manifests() if is_nearby(key)}
    for key in filter(is_nearby, changes.desired):
        if key in facts.own:
            before.append(form(key, facts.own[key].body))
            after[key] = before[-1]
        if key in changes.writes:
            after[key] = changes.writes[key].new
    for removal in changes.removals:
        after.pop(removal.key, None)
    return before, after


def _other_pods(pods: Sequence[Live], known: Sequence[Form], changes: Changes) -> Iterator[Form]:
    """Yield the pods that are of none of these workloads, and of no Job."""
    for pod in pods:
        beside = (form for form in known if form.key.namespace == pod.key.namespace)
        is_known = any(form.key == pod.key or selectors.matches(form.selector, pod.labels) for form in beside)
        if not is_known and JOB not in map(kind_of, owner_references(pod)):
            yield Form(pod.key, changes.rulebook.rules_of(POD), pod.body)
