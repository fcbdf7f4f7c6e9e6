"""What people do to a repository and its apps while the daemon runs."""

import itertools
import json
import os
import shutil
import signal
import subprocess

import pytest
from msgspec.structs import replace

from reconciler.api import stored_status
from reconciler.cluster.reader import Reader
from tests.harness import eventually
from tests.manifests import config, deployment


def results(site, app=None):
    return [deploy.result for deploy in reversed(site.record(app).history)]


def value(site):
    return (site.get("cm/settings") or {}).get("data", {}).get("k")


def test_it_returns_to_the_branch_after_a_sync_of_an_older_or_unpushed_commit(site, remote, start):
    older, head = remote.push(config(k="older")), remote.push(config(k="head"))
    start(remote.url)
    eventually(lambda: value(site) == "head")
    site.commit(config(k="unpushed"))
    for number, arguments in enumerate([(), ("--ref", older, "--confirm-move")], 1):
        assert site.run("sync", *arguments).returncode == 0
        eventually(lambda: len(results(site)) == 1 + 2 * number and site.record().deployed == head)  # noqa: B023
        assert value(site) == "head"
    site.kubectl("delete", "cm/settings")
    eventually(lambda: value(site) == "head")


def test_suspending_a_broken_rollout_is_not_green_and_releases_no_dependent(site, remote, start):
    listed = [{"name": site.name, "path": "a"}, {"name": "after", "path": "b", "depends_on": [site.name]}]
    files = {"reconciler.yaml": json.dumps({"apps": listed}), "a/a.yaml": [deployment()], "b/b.yaml": [config(k="1")]}
    remote.push(files=files)
    daemon = start(remote.url, app=False)
    eventually(lambda: value(site) == "1")
    remote.push(files={"a/a.yaml": [deployment(image="web:missing")], "b/b.yaml": [config(k="2")]})
    daemon.hook()
    eventually(lambda: site.image() == "web:missing")
    assert site.run("suspend").returncode == 0
    eventually(lambda: daemon.said("is suspended until"))
    assert (daemon.metric("app_deployed"), value(site), daemon.said("In sync")) == (0, "1", [])


def test_steady_commits_do_not_keep_a_broken_rollout_from_being_reverted(site, remote, start):
    remote.push(deployment(replicas=1))
    daemon = start(remote.url, "--timeout", "2s")
    eventually(lambda: site.record().last_good)

    edits = map(str, itertools.count())

    def reverted():
        ended, edit = len(results(site)), next(edits)
        remote.push(deployment(replicas=1, image="web:missing"), config(k=edit))
        daemon.hook()
        eventually(lambda: value(site) == edit or results(site)[ended:] not in ([], ["superseded"]))
        return {"rolled-back", "failed"} & set(results(site))

    eventually(reverted)
    assert "superseded" in results(site)


def test_a_rollback_from_a_stale_clone_outlasts_a_readme_commit(site, remote, start, tmp_path):
    remote.push(config(k="1"))
    daemon = start(remote.url)
    eventually(lambda: value(site) == "1")
    stale = shutil.copytree(site.folder, tmp_path / "stale")
    second = remote.push(config(k="2"))
    daemon.hook()
    eventually(lambda: site.record().deployed == second)
    assert "Rolled back: applied 1" in site.run("rollback", str(stale)).stdout
    readme = remote.push(files={"README.md": "Unrelated"})
    daemon.hook()
    eventually(lambda: daemon.said(f"Failed at {readme[:8]}"))
    assert daemon.said("rolled it back")
    assert (value(site), daemon.metric("app_deployed"), "Rolled back" in daemon.page()) == ("1", 0, True)


def test_the_last_good_commit_survives_a_force_push_and_an_empty_cache(site, remote, start, tmp_path):
    remote.push(files={"README.md": ""})
    good = remote.push(deployment(replicas=1))
    daemon = start(remote.url)
    eventually(lambda: good in remote.git("for-each-ref", "refs/reconciler"))
    assert daemon.terminate() == 0

    def amend(image):
        site.git("reset", "--hard", "HEAD~")
        commit = remote.push(deployment(replicas=1, image=image))
        remote.purge()
        return commit

    amend("web:missing")
    daemon = start(remote.url, "--timeout", "3s", environment={"XDG_CACHE_HOME": str(tmp_path / "empty")})
    eventually(lambda: results(site) == ["synced", "rolled-back"])
    assert (site.image(), site.record().applied) == ("web:1", good)
    eventually(lambda: remote.statuses()[-1].startswith("Reverted"))
    fixed = amend("web:2")
    daemon.hook()
    eventually(lambda: remote.git("for-each-ref", "--format=%(objectname)", "refs/reconciler") == fixed)


