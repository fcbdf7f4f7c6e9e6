"""Today's code takes over from release 0.1.0, wherever that was stopped."""

import json

import pytest

from reconciler.api import status_branch, stored_status
from reconciler.cluster.client import Query
from reconciler.cluster.reader import Reader
from reconciler.cluster.resources import REPLICA_SETS
from reconciler.model.clock import timestamp
from reconciler.model.names import HAND_OVER_LABEL
from reconciler.report.json import app_json
from reconciler.source.git.repository import Repository
from tests.harness import eventually
from tests.upgrade.release import unpack
from tests.upgrade.shop import APPS, SCALED, chart, overlay, plain

HAND_OVERS = {"select": {"app": "web", "tier": "front"}, "size": "2Gi"}
MOMENTS = {
    "a deploy": ({"image": "web:2"}, "PATCH /deployments/web"),
    "a Deployment's hand-over": (HAND_OVERS, "DELETE /deployments/web"),
    "a StatefulSet's hand-over": (HAND_OVERS, "DELETE /statefulsets/db"),
}


def is_within(old, new):
    """Whether all that `old` says is in `new`, which may have more keys."""
    if isinstance(old, dict):
        return isinstance(new, dict) and all(name in new and is_within(old[name], new[name]) for name in old)
    if isinstance(old, list):
        return isinstance(new, list) and len(old) == len(new) and all(map(is_within, old, new))
    return old == new


def status_files(shop, app):
    path = f"{shop.names[app]}/status.json"
    commits = shop.remote.git("rev-list", "reconciler/status", "--", path).split()
    return [json.loads(shop.remote.git("show", f"{commit}:{path}"))["apps"][0] for commit in commits]


def assert_status_commits_open(shop, app, written):
    opened = status_branch.history(Repository(shop.remote.url), shop.names[app], 100)
    assert written and len(opened) == len(status_files(shop, app))
    for stored, outcome in zip(written, opened[-len(written) :], strict=True):
        assert is_within(stored, json.loads(json.dumps(app_json(outcome, public=False)))), stored


@pytest.mark.long
@pytest.mark.parametrize("by", ["sync", "daemon"])
@pytest.mark.parametrize("moment", MOMENTS)
def test_what_the_release_was_killed_in_is_finished_and_nothing_else_restarts(shop, site, moment, by):
    changes, write = MOMENTS[moment]
    pods, password, web = shop.pods("web"), shop.password(), site.get("deploy/web")["metadata"]["uid"]
    head = shop.push(plain(**changes, claims=["spent"]), shop.approving("unused"))
    shop.kill_old(by, write)
    cut_off = shop.record("plain")
    assert cut_off.pending and bool(cut_off.hand_overs) == ("hand-over" in moment) and site.get("pvc/unused")
    shop.carry_on(by)

    assert (shop.pods("web"), shop.counts(), shop.password()) == (pods, SCALED, password)
    assert (site.get("deploy/web")["metadata"]["uid"] != web) == ("hand-over" in moment)
    assert len(site.find("rs", "app=web")) == 2, "its pods were rolled once"
    assert not site.find("Job")
    assert all(pod.controller for pod in site.pods().values())
    assert not site.client.find(Query(REPLICA_SETS, site.namespace, HAND_OVER_LABEL))
    eventually(lambda: site.get("pvc/unused") is None)
    record = shop.record("plain")
    assert [(one.number, one.result) for one in record.history] == [(3, "synced"), (2, "interrupted"), (1, "synced")]
    assert (record.last_good, record.hand_overs) == (head, ())
    shop.new("plan", shop.remote.url, "--full", "--exit-code")


@pytest.mark.long
def test_a_chart_upgrade_that_the_release_was_killed_in_rolls_its_pods_once(shop, site):
    pods, password = shop.pods("cache"), shop.password()
    shop.push(chart("2"))
    shop.kill_old("sync", "PATCH /deployments/cache")
    shop.carry_on("sync")
    assert (shop.pods("cache"), shop.counts(), shop.password()) == (pods, SCALED, password)
    assert (site.image("cache"), len(site.find("rs", "app=cache"))) == ("cache:2", 2)
    assert not site.find("Job")


