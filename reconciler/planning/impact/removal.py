"""What goes with an object that is deleted, whether for good or to be recreated."""

from collections.abc import Mapping, Set

from reconciler.kube import claims, ownership, workloads
from reconciler.kube.health import patience
from reconciler.kube.kinds import DEFINITION, JOB, NAMESPACE, SECRET, defined_kind, is_custom
from reconciler.kube.pods import MOUNTABLE
from reconciler.model.names import PRUNE
from reconciler.model.objects import Key, Live
from reconciler.model.paths import get
from reconciler.model.plan import Desired, Removal
from reconciler.model.policy import KindRules
from reconciler.model.text import plural, some
from reconciler.planning.impact import containers, owners, storage
from reconciler.planning.impact.changes import Write
from reconciler.planning.impact.impact import NOTHING, Fate, Impact, affecting, losing, merged, noting, risking
from reconciler.planning.impact.surroundings import DATA, UNCLASSIFIED, Lookup, Surroundings

_STILL_RUNNING = risking("running-job", "it is still running. This goes through by itself once it ends")


def judge_delete(removal: Removal, surroundings: Surroundings, going: Set[Key]) -> Impact:
    """Return what a delete takes with it. `going` are the objects whose own deletes go through before it."""
    rules, live = removal.rules, removal.live
    return merged(
        affecting("stop", running_pods(removal, surroundings)),
        _destruction(rules, live, surroundings, going),
        _operator(rules, live),
        _unfinished_run(rules, live, surroundings),
        _users(live.key, surroundings),
    )


def judge_recreate(write: Write, fate: Fate, surroundings: Surroundings) -> Impact:
    """Return what the delete in a recreate takes with it."""
    if write.live is None or not write.recreated:
        return NOTHING
    if write.takes_dependents:
        parts = [_destruction(write.rules, write.live, surroundings, frozenset())]
    else:
        parts = [_own_data(write.rules, write.live)]
    parts.append(_unfinished_run(write.rules, write.live, surroundings))
    if is_custom(write.key.group):
        parts.append(risking("custom-recreate", "an operator sees a recreate as a delete followed by a create"))
    has_finished = write.behaviour.is_pod and not fate.pods
    if write.behaviour.is_pod and write.intent.runs:
        parts.append(_STILL_RUNNING if patience.is_running({}, fate.pods) else NOTHING)
    elif write.rules.recreate_outage and not has_finished:
        parts.append(risking("outage", "it does not serve between the delete and the create, and gets a new address"))
    return merged(*parts)


def judge_still_listed(removal: Removal, desired: Mapping[Key, Desired]) -> Impact:
    """Refuse to delete a namespace or a CRD that git's objects need."""
    if removal.key.group_kind == NAMESPACE:
        inside = [key for key in desired if key.namespace == removal.key.name]
    elif removal.key.group_kind == DEFINITION:
        inside = [key for key in desired if key.group_kind == defined_kind(removal.live)]
    else:
        return NOTHING
    error = (
        f"deleting it would delete {some(inside, 3)}, which git still lists. Remove those too, "
        f'or put it back with the annotation {PRUNE}: "false" and then remove it.'
    )
    return Impact(risks=frozenset(["data-loss"]), errors=(error,)) if inside else NOTHING


def running_pods(removal: Removal, surroundings: Surroundings) -> int:
    """Return how many pods the object runs."""
    if not owners.may_run_pods(removal.rules):
        return 0
    if owners.knows_pods(removal.rules, removal.live, surroundings):
        return len(owners.pods_of(removal.rules, removal.live, surroundings))
    return workloads.reported_pods(removal.live.body)


def _unfinished_run(rules: KindRules, live: Live, surroundings: Surroundings) -> Impact:
    """Return the risk of stopping a Job half-way, as a migration may not survive."""
    if live.key.group_kind != JOB:
        return NOTHING
    pods = owners.pods_of(rules, live, surroundings) if owners.knows_pods(rules, live, surroundings) else None
    if not patience.is_running(live.body, pods):
        return NOTHING
    return _STILL_RUNNING


