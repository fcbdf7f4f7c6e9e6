"""Which pods will be there to serve a selector once the commit is applied."""

from collections.abc import Mapping

import msgspec

from reconciler.kube import rollouts, selectors, workloads
from reconciler.kube.kinds import POD
from reconciler.kube.pods import is_ready
from reconciler.model.objects import Json, Key, Live
from reconciler.model.paths import get
from reconciler.model.policy import KindRules
from reconciler.planning.desired import autoscalers
from reconciler.planning.impact import borrowers, owners, placement
from reconciler.planning.impact.changes import Changes, Write
from reconciler.planning.impact.impact import Fate
from reconciler.planning.impact.succession import Start
from reconciler.planning.impact.surroundings import Surroundings


def overlaps(write: Write, old: Json) -> bool:
    """Return whether a workload has pods already, and a Service's old selector would miss its new ones."""
    exists = write.live is not None or write.intent.hand_over is not None
    # A Deployment that only lends its template to a Rollout has no pods to keep.
    has_pods = write.old.replicas != 0 or write.new.replicas != 0
    return exists and has_pods and not selectors.matches(old, write.new.labels)


def _matching(selector: object, pods: list[Live]) -> list[Live]:
    return [pod for pod in pods if selectors.matches(selector, pod.labels)]


class Serving(msgspec.Struct, frozen=True):
    """Knows what the commit does to each workload, and so which pods will serve."""

    changes: Changes
    starts: Mapping[Key, Start]
    fates: Mapping[Key, Fate]
    lent: Mapping[Key, Fate]
    """What becomes of the pods that Rollouts run for each workload."""
    surroundings: Surroundings

    def ready(self, namespace: str, selector: Json) -> list[Live] | None:
        """Return the ready pods that match now, or None if we may not list them."""
        labels = selectors.show(selector)
        if not self.surroundings.knows(POD, namespace, labels):
            return None
        pods = self.surroundings.of(POD, namespace, labels)
        return [pod for pod in pods if is_ready(pod) and selectors.matches(selector, pod.labels)]

    def why_idle(self, write: Write, old: Json, new: Json) -> str | None:
        """Return why no pod of a workload will match the new selector, although its template does."""
        if self._is_run_by_rollout(write):
            return None
        if self._scales_to_zero(write):
            return "has 0 replicas"
        if write.behaviour.per_node and (why := self._why_on_no_node(write)):
            return why
        if write.live and selectors.matches(new, write.old.labels):
            return None
        if workloads.is_paused(write.rules, write.new.body):
            return "is paused, so it starts no pod with these labels"
        if write.live and self._keeps_old_labels(write, old):
            return "replaces no pod, so none gets these labels"
        return None

    def staying(self, namespace: str, pods: list[Live], selector: Json) -> list[Live]:
        """Return these pods, less those that the commit stops with no replacement that matches the selector."""
        gone = {removal.live.uid for removal in self.changes.removals}
        for removal in self.changes.removals:
            if removal.key.namespace == namespace:
                gone.update(pod.uid for pod in self._run_by(removal.rules, removal.live, pods))
        for write in self.changes.verified:
            if write.key.namespace == namespace:
                gone.update(pod.uid for pod in self._emptied_by(write, pods))
                if not selectors.matches(selector, write.new.labels):
                    gone.update(pod.uid for pod in self.fates[write.key].stopped)
                    gone.update(pod.uid for pod in self.lent.get(write.key, Fate()).stopped)
        return [pod for pod in pods if pod.uid not in gone]

    def _run_by(self, rules: KindRules, live: Live, pods: list[Live]) -> list[Live]:
        """Return a workload's pods. Its selector may match another's too, so it decides only if owners are hidden."""
        if workloads.behaviour(rules).has_pods and owners.knows_pods(rules, live, self.surroundings):
            return owners.pods_of(rules, live, self.surroundings)
        return _matching(workloads.selector_of(rules, live.body), pods)

    def _emptied_by(self, write: Write, pods: list[Live]) -> list[Live]:
        """Return the pods of the workload that this write scales to zero, if it does."""
        if self._scales_to_zero(write) and not self._is_run_by_rollout(write):
            return _matching(write.old.selector, pods)
        limit = autoscalers.limit_of(write.key, write.new.body)
        target = self.surroundings.get(limit.target) if limit and limit.replicas == 0 else None
        return _matching(get(target.body, "spec.selector"), pods) if target else []

    def _is_run_by_rollout(self, write: Write) -> bool:
        forms = borrowers.of(write.key, self.changes, self.surroundings)
        return any(rollouts.count_of(one.body) and not workloads.is_paused(one.rules, one.body) for one in forms)

    def _scales_to_zero(self, write: Write) -> bool:
        scaler = write.intent.autoscaler
        if scaler and not scaler.leaving and scaler.ceiling == 0:
            return True
        return self.starts[write.key].count_for(write) == 0

    def _why_on_no_node(self, write: Write) -> str | None:
        if placement.changed(write):
            return "fits no node" if placement.of_new_pods(write, self.changes, self.surroundings).nowhere else None
        return "runs on no node" if get(write.old.body, "status.desiredNumberScheduled") == 0 else None

    def _keeps_old_labels(self, write: Write, old: Json) -> bool:
        """Return whether a StatefulSet or DaemonSet leaves all its pods as they are, and adds none."""
        fate = self.fates[write.key]
        if not write.behaviour.rolls_pods or not fate.pods or fate.impact.pods_replaced or write.growth > 0:
            return False
        # A hand-over puts the new labels on the running pods.
        return not overlaps(write, old) and not (write.recreated and write.touches(write.rules.selector))
