"""Waiting for the Argo Rollouts that run a written Deployment's template, whether or not git has them."""

from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from reconciler.deploy.examine import Subject
from reconciler.deploy.session import Session
from reconciler.kube import rollouts, workloads
from reconciler.kube.kinds import DEPLOYMENT, ROLLOUT
from reconciler.model.objects import Key, Live
from reconciler.observe.live import if_allowed
from reconciler.planning.rulebook import Rulebook


def with_borrowers(session: Session, rulebook: Rulebook, subjects: Sequence[Subject]) -> list[Subject]:
    """Return the subjects, and the Rollouts that have to take up a new template of one."""
    found = {subject.live.key: subject for subject in subjects}
    for live, source in _borrowers(session, (key for key, subject in found.items() if _has_new_template(subject))):
        lender, resource = found[source], session.reader.catalog().preferred[ROLLOUT]
        # Its failure is reported at the manifest that caused it.
        desired = replace(lender.desired, key=live.key, resource=resource)
        subject = found.get(live.key) or Subject(desired, rulebook.rules_of(ROLLOUT), live)
        found[live.key] = subject._replace(lender=lender.live)
    return list(found.values())


def pods_wanted(session: Session, keys: Sequence[Key]) -> int:
    """Return how many pods of these workloads' templates are run by Rollouts that are not among them."""
    return sum(rollouts.count_of(live.body) for live, _ in _borrowers(session, keys) if live.key not in keys)


def _has_new_template(subject: Subject) -> bool:
    if subject.before is None:
        return True
    before, after = (workloads.template_of(subject.rules, live.body) for live in (subject.before, subject.live))
    return before != after


def _borrowers(session: Session, keys: Iterable[Key]) -> list[tuple[Live, Key]]:
    """Return each Rollout that names one of these, with that one. The plan has listed them already."""
    sources = {key for key in keys if key.group_kind == DEPLOYMENT}
    resource = session.reader.catalog().preferred.get(ROLLOUT) if sources else None
    if resource is None:
        return []
    listed = if_allowed(session.reader, resource, {key.namespace for key in sources}) or {}
    named = [key for key, live in listed.items() if rollouts.source_of(key, live.body) in sources]
    current = filter(None, (session.client.read(resource, key) for key in named))
    pairs = ((live, rollouts.source_of(live.key, live.body)) for live in current if not live.deleting)
    return [(live, source) for live, source in pairs if source and source in sources]
