"""Taking hooks' turns. Each is recorded as it goes, so that whoever deploys next goes on from there."""

import logging
from collections.abc import Collection, Iterable, Sequence
from itertools import groupby

from msgspec.structs import replace

from reconciler.cluster.transport import ApiError
from reconciler.deploy import wait
from reconciler.deploy.await_health import await_health
from reconciler.deploy.examine import Subject
from reconciler.deploy.session import Due, Session, Stale
from reconciler.deploy.step import explained, perform
from reconciler.kube import ownership, redaction
from reconciler.kube.kinds import DEFINITION
from reconciler.model import transitions
from reconciler.model.hook_progress import Run, RunState
from reconciler.model.objects import Key, Live
from reconciler.model.plan import Prediction, Step, Turn
from reconciler.model.record import HOOK_MARK, Entry
from reconciler.planning.hooks.deletion import why_kept
from reconciler.planning.notes import problem
from reconciler.planning.rulebook import Rulebook

log = logging.getLogger(__name__)


class Hooks:
    """The turns of one plan."""

    def __init__(self, session: Session, turns: Sequence[Turn], rulebook: Rulebook) -> None:
        self._session, self._turns, self._rulebook = session, turns, rulebook
        self._touched: set[Key] = set()
        """Written or deleted since the plan was made."""

    def take(self, wave: int, soak: float) -> None:
        """Take a wave's turns: Helm's one at a time, and the others together."""
        mine = [turn for turn in self._turns if turn.wave == wave]
        for is_helms, group in groupby(mine, key=lambda turn: turn.hook.dialect == "helm"):
            if not is_helms:
                self._together(list(group), soak)
                continue
            for turn in group:
                self._together([turn], soak)
                phase = [other for other in self._turns if other.event == turn.event]
                if turn is phase[-1]:
                    self._clear(other for other in reversed(phase) if "success" in other.hook.deleted_on)

    def clear_after_success(self) -> None:
        """Carry out Argo CD's policies, which go by the whole deploy."""
        self._clear(turn for turn in reversed(self._turns) if "success" in turn.hook.deleted_on)

    def clear_after_failure(self, failed: Collection[Key]) -> None:
        self._clear([turn for turn in reversed(self._turns) if self._goes_after_failure(turn, failed)])

    def _goes_after_failure(self, turn: Turn, failed: Collection[Key]) -> bool:
        state = self._state(turn)
        if state == "started":
            return turn.key in failed and "failure" in turn.hook.deleted_on
        policy = "success" if turn.hook.dialect == "helm" else "failure"
        return state == "passed" and policy in turn.hook.deleted_on and turn.key not in failed

    def _together(self, turns: Sequence[Turn], soak: float) -> None:
        session = self._session
        steps = [(turn, turn.step) for turn in turns if turn.step]
        subjects = [self._start(turn, step) for turn, step in steps]
        if awaited := [one for one in subjects if one.must_finish or one.live.key.group_kind == DEFINITION]:
            session.journal.save()
            await_health(session, awaited, soak=soak)
        if any(one.live.key.group_kind == DEFINITION for one in subjects):
            session.reader.catalog(fresh=True)
        for turn, _ in steps:
            self._save(turn, "passed")

    def _start(self, turn: Turn, step: Step) -> Subject:
        """Write the hook's object, unless an earlier deploy has started this run."""
        session, intent = self._session, step.intent
        session.check()
        if turn.key in self._touched:
            step = _against(step, self._now(turn))
        self._touched.add(turn.key)
        live = step.intent.live
        if turn.hook.runs:
            log.info("%s: running %s hook %s", intent.app, turn.event, turn.key)
        if live and turn.resumes(live):
            session.written[turn.key] = live
        else:
            if live and turn.hook.runs:
                self._make_way(step, live)
                step = _against(step, None)
            if not turn.hook.generated:
                unwritten = Entry(intent.resource.api_version, admission=HOOK_MARK, decrypted=intent.decrypted)
                session.journal.note_entry(turn.key, unwritten)
            self._save(turn, "started")
            perform(session, step, {})
        if turn.hook.generated:
            # Git never lists this name, so in the inventory it would be pruned.
            session.journal.note_entry(turn.key, None)
        return Subject(intent.desired, intent.rules, session.written[turn.key], must_finish=turn.hook.runs)

    def _make_way(self, step: Step, planned: Live) -> None:
        """Delete the earlier run, and wait for its pods to go, since two runs must not overlap."""
        session, resource = self._session, step.intent.resource
        if step.cure:
            raise Due(step.key)
        try:
            session.client.delete(resource, planned, propagation="Foreground")
        except ApiError as error:
            if error.code != 409:
                raise explained(error, step) from None
            session.reader.wrote(resource, planned, gone=True)
            raise Stale(f"{step.key} changed since it was planned") from None
        if (now := session.client.read(resource, step.key)) and now.uid == planned.uid:
            wait.until_gone(session, resource, now)
        session.reader.wrote(resource, planned, gone=True)

    def _now(self, turn: Turn) -> Live | None:
        """Return the object as an earlier turn has left it."""
        live = self._session.client.read(turn.desired.resource, turn.key)
        if live and live.deleting:
            wait.until_gone(self._session, turn.desired.resource, live)
            return None
        return live

    def _clear(self, turns: Iterable[Turn]) -> None:
        """Delete these turns' objects. One that has to stay does not fail the deploy."""
        for turn in turns:
            if self._state(turn) in (None, "cleared"):
                continue
            if why := self._delete(turn):
                self._session.warnings.append(problem(turn.desired, f"not deleted by its hook's policy: {why}"))
            if self._state(turn) == "passed":
                self._save(turn, "cleared")

    def _delete(self, turn: Turn) -> str | None:
        """Delete the object, or return why it stays."""
        session, resource = self._session, turn.desired.resource
        rules, live = self._rulebook.rules_of(turn.key.group_kind), session.client.read(resource, turn.key)
        if live and ownership.applied_by(live, session.record.app):
            if why := why_kept(rules, live):
                return why
            try:
                session.client.delete(resource, live)
            except ApiError as error:
                return redaction.scrub_for(str(error), rules, live)
            session.reader.wrote(resource, live, gone=True)
        self._touched.add(turn.key)
        session.journal.note_entry(turn.key, None)
        return None

    def _state(self, turn: Turn) -> RunState | None:
        round_ = self._session.record.hooks.round
        return round_.state_of(turn.key, turn.event, turn.desired.manifest.digest) if round_ else None

    def _save(self, turn: Turn, state: RunState) -> None:
        once = turn.hook.runs and turn.hook.is_install_only
        run = Run(turn.key, turn.event, state, turn.desired.manifest.digest, once)
        self._session.journal.save(lambda record: transitions.note_run(record, run))


def _against(step: Step, live: Live | None) -> Step:
    """Return the step for the object as it is now. The server has judged its manifest already."""
    intent = replace(step.intent, live=live, adopting=False)
    return replace(step, prediction=Prediction(intent, "update" if live else "create", step.prediction.after))
