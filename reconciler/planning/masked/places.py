"""What the server makes of a value, by its place in an object."""

from reconciler.model import paths
from reconciler.model.paths import Path
from reconciler.model.policy import KindRules

LABELS = {"labels", "matchLabels", "selector"}
_FREE_TEXT = {"data", "annotations", "args", "command"}
_JUDGED_ALONE = {*LABELS, *_FREE_TEXT, "binaryData", "caBundle", "env", "envFrom", "image", "imagePullSecrets"}


def takes_any_text(path: Path) -> bool:
    return not _FREE_TEXT.isdisjoint(path[-2:-1]) or (path[-3:-2], path[-1]) == (("env",), "value")


def stands_alone(path: Path, rules: KindRules) -> bool:
    """Return whether the server checks a field against no other that may be secret. Labels are not."""
    is_count = bool(rules.replicas) and path == paths.parse(rules.replicas)
    return is_count or path[:1] == ("metadata",) or not _JUDGED_ALONE.isdisjoint(path)


def in_pod_template(path: Path, rules: KindRules) -> bool:
    root = paths.parse(rules.pod_template) if rules.pod_template else None
    return root is not None and path[: len(root)] == root
