"""Storing a CRD's instances in its new version, so that it can drop the old one with nothing lost."""

import base64
import hashlib
import logging
import time

import msgspec

from reconciler.cluster.apply import apply, set_managers
from reconciler.cluster.client import Query, concurrently
from reconciler.cluster.transport import ApiError
from reconciler.deploy.session import Failed, Session
from reconciler.kube import ownership, stored_versions
from reconciler.model import paths
from reconciler.model.objects import Json, Live, Resource
from reconciler.model.plan import Step
from reconciler.model.text import plural
from reconciler.planning.desired.request import with_metadata
from reconciler.planning.notes import problem

log = logging.getLogger(__name__)

_OTHER_SERVERS_SECONDS = 5.0
"""What Kubernetes itself allows for a CRD to reach every API server of a cluster."""
_RACES = 10


def migrate(session: Session, step: Step, live: Live, wanted: Json) -> Live:
    """Return the CRD once nothing is stored in a version that `wanted` lacks. It can be cut off and begun again."""
    storage = stored_versions.storage_of(wanted)
    instances = stored_versions.resource_of(wanted, storage)
    # Nothing is stored in the new version until every instance has been read in it, which tries the conversion.
    _store_in(session, step, live, wanted, instances, stored_versions.storage_of(live.body))
    session.client.find(Query(instances))
    _store_in(session, step, live, wanted, instances, storage)
    time.sleep(_OTHER_SERVERS_SECONDS)
    found = session.client.find(Query(instances))
    log.info("%s: storing %s of %s as %s", step.intent.app, plural(len(found), "instance"), step.key.name, storage)
    concurrently(lambda instance: _rewrite(session, step, instances, instance), found)
    done = {"metadata": {"uid": live.uid}, "status": {"storedVersions": [storage]}}
    return session.client.patch(step.intent.resource, step.key, done, subresource="status")


def _store_in(session: Session, step: Step, live: Live, wanted: Json, instances: Resource, storage: str) -> None:
    """Give the CRD its old and new versions, and wait until the server writes in this one."""
    both = with_metadata(stored_versions.interim(live.body, wanted, storage), uid=live.uid)
    apply(session.client, step.intent.resource, both, live)
    # Discovery names a resource's storage version by this digest.
    digest = hashlib.sha256(f"{instances.group}/{storage}/{instances.kind}".encode()).digest()
    expected, began = base64.b64encode(digest[:8]).decode(), time.monotonic()
    while _storage_digest(session, instances) != expected:
        if time.monotonic() - began > session.timeout:
            raise Failed(problem(step.intent.desired, f"the server has not begun to store it as {storage}"))
        session.check()
        time.sleep(0.1)


def _storage_digest(session: Session, instances: Resource) -> str | None:
    try:
        served = msgspec.json.decode(session.client.request("GET", f"/apis/{instances.api_version}"))
    except ApiError as error:
        if error.code != 404:
            raise
        return None
    found: str | None = paths.get(served, ("resources", paths.Item("name", instances.plural), "storageVersionHash"))
    return found


def _rewrite(session: Session, step: Step, instances: Resource, instance: Live | None) -> None:
    """Write an instance back as it is, with its managers in the new version."""
    for _ in range(_RACES):
        if instance is None:
            return
        managers = ownership.in_version(instance.managers, instances.api_version)
        try:
            set_managers(session.client, instances, instance, managers)
            return
        except ApiError as error:
            if error.servers_fault:
                raise
            if error.code not in (404, 409):
                # The server's words may quote an instance that git does not hold.
                cause = f"the server refuses to store {instance.key} again (HTTP {error.code})"
                remedy = "See why with kubectl, and sync again. The CRD keeps both versions meanwhile."
                raise Failed(problem(step.intent.desired, f"{cause}. {remedy}")) from None
        instance = session.client.read(instances, instance.key)
    raise Failed(problem(step.intent.desired, "an instance keeps changing while it is migrated. Sync again."))
