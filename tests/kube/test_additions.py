"""Merging git's value of an atomic field with what a controller has added to it."""

import msgspec
import pytest

from reconciler.kube import additions
from reconciler.model.objects import Key, Resource
from reconciler.model.plan import Desired, Intent
from reconciler.model.policy import KindRules
from reconciler.model.record import Entry
from tests.kube.objects import live_of
from tests.manifests import custom
from tests.planning.replay import rendered


def queue(value):
    return custom("example.com", **({} if value is None else {"it": value}))


def applied(before, stored, wanted, writer="operator", marks=()):
    """Return what would be sent, and its marks."""
    earlier, manifest = (rendered([queue(value)]).manifests[0] for value in (before, wanted))
    operation = "Apply" if writer == "reconciler" else "Update"
    managers = [{"manager": writer, "operation": operation, "fieldsV1": {"f:spec": {"f:it": {}}}}]
    live = live_of(queue(stored), managedFields=managers)
    desired = Desired(Key("example.com", "Queue", "", "jobs"), Resource("example.com/v1", "Queue", "", True), manifest)
    intent = Intent("shop", desired, KindRules("Queue"), live, Entry("", added=marks), None, (), "", False, None)
    intent, body = msgspec.structs.replace(intent, earlier=earlier), manifest.body()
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
]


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
