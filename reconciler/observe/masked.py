"""Reads the objects for a pull request's plan, which must not depend on any secret."""

from collections.abc import Sequence

from msgspec.structs import replace

from reconciler.model.hook_progress import Round
from reconciler.model.objects import Manifest
from reconciler.model.record import State
from reconciler.observe import kinds
from reconciler.observe.observer import Observer
from reconciler.observe.target import Target
from reconciler.planning.desired.found import Found
from reconciler.planning.desired.resolve import Resolved
from reconciler.planning.desired.wanted import Wanted, wanted_by
from reconciler.planning.masked import names, objects
from reconciler.planning.masked.objects import Comparison, Objects
from reconciler.planning.masked.sides import Side, Sides
from reconciler.planning.rulebook import Rulebook


def read(observer: Observer, target: Target, sides: Sides, state: State, round_: Round) -> tuple[Wanted, Found]:
    """Resolve and read the objects of an app that has secrets. They then get only the edits between its sides."""
    app, inventory, chart = target.app, state.inventory, target.chart
    sides = names.rehashed(sides, inventory)

    _, resolve = kinds.resolver(observer, target, state, f"{app.name} {round_.number}", sides.new.one.manifests)

    def resolved(manifests: Sequence[Manifest], is_new: bool) -> Resolved:
        if chart:
            manifests = names.generated(manifests, inventory, replace(chart, renews=chart.renews and is_new))
        return resolve(manifests)

    def objects_of(side: Side, *, is_new: bool) -> Objects:
        return Objects(*(resolved(rendered.manifests, is_new) for rendered in side))

    new = objects_of(sides.new, is_new=True)
    comparison = Comparison(objects_of(sides.old, is_new=False), new, inventory, chart, sides)
    wanted = wanted_by(app, sides.new.one, comparison.chosen(), state, observer.catalog, prunes=True)
    found = observer.read(app.name, wanted, inventory)
    return comparison.masked(wanted, found.live, Rulebook(target.policy)), found


def guarded(wanted: Wanted, found: Found, target: Target, state: State) -> Wanted:
    """Return what is wanted, with no manifest to be compared with secrets that no render accounts for.

    Those are another app's, were left by an earlier revision of this one, or were copied by a controller into a child.
    """
    live = {key: found.live[key] for key in wanted.desired if key in found.live}
    theirs = {key: one for key, one in live.items() if one.app not in ("", target.app.name)}
    owners = target.others.owners({one.app for one in theirs.values()})
    keys = [key for key, one in theirs.items() if objects.may_hold_secrets(one, owners[one.app].inventory)]
    keys += [key for key, one in live.items() if one.controller and key not in state.inventory]
    if target.sides is None:
        keys += [key for key in live if key in state.inventory and state.inventory[key].decrypted]
    desired = dict(wanted.desired)
    for key in keys:
        manifest = desired[key].manifest
        desired[key] = replace(desired[key], manifest=objects.unknown(live[key], manifest.api_version, manifest))
    return replace(wanted, desired=desired)
