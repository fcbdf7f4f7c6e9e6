"""What to ask the cluster, in order to learn whether pods can start."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from reconciler.kube import trial_pods
from reconciler.kube.kinds import CLAIM, STORAGE_CLASS, VOLUME
from reconciler.kube.needs import ACCOUNT, Need
from reconciler.kube.pods import account_of
from reconciler.model.objects import Json, Key
from reconciler.model.operation import Operation
from reconciler.planning.desired.found import Found
from reconciler.planning.desired.other_apps import Inventory, Listings
from reconciler.planning.impact import rollout
from reconciler.planning.impact.changes import Changes, Form, Write
from reconciler.planning.impact.startup import restarts, starts
from reconciler.planning.impact.startup.facts import Facts, Trial
from reconciler.planning.impact.startup.supply import LISTED, Supply
from reconciler.planning.impact.surroundings import Lookup

_FEW = 20
"""Up to this many workloads, each has a trial of its own."""


def known(changes: Changes, found: Found, operation: Operation) -> Facts | None:
    """Return what the plan knows already, or None if it starts no pod and takes nothing away."""
    starting, taking = starts.among(changes), restarts.takers(changes)
    if not starting and not taking:
        return None
    return Facts(
        may_hold=not operation.goes_back,
        starting=starting,
        taking=taking,
        own=found.live,
        absent_namespaces=found.absent_namespaces,
    )


def concern_other_apps(changes: Changes, facts: Facts) -> bool:
    """Return whether other apps must be rendered: one may have what this app lacks, or need what it removes."""
    return bool(facts.taking) or any(need.key not in changes.desired for need in _needs(changes, facts))


def names(changes: Changes, facts: Facts) -> list[Key]:
    """Return the objects to read by name."""
    supply = Supply(changes, facts)
    wanted = [need for need in _needs(changes, facts) if need.key.group_kind not in LISTED]
    wanted += (Need(key) for removal in changes.removals for key in restarts.may_go_with(removal))
    return sorted({need.key for need in wanted if supply.must_ask(need)})


def lists(changes: Changes) -> Iterator[Lookup]:
    """Yield the lists that the judges of start-up need."""
    facts = changes.startup
    if facts is None:
        return
    supply = Supply(changes, facts)
    for key in facts.starting:
        if any(starts.claim_templates(changes.writes[key])) and key.namespace not in facts.absent_namespaces:
            yield Lookup(CLAIM, key.namespace)
    for need in _needs(changes, facts):
        if need.key.group_kind in LISTED and supply.must_ask(need):
            yield Lookup(need.key.group_kind, need.key.namespace)
            if need.key.group_kind == STORAGE_CLASS:
                yield Lookup(VOLUME)
    for key in facts.taking:
        yield from restarts.lists_for(key.namespace)


def _needs(changes: Changes, facts: Facts) -> Iterator[Need]:
    for key, needs in facts.starting.items():
        yield from needs
        yield from (need for need, _ in starts.claim_templates(changes.writes[key]))


def trials(changes: Changes, facts: Facts) -> list[Sequence[Trial]]:
    """Return the pods to try, in groups. If the server accepts the first of a group, the rest are not tried."""
    writes = [changes.writes[key] for key in facts.starting if _can_be_tried(changes.writes[key], facts)]
    groups: defaultdict[object, list[Trial]] = defaultdict(list)
    for write in writes:
        pod = _pod(write, write.new)
        if has_new_account(write, changes):
            pod = trial_pods.with_default_account(pod)
        alone = len(writes) <= _FEW or (write.reaches_pods and rollout.stops_before_starting(write))
        groups[write.key if alone else trial_pods.shape_of(pod)].append(Trial(write.intent, pod))
    return list(groups.values())


def _can_be_tried(write: Write, facts: Facts) -> bool:
    """Return whether a trial would tell anything. A bare Pod's own dry run was one."""
    if write.behaviour.is_pod or write.prediction.unverified:
        return False
    if (masked := write.intent.desired.manifest.masked) and masked.sealed:
        return False  # The answer could quote a secret.
    return write.key.namespace not in facts.absent_namespaces


def has_new_account(write: Write, changes: Changes) -> bool:
    """Return whether the commit creates its ServiceAccount, without which the server looks no further at a pod."""
    account = changes.writes.get(Key(*ACCOUNT, write.key.namespace, account_of(write.new.template["spec"])))
    return account is not None and account.live is None


def trial_of_old_pod(write: Write) -> Trial:
    return Trial(write.intent, _pod(write, write.old), is_old=True)


def _pod(write: Write, form: Form) -> Json:
    return trial_pods.pod_of(write.key, write.intent.resource.api_version, form.rules, form.body)


def unapplied(listings: Listings, inventories: Mapping[str, Inventory]) -> list[Key]:
    """Return the objects that other apps list otherwise than they last applied them."""
    found = []
    for app, key, manifest in listings.manifests():
        entry = inventories.get(app, {}).get(key)
        if entry is None or entry.manifest != manifest.digest:
            found.append(key)
    return found
