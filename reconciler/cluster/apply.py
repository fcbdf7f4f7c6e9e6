"""Server-side apply, extended to the manifests and objects that it refuses and `kubectl apply` takes."""

from typing import Any

import msgspec

from reconciler.cluster.client import Client, as_live
from reconciler.cluster.transport import ApiError
from reconciler.kube import apply_refusals, fields, overlay, ownership
from reconciler.kube.fields import Field
from reconciler.model.names import MANAGER, PROBE
from reconciler.model.objects import Json, Live, Resource

_RACES = 10


def apply(client: Client, resource: Resource, body: Json, live: Live | None, **options: Any) -> Live:
    """Apply the body to `live`, or create it. The options are those of `Client.apply`."""
    try:
        return client.apply(resource, body, **options)
    except ApiError as error:
        text = str(error)
        if cleaned := apply_refusals.without_refused_nulls(body, text, error.causes):
            return apply(client, resource, cleaned, live, **options)
        if (single := apply_refusals.without_repeats(body, apply_refusals.repeats_in(text))) != body:
            return _with_repeats(client, resource, body, single, live, options)
        if live and apply_refusals.names_retired_version(text):
            return _from_retired_version(client, resource, body, live, options)
        raise


def _with_repeats(
    client: Client, resource: Resource, body: Json, single: Json, live: Live | None, options: Json
) -> Live:
    """Have the server merge the body without its repeats, and store the result with them, in one change of the spec."""
    manager = options.get("manager", MANAGER)
    options = {name: value for name, value in options.items() if name != "manager"}
    try:
        merged = apply(client, resource, single, live, dry_run=True, manager=manager)
        whole = merged.peek()
        lists = apply_refusals.repeated(body, single, _owned_by(manager, merged.managers))
        apply_refusals.restore_repeats(whole, body, lists)
    except ApiError as error:
        if not (live and error.invalid) or not (around := _around_repeats(client, resource, body, single, live)):
            raise
        merged, whole = around, around.peek()
    applied = [entry for entry in merged.managers if entry["manager"] == manager and entry["operation"] == "Apply"]
    if live:
        stored = client.replace(resource, whole, **options)
    else:
        stored = client.create(resource, {**body, "metadata": body["metadata"] | {"resourceVersion": None}}, **options)
    if options.get("dry_run"):
        return with_managers(resource, stored, merged.managers)
    return _as_applied(client, resource, stored, applied[0])


def _owned_by(manager: str, managers: list[Json]) -> set[Field]:
    return set().union(*(fields.flatten(entry["fieldsV1"]) for entry in managers if entry["manager"] == manager))


def _around_repeats(client: Client, resource: Resource, body: Json, single: Json, live: Live) -> Live | None:
    """Return the merge of the rest of the body, for an object whose lists are as in git and may not change at all."""
    anyones = ownership.owned(live.managers, "us", "kept", "applier", "hand")
    if not (rest := apply_refusals.without_stored_lists(body, single, live.body, anyones)):
        return None
    # Another manager's apply removes nothing of ours.
    merged = apply(client, resource, rest, live, dry_run=True, manager=PROBE)
    ours, whole = ownership.owned(live.managers, "us"), merged.peek()
    others = [entry for entry in merged.managers if entry["manager"] not in (PROBE, MANAGER)]
    staying = _owned_by(PROBE, merged.managers) | fields.present(ours, body)
    fields.remove(whole, ours - staying, staying | ownership.owned(others, "kept", "applier", "hand", "controller"))
    whole["metadata"]["managedFields"] = [ownership.applied_entry(MANAGER, resource.api_version, staying), *others]
    return as_live(resource, msgspec.json.encode(whole))


def with_managers(resource: Resource, live: Live, managers: list[Json]) -> Live:
    body = live.peek()
    body["metadata"]["managedFields"] = managers
    return as_live(resource, msgspec.json.encode(body))


def _as_applied(client: Client, resource: Resource, stored: Live, applied: Json) -> Live:
    """Record a write as the apply that it stands for, so that the next one removes what git drops."""
    for remaining in reversed(range(_RACES)):
        others = [entry for entry in stored.managers if entry["manager"] not in (MANAGER, applied["manager"])]
        try:
            return set_managers(client, resource, stored, [applied, *others])
        except ApiError as error:
            now = client.read(resource, stored.key) if error.stale and remaining else None
            if now is None or now.uid != stored.uid:
                raise
            stored = now
    raise AssertionError


def set_managers(client: Client, resource: Resource, live: Live, managers: list[Json]) -> Live:
    """Change who owns the fields of this version of the object."""
    patch = {"metadata": {"resourceVersion": live.version, "managedFields": managers}}
    return client.patch(resource, live.key, patch)


def _from_retired_version(client: Client, resource: Resource, body: Json, live: Live, options: Json) -> Live:
    """Move the managers to the body's version first. A dry run cannot, so it tries the result as a whole object."""
    managers = ownership.in_version(live.managers, resource.api_version)
    if not options.get("dry_run"):
        moved = set_managers(client, resource, live, managers)
        return apply(
            client,
            resource,
            {**body, "metadata": body["metadata"] | {"resourceVersion": moved.version}},
            None,
            **options,
        )
    whole = overlay.applied(live, body, set(), ownership.owned(managers, "kept", "applier", "hand", "controller"))
    return with_managers(resource, client.replace(resource, whole, **options), managers)
