"""The product's guards that are broken on purpose, to show that each invariant can fail."""

import pkgutil
import sys
from contextlib import suppress
from typing import NamedTuple

from msgspec.structs import replace

from reconciler.deploy.session import Failed
from reconciler.planning.impact.impact import NOTHING


class Guard(NamedTuple):
    invariant: int
    breaks: dict
    """For each `module:name`, a function that is given the real thing and returns what takes its place."""
    actions: tuple
    """What a sequence must do to need the guard."""
    parts: tuple = ()
    writer: str = "sync"
    sign: str = ""
    """Words that the violation must have."""

    def break_it(self):
        for target, broken in self.breaks.items():
            _replace(target, broken)


def _replace(target, broken):
    """Replace it where it is defined, and in each module that has imported it. One that is gone is an error."""
    real, (module, _, path) = pkgutil.resolve_name(target), target.partition(":")
    (owner, _, name), stand_in = path.rpartition("."), broken(real)
    setattr(pkgutil.resolve_name(f"{module}:{owner}"), name, stand_in)
    for loaded in [loaded for known, loaded in sys.modules.items() if known.startswith("reconciler.")]:
        if vars(loaded).get(name) is real:
            setattr(loaded, name, stand_in)


def _always(answer):
    return lambda _: lambda *arguments, **options: answer


def _without_errors(combine):
    return lambda parts: combine(replace(part, errors=()) for part in parts)


def _skipping_config_maps(update):
    def skipping(session, step, live, *others, **options):
        return live if step.key.kind == "ConfigMap" else update(session, step, live, *others, **options)

    return skipping


def _without_waiting(apply):
    return lambda attempt, watched, wait: apply(attempt, watched, wait=False)


def _ignoring_failure(apply):
    def ignoring(*arguments, **options):
        with suppress(Failed):
            apply(*arguments, **options)

    return ignoring


def _in_the_current_context(reader):
    return lambda clusters, context=None, *others, **options: reader(clusters, "", *others, **options)


_APPLY = "reconciler.deploy.attempt:Attempt.apply"
GUARDS = {
    "a file that does not parse is an error": Guard(
        1, {"reconciler.source.parse.parsed:combine": _without_errors}, ("invalid commit",) * 2
    ),
    "approvals are checked": Guard(
        2, {"reconciler.planning.gate.approvals:Granted.covers": _always(True)}, ("old approval",)
    ),
    "autoscalers are found": Guard(
        3, {"reconciler.planning.desired.autoscalers:scaler_of": _always(None)}, ("commit",)
    ),
    "secret fields are hidden": Guard(4, {"reconciler.planning.diff:overlap": _always(False)}, ("commit",) * 2),
    "a planned update is written": Guard(5, {"reconciler.deploy.apply:update": _skipping_config_maps}, ("commit",)),
    "a sync waits for health": Guard(6, {_APPLY: _without_waiting}, ("bad release",), sign="green sync"),
    "the deployed metric follows the outcome": Guard(
        6,
        {"reconciler.model.app_state:is_deployed": _always(True)},
        ("bad release", "crash"),
        writer="daemon",
        sign="metric: deployed",
    ),
    "the health metric follows the pods": Guard(
        6,
        {"reconciler.model.app_health:AppHealth.is_well": lambda _: property(lambda _: True)},
        ("crash",),
        writer="daemon",
        sign="metric: healthy",
    ),
    "an app goes to its own context": Guard(
        7, {"reconciler.api.clusters:Clusters.reader": _in_the_current_context}, ("commit",), ("two clusters",)
    ),
    "a team acts as its account": Guard(
        7, {"reconciler.cluster.connect:Connection.acting_as": lambda _: lambda own, _: own}, ("commit",), ("team",)
    ),
    # Either of these two is enough to keep the old workload.
    "a prune waits for the workload that takes over": Guard(
        8,
        {_APPLY: _ignoring_failure, "reconciler.planning.impact.services:judge_removal": _always(NOTHING)},
        ("bad release",) * 2,
        ("team",),
    ),
}
