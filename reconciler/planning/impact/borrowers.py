"""The Argo Rollouts that run a Deployment's pod template, and what a change to it does to their pods."""

from collections.abc import Iterator, Mapping, Sequence

from reconciler.kube import rollouts, selectors, workloads
from reconciler.kube.kinds import DEPLOYMENT, POD, REPLICA_SET, ROLLOUT
from reconciler.kube.pods import running
from reconciler.model.objects import Json, Key, Live
from reconciler.model.plan import Removal
from reconciler.planning.diff import same_template
from reconciler.planning.impact import rollout
from reconciler.planning.impact.changes import Changes, Form, Write, form_of
from reconciler.planning.impact.impact import NOTHING, Fate, Impact, affecting, merged, noting
from reconciler.planning.impact.surroundings import Lookup, Surroundings


def _lends_anew(write: Write) -> bool:
    """Return whether it gives a Deployment that a Rollout could name another template."""
    return write.key.group_kind == DEPLOYMENT and write.live is not None and write.touches(write.rules.pod_template)


def lists(changes: Changes) -> Iterator[Lookup]:
    """Yield the lists of Rollouts. A cluster without that kind is not asked."""
    keys = [key for key, write in changes.writes.items() if _may_lend(write)]
    keys += (removal.key for removal in changes.removals if removal.key.group_kind == DEPLOYMENT)
    return (Lookup(ROLLOUT, key.namespace) for key in keys)


def _may_lend(write: Write) -> bool:
    return _lends_anew(write) or (write.key.group_kind == DEPLOYMENT and write.new.replicas == 0)


def lists_of_pods(changes: Changes, surroundings: Surroundings) -> Iterator[Lookup]:
    for write in filter(_lends_anew, changes.verified):
        if any(surroundings.get(form.key) for form in of(write.key, changes, surroundings)):
            yield from (Lookup(kind, write.key.namespace) for kind in (POD, REPLICA_SET))


def of(source: Key, changes: Changes, surroundings: Surroundings) -> list[Form]:
    """Return the Rollouts that name this workload once the commit is applied, in git or only in the cluster."""
    if source.group_kind != DEPLOYMENT or ROLLOUT not in surroundings.kinds.namespaced:
        return []
    bodies = {live.key: live.body for live in surroundings.seen(ROLLOUT, source.namespace) if not live.deleting}
    for key, desired in changes.desired.items():
        if key.group_kind == ROLLOUT and key.namespace == source.namespace:
            write = changes.writes.get(key)
            bodies[key] = write.new.body if write else bodies.get(key) or desired.manifest.body()
    for removal in changes.removals:
        bodies.pop(removal.key, None)
    rules = changes.rulebook.rules_of(ROLLOUT)
    return [Form(key, rules, body) for key, body in bodies.items() if rollouts.source_of(key, body) == source]


def labels_of(form: Form, changes: Changes) -> dict[str, str]:
    """Return the labels of a workload's pods, which for a Rollout may be in another's template."""
    source = rollouts.source_of(form.key, form.body)
    if source is None:
        return form.labels
    if lender := _in_git(source, changes):
        return lender.labels
    return {rule["key"]: rule["values"][0] for rule in selectors.requirements(form.selector) if rule.get("values")}


def _in_git(key: Key, changes: Changes) -> Form | None:
    if key in changes.writes:
        return changes.writes[key].new
    manifest = changes.manifest_of(key)
    return Form(key, changes.rulebook.rules_of(key.group_kind), manifest.body()) if manifest else None


def judge(changes: Changes, fates: Mapping[Key, Fate], surroundings: Surroundings) -> dict[Key, Fate]:
    """Return what each write does to Rollouts' pods, beyond the fate of its own."""
    found = {}
    for write in changes.verified if ROLLOUT in surroundings.kinds.namespaced else ():
        if _lends_anew(write):
            found[write.key] = _of_lender(write, fates, changes, surroundings)
        elif write.key.group_kind == ROLLOUT and _has_other_template(write, fates[write.key], changes):
            found[write.key] = _rolled(write.new, fates[write.key].pods, "it takes its template from another workload")
    return found


def _of_lender(write: Write, fates: Mapping[Key, Fate], changes: Changes, surroundings: Surroundings) -> Fate:
    parts, own = [], {pod.uid for pod in fates[write.key].pods}
    for form in of(write.key, changes, surroundings):
        live = surroundings.get(form.key)
        # One that names it only from this commit on is judged as a write of its own.
        if live and rollouts.source_of(live.key, live.body) == write.key:
            pods = [pod for pod in _pods_of(live, form, write, surroundings) if pod.uid not in own]
            pods = pods[max(rollouts.count_of(live.body) - rollouts.count_of(form.body), 0) :]
            parts.append(_rolled(form, pods, f"{form.key} runs this template", _unseen(live, pods, surroundings)))
    if not surroundings.knows(ROLLOUT, write.key.namespace):
        parts.append(Fate(impact=noting("unknown whether a Rollout runs this template: we may not list Rollouts")))
    pods = [pod for part in parts for pod in part.replaced]
    return Fate(replaced=pods, stopped=pods, impact=merged(*(part.impact for part in parts)))


def _pods_of(live: Live, form: Form, source: Write, surroundings: Surroundings) -> list[Live]:
    selector, nearby = form.selector or source.old.selector, running(surroundings.of(POD, live.key.namespace))
    return running(surroundings.descendants(live)) or [pod for pod in nearby if selectors.matches(selector, pod.labels)]


def _unseen(live: Live, pods: Sequence[Live], surroundings: Surroundings) -> int:
    """Return how many pods a Rollout has by its own account, if we see none."""
    if pods:
        return 0
    return workloads.reported_pods(live.body) if live.body.get("status") else rollouts.count_of(live.body)


def _rolled(form: Form, pods: Sequence[Live], why: str, unseen: int = 0) -> Fate:
    if held_back := rollout.why_held_back(form):
        return Fate(impact=noting(f"{why}, but {held_back}"))
    impact = merged(affecting("roll", len(pods)), affecting("roll-about", unseen), noting(why))
    return Fate(replaced=pods, stopped=pods, impact=impact)


def _has_other_template(write: Write, fate: Fate, changes: Changes) -> bool:
    """Return whether a Rollout names another workload now, unless the two are known to have the same template."""
    old, new = (rollouts.source_of(form.key, form.body) for form in (write.old, write.new))
    if old is None or new is None or old == new or fate.replaced:
        return False
    before, after = _template_before(old, changes), _in_git(new, changes)
    return before is None or after is None or not same_template(before, after.template)


def _template_before(key: Key, changes: Changes) -> Json | None:
    gone = (form_of(removal) for removal in changes.removals if removal.key == key)
    form = changes.writes[key].old if key in changes.writes else next(gone, None) or _in_git(key, changes)
    return form.template if form else None


def judge_removal(removal: Removal, changes: Changes, surroundings: Surroundings) -> Impact:
    warnings = tuple(
        f"{form.key} takes its template from it, and cannot be updated without it. Keep it, or change workloadRef."
        for form in of(removal.key, changes, surroundings)
    )
    return Impact(warnings=warnings) if warnings else NOTHING
