"""What git said of an object when it was last applied, which tells git's changes from other writers'."""

from collections import defaultdict
from collections.abc import Callable, Sequence

from msgspec.structs import replace

from reconciler.kube import additions, growth, ownership
from reconciler.model.objects import Manifest
from reconciler.model.plan import Intent


def with_earlier(intents: Sequence[Intent], applied: Callable[[], Sequence[Manifest]]) -> Sequence[Intent]:
    """Return the intents, with the earlier manifest for each that needs it. `applied` is called only then."""
    needing = {intent.key for intent in intents if _needs_earlier(intent)}
    if not needing:
        return intents
    by_name = defaultdict(list)
    for manifest in applied():
        by_name[manifest.kind, manifest.name].append(manifest)
    return [
        replace(intent, earlier=_last_applied(intent, by_name[intent.key.kind, intent.key.name]))
        if intent.key in needing
        else intent
        for intent in intents
    ]


def _needs_earlier(intent: Intent) -> bool:
    if intent.live is None or intent.entry is None or intent.same_manifest:
        return False
    if ownership.has_lost_ours(intent.live) or not intent.rules.dry_run:
        return True
    if intent.decrypted and intent.entry.decrypted:
        return True  # It tells which of the live keys are secret.
    body = intent.desired.manifest.body()
    return additions.may_have(intent, intent.live, body) or growth.has_outgrown(intent.live, body)


def _last_applied(intent: Intent, namesakes: list[Manifest]) -> Manifest | None:
    """Return the manifest that the inventory names. A chart's may have had other values, and so another digest."""
    assert intent.entry
    here = [one for one in namesakes if one.namespace in ("", intent.key.namespace) or not intent.key.namespace]
    exact = [one for one in here if one.digest == intent.entry.manifest]
    return next(iter(exact or here), None)
