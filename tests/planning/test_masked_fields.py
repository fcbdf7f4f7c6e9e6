"""What a pull request's plan sends for an object that holds secrets."""

import pytest

from reconciler.kube import fields
from reconciler.model import stand_ins
from reconciler.model.objects import Key, Live, canonical
from reconciler.model.policy import KindRules
from reconciler.planning.masked.fields import Pair, to_send

ONE, OTHER = (stand_ins.text("place", variant) for variant in (0, 1))
CHANGED = stand_ins.text("changed")


def sent(old, new, live):
    """Return the `spec` to send, and the secret fields in it. A side is a `spec`, or a pair of them."""

    def whole(spec):
        return {"apiVersion": "x/v1", "kind": "Thing", "metadata": {"name": "a"}, "spec": spec}

    def pair(side):
        return Pair(*map(whole, side if isinstance(side, tuple) else (side, side)))

    stored = whole(live)
    ours = fields.nest(("f:spec", f"f:{name}") for name in live)
    stored["metadata"]["managedFields"] = [{"manager": "reconciler", "operation": "Apply", "fieldsV1": ours}]
    found = Live(Key("x", "Thing", "", "a"), "uid", "1", "app", "", False, canonical(stored))
    body, masked = to_send(pair(old), pair(new), found, KindRules(kind="Thing"))
    return body["spec"], {path[1] for path in masked.hidden}


def secret(make):
    return make(ONE), make(OTHER)


def named(*names):
    return {"env": [{"name": name} for name in names]}


CASES = {
    "an ordinary edit beside a secret that the server does not read": (
        secret(lambda text: {"args": [text], "b": 1}),
        secret(lambda text: {"args": [text], "b": 2}),
        {"args": ["true"], "b": 1},
        ({"args": ["true"], "b": 2}, set()),
    ),
    "edits that the server might check against a secret": (
        secret(lambda text: {"limit": text, "request": 1, "gone": 1, "image": "a:1"}),
        secret(lambda text: {"limit": text, "request": 9, "added": 1, "image": "a:2"}),
        {"limit": "5", "request": 1, "gone": 1, "image": "a:1"},
        ({"limit": "5", "request": 1, "gone": 1, "image": "a:2"}, set()),
    ),
    "an edit beside a value that stand-ins never bring about": (
        {"request": 1},
        {"request": 9},
        {"limit": 5, "request": 1},
        ({"limit": 5, "request": 1}, set()),
    ),
    "an edit beside the server's defaults": (
        {"claims": [{"size": 1}]},
        {"claims": [{"size": 2}]},
        {"claims": [{"size": 1, "partition": 0, "phase": "Pending"}]},
        ({"claims": [{"size": 2, "partition": 0, "phase": "Pending"}]}, set()),
    ),
    "a right guess at an item's name": (secret(named), named("x"), named("x"), (named("x"), {"env"})),
    "a wrong guess at an item's name": (secret(named), named("y"), named("x"), (named("x"), {"env"})),
    "an amount that the server respells": ({"a": 0.5}, {"a": 1}, {"a": "500m"}, ({"a": 1}, set())),
    "a right guess where any text will do": (
        secret(lambda text: {"args": ["-p", text]}),
        {"args": ["-p", "true"]},
        {"args": ["-p", "true"]},
        ({"args": ["-p", CHANGED]}, {"args"}),
    ),
    "a right guess at another text": (secret(lambda text: {"a": text}), {"a": "x"}, {"a": "x"}, ({"a": "x"}, {"a"})),
    "a wrong guess at a number": (({"a": 2}, {"a": 3}), {"a": 8}, {"a": 7}, ({"a": 7}, {"a"})),
    "a guess at a value that stand-ins never bring about": ({}, {"a": "off"}, {"a": "x"}, ({"a": "x"}, set())),
    "a secret that is removed": (
        secret(lambda text: {"args": [text], "b": 1}),
        {"b": 1},
        {"args": ["7"], "b": 1},
        ({"b": 1}, {"args"}),
    ),
    "a field that a secret switches off": (
        ({"a": 1, "image": "a:1"}, {"image": "a:1"}),
        ({"a": 1, "image": "a:2"}, {"image": "a:2"}),
        {"image": "a:1"},
        ({"image": "a:2"}, set()),
    ),
    "an item that no render has keeps its place": (
        named("a", "c"),
        named("a", "c") | {"b": 1},
        named("a", "b", "c"),
        (named("a", "b", "c") | {"b": 1}, set()),
    ),
    "a guess at an item that no render has": (named("a"), named("a", "c"), named("a", "b"), (named("a", "b"), {"env"})),
}


@pytest.mark.parametrize(("old", "new", "live", "expected"), CASES.values(), ids=CASES)
def test_only_edits_are_sent_and_never_a_guess(old, new, live, expected):
    assert sent(old, new, live) == expected
