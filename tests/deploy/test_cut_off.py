"""A deploy is killed between its writes and its note of them, and then git goes back."""

import json
import subprocess

import pytest

from tests.harness import only
from tests.jobs import jobs_run
from tests.killing import killed_after
from tests.manifests import config, definition, deployment, env, job, meta, wave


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


_TAKES_A_PUT = {"strategy": {"type": "Recreate"}, "container": env(A="1")}
_REPEATS = {"container": {"env": [{"name": "A", "value": "1"}, {"name": "A", "value": "2"}]}, "minReadySeconds": 5}


@pytest.mark.parametrize(("method", "change"), [("PUT", _TAKES_A_PUT), ("PATCH", _TAKES_A_PUT), ("PUT", _REPEATS)])
def test_an_update_of_several_writes_is_undone_after_any_of_them(site, method, change):
    site.deploy(deployment(replicas=0))
    spec = site.get("deploy/web")["spec"]
    cut_off(site, f"{method} /deployments/", deployment(replicas=0, **change))
    assert site.get("deploy/web")["spec"] != spec
    site.deploy(deployment(replicas=0))
    assert site.get("deploy/web")["spec"] == spec
    site.assert_settled()


def test_a_field_that_it_was_taking_from_a_person_goes(site):
    site.deploy(config(at="0"))
    site.kubectl("patch", "cm/settings", "-p", '{"data":{"debug":"on"}}')
    cut_off(site, "PATCH /configmaps/", config(at="0", debug="off"))
    site.deploy(config(at="0"))
    assert site.get("cm/settings")["data"] == {"at": "0"}


@pytest.mark.parametrize(("then", "runs"), [("migrate:1", []), ("migrate:2", ["migrate"])])
def test_a_job_that_has_run_and_gone_runs_only_if_its_change_stays(site, then, runs):
    def manifests(at, image):
        return config(at=at), job(image=image, annotations=wave(1))

    site.deploy(*manifests("0", "migrate:1"))
    site.kubectl("delete", "job/migrate")
    with jobs_run(site) as since:
        since()
        cut_off(site, "PATCH /configmaps/", *manifests("1", "migrate:2"))
        site.deploy(*manifests("0", then))
        assert since() == runs


def test_a_job_that_it_created_in_place_of_one_that_has_gone_is_not_taken_for_that_one(site):
    site.deploy(job(image="migrate:1"))
    site.kubectl("delete", "job/migrate")
    cut_off(site, "PATCH /jobs/", job(image="migrate:2"))
    site.deploy(job(image="migrate:1"))
    assert site.get("job/migrate")["spec"]["template"]["spec"]["containers"][0]["image"] == "migrate:1"


@pytest.mark.parametrize("goes", ["before", "after"])
def test_a_job_that_has_run_and_gone_does_not_run_after_a_failed_deploy_that_never_reached_it(site, goes):
    first = job(annotations=wave(1))
    site.deploy(first)
    if goes == "before":
        site.kubectl("delete", "job/migrate")
    site.commit(job("check", image="check:crash"), job(image="migrate:2", annotations=wave(1)))
    assert site.sync().result == "rolled-back"
    if goes == "after":
        site.kubectl("delete", "job/migrate")
    site.deploy(first)
    assert site.get("job/migrate") is None