@pytest.mark.long
def test_the_releases_history_and_status_commits_open_whole_and_its_deploys_can_be_rolled_back_to(shop, site):
    password = shop.password()
    shop.push(plain("web:2") | overlay("2") | chart("2"))
    shop.old("sync", shop.remote.url)
    histories = {app: shop.history(shop.old, app) for app in APPS}
    shop.push(plain("web:2", claims=["unused"]))
    shop.old("sync", shop.remote.url, status=3)
    written = {app: status_files(shop, app) for app in APPS}
    assert [one["result"] for one in written["plain"]] == ["held", "synced", "synced"]

    for app in APPS:
        assert len(histories[app]) == 2 and is_within(histories[app], shop.history(shop.new, app)[-2:])
        shop.new("rollback", "--app", shop.names[app], "--to", "1")
        assert shop.record(app).last_good == shop.first
        assert len(status_files(shop, app)) == len(written[app]) + 1
        assert_status_commits_open(shop, app, written[app])
    assert [site.image(name) for name in ("web", "blog", "cache")] == ["web:1", "blog:1", "cache:1"]
    assert (shop.counts(), shop.password()) == (SCALED, password)


@pytest.mark.long
def test_an_approval_that_the_release_spent_stays_spent(shop, site):
    dropping = shop.push(plain(claims=["unused"]), shop.approving("spent"))
    shop.old("sync", shop.remote.url)
    eventually(lambda: site.get("pvc/spent") is None)
    shop.push(plain())
    shop.old("sync", shop.remote.url)
    again = site.get("pvc/spent")["metadata"]["uid"]

    shop.push(plain(claims=["unused"]))
    shop.new("sync", shop.remote.url, status=3)
    site.git("reset", "-q", "--hard", "HEAD~")
    site.git("cherry-pick", dropping)
    site.git("push", "-q", "--force", "origin", "main")
    shop.new("sync", shop.remote.url, status=3)
    assert (
        site.get("pvc/spent")["metadata"]["uid"] == again
        and "deletionTimestamp" not in site.get("pvc/spent")["metadata"]
    )

    shop.push({"README.md": "The claim goes."}, shop.approving("spent"))
    shop.new("sync", shop.remote.url)
    eventually(lambda: site.get("pvc/spent") is None)


@pytest.mark.long
@pytest.mark.parametrize("way_back", ["rollback", "rollback past a commit that was never deployed", "revert"])
@pytest.mark.thorough
def test_the_daemon_stays_off_the_commit_that_the_release_went_back_from(shop, site, way_back):
    tag = "missing" if way_back == "revert" else "2"
    shop.push(plain(f"web:{tag}") | overlay(tag) | chart(tag))
    shop.old("sync", shop.remote.url, "--timeout", "60s" if tag == "2" else "2s", status=0 if tag == "2" else 1)
    if "never deployed" in way_back:
        shop.push(plain("web:3") | overlay("3") | chart("3"))
    for name in shop.names.values() if way_back != "revert" else ():
        shop.old("rollback", "--app", name)
    shop.await_pods()
    pods, deploys = shop.pods(), {app: shop.record(app).deploys for app in APPS}

    daemon = shop.daemon()
    for name in shop.names.values():
        eventually(lambda name=name: stored_status.read(Reader(site.client), site.state_namespace, name))
    assert [site.image(name) for name in ("web", "blog", "cache")] == ["web:1", "blog:1", "cache:1"]
    assert (shop.pods(), {app: shop.record(app).deploys for app in APPS}) == (pods, deploys)

    eventually(lambda: timestamp() > max(own[0].started for own in deploys.values()))
    shop.push(chart("4"))
    daemon.hook()
    eventually(lambda: site.image("cache") == "cache:4")


def test_a_history_without_the_release_fails_with_the_remedy(tmp_path):
    with pytest.raises(pytest.fail.Exception, match=r"needs commit b776471.*git fetch --unshallow"):
        unpack(tmp_path / "release", tmp_path)
