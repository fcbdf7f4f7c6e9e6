"""What a plan or a sync says about one app. Reports are made from these values alone."""

import shlex
from typing import Any, Literal

import msgspec

from reconciler.model.objects import Key

Action = Literal["create", "update", "recreate", "delete"]
Class = Literal["destructive", "scale-only", "in-place"]
Category = Literal["destructive", "rolling", "run", "scale-only", "in-place"]
"""How a report heads and counts a change: by its class, with rolling updates and one-off runs set apart."""
Topic = Literal["rights", "exposure"]
Result = Literal["planned", "synced", "held", "failed", "rolled-back"]

HIDDEN = "(hidden)"
"""Stands where a value must not be shown."""
GENERATED = "generated values kept"
"""Begins the note of an object whose generated values stay as they are."""
NEW_TEMPLATE = "the pod template changes"
"""Begins the reason that names the fields for which pods are replaced."""


class Problem(msgspec.Struct, frozen=True):
    """An error or a warning, with as much of its place as is known."""

    message: str
    key: Key | None = None
    file: str = ""
    line: int = 0
    output: tuple[str, ...] = ()
    """The last lines of a failing pod's log, and its event. Only a terminal shows them."""

    def __str__(self) -> str:
        place = f"{self.file}:{self.line}" if self.line else self.file
        subject = " ".join(filter(None, [place, str(self.key or "")]))
        return f"{subject}: {self.message}" if subject else self.message


class FieldDiff(msgspec.Struct, frozen=True):
    """One changed field. `None` means absent, and secret values are already `HIDDEN`."""

    path: str
    old: Any
    new: Any
    manager: str = ""
    """Who wrote the live value, when it was not us."""
    lines: tuple[str, ...] = ()
    """In a status commit, the changed lines of a long value, which `old` and `new` then only describe."""


class HookRun(msgspec.Struct, frozen=True):
    order: int
    """Its place among the deploy's runs, from 1."""
    event: str


class Contents(msgspec.Struct, frozen=True, gc=False):
    """What a created object holds, as JSON with secret values hidden. A first deploy has thousands, so it is bytes."""

    shown: bytes
    public: bytes = b""
    """The same with only what git holds in the clear. Empty if none of it may be published."""


class CallOut(msgspec.Struct, frozen=True):
    """A right that a change grants, or a way in from outside the cluster that it opens."""

    topic: Topic
    text: str
    dangers: tuple[str, ...] = ()
    """Why it is sensitive, if it is. These words are ours."""
    public: str = HIDDEN
    """The text with only what git holds in the clear."""


class Change(msgspec.Struct, frozen=True):
    key: Key
    action: Action
    class_: Class
    effect: str
    """A few plain words: "rolls 3 pods", "recreated, pods kept", "deletes volume data-web-2 (10Gi)"."""
    reasons: tuple[str, ...] = ()
    diff: tuple[FieldDiff, ...] = ()
    pods_replaced: int = 0
    data_loss: bool = False
    held: bool = False
    approved: bool = False
    """It would be held, but for an approval."""
    rule: str = ""
    """The policy rule behind the verdict."""
    adopt: bool = False
    """The object exists and this app has not applied it before."""
    drift: bool = False
    """Its manifest is the one last applied: the difference arose in the cluster."""
    unverified: bool = False
    """The server can judge it only once an earlier part of the same commit is applied."""
    file: str = ""
    line: int = 0
    clear_old: frozenset[str] = frozenset()
    """The strings on the old side of `diff` that git holds in the clear. No other is published."""
    clear_new: frozenset[str] = frozenset()
    generated: frozenset[str] = frozenset()
    """The names of fields that a chart fills at random, where even a number may be a secret."""
    runs: tuple[HookRun, ...] = ()
    """When it runs, if it is a hook's Job or Pod."""
    rolls: bool = False
    """It only replaces pods in turn, while others keep serving."""
    starts_run: bool = False
    """It starts a Job or a bare Pod."""
    scales: bool = False
    """It changes a pod count, whatever else it changes."""
    scales_to_zero: bool = False
    contents: Contents | None = None
    call_outs: tuple[CallOut, ...] = ()
    call_outs_if_new: tuple[CallOut, ...] = ()
    """For an adopted object, those of its manifest alone. They tell nothing of the live object."""

    @property
    def category(self) -> Category:
        if self.class_ == "destructive":
            return "rolling" if self.rolls and not self.data_loss else "destructive"
        if self.starts_run or self.runs:
            return "run"
        return "scale-only" if self.scales else self.class_

    def approval_flag(self, app: str) -> str:
        return shlex.join(["--app", app, "--approve", str(self.key)])

    def approval_trailer(self, app: str) -> str:
        return f"Reconciler-Approve: {app} {self.action} {self.key}"


class Outcome(msgspec.Struct, frozen=True):
    """A plan's result is `planned`, `held` (something needs approval) or `failed` (it has errors)."""

    name: str
    revision: str
    """The commit, or empty for a folder that has none."""
    result: Result
    changes: tuple[Change, ...] = ()
    unchanged: int = 0
    errors: tuple[Problem, ...] = ()
    warnings: tuple[Problem, ...] = ()
    kept: tuple[Problem, ...] = ()
    """Replica counts left to an autoscaler: "replicas kept at 6 (HPA web); git says 3". And generated values."""
    skipped: tuple[Problem, ...] = ()
    """Files that were not read as manifests, and why."""
    uncommitted: bool = False
    """It was planned from a working tree that differs from `revision`."""
    applied: bool = False
    """Changes were written to the cluster. With `held`, everything but the held deletes was."""
    reverted_to: str = ""
    reverted: tuple[Change, ...] = ()
    """What the revert of a failed deploy changed."""
    unfinished: bool = False
    """Part of it was put off, and may go through on a later try with no new commit."""
    rollback: bool = False
    """Someone asked to go back to this revision."""
    cluster: str = ""
    """The cluster's name, which is that of its kube context."""
    server: str = ""
    """The cluster's address, which only a terminal shows."""
    fleet: str = ""
    """Names one folder of one fleet, and is shared by that folder's apps on every cluster. It is never stored."""
    deploy: int = 0
    """Its number in the app's history, if it is listed there."""
    off_record: bool = False
    """An object matches git through a write that no deploy made, so nothing has judged it. It is never stored."""
    undecided: tuple[str, ...] = ()
    """The `deny` rules that `validate` cannot decide with no cluster."""

    @property
    def stopped(self) -> bool:
        """An error, or a held change other than a delete, stops a commit before its first write."""
        return bool(self.errors) or any(change.held and change.action != "delete" for change in self.changes)

    @property
    def deployed(self) -> bool:
        """Whether the revision is live, held deletes aside."""
        return self.result in ("synced", "held") and not self.stopped

    @property
    def judged(self) -> bool:
        """A sync that never got as far as a plan says nothing about the revision."""
        return bool(self.applied or self.changes) or all(error.key or error.file for error in self.errors)
