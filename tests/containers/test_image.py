"""The image of deploy/Dockerfile, installed on the node with the manual's own commands and overlay."""

import json
import shutil
import subprocess

import httpx
import pytest

from tests.containers import image
from tests.containers.git_server import git_server
from tests.containers.manifests import web
from tests.containers.traffic import Traffic
from tests.harness import eventually
from tests.manifests import config, service
from tests.running import SECRET, Remote
from tests.test_docs import blocks

DAEMON = "app.kubernetes.io/name=reconciler"


@pytest.fixture(scope="module", autouse=True)
def loaded_image(node):
    assert image.ARCHIVE.exists(), "Run `make build/image.tar` first."
    node.load(image.ARCHIVE)


@pytest.fixture
def remote(site, node):
    served = Remote(site)
    with git_server(node, served.folder.parent):
        yield served
    print(site.kubectl("get", "events"), logs(site))


@pytest.fixture
def overlay(site, node, remote, tmp_path):
    """The folder that a reader of the manual has made, whose key the git server knows."""
    shutil.copytree(image.ROOT / "deploy", tmp_path / "deploy")
    (folder := tmp_path / "overlay").mkdir()
    commands = blocks("sh", "installing")[-1].replace("git.example.com", node.address)
    subprocess.run(["sh", "-ec", commands], cwd=folder, check=True)
    shutil.copy(folder / "id_ed25519.pub", remote.folder.with_name("authorized_keys"))
    url = f"git@{node.address}:{remote.folder.name}"
    (folder / "reconciler.env").write_text(
        f"REPOSITORY={url}\nRECONCILER_WEBHOOK_SECRET={SECRET}\nRECONCILER_SOAK=0s\n"
    )
    (folder / "kustomization.yaml").write_text(blocks("yaml", "installing")[-1].replace("shop", site.namespace))
    site.state_namespace = site.namespace
    return folder


def logs(site):
    return site.kubectl("logs", "-l", DAEMON, "--tail=-1", check=False)


def test_the_daemon_deploys_a_push_over_ssh(site, remote, overlay):
    apps = [
        {"name": site.name, "path": "web"},
        {"name": "kustomized", "path": "kustomized"},
        {"name": "charted", "path": "charted"},
    ]
    files = {
        "reconciler.yaml": json.dumps({"apps": apps}),
        "web/app.yaml": [web("web:1"), service()],
        "kustomized/kustomization.yaml": "configMapGenerator: [{name: kustomized, literals: [k=v]}]",
        "charted/Chart.yaml": "{apiVersion: v2, name: charted, version: 1.0.0}",
        "charted/templates/settings.yaml": [config("{{ .Chart.Name }}")],
    }
    first = remote.push(files=files)
    site.kubectl("apply", "-k", overlay)
    eventually(lambda: all(site.record(app["name"]).last_good == first for app in apps), 90)
    eventually(lambda: site.ready(DAEMON) == 2)
    assert site.get("cm/charted")
    site.kubectl("exec", "deploy/reconciler", "--", "sops", "--version", "--disable-version-check")

    with Traffic(site) as traffic:
        second = remote.push(files={"web/app.yaml": [web("web:2"), service()]})
        webhook = f"http://{site.get('svc/reconciler')['spec']['clusterIP']}:8080/webhook"
        assert httpx.post(webhook, headers={"X-Gitlab-Token": SECRET}, trust_env=False).status_code == 202
        eventually(lambda: site.record().last_good == second, 90)
    assert (traffic.lost, set(traffic.answers)) == (0, {"1", "2"})
    eventually(lambda: any(second[:7] in subject for subject in remote.statuses()))
    assert {json.loads(line)["level"] for line in logs(site).splitlines()} == {"info"}


@pytest.mark.parametrize(
    ("emptied", "complaint"),
    [("known_hosts", "Host key verification failed"), ("authorized_keys", "Permission denied (publickey)")],
)
def test_the_daemon_says_which_key_is_missing(site, remote, overlay, emptied, complaint):
    remote.push(config(), files={"reconciler.yaml": json.dumps({"apps": [{"name": site.name}]})})
    files = {"known_hosts": overlay / "known_hosts", "authorized_keys": remote.folder.with_name("authorized_keys")}
    files[emptied].write_text("")
    site.kubectl("apply", "-k", overlay)
    eventually(lambda: complaint in logs(site))
    assert (site.ready(DAEMON), site.get("cm/settings")) == (0, None)
