"""Random histories of pushes and people's actions, against the record's transitions and the daemon's decisions."""

import pytest
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)
from msgspec.structs import replace

from reconciler.api.rollback import chosen
from reconciler.daemon.app import decide
from reconciler.model import app_state, transitions
from reconciler.model.app_state import AppState, state_of
from reconciler.model.errors import SourceError
from reconciler.model.operation import SYNC
from reconciler.model.record import Record
from tests.daemon.world import TICK, TIMEOUT, Commit, World

APPS = st.sampled_from(["base", "base", "front"])
IMAGES = st.sampled_from([None, "second", "third", "broken", "broken"])
TICKS = st.sampled_from([0, 1, 1, 2, 7])


class Daemon(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.world = World()
        self.backup = None
        self.rolled_back_from = {}
        self.broken_since = {}

    def run(self, ticks):
        for _ in range(ticks):
            self.world.tick()
            self.check()

    def changed(self, name, image=None, config=0, flaw=None):
        objects = dict(self.world.commits[self.world.head].objects)
        objects[name] = objects[name]._replace(image=image or objects[name].image, config=objects[name].config + config)
        return self.world.commit(Commit(objects, flaw))

    def by_hand(self, name):
        """Whatever a person does gives a broken rollout its time anew, and may undo a rollback."""
        self.broken_since.pop(name, None)
        self.rolled_back_from.pop(name, None)
        return self.world.apps[name]

    @initialize(ticks=st.sampled_from([0, 4]))
    def start(self, ticks):
        self.run(ticks)

    @rule(name=APPS, image=IMAGES, config=st.integers(0, 1), ticks=TICKS)
    def push(self, name, image, config, ticks):
        self.world.head = self.changed(name, image, config)
        self.run(ticks)

    @rule(image=IMAGES, flaw=st.sampled_from(["held", "invalid", "unreadable"]), ticks=TICKS)
    def push_what_cannot_be_deployed(self, image, flaw, ticks):
        self.world.head = self.changed("base", image, flaw=flaw)
        self.run(ticks)

    @rule(name=APPS)
    def push_steadily(self, name):
        for _ in range(3 * TIMEOUT // TICK):
            self.push(name, None, 1, 1)

    @rule(image=IMAGES, kept=st.booleans(), ticks=TICKS)
    def force_push_and_restart(self, image, kept, ticks):
        """Without the ref that keeps it, the last good commit goes too."""
        world = self.world
        good = {app.record.last_good for app in world.apps.values() if kept}
        world.unfetchable |= set(world.commits) - good
        world.head = world.fetched = self.changed("base", image)
        self.restart(ticks)

    @rule(ticks=TICKS)
    def restart(self, ticks):
        self.broken_since.clear()
        for app in self.world.apps.values():
            app.restart()
        self.run(ticks)

    @rule(name=APPS, back=st.integers(0, 3), unpushed=IMAGES, wait=st.booleans(), ticks=TICKS)
    def sync_by_hand(self, name, back, unpushed, wait, ticks):
        world, app = self.world, self.world.apps[name]
        if app.deploy or app.record.suspended:
            return
        commit = list(world.commits)[max(-1 - back, -len(world.commits))]
        if unpushed:
            world.unfetchable.add(commit := self.changed(name, unpushed))
        if world.commits[commit].flaw is None:
            self.by_hand(name).start(SYNC, commit, wait=wait)
        self.run(ticks)

    @rule(name=APPS, stale=st.booleans(), ticks=TICKS)
    def roll_back(self, name, stale, ticks):
        app = self.world.apps[name]
        try:
            commit = chosen(app.record, "")
        except SourceError:
            return
        left = app.running
        if self.world.commits[commit].flaw is None and app.objects(commit).healthy and app.objects(commit) != left:
            self.by_hand(name).roll_back(commit, commit if stale else self.world.head)
            self.rolled_back_from[name] = left, len(app.daemon_deploys)
        self.run(ticks)

    @rule(name=APPS, ticks=TICKS)
    def suspend_or_resume(self, name, ticks):
        app = self.world.apps[name]
        if app.record.binding:
            self.broken_since.pop(name, None)
            app.interrupt("interrupted")
            app.record = (
                transitions.resume(app.record) if app.record.suspended else transitions.suspend(app.record, "test", "")
            )
        self.run(ticks)

    @rule(name=APPS, ticks=TICKS)
    def lose_state(self, name, ticks):
        app = self.by_hand(name)
        app.record, app.deploy = Record(name), None
        self.run(ticks)

    @rule()
    def back_up_etcd(self):
        self.backup = {name: (app.running, app.record) for name, app in self.world.apps.items()}

    @precondition(lambda self: self.backup)
    @rule(ticks=TICKS)
    def restore_etcd(self, ticks):
        for name, (running, record) in self.backup.items():
            app = self.by_hand(name)
            app.running, app.record, app.deploy = running, record, None
        self.run(ticks)

    @invariant()
    def check(self):
        for app in self.world.apps.values():
            self.reports_are_true(app)
            self.nothing_forbidden_was_deployed(app)
            self.a_broken_rollout_ends(app)

    def reports_are_true(self, app):
        record, head = app.record, self.world.fetched
        if record.applied:
            assert app.running == app.objects(record.applied), "the applied revision is not what runs"
        if record.last_good:
            assert app.objects(record.last_good).healthy, "the last good revision was never healthy"
        if state_of(record) is AppState.DEPLOYED:
            assert app.running.healthy, "status says deployed of what is broken"
        green = state_of(record, app.status) is AppState.DEPLOYED and app.status
        for commit in filter(None, [app.is_deployed(head) and head, green and app.status.outcome.revision]):
            assert (app.running, app.running.healthy) == (app.objects(commit), True), "green is false"

    def nothing_forbidden_was_deployed(self, app):
        for commit, needed in app.daemon_deploys[-1:] if app.needs else ():
            assert (needed, needed.healthy) == (app.needs.objects(commit), True), "a dependent went past a failed app"
        left, count = self.rolled_back_from.get(app.name, (None, 0))
        for commit, _ in app.daemon_deploys[count : count + 1]:
            assert app.objects(commit) != left, "a rollback was undone"

    def a_broken_rollout_ends(self, app):
        judged = sum(deploy.result in ("failed", "rolled-back") for deploy in app.record.history)
        if app.deploy and not app.running.healthy and app.deploy.waits_for_web:
            since, before = self.broken_since.get(app.name, (None, None))
            if before != judged:
                self.broken_since[app.name] = since, _ = self.world.now, judged
            assert self.world.now - since <= 2 * TIMEOUT + 2 * TICK, "a broken rollout is never judged"
        else:
            self.broken_since.pop(app.name, None)

    @rule()
    def converge(self):
        self.run(5 * TIMEOUT // TICK)
        head = self.world.head
        for app in self.world.apps.values():
            record = app.record
            assert not app.deploy and app.status.outcome.revision == head, "it does not come to rest"
            stopped = self.world.commits[head].flaw == "unreadable" or app.plan(head).stopped
            waits = record.suspended or (app.needs and not app.needs.is_deployed(head))
            if app.objects(head).healthy and not (stopped or waits or app.is_blocked(head)):
                assert app.is_deployed(head), "it does not return to the branch's head"
            if decide.is_cut_off(record):
                assert record.applied in self.world.unfetchable, "a deploy that was cut off is never judged"


def play(examples, *phases):
    options = settings(
        max_examples=examples,
        stateful_step_count=20,
        derandomize=True,
        database=None,
        deadline=None,
        phases=[Phase.generate, *phases],
        report_multiple_bugs=False,
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(Daemon, settings=options)


def test_what_is_reported_is_what_runs_and_apps_converge(pytestconfig):
    play(100 * pytestconfig.getoption("seeds"), Phase.shrink)


def _ignoring_the_record(judged, record, wait):
    return judged.waiting is None or (wait is not None and wait.reason == judged.waiting)


def _trusting_the_status(record, status, commit):
    return bool(status and not status.waiting and status.outcome.revision == commit and status.outcome.deployed)


def _no_changes_means_synced(plan, record):
    return plan if plan.errors else None if plan.changes else replace(plan, result="synced")


def _forgetting_failures(record, operation, proposal):
    return replace(record, unsettled=(), unwatched=(), last_good=record.applied)


def _reverted_before_it_is(record, digest, unhealthy, condemn=transitions.condemn):
    return replace(condemn(record, digest, unhealthy), applied=record.last_good or record.applied)


def _blocking_only_the_clones_head(*arguments, begin=transitions.begin):
    return replace(begin(*arguments), left=())


FAULTS = {
    "stays where a sync by hand left it": ([(decide, "_stands", _ignoring_the_record)], "return to|come to rest"),
    "suspending a broken rollout is green": (
        [(decide, "previewed", _no_changes_means_synced), (app_state, "is_deployed", _trusting_the_status)],
        "green is false|went past",
    ),
    "an edit makes a failed deploy good": (
        [
            (transitions, "to_verify", lambda record, *_: set(record.unsettled)),
            (transitions, "_seen_healthy", _forgetting_failures),
        ],
        "never healthy",
    ),
    "steady commits restart the clock": ([(decide, "may_supersede", lambda *_: True)], "never judged"),
    "a stale clone's rollback is undone": ([(transitions, "begin", _blocking_only_the_clones_head)], "was undone"),
    "a revert that cannot be made is recorded": ([(transitions, "condemn", _reverted_before_it_is)], "not what runs"),
}


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.slow
def test_the_machine_catches(fault, monkeypatch):
    patches, symptom = FAULTS[fault]
    for patch in patches:
        monkeypatch.setattr(*patch)
    with pytest.raises(AssertionError, match=symptom):
        play(2000)
