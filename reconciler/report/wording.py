"""The wording and order that every report shares."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple, get_args

from msgspec.structs import replace

from reconciler.model import revisions
from reconciler.model.hook import as_hook
from reconciler.model.objects import Key, Manifest
from reconciler.model.outcome import Action, CallOut, Category, Change, Class, Outcome, Problem, Result, Topic
from reconciler.model.text import plural, some, visible

CLASSES: tuple[Class, ...] = ("destructive", "scale-only", "in-place")
CATEGORIES: tuple[Category, ...] = get_args(Category)
NOUNS: dict[Category, str] = {
    "destructive": "destructive change",
    "rolling": "rolling update",
    "run": "one-off run",
    "scale-only": "scale-only change",
    "in-place": "in-place change",
}
TOPICS: dict[Topic, str] = {"rights": "Rights granted", "exposure": "Exposed outside the cluster"}
TOPIC_NOUNS: dict[Topic, str] = {"rights": "new grant", "exposure": "new exposure"}
DATA_LOSS = "DATA LOSS"
SENSITIVE = "SENSITIVE"
_WORST_FIRST: tuple[Result, ...] = ("failed", "rolled-back", "held", "planned", "synced")


class Headline(NamedTuple):
    """A report's first line. It holds no text of the user's."""

    lead: str
    """A word or two, such as "Held"."""
    detail: str

    def __str__(self) -> str:
        return f"{self.lead}: {self.detail}"


def short_revision(revision: str) -> str:
    return visible(revisions.shortened(revision))


def cluster(name: str, server: str) -> str:
    return visible(f"{name} ({server})" if server else name)


def result_word(result: str) -> str:
    """Return what text calls a stored result."""
    return "reverted" if result == "rolled-back" else result


def place(item: Change | Problem | Manifest) -> str:
    return f"{item.file}:{item.line}" if item.line else item.file


def remarks(change: Change) -> list[str]:
    flags = {
        "approved": change.approved,
        "drift": change.drift,
        "unverified": change.unverified,
    }
    return [word for word, applies in flags.items() if applies]


def by_danger(changes: Iterable[Change]) -> list[Change]:
    """Return the changes with the most dangerous first, and otherwise in the order given."""
    return sorted(
        changes, key=lambda c: (not c.data_loss, CATEGORIES.index(c.category), c.action not in ("delete", "recreate"))
    )


def hook_runs(changes: Iterable[Change]) -> list[Change]:
    """Return one change for each run of a hook, in their order. One that runs twice has its details only once."""
    found = {}
    for change in changes:
        whole = as_hook(run.event for run in change.runs)
        for index, run in enumerate(change.runs):
            shown = replace(change, reasons=(), diff=(), contents=None) if index else change
            found[run.order] = replace(shown, runs=(run,), effect=change.effect.replace(whole, as_hook([run.event])))
    return [found[order] for order in sorted(found)]


def call_outs(changes: Iterable[Change]) -> list[tuple[Key, CallOut]]:
    """Return the changes' call-outs, each with its object, the sensitive ones first."""
    found = [(change.key, one) for change in changes for one in change.call_outs]
    return sorted(found, key=lambda pair: not pair[1].dangers)


def phrases(call_out: CallOut) -> list[str]:
    """Return a call-out's text split at its commas, so that a long list can be cut between items and counted."""
    return call_out.text.split(", ")


def sensitivity(call_out: CallOut) -> str:
    """Return what stands before a sensitive call-out, as in "SENSITIVE (full control):"."""
    return f"{SENSITIVE} ({'; '.join(call_out.dangers)}):"


def kinds_by_action(changes: Iterable[Change]) -> dict[Action, str]:
    """Count each action's changes by kind, as in "3 creates: Service (2), ConfigMap (1)"."""
    kinds: dict[Action, Counter[str]] = defaultdict(Counter)
    for change in changes:
        kinds[change.action][change.key.kind] += 1
    return {
        action: f"{plural(found.total(), action)}: {some((f'{kind} ({n:,})' for kind, n in found.most_common()), 8)}"
        for action, found in kinds.items()
    }


def tally(changes: Sequence[Change]) -> str:
    """Count the changes, as in "3 changes (1 destructive, 2 in-place), 3 pods replaced or stopped, no data loss"."""
    parts = [_brief_tally(changes)]
    if drift := [change for change in changes if change.drift]:
        parts.append(f"{len(drift):,} due to drift")
    if pods := sum(change.pods_replaced for change in changes):
        may_stop = any(change.pods_replaced and change.category != "rolling" for change in changes)
        parts.append(f"{plural(pods, 'pod')} {'replaced or stopped' if may_stop else 'replaced in turn'}")
    destructive = any(change.category == "destructive" for change in changes)
    if destructive and not any(change.data_loss for change in changes):
        parts.append("no data loss")
    return ", ".join(parts) + _call_out_tally(changes)


