"""A repository, a cluster and two daemons with no I/O, driven by the real decisions, findings and alarms.

Each app has a Deployment and a ConfigMap. `base` may have a claim, and `front` depends on it.
"""

from datetime import UTC, datetime, timedelta
from functools import cache

from msgspec.structs import replace

from reconciler.daemon.app import decide
from reconciler.daemon.app.decide import Action, Memory, Rest, Situation
from reconciler.model import app_state
from reconciler.model.app_health import AppHealth, ObjectHealth
from reconciler.model.app_state import AppStatus
from reconciler.model.clock import timestamp
from reconciler.model.operation import ROLLBACK, SYNC
from reconciler.model.outcome import Outcome, Problem
from reconciler.model.standing import Standing
from reconciler.model.transitions import Block
from reconciler.notify import alarms
from tests.daemon.model_app import TICK, TIMEOUT, AppWorld
from tests.daemon.model_git import WEB, Git, Objects

_STEPS = 3
"""How often a worker may act in one tick."""


@cache
def _times(seconds):
    moment = datetime(2030, 1, 1, tzinfo=UTC) + timedelta(seconds=seconds)
    return moment, timestamp(moment)


@cache
def _health(healthy, serving):
    unwell = ObjectHealth(WEB, "progressing" if serving else "unhealthy", serves=serving)
    return AppHealth(() if healthy else (unwell,), checked=_times(0)[1])


class Daemon:
    def __init__(self, head):
        self.head, self.polls = head, True


class World:
    def __init__(self, witness):
        self.witness, self.git = witness, Git()
        self.now, (self.moment, self.stamp) = 0, _times(0)
        self.head = self.git.commit(None, {"base": Objects("first", claim=True), "front": Objects("first")})
        self.daemons = [Daemon(self.head), Daemon(self.head)]
        base = AppWorld(self, "base", None)
        self.apps = {"base": base, "front": AppWorld(self, "front", base)}
        self.workers = {name: Worker(self, app, self.daemons[0]) for name, app in self.apps.items()}

    def tick(self):
        self.now += TICK
        self.moment, self.stamp = _times(self.now)
        for daemon in self.daemons:
            if daemon.polls:
                daemon.head = self.head
        for _ in range(_STEPS):
            if not sum(worker.step() for worker in self.workers.values()):
                break
        for worker in self.workers.values():
            worker.publish()


