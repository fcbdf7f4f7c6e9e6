"""What an apply would store, for kinds whose server cannot be asked. It knows no defaults and no mutation."""

from typing import Any

from reconciler.kube import fields, ownership
from reconciler.kube.fields import Field
from reconciler.model.objects import Live
from reconciler.model.plan import Intent, Prediction
from reconciler.planning.desired import proof
from reconciler.planning.desired.request import request
from reconciler.planning.diff import item_key


def without_dry_run(intent: Intent) -> Prediction:
    """Return the live object with the manifest laid over it, less the fields that an apply would remove."""
    live = intent.live
    if live is None or (intent.runs and not intent.turns[0].resumes(live)):
        return Prediction(intent, "recreate" if live else "create", request(intent, None), untried=True)
    after = live.peek()
    # The server may have stored the manifest in other words, which only the last apply can vouch for.
    if not intent.runs and not proof.untouched(intent):
        body = request(intent, live)
        moved = ownership.reassign(intent, live, body)
        ours = ownership.owned(live.managers, "us") - ownership.count_fields(intent)
        dropped = (ours - fields.present(ours, body)) | moved.doomed
        fields.remove(after, dropped | _atomic(ours, live), moved.protected)
        after = _overlaid(after, body)
    return Prediction(intent, "update", after, untried=True)


def _atomic(owned: set[Field], live: Live) -> set[Field]:
    """Return the maps and lists that are owned as a whole, and so replaced as a whole."""
    parents = {field[:depth] for field in owned for depth in range(len(field))}
    return {field for field in owned - parents if isinstance(fields.value_at(live.body, field), dict | list)}


def _overlaid(live: Any, wanted: Any) -> Any:
    if isinstance(live, dict) and isinstance(wanted, dict):
        return live | {name: _overlaid(live.get(name), value) for name, value in wanted.items()}
    if isinstance(live, list) and isinstance(wanted, list) and (key := item_key(live, wanted)):
        before = {str(item[key]): item for item in live}
        return [_overlaid(before.get(str(item[key])), item) for item in wanted]
    return wanted
