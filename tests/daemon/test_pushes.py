"""From a push to a deploy."""

import json
import threading
from datetime import UTC, datetime, timedelta

from reconciler.api.revision import Selection
from reconciler.daemon.flags import Flags
from reconciler.daemon.service import Daemon
from tests.harness import eventually
from tests.manifests import claim, config, deployment, wave


def apps(*listed):
    return {"reconciler.yaml": json.dumps({"apps": list(listed)})}


def results(site, app=None):
    return [deploy.result for deploy in reversed(site.record(app).history)]


def test_a_poll_deploys_a_push_and_says_so_everywhere(site, remote, start):
    remote.push(deployment())
    daemon = start(remote.url, "--interval", "300ms")
    eventually(lambda: len(remote.statuses()) == 1)
    second = remote.push(deployment(image="web:2"))
    eventually(lambda: len(remote.statuses()) == 2)
    assert (site.image(), site.record().last_good) == ("web:2", second)
    assert [daemon.http.get(f"{daemon.url}/{probe}").status_code for probe in ("readyz", "healthz")] == [200, 200]
    assert daemon.metric("syncs_total", result="synced") == daemon.metric("push_to_live_seconds_count") == 2
    assert daemon.metric("changes_total", **{"class": "destructive"}) == 1
    assert "rolls 3 pods" in site.kubectl("get", "events", "--field-selector", "reason=Synced")
    assert f'"app": "{site.name}", "revision": "{second}", "result": "synced"' in daemon.text
    assert daemon.terminate() == 0
    assert site.kubectl("get", "leases", "-o", "jsonpath={.items[*].spec.holderIdentity}") == ""


def test_a_fix_ends_the_wait_for_a_broken_rollout_but_an_invalid_commit_does_not(site, remote, start):
    first = remote.push(deployment())
    daemon = start(remote.url)
    eventually(lambda: site.record().last_good == first)
    remote.push(deployment(image="web:missing"), config(k="from the broken commit"))
    daemon.hook()
    eventually(lambda: "ImagePullBackOff" in getattr(site.record().pending, "message", ""))
    invalid = remote.push(deployment(replicas=-1))
    daemon.hook()
    eventually(lambda: daemon.said(f"{invalid[:8]} is held or invalid"))
    assert site.record().pending
    fixed = remote.push(deployment(image="web:2"), config(k="from the broken commit"))
    daemon.hook()
    eventually(lambda: len(remote.statuses()) == 2)
    assert (results(site), site.record().last_good) == (["synced", "superseded", "synced"], fixed)
    assert "ConfigMap" in remote.git("show", f"reconciler/status:{site.name}/status.md")


def test_a_burst_of_pushes_deploys_the_newest(site, remote, start):
    remote.push(config(k="0"))
    daemon = start(remote.url)
    eventually(remote.statuses)
    for number in range(1, 4):
        newest = remote.push(config(k=str(number)))
    daemon.hook()
    eventually(lambda: site.record().deployed == newest)
    assert (site.get("cm/settings")["data"], results(site)) == ({"k": "3"}, ["synced", "synced"])


def test_a_failed_revision_is_not_tried_again_until_a_commit_changes_the_app(site, remote, start):
    first = remote.push(deployment())
    daemon = start(remote.url, "--timeout", "3s")
    eventually(lambda: site.record().last_good == first)
    remote.push(deployment(image="web:missing"))
    daemon.hook()
    eventually(lambda: len(remote.statuses()) == 2)
    assert daemon.terminate() == 0
    remote.push(files={"README.md": "Unrelated"})
    daemon = start(remote.url)
    eventually(lambda: daemon.said(f"stays at {first[:8]}, since deploy 2 of"))
    site.kubectl("set", "image", "deploy/web", "main=web:by-hand")
    eventually(lambda: results(site) == ["synced", "rolled-back", "synced"])
    assert site.image() == "web:1"
    remote.push(deployment(image="web:2"))
    daemon.hook()
    eventually(lambda: site.image() == "web:2")


