"""What a daemon says of merges and pull requests as apps fail, wait and are retired, on the local server."""

import json

import pytest

from reconciler.api import records
from tests.harness import eventually
from tests.hosted import add_contexts, listing
from tests.manifests import claim, config, deployment


@pytest.fixture
def running(hosted, start):
    """Deploys a first commit with a daemon."""

    def run(*manifests, arguments=(), **options):
        first = hosted.push(*manifests, **options)
        daemon = hosted.serve(start, *arguments)
        assert settled(hosted, first, "sync")[0] == "success"
        return daemon

    return run


def settled(hosted, commit, context):
    """Wait for a status that is not pending, and return it."""
    eventually(lambda: hosted.latest(commit, context)[0] in ("success", "failure"))
    return hosted.latest(commit, context)


@pytest.mark.parametrize("context", ["", "production"], ids=["default", "named"])
def test_an_app_on_a_context_that_the_daemon_lacks_fails_alone(hosted, site, start, context):
    """The missing context sorts before the named one, so its cluster would be the one to choose the reporter."""
    add_contexts(site, "production")
    near = {"context": context}
    first = hosted.push(files=listing(near=near) | {"near/a.yaml": [config("a")], "near/data.yaml": [claim()]})
    hosted.serve(start, app=False)
    assert settled(hosted, first, "sync")[0] == "success"
    adding, _ = hosted.propose("far", files=listing(near=near, far={"context": "eu"}) | {"far/b.yaml": [config("b")]})
    state, description = settled(hosted, hosted.merge(adding), "sync")
    assert (state, "No result for app far" in description) == ("failure", True)
    assert "❌ No result for app `far`" in hosted.comment(adding)

    harmless, head = hosted.propose("more", files={"near/more.yaml": [config("more")]})
    eventually(lambda: "/more" in hosted.comment(harmless))
    losing, _ = hosted.propose("loss", files={"near/data.yaml": None})
    eventually(lambda: "DATA LOSS" in hosted.comment(losing))
    assert hosted.latest(head, "plan")[0] != "failure"
    merged = hosted.merge(harmless)
    eventually(lambda: "Synced" in hosted.comment(harmless))
    assert settled(hosted, merged, "sync")[0] == "failure"
    assert "failure" not in hosted.states(first, "sync")

    add_contexts(site, "eu")
    if context:
        # The selection's name covers each of its clusters' addresses, so it has a new one.
        eventually(lambda: any(status["state"] == "success" for status in hosted.hub.statuses[merged]))
    else:
        eventually(lambda: hosted.latest(merged, "sync")[0] == "success" and "Synced" in hosted.comment(adding))


def test_an_older_plan_follows_the_base_while_another_cluster_is_down(hosted, site, start, closed_port):
    add_contexts(site, "eu", server=closed_port)
    first = hosted.push(files=listing(near={}) | {"near/a.yaml": [config("a", k="1")]})
    hosted.serve(start, app=False)
    assert settled(hosted, first, "sync")[0] == "success"
    _, head = hosted.propose("older", files={"near/a.yaml": [config("a", k="2")]})
    assert settled(hosted, head, "plan")[0] == "success"
    files = {"far/b.yaml": [config("b")], ".reconciler/p.yaml": "rules: [{name: r, verdict: hold, kinds: [ConfigMap]}]"}
    moved = hosted.push(files=listing(near={}, far={"context": "eu"}) | files)
    eventually(lambda: "Held" in hosted.latest(head, "plan")[1])
    eventually(lambda: "No result for app far" in hosted.latest(moved, "sync")[1])


def test_a_change_whose_app_is_retired_before_it_is_deployed_is_not_green(hosted, site, start):
    first = hosted.push(files=listing(a={}, b={}) | {"a/a.yaml": [config("a")], "b/b.yaml": [config("b", k="1")]})
    hosted.serve(start, "--app", "a", "--app", "b", app=False)
    assert settled(hosted, first, "sync")[0] == "success"
    with site.project() as project:
        records.suspend(project.clusters, "b")
    number, _ = hosted.propose("next", files={"b/b.yaml": [config("b", k="2")]})
    merged = hosted.merge(number)
    eventually(lambda: "b waits" in hosted.latest(merged, "sync")[1])
    retiring = hosted.push(files=listing(a={}))
    state, description = settled(hosted, merged, "sync")
    assert (state, "No result for app b: retired" in description) == ("failure", True)
    assert "❌ No result for app `b`" in hosted.comment(number)
    assert settled(hosted, retiring, "sync")[0] == "success"
    _, head = hosted.propose("later", files={"a/a.yaml": [config("a", k="2")]})
    assert settled(hosted, head, "plan")[0] == "success"


def test_a_commit_that_was_deployed_unseen_does_not_get_the_next_ones_failure(hosted, site, running, start):
    daemon = running(config(k="1"))
    with site.project() as project:
        records.suspend(project.clusters, site.name)
    number, _ = hosted.propose("next", config(k="2"))
    good = hosted.merge(number)
    eventually(lambda: "waits" in hosted.latest(good, "sync")[1])
    daemon.terminate()
    assert site.run("resume").returncode == 0
    assert site.run("sync").returncode == 0
    broken = hosted.push(files={"broken.yaml": "a: ["})
    hosted.serve(start)
    assert [settled(hosted, commit, "sync")[0] for commit in (good, broken)] == ["success", "failure"]
    assert "synced -->" in hosted.comment(number) and "reconciler history" in hosted.comment(number)


