"""Reverts, repairs and rollbacks, when the repository has changed around them."""

import json
import subprocess

import pytest

import reconciler
from reconciler.api import operations
from reconciler.api.options import Options
from reconciler.cluster.reader import Reader
from reconciler.cluster.state import Store
from reconciler.model import transitions
from tests.harness import eventually, said
from tests.killing import killed_after
from tests.manifests import config, deployment, job

FAILING = job(image="migrate:crash")


def listing(*apps):
    return {"reconciler.yaml": json.dumps({"apps": list(apps)})}


def value(site):
    return site.get("cm/settings")["data"]["k"]


def repair(site, **selection):
    with site.project(**selection) as project, project.revision(project.source.snapshot()) as revision:
        return operations.repair(revision, revision.apps.selected[0], Options())


def test_an_edit_does_not_make_a_failed_first_deploy_good(site):
    site.commit(deployment(image="web:missing"), config(k="1"))
    assert site.sync(timeout=0.5).result == "failed"
    site.commit(deployment(image="web:missing"), config(k="2"))
    assert (site.sync(timeout=0.5).result, site.record().last_good) == ("failed", "")
    assert site.deploy(deployment(), config(k="2")).revision == site.record().last_good


def test_a_revision_is_not_good_while_a_deploy_that_did_not_wait_is_unhealthy(site):
    good = site.deploy(deployment(), config()).revision
    site.deploy(deployment(image="web:missing"), config(), wait=False)
    assert "not recorded as good" in said(site.deploy(deployment(image="web:missing"), config(k="2")).warnings)
    assert site.record().last_good == good


def test_lost_state_does_not_make_a_broken_rollout_good(site):
    site.state_namespace = site.namespace
    site.deploy(deployment(image="web:missing"), wait=False)
    site.kubectl("delete", "secrets", "--selector", "reconciler/state")
    assert (site.sync(timeout=0.5).result, site.record().last_good) == ("failed", "")


def test_a_revert_that_cannot_be_planned_leaves_the_record_true(site, remote, tmp_path, monkeypatch):
    def sync(cache):
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / cache))
        clusters = reconciler.Clusters(site.kubeconfig)
        with reconciler.Project(remote.url, app=site.name, namespace=site.namespace, clusters=clusters) as project:
            return project.sync(status_commit=False)[0]

    remote.push(files={"README.md": ""})
    remote.push(config(k="1"))
    assert sync("first").result == "synced"
    site.git("reset", "--hard", "HEAD~")
    broken = remote.push(config(k="2"), FAILING)
    remote.purge()
    assert "did not finish" in said(sync("second").errors)
    assert (value(site), site.record().applied) == ("2", broken)


@pytest.mark.parametrize("deleted", [False, True])
def test_going_back_takes_no_object_from_the_app_that_it_moved_to(site, deleted):
    old, new = site.name, f"{site.name}-new"
    files = listing({"name": old, "path": "a"}, {"name": new, "path": "b"})
    site.deploy(
        files=files | {"a/moving.yaml": [config(k="old")], "a/x.yaml": [config("x")], "b/z.yaml": [config("z")]}
    )
    site.commit(files={"a/moving.yaml": None, "b/moving.yaml": [config(k="new")], "a/job.yaml": [FAILING]})
    with site.project(app=new) as project:
        assert project.sync(status_commit=False)[0].errors == ()
    if deleted:
        site.kubectl("delete", "cm/settings")
    assert f"moved to app {new}" in said(repair(site).skipped)
    assert site.sync().result == "rolled-back"
    assert repair(site).changes == ()
    assert not site.get("cm/settings") if deleted else value(site) == "new"


def test_a_rollback_needs_nothing_of_a_broken_newest_commit(site):
    for version in "12":
        site.deploy(config(k=version), files=listing({"name": site.name}))
    site.commit(files={"reconciler.yaml": "apps: ["})
    assert (site.run("rollback").returncode, value(site)) == (0, "1")


@pytest.mark.parametrize("moved", ["path in the file", "path flag", "the file itself"])
def test_going_back_reads_a_revision_from_the_folder_that_it_was_deployed_from(site, moved):
    def sync(folder, version, *more):
        files = {f"{folder}/app.yaml": [config(k=version), *more]}
        arguments = ["--confirm-move"]
        if moved == "path in the file":
            files |= listing({"name": site.name, "path": folder})
        elif moved == "path flag":
            arguments += ["--path", folder]
        else:
            files[f"{folder}/reconciler.yaml"] = listing({"name": site.name})["reconciler.yaml"]
            arguments.append(folder)
        site.git("rm", "-rq", "--ignore-unmatch", ".")
        site.commit(files=files)
        return site.run("sync", *arguments).stdout

    assert "Synced" in sync("old", "1")
    assert "Reverted" in sync("new", "2", FAILING)
    assert value(site) == "1"
    assert "Synced" in sync("new", "3")
    assert (site.run("rollback").returncode, value(site)) == (0, "1")


