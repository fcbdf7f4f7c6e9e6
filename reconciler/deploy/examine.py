"""One object's health during a deploy, where the time since its write and its surroundings count too."""

import time
from collections.abc import Mapping
from functools import cache, partial
from typing import NamedTuple

from msgspec.structs import replace

from reconciler.cluster.client import Query
from reconciler.cluster.reader import Reader
from reconciler.cluster.resources import STORAGE_CLASSES
from reconciler.cluster.transport import ApiError
from reconciler.deploy.answer import Answer
from reconciler.deploy.session import Session
from reconciler.kube import redaction, rollouts
from reconciler.kube.health import generation_of, health
from reconciler.kube.health.built_in import run_health
from reconciler.kube.health.promise import Promise, promise_of
from reconciler.kube.health.trouble import pod_refusal
from reconciler.kube.health.value import HEALTHY, SILENT, UNOBSERVED, Health
from reconciler.kube.kinds import CLAIM, is_custom
from reconciler.model.objects import Key, Live, Resource
from reconciler.model.outcome import Problem
from reconciler.model.paths import get
from reconciler.model.plan import Desired
from reconciler.model.policy import KindRules
from reconciler.observe import admission
from reconciler.source.config.policies import with_health_rule

_SAMPLE = 50
"""How many objects of a kind to look at, to learn whether they get a status."""

_REACTION = 10
"""Seconds for a Rollout to react, if its status does not say which template it has seen."""
_NOT_TAKEN_UP = Health("healthy", "health unknown: its status does not say that it has the new template", unknown=True)


class Subject(NamedTuple):
    desired: Desired
    rules: KindRules
    live: Live
    before: Live | None = None
    """The object as this deploy found it, if the deploy wrote to it."""
    must_finish: bool = False
    """It is a hook's Job or Pod."""
    lender: Live | None = None
    """For a Rollout, the workload whose new template it must take up."""

    def scrubbed(self, message: str) -> str:
        """Return a message of the server's about it, without the values that git does not hold in the clear."""
        manifest = self.desired.manifest
        return redaction.scrub_for(message, self.rules, self.live, manifest, decrypted=manifest.decrypted)


def standing_health(live: Live, rules: KindRules, has_status: bool) -> Health:
    """Return the health of an object that no deploy is waiting for."""
    # Of a copy, so that the decoded object is not kept in memory.
    found = health(with_health_rule(rules), replace(live), binds_late=True, generation=None if has_status else 0)
    return HEALTHY if found == SILENT and not has_status and not rules.health else found


def read_promise(reader: Reader, resource: Resource, *, written: Mapping[Key, Live]) -> Promise:
    """Return what the CRD of a custom kind promises. One that was just written outranks what the reader remembers."""
    definition = admission.definitions(reader, [resource], written)[resource]
    return promise_of(resource, definition.peek() if definition else None)


class Examiner:
    def __init__(self, session: Session) -> None:
        self._session, self._began = session, time.monotonic()
        self._late_classes: dict[str, bool] = {}
        self._answers: dict[Key, Answer] = {}
        self._first_status: dict[Key, object] = {}
        self._stirred: set[Key] = set()
        self._promise = cache(partial(read_promise, session.reader, written=session.written))
        self._sample = cache(self._read_sample)

    def health(self, subject: Subject, gone: bool = False) -> Health:
        """Return its health now. One that stays unknown ends as healthy, with a warning in the session."""
        rules, live = subject.rules, subject.live
        if subject.must_finish:
            found = run_health(live)
        elif is_custom(live.key.group):
            elapsed = time.monotonic() - self._began
            found = self._behind_lender(subject, elapsed) or self._answer(subject).health(live, elapsed)
        else:
            found = health(rules, live, binds_late=live.key.group_kind == CLAIM and self._binds_late(live))
        if pod_refusal(live.body):
            found = found._replace(message=subject.scrubbed(found.message))
        if gone and found.state == "progressing":
            expires = get(live.body, "spec.ttlSecondsAfterFinished") is not None and not live.deleting
            return HEALTHY if expires else Health("failed", "it was deleted before it became healthy")
        if found.state == "healthy" and found.unknown:
            if (warning := Problem(found.message, live.key)) not in self._session.warnings:
                self._session.warnings.append(warning)
            return HEALTHY
        return found

    def _behind_lender(self, subject: Subject, elapsed: float) -> Health | None:
        """Return a Rollout's health, if its status is not known to be about the template that it was given."""
        if subject.lender is None:
            return None
        key, body = subject.live.key, subject.live.body
        if (seen := rollouts.source_generation(body)) is not None:
            return UNOBSERVED if seen < generation_of(subject.lender) else None
        if key in self._session.written:
            return None
        if self._first_status.setdefault(key, body.get("status")) != body.get("status"):
            self._stirred.add(key)
        if key in self._stirred:
            return None
        patience = min(_REACTION, self._session.timeout / 2)
        return _NOT_TAKEN_UP if not body.get("status") or elapsed > patience else UNOBSERVED

    def _answer(self, subject: Subject) -> Answer:
        key, resource = subject.live.key, subject.desired.resource
        if key not in self._answers:
            self._answers[key] = Answer(
                with_health_rule(subject.rules),
                subject.live,
                subject.before,
                has_status=resource.has_status,
                timeout=self._session.timeout,
                promise=partial(self._promise_for, subject),
                others=partial(self._sample, resource, key.namespace),
            )
        return self._answers[key]

    def _promise_for(self, subject: Subject) -> Promise:
        """Return whether a status will come. A user's rule says so, and a shipped one if the CRD has a place for it."""
        if subject.rules.health:
            return "firm"
        promised = self._promise(subject.desired.resource)
        return "firm" if promised != "none" and with_health_rule(subject.rules).health else promised

    def _read_sample(self, resource: Resource, namespace: str) -> list[Live]:
        """Return some objects of a kind, less those of this deploy. There are none if we may not list them."""
        try:
            page, _ = next(self._session.client.pages(Query(resource, namespace), _SAMPLE))
        except ApiError:
            return []
        return [live for live in page if live.key not in self._session.written]

    def _binds_late(self, claim: Live) -> bool:
        """Return whether its class waits for a consumer. If we may not read that, its pods' health speaks for it."""
        name = get(claim.body, "spec.storageClassName")
        if not name:
            return False
        if name not in self._late_classes:
            try:
                found = self._session.client.get(STORAGE_CLASSES, "", name)
                late = found is not None and found.body.get("volumeBindingMode") == "WaitForFirstConsumer"
            except ApiError:
                late = True
            self._late_classes[name] = late
        return self._late_classes[name]
