"""Merging git's value of an atomic field with what a controller has added to it."""

import msgspec
import pytest

from reconciler.kube import additions
from reconciler.kube.marks import of_gits
from reconciler.model.objects import Key, Resource
from reconciler.model.plan import Desired, Intent
from reconciler.model.policy import KindRules
from reconciler.model.record import Entry, Marks
from tests.kube.objects import live_of
from tests.manifests import custom
from tests.planning.replay import rendered


def queue(value):
    return custom("example.com", **({} if value is None else {"it": value}))


def applied(before, stored, wanted, writer="operator", marks=(), has_history=True):
    """Return what would be sent, and its marks. Without history, the inventory alone knows git's earlier value."""
    earlier, manifest = (rendered([queue(value)]).manifests[0] for value in (before, wanted))
    operation = "Apply" if writer == "reconciler" else "Update"
    managers = [{"manager": writer, "operation": operation, "fieldsV1": {"f:spec": {"f:it": {}}}}]
    live = live_of(queue(stored), managedFields=managers)
    desired = Desired(Key("example.com", "Queue", "", "jobs"), Resource("example.com/v1", "Queue", "", True), manifest)
    gits = of_gits(("f:spec", "f:it"), before, stored) if before else ""
    entry = Entry("", marks=Marks(gits, marks))
    intent = Intent("shop", desired, KindRules("Queue"), live, entry, None, (), "", False, None)
    intent, body = msgspec.structs.replace(intent, earlier=earlier if has_history else None), manifest.body()
    additions.keep(intent, live, body)
    return body["spec"].get("it"), additions.marks_of(intent)


AKS = {"key": "managedby", "operator": "NotIn"}
CASES = [
    ({"a": 1}, {"a": 1, "x": 9}, {"a": 1}, {"a": 1, "x": 9}),
    ({"a": 1, "b": 2}, {"a": 1, "b": 2, "x": 9}, {"a": 3}, {"a": 3, "x": 9}),
    ({"a": 1}, {"a": 1, "x": 9}, {"a": 1, "x": 1}, {"a": 1, "x": 1}),
    ({"a": 1}, {"a": 1, "x": 9}, None, {"x": 9}),
    ({}, {"rules": [AKS]}, {}, {"rules": [AKS]}),
    ({"rules": [{"key": "a"}]}, {"rules": [{"key": "a"}, AKS]}, {"labels": 1}, {"labels": 1, "rules": [AKS]}),
    (None, {"rules": [AKS]}, {"rules": [{"key": "a"}]}, {"rules": [{"key": "a"}, AKS]}),
    (["run", "-a"], ["wrap", "run", "-a", "-x"], ["run", "-b"], ["wrap", "run", "-b", "-x"]),
    (["a", "b"], ["a", "x", "b"], ["a", "b"], ["a", "x", "b"]),
    ([{"a": 1}, {"b": 1}], [{"a": 1, "x": 9}, {"b": 1}], [{"a": 1}, {"b": 2}], [{"a": 1, "x": 9}, {"b": 2}]),
    ([{"a": 1, "b": 1}], [{"a": 1, "b": 1}, {"x": 9}], [{"a": 1}], [{"a": 1}, {"x": 9}]),
    (["-a", "1"], ["-a", "1", "-x", "1"], ["-a", "1"], ["-a", "1", "-x", "1"]),
    (["-a", "1"], ["-x", "1", "-a", "1"], ["-a", "2"], ["-x", "1", "-a", "2"]),
    (["-a", "1"], ["-a", "1", "-x", "2"], ["-a", "2"], ["-a", "2", "-x", "2"]),
    (["-a"], ["-a", "-x", "2"], ["-x", "2", "-a"], ["-x", "2", "-a"]),
    ([{"a": 1}], [{"a": 1, "x": 9}, {"a": 1}], [{"a": 1}], [{"a": 1, "x": 9}, {"a": 1}]),
    ([{"a": 1}], [{"a": 1}, {"x": 9}, {"y": 9}], [{"x": 9}], [{"x": 9}, {"y": 9}]),
]


@pytest.mark.parametrize(("before", "stored", "wanted", "expected"), CASES[:9] + CASES[10:])
def test_a_shallow_clone_tells_additions_from_what_git_dropped_too(before, stored, wanted, expected):
    assert applied(before, stored, wanted, has_history=False)[0] == expected


@pytest.mark.parametrize(("before", "stored", "wanted", "expected"), CASES)
def test_additions_stay_and_are_still_known_after_our_write(before, stored, wanted, expected):
    sent, marks = applied(before, stored, wanted)
    assert sent == expected
    assert applied(wanted, sent, wanted, "reconciler", marks) == (expected, marks)


@pytest.mark.parametrize(("before", "stored", "wanted"), [case[:3] for case in CASES])
def test_what_a_person_adds_goes(before, stored, wanted):
    assert applied(before, stored, wanted, "kubectl-edit") == (wanted, ())


@pytest.mark.parametrize(("git", "stored"), [({"a": 1}, {"b": 2}), (["-a=1"], ["-a=2"]), ([1, 2], [2, 3])])
def test_a_changed_part_of_gits_is_no_addition(git, stored):
    assert applied(git, stored, git) == (git, ())


def test_a_field_that_git_never_had_is_left_to_its_controller():
    assert applied(None, ["x"], None) == (None, ())
