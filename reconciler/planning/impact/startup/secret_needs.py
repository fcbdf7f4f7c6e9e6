"""Keeps what a pod names by a secret out of a pull request's plan, which would print it or test a guess at it."""

import copy
from typing import Any

from msgspec.structs import replace

from reconciler.kube.needs import Need
from reconciler.model import paths, stand_ins
from reconciler.model.plan import Desired
from reconciler.planning.impact.changes import Form

_BLANK = stand_ins.text("secret")


def blanked(form: Form, desired: Desired | None) -> Form:
    """Return the object with a stand-in for each live text that is secret."""
    masked = desired.manifest.masked if desired else None
    if masked is None:
        return form
    if masked.unknown:
        return replace(form, body=_blank(form.body))
    body = copy.deepcopy(form.body)
    for path in masked.secret:
        if (value := paths.get(body, path)) is not None:
            paths.put(body, path, _blank(value))
    return replace(form, body=body)


def _blank(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _blank(item) for name, item in value.items()}
    if isinstance(value, list):
        return list(map(_blank, value))
    return _BLANK if isinstance(value, str) else value


def is_clear(need: Need) -> bool:
    """Return whether no stand-in names the object or its key."""
    return not stand_ins.TEXT.search(f"{need.key.name} {need.item}")
