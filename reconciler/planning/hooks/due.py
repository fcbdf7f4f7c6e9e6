"""Which hooks are due, and how far an earlier deploy got with them."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import msgspec

from reconciler.kube import annotations
from reconciler.model.app import Rendered
from reconciler.model.hook import Hook
from reconciler.model.hook_progress import HookProgress, Round
from reconciler.model.objects import Key, canonical, digest
from reconciler.model.outcome import Change
from reconciler.model.plan import Desired, Plan, Turn
from reconciler.model.record import Record, State
from reconciler.model.release import Occasion, Release


class Due(msgspec.Struct, frozen=True):
    round: Round | None = None
    turns: Mapping[Key, tuple[Turn, ...]] = {}
    """For every hook, its turns in this round. One that is not due has none."""
    change_hooks: Mapping[Key, str] = {}
    """Argo CD's hooks and ours, with their manifests' digests."""

    def outstanding(self, key: Key) -> tuple[Turn, ...]:
        return tuple(turn for turn in self.turns[key] if not turn.done)


class Prospect(NamedTuple):
    """What a sync is about to deploy."""

    rendered: Rendered
    release: Release | None
    occasion: Occasion | None

    @property
    def subject(self) -> str:
        """A digest of it. What a chart renders can change while it is deployed, as its own objects appear."""
        if self.release is None:
            return self.rendered.digest
        return digest(canonical([self.release.number, self.release.edition.chart]))


def next_round(prospect: Prospect, progress: HookProgress, *, changes_app: bool) -> Round:
    """Return the round that a sync would go on with, or else begin."""
    last, subject = progress.round, prospect.subject
    if last is None:
        return Round(progress.rounds + 1, subject, changes_app)
    is_owed = last.changes_app and last.reverted_to != prospect.rendered.digest
    if last.subject == subject and not last.failed:
        return Round(last.number, subject, changes_app or is_owed, last.runs)
    # Under its old name, a generated hook that may still be running is replaced only once it has ended.
    may_be_running = not last.failed and any(run.state == "started" for run in last.runs)
    lasting = (run for run in last.runs if run.once and not (last.failed and run.state == "started"))
    number = last.number if may_be_running else last.number + 1
    return Round(number, subject, changes_app or is_owed, tuple(lasting) if prospect.occasion == "install" else ())


def find(desired: Mapping[Key, Desired], occasion: Occasion | None, round_: Round | None) -> Due:
    """Return the hooks' turns in this round. With no round, none is due."""
    turns, change_hooks = {}, {}
    for key, wanted in desired.items():
        if hook := wanted.manifest.hook:
            turns[key] = tuple(_turns(wanted, hook, occasion, round_)) if round_ else ()
            if hook.dialect != "helm":
                change_hooks[key] = wanted.manifest.digest
    return Due(round_ if any(turns.values()) else None, turns, change_hooks)


def _turns(wanted: Desired, hook: Hook, occasion: Occasion | None, round_: Round) -> Iterator[Turn]:
    if hook.dialect == "helm":
        events = [event for event in hook.events if event.partition("-")[2] == occasion]
    else:
        events = list(hook.events) if round_.changes_app else []
    # A wave of the user's may put two events in one place.
    by_wave: dict[int, str] = {}
    for event in events:
        by_wave.setdefault(annotations.wave_at(wanted.manifest.body(), event) or 0, event)
    for wave, event in by_wave.items():
        yield Turn(wanted, hook, event, wave, round_.state_of(wanted.key, event, wanted.manifest.digest))


def calls_for_more(plan: Plan, state: State) -> bool:
    """Return whether a plan changes its app, and lacks the hooks that are due for that."""
    if not plan.change_hooks or (plan.round and plan.round.changes_app):
        return False
    record = state.record
    if any(_changes_app(change, plan, record) for change in plan.outcome.changes):
        return True
    # A record with no rounds may hold a hook's Job as an ordinary one that failed.
    if record.applied != record.last_good and not plan.change_hooks.keys().isdisjoint(record.failed):
        return True
    if not (record.deployed or record.hooks.manifests):
        # An app's first sync either creates something, adopts all that it has, or has only hooks.
        return not plan.desired
    known = record.hooks.manifests or {entry.manifest for entry in state.inventory.values()}
    return any(manifest not in known for manifest in plan.change_hooks.values())


def _changes_app(change: Change, plan: Plan, record: Record) -> bool:
    if change.action == "delete":
        return not change.held and change.key not in record.hooks.undeleted
    # Adoption takes the old tool's labels and annotations away.
    only_metadata = change.action == "update" and all(found.path.startswith("metadata") for found in change.diff)
    is_bare_adoption = change.adopt and only_metadata
    return not (change.drift or is_bare_adoption or plan.desired[change.key].manifest.hook)
