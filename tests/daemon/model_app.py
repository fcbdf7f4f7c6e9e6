"""One app on a cluster with no I/O. It calls the real transitions, approvals and modes as `deploy.sync` does."""

from types import SimpleNamespace
from typing import NamedTuple

from reconciler.api import targets
from reconciler.model import transitions
from reconciler.model.app import App
from reconciler.model.approval import Approval, Hold
from reconciler.model.operation import REPAIR, ROLLBACK
from reconciler.model.outcome import Change, Outcome, Problem
from reconciler.model.plan import Plan
from reconciler.model.policy import KindRules
from reconciler.model.record import Authored, Record
from reconciler.model.transitions import Block, Proposal
from reconciler.planning import modes
from reconciler.planning.gate import approvals
from tests.daemon.model_git import CLAIM, CONFIG, ORIGIN, WEB, Approver, Checkout, Objects

TIMEOUT, TICK = 100, 20
_RULES, _LIVE = KindRules("Any"), SimpleNamespace(body={})


class Cluster(NamedTuple):
    """All of an app that etcd holds, beside its record and status."""

    running: Objects | None = None
    """Its image and configuration, as they are now."""
    written: Objects | None = None
    """The same, as the inventory has them."""
    serving: bool = False
    claim: str | None = None
    """When the claim was created, which is also its UID."""
    owns_claim: bool = False
    unwritten: bool = False
    """The last deploy died before its first write."""
    used: frozenset[str] = frozenset()
    """The approvals that have deleted a claim, since the state was last lost."""


class Deploy(NamedTuple):
    """One that has written, and waits for health."""

    operation: object
    proposal: Proposal
    plan: Plan
    trailers: list
    waits_for_web: bool
    began: int
    by_daemon: bool
    listed: bool