def test_a_held_commit_waits_for_its_trailer_and_drift_is_repaired_meanwhile(site, remote, start):
    first = remote.push(claim(), config(k="1"))
    daemon = start(remote.url)
    eventually(lambda: site.record().last_good == first)
    remote.push(claim(storage_class="slow"), config(k="2"))
    daemon.hook()
    eventually(lambda: daemon.metric("held_changes") == 1)
    site.kubectl("delete", "cm/settings")
    assert eventually(lambda: site.get("cm/settings"))["data"] == {"k": "1"}
    trailer = daemon.said("To approve: ")[0].partition("To approve: ")[2]
    eventually(lambda: trailer in daemon.page())
    remote.push(files={"README.md": ""}, message=f"Approve\n\n{trailer}")
    daemon.hook()
    eventually(lambda: daemon.metric("app_deployed") == 1)
    assert (site.get("cm/settings")["data"], daemon.metric("held_changes")) == ({"k": "2"}, 0)


def test_a_person_can_sync_roll_back_and_suspend_while_it_runs(site, remote, start):
    first = remote.push(config(k="1"))
    daemon = start(remote.url)
    eventually(lambda: site.record().last_good == first)
    second = remote.push(config(k="2"))
    assert site.run("sync").returncode == 0
    eventually(lambda: daemon.said(f"newest commit is {second[:8]}"))
    assert site.run("rollback").returncode == 0
    site.kubectl("delete", "cm/settings")
    assert eventually(lambda: site.get("cm/settings"))["data"] == {"k": "1"}
    assert site.run("suspend").returncode == 0
    remote.push(config(k="3"))
    daemon.hook()
    eventually(lambda: daemon.said("is suspended"))
    assert site.get("cm/settings")["data"] == {"k": "1"}
    assert site.run("resume").returncode == 0
    eventually(lambda: site.get("cm/settings")["data"] == {"k": "3"})


def test_a_stuck_app_delays_only_those_that_depend_on_it(site, remote, start):
    listed = apps(
        {"name": "stuck", "path": "a"},
        {"name": "free", "path": "b"},
        {"name": "after", "path": "c", "depends_on": ["stuck"]},
    )
    files = {"a/a.yaml": [deployment(image="web:missing")], "b/b.yaml": [config("b")], "c/c.yaml": [config("c")]}
    remote.push(files=listed | files)
    daemon = start(remote.url, app=False)
    eventually(lambda: site.get("cm/b") and daemon.said("depends on stuck") and site.image())
    assert not site.get("cm/c")
    remote.push(files={"a/a.yaml": [deployment()]})
    daemon.hook()
    eventually(lambda: site.get("cm/c"))
    assert site.ready() == 3


def test_windows_and_schedules_delay_a_deploy_and_say_until_when(site, remote, start):
    now = datetime.now(UTC)
    freeze = {"kind": "deny", "start": f"{now.minute} {now.hour} * * *", "duration": "2h"}
    listed = [
        {"name": site.name, "path": "a", "windows": [freeze]},
        {"name": "yearly", "path": "b", "schedule": "0 3 29 2 *"},
    ]
    remote.push(files=apps(*listed) | {"a/a.yaml": [config("a")], "b/b.yaml": [config("b")]})
    daemon = start(remote.url, app=False)
    eventually(lambda: daemon.said(f"closed until {now + timedelta(hours=2):%Y-%m-%d %H:%M} UTC"))
    eventually(lambda: daemon.said("-02-29 03:00 UTC"))
    assert not site.get("cm/a") and not site.get("cm/b")
    assert site.run("sync").returncode == 1
    assert site.run("sync", "--ignore-windows").returncode == 0
    eventually(lambda: daemon.metric("app_deployed", app=site.name) == 1)


def test_a_schedule_fetches_and_deploys_when_its_time_comes(site, remote, monkeypatch):
    monkeypatch.setattr("reconciler.api.windows.next_sync", lambda app, after: after + timedelta(seconds=0.3))
    site.state_namespace = site.namespace
    remote.push(files=apps({"name": site.name, "schedule": "0 3 * * *"}) | {"app.yaml": [config(k="1")]})
    selection = Selection(namespace=site.namespace)
    daemon = Daemon(
        Flags(remote.url, selection, site.kubeconfig, site.namespace, 3600, 60, 0, False, None, None, None, "")
    )
    (thread := threading.Thread(target=daemon.run)).start()
    try:
        eventually(lambda: site.get("cm/settings"))
        remote.push(config(k="2"))
        eventually(lambda: site.get("cm/settings")["data"] == {"k": "2"})
    finally:
        daemon.stop()
        thread.join()


