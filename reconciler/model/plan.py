"""A plan, and the values that it is built from. A manifest becomes desired, an intent, a prediction and a step."""

from collections.abc import Mapping, Set
from typing import Literal

import msgspec

from reconciler.model.approval import Approval, Hold
from reconciler.model.hook import Hook
from reconciler.model.hook_progress import Round, RunState
from reconciler.model.objects import Json, Key, Live, Manifest, Resource
from reconciler.model.outcome import Change, Outcome, Problem
from reconciler.model.paths import Path
from reconciler.model.policy import KindRules
from reconciler.model.record import Entry, HandOver
from reconciler.model.refusal import Refusal


class Desired(msgspec.Struct, frozen=True, gc=False):
    """A manifest, with the key and the resource that it has on this cluster."""

    key: Key
    resource: Resource
    manifest: Manifest
    from_git: tuple[Manifest, ...] | None = None
    """What git alone gives for the object, which may be nothing. None if that is `manifest`."""


class Turn(msgspec.Struct, frozen=True):
    """A hook at one of its events."""

    desired: Desired
    hook: Hook
    event: str
    wave: int
    state: RunState | None = None
    """How far the round had got with it when the plan was made."""
    step: "Step | None" = None
    """None until it is planned, and for one that is done."""

    @property
    def key(self) -> Key:
        return self.desired.key

    @property
    def done(self) -> bool:
        return self.state in ("passed", "cleared")

    def resumes(self, live: Live) -> bool:
        """Return whether this Job or Pod is the turn's own run, which needs only to be awaited."""
        return self.hook.runs and self.state == "started" and not live.deleting


class Autoscaler(msgspec.Struct, frozen=True):
    key: Key | None
    """None when an annotation says that something else scales the workload."""
    title: str
    minimum: int = 1
    leaving: bool = False
    """This commit removes it or points it elsewhere."""
    ceiling: int | None = None
    """The most replicas that it lets its target keep, if it sets a limit."""
    for_canary: bool = False
    """It runs a copy of its target, and scales the original only to try a release."""


class Intent(msgspec.Struct, frozen=True, gc=False):
    """A desired object that could not be proved unchanged."""

    app: str
    desired: Desired
    rules: KindRules
    live: Live | None
    entry: Entry | None
    autoscaler: Autoscaler | None
    ignored: tuple[Path, ...]
    admission: str
    """A digest of the CRD and the admission configuration in force."""
    adopting: bool
    hand_over: HandOver | None
    turns: tuple[Turn, ...] = ()
    """For a hook, those that are outstanding."""
    earlier: Manifest | None = None
    """The manifest that was last applied, where the plan needs it."""
    revived: int | None = None
    """The count to give a workload that a canary controller has left at 0."""
    overwritten: bool = False
    """A deploy that was cut off may have written another manifest than the one that the entry names."""

    @property
    def runs(self) -> bool:
        """Whether it is a hook's Job or Pod."""
        return bool(self.turns) and self.turns[0].hook.runs

    @property
    def key(self) -> Key:
        return self.desired.key

    @property
    def resource(self) -> Resource:
        return self.desired.resource

    @property
    def applied_before(self) -> bool:
        return self.entry is not None and bool(self.entry.uid)

    @property
    def scaled_by_another(self) -> bool:
        """Whether something else sets its count, and goes on doing so after this commit."""
        return self.autoscaler is not None and not self.autoscaler.leaving

    @property
    def loses_autoscaler(self) -> bool:
        return self.autoscaler is not None and self.autoscaler.leaving

    @property
    def same_manifest(self) -> bool:
        return self.last_wrote(self.desired.manifest)

    def last_wrote(self, manifest: Manifest) -> bool:
        """Return whether our last write to the object is known to have been of this manifest."""
        return self.entry is not None and self.entry.manifest == manifest.digest and not self.overwritten

    @property
    def decrypted(self) -> bool:
        if self.desired.manifest.masked:
            return False  # It says which of its fields are secret.
        return self.desired.manifest.decrypted or (self.entry is not None and self.entry.decrypted)


