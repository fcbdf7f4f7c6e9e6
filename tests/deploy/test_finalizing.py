"""Pruning an operator together with what it must finalize. Each test plays the operator."""

import json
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


def test_an_operator_outlasts_what_its_resource_owns_across_syncs(site):
    group, approve = f"{site.name}.example.com", [f"Queue/{site.namespace}/jobs"]
    site.deploy(*KEPT, definition(group), *operator(), custom(group))
    owner = {"apiVersion": f"{group}/v1", "kind": "Queue", "name": "jobs", "uid": site.find(f"queues.{group}")[0].uid}
    child = guarded(custom(group, name="child"))
    child["metadata"]["ownerReferences"] = [owner]
    site.by_hand("create", child)
    site.commit(*KEPT, definition(group))
    assert (site.sync().result, is_whole(site, group)) == ("held", True)

    stuck = site.sync(approve=approve, timeout=0.5)
    assert (stuck.result, [error.key.name for error in stuck.errors]) == ("failed", ["child"])
    # The garbage collector may take 30 s to learn of a new kind.
    site.kubectl("delete", f"queues.{group}/child", "--wait=false")
    again = site.sync()
    assert (again.unfinished, again.changes, is_whole(site, group)) == (True, (), True)

    finalize(site, group)
    assert {change.key.kind for change in site.sync().changes} == {"Deployment", "ServiceAccount"}
    site.assert_settled()


def test_an_operator_outlasts_the_resource_of_an_app_that_depends_on_its_own(site):
    group, base, web = f"{site.name}.example.com", f"{site.name}-base", f"{site.name}-web"
    apps = [{"name": base, "path": "base"}, {"name": web, "path": "web", "depends_on": [base]}]
    files = {
        "reconciler.yaml": json.dumps({"apps": apps}),
        ".reconciler/policy.yaml": json.dumps({"kinds": [{"kind": "Queue", "group": group, "holds_data": False}]}),
        "base/app.yaml": [definition(group), *operator(), config("version", v="1")],
        "web/app.yaml": [config(), guarded(custom(group))],
    }
    site.commit(files=files)
    with site.project(app=None) as project, ThreadPoolExecutor() as pool:
        assert [outcome.result for outcome in project.sync(status_commit=False)] == ["synced", "synced"]
        site.commit(files={"base/app.yaml": [definition(group), config("version", v="2")], "web/app.yaml": [config()]})
        sync = pool.submit(project.sync, status_commit=False, timeout=60)
        eventually(lambda: sync.done() or site.find(f"queues.{group}")[0].deleting)
        was_whole = is_whole(site, group)
        finalize(site, group)
        first, second = sync.result()
    assert (was_whole, first.result, first.unfinished, first.warnings) == (True, "synced", False, ())
    assert sorted(change.key.kind for change in first.changes) == ["ConfigMap", "Deployment", "ServiceAccount"]
    assert (second.result, site.get("deploy/operator")) == ("synced", None)
