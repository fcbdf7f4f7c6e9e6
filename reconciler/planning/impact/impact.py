"""What a judge finds about one change, and how several judges' findings add up."""

from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple, get_args

import msgspec

from reconciler.model.objects import Live
from reconciler.model.plan import Growth
from reconciler.model.policy import Risk

PodVerb = Literal["roll", "roll-about", "evict", "stop", "stop-then-start", "suspend", "restart", "go-with-namespace"]
LossKind = Literal["deleted", "let-go", "left-behind"]
"""From the most direct: it is deleted with the change, someone had deleted it already, or it stays unused."""


class PodEffect(NamedTuple):
    verb: PodVerb
    pods: int


class Loss(msgspec.Struct, frozen=True):
    """Data that a change destroys or abandons."""

    kind: LossKind
    effect: str
    why: str
    objects: tuple[Live, ...] = ()
    """Those that hold the data, as far as we may list them."""
    risk: Risk = "data-loss"


class Impact(msgspec.Struct, frozen=True, kw_only=True):
    pods: tuple[PodEffect, ...] = ()
    losses: tuple[Loss, ...] = ()
    growths: tuple[Growth, ...] = ()
    risks: frozenset[Risk] = frozenset()
    reasons: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    errors: tuple[str, ...] = ()
    downtime: bool = False
    """For a while, some workload whose pods it replaces has none."""

    @property
    def only_rolls(self) -> bool:
        """Whether it does no more than replace pods in turn, while others keep serving."""
        in_turn = all(effect.verb in ("roll", "roll-about") for effect in self.pods)
        return bool(self.pods) and in_turn and not (self.downtime or self.risks)

    @property
    def pods_replaced(self) -> int:
        return sum(effect.pods for effect in self.pods)

    @property
    def lost(self) -> list[Live]:
        return [live for loss in self.losses for live in loss.objects]

    @property
    def loses_data(self) -> bool:
        return "data-loss" in self.risks


NOTHING = Impact()


class Fate(msgspec.Struct, frozen=True):
    """What becomes of the pods that a write reaches."""

    pods: Sequence[Live] = ()
    replaced: Sequence[Live] = ()
    """Those that the plan counts: this write replaces or stops them, other than by scaling."""
    stopped: Sequence[Live] = ()
    """Those that may be deleted once it is applied, if only because it frees an earlier rollout."""
    evicted: Sequence[Live] = ()
    """Those that a sync replaces, because no controller will."""
    impact: Impact = NOTHING


def noting(*reasons: str) -> Impact:
    return Impact(reasons=reasons)


def risking(risk: Risk, *reasons: str) -> Impact:
    return Impact(risks=frozenset([risk]), reasons=reasons)


def affecting(verb: PodVerb, pods: int) -> Impact:
    return Impact(pods=(PodEffect(verb, pods),)) if pods else NOTHING


def losing(kind: LossKind, effect: str, why: str, objects: Iterable[Live] = (), risk: Risk = "data-loss") -> Impact:
    return Impact(losses=(Loss(kind, effect, why, tuple(objects), risk),), risks=frozenset([risk]))


def merged(*impacts: Impact) -> Impact:
    """Return the sum of these impacts. Their order decides only that of the sentences."""
    parts = [impact for impact in impacts if impact is not NOTHING]
    if len(parts) < 2:
        return parts[0] if parts else NOTHING
    return Impact(
        pods=_summed(effect for part in parts for effect in part.pods),
        losses=_distinct(loss for part in parts for loss in part.losses),
        growths=tuple(growth for part in parts for growth in part.growths),
        risks=frozenset(risk for part in parts for risk in part.risks),
        reasons=tuple(reason for part in parts for reason in part.reasons),
        warnings=tuple(warning for part in parts for warning in part.warnings),
        errors=tuple(error for part in parts for error in part.errors),
        downtime=any(part.downtime for part in parts),
    )


def _summed(effects: Iterable[PodEffect]) -> tuple[PodEffect, ...]:
    counts: dict[PodVerb, int] = {}
    for verb, pods in effects:
        counts[verb] = counts.get(verb, 0) + pods
    return tuple(PodEffect(verb, pods) for verb, pods in counts.items())


def _distinct(losses: Iterable[Loss]) -> tuple[Loss, ...]:
    """Return the losses, less each whose objects a more direct or a larger one names already."""

    def precedence(loss: Loss) -> tuple[int, int, str]:
        return get_args(LossKind).index(loss.kind), -len(loss.objects), loss.why

    kept = []
    named: set[str] = set()
    for loss in sorted(losses, key=precedence):
        uids = {live.uid for live in loss.objects}
        if not uids or not uids <= named:
            kept.append(loss)
            named |= uids
    return tuple(kept)
