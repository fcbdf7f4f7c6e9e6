"""Dry runs that tell why an update is invalid: a bad manifest, leftovers in the way, or a need to recreate."""

import copy
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress

import msgspec

from reconciler.cluster.client import Client, Query, path_of
from reconciler.cluster.transport import ApiError
from reconciler.kube import claims, fields, growth, ownership, refusers, stored_versions
from reconciler.kube.kinds import DEFINITION, SERVICE
from reconciler.model import paths
from reconciler.model.names import PROBE
from reconciler.model.objects import Json, Key, Live, Resource
from reconciler.model.plan import Intent, Prediction
from reconciler.model.refusal import Refusal
from reconciler.model.units import quantity
from reconciler.observe import resize
from reconciler.observe.lists import if_readable
from reconciler.planning.desired.request import carry_over, request, with_metadata

_STAND_IN_NAME = "reconciler-probe-7c1f"
_ADDRESSES = ("spec.clusterIP", "spec.clusterIPs", "spec.healthCheckNodePort", "spec.ports[*].nodePort")
_HEADLESS = ("None", ["None"])


class RecreateRefused(Exception):
    """The object can only be recreated, and admission refuses a part of that."""

    def __init__(self, error: ApiError, successor: Json) -> None:
        self.error, self.successor = error, successor


def after_invalid_update(client: Client, intent: Intent, live: Live, body: Json, error: ApiError) -> Prediction:
    """Return an update that clears leftovers, or else a recreate. Raises if the manifest is invalid either way."""
    if resized := resize.predict(client, intent, live, body):
        return resized
    try:
        create(client, intent, live, _free_of_addresses(request(intent, live), live))
    except ApiError as refused:
        # The commit may lift this, and the plan must then know whether the object survives.
        if not _is_admissions(refused):
            raise
    if migration := _migration(client, intent, live, body):
        return migration
    for whole in _replacements(intent, live, body, error):
        try:
            after = client.replace(intent.resource, whole, dry_run=True).peek()
            return Prediction(intent, "update", after, changes_owners=True, replacement=whole)
        except ApiError as refusal:
            if not refusal.invalid:
                raise
    if growth.has_outgrown(live, body):
        return recreate(client, intent, live, Refusal(message="it cannot shrink. To keep its data, keep its size"))
    return recreate(client, intent, live, _immutable(error))


def recreate(client: Client, intent: Intent, live: Live, why: Refusal) -> Prediction:
    """Return a recreate that keeps others' fields. Raises if the server would refuse either half."""
    successor = request(intent, live)
    carry_over(intent, live, successor)
    try:
        create(client, intent, live, _free_of_addresses(successor, live))
        # Validation runs before admission, so an immutable field can hide a freeze on this object.
        client.patch(intent.resource, intent.key, {"metadata": {"annotations": {PROBE: "true"}}}, dry_run=True)
        delete(client, intent.resource, intent.key)
    except ApiError as error:
        if _is_admissions(error):
            raise RecreateRefused(error, successor) from error
        raise
    return Prediction(intent, "recreate", _with_defaults(client, intent, successor), refusal=why)


def _is_admissions(error: ApiError) -> bool:
    return not error.servers_fault and refusers.is_circumstance(error.refusal)


def _migration(client: Client, intent: Intent, live: Live, body: Json) -> Prediction | None:
    """Return the update of a CRD that drops a stored version, if nothing else is in its way."""
    if intent.key.group_kind != DEFINITION or not (dropped := stored_versions.dropped(live.body, body)):
        return None
    both = stored_versions.interim(live.body, body, stored_versions.storage_of(body))
    try:
        after = client.apply(intent.resource, both, dry_run=True).peek()
    except ApiError as refusal:
        if not refusal.invalid:
            raise
        return None
    served = {version["name"]: version["served"] for version in body["spec"]["versions"]}
    versions = (version for version in after["spec"]["versions"] if version["name"] in served)
    after["spec"]["versions"] = [version | {"served": served[version["name"]]} for version in versions]
    if not stored_versions.converts(body):
        after["spec"]["conversion"] = {"strategy": "None"}
    as_stored = _instances(client, live.body, dropped)
    return Prediction(intent, "update", after, changes_owners=True, migrates=dropped, as_stored=as_stored)


def _instances(client: Client, definition: Json, versions: Collection[str]) -> tuple[Live, ...]:
    """Return a CRD's instances in those of these versions that it serves, if we may list them."""
    served = (
        stored_versions.resource_of(definition, one["name"])
        for one in definition["spec"]["versions"]
        if one["served"] and one["name"] in versions
    )
    return tuple(live for resource in served for live in if_readable(client, Query(resource)) or ())


