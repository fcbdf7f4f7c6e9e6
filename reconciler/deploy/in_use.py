"""The deletes that must wait, because a pod needs the object, or one that may yet start would."""

from collections.abc import Sequence
from functools import partial

from reconciler.cluster.client import Query, concurrently
from reconciler.cluster.reader import Reader
from reconciler.cluster.resources import PODS
from reconciler.kube import selectors, starters, workloads
from reconciler.kube.kinds import CLAIM, POD, SECRET, is_custom
from reconciler.kube.needs import ACCOUNT
from reconciler.kube.pods import MOUNTABLE
from reconciler.model.objects import Key, Live, Resource
from reconciler.model.outcome import Problem
from reconciler.model.plan import Removal
from reconciler.model.policy import Policy, PolicyFile
from reconciler.model.text import some
from reconciler.observe.lists import if_readable
from reconciler.planning.rulebook import Rulebook
from reconciler.source.config.policies import built_in


def among(reader: Reader, removals: Sequence[Removal], policy: Policy | None) -> list[Problem]:
    """Return those of the removals, leaving out the needs of what goes in the same prune."""
    mounted = [gone.key for gone in removals if gone.key.group_kind in MOUNTABLE]
    # A claim's delete has been approved with its workloads in view, and Kubernetes guards it against pods.
    configuration = {key for key in mounted if key.group_kind != CLAIM}
    queries = [Query(PODS, namespace) for namespace in sorted({key.namespace for key in mounted})]
    if configuration:
        resources, namespaces = _workload_resources(reader, policy), sorted({key.namespace for key in configuration})
        queries += (Query(resource, namespace) for namespace in namespaces for resource in resources)
        with_secrets = sorted({key.namespace for key in configuration if key.group_kind == SECRET})
        queries += (Query(reader.catalog().preferred[ACCOUNT], namespace) for namespace in with_secrets)
    lists = dict(zip(queries, concurrently(partial(if_readable, reader.client), queries), strict=True))
    objects = [live for found in lists.values() for live in found or ()]
    users = starters.needing(set(mounted), objects, {gone.live.uid for gone in removals})
    needed = []
    for key in mounted:
        staying = [live for live in users.get(key, ()) if not any(_takes(gone, live) for gone in removals)]
        if why := _why(key, staying, knows_pods=lists[Query(PODS, key.namespace)] is not None):
            needed.append(Problem(f"no longer in git, and {why}", key))
    return needed


def _why(key: Key, users: Sequence[Live], *, knows_pods: bool) -> str | None:
    if not knows_pods:
        return "not deleted: we may not list the pods that could need it"
    if pods := [live.key.name for live in users if live.key.group_kind == POD]:
        return f"not deleted yet: still used by {some(pods, 3)}"
    if users and key.group_kind != CLAIM:
        return f"not deleted yet: still used by {some(sorted({live.key for live in users}), 3)} to start pods"
    return None


def _workload_resources(reader: Reader, policy: Policy | None) -> list[Resource]:
    rulebook = Rulebook(policy or Policy(built_in(), PolicyFile()))

    def starts_pods(resource: Resource) -> bool:
        kind = resource.group_kind
        if kind in starters.KINDS:
            return True
        return is_custom(resource.group) and (resource.scalable or bool(rulebook.rules_of(kind).pod_template))

    return [resource for resource in reader.catalog().preferred.values() if resource.listable and starts_pods(resource)]


def _takes(removal: Removal, user: Live) -> bool:
    """Return whether this delete stops a pod, where we may be unable to list the owners between them."""
    if user.key.group_kind != POD or removal.key.namespace != user.key.namespace or removal.rules.stage != "workloads":
        return False
    if workloads.behaviour(removal.rules).runs_later:
        return user.key.name.startswith(f"{removal.key.name}-")
    return selectors.matches(workloads.selector_of(removal.rules, removal.live.body), user.labels)
