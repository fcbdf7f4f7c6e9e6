"""What needs only the cluster: an app's record, and suspending it."""

from contextlib import suppress

from reconciler.api.clusters import Clusters
from reconciler.cluster.client import Query
from reconciler.cluster.lease import identity
from reconciler.cluster.reader import Reader
from reconciler.cluster.resources import SECRETS
from reconciler.cluster.state import StateChanged, Store, app_of, refused, watched_record
from reconciler.cluster.transport import ApiError
from reconciler.deploy.sync import deploy_lease
from reconciler.model import transitions
from reconciler.model.app import App
from reconciler.model.clock import timestamp
from reconciler.model.errors import ReconcilerError
from reconciler.model.names import STATE_LABEL
from reconciler.model.record import Record


def _store(clusters: Clusters, app: str, context: str | None) -> Store:
    reader, namespace = clusters.reader(context), clusters.state_namespace
    if (store := Store(reader, namespace, app, fresh=True)).record.binding:
        return store
    raise no_record(Reader(reader.client), namespace, app)


def apps_on(reader: Reader, namespace: str) -> list[str]:
    """Return the apps that have a record on a cluster."""
    try:
        found = reader.standing(Query(SECRETS, namespace, STATE_LABEL))
    except ApiError as error:
        raise refused(error, namespace) from error
    return sorted({app_of(key) for key in found if key.name.startswith("reconciler.")})


def no_record(reader: Reader, namespace: str, app: str) -> ReconcilerError:
    names = apps_on(reader, namespace)
    known = f"It has {', '.join(names)}." if names else "Check --context and --state-namespace."
    return ReconcilerError(
        f"Namespace {namespace} of the cluster {reader.client.connection.name} has no record of an app {app}. {known}"
    )


def status(clusters: Clusters, app: str, context: str | None = None) -> Record:
    """Return the app's revisions, pending deploy and history."""
    return _store(clusters, app, context).record


def watched(clusters: Clusters, app: App) -> Record:
    """Return the record as far as the watch has seen. An app that was never deployed has an empty one."""
    return watched_record(clusters.reader(app.context), clusters.state_namespace, app.name)


def suspend(clusters: Clusters, app: str, context: str | None = None) -> Record:
    """Stop syncing the app, ending any health wait. What is applied stays."""
    return _set(clusters, app, context, suspended=True)


def resume(clusters: Clusters, app: str, context: str | None = None) -> Record:
    return _set(clusters, app, context, suspended=False)


def _set(clusters: Clusters, app: str, context: str | None, *, suspended: bool) -> Record:
    store, reader = _store(clusters, app, context), clusters.reader(context)
    if store.record.suspended == suspended and not store.record.pending:
        return store.record
    lease = deploy_lease(reader, clusters.state_namespace, app)
    lease.acquire(interrupt=f"a suspend from {identity()}" if suspended else "")
    try:
        while True:
            with suppress(StateChanged):
                store = _store(clusters, app, context)
                before = store.record
                after = (
                    transitions.suspend(before, identity(), timestamp()) if suspended else transitions.resume(before)
                )
                store.save_record(reader.client.guarded(lease.check), after)
                return store.record
    finally:
        lease.release()