def anew(client: Client, intent: Intent, live: Live) -> Prediction:
    """Return a recreate that keeps nothing of the live object. Raises if the server would refuse either half."""
    body = request(intent, None)
    create(client, intent, live, body)
    delete(client, intent.resource, intent.key)
    return Prediction(intent, "recreate", _with_defaults(client, intent, body))


def create(client: Client, intent: Intent, live: Live | None, body: Json) -> None:
    """Raise unless the body is valid as a new object. Validation runs before the check for an existing one."""
    try:
        client.create(intent.resource, body, dry_run=True)
    except ApiError as error:
        # The old object's share of a quota is returned when it goes, which is enough unless the new one is larger.
        is_larger = live is not None and _size(body) > _size(live.body)
        fits_later = error.refusal.cause == "quota-exceeded" and not is_larger
        if error.reason != "AlreadyExists" and not fits_later:
            raise


def delete(client: Client, resource: Resource, key: Key) -> None:
    """Raise if the server would refuse to delete the object."""
    try:
        client.request("DELETE", path_of(resource, key.namespace, key.name), body={"dryRun": ["All"]})
    except ApiError as error:
        if error.code not in (404, 409):
            raise


def _size(body: Json) -> float:
    return float(quantity(paths.get(body, claims.SIZE)))


def _immutable(error: ApiError) -> Refusal:
    named = sorted({cause["field"] for cause in error.causes if cause.get("field") not in (None, "", "<nil>", "spec")})
    return Refusal(message=f"{', '.join(named[:3])} cannot change" if named else "it cannot be changed in this way")


def _replacements(intent: Intent, live: Live, body: Json, error: ApiError) -> Iterator[Json]:
    """Yield the whole object as git and the fields that stay would have it, with ever less of what is in the way."""
    yield (narrow := _replacement(intent, live, body, error, _clear_around))
    if (wide := _replacement(intent, live, body, error, _clear_list)) != narrow:
        yield wide


def _replacement(
    intent: Intent, live: Live, body: Json, error: ApiError, clear: Callable[[paths.Path, Json, Json], None]
) -> Json:
    whole = copy.deepcopy(body)
    fields.copy(live.body, whole, ownership.reassign(intent, live, body).protected)
    carry_over(intent, live, whole)
    for cause in error.causes:
        with suppress(ValueError):
            clear(paths.parse(cause.get("field", "")), whole, body)
    whole["metadata"] |= {"resourceVersion": live.version, "uid": live.uid}
    paths.put(whole, "metadata.finalizers", paths.get(live.body, "metadata.finalizers"))
    return whole


def _clear_around(field: paths.Path, whole: Json, manifest: Json) -> None:
    """Make the structure around a field exactly the manifest's. Of either-or fields, the server names just one."""
    parent = _by_names(field[:-1], whole)
    wanted = paths.get(manifest, parent)
    if len(parent) > 1 and isinstance(wanted, dict):
        paths.put(whole, parent, wanted)


def _clear_list(field: paths.Path, whole: Json, manifest: Json) -> None:
    """Make the list that a field is in exactly the manifest's. Someone else's item may clash with one of git's."""
    _clear_around(field, whole, manifest)
    if indexes := [depth for depth, step in enumerate(field) if isinstance(step, int)]:
        place = _by_names(field[: indexes[-1]], whole)
        if wanted := paths.items(manifest, place):
            paths.put(whole, place, wanted)


def _by_names(path: paths.Path, whole: Json) -> paths.Path:
    """Return the path with list items by their names, since the manifest may have them in another order."""
    named: paths.Path = ()
    for step in path:
        name = paths.get(whole, (*named, step, "name")) if isinstance(step, int) else None
        named += (paths.Item("name", name) if name else step,)
    return named


def _free_of_addresses(body: Json, live: Live) -> Json:
    """Take out the addresses that a live Service holds, which are free again once its replacement is created."""
    if live.key.group_kind != SERVICE:
        return body
    for pattern in map(paths.parse, _ADDRESSES):
        held = [paths.get(live.body, path) for path in paths.expand(live.body, pattern)]
        for path in paths.expand(body, pattern):
            value = paths.get(body, path)
            if value in held and value not in _HEADLESS:
                paths.drop(body, path)
    return body


def _with_defaults(client: Client, intent: Intent, body: Json) -> Json:
    return as_new(client, intent, body) or body


def as_new(client: Client, intent: Intent, body: Json) -> Json | None:
    """Return what the server would make of the body as a new object, which a create under another name reveals."""
    try:
        created = client.create(intent.resource, with_metadata(body, name=_STAND_IN_NAME), dry_run=True)
    except ApiError:
        return None
    found: Json = msgspec.json.decode(created.raw.replace(_STAND_IN_NAME.encode(), intent.key.name.encode()))
    found["metadata"].pop("managedFields", None)
    return found
