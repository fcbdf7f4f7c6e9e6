"""Who owns which field of a live object: what stays, what goes, and what proves it unchanged."""

import json
from collections.abc import Collection, Iterable
from contextlib import suppress
from itertools import product
from typing import Literal, NamedTuple

import msgspec

from reconciler.kube import annotations, fields
from reconciler.kube.fields import Field
from reconciler.kube.kinds import is_custom
from reconciler.model import paths
from reconciler.model.names import APP_LABEL, KEPT_MANAGER, MANAGER, PREFIX
from reconciler.model.objects import Json, Live, canonical, digest
from reconciler.model.plan import Intent
from reconciler.model.text import some

LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
RESTARTED_AT = "kubectl.kubernetes.io/restartedAt"
GITOPS_CONTROLLERS = {
    "argocd-controller": "Argo CD",
    "argocd-application-controller": "Argo CD",
    "kustomize-controller": "Flux",
    "helm-controller": "Flux",
}
_APPLIERS = {"kubectl-client-side-apply", "kubectl-last-applied", "helm", MANAGER, *GITOPS_CONTROLLERS}
_APP_LABEL: Field = ("f:metadata", "f:labels", f"f:{APP_LABEL}")
_SET_BY_SERVER = ("resourceVersion", "generation", "creationTimestamp", "uid", "selfLink", "managedFields")

Role = Literal["us", "kept", "applier", "hand", "controller"]


def role(entry: Json) -> Role:
    """Return what sort of writer an entry of `managedFields` stands for."""
    manager, applies = entry.get("manager", ""), entry.get("operation") == "Apply"
    if entry.get("subresource"):
        return "controller"
    if manager == MANAGER and applies:
        return "us"
    if manager in (KEPT_MANAGER, "before-first-apply"):
        return "kept"
    if manager in _APPLIERS or (manager == "kubectl" and applies):
        return "applier"
    return "hand" if is_by_hand(entry) else "controller"


def is_by_hand(entry: Json) -> bool:
    manager: str = entry.get("manager", "")
    return manager.startswith("kubectl") or manager in ("k9s", "oc")


def tree_of(entry: Json) -> Json:
    """Return what one manager owns, outside the status."""
    return {step: below for step, below in entry.get("fieldsV1", {}).items() if step != "f:status"}


def owned(managers: list[Json], *roles: Role) -> set[Field]:
    return set().union(*(fields.flatten(tree_of(entry)) for entry in managers if role(entry) in roles))


def set_by(managers: Collection[str], live: Live, manifest: Json) -> tuple[paths.Path, ...]:
    """Return the manifest's fields that one of these managers owns in the cluster."""
    theirs = set[Field]().union(
        *(fields.flatten(tree_of(one)) for one in live.managers if one.get("manager") in managers)
    )
    return tuple(map(fields.path_of, sorted(fields.present(fields.leaves(theirs), manifest))))


def in_version(managers: list[Json], api_version: str) -> list[Json]:
    """Return the managers with their fields recorded in this version. One in a retired version stops every apply."""
    return [entry | {"apiVersion": api_version} for entry in managers]


def shown(intent: Intent, named: Iterable[Field]) -> str:
    """Return these fields' paths for a message, without the keys of list items, and not at all if one may be secret."""
    if intent.decrypted or intent.desired.manifest.masked or intent.rules.secret_fields:
        return "a field"
    steps = (tuple(step[2:] if step.startswith("f:") else paths.EVERY for step in field) for field in named)
    return some(sorted(set(map(paths.show, steps))), 3)


def written_at(live: Live) -> str:
    """Return the time of our last write to the object, or nothing if the server does not say."""
    return max((entry.get("time", "") for entry in live.managers if entry["manager"] == MANAGER), default="")


def applied_by(live: Live, app: str) -> bool:
    """Return whether we put the app's label on it. A controller that copies the label to a child owns the copy."""
    label = ("fieldsV1", *_APP_LABEL)
    return live.app == app and any(
        role(entry) in ("us", "kept") and paths.get(entry, label) is not None for entry in live.managers
    )


def content(body: Json) -> Json:
    """Return what a diff compares: no status, and nothing that the server sets on every write."""
    metadata = {name: value for name, value in body.get("metadata", {}).items() if name not in _SET_BY_SERVER}
    rest = {name: value for name, value in body.items() if name not in ("status", "apiVersion", "kind")}
    return {name: value for name, value in rest.items() if value is not None} | {"metadata": metadata}


def fingerprint(live: Live, skipped: tuple[paths.Path, ...]) -> str:
    """Return a digest of everything but the skipped fields and what controllers alone own.

    It changes when one of our values changes or goes, a list is reordered, or a field is added by hand. A value
    that a controller takes from us leaves the digest, and so changes it too.
    """
    return live.cached(_fingerprint, skipped)


def _fingerprint(live: Live, skipped: tuple[paths.Path, ...]) -> str:
    whole = msgspec.json.decode(live.raw)
    managers, body = whole["metadata"].get("managedFields", ()), content(whole)
    for path in skipped:
        for found in reversed(list(paths.expand(body, path))):
            paths.drop(body, found)
    if len(managers) > 1:
        _remove_controllers_fields(body, managers)
    return digest(canonical((body, skipped)))


def _remove_controllers_fields(body: Json, managers: list[Json]) -> None:
    theirs = owned(managers, "controller")
    if not theirs:
        return
    shared: set[Field] = {("f:metadata", "f:name"), ("f:spec",)}
    trees = [tree_of(entry) for entry in managers if role(entry) != "controller"]
    # Every object of a plan comes through here, so only the branches that controllers write to are flattened.
    for tree, branch in product(trees, {field[:2] for field in theirs}):
        if (below := paths.get(tree, branch)) is not None:
            shared |= fields.flatten(below, branch)
    fields.remove(body, theirs, shared)


