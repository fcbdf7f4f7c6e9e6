"""The objects and keys that a write's new pods need, and will not have."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from reconciler.kube.clear import in_the_clear
from reconciler.kube.kinds import CLAIM
from reconciler.kube.needs import Need, Purpose
from reconciler.model.names import WAVE
from reconciler.model.objects import Key, Manifest
from reconciler.model.outcome import HIDDEN
from reconciler.model.publishing import is_words
from reconciler.model.text import some
from reconciler.planning.impact.changes import Changes, Write
from reconciler.planning.impact.startup import starts
from reconciler.planning.impact.startup.facts import Facts
from reconciler.planning.impact.startup.supply import Lack, Supply
from reconciler.planning.impact.surroundings import Surroundings

CANNOT_START = "new pods cannot start"
_HARMLESS: dict[Purpose, str] = {
    "pull": "new pods may be unable to pull their images",
    "unmounted": "a volume would fail if a container mounted it",
}
_CAUSES: dict[Lack, str] = {
    "absent": "{object} is neither in the cluster nor in the commit. Add it, or correct the name.",
    "deleted": "this commit deletes {object}. Keep it, or stop using it.",
    "later": f"what they need of {{object}} comes only in a later wave. Give it an earlier {WAVE}.",
    "no-key": "{object} has no {keys}. Add that, or correct the name.",
    "key-removed": "this commit removes {keys} from {object}. Keep that, or stop using it.",
}
_DOUBTS: dict[Lack, str] = {"unknown": "we may not read", "left-to-hook": "a hook would have to supply"}


class Obstacle(NamedTuple):
    """Something that may keep pods from starting."""

    warning: str
    certain: bool = True


def lacks(write: Write, changes: Changes, facts: Facts, supply: Supply, around: Surroundings) -> dict[Need, Lack]:
    """Return each need of the write's new pods that will not be met, or may not."""
    wanted, namespace = list(facts.starting[write.key]), write.key.namespace
    for need, claim in starts.claim_templates(write):
        key = Key(*CLAIM, namespace, claim)
        if key not in changes.desired and (namespace in facts.absent_namespaces or around.get(key) is None):
            wanted.append(need)
    found = {need: supply.lack(need, write.wave, around) for need in wanted}
    return {need: lack for need, lack in found.items() if lack}


def obstacles(write: Write, unmet: dict[Need, Lack], facts: Facts) -> Iterator[Obstacle]:
    """Yield one obstacle for each object that is lacking, however many of its keys are."""
    grouped = defaultdict(list)
    for need, lack in unmet.items():
        if lack not in _DOUBTS:
            grouped[need.key, lack, _HARMLESS.get(need.purpose, CANNOT_START)].append(need.item)
    for (key, lack, effect), items in grouped.items():
        if effect != CANNOT_START and (key, lack, CANNOT_START) in grouped:
            continue
        keys = keys_in_words(items, [write.intent.desired.manifest], hidden=write.intent.decrypted)
        cause = _CAUSES[lack].format(object=_named(key, write), keys=keys)
        # An app that cannot be rendered might list anything.
        may_be_elsewhere = lack == "absent" and bool(facts.listings.unreadable)
        yield Obstacle(f"{effect}: {cause}", certain=effect == CANNOT_START and not may_be_elsewhere)


def doubts(write: Write, unmet: dict[Need, Lack]) -> list[str]:
    """Return reasons that name what we could not check."""
    found = []
    for doubt, cause in _DOUBTS.items():
        if names := dict.fromkeys(_named(need.key, write) for need, lack in unmet.items() if lack == doubt):
            found.append(f"unknown whether new pods have what they need: {cause} {some(names, 3)}")
    return found


def keys_in_words(items: Iterable[str], manifests: Iterable[Manifest], *, hidden: bool = False) -> str:
    """Return keys as in "keys A, B". One that these manifests do not hold in the clear is shown only if plain words."""
    clear = {text for manifest in manifests for text in in_the_clear(manifest)}
    names = [item if not hidden and (item in clear or is_words(item)) else HIDDEN for item in sorted(set(items))]
    return f"{'keys' if len(names) > 1 else 'key'} {some(names, 3)}"


def _named(key: Key, write: Write) -> str:
    return f"{key.kind} {HIDDEN if write.intent.decrypted else key.name}"