def _call_out_tally(changes: Sequence[Change]) -> str:
    """Count the call-outs, as in "; 3 new grants (1 SENSITIVE), 1 new exposure", or return nothing."""
    parts = []
    for topic, noun in TOPIC_NOUNS.items():
        if found := [one for change in changes for one in change.call_outs if one.topic == topic]:
            sensitive = sum(1 for one in found if one.dangers)
            parts.append(plural(len(found), noun) + (f" ({sensitive:,} {SENSITIVE})" if sensitive else ""))
    return f"; {', '.join(parts)}" if parts else ""


def _brief_tally(changes: Sequence[Change]) -> str:
    """Count the changes by category, and those that lose data."""
    if not changes:
        return "no changes"
    found = Counter(change.category for change in changes)
    if len(found) == 1:
        count = plural(len(changes), NOUNS[changes[0].category])
    else:
        shares = ", ".join(_share(found[name], name) for name in CATEGORIES if found[name])
        count = f"{plural(len(changes), 'change')} ({shares})"
    losses = [change for change in changes if change.data_loss]
    if len(losses) == len(changes):
        return f"{count} with {DATA_LOSS}"
    return f"{count}, {len(losses):,} with {DATA_LOSS}" if losses else count


def _share(number: int, category: Category) -> str:
    return f"{number:,} {category}" if category in CLASSES else plural(number, NOUNS[category])


def headline(outcome: Outcome) -> Headline:
    """Return the first line of an app's report."""
    match outcome.result:
        case "planned":
            return Headline("Plan", tally(outcome.changes))
        case "synced":
            return _synced_headline(outcome)
        case "held":
            return Headline("Held", _what_is_held(outcome) + _call_out_tally(outcome.changes))
        case "failed":
            return Headline("Failed", _what_failed(outcome) + _call_out_tally(outcome.changes))
        case "rolled-back":
            return Headline("Reverted", f"the deploy failed; it had {_brief_tally(outcome.changes)}")


def _synced_headline(outcome: Outcome) -> Headline:
    if outcome.changes:
        return Headline("Rolled back" if outcome.rollback else "Synced", f"applied {tally(outcome.changes)}")
    if outcome.unfinished:
        return Headline("Unfinished", "nothing can be applied yet, as the warnings explain")
    return Headline("Rolled back" if outcome.rollback else "In sync", "no changes")


def _what_is_held(outcome: Outcome) -> str:
    needed = f"approval needed for {_brief_tally([change for change in outcome.changes if change.held])}"
    others = [change for change in outcome.changes if not change.held]
    if not others:
        return f"{needed}; nothing applied"
    if outcome.applied:
        return f"{needed}; applied the other {_brief_tally(others)}"
    if outcome.stopped:
        return f"{needed}; nothing applied; also planned: {_brief_tally(others)}"
    return f"{needed}; also planned: {_brief_tally(others)}"


def _what_failed(outcome: Outcome) -> str:
    errors, changes = plural(len(outcome.errors), "error"), _brief_tally(outcome.changes)
    if outcome.reverted:
        return f"{errors} while deploying {changes}; only part of it was reverted"
    if outcome.applied:
        return f"{errors} while deploying {changes}; what was applied is still in place"
    if outcome.changes:
        return f"{errors}; nothing applied of {changes}"
    return f"{errors}; nothing applied"


def overall_headline(outcomes: Sequence[Outcome]) -> Headline:
    """Return the first line of a report on any number of apps, led by the worst."""
    if len(outcomes) == 1:
        return headline(outcomes[0])
    apps = ", ".join(apps_by_result(outcomes))
    changes = [change for outcome in outcomes for change in outcome.changes]
    return Headline(apps or "No app is affected", tally(changes))


def apps_by_result(outcomes: Sequence[Outcome]) -> list[str]:
    """Count the apps that have each result, the worst first."""
    results = Counter(outcome.result for outcome in outcomes)
    return [f"{plural(results[result], 'app')} {result_word(result)}" for result in _WORST_FIRST if results[result]]


def hold_consequence(outcome: Outcome) -> str:
    if all(change.action == "delete" for change in outcome.changes if change.held):
        return "Until approved, these objects are left alone. They do not hold up other changes."
    return "Until approved, nothing in this revision is applied."


def kept_by_heading(outcome: Outcome) -> dict[str, list[Problem]]:
    counts = [note for note in outcome.kept if note.message.startswith("replicas ")]
    others = [note for note in outcome.kept if not note.message.startswith("replicas ")]
    return {"Left to the autoscaler": counts, "Kept from the cluster": others}
