"""A GitOps reconciler for Kubernetes. `docs/library.md` describes the names exported here."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from reconciler.api.clusters import Clusters
    from reconciler.api.project import Project
    from reconciler.api.records import resume, status, suspend
    from reconciler.model.errors import ReconcilerError
    from reconciler.model.outcome import Change, Outcome, Problem
    from reconciler.model.record import Record

__all__ = [
    "Change",
    "Clusters",
    "Outcome",
    "Problem",
    "Project",
    "ReconcilerError",
    "Record",
    "resume",
    "status",
    "suspend",
]

_MODULES = ("model.errors", "model.outcome", "model.record", "api.clusters", "api.records", "api.project")


def __getattr__(name: str) -> Any:
    """Loaded on first use, so that `reconciler --help` pays for none of it."""
    for module in _MODULES if name in __all__ else ():
        if found := getattr(import_module(f"{__name__}.{module}"), name, None):
            return found
    raise AttributeError(name)
