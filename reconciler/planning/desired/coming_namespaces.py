"""Namespaces that the cluster lacks, and that an operator may create for a custom resource."""

from collections.abc import Mapping, Sequence, Set

from msgspec.structs import replace

from reconciler.kube import installers, mentions
from reconciler.kube.kinds import is_custom
from reconciler.model.objects import Key, Manifest
from reconciler.model.plan import Desired, Prediction
from reconciler.model.refusal import Refusal
from reconciler.planning.desired import coming_kinds

REMEDY = "Add its Namespace manifest to the app, or create it."


def may_make(namespace: str, key: Key, manifest: Manifest) -> bool:
    return is_custom(key.group) and installers.may_make_namespace(namespace, key, mentions.open_body(manifest))


def expected(missing: Set[str], desired: Mapping[Key, Desired], upstream: Mapping[Key, Manifest]) -> set[str]:
    """Return those that a custom resource asks for, in an earlier wave than their objects or in an earlier app."""
    found = set()
    for name in missing:
        first = min(coming_kinds.wave(one.manifest) for key, one in desired.items() if key.namespace == name)
        customs = ((key, one.manifest) for key, one in desired.items() if is_custom(key.group))
        earlier = [(key, manifest) for key, manifest in customs if coming_kinds.wave(manifest) < first]
        if any(may_make(name, key, manifest) for key, manifest in (*earlier, *upstream.items())):
            found.add(name)
    return found


def refused_in(missing: Set[str], predictions: Sequence[Prediction]) -> list[Prediction]:
    """Return the predictions, with the refusal that the server would give those in these namespaces."""

    def refused(prediction: Prediction) -> Prediction:
        message = f"namespace {prediction.intent.key.namespace} does not exist. {REMEDY}"
        return replace(prediction, action="refused", refusal=Refusal("unknown-resource", message))

    return [refused(one) if one.intent.key.namespace in missing and not one.refusal else one for one in predictions]