class Worker:
    """One app's loops, in whichever daemon has it."""

    def __init__(self, world, app, daemon):
        self.world, self.app = world, app
        self.stored, self.told = None, {}
        """These two are in the cluster."""
        self.move_to(daemon)

    def move_to(self, daemon):
        """A new process, or the other replica, starts from what is in the cluster."""
        if self.app.deploy and self.app.deploy.by_daemon:
            self.app.deploy = None
        self.daemon, self.memory, self.fetched_for, self.own = daemon, Memory(), None, None
        self._left = self.stored
        self.patience, self._resting, self._repaired, self._published = alarms.Patience(), None, None, None

    def status_for(self, daemon):
        """As `Latest.at` does."""
        status, head = (self.own if daemon is self.daemon else None) or self.stored, daemon.head
        if status is None or status.outcome.revision == head or not status.fingerprint:
            return status
        is_same = app_state.is_kept_in_line(self.app.record, status) and status.fingerprint == self._fingerprint(head)
        return app_state.carried_to(head, status) if is_same else status

    def _fingerprint(self, commit):
        return "" if self.world.git.commits[commit].flaw else str(self.app.objects(commit))

    def is_deployed(self, daemon):
        return app_state.is_deployed(self.app.record, self.status_for(daemon), daemon.head)

    def standing(self, daemon):
        record, cluster = self.app.record, self.app.cluster
        health = (
            _health(cluster.running.healthy, cluster.serving) if record.applied and cluster.running else AppHealth()
        )
        return Standing(record=record, status=self.status_for(daemon), health=health)

    def step(self):
        """Returns whether it did anything."""
        app = self.app
        if app.deploy:
            return self._wait(app.deploy)
        if self.own and self.stored is not self._left:
            self._store()
        needed = app.needs and self.world.workers[app.needs.name]
        seen = app.record, app.cluster, self.daemon.head, self.memory
        seen += (needed.app.record, needed.own, needed.stored, needed.daemon) if needed else ()
        if self._resting and self._resting[0] == seen and self.world.now < self._resting[1]:
            return False
        action = self._act()
        self._resting = (seen, action.until) if isinstance(action, Rest) else None
        if not app.deploy:
            self._repair()
        return not isinstance(action, Rest)

    def interrupt(self):
        deploy = self.app.interrupt("interrupted")
        if deploy and deploy.by_daemon:
            self._ended(Outcome(self.app.name, deploy.proposal.revision, "failed", errors=(Problem("cut off"),)))

    def _wait(self, deploy):
        outcome = self.app.wait()
        if outcome and deploy.by_daemon:
            self._ended(outcome)
        elif not outcome and deploy.by_daemon and deploy.began < self.world.now and self._has_successor(deploy):
            self.app.interrupt("superseded")
        return self.app.deploy is None

    def _has_successor(self, deploy):
        app, head = self.app, self.daemon.head
        if app.objects(head) == app.objects(deploy.proposal.revision) or self._wait_reason():
            return False
        takes_over = self.world.git.commits[head].flaw != "unreadable" and not app.plan(head)[0].outcome.stopped
        return takes_over and decide.may_supersede(app.record, TIMEOUT, self.world.moment)

    def _wait_reason(self):
        app = self.app
        undeployed = app.needs and not self.world.workers[app.needs.name].is_deployed(self.daemon) and app.needs.name
        suspended, now = app.record.suspended, self.world.moment
        return decide.wait_for(app.app, suspended=suspended, scheduled=False, undeployed=undeployed, now=now)

    def _act(self):
        """As `Deployer.step` does."""
        world, app, record = self.world, self.app, self.app.record
        head, wait = self.daemon.head, self._wait_reason()
        situation = Situation(head, record, world.git.commits[head].flaw == "unreadable", wait, self.fetched_for)
        action = decide.decide(situation, self.memory, world.now)
        if isinstance(action, Rest):
            assert action.until > world.now
            return action
        if action is Action.FETCH:
            self.daemon.head, self.fetched_for = world.head, record.applied
            return action
        if action is Action.RESUME:
            self._resume(record)
        elif action is Action.REJECT:
            self._post(Outcome(app.name, head, "failed", errors=(Problem("unreadable", file="r"),)), final=True)
        elif self._carries_over(head):
            pass
        elif app.is_blocked(head):
            self._post(Outcome(app.name, head, "failed", errors=(Problem("blocked"),)))
        elif action is Action.PREVIEW:
            plan = app.plan(head)[0].outcome
            if outcome := decide.previewed(plan, record):
                world.witness.reported(app, outcome, waited=False)
            self._post(outcome or plan, waiting="" if outcome else wait.reason)
        elif outcome := app.start(SYNC, head, by_daemon=True):
            self._post(outcome)
        if app.record.applied == head:
            self.fetched_for = head
        return action

    def _resume(self, record):
        operation, block, outcome = SYNC, None, None
        if record.last_deploy.trigger == "rollback":
            operation, block = ROLLBACK, Block(record.blocked, ())
        if self.world.git.has(record.applied):
            outcome = self.app.start(operation, record.applied, by_daemon=True, block=block)
        if not self.app.deploy:
            self._ended(outcome)

    def _carries_over(self, head):
        app, git, known = self.app, self.world.git, self.own or self.stored
        if not (known and known.fingerprint and decide.may_carry_over(self.memory, known, app.record)):
            return False
        since = known.outcome.revision
        has_approvals = not app.needs and git.mentioning("", head, since=since)
        if known.fingerprint != self._fingerprint(head) or not git.contains(head, since) or has_approvals:
            return False
        self.own = app_state.carried_to(head, known)
        self.memory = decide.remember(self.memory, self.own, app.record, final=False, now=self.world.now, pause=_pause)
        return True

    def _ended(self, outcome):
        self.memory = decide.remember_resume(self.memory, self.app.record, self.world.now, _pause)
        if outcome and outcome.revision == self.daemon.head:
            self._post(outcome)

    def _post(self, outcome, *, waiting="", final=False):
        app = self.app
        blocked = not final and app.is_blocked(outcome.revision)
        found = AppStatus(outcome, app.record.applied, waiting, blocked=blocked)
        if app_state.is_lasting(found):
            found = replace(found, fingerprint=self._fingerprint(outcome.revision))
        now = self.world.now
        self.memory = decide.remember(self.memory, found, app.record, final=final or blocked, now=now, pause=_pause)
        known = self.own or self.stored
        status, news = decide.status_after(known, found, blocked=blocked)
        self.own = status
        if news or status != known:
            self._store()

    def _store(self):
        self.stored = self._left = self.own

    def _repair(self):
        """As `Repairer.repair` does, after each change that a watch or the worker would notice."""
        app, record = self.app, self.app.record
        if self._repaired == (app.cluster, record.suspended, record.blocked):
            return
        if not (record.applied and self.world.git.has(record.applied)):
            return
        notes = app.repair() if not record.suspended else ("drifted",) * (app.cluster.running != app.cluster.written)
        self._repaired, known = (app.cluster, record.suspended, record.blocked), self.own or self.stored
        if known and known.drift != notes:
            self.own = replace(known, drift=notes)
            self._store()

    def publish(self):
        """Show each daemon's page and metrics to the witness, and send the notifications that are due."""
        world, app = self.world, self.app
        seen = app.record, app.cluster, self.own, self.stored, self.told, *(daemon.head for daemon in world.daemons)
        is_abandoned = app.record.pending and not app.deploy
        if seen == self._published and not (self.patience.is_waiting or is_abandoned):
            return
        standing = self.standing(self.daemon)
        if seen != self._published:
            world.witness.shown(app, standing, self.daemon.head)
            for daemon in world.daemons:
                if daemon is not self.daemon and (daemon.head, self.stored) != (self.daemon.head, self.own):
                    world.witness.shown(app, self.standing(daemon), daemon.head)
        self._published = seen
        reading = self.patience.settled(alarms.read(standing, self.told, world.moment), self.told, world.now)
        news = alarms.news(standing, reading, self.told)
        for notice in news.notices:
            world.witness.notified(app, standing, notice, self.told.keys() - news.told.keys())
        self.told = news.told


def _pause(failures):
    return TICK
