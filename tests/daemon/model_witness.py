"""The model's invariants. They go by what the cluster and git hold, and never by what the product concludes."""

from reconciler.daemon.app import decide
from reconciler.model import app_state
from reconciler.model.app_state import AppState
from reconciler.notify import alarms
from reconciler.report.findings import findings
from tests.daemon.model_app import TICK, TIMEOUT


class Broken(AssertionError):
    pass


class Witness:
    """Invariants have the numbers of docs/faults.md. 5 also covers the record's truth and the order of deploys."""

    def __init__(self, invariants=(2, 5, 6, 8)):
        self._invariants = invariants
        self.rolled_back_from, self.broken_since = {}, {}

    def require(self, invariant, condition, otherwise):
        if not condition and invariant in self._invariants:
            raise Broken(f"invariant {invariant}: {otherwise}")

    def deletes_claim(self, app, revision, approval):
        """Returns the approvals that the delete uses up."""
        git, cluster = app.git, app.cluster
        line = [git.commits[name] for name in git.commits[revision].line]
        reverted = {commit.reverts for commit in line}
        standing = [commit for commit in line if commit.approval and commit.header.id not in reverted]
        valid = [one for one in standing if one.header.written > cluster.claim and one.approval not in cluster.used]
        self.require(2, valid, "data was lost with no approval, or one that is old, spent or reverted")
        return {git.commits[approval.trailer.commit].approval}

    def daemon_syncs(self, app, commit, *, writes):
        """A rollback stands until the daemon has synced other objects than those that it left."""
        if writes and (needed := app.needs):
            is_there = needed.holds(commit) and needed.cluster.written.healthy
            is_finishing = commit == app.record.applied and decide.is_cut_off(app.record)
            self.require(5, is_there or is_finishing, "a dependent went past a failed app")
        self.require(5, app.objects(commit) != self.rolled_back_from.pop(app.name, None), "a rollback was undone")

    def went_back(self, app, how, before):
        self.require(8, app.cluster.serving >= before.serving, f"a {how} left less serving")

    def reported(self, app, outcome, *, waited):
        """A command's result, a status commit or a commit status."""
        if outcome.deployed:
            self.require(6, app.holds(outcome.revision), "green is false: a report says synced of what is not there")
            self.require(6, app.cluster.running.healthy or not waited, "green is false: synced of what is broken")
            self._claim_is_as_said(app, outcome)

    def _claim_is_as_said(self, app, outcome):
        if app.objects(outcome.revision).claim:
            self.require(6, app.cluster.claim, "green is false: a claim is missing")
        elif outcome.result == "synced" and not outcome.unfinished:
            self.require(6, not app.cluster.owns_claim, "green is false: a claim was not deleted")

    def shown(self, app, standing, head):
        """`status`, the page and the metrics of a daemon that has this head."""
        record, status, cluster = app.record, standing.status, app.cluster
        green = [head] if app_state.is_deployed(record, status, head) else []
        if app_state.state_of(record) is AppState.DEPLOYED:
            green.append(record.applied)
        if status and standing.state is AppState.DEPLOYED:
            green.append(status.outcome.revision)
        for commit in green:
            self.require(6, app.holds(commit) and cluster.written.healthy, "green is false: deployed")
        if standing.is_well:
            self.require(6, cluster.serving, "green is false: the health metric")
        found = findings(standing)
        if record.applied and cluster.running and not any(one.tone == "bad" for one in found):
            self.require(6, cluster.serving, "green is false: an app that is down has no bad finding")
        if record.applied and not found:
            self.require(6, app.holds(record.applied) and cluster.written.healthy, "green is false: no finding")

    def notified(self, app, standing, notice, over):
        cluster = app.cluster
        if notice.kind == "success":
            self.require(6, cluster.running.healthy, "green is false: a recovery of what is broken")
        if "No longer" in notice.body and alarms.DEPLOY in over:
            is_mended = app.holds(app.record.applied) and cluster.written.healthy
            self.require(6, is_mended, "green is false: a recovery from a deploy that is still failed")
        if "No longer" in notice.body and alarms.COMMIT in over:
            judged = standing.status.outcome.revision
            self.require(6, app.holds(judged), "green is false: a recovery from a commit that is not deployed")
        if "It runs" in notice.body and not standing.record.pending and not cluster.unwritten and cluster.written:
            self.require(6, app.holds(standing.running.id), "a notification names a commit that does not run")

    def check(self, world):
        for app in world.apps.values():
            record = app.record
            if record.applied and not app.cluster.unwritten:
                self.require(5, app.holds(record.applied), "the applied revision is not what runs")
            if record.last_good:
                self.require(5, app.objects(record.last_good).healthy, "the last good revision was never healthy")
            if app.deploy and app.deploy.waits_for_web and not app.cluster.running.healthy:
                self._broken_rollout_ends(world, app)
            else:
                self.broken_since.pop(app.name, None)

    def _broken_rollout_ends(self, world, app):
        judged = next((one.finished for one in app.record.history if one.result in ("failed", "rolled-back")), "")
        since, before = self.broken_since.get(app.name, (None, None))
        if before != judged:
            self.broken_since[app.name] = since, _ = world.now, judged
        self.require(5, world.now - since <= 2 * TIMEOUT + 2 * TICK, "a broken rollout is never judged")

    def at_rest(self, world):
        head = world.head
        for name, app in world.apps.items():
            worker, record = world.workers[name], app.record
            status = worker.status_for(worker.daemon)
            self.require(5, not app.deploy and status.outcome.revision == head, "it does not come to rest")
            stopped = world.git.commits[head].flaw == "unreadable" or app.plan(head)[0].outcome.stopped
            waits = record.suspended or (app.needs and not world.workers[app.needs.name].is_deployed(worker.daemon))
            if app.objects(head).healthy and not (stopped or waits or app.is_blocked(head)):
                self.require(5, worker.is_deployed(worker.daemon), "it does not return to the branch's head")
            if decide.is_cut_off(record):
                self.require(5, not world.git.has(record.applied), "a deploy that was cut off is never judged")
            for deploy in record.history:
                self.require(6, not deploy.good or app.objects(deploy.revision).healthy, "green is false: history")
            if record.applied and app.cluster.running and not app.cluster.serving:
                self.require(6, worker.told, "green is false: nobody was told of an outage")
