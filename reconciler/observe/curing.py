"""What the search for cures must know of the cluster and of other apps. It is asked only after a refusal."""

from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from reconciler.kube import installers
from reconciler.model.objects import Json, Key, Manifest
from reconciler.model.plan import Prediction
from reconciler.observe.observer import Observer
from reconciler.observe.target import Target
from reconciler.planning import cures
from reconciler.planning.desired import coming_schemas
from reconciler.planning.impact.surroundings import Lookup

_RIGHTS = (installers.ROLE, installers.BINDING)


def upstream_manifests(target: Target) -> dict[Key, Manifest]:
    """Return the manifests of the objects that the apps which it depends on write before it."""
    upstream = target.upstream()
    return {key: one for _, key, one in target.others.listings().manifests() if key in upstream} if upstream else {}


def with_rights(observer: Observer, context: cures.Context, predictions: Sequence[Prediction]) -> cures.Context:
    """Add the cluster's roles and bindings, if they may tell who installs a schema that refuses something."""
    if not any(coming_schemas.may_be_needed(one, context.desired) for one in predictions):
        return context
    lists = observer.look_up({Lookup(kind) for kind in _RIGHTS}).values()
    live = {one.key: one.body for found in lists for one in found or ()}
    return replace(context, rights=live | _rights({key: one.manifest for key, one in context.desired.items()}))


def with_upstream(observer: Observer, target: Target, context: cures.Context, refused: Sequence[Key]) -> cures.Context:
    """Add what the apps that it depends on change. Of their objects, those like a refused one are read."""
    upstream, listed, kinds = target.upstream(), upstream_manifests(target), {key.group_kind for key in refused}
    live = observer.named(key for key in upstream if key.group_kind in kinds)
    objects = {key: (live.get(key), listed.get(key)) for key in upstream}
    return replace(context, upstream=upstream, upstream_objects=objects, rights={**context.rights, **_rights(listed)})


def _rights(manifests: Mapping[Key, Manifest]) -> dict[Key, Json]:
    return {key: manifest.body() for key, manifest in manifests.items() if key.group_kind in _RIGHTS}
