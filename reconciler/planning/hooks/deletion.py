"""What a hook's delete policy may not delete. No approval is asked for it, so it must destroy nothing."""

from reconciler.kube import workloads
from reconciler.kube.kinds import DEFINITION, NAMESPACE, SECRET, is_custom
from reconciler.model.objects import Live
from reconciler.model.policy import KindRules
from reconciler.planning.impact.removal import keys_from_elsewhere


def why_kept(rules: KindRules, live: Live) -> str | None:
    """Return why the object stays whatever its policy says, if it does."""
    key = live.key
    if key.group_kind in (DEFINITION, NAMESPACE):
        return "other objects would go with it"
    if rules.holds_data:
        return "it holds data"
    if workloads.behaviour(rules).numbered or (is_custom(key.group) and rules.holds_data is None):
        return "its kind may hold data"
    if key.group_kind == SECRET and keys_from_elsewhere(live):
        return "it has keys that git never held"
    return None
