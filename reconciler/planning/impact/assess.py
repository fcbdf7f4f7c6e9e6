"""Runs every judge, and merges what they return. No judge sees another's impact.

Two things are worked out first, because several judges start from them: how each new workload starts, and the fate
of each write's pods.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence, Set

import msgspec

from reconciler.model.objects import Key
from reconciler.model.plan import Removal
from reconciler.planning.impact import (
    borrowers,
    containers,
    deleted_claims,
    empty_start,
    leftovers,
    moves,
    readers,
    reloads,
    removal,
    services,
    shrinking,
    storage,
    succession,
)
from reconciler.planning.impact.changes import Changes, Write
from reconciler.planning.impact.fate import fate_of
from reconciler.planning.impact.impact import NOTHING, Fate, Impact, merged, noting, risking
from reconciler.planning.impact.services import Switch
from reconciler.planning.impact.serving import Serving
from reconciler.planning.impact.startup import judge as startup
from reconciler.planning.impact.succession import Start
from reconciler.planning.impact.surroundings import Surroundings


class Assessment(msgspec.Struct, frozen=True):
    """All that was found about one write."""

    write: Write
    impact: Impact = NOTHING
    start: Start = Start()
    fate: Fate = Fate()
    follows: Sequence[Key] = ()
    overlaps: Sequence[Key] = ()


class Assessor:
    """Judges the changes of one plan. Nothing in it changes once it is made."""

    def __init__(self, changes: Changes, surroundings: Surroundings) -> None:
        self._changes, self._surroundings = changes, surroundings
        self._starts = succession.starts(changes, surroundings)
        self._fates = {key: fate_of(write, changes, surroundings) for key, write in changes.writes.items()}
        self._lent = borrowers.judge(changes, self._fates, surroundings)
        self._replaced = {pod.uid for fate in (*self._fates.values(), *self._lent.values()) for pod in fate.replaced}
        self._reloaded = reloads.judge(changes, self._replaced, surroundings)
        self._replaced.update(pod.uid for fate in self._reloaded.values() for pod in fate.replaced)
        self._serving = Serving(changes, self._starts, self._fates, self._lent, surroundings)
        switching = filter(services.switches, changes.verified)
        self._switches = {write.key: services.judge_switch(write, self._serving) for write in switching}
        self._overlaps = _by_workload(self._switches)
        self._let_go = deleted_claims.judge(changes, self._fates, surroundings)
        self._moved = moves.judge_creations(changes, self._starts, surroundings)
        self._startup = startup.judge(changes, self._fates, surroundings)

    def of_write(self, write: Write) -> Assessment:
        key, changes, surroundings = write.key, self._changes, self._surroundings
        start, fate = self._starts[key], self._fates[key]
        switch, overlaps = self._switches.get(key, Switch()), self._overlaps.get(key, ())
        impact = merged(
            start.impact,
            _takeover(write, changes),
            _new_secret(write),
            fate.impact,
            self._lent.get(key, Fate()).impact,
            self._reloaded.get(key, Fate()).impact,
            NOTHING if write.prediction.unverified and not write.recreated else self._of_verified(write, fate),
            switch.impact,
            noting(*(f"its old pods keep serving until {service} has switched" for service in overlaps)),
            self._moved.get(key, NOTHING),
            shrinking.judge_write(write, changes, surroundings),
            self._let_go.get(key, NOTHING),
            self._startup.get(key, NOTHING),
        )
        return Assessment(write, impact, start, fate, switch.follows, overlaps)

    def _of_verified(self, write: Write, fate: Fate) -> Impact:
        changes, surroundings = self._changes, self._surroundings
        swap = NOTHING
        if write.reaches_pods:
            swap = empty_start.judge(write.old, write.new, write.new.replicas, changes, surroundings)
        return merged(
            storage.judge(write, fate, surroundings),
            swap,
            containers.judge_schema(write, surroundings),
            leftovers.judge(write, fate, surroundings),
            removal.judge_recreate(write, fate, surroundings),
            _unknown_autoscaler(write, changes),
            readers.judge(write, self._replaced, surroundings),
        )

    def of_removal(self, gone: Removal, going: Set[Key]) -> Impact:
        """Return a delete's impact. `going` are the objects whose own deletes go through before it."""
        changes, surroundings = self._changes, self._surroundings
        move = moves.to_another_app(gone, changes, surroundings)
        return merged(
            removal.judge_delete(gone, surroundings, going),
            removal.judge_still_listed(gone, changes.desired),
            shrinking.judge_removal(gone, changes, surroundings),
            borrowers.judge_removal(gone, changes, surroundings),
            services.judge_removal(gone, self._serving),
            move.impact if move else NOTHING,
            self._let_go.get(gone.key, NOTHING),
            self._startup.get(gone.key, NOTHING),
        )


def _by_workload(switches: Mapping[Key, Switch]) -> Mapping[Key, Sequence[Key]]:
    """Return, for each workload, the Services whose switch its old pods must outlast."""
    found = defaultdict(list)
    for service, switch in switches.items():
        for workload in switch.overlapping:
            found[workload].append(service)
    return found


def _takeover(write: Write, changes: Changes) -> Impact:
    if owner := changes.takeovers.get(write.key):
        return risking("takeover", f"app {owner} applied it, and would take it back if it still lists it")
    return NOTHING


def _new_secret(write: Write) -> Impact:
    why = write.intent.desired.manifest.invents
    return risking("new-secret", why) if why else NOTHING


def _unknown_autoscaler(write: Write, changes: Changes) -> Impact:
    if write.live and write.rescales and not changes.autoscalers_known:
        return risking("unknown", "unknown whether an autoscaler sets this count: we may not list autoscalers")
    return NOTHING
