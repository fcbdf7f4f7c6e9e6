"""A manifest laid over a live object, for when the server cannot be asked to merge them."""

from collections.abc import Set
from typing import Any

from reconciler.kube import fields, ownership
from reconciler.kube.fields import Field
from reconciler.model.objects import Json, Live
from reconciler.model.units import parse_quantity

_ITEM_KEYS = ("name", "mountPath", "containerPort", "port")
_OF_QUANTITIES = ("limits", "requests", "hard", "capacity")


def applied(live: Live, body: Json, doomed: Set[Field], protected: Set[Field], before: Json | None = None) -> Json:
    """Return the object with the body's values, and less the doomed fields and those of ours that the body lacks.

    `before` is the manifest that was last applied, if that is known.
    """
    whole, ours = live.peek(), ownership.owned(live.managers, "us")
    fields.remove(whole, (ours - fields.present(ours, body)) | doomed, protected)
    unchanged = set()
    for field in fields.leaves(fields.present(ours, body)):
        wanted, stored = fields.value_at(body, field), fields.value_at(whole, field)
        # An atomic field is replaced as a whole.
        if stored and isinstance(wanted, dict | list) and field[-1].startswith("f:"):
            fields.set_at(whole, field, wanted if wanted else stored)
            # It is still ours alone, so the server would fill in the same defaults again.
            if before and wanted == fields.value_at(before, field):
                unchanged.add(field)
    result: Json = _overlaid(whole, body)
    for field in fields.present(unchanged, result):
        fields.set_at(result, field, fields.value_at(live.peek(), field))
    fields.copy(live.body, result, protected)
    return result


def _overlaid(live: Any, wanted: Any, *, is_quantity: bool = False) -> Any:
    if isinstance(live, dict) and isinstance(wanted, dict):
        return live | {name: _value(live, wanted, name, is_quantity) for name in wanted}
    if isinstance(live, list) and isinstance(wanted, list):
        return [_overlaid(_namesake(item, live), item) for item in wanted]
    return wanted


def _value(live: Json, wanted: Json, name: str, is_quantity: bool) -> Any:
    """Return git's value, or the live one if that is the same amount as the server spells it."""
    amount = parse_quantity(str(wanted[name])) if is_quantity else None
    if amount is not None and amount == parse_quantity(str(live.get(name))):
        return live[name]
    return _overlaid(live.get(name), wanted[name], is_quantity=name in _OF_QUANTITIES)


def _namesake(item: Any, live: list[Any]) -> Any:
    key = next((key for key in _ITEM_KEYS if isinstance(item, dict) and key in item), None)
    found = [one for one in live if key and isinstance(one, dict) and one.get(key) == item[key]]
    return found[0] if len(found) == 1 else None
