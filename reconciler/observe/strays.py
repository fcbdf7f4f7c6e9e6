"""What an app applied before its state was lost, and git no longer lists. No inventory has it, so nothing prunes it."""

from msgspec.structs import replace

from reconciler.kube import annotations, ownership
from reconciler.model.outcome import Problem
from reconciler.model.record import State
from reconciler.observe.observer import Observer
from reconciler.observe.target import Target
from reconciler.planning.desired.found import Found
from reconciler.planning.desired.wanted import Wanted
from reconciler.planning.notes import Notes, joined

_LEFT = (
    "is not in git, and is left running: it has this app's label, but the app's state was lost or is in another "
    "--state-namespace. If it is not needed, delete it by hand."
)


def with_warnings(observer: Observer, target: Target, wanted: Wanted, found: Found, state: State) -> Wanted:
    """Return `wanted` with a warning for each. They are looked for only once the cluster shows that state was lost."""
    app = target.app.name
    if state.inventory or target.untrusted or wanted.notes.errors:
        return wanted
    if not any(ownership.applied_by(live, app) for live in found.live.values()):
        return wanted
    listed = {live.uid for live in found.live.values()}
    namespaces = {target.app.namespace, *(key.namespace for key in wanted.desired)} - {""}
    strays = {
        live.key
        for live in observer.labelled(app, namespaces)
        if live.uid not in listed and ownership.applied_by(live, app) and not annotations.opts_out_of_pruning(live.body)
    }
    warnings = tuple(Problem(_LEFT, key) for key in sorted(strays))
    return replace(wanted, notes=joined(wanted.notes, Notes(warnings=warnings)))
