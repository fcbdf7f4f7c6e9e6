"""Notifications from daemons and from `sync`, to a real webhook and mail server."""

import json

import pytest

from tests.harness import eventually
from tests.listeners import Mailbox, Webhook
from tests.manifests import claim, config, deployment


def words(webhook):
    return [title.split(": ")[1] for title in webhook.titles]


@pytest.mark.long
def test_two_replicas_and_their_successor_tell_of_each_trouble_once(site, remote, start, webhook):
    options = {"environment": {"RECONCILER_NOTIFY": webhook.url}}
    good = remote.push(deployment(replicas=1), claim())
    daemons = [start(remote.url, "--timeout", "2s", **options) for _ in range(2)]
    eventually(lambda: site.record().last_good == good and all(one.metric("app_healthy") == 1 for one in daemons))

    remote.push(deployment(image="web:missing", replicas=1), claim(), message="Bad release")
    daemons[0].hook()
    eventually(lambda: webhook.messages)
    assert "Bad release" in webhook.titles[0] and "ImagePullBackOff" in webhook.messages[0]["message"]
    assert [one.terminate() for one in daemons] == [0, 0]
    remote.push(files={"README.md": "Notes"})
    daemon = start(remote.url, **options)

    (pod,) = eventually(lambda: len(site.pods()) == 1 and site.crash())
    eventually(lambda: len(webhook.messages) == 2)
    assert f"logs {pod}" in webhook.messages[1]["message"] and daemon.metric("app_healthy") == 0
    remote.push(deployment(image="web:2", replicas=1))
    daemon.hook()
    eventually(lambda: len(webhook.messages) == 4)
    assert words(webhook) == ["Reverted", "Unhealthy", "Held for approval", "Recovered"]
    assert "Reconciler-Approve" in webhook.messages[2]["message"] and daemon.metric("app_healthy") == 1
    assert "s3cr3t" not in daemon.text + daemon.page()


@pytest.mark.long
def test_a_channel_that_fails_delays_no_deploy_and_no_other_channel_and_gets_its_notice_later(
    site, remote, start, webhook
):
    listing = {"apps": [{"name": site.name, "path": "app", "notify": ["shop-team", "nobody"]}]}
    first = remote.push(files={"reconciler.yaml": json.dumps(listing), "app/a.yaml": [config(k="1"), claim()]})
    with Webhook() as broken, Webhook() as strangers:
        broken.status = 500
        broken.open.clear()
        variables = {
            "RECONCILER_NOTIFY": broken.url,
            "RECONCILER_NOTIFY_SHOP_TEAM": webhook.url,
            "RECONCILER_NOTIFY_OTHERS": strangers.url,
        }
        daemon = start(remote.url, app=False, environment=variables)
        eventually(lambda: site.record().last_good == first)
        remote.push(files={"app/a.yaml": [config(k="1")]})
        daemon.hook()
        eventually(lambda: broken.tries and webhook.messages)
        last = remote.push(files={"app/a.yaml": [config(k="2")]})
        daemon.hook()
        eventually(lambda: site.record().last_good == last)
        broken.open.set()
        eventually(lambda: "URL 1 of RECONCILER_NOTIFY (JSON) refused" in daemon.page())
        broken.status = 200
        eventually(lambda: "RECONCILER_NOTIFY_NOBODY" in daemon.page())
        assert (words(broken), words(webhook), strangers.tries) == (["Held for approval"], ["Held for approval"], 0)


def test_drift_that_keeps_returning_is_told_and_a_single_repair_is_not(site, remote, start, webhook):
    first = remote.push(config(k="git"))
    start(remote.url, environment={"RECONCILER_NOTIFY": webhook.url})
    eventually(lambda: site.record().last_good == first)
    for _ in range(3):
        assert not webhook.messages
        site.kubectl("patch", "cm/settings", "-p", '{"data": {"k": "x7Kq9"}}')
        eventually(lambda: site.get("cm/settings")["data"]["k"] == "git")
    (message,) = eventually(lambda: webhook.messages)
    assert "kubectl-patch keeps changing it back" in message["message"] and "x7Kq9" not in str(message)


def test_a_sync_by_hand_mails_a_failure_once_and_then_its_end(site, monkeypatch):
    with Mailbox() as mailbox:
        monkeypatch.setenv("RECONCILER_NOTIFY", mailbox.url)
        site.deploy(config())
        site.commit(files={"app.yaml": "kind: ["}, message="<b>Break</b> it")
        assert [site.sync().result for _ in range(2)] == ["failed", "failed"]
        site.deploy(config(k="2"))
    assert [message["Subject"].split(": ")[1] for message in mailbox.messages] == ["Cannot deploy", "Recovered"]
    assert "invalid YAML" in mailbox.messages[0].get_body(["plain"]).get_content()


def test_a_url_that_cannot_be_used_is_refused_by_its_place_and_not_quoted(site, monkeypatch):
    monkeypatch.setenv("RECONCILER_NOTIFY_TEAM", "json://127.0.0.1:1/ nonsense://s3cr3t")
    site.commit(config())
    for verb in ("sync", "run"):
        done = site.run(verb)
        assert (done.returncode, "URL 2 of RECONCILER_NOTIFY_TEAM" in done.stderr, "s3cr3t" in done.stderr) == (
            2,
            True,
            False,
        )
    assert site.get("cm/settings") is None


@pytest.mark.long
def test_a_daemon_that_starts_while_git_is_down_tells_of_an_outage(site, remote, start, webhook):
    first = remote.push(deployment(replicas=1))
    daemon = start(remote.url)
    eventually(lambda: site.record().last_good == first)
    daemon.terminate()
    away = remote.folder.rename(remote.folder.with_name("away.git"))
    site.crash()
    daemon = start(remote.url, environment={"RECONCILER_NOTIFY": webhook.url})
    eventually(lambda: webhook.messages)
    assert "1 unhealthy" in daemon.page() and f'app_healthy{{app="{site.name}"}} 0' in daemon.metrics()
    away.rename(remote.folder)
    second = remote.push(deployment(image="web:2", replicas=1))
    daemon.hook()
    eventually(lambda: site.record().last_good == second and daemon.metric("app_healthy") == 1)
    assert words(webhook) == ["Unhealthy"]
