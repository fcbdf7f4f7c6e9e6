"""Asks whether a plan's new pods can start. That takes one round of requests, and a second if a pod is refused."""

from collections.abc import Sequence
from functools import partial

from msgspec.structs import replace

from reconciler.model.objects import Key
from reconciler.observe.observer import Observer
from reconciler.observe.target import Target
from reconciler.planning.desired.found import Found
from reconciler.planning.impact.changes import Changes
from reconciler.planning.impact.startup import questions
from reconciler.planning.impact.startup.facts import Additions, Denial, Facts, Trial


def known(target: Target, found: Found, changes: Changes) -> Facts | None:
    """Return the facts that cost no request, or None if there is nothing to ask. No revert or repair waits for it."""
    facts = None if target.operation.skips_held else questions.known(changes, found, target.operation)
    if facts and questions.concern_other_apps(changes, facts):
        return replace(facts, listings=target.others.listings())
    return facts


def asked(observer: Observer, target: Target, changes: Changes, facts: Facts) -> Facts:
    """Return the facts with the cluster's answers."""
    groups = questions.trials(changes, facts)
    read, answers = observer.at_once(
        partial(observer.named, questions.names(changes, facts)),
        partial(observer.try_pods, [first for first, *_ in groups]),
    )
    denials: dict[Key, Denial] = {}
    additions: dict[Key, Additions] = {}
    untried: list[Trial] = []
    for (first, *rest), answer in zip(groups, answers, strict=True):
        if not isinstance(answer, Denial):
            added = additions[first.intent.key] = answer or Additions()
            # The pods of a group may differ in their affinity.
            additions.update((trial.intent.key, replace(added, affinity=None)) for trial in rest)
        elif answer.about_pod:
            denials[first.intent.key] = answer
            untried += rest
        else:
            # What is not about one pod, such as our rights, is as true of the others.
            denials.update((trial.intent.key, answer) for trial in (first, *rest))
    facts = replace(facts, read=read, denials=denials, additions=additions)
    is_refused = any(denial.about_pod for denial in denials.values())
    return _after_refusals(observer, target, changes, facts, untried) if is_refused else facts


def _after_refusals(
    observer: Observer, target: Target, changes: Changes, facts: Facts, untried: Sequence[Trial]
) -> Facts:
    """Ask whether like pods are refused too, whether a denial is only of us, and whether another app lifts it."""
    denied = [changes.writes[key] for key, denial in facts.denials.items() if denial.refusal.denied]
    old_pods = [questions.trial_of_old_pod(write) for write in denied if write.old.template.get("spec")]
    policies = {denial.policy for denial in facts.denials.values() if denial.policy}
    (others, old), (read, unapplied) = observer.at_once(
        lambda: observer.at_once(partial(_denials, observer, untried), partial(_denials, observer, old_pods)),
        lambda: observer.at_once(partial(observer.named, policies), partial(_unapplied, target)),
    )
    denials = {**facts.denials, **others}
    return replace(facts, read={**facts.read, **read}, denials=denials, old_denials=old, unapplied=unapplied)


def _unapplied(target: Target) -> list[Key]:
    listings = target.others.listings()
    return questions.unapplied(listings, target.others.inventories()) if listings.by_key else []


def _denials(observer: Observer, trials: Sequence[Trial]) -> dict[Key, Denial]:
    answers = zip(trials, observer.try_pods(trials), strict=True)
    return {trial.intent.key: denial for trial, denial in answers if isinstance(denial, Denial)}
