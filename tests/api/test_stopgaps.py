"""Edits by hand and other changes, beside a revision that was never seen healthy."""

from tests.api.test_going_back import repair
from tests.harness import eventually, said
from tests.manifests import config, deployment


def patch_by_hand(site, image):
    site.kubectl("set", "image", "deploy/web", f"main={image}")
    site.kubectl("rollout", "status", "deploy/web")


def test_a_repair_does_not_put_a_failed_image_back_in_place_of_one_that_serves(site):
    site.commit(deployment(image="web:crash", replicas=1, strategy={"type": "Recreate"}), config())
    assert site.sync(timeout=0.5).result == "failed"
    patch_by_hand(site, "web:2")
    site.kubectl("delete", "cm/settings")
    assert "never seen healthy" in said(repair(site).warnings)
    assert (site.image(), site.ready(), bool(site.get("cm/settings"))) == ("web:2", 1, True)


def test_health_that_an_edit_has_brought_does_not_make_a_revision_the_one_to_revert_to(site):
    good = site.deploy(deployment(replicas=1)).revision
    site.deploy(deployment(image="web:crash", replicas=1), wait=False)
    patch_by_hand(site, "web:2")
    site.commit(deployment(image="web:missing", replicas=1))
    assert (site.sync(timeout=2).reverted_to, site.image()) == (good, "web:1")


def test_an_edit_that_is_then_committed_is_not_green_until_a_deploy_has_judged_it(site, remote, start):
    remote.push(deployment(replicas=1))
    daemon = start(remote.url)
    eventually(lambda: daemon.metric("app_deployed"))
    assert site.run("suspend").returncode == 0
    site.kubectl("set", "image", "deploy/web", "main=web:missing")
    remote.push(deployment(image="web:missing", replicas=1))
    daemon.hook()
    eventually(lambda: daemon.said("is suspended until"), 30)
    eventually(lambda: not daemon.metric("app_deployed"))


def test_a_sync_waits_for_the_health_of_an_edit_that_was_then_committed(site):
    good = site.deploy(deployment(replicas=1)).revision
    site.kubectl("set", "image", "deploy/web", "main=web:missing")
    site.commit(deployment(image="web:missing", replicas=1))
    assert (site.sync(timeout=2).result, site.record().last_good, site.image()) == ("rolled-back", good, "web:1")


def test_a_sync_whose_only_change_has_to_wait_still_warns_of_what_is_unhealthy(site):
    user = deployment("user", replicas=1, container={"envFrom": [{"configMapRef": {"name": "settings"}}]})
    site.deploy(deployment(replicas=1), user, config())
    site.deploy(deployment(image="web:missing", replicas=1), user, config(), wait=False)
    outcome = site.deploy(deployment(image="web:missing", replicas=1), user)
    assert outcome.unfinished and "not recorded as good" in said(outcome.warnings)
