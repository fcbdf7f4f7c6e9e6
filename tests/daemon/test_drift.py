"""Live changes, and what the daemon does about them."""

import pytest

from reconciler.cluster.resources import SERVICES
from reconciler.model.objects import Key, Resource
from tests.harness import eventually
from tests.manifests import config, custom, definition, deployment, hpa, job, service, wave

DEPLOYMENTS = Resource("apps/v1", "Deployment", "deployments", True)


@pytest.fixture
def running(site, remote, start, proxy):
    def run(*manifests):
        remote.push(*manifests)
        daemon = start(remote.url, kubeconfig=proxy.kubeconfig)
        eventually(lambda: len(remote.statuses()) == 1)
        return daemon

    return run


def catch_up(site, remote):
    """Have a ConfigMap repaired. The app's worker has then dealt with everything that came before."""
    count = len(remote.statuses())
    site.kubectl("delete", "cm/settings")
    eventually(lambda: len(remote.statuses()) > count)


def test_edits_and_deletions_are_repaired(site, remote, running):
    daemon = running(deployment(), config())
    site.kubectl("scale", "deploy/web", "--replicas=1")
    eventually(lambda: len(remote.statuses()) == 2)
    site.kubectl("delete", "cm/settings")
    eventually(lambda: len(remote.statuses()) == 3)
    site.kubectl("label", "deploy/web", "reconciler/app-")
    eventually(lambda: "reconciler/app" in site.get("deploy/web")["metadata"].get("labels", {}))
    assert (site.get("deploy/web")["spec"]["replicas"], daemon.metric("drift_repairs_total")) == (3, 2)
    site.assert_settled()


def test_autoscaler_and_status_writes_cause_no_request(site, remote, proxy, running):
    running(deployment(), hpa(), config())
    catch_up(site, remote)
    since = len(proxy.requests)
    for count in (5, 2, 6):
        key = Key("apps", "Deployment", site.namespace, "web")
        site.client.patch(DEPLOYMENTS, key, {"spec": {"replicas": count}}, subresource="scale", manager="autoscaler")
        eventually(lambda: site.ready() == count)  # noqa: B023
    catch_up(site, remote)
    assert [r.path for r in proxy.requests[since:] if "/apis/apps/" in r.path or "/pods" in r.path] == []


def test_drift_during_a_lost_watch_is_found_by_listing_again(site, remote, proxy, running):
    running(config())
    catch_up(site, remote)
    proxy.fault = lambda request: 410 if "/configmaps?" in request.path else None
    proxy.break_watches()
    eventually(lambda: any("/configmaps?" in r.path and not r.watch for r in proxy.requests[-5:]))
    site.kubectl("delete", "cm/settings")
    proxy.fault = lambda request: None
    eventually(lambda: site.get("cm/settings"))


def test_a_kind_that_goes_and_comes_back_gets_its_objects_again(site, running):
    group = f"{site.name}.example.com"
    site.by_hand("apply", definition(group))
    site.kubectl("wait", "--for=condition=Established", f"crd/queues.{group}")
    daemon = running(custom(group, size=1))
    site.kubectl("delete", f"crd/queues.{group}")
    eventually(lambda: daemon.said("drift is not repaired"))
    site.by_hand("apply", definition(group))
    eventually(lambda: site.kubectl("get", f"queues.{group}/jobs", check=False))
    site.kubectl("patch", f"queues.{group}/jobs", "--type=merge", "-p", '{"spec": {"size": 9}}')
    eventually(lambda: site.get(f"queues.{group}/jobs")["spec"] == {"size": 1})


def test_a_rollout_undo_is_reported_and_left_until_its_manifest_changes(site, remote, running):
    daemon = running(deployment())
    remote.push(deployment(image="web:2"))
    daemon.hook()
    eventually(lambda: len(remote.statuses()) == 2)
    site.kubectl("rollout", "undo", "deploy/web")
    eventually(lambda: daemon.said("rollout undo"))
    remote.push(deployment(image="web:2"), config())
    daemon.hook()
    eventually(lambda: len(remote.statuses()) == 3)
    assert (site.image(), "rollout undo" in daemon.page(f"app-{site.name}")) == ("web:1", True)
    remote.push(deployment(image="web:3"))
    daemon.hook()
    eventually(lambda: site.image() == "web:3")


def test_a_controller_that_keeps_taking_a_field_back_is_named_once(site, remote, running):
    daemon = running(service(sessionAffinity="None"))
    key = Key("", "Service", site.namespace, "web")
    for _ in range(4):
        site.client.patch(SERVICES, key, {"spec": {"sessionAffinity": "ClientIP"}}, manager="rival")
        eventually(lambda: site.get("svc/web")["spec"]["sessionAffinity"] == "None")
    eventually(lambda: daemon.metric("drift_repairs_total") == 4 and len(remote.statuses()) == 4)
    assert len(daemon.said("rival keeps changing it back")) == 1


def test_a_repair_does_not_start_the_rollout_that_a_failed_migration_stopped(site, remote, running):
    daemon = running(config(annotations=wave(-2)), job(image="migrate:crash", annotations=wave(-1)), deployment())
    site.kubectl("delete", "cm/settings")
    eventually(lambda: len(remote.statuses()) == 2)
    assert site.get("cm/settings") and not site.get("deploy/web")
    assert "Failed" in remote.statuses()[1]
    assert daemon.said("this drift is repaired, but deploy 1 failed")


def test_a_repair_does_not_call_a_revision_synced_whose_deploy_was_cut_off(site, remote, running, proxy):
    daemon = running(config(at="1"), service())

    def is_write_of_settings(request):
        return request.method == "PATCH" and "/configmaps/" in request.path and not request.dry_run

    proxy.fault = lambda request: 401 if is_write_of_settings(request) else None
    remote.push(config(at="2"), service())
    daemon.hook()
    eventually(lambda: daemon.said("rejects our credentials"))

    def is_repaired():
        """Another try at the deploy may be the first to put it back."""
        site.kubectl("delete", "svc/web", "--ignore-not-found")
        eventually(lambda: site.get("svc/web"))
        return daemon.said("this drift is repaired, but deploy")

    eventually(is_repaired, 30)
    eventually(lambda: len(remote.statuses()) > 1)
    assert site.get("cm/settings")["data"] == {"at": "1"}
    assert all("Failed" in subject for subject in remote.statuses()[1:])
