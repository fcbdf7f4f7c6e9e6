"""A deploy is killed between its writes and its note of them, and then git goes back."""

import json
import subprocess

import pytest

from tests.harness import only
from tests.killing import killed_after
from tests.manifests import config, definition, deployment, meta


def policy(**rules):
    head = {"apiVersion": "networking.k8s.io/v1", "kind": "NetworkPolicy", "metadata": meta("fence")}
    return head | {"spec": {"podSelector": {}, **rules}}


def cut_off(site, write, *manifests):
    site.commit(*manifests)
    killed = subprocess.Popen([*killed_after(write), *site.command("sync")[1:]], cwd=site.folder)
    assert killed.wait() == -9
    site.shorten_leases(killed)


@pytest.mark.parametrize("how", ["sync", "rollback"])
def test_its_writes_are_undone_with_what_the_server_derived_from_them(site, how):
    first = (deployment(replicas=0), config(at="0"), policy())
    revision = site.deploy(*first).revision
    egress = [{"ports": [{"port": 53}]}]
    cut_off(site, "PATCH /deployments/", deployment(image="web:2", replicas=0), config(at="1"), policy(egress=egress))

    def state():
        fence = json.loads(site.kubectl("get", "netpol/fence", "-o", "json"))
        return site.image(), site.get("cm/settings")["data"], fence["spec"]["policyTypes"]

    assert state() == ("web:2", {"at": "1"}, ["Ingress", "Egress"])
    if how == "sync":
        assert [change.drift for change in site.deploy(*first).changes] == [False] * 3
        site.assert_settled()
    else:
        assert site.run("rollback", "--to", revision).returncode == 0
    assert state() == ("web:1", {"at": "0"}, ["Ingress"])


def test_a_crd_that_it_upgraded_is_not_downgraded(site):
    group = f"{site.name}.example.com"
    revision = site.deploy(definition(group, properties={"old": {"type": "string"}})).revision
    newer = definition(group, properties={"old": {"type": "string"}, "added": {"type": "string"}})
    cut_off(site, "PATCH /customresourcedefinitions/", newer)
    assert "never downgraded" in site.run("rollback", "--to", revision).stdout
    assert '"added"' in site.kubectl("get", f"crd/queues.{group}", "-o", "json")


def test_what_it_never_reached_is_as_before(site):
    first = (deployment(replicas=0), config(at="0"))
    site.deploy(*first)
    cut_off(site, "PATCH /configmaps/", deployment(image="web:2", replicas=0), config(at="1"))
    assert only(site.deploy(*first)).key.kind == "ConfigMap"
    site.kubectl("set", "image", "deploy/web", "main=web:3")
    assert only(site.plan()).drift
