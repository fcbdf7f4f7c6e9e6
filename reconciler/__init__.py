"""A GitOps reconciler for Kubernetes. `docs/library.md` describes the names exported here."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from reconciler.api.clusters import Clusters
    from reconciler.api.object_health import health
    from reconciler.api.project import Project
    from reconciler.api.records import resume, status, suspend
    from reconciler.api.standings import standings
    from reconciler.kube.health.value import Health
    from reconciler.model.errors import ReconcilerError
    from reconciler.model.outcome import Change, Outcome, Problem
    from reconciler.model.record import Record
    from reconciler.model.standing import Standing

__all__ = [
    "Change",
    "Clusters",
    "Health",
    "Outcome",
    "Problem",
    "Project",
    "ReconcilerError",
    "Record",
    "Standing",
    "health",
    "resume",
    "standings",
    "status",
    "suspend",
]

_MODULES = {
    "api.clusters": ("Clusters",),
    "api.object_health": ("health",),
    "api.project": ("Project",),
    "api.records": ("resume", "status", "suspend"),
    "api.standings": ("standings",),
    "kube.health.value": ("Health",),
    "model.errors": ("ReconcilerError",),
    "model.outcome": ("Change", "Outcome", "Problem"),
    "model.record": ("Record",),
    "model.standing": ("Standing",),
}


def __getattr__(name: str) -> Any:
    """Loaded on first use, so that `reconciler --help` pays for none of it."""
    for module, names in _MODULES.items():
        if name in names:
            return getattr(import_module(f"{__name__}.{module}"), name)
    raise AttributeError(name)
