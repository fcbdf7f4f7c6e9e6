"""One seeded run: a first deploy, a few rounds of one action under one fault, and then calm."""

import json
import random
import shutil
import time
from collections import Counter
from contextlib import ExitStack, nullcontext

from reconciler.cluster.resources import CONFIG_MAPS
from reconciler.model.objects import Key
from tests.faults import readings
from tests.faults.actions import ACTIONS
from tests.faults.faults import FAULTS, RESTORE
from tests.faults.forge import Forge
from tests.faults.greens import Greens
from tests.faults.installation import Installation
from tests.faults.recorder import DEPLOYMENTS, patiently
from tests.faults.releases import AUTOSCALED, CANARY
from tests.faults.script import OUTAGE_ROUND
from tests.faults.witness import Witness
from tests.faults.writers import Writers
from tests.forges.server import Server
from tests.harness import eventually
from tests.listeners import Webhook
from tests.manifests import config, inside
from tests.proxy import DROP

_CALM_SECONDS = 150
"""A daemon's retries slow down to two minutes apart."""


class Sequence:
    """`meet` is how it waits for the others that share its outage."""

    def __init__(self, script, folder, meet):
        self.script, self.folder, self.meet = script, folder, meet
        self.chance, self.dice = random.Random(script.seed), random.Random(f"dice {script.seed}")
        """`dice` is for draws whose number depends on timing."""
        self.cache = folder / "cache"
        self.story, self.tally, self._began = [], Counter(), time.monotonic()
        self.fault = lambda request: None
        self.struck = self.may_lose_state = False
        self.forge = None

    def play(self, clusters, forks, http):
        """Return the violations."""
        self.folder.mkdir()
        with ExitStack() as stack:
            self._set_up(stack, clusters, forks, http)
            self._deploy_first()
            if self.script.outage == RESTORE:
                self.meet("backup", clusters["east"].back_up)
            for number, (action, fault) in enumerate(self.script.rounds):
                self._round(action, fault, has_outage=bool(self.script.outage) and number == OUTAGE_ROUND)
            self._calm()
            return self._verdict()

    @property
    def seconds(self):
        return time.monotonic() - self._began

    def tell(self, words):
        self.story.append(f"[{self.seconds:.1f}] {words}")

    def ship(self, repository, commit):
        """Push a commit, and have it deployed."""
        before = repository.head
        self._push(repository, commit)
        self.writers.deliver([app for app in repository.apps if _differ(app, before, commit)])

    def _push(self, repository, commit):
        for app in repository.apps:
            # A restore brings back the deploys of any earlier commit.
            is_settled = repository.head and self.script.outage != RESTORE and self._is_recorded(app)
            mark = self.witness.allow(app, commit, settled_at=repository.head if is_settled else None)
            self.greens.note_push(app, commit, mark)
            self.tell(f"{app.name} at {mark}: {commit.releases[app.folder]}")
        repository.push(commit)
        self.tell(f"pushed {commit.id[:8]} on {commit.parent and commit.parent.id[:8]}: {commit.message!r}")

    def _is_recorded(self, app):
        """Return whether the app's record has what the newest commit asks of it as good, with nothing pending."""
        record, repository = self.installation.record(app), self.installation.repository_of(app)
        good = repository.named(record.last_good)
        is_idle = record.applied == record.last_good and not (record.pending or record.unverified)
        return bool(good) and is_idle and not _differ(app, good, repository.head)

    def _set_up(self, stack, clusters, forks, http):
        self.installation = Installation(self.folder, clusters, self.script.parts, stack, self._on_request)
        self.witness = Witness(self.installation)
        self.greens = Greens(self.installation, self.witness)
        webhook = stack.enter_context(Webhook(self.witness.aloud(self.greens.of_notification)))
        environment = {"XDG_CACHE_HOME": str(self.cache), "RECONCILER_NOTIFY": webhook.url}
        stack.callback(shutil.rmtree, self.cache, ignore_errors=True)
        if "forge" in self.script.parts:
            self.forge = Forge(stack.enter_context(Server()), self.witness.aloud(self.greens.of_commit_status))
            environment |= self.forge.environment
        self.writers = Writers(self, forks, http, self.installation.environment | environment)
        stack.callback(self.writers.close)

    def _on_request(self, context, request):
        self.witness.aloud(self.witness.see_request)(context, request)
        fault = self.witness.aloud(self.fault)(request)
        # No write may pass unseen, as one could before the recorder is back from an outage.
        return fault if request.method == "GET" or self.installation.clusters[context].recorder.is_on else DROP

    def _deploy_first(self):
        for repository in self.installation.repositories:
            self._push(repository, repository.first())
        # The server takes a moment to learn of new rights.
        assert any(self.writers.sync() == [0] for _ in range(3)), "the first deploy failed"
        for app in self.installation.apps:
            cluster = self.installation.cluster_of(app)
            for name, labels in zip(readings.BYSTANDERS, ({}, {"reconciler/app": app.name}), strict=True):
                body = inside(app.name, config(name, password=CANARY))
                body["metadata"]["labels"] = labels
                cluster.apply(CONFIG_MAPS, body, manager="operator")
            if app.folder == "shop":
                key, scale = Key("apps", "Deployment", app.name, "web"), {"spec": {"replicas": AUTOSCALED}}
                patiently(cluster.client.patch, DEPLOYMENTS, key, scale, subresource="scale", manager="autoscaler")
        eventually(lambda: all(readings.serving(self.witness.present(a)) == a.replicas for a in self.installation.apps))
        self.witness.begin()
        self.writers.begin(self.script)
        self.tally.update(("part", part) for part in (self.script.writer, *self.script.parts))

    def _round(self, action, fault, *, has_outage):
        self.tell(f"ROUND: {action}")
        self.may_lose_state |= fault in ("deleted state", RESTORE)
        self.writers.revive()
        steps, self.struck = ACTIONS[action][0](self), False
        next(steps)
        if has_outage:
            self.meet("ready", lambda: None)
        self.tell(f"FAULT: {fault}")
        with FAULTS[fault](self) if fault else nullcontext():
            next(steps, None)
        self.tell(f"the fault is over, and {'struck' if self.struck else 'missed'}")
        self.tally.update([("action", action), *([("fault", fault)] if self.struck else [])])
        if self.chance.random() < 0.3:
            self.writers.look()
        self.greens.of_status_commits()

    def _calm(self):
        self.tell("CALM")
        self.writers.revive()
        actions = {action for action, _ in self.script.rounds}
        for app in self.installation.apps:
            if "suspend and resume" in actions and self.installation.record(app).suspended:
                self.writers.set_suspended(app, False)
        for repository in self.installation.repositories:
            # A daemon leaves a rollback alone until a commit changes the app.
            due = [one for one in repository.head.releases.values() if one.flaw or one.fails or "rollback" in actions]
            if due:
                self._push(repository, repository.commit(*(one.mended(len(repository.commits)) for one in due)))
                self.writers.hook()
        if wrong := self._converge():
            self.witness.note(5, f"it did not converge: {wrong}")

    def _converge(self):
        """Return what is still wrong once the writers have had their time."""
        if self.script.writer != "sync":
            if self.writers.wait_for(lambda: not self._unsettled() and self.writers.say_deployed(), _CALM_SECONDS):
                return []
            return self._unsettled() or ["the metrics never said so"]
        # A deleted webhook lingers for a moment, and a delete may wait for the last old pod.
        for seconds in (1, 2, 4, 8):
            has_said = self.writers.say_deployed()
            if self.writers.wait_for(lambda has_said=has_said: has_said and not self._unsettled(), seconds):
                return []
        return self._unsettled() or ["sync never said so"]

    def _unsettled(self):
        wrong = []
        for app in self.installation.apps:
            release = self.installation.repository_of(app).head.releases[app.folder]
            wrong += [f"{app.name}: {what}" for what in self.witness.differences(app, release)]
        return wrong or [f"{app.name}: its record" for app in self.installation.apps if not self._is_recorded(app)]

    def _verdict(self):
        self.writers.read_pages()
        self.writers.close()
        self.greens.of_status_commits()
        self.witness.read_the_state()
        if self.forge:
            self.witness.read("the forge", json.dumps([self.forge.comments, self.forge.statuses]))
        for app in self.installation.apps:
            self.installation.cluster_of(app).recorder.catch_up(app.name)
        self.tally.update({("green", source): count for source, count in self.greens.tally.items()})
        violations = sorted({*self.witness.violations(), *self.greens.violations()})
        if violations:
            self.story += self.witness.histories()
        return violations


def _differ(app, one, other):
    return one.releases[app.folder] != other.releases[app.folder]