class AppWorld:
    def __init__(self, world, name, needs):
        self.world, self.git, self.name, self.app, self.needs = world, world.git, name, App(name), needs
        self.cluster, self.record, self.deploy = Cluster(), Record(name), None
        self.claim_in_use = False

    def objects(self, commit):
        return self.git.commits[commit].objects[self.name]

    def holds(self, commit):
        """Whether what it last wrote is what this commit has."""
        return self.cluster.written is not None and self.cluster.written[:2] == self.objects(commit)[:2]

    def is_blocked(self, commit):
        return bool(self.record.blocked) and targets.is_blocked(Checkout(self.git, commit), self.app, self.record)

    def plan(self, commit, *, going_back=False):
        """Returns the plan, and the trailers that it has read."""
        flaw, wanted, cluster = self.git.commits[commit].flaw, self.objects(commit), self.cluster
        if flaw == "invalid" and not self.needs:
            return Plan(Outcome(self.name, commit, "failed", errors=(Problem("invalid", WEB),))), []
        if flaw == "held" and not self.needs:
            return Plan(
                Outcome(self.name, commit, "held", (Change(WEB, "recreate", "destructive", "", held=True),))
            ), []
        changes, holds, granted, trailers = self._writes(wanted), {}, {}, []
        if cluster.owns_claim and not wanted.claim:
            holds[CLAIM] = Hold(CLAIM, "delete", cluster.claim, ("data-loss",), cluster.claim)
        if not (going_back or self.needs):
            approver = Approver(self.git, self.app, commit, self.record, holds.get(CLAIM))
            trailers, found = approver.trailers, holds and approver.approval_for(holds[CLAIM])
            if isinstance(found, Approval) and approvals.Granted(approvals={CLAIM: found}).covers(holds[CLAIM]):
                granted[CLAIM] = found
        if holds:
            changes.append(Change(CLAIM, "delete", "destructive", "", held=not granted, approved=bool(granted)))
        desired = dict.fromkeys((WEB, CONFIG, CLAIM) if wanted.claim else (WEB, CONFIG))
        by_hand = any(live == new != old for live, new, old in zip(self._live, wanted[:2], self._written, strict=True))
        outcome = Outcome(self.name, commit, "planned", tuple(changes), off_record=by_hand)
        return Plan(outcome, desired=desired, holds=holds, approvals=granted), trailers

    @property
    def _live(self):
        return (self.cluster.running or (None, None))[:2]

    @property
    def _written(self):
        return (self.cluster.written or (None, None))[:2]

    def _writes(self, wanted):
        live, written = self._live, self._written
        changes = [
            Change(key, "update", "in-place", "", pods_replaced=int(key is WEB), drift=written[at] == wanted[at])
            for at, key in enumerate((WEB, CONFIG))
            if live[at] != wanted[at]
        ]
        return (
            [*changes, Change(CLAIM, "create", "in-place", "")] if wanted.claim and not self.cluster.claim else changes
        )

    def _proposal(self, plan, *, by_daemon):
        """As `proposal_of` does."""
        record, (running, written, *_), commit = self.record, self.cluster, plan.outcome.revision
        made = {change.key for change in plan.outcome.changes if not change.held}
        is_ours, healthy = written is not None and written.image == running.image, running and running.healthy
        return Proposal(
            commit,
            ORIGIN,
            plan.desired,
            watched=[] if is_ours and WEB not in made else [WEB],
            commit=Authored(commit),
            classes={"in-place": len(made)} if made else {},
            healthy_now=record.unwatched if healthy and is_ours else (),
            spared=record.unwatched if made and not (by_daemon or healthy) else (),
        )

    def start(self, operation, commit, *, by_daemon=False, wait=True, block=None, dies=False):
        """Returns the outcome, or None while the deploy waits. With `dies`, it is killed before its first write."""
        record, (plan, trailers) = self.record, self.plan(commit, going_back=operation.goes_back)
        if plan.outcome.stopped:
            return plan.outcome
        proposal, wanted = self._proposal(plan, by_daemon=by_daemon), self.objects(commit)
        earlier = transitions.to_verify(record, operation, proposal)
        writes = any(change.action != "delete" for change in plan.outcome.changes)
        if by_daemon and operation.moves_source:
            self.world.witness.daemon_syncs(self, commit, writes=writes)
        deletes = plan.approvals and not self.claim_in_use
        unrecorded = not self.holds(commit) or (wanted.claim and not self.cluster.owns_claim)
        is_due = record.pending or record.ends_cut_off or operation.interrupts
        has_work = writes or deletes or unrecorded or is_due or (wait and (earlier or proposal.spared))
        if not has_work:
            self.cluster = self.cluster._replace(unwritten=False)
            self.record = self._approved(transitions.confirm(record, proposal, waits=wait), trailers, plan)
            return self._concluded(plan, applied=False, waited=wait)
        self.record = transitions.begin(record, operation, proposal, "test", self.world.stamp, block)
        if dies:
            self.cluster = self.cluster._replace(unwritten=True)
            return None
        self._write(wanted)
        listed = bool(plan.outcome.changes or earlier or is_due or proposal.watched)
        deploy = Deploy(
            operation, proposal, plan, trailers, WEB in {*earlier, *proposal.watched}, self.world.now, by_daemon, listed
        )
        if not wait:
            return self._finish(deploy, waited=False)
        self.deploy = deploy
        return None

    def _write(self, wanted, keys=(WEB, CONFIG, CLAIM)):
        old = self.cluster
        self.edit(wanted.image if WEB in keys else None, wanted.config if CONFIG in keys else None)
        before = old.written or wanted
        written = Objects(*(wanted[at] if key in keys else before[at] for at, key in enumerate((WEB, CONFIG))))
        self.cluster = self.cluster._replace(written=written, unwritten=old.unwritten and written[:2] != wanted[:2])
        if wanted.claim and CLAIM in keys:
            self.cluster = self.cluster._replace(claim=old.claim or self.git.moment(), owns_claim=True)

    def edit(self, image, config):
        """Change the live objects, and let their pods follow."""
        old = self.cluster
        running = Objects(image or old.running.image, old.running.config if config is None else config)
        serving = old.serving if running.image == "missing" else running.healthy
        self.cluster = old._replace(running=running, serving=serving)

    def _approved(self, record, trailers, plan):
        return approvals.after_deploy(record, trailers, plan, [CLAIM] if self.cluster.owns_claim else [])

    def _concluded(self, plan, *, applied, waited):
        waits = bool(plan.approvals and self.cluster.claim)
        changes = tuple(change for change in plan.outcome.changes if not (waits and change.approved))
        result = "held" if any(change.held for change in changes) else "synced"
        outcome = Outcome(self.name, plan.outcome.revision, result, changes, applied=applied, unfinished=waits)
        self.world.witness.reported(self, outcome, waited=waited)
        return outcome

    def _finish(self, deploy, *, waited):
        plan, record = deploy.plan, self.record
        if plan.approvals and not self.claim_in_use:
            used = self.world.witness.deletes_claim(self, plan.outcome.revision, plan.approvals[CLAIM])
            self.cluster = self.cluster._replace(claim=None, owns_claim=False, used=self.cluster.used | used)
            record = approvals.spend(record, deploy.trailers)
        outcome = self._concluded(plan, applied=bool(deploy.proposal.classes), waited=waited and deploy.waits_for_web)
        ending = (outcome.result, "") if deploy.listed else None
        record = transitions.finish(record, deploy.operation, deploy.proposal, ending, self.world.stamp, waited=waited)
        self.record = self._approved(record, deploy.trailers, plan) if deploy.operation.moves_source else record
        return outcome

    def wait(self):
        """Look at the pending deploy. Returns its outcome once it has one."""
        deploy, waited = self.deploy, self.world.now - self.deploy.began
        is_healthy = self.cluster.running.healthy or not deploy.waits_for_web
        if waited == 0 or (not is_healthy and waited < TIMEOUT):
            return None
        self.deploy = None
        return self._finish(deploy, waited=True) if is_healthy else self._fail(deploy.proposal.revision)

    def _fail(self, commit):
        good, errors, stamp = transitions.revert_target(self.record), (Problem("crashes", WEB),), self.world.stamp
        record = transitions.condemn(self.record, str(self.objects(commit)), [WEB])
        if good is None or not self.git.has(good):
            self.record = transitions.fail(record, "crashes", stamp)
            return Outcome(self.name, commit, "failed", errors=errors, applied=True)
        record, before = transitions.begin_revert(record, Proposal(good, ORIGIN, ())), self.cluster
        self._write(self.objects(good))
        self.world.witness.went_back(self, "revert", before)
        self.record = transitions.finish_revert(transitions.will_write(record, [WEB]), "crashes", stamp)
        return Outcome(self.name, commit, "rolled-back", errors=errors, applied=True)

    def interrupt(self, result):
        """Returns the deploy that it has ended, if there was one."""
        deploy, self.deploy = self.deploy, None
        if deploy:
            self.record = transitions.interrupt(self.record, result, "cut off", self.world.stamp)
        return deploy

    def roll_back(self, commit, clone_head, *, dies):
        left = tuple(one for one in dict.fromkeys([clone_head, self.record.applied]) if one != commit)
        digests = tuple(str(self.objects(one)) for one in left)
        self.start(ROLLBACK, commit, block=Block(digests[0], left, digests), dies=dies)

    def repair(self):
        """Returns its warnings."""
        record, before, wanted = self.record, self.cluster, self.objects(self.record.applied)
        changes = self._writes(wanted)
        if not (changes or record.pending):
            return ()
        outcome = Outcome(self.name, record.applied, "planned", tuple(changes))
        plan = modes.limited(Plan(outcome, tuple(map(_step, changes))), REPAIR, record)
        if plan.steps or record.pending:
            proposal, stamp = Proposal(record.applied, ORIGIN, (WEB, CONFIG)), self.world.stamp
            begun = transitions.begin(record, REPAIR, proposal, "test", stamp)
            if plan.steps:
                self._write(wanted, [step.key for step in plan.steps])
            self.record = transitions.finish(begun, REPAIR, proposal, ("synced", ""), stamp, waited=False)
            self.world.witness.went_back(self, "repair", before)
        return tuple(map(str, plan.outcome.warnings))


def _step(change):
    """As much of a `Step` as `planning.modes` reads."""
    intent = SimpleNamespace(same_manifest=change.drift, hand_over=None, rules=_RULES, live=_LIVE)
    prediction = SimpleNamespace(action=change.action, after={})
    return SimpleNamespace(
        key=change.key, change=change, intent=intent, prediction=prediction, cure=None, clears=(), follows=()
    )
