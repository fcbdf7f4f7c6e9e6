"""How an app's objects are doing now. A watching reader asks the cluster only for the pods of what is not healthy."""

from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace

from reconciler.api.clusters import Clusters
from reconciler.cluster.client import concurrently
from reconciler.cluster.reader import Reader, WatchingReader
from reconciler.cluster.state import Store
from reconciler.cluster.transport import ApiError
from reconciler.deploy.examine import read_promise, standing_health
from reconciler.deploy.pod_watch import children_of
from reconciler.kube import redaction
from reconciler.kube.health import has_health, serving
from reconciler.kube.health.standing import is_stopped, standing, with_shortfall
from reconciler.kube.health.trouble import container_statuses, pod_refusal
from reconciler.kube.health.value import HEALTHY, SILENT, Health
from reconciler.kube.kinds import JOB, is_custom
from reconciler.kube.workloads import behaviour
from reconciler.model.app import App
from reconciler.model.app_health import WORST_FIRST, AppHealth, ObjectHealth
from reconciler.model.clock import seconds_since, timestamp
from reconciler.model.errors import ClusterError
from reconciler.model.objects import Key, Live, Resource
from reconciler.model.policy import KindRules
from reconciler.model.record import Entry, State
from reconciler.observe import live as lists
from reconciler.planning.desired import autoscalers
from reconciler.planning.rulebook import Rulebook
from reconciler.source.config.policies import with_health_rule


class _Seen(NamedTuple):
    rules: KindRules
    live: Live
    health: Health


def of_app(reader: Reader, state: State, rulebook: Rulebook) -> AppHealth:
    """Return the app's health. Raises ClusterError if the cluster does not answer."""
    unwell = [one for one in _objects(reader, state, rulebook, every=False) if one.state != "healthy"]
    unwell.sort(key=lambda one: (not one.tells, WORST_FIRST.index(one.state), one.failing_pod is None, one.key))
    return AppHealth(tuple(unwell), timestamp())


def of_objects(reader: Reader, state: State, rulebook: Rulebook) -> list[ObjectHealth]:
    """Return every object of the app, each with its pods."""
    return sorted(_objects(reader, state, rulebook, every=True), key=lambda one: one.key[1:])


def watch_objects(clusters: Clusters, app: App) -> bool:
    """Have our own reader follow each kind that the app owns, and return whether it may."""
    reader = clusters.reader(app.context)
    try:
        inventory = Store(reader, clusters.state_namespace, app.name).state().standing
        for resource, keys in lists.by_resource(lists.resources_of(reader.catalog(), inventory)).items():
            lists.owned(reader, app.name, resource, keys)
    except ClusterError:
        return False
    return True


def _objects(reader: Reader, state: State, rulebook: Rulebook, *, every: bool) -> Iterator[ObjectHealth]:
    """Yield at least the objects that are not healthy. With `every`, all of them, with their pods."""
    record, inventory = state.record, state.standing
    resources, deploying = lists.resources_of(reader.catalog(), inventory), record.pending is not None
    grouped = lists.by_resource(resources)
    read = partial(_lives, reader, record.app, grouped)
    listed = map(read, grouped) if isinstance(reader, WatchingReader) else concurrently(read, grouped)
    lives, seen = dict(zip(grouped, listed, strict=True)), []
    for key, entry in inventory.items():
        rules, found = rulebook.rules_of(key.group_kind), lives[resources[key]] if key in resources else {}
        if found is None or (key not in resources and key.group in reader.catalog().unavailable):
            yield ObjectHealth(key, "unknown", "its kind cannot be read", tells=has_health(rules))
        elif (live := found.get(key)) is None:
            yield _absent(key, rules, entry, deploying=deploying)
        elif every or has_health(rules):
            seen.append(_Seen(rules, live, _health(reader, rules, resources[key], live, entry)))
    stopped = _stopped(reader, seen)
    pods = _pods(reader, [one for one in seen if every or one.health.state != "healthy"])
    age, last = partial(seconds_since, now=datetime.now(UTC)), record.last_deploy
    seen_healthy = last.finished if last and record.verified else ""
    for rules, live, health in seen:
        found_now = standing(
            rules, live, health, pods.get(live.key), age, deploying=deploying, seen_healthy=seen_healthy
        )
        if inventory[live.key].decrypted:
            found_now = _without_secret_containers(found_now, pods.get(live.key, []))
        if live.key in stopped:
            yield ObjectHealth(live.key, "unhealthy", "scaled to 0, and not by git or an autoscaler", serves=False)
        elif behaviour(rules).runs_once and live.key in record.failed and last and last.result == "rolled-back":
            # The revert has answered for it, and the Job stays so that its log can be read.
            yield replace(found_now, tells=False)
        else:
            yield found_now


