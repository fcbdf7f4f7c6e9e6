"""What the judges are given: the writes and removals of one plan."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Self

import msgspec

from reconciler.kube import annotations, workloads
from reconciler.kube.workloads import Behaviour
from reconciler.model import paths
from reconciler.model.objects import Json, Key, Live, Manifest
from reconciler.model.plan import Autoscaler, Desired, Intent, Prediction, Removal
from reconciler.model.policy import KindRules
from reconciler.planning import diff
from reconciler.planning.desired.autoscalers import Workload
from reconciler.planning.desired.other_apps import Listings
from reconciler.planning.impact.startup.facts import Facts
from reconciler.planning.rulebook import Rulebook


class Form(msgspec.Struct, frozen=True):
    """An object as it is in the cluster, or as it will be."""

    key: Key
    rules: KindRules
    body: Json
    app: str | None = None
    """The app that has it, if that is another."""

    @property
    def labels(self) -> dict[str, str]:
        """Those of its pods."""
        return workloads.pod_labels(self.rules, self.body)

    @property
    def template(self) -> Json:
        return workloads.template_of(self.rules, self.body)

    @property
    def selector(self) -> object:
        return workloads.selector_of(self.rules, self.body)

    @property
    def replicas(self) -> int | None:
        return workloads.count_of(self.rules, self.body)

    @property
    def is_idle(self) -> bool:
        """Whether its controller starts no pod for it."""
        return workloads.is_paused(self.rules, self.body) or workloads.wants_no_pods(self.rules, self.body)


class Write(msgspec.Struct, frozen=True, dict=True):
    """A create, update or recreate: one object before and after."""

    prediction: Prediction
    intent: Intent
    key: Key
    rules: KindRules
    behaviour: Behaviour
    live: Live | None
    old: Form
    """Its body is empty for a create."""
    new: Form
    differences: Sequence[diff.Difference]

    @classmethod
    def of(cls, prediction: Prediction) -> Self:
        intent = prediction.intent
        key, rules, live = intent.key, intent.rules, intent.live
        old, new = Form(key, rules, live.body if live else {}), Form(key, rules, prediction.after)
        behaviour = workloads.behaviour(rules)
        return cls(prediction, intent, key, rules, behaviour, live, old, new, diff.predicted(prediction))

    @property
    def recreated(self) -> bool:
        return self.prediction.action == "recreate"

    @property
    def takes_dependents(self) -> bool:
        """Whether what it owns is deleted on the way."""
        return self.recreated and not self.behaviour.adopts

    @property
    def is_change(self) -> bool:
        """Whether it does more than settle who owns fields."""
        if self.differences or self.live is None or self.recreated or self.intent.runs:
            return True
        if self.prediction.untried and not self.intent.same_manifest:
            return True
        return self.intent.adopting or self.intent.hand_over is not None or self.prediction.unverified

    @property
    def starts_run(self) -> bool:
        """Whether it starts a Job or a bare Pod, by creating or resuming it."""
        if not (self.behaviour.runs_once or self.behaviour.is_pod) or self.new.is_idle:
            return False
        return self.live is None or self.recreated or self.old.is_idle

    @property
    def rescales(self) -> bool:
        return self.old.replicas != self.new.replicas

    @property
    def growth(self) -> int:
        """By how much its count rises. Negative if it falls."""
        return (self.new.replicas or 0) - (self.old.replicas or 0)

    @cached_property
    def wave(self) -> int:
        turns = self.intent.turns
        return turns[0].wave if turns else annotations.wave_of(self.intent.desired.manifest)

    @cached_property
    def new_counts(self) -> list[diff.Difference]:
        """The differences in fields that decide how many pods there are."""
        counts = {paths.parse(path) for path in (self.rules.replicas, *self.rules.scale_fields) if path}
        return [] if self.recreated else [found for found in self.differences if found.path in counts]

    @property
    def scale_only(self) -> bool:
        return bool(self.differences) and len(self.new_counts) == len(self.differences)

    @property
    def scales(self) -> bool:
        return self.live is not None and bool(self.new_counts)

    @property
    def scales_to_zero(self) -> bool:
        had_none, has_none = (workloads.wants_no_pods(self.rules, form.body) for form in (self.old, self.new))
        return self.scales and has_none and not had_none

    @cached_property
    def reaches_pods(self) -> bool:
        """Whether it could do more to running pods than scale them."""
        if self.live is None or not self.behaviour.has_pods:
            return False
        if self.recreated or self.intent.hand_over:
            return True
        return not self.scale_only and any(found.path[0] != "metadata" for found in self.differences)

    def touches(self, path: str) -> bool:
        """Return whether it changes the field at this path, or anything in it."""
        root = paths.parse(path)
        return any(found.path[: len(root)] == root[: len(found.path)] for found in self.differences)


def form_of(removal: Removal) -> Form:
    return Form(removal.key, removal.rules, removal.live.body)


class Departure(msgspec.Struct, frozen=True):
    """An object that is live and has left git."""

    live: Live
    form: Form


class Elsewhere(msgspec.Struct, frozen=True):
    """The other halves of moves between this app and others."""

    departures: Sequence[Departure] = ()
    """What has left other apps, and may be what this one creates."""
    arrivals: Mapping[Key, Sequence[Form]] = {}
    """For each workload that leaves this app, those like it that other apps are yet to create."""
    listings: Listings = Listings()


class Changes(msgspec.Struct, frozen=True, kw_only=True):
    """All that one plan changes, and what git says besides."""

    writes: Mapping[Key, Write]
    removals: Sequence[Removal]
    desired: Mapping[Key, Desired]
    rulebook: Rulebook
    live: Mapping[Key, Live] = {}
    """The app's objects as they are."""
    autoscalers: Mapping[Workload, Autoscaler] = {}
    autoscalers_known: bool = True
    takeovers: Mapping[Key, str] = {}
    """The objects that an unrelated app owns, with its name."""
    elsewhere: Elsewhere = Elsewhere()
    startup: Facts | None = None
    """None where nobody asks whether pods can start."""

    @property
    def verified(self) -> list[Write]:
        """The writes that the server could judge. Nothing in another's body can be relied on."""
        return [write for write in self.writes.values() if not write.prediction.unverified]

    @property
    def departures(self) -> list[Departure]:
        """What leaves this app, and then what has left others."""
        return [*(Departure(gone.live, form_of(gone)) for gone in self.removals), *self.elsewhere.departures]

    def manifest_of(self, key: Key) -> Manifest | None:
        """Return the manifest that this app or another has for an object."""
        if key in self.desired:
            return self.desired[key].manifest
        return next((listing.manifest for listing in self.elsewhere.listings.by_key.get(key, ())), None)