def test_another_repositorys_daemon_says_so_and_leaves_the_lease(site, remote, start, tmp_path):
    remote.push(config(k="ours"))
    assert site.sync().result == "synced"
    (other := tmp_path / "other").mkdir()
    (other / "a.yaml").write_text(json.dumps(config(k="theirs")))
    subprocess.run("git init -q && git add . && git commit -qm Theirs", shell=True, cwd=other, check=True)
    intruder = start(other)
    eventually(lambda: intruder.metric("failing", part=f"app {site.name}"))
    assert intruder.said("--confirm-move")
    remote.push(config(k="newer"))
    start(remote.url)
    eventually(lambda: value(site) == "newer")


def test_retiring_one_of_the_apps_that_it_was_given_does_not_stop_the_others(site, remote, start):
    def listing(*names):
        return {"reconciler.yaml": json.dumps({"apps": [{"name": name, "path": name} for name in names]})}

    remote.push(files=listing("a", "b") | {"a/a.yaml": [config("a")], "b/b.yaml": [config(k="1")]})
    daemon = start(remote.url, "--app", "a", "--app", "b", app=False)
    eventually(lambda: value(site) == "1")
    remote.push(files=listing("b") | {"b/b.yaml": [config(k="2")]})
    daemon.hook()
    eventually(lambda: value(site) == "2")


@pytest.mark.parametrize("by", ["the daemon", "another rollback"])
def test_a_rollback_that_was_cut_off_is_finished(site, remote, start, by):
    site.state_namespace = site.namespace
    first = remote.push(deployment(replicas=1, minReadySeconds=2))
    assert site.run("sync", remote.url).returncode == 0
    remote.push(deployment(image="web:2", replicas=1), config())
    assert site.run("sync", remote.url).returncode == 0
    with site.start("rollback") as rollback:
        eventually(lambda: site.image() == "web:1")
        rollback.kill()
    site.shorten_leases(rollback)
    if by == "the daemon":
        start(remote.url)
    else:
        site.run("rollback")
    eventually(lambda: site.record().last_good == first)
    assert (site.image(), value(site), bool(site.record().blocked)) == ("web:1", None, True)


def test_mending_only_reconciler_yaml_does_not_undo_a_rollback(site, remote, start):
    site.state_namespace = site.namespace
    listing = {"reconciler.yaml": json.dumps({"apps": [{"name": site.name}]})}
    for version in "12":
        remote.push(config(k=version), files=listing)
        assert site.run("sync", remote.url).returncode == 0
    remote.push(config(k="2"), config("other"), files={"reconciler.yaml": "apps: ["})
    assert site.run("rollback").returncode == 0
    remote.push(files=listing)
    daemon = start(remote.url, app=False)
    eventually(lambda: daemon.said("rolled it back") or value(site) == "2")
    assert value(site) == "1"


def test_a_suspended_app_that_has_drifted_releases_no_dependent(site, remote, start):
    listed = [{"name": site.name, "path": "a"}, {"name": "after", "path": "b", "depends_on": [site.name]}]
    files = {"reconciler.yaml": json.dumps({"apps": listed}), "a/a.yaml": [config("base")], "b/b.yaml": [config(k="1")]}
    remote.push(files=files)
    daemon = start(remote.url, app=False)
    eventually(lambda: value(site) == "1")
    assert site.run("suspend").returncode == 0
    site.kubectl("delete", "cm/base")
    remote.push(files={"b/b.yaml": [config(k="2")]})
    daemon.hook()
    eventually(lambda: daemon.said("is suspended until") or value(site) == "2")
    assert value(site) == "1"


def test_a_restarted_daemon_stores_its_status_again_when_that_is_deleted_or_restored(site, remote, start):
    def stored():
        return stored_status.read(Reader(site.client), site.state_namespace, site.name)

    head = remote.push(config())
    first = start(remote.url)
    status = eventually(stored)
    assert first.terminate() == 0
    second = start(remote.url)
    eventually(lambda: second.metric("app_deployed"))
    older = replace(status, outcome=replace(status.outcome, revision="older"), fingerprint="")
    stored_status.write(Reader(site.client), site.state_namespace, site.name, older)
    eventually(lambda: stored().outcome.revision == head, 20)
    site.kubectl("delete", "secret", f"reconciler-outcome.{site.name}")
    eventually(stored, 20)


def test_a_signal_stops_the_daemon_whichever_thread_gets_it(remote, start):
    remote.push(config())
    daemon = start(remote.url)
    eventually(lambda: daemon.metric("app_deployed"))
    # Linux offers a signal that is sent to a thread's id to that thread first.
    threads = sorted(int(name) for name in os.listdir(f"/proc/{daemon.process.pid}/task"))
    os.kill(next(one for one in threads if one != daemon.process.pid), signal.SIGTERM)
    assert daemon.process.wait(15) == 0
