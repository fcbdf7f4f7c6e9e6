"""Pruning an operator together with what it must finalize. Each test plays the operator."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.harness import eventually, said
from tests.manifests import config, custom, definition, deployment, inside, meta, namespace_named, wave

KEPT = [config("a"), config("b"), config("c"), config("d")]


def operator(number=0):
    account = {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": meta("operator", None, wave(number))}
    pod = {"serviceAccountName": "operator"}
    return [account, deployment("operator", replicas=0, pod=pod, annotations=wave(number))]


def guarded(manifest):
    return manifest | {"metadata": manifest["metadata"] | {"finalizers": ["example.com/clean-up"]}}


def is_whole(site, group):
    parts = (site.get(name) for name in ("deploy/operator", "sa/operator", f"crd/queues.{group}"))
    return all(part and "deletionTimestamp" not in part["metadata"] for part in parts)


def finalize(site, group):
    (queue,) = site.find(f"queues.{group}")
    site.client.patch(site._resource(f"queues.{group}"), queue.key, {"metadata": {"finalizers": None}})


@pytest.mark.parametrize("in_git", [True, False], ids=["in git", "by hand"])
def test_an_operator_of_a_later_wave_outlasts_its_resource(site, in_git):
    group = f"{site.name}.example.com"
    queue = guarded(custom(group))
    site.deploy(*KEPT, definition(group), *operator(1), *([queue] if in_git else []))
    if not in_git:
        site.by_hand("create", queue)
    site.commit(*KEPT)
    approve = [f"Queue/{site.namespace}/jobs" if in_git else f"CustomResourceDefinition/queues.{group}"]
    with ThreadPoolExecutor() as pool:
        sync = pool.submit(site.sync, approve=approve)
        eventually(lambda: sync.done() or "finalizers of Queue" in str(site.record().pending))
        was_whole = is_whole(site, group)
        finalize(site, group)
    assert (was_whole, sync.result().result, sync.result().unfinished) == (True, "synced", False)
    assert not site.get("deploy/operator") and not site.get("sa/operator")


def test_what_is_in_a_namespace_is_finalized_before_its_operator_goes(site):
    group, other = f"{site.name}.example.com", f"{site.name}-other"
    site.deploy(*KEPT, definition(group), *operator(), namespace_named(other))
    site.by_hand(f"create -n {other}", inside(other, guarded(custom(group))))
    site.commit(*KEPT, definition(group))
    outcome = site.sync(approve=[f"Namespace/{other}"], timeout=0.5)
    assert ([error.key.kind for error in outcome.errors], is_whole(site, group)) == (["Queue"], True)
    assert site.get(f"ns/{other}")["status"]["phase"] == "Active"


def test_an_operator_stays_while_its_resource_is_held_or_stuck_and_a_later_sync_carries_on(site):
    group = f"{site.name}.example.com"
    site.deploy(*KEPT, config("unrelated"), definition(group), *operator(), guarded(custom(group)))
    site.commit(*KEPT)
    held = site.sync()
    assert (held.result, is_whole(site, group), site.get("cm/unrelated")) == ("held", True, None)
    assert "whose delete is held" in said(held.warnings)

    stuck = site.sync(approve=[f"Queue/{site.namespace}/jobs"], timeout=0.5)
    assert (stuck.result, [error.key.kind for error in stuck.errors]) == ("failed", ["Queue"])
    again = site.sync()
    assert (again.unfinished, again.changes, is_whole(site, group)) == (True, (), True)
    assert "waits for its finalizers" in said(again.warnings)

    finalize(site, group)
    assert {change.key.kind for change in site.sync().changes} == {
        "Deployment",
        "ServiceAccount",
        "CustomResourceDefinition",
    }
    site.assert_settled()
