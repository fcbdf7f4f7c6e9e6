"""Whether a pod's rules let it onto a node."""

from collections.abc import Iterable

from reconciler.kube import selectors
from reconciler.model.objects import Json, Live
from reconciler.model.paths import get, items

AFFINITY = "affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution.nodeSelectorTerms"
PASSING = "node.kubernetes.io/"
"""Begins the taints for a node's passing conditions, which say nothing of where a manifest wants its pods."""
_BARRING = ("NoSchedule", "NoExecute")


def fits(spec: Json, node: Live, effects: tuple[str, ...] = _BARRING) -> bool:
    """Return whether a pod with this spec may run on the node, counting taints that have these effects."""
    return (
        get(spec, "nodeName", "") in ("", node.key.name)
        and get(spec, "nodeSelector", {}).items() <= node.labels.items()
        and in_terms(terms_of(spec), node)
        and tolerates(spec, get(node.body, "spec.taints", ()), effects)
    )


def terms_of(spec: Json) -> list[Json]:
    return list(items(spec, AFFINITY))


def requirements_of(term: Json) -> list[Json]:
    """Return what a term asks of a node's labels, and of its name as if that were the label `metadata.name`."""
    return selectors.requirements({"matchExpressions": [*items(term, "matchExpressions"), *items(term, "matchFields")]})


def in_terms(terms: list[Json], node: Live) -> bool:
    labels = node.labels | {"metadata.name": node.key.name}
    each = map(requirements_of, terms)
    return not terms or any(rules and all(selectors.meets(rule, labels) for rule in rules) for rules in each)


def tolerates(spec: Json, taints: Iterable[Json], effects: tuple[str, ...] = _BARRING) -> bool:
    lasting = (taint for taint in taints if not str(taint["key"]).startswith(PASSING))
    return all(_tolerated(taint, get(spec, "tolerations", [])) for taint in lasting if taint["effect"] in effects)


def _tolerated(taint: Json, tolerations: list[Json]) -> bool:
    return any(
        get(rule, "effect", "") in ("", taint["effect"])
        and get(rule, "key", "") in ("", taint["key"])
        and (get(rule, "operator") == "Exists" or get(rule, "value", "") == taint.get("value", ""))
        for rule in tolerations
    )
