"""One seeded history of pushes, people's actions and faults. `python -m` on this file plays seeds FROM until UNTIL."""

import random
import sys
import time

from reconciler.api.rollback import chosen
from reconciler.model import transitions
from reconciler.model.errors import SourceError
from reconciler.model.operation import SYNC
from reconciler.model.record import Record
from tests.daemon.model_app import TICK, TIMEOUT
from tests.daemon.model_git import CLAIM
from tests.daemon.model_witness import Witness
from tests.daemon.world import World

ACTIONS = 12
IMAGES = (None, "second", "third", "broken", "broken", "missing")
APPROVAL = f"Reconciler-Approve: base delete {CLAIM}"


class Sequence:
    def __init__(self, seed, witness):
        self.random, self.witness, self.world = random.Random(seed), witness, World(witness)
        self.git, self.backup, self.log = self.world.git, None, []

    def play(self, kinds):
        """Each sequence has a few kinds of action, so that they meet often."""
        kinds = kinds or [Sequence.push, *self.random.sample(KINDS, self.random.randint(3, 7))]
        self.run(self.pick(0, 4, 4))
        for _ in range(ACTIONS):
            action = self.random.choice(kinds)
            self.log.append([action.__name__])
            action(self)
            for worker in self.world.workers.values():
                worker.publish()
            self.run(self.pick(0, 0, 1, 1, 2, 7))
        self.log.append(["rest"])
        for daemon in self.world.daemons:
            daemon.polls = True
        self.run(5 * TIMEOUT // TICK)
        self.witness.at_rest(self.world)

    def pick(self, *options):
        picked = self.random.choice(options)
        if self.log:
            self.log[-1].append(picked)
        return picked

    def run(self, ticks):
        self.witness.check(self.world)
        for _ in range(ticks):
            self.world.tick()
            self.witness.check(self.world)

    def some_app(self):
        return self.world.apps[self.pick("base", "base", "front")]

    def by_hand(self, app):
        """Whatever a person does gives a broken rollout its time anew, and may undo a rollback."""
        self.witness.broken_since.pop(app.name, None)
        self.witness.rolled_back_from.pop(app.name, None)
        return app

    def changed(self, name, image=None, config=0, claim=None):
        objects = self.git.commits[self.world.head].objects
        old = objects[name]
        claim = old.claim if claim is None else claim
        return objects | {name: old._replace(image=image or old.image, config=old.config + config, claim=claim)}

    def commit(self, objects, flaw=None, **details):
        self.world.head = self.git.commit(self.world.head, objects, flaw, **details)

    def push(self):
        self.commit(self.changed(self.some_app().name, self.pick(*IMAGES), self.pick(0, 1)))

    def push_what_cannot_be_deployed(self):
        self.commit(self.changed("base", self.pick(*IMAGES)), self.pick("held", "invalid", "unreadable"))

    def push_steadily(self):
        name = self.some_app().name
        for _ in range(self.pick(2, 2, 2, 3 * TIMEOUT // TICK)):
            self.commit(self.changed(name, config=1))
            self.run(1)

    def drop_or_add_the_claim(self):
        had = self.git.commits[self.world.head].objects["base"].claim
        approves = self.pick(True, True, False) if had else self.pick(True, False, False)
        message = f"Drop {len(self.git.commits)}\n\n{APPROVAL}" if approves else ""
        self.commit(self.changed("base", self.pick(None, None, "broken"), claim=not (had or approves)), message=message)
        if approves and self.pick("keep", "keep", "withdraw") == "withdraw":
            self._revert(self.world.head)

    def use_or_free_the_claim(self):
        self.world.apps["base"].claim_in_use = self.pick(True, False)

    def _with_change_of(self, commit, *, undone):
        """The head's objects with the commit's change made again, or undone."""
        after, before = commit.objects, self.git.commits[commit.line[:2][-1]].objects
        old, new = (after, before) if undone else (before, after)
        return {
            name: now._make(to if was != to else kept for was, to, kept in zip(old[name], new[name], now, strict=True))
            for name, now in self.git.commits[self.world.head].objects.items()
        }

    def revert_a_commit(self):
        self._revert(self.pick(*self.git.commits[self.world.head].line[:4]))

    def _revert(self, name):
        commit = self.git.commits[name]
        title = commit.header.message.partition("\n")[0]
        message = f'Revert "{title}"\n\nThis reverts commit {name}.'
        self.commit(self._with_change_of(commit, undone=True), message=message, reverts=name)

    def cherry_pick_or_squash(self):
        approving = [name for name, commit in self.git.commits.items() if commit.approval]
        commit = self.git.commits[self.pick(*self.git.commits, *approving * 4)]
        objects, header = self._with_change_of(commit, undone=False), commit.header
        if self.pick("cherry-pick", "squash") == "squash":
            message = f"Squash {len(self.git.commits)}\n\n* {header.message}"
            self.commit(objects, message=message, approval_of=commit.approval)
        else:
            self.commit(objects, message=header.message, approval_of=commit.approval, written=header.written)

    def force_push_and_restart(self):
        """Without the ref that keeps it, the last good commit goes too."""
        world, kept = self.world, self.pick(True, False)
        objects, line = self.changed("base", self.pick(*IMAGES)), self.git.commits[world.head].line
        parent = self.pick(None, *line[1:3])
        world.head = self.git.commit(parent, objects)
        good = {app.record.last_good for app in world.apps.values() if kept}
        self.git.unfetchable |= set(self.git.commits) - good - set(self.git.commits[world.head].line)
        for daemon in world.daemons:
            self._restart(daemon)

    def _restart(self, daemon):
        daemon.head = self.world.head
        for name, worker in self.world.workers.items():
            if worker.daemon is daemon:
                self.witness.broken_since.pop(name, None)
                worker.move_to(daemon)

    def restart(self):
        self._restart(self.world.daemons[self.pick(0, 1)])

    def move_to_the_other_daemon(self):
        worker = self.world.workers[self.some_app().name]
        self.witness.broken_since.pop(worker.app.name, None)
        worker.move_to(next(daemon for daemon in self.world.daemons if daemon is not worker.daemon))

    def let_a_daemon_fall_behind(self):
        self.world.daemons[self.pick(0, 1)].polls = self.pick(False, False, True)
        if self.pick(True, False):
            self.move_to_the_other_daemon()

    def sync_by_hand(self):
        app = self.some_app()
        if app.deploy or app.record.suspended:
            return
        commit = self.pick(*list(self.git.commits)[-4:])
        if unpushed := self.pick(None, None, *IMAGES):
            commit = self.git.commit(self.world.head, self.changed(app.name, unpushed))
            self.git.unfetchable.add(commit)
        if self.git.commits[commit].flaw is None:
            self.by_hand(app).start(
                SYNC, commit, wait=self.pick(True, False), dies=self.pick(False, False, False, True)
            )

    def roll_back(self):
        app = self.some_app()
        try:
            commit = chosen(app.record, "")
        except SourceError:
            return
        left = app.objects(app.record.applied)
        if self.git.commits[commit].flaw is None and app.objects(commit) != left:
            self.world.workers[app.name].interrupt()
            clone_head = commit if self.pick("stale", "fresh") == "stale" else self.world.head
            self.by_hand(app).roll_back(commit, clone_head, dies=self.pick(False, False, False, True))
            self.witness.rolled_back_from[app.name] = left

    def edit_by_hand(self):
        """As someone does in an outage, or by mistake."""
        app = self.some_app()
        if app.cluster.running and not app.deploy:
            app.edit(self.pick("second", "hot-fix", "hot-fix", "broken", None), self.pick(None, 99))

    def suspend_or_resume(self):
        app = self.some_app()
        if app.record.binding:
            self.witness.broken_since.pop(app.name, None)
            self.world.workers[app.name].interrupt()
            record = transitions.interrupt(app.record, "interrupted", transitions.DIED, self.world.stamp)
            app.record = transitions.resume(record) if record.suspended else transitions.suspend(record, "test", "")

    def lose_state(self):
        app = self.by_hand(self.some_app())
        app.record, app.deploy = Record(app.name), None
        app.cluster = app.cluster._replace(written=None, owns_claim=False, unwritten=False, used=frozenset())
        if self.pick("the record", "every Secret") == "every Secret":
            worker = self.world.workers[app.name]
            worker.stored, worker.told = None, {}

    def back_up_or_restore_etcd(self):
        workers = self.world.workers.values()
        if self.backup is None or self.pick("back up", "restore", "restore") == "back up":
            self.backup = [(one.app.cluster, one.app.record, one.stored, one.told) for one in workers]
            return
        for worker, saved in zip(workers, self.backup, strict=True):
            app = self.by_hand(worker.app)
            (app.cluster, app.record, worker.stored, worker.told), app.deploy = saved, None


KINDS = [
    Sequence.push,
    Sequence.push_what_cannot_be_deployed,
    Sequence.push_steadily,
    *[Sequence.drop_or_add_the_claim] * 2,
    Sequence.use_or_free_the_claim,
    Sequence.revert_a_commit,
    Sequence.cherry_pick_or_squash,
    Sequence.force_push_and_restart,
    Sequence.restart,
    Sequence.move_to_the_other_daemon,
    Sequence.let_a_daemon_fall_behind,
    *[Sequence.sync_by_hand] * 2,
    Sequence.roll_back,
    Sequence.edit_by_hand,
    Sequence.suspend_or_resume,
    Sequence.lose_state,
    Sequence.back_up_or_restore_etcd,
]


def play(seed, kinds=(), **only):
    sequence = Sequence(seed, Witness(**only))
    try:
        sequence.play(kinds)
    except Exception as error:
        steps = "\n".join(f"  {' '.join(map(str, step))}" for step in sequence.log)
        error.add_note(f"Replay it with `python -m {__spec__.name} {seed} {seed + 1}`. It had come to:\n{steps}")
        raise


def main(first, until):
    failures, began = {}, time.process_time()
    for seed in range(first, until):
        try:
            play(seed)
        except AssertionError as error:
            failures.setdefault(str(error), []).append(error.__notes__[0])
    for message, notes in failures.items():
        print(f"{message}, in {len(notes)} sequences. {min(notes, key=len)}")
    failed = sum(map(len, failures.values()))
    print(
        f"{until - first} sequences from seed {first}, {failed} failed, in {time.process_time() - began:.0f} s of CPU"
    )
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
