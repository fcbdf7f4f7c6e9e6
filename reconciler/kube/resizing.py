"""Changing a running Pod's CPU and memory, which the server takes only through the `resize` subresource."""

import copy
from collections.abc import Iterator

from reconciler.kube import ownership
from reconciler.kube.fields import Field
from reconciler.model.objects import Json, Live
from reconciler.model.paths import get, items

SUBRESOURCE = "resize"
_LISTS = ("containers", "initContainers")
_FIELDS = ("resources", "resizePolicy")


def _pairs(pod: Json, other: Json) -> Iterator[tuple[str, Json, Json]]:
    """Yield the containers that two pods share by name, with the list that they are in."""
    for name in _LISTS:
        others = {get(one, "name"): one for one in items(other, f"spec.{name}")}
        yield from ((name, one, others[one["name"]]) for one in items(pod, f"spec.{name}") if one["name"] in others)


def with_sizes_of(pod: Json, other: Json) -> Json:
    """Return the pod, with the sizes that the other gives its containers."""
    pod = copy.deepcopy(pod)
    for _, container, given in _pairs(pod, other):
        container.update({field: given[field] for field in _FIELDS if given.get(field)})
    return pod


def differ(pod: Json, other: Json) -> bool:
    return any(one.get(field) != given.get(field) for _, one, given in _pairs(pod, other) for field in _FIELDS)


def as_in_git(live: Live, manifest: Json) -> Json:
    """Return the live pod with git's sizes. Those that git never gave, such as a LimitRange's, stay."""
    pod, ours = live.peek(), ownership.owned(live.managers, "us")
    for name, container, given in _pairs(pod, manifest):
        place: Field = ("f:spec", f"f:{name}", f'k:{{"name":"{container["name"]}"}}', "f:resources")
        limits = get(given, "resources.limits", {})
        for side in ("limits", "requests"):
            had = get(container, f"resources.{side}", {})
            # The server defaults a request to the limit.
            kept = {one: had[one] for one in had if (*place, f"f:{side}", f"f:{one}") not in ours and one not in limits}
            container.setdefault("resources", {})[side] = kept | get(given, f"resources.{side}", {})
        if given.get("resizePolicy"):
            container["resizePolicy"] = given["resizePolicy"]
    return pod


def restarts(old: Json, new: Json) -> bool:
    """Return whether a resource changes for which a container asks to be restarted."""
    return any(restarts_container(before, after) for _, before, after in _pairs(old, new))


def restarts_container(before: Json, after: Json) -> bool:
    names = [one["resourceName"] for one in items(after, "resizePolicy") if one["restartPolicy"] == "RestartContainer"]
    sizes = [("resources", side, name) for side in ("limits", "requests") for name in names]
    return any(get(before, path) != get(after, path) for path in sizes)