def as_planned(intent: Intent, planned: Live, now: Live) -> bool:
    """Return whether what was planned still stands: only status, controllers' notes or an autoscaled count moved."""
    if (planned.uid, planned.app, planned.deleting) != (now.uid, now.app, now.deleting):
        return False
    if annotations.flux_marks_on(planned) != annotations.flux_marks_on(now):
        return False
    skipped = (paths.parse(intent.rules.replicas),) if intent.autoscaler else ()
    if _beyond_metadata(planned, skipped) != _beyond_metadata(now, skipped):
        return False
    return fingerprint(planned, skipped) == fingerprint(now, skipped)


def _beyond_metadata(live: Live, skipped: tuple[paths.Path, ...]) -> Json:
    body = {**content(live.peek()), "metadata": None}
    for path in skipped:
        paths.drop(body, path)
    return body


class Reassignment(NamedTuple):
    managers: list[Json] | None
    """The `managedFields` to store before applying, if they differ from the live ones."""
    doomed: set[Field]
    """Fields of others that the apply then removes."""
    kept: set[Field]
    """Fields set by people that stay."""
    protected: set[Field]


def reassign(intent: Intent, live: Live, request: Json, *, clean: bool = True) -> Reassignment:
    """Make ours what an apply should remove, and let go of what it must not.

    Server-side apply removes a field only when we drop it and nobody else owns it.
    """
    managers, count = live.managers, count_fields(intent)
    ours, was_kept = owned(managers, "us"), owned(managers, "kept")
    by_hand = owned(managers, "hand")
    # They lose their owners here. Were they nobody's until the apply, a kill before it would leave them for good.
    taken = fields.present(owned(managers, "hand", "applier", "kept"), request)
    foreign = (by_hand | _declared_by_appliers(managers, live) | was_kept) - count - taken
    stays = (was_kept - _once_gits(intent, foreign, ours)) | _always_kept(intent, foreign)
    if intent.adopting:
        stays |= by_hand
    # A field that we owned too came from git, and goes when git drops it.
    kept = (foreign & stays) - ours if clean else foreign
    doomed, protected = foreign - kept, kept | owned(managers, "controller")
    mine = ours | doomed | taken
    if keeps_count(intent, request):
        mine -= count
    has_strangers = any(role(entry) in ("hand", "applier") for entry in managers)
    if mine == ours and kept == was_kept and not has_strangers:
        return Reassignment(None, doomed, kept, protected)
    controllers = [entry for entry in managers if role(entry) == "controller"]
    if is_custom(intent.key.group):
        controllers = in_version(controllers, intent.resource.api_version)
    return Reassignment([*_our_entries(intent, mine, kept), *controllers], doomed, kept, protected)


def has_lost_ours(live: Live) -> bool:
    """Return whether the record of our fields is gone, as after a restore from a backup."""
    return not any(role(entry) == "us" for entry in live.managers)


def _once_gits(intent: Intent, unwanted: set[Field], ours: set[Field]) -> set[Field]:
    """Return those of these fields that came from git, where only the earlier manifest can tell."""
    if ours or intent.earlier is None:
        return set()
    dropped = fields.present(unwanted, intent.earlier.body())
    return dropped | fields.under(unwanted, {field for field in dropped if field[-1].startswith("k:")})


def _our_entries(intent: Intent, mine: set[Field], kept: set[Field]) -> list[Json]:
    # An entry that owns nothing is dropped, and the server reads an empty list as "leave them as they are".
    owners = {MANAGER: mine or {_APP_LABEL}, KEPT_MANAGER: kept}
    return [applied_entry(name, intent.resource.api_version, its) for name, its in owners.items() if its]


def applied_entry(manager: str, api_version: str, its: set[Field]) -> Json:
    entry = {"manager": manager, "operation": "Apply", "apiVersion": api_version, "fieldsType": "FieldsV1"}
    return {**entry, "fieldsV1": fields.nest(its)}


def count_fields(intent: Intent) -> set[Field]:
    """Return the field that holds the replica count, if the kind has one."""
    return {fields.field_at(paths.parse(intent.rules.replicas))} if intent.rules.replicas else set()


def keeps_count(intent: Intent, request: Json) -> bool:
    """Return whether the live replica count is an autoscaler's to set, as far as this request goes."""
    return intent.autoscaler is not None and paths.get(request, intent.rules.replicas) is None


def _declared_by_appliers(managers: list[Json], live: Live) -> set[Field]:
    """Return the fields that an earlier tool's manifest had, or that we wrote by other means than an apply.

    A client-side apply also owns the defaults that the server added, and defaulting them again could roll pods.
    """
    updates = (entry for entry in managers if entry.get("operation") == "Update")
    client_side = [entry for entry in updates if entry["manager"] not in ("helm", MANAGER)]
    theirs = owned(client_side, "applier")
    annotation = ("metadata", "annotations", LAST_APPLIED)
    with suppress(ValueError):
        last_applied = json.loads(paths.get(live.body, annotation, ""))
        theirs = fields.present(theirs, last_applied) | (theirs & {fields.field_at(annotation)})
    return theirs | owned([entry for entry in managers if entry not in client_side], "applier")


def _always_kept(intent: Intent, foreign: set[Field]) -> set[Field]:
    """Return those of others' fields that no sync removes."""
    listed = ["metadata.finalizers", "metadata.ownerReferences", *intent.rules.kept_fields, intent.rules.paused]
    roots = {fields.field_at(paths.parse(path)) for path in listed if path}
    by_name = {field for field in foreign if field[-1] == f"f:{RESTARTED_AT}" or field[-1].startswith(f"f:{PREFIX}")}
    return fields.under(foreign, roots) | by_name