def _without_secret_containers(found: ObjectHealth, pods: list[Live]) -> ObjectHealth:
    """With no manifest at hand, a container's name is known to be no secret only if its object's or image's has it."""
    containers = (one for pod in pods for one in container_statuses(pod))
    names = {one["name"] for one in containers if one["name"] not in f"{found.key.name} {one.get('image')}"}
    shown = (
        replace(pod, trouble=redaction.without_names(pod.trouble, names), container="")
        if redaction.without_names(pod.trouble, names) != pod.trouble or pod.container in names
        else pod
        for pod in found.pods
    )
    return replace(found, message=redaction.without_names(found.message, names), pods=tuple(shown))


def _absent(key: Key, rules: KindRules, entry: Entry, *, deploying: bool) -> ObjectHealth:
    if behaviour(rules).runs_once:
        return ObjectHealth(key, "healthy", "it has run, and is gone")
    if not entry.uid and not has_health(rules):
        return ObjectHealth(key, "unknown", "not created yet", tells=False)
    return ObjectHealth(key, "progressing" if deploying else "unhealthy", "missing", serves=False)


def _lives(
    reader: Reader, app: str, grouped: Mapping[Resource, list[Key]], resource: Resource
) -> Mapping[Key, Live] | None:
    """Return the app's objects of one kind, even without their label, or None if the server refuses that."""
    try:
        labelled = lists.owned(reader, app, resource, grouped[resource])
        # Jobs that have run and gone would cost a request at every look.
        others = [key for key in grouped[resource] if key not in labelled and key.group_kind != JOB]
        return {**labelled, **lists.by_name(reader, resource, others)} if others else labelled
    except ClusterError as error:
        if isinstance(error.__cause__, ApiError):
            return None
        raise


def _stopped(reader: Reader, objects: list[_Seen]) -> set[Key]:
    """Return the workloads that are at 0, unless git or something that scales them wants that."""
    at_zero = {one.live.key: one.live for one in objects if one.live.cached(_is_stopped, one.rules)}
    scalers, are_known = lists.autoscalers(reader, reader.catalog(), {key.namespace for key in at_zero})
    return {key for key, live in at_zero.items() if are_known and not autoscalers.may_stop(live, scalers)}


def _is_stopped(live: Live, rules: KindRules) -> bool:
    return is_stopped(rules, replace(live))


def _health(reader: Reader, rules: KindRules, resource: Resource, live: Live, entry: Entry) -> Health:
    if not has_health(rules):
        return HEALTHY
    found = live.cached(_own_health, rules, resource.has_status, entry.decrypted)
    if found == SILENT and not _must_report(reader, rules, resource):
        return found._replace(state="healthy")
    return found


def _own_health(live: Live, rules: KindRules, has_status: bool, decrypted: bool) -> Health:
    # Of a copy, so that the decoded object is not kept in memory.
    live = replace(live)
    found = with_shortfall(rules, live, standing_health(live, rules, has_status))
    quotes_others = (
        found.state != "healthy" and not found.unknown and (is_custom(rules.group) or pod_refusal(live.body))
    )
    if quotes_others:
        return found._replace(message=redaction.scrub_for(found.message, rules, live, decrypted=decrypted))
    return found


def _must_report(reader: Reader, rules: KindRules, resource: Resource) -> bool:
    return with_health_rule(rules).health is not None or read_promise(reader, resource, written={}) == "firm"


def _pods(reader: Reader, objects: list[_Seen]) -> dict[Key, list[Live]]:
    """Return the pods of those objects that have some which we may read."""
    found = {one.live.key: [one.live] for one in objects if behaviour(one.rules).is_pod}
    owners = [(one.rules, one.live) for one in objects if behaviour(one.rules).has_pods and one.live.key not in found]
    for namespace, children in children_of(reader.client, owners).items():
        for rules, live in owners:
            if live.key.namespace == namespace:
                found[live.key] = list(serving.pods_of(rules, live, children).all)
    return found
