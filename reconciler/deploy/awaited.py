"""One object that a deploy waits for: whether it has passed, failed or run out of time, and why."""

import time
from collections.abc import Sequence
from datetime import UTC, datetime

from reconciler.deploy import diagnose
from reconciler.deploy.baseline import Baseline
from reconciler.deploy.examine import Examiner, Subject
from reconciler.deploy.session import Session
from reconciler.deploy.trial import HARM_SECONDS, Trial
from reconciler.deploy.wait import Progress
from reconciler.kube import redaction, refusals, workloads
from reconciler.kube.health import patience, serving
from reconciler.kube.health.trouble import container_statuses, is_broken, pod_refusal, worst
from reconciler.kube.health.value import UNOBSERVED
from reconciler.kube.pods import is_ready
from reconciler.model.objects import Live
from reconciler.model.paths import get
from reconciler.model.refusal import Refusal
from reconciler.planning.notes import problem


class Awaited:
    def __init__(self, session: Session, progress: Progress, examiner: Examiner, subject: Subject, soak: float) -> None:
        self._session, self._progress, self._examiner, self._soak = session, progress, examiner, soak
        self.subject, self.key, self.health = subject, subject.live.key, UNOBSERVED
        self.pods: serving.Pods | None = None
        self.refusal: Refusal | None = None
        """The server's refusal of its pods, once it has been explained."""
        self._gone, self._allowance = False, 0.0
        self._behaviour = behaviour = workloads.behaviour(subject.rules)
        self.has_pods = behaviour.has_pods and not behaviour.runs_later
        self.owns_pods = self.has_pods and not behaviour.is_pod
        self._trial = None
        if behaviour.serves or (behaviour.is_pod and not subject.must_finish):
            baseline, soaked = session.baselines.get(self.key, Baseline()), session.soaked.get(self.key) is subject
            self._trial = Trial(subject.rules, subject.live, baseline, soak, soaked=soaked)
        self._passed_with: float | None = None
        """The start of the soak that it passed."""
        self._has_relapsed = False
        # The server's default is no wish of the user's.
        written = subject.live.body if subject.lender else subject.desired.manifest.body()
        self.deadline = patience.deadline_of(written) if behaviour.serves else None

    def update(self, live: Live, gone: bool) -> None:
        """Take in one state. A Job that fails may be removed by its TTL before the next look."""
        if self.health.state == "failed":
            return
        self.subject, self._gone = self.subject._replace(live=live), gone
        if self._behaviour.runs_once or self.subject.must_finish:
            self.health = self._examiner.health(self.subject, gone)

    def look(self, pods: serving.Pods | None) -> None:
        live, self.pods = self.subject.live, pods
        if self.health.state != "failed":
            self.health = self._examiner.health(self.subject, self._gone)
        self._progress.measure(self.key, self.health.progress)
        if pods and self.health != UNOBSERVED:
            self._progress.measure(self.key, _stages(pods), "pods")
        if self._trial:
            self._trial.see(live, self.health, pods, time.monotonic(), datetime.now(UTC))
            self._allowance = patience.of_rollout(live.body, pods.all if pods else ())
        elif self._behaviour.runs_once:
            self._allowance = patience.of_job(live.body, pods.all if pods else None)
        elif self.subject.must_finish and get(live.body, "spec.restartPolicy") != "Always":
            self._allowance = patience.of_job(live.body, [live])

    def ask_for_time(self) -> None:
        """Keep the timeout from running while its own settings allow for what it is doing."""
        self._progress.allow(self.key, self._allowance)

    def soak_left(self, now: float) -> float | None:
        return self._trial.soak_left(now) if self._trial else None

    @property
    def soaks(self) -> bool:
        return self._soak > 0 and self._trial is not None and self._trial.starts_pods()

    def has_passed(self, now: float) -> bool:
        if self._trial is None or self._gone or get(self.subject.live.body, "status.phase") == "Succeeded":
            return self.health.state == "healthy"
        return self.soak_left(now) == 0

    @property
    def has_been_harmed(self) -> bool:
        return self._trial is not None and self._trial.harmed_since is not None

    def has_failed(self, now: float) -> bool:
        """Return whether to stop at once. Harm is a reason only if a revert can end it."""
        harmful = self._session.can_revert and self._trial is not None and self._trial.has_done_harm(now)
        return harmful or self.health.state == "failed"

    @property
    def has_broken_pods(self) -> bool:
        return self.pods is not None and any(map(is_broken, self.pods.current))

    def seconds_left(self, now: float) -> float:
        """Return how long it has until it fails, if nothing moves."""
        left = self._progress.seconds_left(self.key, self.deadline)
        if self._session.can_revert and self._trial and self._trial.harmed and self._trial.harmed_since is not None:
            return min(left, self._trial.harmed_since + HARM_SECONDS - now)
        return left

    def is_late(self, now: float) -> bool:
        if self.soak_left(now) is not None:
            return False
        return self._progress.is_late(self.key, self.deadline)

    def settle_for_less(self) -> bool:
        """Go on with the pods that it has room for, if it may."""
        if self._trial is None or self._trial.short or not self._trial.accept_shortfall():
            return False
        self.look(self.pods)
        return True

    def is_no_worse(self) -> bool:
        return self._trial is not None and self._trial.is_no_worse()

    def relapses(self) -> bool:
        """Return whether a new pod has gone down since it passed. The first time, it gets its timeout anew."""
        if self._trial is None or self._trial.up_since == self._passed_with:
            return False
        if not self._has_relapsed:
            self._progress.advanced(self.key)
        self._has_relapsed = True
        return True

    def note_passing(self) -> None:
        """Note that it has passed, and tell the session if it is not wholly healthy."""
        if not self._has_relapsed:
            self._progress.advanced(self.key)
        self._passed_with = self._trial.up_since if self._trial else None
        if self._trial is None or self.health.state == "healthy":
            return
        cause = self.explain(with_output=False).cause
        if self._trial.short:
            message = f"short of room, and left with the pods that serve: {cause}"
            self._session.shortfalls[self.key] = problem(self.subject.desired, message)
        else:
            self._session.warnings.append(problem(self.subject.desired, f"as before this deploy, {cause}"))

    def explain(self, *, with_output: bool) -> diagnose.Diagnosis:
        """Return its own message, and what its pods say."""
        found = diagnose.of_pods(self._session.client, self._suspects(), with_output=with_output)
        refused = None if found.cause else self._refusal_by_event()
        if text := refused or pod_refusal(self.subject.live.body):
            self.refusal = refusals.classify(text)
        parts = [
            self._headline(),
            found.cause,
            refused and f"it cannot create its pod: {self.subject.scrubbed(refused)}",
        ]
        secret = self.subject.desired.manifest.secret_names - set(self.key)
        return found._replace(cause=redaction.without_names("; ".join(filter(None, parts)), secret))

    def _suspects(self) -> Sequence[Live]:
        """Return the pods to ask about: those that the deploy started, unless all is well with them."""
        if self.pods is None:
            return ()
        new = self._trial.new_pods if self._trial else ()
        return next((pods for pods in (new, self.pods.current) if worst(pods)), self.pods.all)

    def _headline(self) -> str:
        rules, body = self.subject.rules, self.subject.live.body
        if self._trial and self._trial.harmed:
            harm = f"only {serving.ready(rules, body)} of {serving.wanted(rules, body)} pods serve"
            refused = pod_refusal(body)
            return f"{harm}: {self.subject.scrubbed(refused)}" if refused else harm
        if self._trial and self._trial.has_done_harm(time.monotonic()):
            return "too few pods serve, since they keep going down"
        if self.health.state == "healthy":
            return f"its new pods do not stay up for {self._soak:g} s"
        return self.health.message

    def _refusal_by_event(self) -> str | None:
        live = self.subject.live
        if not self.owns_pods or pod_refusal(live.body) or self.health.state == "healthy":
            return None
        return diagnose.refusal_of_pods(self._session.client, live)


def _stages(pods: serving.Pods) -> tuple[int, ...]:
    """Return how many new pods are placed, how many of their containers have begun, and how many pods are ready."""
    placed = [pod for pod in pods.current if get(pod.body, "spec.nodeName")]
    begun = [container for pod in placed for container in container_statuses(pod) if container.get("containerID")]
    return len(placed), len(begun), len(list(filter(is_ready, placed)))
