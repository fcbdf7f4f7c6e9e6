"""The pods that Reloader replaces because a ConfigMap's or a Secret's values change."""

from collections.abc import Iterator, Mapping, Sequence, Set

from reconciler.kube import reloader, selectors, workloads
from reconciler.kube.kinds import DAEMON_SET, DEPLOYMENT, JOB, POD, REPLICA_SET, ROLLOUT, STATEFUL_SET
from reconciler.kube.owner_references import kind_of, owner_references
from reconciler.kube.pods import ordinal, running
from reconciler.model.objects import GroupKind, Key, Live
from reconciler.model.text import some
from reconciler.planning.impact import readers, rollout
from reconciler.planning.impact.changes import Changes, Form, Write
from reconciler.planning.impact.impact import Fate, affecting, merged, noting
from reconciler.planning.impact.surroundings import Lookup, Surroundings

_BEHIND: dict[GroupKind, tuple[GroupKind, ...]] = {
    REPLICA_SET: (DEPLOYMENT, ROLLOUT),
    STATEFUL_SET: (STATEFUL_SET,),
    DAEMON_SET: (DAEMON_SET,),
}
"""The workloads that may stand behind each kind of a pod's owner."""
_KINDS = (DEPLOYMENT, STATEFUL_SET, DAEMON_SET, ROLLOUT, JOB, ("batch", "CronJob"))


def _sources(changes: Changes) -> list[Write]:
    """Return the writes that it reacts to, in their order. A recreate is to it a delete and a create."""
    found = (write for write in changes.verified if not write.recreated and readers.changed_items(write))
    return sorted(found, key=lambda write: write.wave)


def lists(changes: Changes, surroundings: Surroundings) -> Iterator[Lookup]:
    """Yield the lists of workloads that may have its annotations. The app's own are known already."""
    for namespace in {write.key.namespace for write in _sources(changes)}:
        own = {key for key in changes.desired if key.namespace == namespace and key.group_kind in _KINDS}
        kinds = {key.group_kind for key in own if _is_annotated(key, changes)}
        for pod in surroundings.of(POD, namespace):
            possible = _possible_workloads(pod)
            if own.isdisjoint(possible) or reloader.is_named_in(pod.raw):
                kinds.update(key.group_kind for key in possible)
        yield from (Lookup(kind, namespace) for kind in kinds & surroundings.kinds.namespaced)


def _is_annotated(key: Key, changes: Changes) -> bool:
    live = changes.live.get(key)
    return reloader.is_named_in(changes.desired[key].manifest.raw) or bool(live and reloader.is_named_in(live.raw))


def _possible_workloads(pod: Live) -> list[Key]:
    found: list[Key] = []
    for owner in owner_references(pod):
        name = owner["name"].rpartition("-")[0] if kind_of(owner) == REPLICA_SET else owner["name"]
        found += (Key(*kind, pod.key.namespace, name) for kind in _BEHIND.get(kind_of(owner), ()))
    return found


def judge(changes: Changes, replaced: Set[str], surroundings: Surroundings) -> Mapping[Key, Fate]:
    """Return the pods that each write has replaced. Those in `replaced`, or of an earlier write, are not counted."""
    found, counted = {}, set(replaced)
    unreadable = [lookup for lookup in lists(changes, surroundings) if surroundings.unreadable(lookup)]
    for write in _sources(changes):
        fates = []
        for form in _restarted(write, changes, surroundings):
            fates.append(_fate(form, counted, changes, surroundings))
            counted.update(pod.uid for pod in fates[-1].replaced)
        parts = [fate.impact for fate in fates]
        if kinds := sorted(one.group_kind[1] for one in unreadable if one.namespace == write.key.namespace):
            parts.append(noting(f"unknown whether Reloader restarts anything: we may not list {some(kinds)}"))
        found[write.key] = Fate(replaced=[pod for fate in fates for pod in fate.replaced], impact=merged(*parts))
    return found


def _restarted(source: Write, changes: Changes, surroundings: Surroundings) -> Iterator[Form]:
    """Yield the workloads that it restarts, as the commit leaves them."""
    gone = {removal.key for removal in changes.removals}
    for live in (one for kind in _KINDS for one in surroundings.seen(kind, source.key.namespace)):
        write = changes.writes.get(live.key)
        if live.key in gone or live.deleting or not (write or reloader.is_named_in(live.raw)):
            continue
        now = Form(live.key, changes.rulebook.rules_of(live.key.group_kind), live.body)
        # Within a wave, configuration is applied before workloads.
        seen = write.new if write and write.wave < source.wave else now
        if reloader.restarts(seen.body, seen.template, source.key, source.new.body):
            yield write.new if write and not write.prediction.unverified else now


def _fate(form: Form, counted: Set[str], changes: Changes, surroundings: Surroundings) -> Fate:
    behaviour = workloads.behaviour(form.rules)
    if behaviour.runs_later:
        return Fate(impact=noting(f"Reloader starts a run of {form.key}"))
    if not reloader.has_paused(form.body) and (why := rollout.why_held_back(form)):
        return Fate(impact=noting(f"Reloader changes {form.key}, but {why}"))
    pods = [pod for pod in _pods_of(form, changes, surroundings) if pod.uid not in counted]
    if behaviour.runs_once:
        impact = merged(affecting("stop", len(pods)), noting(f"Reloader runs {form.key} again"))
    else:
        verb = affecting("stop-then-start" if workloads.stops_all_first(form.body) else "roll", len(pods))
        impact = merged(verb, noting(f"Reloader rolls {form.key}"), rollout.downtime(form, len(pods)))
    return Fate(replaced=pods, impact=impact)


def _pods_of(form: Form, changes: Changes, surroundings: Surroundings) -> Sequence[Live]:
    """Return the pods that a new template replaces, less those that the commit scales away."""
    nearby = running(surroundings.of(POD, form.key.namespace))
    pods = [pod for pod in nearby if pod.controller and selectors.matches(form.selector, pod.labels)]
    pods = [pod for pod in pods if form.key in _possible_workloads(pod)] or pods
    if workloads.behaviour(form.rules).numbered:
        updated = range(workloads.first_updated(form.body), workloads.ordinals(form.body).stop)
        return [pod for pod in pods if ordinal(pod) in updated]
    write = changes.writes.get(form.key)
    return pods[max(-write.growth, 0) :] if write else pods
