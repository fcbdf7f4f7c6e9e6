"""How apps stand, from their clusters and, where it answers, from git. It needs no daemon."""

from collections.abc import Sequence
from datetime import UTC, datetime

from msgspec.structs import replace

from reconciler.api import health, newer, records, stored_status
from reconciler.api.clusters import Clusters
from reconciler.api.whereabouts import context_of, listed_apps
from reconciler.cluster.client import concurrently
from reconciler.cluster.reader import Reader
from reconciler.cluster.resources import LEASES
from reconciler.cluster.state import Store, Unreadable
from reconciler.deploy.sync import deploy_lease_name
from reconciler.model import transitions
from reconciler.model.app_state import AppStatus, status_by_hand
from reconciler.model.clock import seconds_since
from reconciler.model.errors import ClusterError
from reconciler.model.record import Record, State
from reconciler.model.standing import Standing
from reconciler.planning.rulebook import Rulebook
from reconciler.source.config.policies import built_in_policy

_ABANDONED = 60
"""Seconds without a renewal after which a deploy's process is taken for dead. Its clock may differ from ours."""


def standings(
    clusters: Clusters, apps: Sequence[str] = (), context: str | None = None, repo: str | None = None
) -> list[Standing]:
    """Return how the named apps stand, or with none every app that the clusters or the `reconciler.yaml` know.

    In a list of every app, one on a cluster that does not answer is unknown. A named one raises.
    """
    wanted: dict[str | None, list[str]] = {}
    for name in dict.fromkeys(apps):
        wanted.setdefault(context_of(name, repo, context), []).append(name)
    for app in listed_apps(repo, context) if not apps else ():
        wanted.setdefault(app.context or context, []).append(app.name)

    def on_cluster(its: str | None) -> list[Standing]:
        try:
            return _on_cluster(clusters, its, wanted.get(its, ()), repo, every=not apps)
        except ClusterError as error:
            if apps or len(wanted) < 2:
                raise
            return [Standing(record=Record(name), cluster=its or "", unreachable=str(error)) for name in wanted[its]]

    found = [one for its in concurrently(on_cluster, wanted or [context]) for one in its]
    # A context that is named may also be the current one.
    distinct = {(one.name, one.cluster): one for one in reversed(found)}
    order = {name: position for position, name in enumerate(apps)}
    return sorted(distinct.values(), key=lambda one: (order.get(one.name, 0), one.name, one.cluster))


def _on_cluster(
    clusters: Clusters, context: str | None, names: Sequence[str], repo: str | None, *, every: bool
) -> list[Standing]:
    client, namespace = clusters.reader(context).client, clusters.state_namespace
    reader = Reader(client, shared=every or len(names) > 1)
    if every:
        names = list(dict.fromkeys([*names, *records.apps_on(reader, namespace)]))
    connection, flags = client.connection, clusters.flags_for(context)
    placed = Standing(record=Record(""), cluster=connection.name, server=connection.host, flags=flags)
    found: list[tuple[State, Standing]] = []
    damaged = []
    for name in names:
        try:
            state = Store(reader, namespace, name).state()
        except Unreadable as error:
            if not every:
                raise
            damaged.append(replace(placed, record=Record(name), unreachable=str(error)))
            continue
        status = _status(stored_status.read(reader, namespace, name), state.record)
        if not (every or state.record.binding or status):
            raise records.no_record(reader, namespace, name)
        state = replace(state, record=_as_it_was_left(reader, namespace, state.record))
        found.append((state, replace(placed, record=state.record, status=status)))
    from_git = newer.look(clusters, context, repo, [standing for _, standing in found])
    usual = built_in_policy()

    def with_health(index: int) -> Standing:
        (state, _), (standing, policy) = found[index], from_git[index]
        if not state.record.applied:
            return standing
        return replace(standing, health=health.of_app(reader, state, Rulebook(policy or usual)))

    return [*concurrently(with_health, range(len(found))), *damaged]


def _status(stored: AppStatus | None, record: Record) -> AppStatus | None:
    """Return the daemon's status, unless a deploy has overtaken it, or a sync by hand met something else."""
    by_hand = status_by_hand(record)
    if stored is None or stored.applied != record.applied:
        return by_hand
    return by_hand if by_hand and by_hand.outcome.revision != stored.outcome.revision else stored


def _as_it_was_left(reader: Reader, namespace: str, record: Record) -> Record:
    """Return the record with a pending deploy closed, if its process has died."""
    if record.pending is None:
        return record
    lease = reader.client.get(LEASES, namespace, deploy_lease_name(record.app))
    renewed = lease.body["spec"].get("renewTime") if lease else None
    if seconds_since(renewed or record.pending.started, datetime.now(UTC)) < _ABANDONED:
        return record
    return transitions.interrupt(record, "interrupted", transitions.DIED, renewed or record.pending.started)