def test_a_rollback_finds_its_commit_when_the_recorded_clone_is_gone(site):
    for version in "12":
        site.deploy(config(k=version))
    site.folder = site.folder.rename(site.folder.with_name("elsewhere"))
    assert (site.run("rollback").returncode, value(site)) == (0, "1")


def test_a_rollback_passes_over_a_revision_that_was_never_seen_healthy(site):
    site.deploy(deployment(replicas=1))
    site.deploy(deployment(image="web:missing", replicas=1), wait=False)
    site.deploy(deployment(image="web:3", replicas=1))
    assert (site.run("rollback").returncode, site.image()) == (0, "web:1")


def test_a_rollback_to_a_revision_whose_job_failed_does_not_make_it_good(site):
    site.commit(FAILING)
    assert site.sync().result == "failed"
    site.run("rollback", "--to", "1")
    assert site.record().last_good == ""


def test_a_failed_workload_is_not_made_good_by_renaming_its_app(site):
    site.commit(deployment(image="web:missing"), files=listing({"name": site.name}))
    assert site.sync(timeout=0.5).result == "failed"
    site.name += "-renamed"
    site.commit(files=listing({"name": site.name}))
    assert (site.sync(timeout=0.5).result, site.record().last_good) == ("failed", "")


def test_a_moved_object_goes_back_once_both_apps_have(site):
    old, new = site.name, f"{site.name}-new"

    def sync_both(files):
        site.commit(files=files)
        with site.project(app=()) as project:
            assert [outcome.result for outcome in project.sync(status_commit=False)] == ["synced", "synced"]

    files = {"a/moving.yaml": [config(k="old")], "a/x.yaml": [config("x")], "b/z.yaml": [config("z")]}
    sync_both(listing({"name": old, "path": "a"}, {"name": new, "path": "b"}) | files)
    sync_both({"a/moving.yaml": None, "a/x.yaml": [config("x", k="2")], "b/moving.yaml": [config(k="new")]})
    for site.name in (new, old):
        assert site.run("rollback").returncode == 0
    assert value(site) == "old"
    site.kubectl("delete", "cm/settings")
    repair(site)
    assert value(site) == "old"


def test_what_a_rollback_left_stays_blocked_where_its_commit_cannot_be_fetched(site, remote, start):
    site.state_namespace = site.namespace
    good = remote.push(config(k="1"))
    site.sync()
    remote.push(config(k="2"))
    site.deploy(config(k="3"))
    assert site.run("rollback", "--no-status-commit").returncode == 0
    site.git("reset", "-q", "--hard", "HEAD~")
    remote.push(config(k="3"), message="The same objects in another commit")
    daemon = start(remote.url)
    eventually(lambda: daemon.said("rolled it back") or value(site) == "3")
    assert site.record().applied == good


def test_a_sync_with_nothing_to_write_takes_the_place_of_a_rollback_that_was_cut_off(site):
    site.deploy(config(k="1"))
    site.deploy(config(k="2"))
    command = [*killed_after("1"), *site.command("rollback", "--no-status-commit")[1:]]
    with subprocess.Popen(command, cwd=site.folder, stderr=subprocess.DEVNULL) as killed:
        site.shorten_leases(killed)
    store = Store(Reader(site.client), site.state_namespace, site.name)
    store.save_record(site.client, transitions.interrupt(store.record, "interrupted", "", ""))
    assert site.record().ends_cut_off and value(site) == "2"
    assert site.sync().changes == () and not site.record().ends_cut_off


def test_a_sync_that_does_not_wait_after_lost_state_is_in_the_history_as_not_seen_healthy(site):
    site.state_namespace = site.namespace
    site.deploy(deployment(image="web:missing", replicas=1), wait=False)
    site.kubectl("delete", "secrets", "-l", "reconciler/state")
    site.sync(wait=False)
    assert [deploy.unverified for deploy in site.record().history] == [True]


def test_a_rollback_whose_record_is_deleted_once_its_revision_is_chosen_says_so(site):
    site.state_namespace = site.namespace
    first = site.deploy(config(k="1")).revision
    site.deploy(config(k="2"))
    with site.project() as project, project.revision(project.source.snapshot(first)) as revision:
        site.kubectl("delete", "secrets", "-l", "reconciler/state")
        outcome = operations.rollback(revision, revision.apps.selected[0], Options())
    assert (outcome.result, value(site)) == ("failed", "2")
    assert "is gone, and its history too" in said(outcome.errors)
