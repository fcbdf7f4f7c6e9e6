"""What the cluster remembers about an app. It holds no manifest contents.

These types are a stored format: every later release must open what this one writes.
"""

from collections.abc import Mapping
from itertools import zip_longest
from typing import Literal

import msgspec

from reconciler.model.app import App, Binding, Track
from reconciler.model.approval import Approval, Spent
from reconciler.model.errors import ReconcilerError
from reconciler.model.hook_progress import HookProgress
from reconciler.model.objects import Key
from reconciler.model.outcome import Action
from reconciler.model.release import Release

FORMAT = 1
HOOK_MARK = "hook"

Trigger = Literal["sync", "rollback", "repair"]
DeployResult = Literal["pending", "synced", "held", "failed", "rolled-back", "superseded", "interrupted"]


class Marks(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """What `kube/marks.py` knows parts of an object by."""

    gits: str = ""
    """Git's parts of its atomic fields."""
    added: tuple[str, ...] = ()
    """What controllers have added to those."""
    admitted: tuple[str, ...] = ()
    """What admission changed as it was created, and cannot be changed back."""


class Entry(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """An object that the app owns, with what proves it unchanged since it was applied."""

    api_version: str
    uid: str = ""
    """Empty from just before we create the object until we have recorded the result."""
    manifest: str = ""
    fingerprint: str = ""
    admission: str = ""
    """A digest of the CRD and admission configuration in force, the mark by which git exempts it, or `HOOK_MARK`."""
    decrypted: bool = False
    marks: Marks | None = None
    superseded: bool = False
    """Set from just before we write another manifest over it until we have recorded the result."""


class Authored(msgspec.Struct, frozen=True):
    """A commit as people know it. Only `id` is set if git has not been asked."""

    id: str
    subject: str = ""
    author: str = ""
    time: str = ""


class Stall(msgspec.Struct, frozen=True):
    """A pending deploy that has stopped getting anywhere."""

    since: str
    until: str
    """When it fails, unless it moves again."""
    reverts: bool


class Deploy(msgspec.Struct, frozen=True):
    number: int
    revision: str
    trigger: Trigger
    holder: str
    started: str
    result: DeployResult = "pending"
    finished: str = ""
    changes: Mapping[str, int] = {}
    """How many of each class."""
    targets: tuple[str, ...] = ()
    """The images and counts that it is heading for. Only a repair keeps them once it has ended."""
    message: str = ""
    """Its progress while pending, then why it failed."""
    unverified: bool = False
    """It finished, and its revision has not been seen healthy."""
    commit: Authored | None = None
    """The last commit up to `revision` that changed the app."""
    stall: Stall | None = None

    @property
    def blamed(self) -> Authored:
        return self.commit or Authored(self.revision)

    @property
    def good(self) -> bool:
        return self.trigger != "repair" and self.result in ("synced", "held") and not self.unverified

    @property
    def cut_off(self) -> bool:
        """Whether it has not ended in a judgement of its revision."""
        return self.result in ("pending", "interrupted", "superseded")

    def only_confirms(self, before: "Deploy") -> bool:
        """Return whether it found what that deploy had left, and not what a person or a third deploy had."""
        if self.changes or self.trigger == "rollback":
            return False
        return self.commit.id == before.commit.id if self.commit and before.commit else not before.cut_off


class HandOver(msgspec.Struct, frozen=True):
    """A workload part-way from one form to another. Whoever deploys next finishes it."""

    key: Key
    source: str
    """The UID that the workload had when it began."""
    replicas: int | None = None
    restarted_at: str = ""
    pods: tuple[str, ...] = ()
    """UIDs of the pods that were running then."""
    evict: tuple[str, ...] = ()
    """UIDs of the pods that no controller will replace."""


class Lack(msgspec.Struct, frozen=True):
    """The pods that a workload lacked before a deploy wrote to it."""

    key: Key
    ready: int
    down: int
    slots: tuple[str, ...] = ()


class Place(msgspec.Struct, frozen=True):
    """Where in its repository an app was read from."""

    folder: str
    """That of `reconciler.yaml`, from the root."""
    path: str
    """The app's own, from the root."""
    namespace: str
    settings: App | None = None
    """For an app with a source of its own, whose commits do not say how to render them."""
    pins: Mapping[str, str] = {}
    """The version that each of its charts' ranges had."""
    listing: str = ""
    """The `reconciler.yaml` that flags stood for."""
    location: str = ""
    """Its repository, if the app has since moved to another."""


class Listed(msgspec.Struct, frozen=True):
    """The entry of an app with a source of its own, and the platform's commit that it was read from."""

    app: App
    commit: str
    binding: Binding
    location: str
    folder: str
    ref: str = ""
    track: Track | None = None


class Suspension(msgspec.Struct, frozen=True):
    by: str
    since: str


class Obstacle(msgspec.Struct, frozen=True):
    """What kept a sync by hand from deploying all of its revision. A daemon keeps a status of its own."""

    revision: str
    commit: Authored | None
    errors: tuple[str, ...]
    held: tuple[tuple[Key, Action, str, bool], ...]
    """Each held change's object, action and effect, and whether it loses data."""


class Record(msgspec.Struct, frozen=True):
    """Only `model.transitions` and the gate's approvals change it. An absent revision is stored as ""."""

    app: str
    format: int = FORMAT
    binding: Binding | None = None
    location: str = ""
    """The repository's URL without credentials, or its path, for a rollback that names none."""
    ref: str = ""
    last_good: str = ""
    """The last revision seen healthy."""
    applied: str = ""
    """The revision that the cluster should match now, which a revert or a rollback moves back."""
    deployed: str = ""
    """The last revision whose sync finished. Approval trailers up to it are spent or waiting."""
    blocked: str = ""
    """The digest of a source that failed or was rolled back from. The daemon leaves that source alone."""
    suspended: bool = False
    pending: Deploy | None = None
    history: tuple[Deploy, ...] = ()
    """Newest first."""
    unsettled: tuple[Key, ...] = ()
    """Written by a deploy that has not finished. Whoever deploys next waits for them too."""
    unwatched: tuple[Key, ...] = ()
    """Written by deploys that did not wait for health."""
    failed: tuple[Key, ...] = ()
    """Not seen healthy when a deploy gave up."""
    doubted: tuple[Key, ...] = ()
    """Held as part of a mass deletion. They stay held however the app's size changes afterwards."""
    hand_overs: tuple[HandOver, ...] = ()
    track: Track | None = None
    waiting: tuple[Approval, ...] = ()
    """Approvals of deletes that have to wait."""
    spent: tuple[Spent, ...] = ()
    """Newest first."""
    left: tuple[str, ...] = ()
    """The revisions that a rollback left. The daemon leaves their objects alone too."""
    folder: str | None = None
    """Where `reconciler.yaml` is, from the repository's root."""
    places: Mapping[str, Place] = {}
    """By revision, for those that were deployed from elsewhere than `folder` and `binding` say."""
    instance: str = ""
    """Random. It tells this record from the same app's on another cluster."""

    lacks: tuple[Lack, ...] = ()
    """For workloads that are not verified yet, so that whoever judges them knows what was down already."""
    release: Release | None = None
    """For a chart, the latest install or upgrade that was begun."""
    hooks: HookProgress = HookProgress()
    created: tuple[Key, ...] = ()
    """Created since the app was last at a good revision. A revert may delete these, and nothing else."""
    listed: Listed | None = None
    account: str = ""
    """The ServiceAccount that it was last synced as, for when no entry says so any more."""
    pins: Mapping[str, str] = {}
    listing: str = ""
    """These two are as in `Place`."""
    suspension: Suspension | None = None
    obstacle: Obstacle | None = None
    left_digests: tuple[str, ...] = ()
    """Those of the revisions in `left`, for a daemon that cannot fetch them."""

    @property
    def unverified(self) -> tuple[Key, ...]:
        """The objects that were written and not seen healthy since."""
        return *self.unsettled, *self.unwatched, *self.failed

    @property
    def verified(self) -> bool:
        """Whether the applied revision has been seen healthy."""
        is_good = bool(self.applied) and self.applied == self.last_good
        return is_good and not self.unverified and not self.hooks.outstanding

    @property
    def deploys(self) -> list[Deploy]:
        """The pending deploy and the history, newest first and without repairs."""
        return [deploy for deploy in (self.pending, *self.history) if deploy and deploy.trigger != "repair"]

    @property
    def last_deploy(self) -> Deploy | None:
        return next(iter(self.deploys), None)

    @property
    def ends_cut_off(self) -> bool:
        """Whether the history needs another deploy to say what became of its last."""
        return self.last_deploy is not None and self.last_deploy.cut_off

    @property
    def running(self) -> Deploy | None:
        """The deploy that last changed what the app runs. One that is pending or was reverted does not count."""
        ended = [deploy for deploy in self.history if deploy.trigger != "repair"]
        revisions = [deploy.revision if deploy.result != "rolled-back" else None for deploy in ended]
        standing, is_undone = [], False
        for deploy in ended[revisions.index(self.applied) if self.applied in revisions else 0 :]:
            is_undone = deploy.result == "rolled-back" or (is_undone and not deploy.good)
            if not is_undone:
                standing.append(deploy)
        for deploy, before in zip_longest(standing, standing[1:]):
            if before is None or not deploy.only_confirms(before):
                return deploy
        return None

    def place_of(self, revision: str, default_folder: str) -> Place:
        if self.binding is None:
            raise ReconcilerError(f"the record of app {self.app} is gone, and its history too. A sync makes a new one.")
        folder = default_folder if self.folder is None else self.folder
        settings = self.listed.app.render_settings if self.listed else None
        return self.places.get(revision) or Place(
            folder, self.binding.path, self.binding.namespace, settings, self.pins, self.listing
        )


class State(msgspec.Struct, frozen=True):
    record: Record
    inventory: Mapping[Key, Entry]

    @property
    def standing(self) -> dict[Key, Entry]:
        """The inventory without hooks, which may be gone or have failed while the app is healthy."""
        return {key: entry for key, entry in self.inventory.items() if entry.admission != HOOK_MARK}