def test_a_pull_request_that_touches_no_app_passes_and_never_gets_a_comment(hosted, running):
    running(config())
    number, head = hosted.propose("docs", files={"README.md": "Words"})
    assert settled(hosted, head, "plan")[0] == "success"
    assert (settled(hosted, hosted.merge(number), "sync")[0], hosted.comments(number)) == ("success", [])


def test_a_conflict_appears_when_the_base_moves_and_a_revert_is_explained(hosted, site, running):
    running(deployment(), arguments=["--timeout", "3s"])
    loser, head = hosted.propose("one", deployment(image="web:2"))
    winner, _ = hosted.propose("two", deployment(image="web:missing"))
    eventually(lambda: "rolls 3 pods" in hosted.comment(loser) and hosted.comment(winner))
    merged = hosted.merge(winner)
    eventually(lambda: "conflicts" in hosted.comment(loser) and "Reverted" in hosted.comment(winner))
    eventually(lambda: hosted.states(merged, "sync") == ["pending", "failure"])
    assert ("ImagePullBackOff" in hosted.comment(winner), hosted.states(head, "plan")[-1]) == (True, "failure")


def test_a_revert_fails_the_status_at_once_and_lists_the_dependents_that_wait(hosted, site, start):
    apps = [{"name": "base", "path": "a"}, {"name": "front", "path": "b", "depends_on": ["base"]}]
    files = {"a/a.yaml": [deployment(replicas=1)], "b/b.yaml": [config(k="1")]}
    first = hosted.push(files=files | {"reconciler.yaml": json.dumps({"apps": apps})})
    hosted.serve(start, "--timeout", "3s", app=False)
    eventually(lambda: "success" in hosted.states(first, "sync"))
    files = {"a/a.yaml": [deployment(replicas=1, image="web:missing")], "b/b.yaml": [config(k="2")]}
    number, _ = hosted.propose("next", files=files)
    merged = hosted.merge(number)
    eventually(lambda: hosted.latest(merged, "sync")[0] == "failure")
    assert "base reverted; front waits: it depends on base" in hosted.latest(merged, "sync")[1]
    assert "Reverted" in hosted.comment(number) and "App front waits" in hosted.comment(number)


@pytest.mark.parametrize("restart", [False, True], ids=["running", "restarted"])
def test_a_held_merge_learns_of_its_approval(hosted, site, running, start, restart):
    daemon = running(config(), files={"data.yaml": [claim()]})
    number, _ = hosted.propose("next", files={"data.yaml": None})
    merged = hosted.merge(number)
    eventually(lambda: hosted.latest(merged, "sync")[0] == "failure" and "held -->" in hosted.comment(number))
    between = hosted.push(files={"README.md": "Words"})
    eventually(lambda: hosted.latest(between, "sync")[0] == "failure")
    if restart:
        daemon.terminate()
    trailer = f"Reconciler-Approve: {site.name} delete PersistentVolumeClaim/{site.namespace}/data"
    approval = hosted.push(files={"README.md": "More words"}, message=f"Approve\n\n{trailer}")
    if restart:
        hosted.serve(start)
    eventually(lambda: hosted.latest(approval, "sync")[0] == "success")
    comment = hosted.comment(number)
    assert ("Synced" in comment, "Held" in comment, f"later commit `{approval[:8]}" in comment) == (True, False, True)
    assert hosted.latest(merged, "sync")[0] == "failure"


def test_a_merge_that_retires_the_daemons_only_app_is_green(hosted, site, running):
    running(files=listing(**{site.name: {"path": "a"}}) | {"a/a.yaml": [config()]})
    number, head = hosted.propose("retire", files=listing())
    eventually(lambda: hosted.latest(head, "plan")[0] == "success")
    merged = hosted.merge(number)
    eventually(lambda: "synced -->" in hosted.comment(number) and hosted.latest(merged, "sync")[0])
    state, description = hosted.latest(merged, "sync")
    assert (state, "1 app retired" in description, bool(site.get("cm/settings"))) == ("success", True, True)
    assert "left running" in hosted.comment(number)


def test_a_commit_that_a_force_push_dropped_does_not_get_its_replacements_success(hosted, site, running):
    running(config(k="1"))
    with site.project() as project:
        records.suspend(project.clusters, site.name)
    dropped = hosted.push(config(k="2"))
    eventually(lambda: "waits" in hosted.latest(dropped, "sync")[1])
    site.git("reset", "-q", "--hard", f"{dropped}^")
    site.commit(config(k="3"))
    site.git("push", "-q", "--force", "origin", "main")
    replacement = hosted.push(config(k="4"))
    eventually(lambda: "waits" in hosted.latest(replacement, "sync")[1])
    assert site.run("resume").returncode == 0
    assert settled(hosted, replacement, "sync")[0] == "success"
    assert hosted.latest(dropped, "sync")[0] == "pending"