def test_what_keeps_failing_is_reported_once_and_recovers_by_itself(site, remote, start):
    remote.push(files=apps({"name": site.name}) | {"app.yaml": [config()]})
    daemon = start(remote.url, "--interval", "200ms", app=False)
    eventually(lambda: len(remote.statuses()) == 1)
    needy = config("needy", annotations=wave(1))
    needy["metadata"]["namespace"] = later = f"{site.namespace}-later"
    remote.push(config(), needy)
    eventually(lambda: len(remote.statuses()) == 2)
    hidden = remote.folder.rename(remote.folder.with_name("hidden"))
    eventually(lambda: daemon.metric("failing", part="git"))
    hidden.rename(remote.folder)
    site.kubectl("create", "namespace", later)
    eventually(lambda: len(remote.statuses()) == 3)
    assert (len(daemon.said("does not exist")), len(daemon.said("git: file://"))) == (1, 1)
    remote.push(files={"reconciler.yaml": "apps: [{nmae: x}]"})
    eventually(lambda: daemon.said("reconciler.yaml:1"))
    site.kubectl("delete", "cm/settings")
    eventually(lambda: site.get("cm/settings"))


def test_arguments_that_do_not_fit_the_repository_end_it(remote, start):
    remote.push(config())
    daemon = start(remote.url, app=False)
    assert (daemon.process.wait(30), "name the app with --app" in daemon.text) == (2, True)


def test_a_deploy_that_was_cut_off_is_still_reverted_when_the_newest_commit_is_invalid(site, remote, start):
    first = remote.push(deployment())
    daemon = start(remote.url)
    eventually(lambda: site.record().last_good == first)
    remote.push(deployment(image="web:missing"))
    daemon.hook()
    eventually(lambda: site.image() == "web:missing")
    assert daemon.terminate() == 0
    remote.push(deployment(replicas=-1))
    start(remote.url, "--timeout", "3s")
    eventually(lambda: results(site) == ["synced", "interrupted", "rolled-back"])
    assert site.image() == "web:1"


def test_in_a_work_tree_it_stays_with_the_branch_that_it_started_on(site, start):
    site.commit(config(k="main"))
    daemon = start(site.folder, "--interval", "100ms")
    eventually(lambda: site.get("cm/settings"))
    site.git("switch", "-c", "experiment")
    site.commit(config(k="experiment"))
    site.git("branch", "--force", "main", newer := site.git("commit-tree", "-p", "main", "-m", "Empty", "main^{tree}"))
    eventually(
        lambda: newer[:8] in daemon.page() and "In sync" in daemon.page() and daemon.said("working tree differs")
    )
    assert site.get("cm/settings")["data"] == {"k": "main"}


def test_a_file_that_does_not_parse_is_reported_with_its_line(site, remote, start):
    remote.push(config())
    daemon = start(remote.url)
    eventually(remote.statuses)
    broken = remote.push(files={"app.yaml": "kind: ConfigMap\ndata: [\n"})
    daemon.hook()
    eventually(lambda: f"Failed {site.name} at {broken[:8]}" in remote.statuses())
    assert daemon.said("app.yaml:2: invalid YAML")
    assert "invalid YAML" in remote.git("show", f"reconciler/status:{site.name}/status.md")


def test_the_deployed_metric_is_0_while_a_newer_commit_is_on_its_way(site, remote, start):
    remote.push(deployment(replicas=1))
    daemon = start(remote.url)
    eventually(lambda: daemon.metric("app_deployed"))
    remote.push(deployment(image="web:unready", replicas=1))
    daemon.hook()
    eventually(lambda: site.image() == "web:unready")
    assert f'app_deployed{{app="{site.name}"}} 0' in daemon.metrics()
