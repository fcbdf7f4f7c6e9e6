"""The grants and exposure that a pull request's plan cannot judge, because a secret decides them."""

from collections.abc import Iterable, Iterator, Set

from reconciler.kube import exposure, rights
from reconciler.kube.findings import Finding
from reconciler.model import paths
from reconciler.model.objects import Json, Key
from reconciler.model.outcome import Topic
from reconciler.model.paths import Path
from reconciler.model.policy import KindRules
from reconciler.model.stand_ins import Masked
from reconciler.planning.diff import overlap

_WHY = "is encrypted or otherwise secret, and could not be judged"


def unjudged(
    key: Key, rules: KindRules, new: Json, masked: Masked, called_out: Set[Topic]
) -> Iterator[tuple[Topic, Finding]]:
    """Yield a finding where a deciding field is secret, and either it changes or the object is called out anyway.

    It goes by which fields are secret, and never by their values.
    """
    topics: list[tuple[Topic, str, Iterable[str]]] = [
        ("rights", "what it grants", rights.deciding_fields(key)),
        ("exposure", "what it exposes", exposure.deciding_fields(rules, new)),
    ]
    for topic, subject, fields in topics:
        secret = (*masked.hidden, *masked.secret) if topic in called_out else masked.hidden
        if any(overlap(_keys(path), _keys(paths.parse(field))) for field in fields for path in secret):
            yield topic, Finding((f"{subject} {_WHY}",), ("unknown",))


def _keys(path: Path) -> Path:
    return tuple(step for step in path if isinstance(step, str))