class Prediction(msgspec.Struct, frozen=True):
    """The server's answer about one intent."""

    intent: Intent
    action: Literal["create", "update", "recreate", "refused"]
    after: Json
    """The object as it would be stored; for a create or a refusal, the manifest."""
    changes_owners: bool = False
    """Applying it changes which fields we own, even if it changes no value."""
    replacement: Json | None = None
    """What to PUT first, when leftover fields make the server refuse the apply."""
    uncleaned: bool = False
    """The server refuses the object without the fields that others added, so they stay."""
    refusal: Refusal | None = None
    """Why the server refuses it; for a recreate, as an update."""
    warnings: tuple[str, ...] = ()
    unverified: bool = False
    """The server refuses it only for want of an earlier part of the same commit."""
    untried: bool = False
    """The policy says that its kind cannot be dry-run, so `after` is our own estimate."""
    remaining: tuple[str, ...] = ()
    """Why fields that git has dropped stay all the same."""
    migrates: tuple[str, ...] = ()
    """For a CRD, the stored versions that its instances must be moved off first."""
    as_stored: tuple[Live, ...] = ()
    """Its instances in those versions. The server leaves out of any other what that one's schema lacks."""


class Removal(msgspec.Struct, frozen=True):
    """An object that the app applied and git no longer lists."""

    resource: Resource
    rules: KindRules
    live: Live
    refusal: Refusal | None = None
    cure: Key | None = None
    """A change of the same commit that may lift the refusal."""

    @property
    def key(self) -> Key:
        return self.live.key


class Cure(msgspec.Struct, frozen=True):
    """The changes that may lift a refusal, and so come before the refused write."""

    follows: tuple[Key, ...] = ()
    """Writes that it is put after."""
    rules: tuple[Key, ...] = ()
    """Writes to the refuser, or to what that goes by. They are brought forward."""
    dropped_rules: tuple[Key, ...] = ()
    """Deletes of those."""
    holders: tuple[Key, ...] = ()
    """Objects that have what it needs, and that are deleted or give it up."""
    app: str = ""
    """The app that makes these changes, if that is another."""

    @property
    def keys(self) -> tuple[Key, ...]:
        return *self.rules, *self.dropped_rules, *self.holders, *self.follows

    def without(self, keys: Set[Key]) -> "Cure":
        parts = (self.follows, self.rules, self.dropped_rules, self.holders)
        follows, rules, dropped, holders = (tuple(key for key in part if key not in keys) for part in parts)
        return Cure(follows, rules, dropped, holders, self.app)


class Waiting(msgspec.Struct, frozen=True):
    """What a deploy remembers of an unverified write from one plan to the next."""

    cure: Cure | None = None
    """Until its turn, what it waits for. That may be written already, and not yet in effect."""
    spent: frozenset[Key] = frozenset()
    """The cures that it has had."""


class Growth(msgspec.Struct, frozen=True):
    """A StatefulSet's claim that a sync expands to its template's new size."""

    claim: Key
    size: str


class Step(msgspec.Struct, frozen=True):
    """One write, and how to make it."""

    prediction: Prediction
    change: Change | None
    """None for a write that changes only who owns fields."""
    wave: int
    stage: int
    replicas: int | None = None
    """The count to create it with, in place of git's."""
    pods: tuple[Live, ...] = ()
    evict: tuple[Live, ...] = ()
    growths: tuple[Growth, ...] = ()
    overlaps: tuple[Key, ...] = ()
    """Services that select its old pods but not its new ones, and switch in this deploy."""
    follows: tuple[Key, ...] = ()
    """For such a Service, the workloads whose pods must be ready before it switches."""
    succeeds: Key | None = None
    cure: Cure | None = None
    """Set if the server refuses it for now. It is then planned again in its turn."""
    clears: tuple[Removal, ...] = ()
    """The deletes to make just before it."""

    @property
    def intent(self) -> Intent:
        return self.prediction.intent

    @property
    def key(self) -> Key:
        return self.intent.key


class Plan(msgspec.Struct, frozen=True):
    outcome: Outcome
    steps: tuple[Step, ...] = ()
    removals: tuple[Removal, ...] = ()
    """In the order to make them, leaving out those that are held."""
    entries: Mapping[Key, Entry | None] = {}
    """Inventory updates that need no write to the object. None forgets it."""
    mass_deleted: tuple[Key, ...] = ()
    """The held deletes that are part of a mass deletion."""
    desired: Mapping[Key, Desired] = {}
    live: Mapping[Key, Live] = {}
    holds: Mapping[Key, Hold] = {}
    """The changes that need approval, whether or not they have it."""
    approvals: Mapping[Key, Approval] = {}
    refusals: Mapping[Key, Refusal] = {}
    """For each of the outcome's errors that is the server's refusal."""
    turns: tuple[Turn, ...] = ()
    """Those of the hooks that are due, in order. `steps` has no hook."""
    round: Round | None = None
    """What the record must hold before the first turn."""
    change_hooks: Mapping[Key, str] = {}
    """Argo CD's hooks and ours, due or not, with their manifests' digests."""
    left: tuple[Problem, ...] = ()
    """The objects that going back skips because they are held or invalid, or need one that is, each with why."""
