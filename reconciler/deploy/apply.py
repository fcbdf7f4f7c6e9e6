"""Creating and updating one object, and only the object that was planned."""

import copy
from collections.abc import Mapping
from typing import Any

from reconciler.cluster.apply import apply, set_managers
from reconciler.cluster.transport import ApiError
from reconciler.deploy.migrate import migrate
from reconciler.deploy.session import Session, Stale
from reconciler.kube import additions, ownership
from reconciler.model import paths
from reconciler.model.names import KEPT_MANAGER, MANAGER
from reconciler.model.objects import Json, Live
from reconciler.model.plan import Intent, Step
from reconciler.observe import resize
from reconciler.planning.desired.request import ONLY_IF_ABSENT, request, with_metadata

_RACES = 30


def current(session: Session, step: Step, planned: Live) -> Live:
    """Return the live object. Raises `Stale` unless what was planned for it still stands."""
    resource = step.intent.resource
    now = session.client.read(resource, step.key)
    session.reader.wrote(resource, now or planned, gone=now is None)
    if now is None or not ownership.as_planned(step.intent, planned, now):
        raise Stale(f"{step.key} changed since it was planned")
    return now


def create(session: Session, step: Step, body: Json, overrides: Mapping[str, Any]) -> Live:
    """Create the object. What `body` holds beyond git, such as an inherited count, is not ours and so stays."""
    is_gits = body == request(step.intent, None)
    guarded = with_metadata(_with(body, overrides), resourceVersion=ONLY_IF_ABSENT)
    try:
        live = apply(session.client, step.intent.resource, guarded, None, manager=MANAGER if is_gits else KEPT_MANAGER)
    except ApiError as error:
        if error.code != 409:
            raise
        raise Stale(f"{step.key} appeared since it was planned") from error
    return live if is_gits else update(session, step, live, overrides, fresh=True)


def _with(body: Json, overrides: Mapping[str, Any]) -> Json:
    body = copy.deepcopy(body) if overrides else body
    for path, value in overrides.items():
        paths.put(body, path, value)
    return body


def update(session: Session, step: Step, live: Live, overrides: Mapping[str, Any], *, fresh: bool = False) -> Live:
    """Apply the manifest to `live`. `fresh` says that we have just written it, so that no plan rests on its state."""
    intent, client = step.intent, session.client
    replacement = None if fresh else step.prediction.replacement
    if step.prediction.migrates and not fresh:
        live = current(session, step, live)
        live, fresh = migrate(session, step, live, request(intent, live)), True
    for race in range(_RACES):
        body = _with(request(intent, live, keep_count=True), overrides)
        try:
            if replacement:
                live = _replace(session, step, live, _with(replacement, overrides), body)
                replacement, fresh = None, True
            if resize.is_due(step.prediction):
                live, fresh = resize.carry_out(client, step.prediction, live), True
            live = _reassign(session, step, live, body)
            # An autoscaler can write faster than we can read and reply. The request leaves its count out, so once
            # the plan is confirmed the UID is guard enough, unless it copies other live values.
            version = None if race and not _copies_live_values(intent, live) else live.version
            return apply(client, intent.resource, with_metadata(body, uid=live.uid, resourceVersion=version), live)
        except ApiError as error:
            if error.code != 404 and not error.stale:
                raise
        now = client.read(intent.resource, step.key) if fresh else None
        live = now if now and now.uid == live.uid else current(session, step, live)
    raise Stale(f"{step.key} keeps changing")


def _copies_live_values(intent: Intent, live: Live) -> bool:
    return bool(intent.ignored) or additions.may_have(intent, live, intent.desired.manifest.body())


def _replace(session: Session, step: Step, live: Live, whole: Json, body: Json) -> Live:
    """Put the whole object, to clear the leftovers that make the server refuse `body`."""
    count = step.intent.rules.replicas
    if ownership.keeps_count(step.intent, body):
        whole = _with(whole, {count: paths.get(live.body, count)})
    return session.client.replace(step.intent.resource, with_metadata(whole, resourceVersion=live.version))


def _reassign(session: Session, step: Step, live: Live, body: Json) -> Live:
    """Change who owns the object's fields, if applying `body` would otherwise keep or remove the wrong ones."""
    resource = step.intent.resource
    if step.intent.earlier and not live.managers:
        # An apply of nothing makes the server list the fields that nobody owns.
        metadata = {name: body["metadata"].get(name) for name in ("name", "namespace")}
        nothing = {"apiVersion": body["apiVersion"], "kind": body["kind"], "metadata": metadata}
        live = session.client.apply(resource, with_metadata(nothing, uid=live.uid, resourceVersion=live.version))
    managers = ownership.reassign(step.intent, live, body, clean=not step.prediction.uncleaned).managers
    return set_managers(session.client, resource, live, managers) if managers else live
