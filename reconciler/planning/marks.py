"""Annotations that steer a deploy: ours, and those that users of other tools already have."""

from reconciler.model.objects import Json, Manifest
from reconciler.model.paths import get

WAVE = "reconciler/wave"
PRUNE = "reconciler/prune"
SCALED_BY = "reconciler/scaled-by"
_ARGO_HOOK = "argocd.argoproj.io/hook"
_HOOK_WAVES = {"PreSync": -100_000, "Sync": 0, "PostSync": 100_000}


def annotations(body: Json) -> dict[str, str]:
    return {name: str(value) for name, value in get(body, "metadata.annotations", {}).items()}


def _hooks(marks: dict[str, str]) -> list[str]:
    return marks.get(_ARGO_HOOK, "Sync").replace(" ", "").split(",")


def wave(body: Json) -> int | None:
    """None for a wave that is not a whole number."""
    marks = annotations(body)
    phase = min((_HOOK_WAVES[hook] for hook in _hooks(marks) if hook in _HOOK_WAVES), default=0)
    try:
        return int(marks[WAVE]) if WAVE in marks else phase + int(marks.get("argocd.argoproj.io/sync-wave", 0))
    except ValueError:
        return None


def other_hook(manifest: Manifest) -> bool:
    """An Argo CD hook for a failure or a deletion. Running it in an ordinary sync would do harm."""
    return _ARGO_HOOK.encode() in manifest.raw and _HOOK_WAVES.keys().isdisjoint(_hooks(annotations(manifest.body())))


def keeps(body: Json) -> bool:
    """Whether the object opts out of pruning."""
    marks = annotations(body)
    flux = "kustomize.toolkit.fluxcd.io/prune"
    argo = marks.get("argocd.argoproj.io/sync-options", "").replace(" ", "").split(",")
    return (
        marks.get(PRUNE, "true").lower() != "true"
        or "disabled" in (marks.get(flux, "").lower(), str(get(body, ("metadata", "labels", flux))).lower())
        or "Prune=false" in argo
        or "Prune=confirm" in argo
        or marks.get("helm.sh/resource-policy", "").strip().lower() == "keep"
    )
