"""The health of one object that the caller already has."""

from collections.abc import Mapping
from typing import Any

import msgspec

from reconciler.cluster.client import as_live
from reconciler.kube import health as kube_health
from reconciler.kube.health.value import Health
from reconciler.kube.kinds import is_custom
from reconciler.model import paths
from reconciler.model.errors import ReconcilerError
from reconciler.model.objects import Json, Resource, canonical
from reconciler.planning.rulebook import Rulebook
from reconciler.source.config.policies import built_in_policy, with_health_rule

_REMEDY = "Pass one object as `kubectl get -o json` prints it."


class _Metadata(msgspec.Struct):
    generation: int = 0


class _Object(msgspec.Struct, rename="camel"):
    api_version: str
    kind: str
    metadata: _Metadata | None = None


def health(object: Mapping[str, Any]) -> Health:
    """Return an object's health by the built-in rules, with no cluster."""
    try:
        head = msgspec.convert(object, _Object)
        body: Json = msgspec.to_builtins(dict(object), str_keys=True)
        body["metadata"] = body.get("metadata") or {}
        resource = Resource(head.api_version, head.kind, "", True)
        rules = with_health_rule(Rulebook(built_in_policy()).rules_of(resource.group_kind))
        if rules.replicas and not is_custom(rules.group) and paths.get(body, rules.replicas) is None:
            paths.put(body, rules.replicas, 1)
        live = as_live(resource, canonical(body))
    except (msgspec.ValidationError, TypeError) as error:
        raise ReconcilerError(f"Not a Kubernetes object: {error}. {_REMEDY}") from None
    return kube_health.health(rules, live)
