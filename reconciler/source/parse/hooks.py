"""Reads the annotations that make an object a hook: Helm's, Argo CD's and ours."""

import re
from collections.abc import Iterator, Mapping

from reconciler.kube import annotations
from reconciler.kube.annotations import ARGO_EVENTS, ARGO_HOOK, HELM_EVENTS, HELM_HOOK, OWN_EVENTS, listed
from reconciler.kube.kinds import JOB, POD
from reconciler.model.hook import Ending, Hook
from reconciler.model.names import HOOK
from reconciler.model.objects import GroupKind, Json
from reconciler.model.paths import get

_HELM_POLICIES: dict[str, Ending] = {"hook-succeeded": "success", "hook-failed": "failure"}
_ARGO_POLICIES: dict[str, Ending] = {"HookSucceeded": "success", "HookFailed": "failure"}


def hook_of(body: Json, group_kind: GroupKind, *, in_chart: bool) -> Hook | None:
    """Return what kind of hook the object is, if any. Helm's annotations count only in a chart."""
    given = annotations.annotations(body)
    runs = group_kind in (JOB, POD)
    prefix = get(body, "metadata.generateName")
    generated = not get(body, "metadata.name") and isinstance(prefix, str) and bool(prefix)
    if in_chart and HELM_HOOK in given:
        events = tuple(event for event in HELM_EVENTS if event in helm_events(body))
        endings = _endings(given.get(f"{HELM_HOOK}-delete-policy", "").lower(), _HELM_POLICIES)
        return Hook("helm", events, runs, _weight(given), endings, generated)
    if HOOK not in given and ARGO_HOOK not in given:
        return None
    endings = _endings(given.get(f"{ARGO_HOOK}-delete-policy", ""), _ARGO_POLICIES)
    if HOOK in given:
        hook = Hook("own", (given[HOOK],), runs, 0, endings, generated)
    else:
        events = tuple(event for event in ARGO_EVENTS if event in listed(given[ARGO_HOOK]))
        hook = Hook("argo", events, runs, 0, endings, generated)
    # What neither runs nor goes away is better kept in line with git, as any other object is.
    is_ordinary = bool(hook.events) and not (runs or endings or generated)
    return None if is_ordinary else hook


def helm_events(body: object) -> list[str]:
    """Return every event that Helm's annotation names."""
    given = get(body, ("metadata", "annotations", HELM_HOOK))
    return [] if given is None else listed(str(given).lower())


def faults(body: Json) -> Iterator[str]:
    value = get(body, ("metadata", "annotations", HOOK))
    if isinstance(value, str) and value not in OWN_EVENTS:
        yield f"{HOOK} must be {' or '.join(OWN_EVENTS)}. Correct it, or remove the annotation."


def _endings(policies: str, known: Mapping[str, Ending]) -> tuple[Ending, ...]:
    return tuple(ending for policy, ending in known.items() if policy in listed(policies))


def _weight(given: Mapping[str, str]) -> int:
    """Return Helm's weight. It takes anything but a whole number for 0."""
    written = given.get(f"{HELM_HOOK}-weight", "")
    return int(written) if re.fullmatch(r"[-+]?[0-9]{1,18}", written) else 0
