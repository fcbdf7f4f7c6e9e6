"""The apps that the cluster has on record, which are watched for as long as git has never been read."""

from contextlib import suppress

from msgspec.structs import replace

from reconciler.api import records
from reconciler.api.project import Project
from reconciler.cluster.client import Query
from reconciler.cluster.lease import assignment_name
from reconciler.cluster.lease_expiry import backer_of
from reconciler.cluster.reader import Reader
from reconciler.cluster.resources import LEASES
from reconciler.cluster.state import Unreadable, watched_record
from reconciler.model.app import App
from reconciler.model.objects import Key
from reconciler.source.git.url import normalised


def apps_of(project: Project) -> dict[str, App]:
    """Return those that were deployed from the project's repository and ref, to the cluster that its flags name."""
    selection, namespace = project.selection, project.clusters.state_namespace
    reader, ours = project.clusters.reader(selection.context), normalised(project.repository.location)
    found = {}
    for name in selection.app or records.apps_on(reader, namespace):
        with suppress(Unreadable):
            record = watched_record(reader, namespace, name)
            origin = record.listed or record
            if normalised(origin.location) == ours and origin.ref in ("", selection.ref):
                app = record.listed.app if record.listed else App(name)
                found[name] = replace(app, context=selection.context or "")
    return found


def is_served(reader: Reader, namespace: str, app: str) -> bool:
    """Return whether a living replica has the app."""
    leases = reader.standing(Query(LEASES, namespace))
    assignment = leases.get(Key(*LEASES.group_kind, namespace, assignment_name(app)))
    backer = backer_of(assignment) if assignment else None
    presence = leases.get(backer) if backer else None
    return presence is not None and not reader.lease_expiry.is_free(presence)