def _destruction(rules: KindRules, live: Live, surroundings: Surroundings, going: Set[Key]) -> Impact:
    """Return the data that is in the object, or that goes with it."""
    lost = merged(
        _own_data(rules, live),
        containers.judge(live, surroundings, going),
        storage.judge_deletion(live, surroundings),
    )
    unknown = NOTHING if lost.loses_data else _unknown_dependents(live.key, surroundings)
    return merged(lost, _custom_dependents(live, surroundings), unknown)


def _own_data(rules: KindRules, live: Live) -> Impact:
    if rules.holds_data:
        what = claims.describe([live]) if live.key.group == "" else f"the data of {live.key.name}"
        retained = get(live.body, "spec.persistentVolumeReclaimPolicy") == "Retain"
        why = "the disk is retained, but no claim can reach it" if retained else "it holds data"
        return losing("deleted", f"deletes {what}", why, [live])
    if live.key.group_kind == SECRET and (foreign := keys_from_elsewhere(live)):
        effect = f"deletes {plural(len(foreign), 'key')} that git never held"
        return losing("deleted", effect, "those values exist nowhere else", [live])
    return NOTHING


def keys_from_elsewhere(secret: Live) -> set[str]:
    """Return the keys of a Secret that git never held."""
    if secret.body.get("type") == "kubernetes.io/service-account-token":
        return set()
    ours = ownership.owned(secret.managers, "us") or ownership.owned(secret.managers, "applier")
    return {name for name in secret.body.get("data") or () if ("f:data", f"f:{name}") not in ours}


def _unknown_dependents(key: Key, surroundings: Surroundings) -> Impact:
    if not owners.chains_known(key.namespace, surroundings):
        why = "unknown whether it owns claims: we may not list them, or their owners"
        # Built-in namespaced objects hardly ever own claims, and an account that cannot see any must be able to prune.
        return risking("unknown", why) if is_custom(key.group) or not key.namespace else noting(why)
    lookups = (Lookup(DATA, key.namespace), Lookup(UNCLASSIFIED, key.namespace))
    if unreadable := [kind for lookup in lookups for _, kind in surroundings.unreadable(lookup)]:
        return noting(f"unknown whether it owns other data: we could not list {some(unreadable, 3)}")
    return NOTHING


def _custom_dependents(live: Live, surroundings: Surroundings) -> Impact:
    owned = list(filter(surroundings.may_be_data, owners.dependents([live], surroundings)))
    if not owned:
        return NOTHING
    why = f"it owns a {owned[0].key.kind}, whose kind may hold data. {_lesson(owned[0].key)}"
    return losing("deleted", f"deletes {some((one.key for one in owned), 3)}", why, owned, "custom-delete")


def _operator(rules: KindRules, live: Live) -> Impact:
    """Return the risk that an operator destroys data, which it can with no finalizer and no owner reference."""
    parts = []
    finalizers = get(live.body, "metadata.finalizers")
    if is_custom(rules.group) and finalizers:
        parts.append(noting(f"its {plural(len(finalizers), 'finalizer')} may run an operator's clean-up"))
    if is_custom(rules.group) and rules.holds_data is None:
        parts.append(risking("custom-delete", f"its kind may hold data. {_lesson(live.key)}"))
    return merged(*parts)


def _lesson(key: Key) -> str:
    entry = f"{{kind: {key.kind}, group: {key.group}, holds_data: false}}"
    return f"If not, say so in .reconciler/policy.yaml: kinds: [{entry}]"


def _users(key: Key, surroundings: Surroundings) -> Impact:
    pods = surroundings.users(key.namespace).needing(key) if key.group_kind in MOUNTABLE else []
    return noting(f"in use by {plural(len(pods), 'pod')}, and deleted only once no pod needs it") if pods else NOTHING
