"""Annotations that steer a deploy: ours, and those that users of other tools already have."""

from typing import NamedTuple

from reconciler.model.names import HOOK, PRUNE, WAVE
from reconciler.model.objects import Json, Live, Manifest
from reconciler.model.paths import get

ARGO_HOOK = "argocd.argoproj.io/hook"
HELM_HOOK = "helm.sh/hook"

# Each event of a deploy, with its wave.
ARGO_EVENTS = {"PreSync": -100_000, "Sync": 0, "PostSync": 100_000}
OWN_EVENTS = {"before": -100_000, "after": 100_000}
HELM_EVENTS = {
    "pre-install": -1_000_000,
    "pre-upgrade": -1_000_000,
    "post-install": 1_000_000,
    "post-upgrade": 1_000_000,
}

_CRDS_WAVE = -2_000_000
_ARGO_WAVE = "argocd.argoproj.io/sync-wave"
_FLUX = "kustomize.toolkit.fluxcd.io/"


class FluxMark(NamedTuple):
    """A label or annotation that tells Flux not to write to an object."""

    name: str
    value: str
    creates: bool = False
    """The object is still created when it is missing, and pruned when git drops it."""

    def __str__(self) -> str:
        return f"{self.name}: {self.value}"


FLUX_MARKS = {
    str(mark): mark
    for mark in (
        FluxMark(f"{_FLUX}reconcile", "disabled"),
        FluxMark(f"{_FLUX}ssa", "Ignore"),
        FluxMark(f"{_FLUX}ssa", "IfNotPresent", creates=True),
    )
}
"""The strongest comes first."""


def annotations(body: Json) -> dict[str, str]:
    return {name: str(value) for name, value in get(body, "metadata.annotations", {}).items()}


def listed(value: str) -> list[str]:
    return [part.strip() for part in value.split(",")]


def wave(body: Json) -> int | None:
    """Return the object's first wave, or None if that is not a whole number."""
    given = annotations(body)
    if given.get(HOOK) in OWN_EVENTS:
        return wave_at(body, given[HOOK])
    events = listed(given.get(ARGO_HOOK, ""))
    return wave_at(body, next((event for event in ARGO_EVENTS if event in events), "Sync"))


def wave_at(body: Json, event: str) -> int | None:
    """Return the object's wave at one event. A wave orders our own hooks within their event, and replaces another's."""
    given = annotations(body)
    try:
        if event in OWN_EVENTS:
            return OWN_EVENTS[event] + int(given.get(WAVE, given.get(_ARGO_WAVE, 0)))
        if WAVE in given:
            return int(given[WAVE])
        return HELM_EVENTS[event] if event in HELM_EVENTS else ARGO_EVENTS[event] + int(given.get(_ARGO_WAVE, 0))
    except ValueError:
        return None


def wave_of(manifest: Manifest) -> int:
    """Return the wave of a manifest that is no hook."""
    body = manifest.body()
    if manifest.in_crds and WAVE not in annotations(body):
        return _CRDS_WAVE
    return wave(body) or 0


def _flux_says(body: Json, name: str, value: str) -> bool:
    """Return whether a label or an annotation has this value, in any case, as Flux reads them."""
    found = (get(body, ("metadata", section, name)) for section in ("labels", "annotations"))
    return any(str(text).lower() == value.lower() for text in found)


def flux_marks(body: Json) -> list[FluxMark]:
    return [mark for mark in FLUX_MARKS.values() if _flux_says(body, mark.name, mark.value)]


def _may_be_marked(raw: bytes) -> bool:
    """Return whether it is worth decoding. Every object of every plan comes through here."""
    return b"fluxcd.io/" in raw and (b"fluxcd.io/ssa" in raw or b"fluxcd.io/reconcile" in raw)


def flux_marks_in(manifest: Manifest) -> list[FluxMark]:
    return flux_marks(manifest.body()) if _may_be_marked(manifest.raw) else []


def flux_marks_on(live: Live) -> list[FluxMark]:
    return flux_marks(live.peek()) if _may_be_marked(live.raw) else []


def _sync_options(body: Json) -> list[str]:
    return annotations(body).get("argocd.argoproj.io/sync-options", "").replace(" ", "").split(",")


def expects_missing_kind(manifest: Manifest) -> bool:
    """Return whether it tells Argo CD that its CRD comes only during the sync."""
    return "SkipDryRunOnMissingResource=true" in _sync_options(manifest.body())


def opts_out_of_pruning(body: Json) -> bool:
    given, argo = annotations(body), _sync_options(body)
    return (
        given.get(PRUNE, "true").lower() != "true"
        or _flux_says(body, f"{_FLUX}prune", "disabled")
        or any(not mark.creates for mark in flux_marks(body))
        or "Prune=false" in argo
        or "Prune=confirm" in argo
        or given.get("helm.sh/resource-policy", "").strip().lower() == "keep"
    )
