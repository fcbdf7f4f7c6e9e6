"""The objects that may yet start a pod, and what such a pod could not start without."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence, Set

from reconciler.kube import workloads
from reconciler.kube.health.value import condition_of
from reconciler.kube.kinds import JOB, POD, POD_OWNERS, REPLICA_SET, REVISION, SECRET, is_custom
from reconciler.kube.needs import ACCOUNT
from reconciler.kube.pods import account_of, running, uses
from reconciler.model.objects import GroupKind, Json, Key, Live
from reconciler.model.paths import get, items

KINDS: tuple[GroupKind, ...] = (
    *POD_OWNERS,
    REVISION,
    ("batch", "CronJob"),
    ("keda.sh", "ScaledJob"),
    ("serving.knative.dev", "Service"),
    ("serving.knative.dev", "Revision"),
    ("argoproj.io", "CronWorkflow"),
)
"""Those that start pods, besides the kinds that scale or that a policy gives a pod template."""
_ALONE = "container alone"
"""Marks a spec that stands for one container, and says nothing of the rest of its pod."""
_REVISION = ("metadata", "annotations", "deployment.kubernetes.io/revision")


def needs_of(live: Live) -> set[Key]:
    """Return what the pods of any spec in the object need. A custom kind may have several, anywhere."""
    found = (use for spec in _specs_in(live) for use in uses(spec) if not use.optional)
    return {Key("", use.kind, live.key.namespace, use.name) for use in found}


def _specs_in(live: Live) -> Iterator[Json]:
    return _pod_specs(live.body.get("data" if live.key.group_kind == REVISION else "spec"))


def _pull_secrets(account: Live) -> set[Key]:
    names = (str(get(one, "name")) for one in items(account.body, "imagePullSecrets"))
    return {Key(*SECRET, account.key.namespace, name) for name in names}


def _through_accounts(live: Live, pulls: Mapping[Key, Set[Key]]) -> set[Key]:
    """Return the pull secrets that admission will give its pods, which it does only to those that name none."""
    specs = _specs_in(live) if pulls and live.key.group_kind != POD else ()
    bare = (spec for spec in specs if not (spec.get("imagePullSecrets") or spec.get(_ALONE)))
    accounts = (Key(*ACCOUNT, live.key.namespace, account_of(spec) or "default") for spec in bare)
    return {secret for account in accounts for secret in pulls.get(account, ())}


def _pod_specs(value: object) -> Iterator[Json]:
    if isinstance(value, dict):
        if "containers" in value or "volumes" in value:
            yield value
        if "env" in value or "envFrom" in value:
            yield {"containers": [value], _ALONE: True}
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _pod_specs(item)


def needing(wanted: Set[Key], objects: Sequence[Live], going: Set[str]) -> dict[Key, list[Live]]:
    """Return, for each of these keys, the pods and workloads that need it. `going` are UIDs about to be deleted."""
    by_uid, names = {live.uid: live for live in objects}, {key.name.encode() for key in wanted}
    accounts = (live for live in objects if live.key.group_kind == ACCOUNT)
    pulls = {account.key: secrets for account in accounts if (secrets := _pull_secrets(account) & wanted)}
    found = defaultdict(list)
    for live in objects:
        # Few of a namespace's objects name any of these, and the rest need not be decoded.
        may_need = bool(pulls) or any(name in live.raw for name in names)
        if may_need and _stays(live, by_uid, going) and _may_start(live, by_uid):
            shown = by_uid.get(live.controller, live) if live.key.group_kind in (REPLICA_SET, REVISION) else live
            for key in (needs_of(live) & wanted) | _through_accounts(live, pulls):
                found[key].append(shown)
    return found


def _stays(live: Live, by_uid: Mapping[str, Live], going: Set[str]) -> bool:
    owner = by_uid.get(live.controller)
    above = (live.controller, owner.controller if owner else "")
    return not live.deleting and going.isdisjoint((live.uid, *above))


def _may_start(live: Live, by_uid: Mapping[str, Live]) -> bool:
    kind, owner = live.key.group_kind, by_uid.get(live.controller)
    if kind == POD:
        return bool(running([live]))
    if kind == JOB:
        return all(condition_of(live.body, end).get("status") != "True" for end in ("Complete", "Failed"))
    if kind == REVISION:
        # Below a partition, a pod that is deleted comes back from the old revision.
        if owner is None or is_custom(owner.key.group):
            return False
        return workloads.partition(owner.body) > 0 and get(owner.body, "status.currentRevision") == live.key.name
    if live.controller and kind in (REPLICA_SET, ("", "ReplicationController")):
        return bool(get(live.body, "spec.replicas")) or (owner is not None and _is_scaled_with(live, owner))
    return True


def _is_scaled_with(replica_set: Live, owner: Live) -> bool:
    """Return whether it is the newest of a paused Deployment, which gets the pods when that is scaled up."""
    revision = get(replica_set.body, _REVISION)
    return bool(get(owner.body, "spec.paused")) and revision is not None and revision == get(owner.body, _REVISION)
