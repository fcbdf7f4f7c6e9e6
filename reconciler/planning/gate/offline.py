"""Whether a `deny` rule refuses an object, as far as its manifest alone can tell. None stands for "cannot tell".

Which defaults the server adds is not known here. So any field that a manifest omits may yet appear, unless it is in
a map that is wholly the author's, such as labels.
"""

import re
from collections.abc import Iterator
from typing import Any, Literal

from reconciler.kube.kinds import NAMESPACE, SECRET
from reconciler.kube.secrets import fold_string_data
from reconciler.model import expression, paths, stand_ins
from reconciler.model.expression.reads import Read
from reconciler.model.names import APP_LABEL
from reconciler.model.objects import Json, Key, Manifest
from reconciler.model.policy import Rule
from reconciler.planning.rulebook import in_scope

_Sight = Literal["given", "absent", "may-be-defaulted", "unknown"]
"""What one read of a condition finds in a manifest."""
_Steps = tuple[str | None, ...]

_MARKS = (("metadata", "labels"), ("metadata", "annotations"))
_DATA = (("data",), ("binaryData",), ("stringData",))
_SERVERS_MARKS = ("kubernetes.io/", "deprecated.daemonset.")
_HAS = re.compile(r"\bhas\((?!object\.(?:metadata\.(?:labels|annotations)|data|binaryData|stringData)\b)([^()]*)\)")
_FORGIVES_ABSENCE = re.compile(r"""[.\[]\?|["']\s*in\b|\bhas\([^()]*\(""")
_CREATE = {"action": "create", "class": "in-place", "pods_replaced": 0, "data_loss": False, "drift": False, "paths": []}


def refuses(rule: Rule, key: Key, manifest: Manifest, app: str) -> bool | None:
    """Return True if the rule denies creating the object, and False if it denies no write of it."""
    body = _as_sent(key, manifest, app)
    is_about_writes = not rule.actions or set(rule.actions) != {"delete"}
    if not (is_about_writes and in_scope(rule, key, body["metadata"]["labels"])):
        return False

    def applies(variables: Json) -> bool | None:
        when = _answer(rule.when, variables, key, manifest, on_error=True) if rule.when else True
        met = _answer(rule.require, variables, key, manifest, on_error=False) if rule.require else False
        if when is False or met:
            return False
        return None if None in (when, met) else True

    covers_action = not rule.actions or "create" in rule.actions
    covers_class = not rule.classes or "in-place" in rule.classes
    if covers_action and covers_class and not rule.risks and applies({"object": body, "change": _CREATE}):
        return True
    return False if applies({"object": body}) is False else None


def _as_sent(key: Key, manifest: Manifest, app: str) -> Json:
    body = manifest.body()
    fold_string_data(body)
    metadata = body["metadata"]
    labels = metadata.get("labels")
    metadata["labels"] = (labels if isinstance(labels, dict) else {}) | {APP_LABEL: app}
    metadata.pop("namespace", None)
    if key.namespace:
        metadata["namespace"] = key.namespace
    return body


def _answer(condition: str, variables: Json, key: Key, manifest: Manifest, *, on_error: bool) -> bool | None:
    """Return what a plan would make of a condition. `on_error` is what it makes of one that fails."""
    reads = expression.reads(condition)
    sights = {sight for read in reads for sight in _sights(read, variables, key, manifest)}
    may_be_defaulted = "may-be-defaulted" in sights
    if "unknown" in sights or (may_be_defaulted and _FORGIVES_ABSENCE.search(condition)):
        return None
    # Once has() fails for an absent field as reading it does, CEL answers only if that field does not matter.
    strict = _HAS.sub(r"(has(\1) || \1)", condition) if may_be_defaulted else condition
    try:
        return expression.holds(strict, variables)
    except ValueError:
        # With nothing absent it fails for a value's type, and the server respells some.
        lacks_variable = any(read.path[0] not in variables for read in reads)
        return on_error if "absent" in sights and not (may_be_defaulted or lacks_variable) else None


def _sights(read: Read, variables: Json, key: Key, manifest: Manifest) -> Iterator[_Sight]:
    variable, *steps = read.path
    if variable != "object":
        return
    if not read.presence and any(_may_meet(tuple(steps), path) for path in manifest.volatile):
        yield "unknown"
    yield from _walk(variables["object"], (), tuple(steps), read.presence, key)


def _may_meet(steps: _Steps, path: paths.Path) -> bool:
    return all(step in (None, other) for step, other in zip(steps, path, strict=False))


def _walk(value: Any, here: _Steps, rest: _Steps, presence: bool, key: Key) -> Iterator[_Sight]:
    if value is None:
        yield "absent" if _is_authors((*here, *rest), key) else "may-be-defaulted"
    elif isinstance(value, str) and stand_ins.TEXT.search(value):
        yield "unknown"
    elif not isinstance(value, dict | list) or (presence and not rest):
        yield "given"
    elif isinstance(value, list):
        for item in value:
            yield from _walk(item, (*here, None), rest[1:], presence, key)
    elif rest and rest[0] is not None:
        yield from _walk(value.get(rest[0]), (*here, rest[0]), rest[1:], presence, key)
    elif _is_authors(here, key) and key.group_kind != NAMESPACE:
        for name, item in value.items():
            yield from _walk(item, (*here, name), rest[1:], presence, key)
        # A key that is worked out may be one that the map lacks.
        yield "absent"
    else:
        yield "unknown"


def _is_authors(steps: _Steps, key: Key) -> bool:
    """Return whether a field is in a map to which the server adds nothing."""
    if steps[:2] in _MARKS:
        return not any(str(name).startswith(_SERVERS_MARKS) for name in steps[2:3])
    return steps[:1] in _DATA and key.group_kind in (SECRET, ("", "ConfigMap"))
