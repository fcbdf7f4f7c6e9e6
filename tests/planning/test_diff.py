"""Whom a diff names as the writer of a live value."""

import msgspec
import pytest

from reconciler.model.objects import Key, Resource
from reconciler.model.plan import Desired, Intent
from reconciler.model.policy import KindRules
from reconciler.model.record import Entry
from reconciler.planning import diff
from tests.kube.objects import live_of
from tests.manifests import custom
from tests.planning.replay import rendered


def queue(value):
    return custom("example.com", it=value)


@pytest.mark.parametrize(
    ("owners", "before", "stored", "wanted", "after", "named"),
    [
        (["operator"], {"a": 1}, {"a": 1, "x": 9}, {"a": 2}, {"a": 2, "x": 9}, ""),
        (["operator"], ["a"], ["a", "x"], ["b"], ["b", "x"], ""),
        (["operator", "reconciler"], ["a"], ["a"], ["b"], ["b"], ""),
        (["kubectl", "reconciler"], ["a"], ["a"], ["b"], ["b"], ""),
        (["operator"], {"a": 1}, {"a": 7}, {"a": 2}, {"a": 2}, "operator"),
        (["kubectl-edit"], ["a"], ["a", "x"], ["b"], ["b"], "kubectl-edit"),
    ],
)
def test_another_owner_of_an_atomic_field_is_named_only_if_its_edit_is_undone(
    owners, before, stored, wanted, after, named
):
    earlier, manifest = (rendered([queue(value)]).manifests[0] for value in (before, wanted))
    operation = "Apply" if len(owners) > 1 else "Update"
    managers = [{"manager": one, "operation": operation, "fieldsV1": {"f:spec": {"f:it": {}}}} for one in owners]
    live = live_of(queue(stored), managedFields=managers)
    desired = Desired(Key("example.com", "Queue", "", "jobs"), Resource("example.com/v1", "Queue", "", True), manifest)
    intent = Intent(
        "shop", desired, KindRules("Queue"), live, Entry("", manifest=earlier.digest), None, (), "", False, None
    )
    found = list(diff.differences(queue(stored), queue(after)))
    assert [field.manager for field in diff.shown(msgspec.structs.replace(intent, earlier=earlier), found)] == [named]
