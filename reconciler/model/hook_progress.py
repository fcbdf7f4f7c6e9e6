"""What an app's record keeps of its hooks. These types are a stored format."""

from collections.abc import Collection
from typing import Literal

import msgspec
from msgspec.structs import replace

from reconciler.model.objects import Key

RunState = Literal["started", "passed", "cleared"]
"""A run is started just before its object is created, and cleared once its delete policy has been carried out."""


class Run(msgspec.Struct, frozen=True):
    """One hook at one event."""

    key: Key
    event: str
    state: RunState
    manifest: str = ""
    """Its digest."""
    once: bool = False
    """It is an install-only Job or Pod, which no later round of the same install repeats."""


class Round(msgspec.Struct, frozen=True):
    """One pass through the hooks that are due. It outlasts interruptions, until a deploy finishes."""

    number: int
    subject: str
    """A digest of what is being deployed."""
    changes_app: bool
    """Argo CD's hooks and ours are due, and not only Helm's."""
    runs: tuple[Run, ...] = ()
    failed: bool = False
    reverted_to: str = ""
    """The digest of the objects that a revert went back to. They need no hook, having passed theirs."""

    def state_of(self, key: Key, event: str, manifest: str) -> RunState | None:
        """Return how far a hook has got. An unfinished run of another manifest counts for nothing."""
        run = next((run for run in self.runs if (run.key, run.event) == (key, event)), None)
        if run is None or (run.state == "started" and run.manifest != manifest):
            return None
        return run.state

    def with_run(self, run: Run) -> "Round":
        others = (one for one in self.runs if (one.key, one.event) != (run.key, run.event))
        return replace(self, runs=(*others, run))


class HookProgress(msgspec.Struct, frozen=True):
    round: Round | None = None
    rounds: int = 0
    """The number of the latest round. Generated names come from it."""
    manifests: tuple[str, ...] = ()
    """The digests of Argo CD's hooks and ours, as the last finished deploy had them."""
    undeleted: tuple[Key, ...] = ()
    """Deletes whose hooks have run, and that had to wait."""

    @property
    def outstanding(self) -> bool:
        """Whether the applied revision has yet to pass a hook."""
        return self.round is not None and not self.round.reverted_to

    def closed(self, manifests: tuple[str, ...], desired: Collection[Key]) -> "HookProgress":
        undeleted = tuple(key for key in self.undeleted if key not in desired)
        return replace(self, round=None, manifests=manifests, undeleted=undeleted)
