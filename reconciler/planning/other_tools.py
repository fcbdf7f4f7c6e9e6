"""Signs in an object's managers of other tools and people at work on it."""

from collections.abc import Iterable, Mapping

from reconciler.kube import fields, needs, ownership
from reconciler.model import paths
from reconciler.model.objects import Json, Key, Live
from reconciler.model.plan import Prediction
from reconciler.planning.impact.changes import Write

_UNDO_NOT_KEPT = (
    "kubectl rollout undo is not kept: that template needs an object that is gone, so its pods cannot start. "
    "Use `reconciler rollback`, which brings that object back too."
)


def still_writing(write: Write) -> list[str]:
    """Return a warning for each GitOps controller that owns fields of the object, and for an undo that it reverses."""
    managers = {entry.get("manager") for entry in write.live.managers} if write.live else set()
    tools = {tool for manager, tool in ownership.GITOPS_CONTROLLERS.items() if manager in managers}
    verb = "has been managing it" if write.intent.adopting else "is still writing to it"
    remedy = "Stop that there, without pruning, or the two will undo each other."
    warnings = [f"{tool} {verb}. {remedy}" for tool in sorted(tools)]
    return [*warnings, _UNDO_NOT_KEPT] if _was_undone(write) else warnings


def needed_by_undos(predictions: Iterable[Prediction]) -> set[Key]:
    """Return what the templates that `kubectl rollout undo` brought back need, and git's do not."""
    intents = (one for one in predictions if one.intent.rules.pod_template and one.intent.same_manifest)
    writes = (Write.of(one) for one in intents if one.intent.live and _undoers(one.intent.live))
    return {key for write in writes if _was_undone(write) for key in _needed_by_undo(write)}


def _needed_by_undo(write: Write) -> set[Key]:
    specs = (paths.get(form.template, "spec", {}) for form in (write.old, write.new))
    old, new = (needs.of_pod(spec, write.key.namespace) for spec in specs)
    return {need.key for need in old if need.purpose not in ("pull", "unmounted")} - {need.key for need in new}


def undone(write: Write, named: Mapping[Key, Live | None]) -> bool:
    """Return whether it has a `kubectl rollout undo` to keep. `named` has the objects of `needed_by_undos`."""
    return _was_undone(write) and all(named.get(key, True) for key in _needed_by_undo(write))


def _undoers(live: Live) -> list[Json]:
    # Every other kubectl command that edits a template signs with its own name.
    signed = (entry for entry in live.managers if entry.get("manager") in ("kubectl", "kubectl-rollout"))
    return [ownership.tree_of(entry) for entry in signed if ownership.role(entry) == "hand"]


def _was_undone(write: Write) -> bool:
    """Return whether someone ran `kubectl rollout undo` since we applied this manifest."""
    if write.live is None or write.intent.adopting or not write.intent.same_manifest or not write.rules.pod_template:
        return False
    root = paths.parse(write.rules.pod_template)
    changed = [found.path for found in write.differences if found.path[: len(root)] == root]
    return any(fields.touches(tree, write.old.body, path) for tree in _undoers(write.live) for path in changed)
