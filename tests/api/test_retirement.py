"""`reconciler retire`."""

import json

import pytest

from reconciler.api import retirement
from reconciler.model.errors import UsageError
from tests.harness import eventually, said
from tests.manifests import claim, config, definition, deployment, mounting


def retire(site, **options):
    with site.project() as project:
        return project.retire(**{"status_commit": False, "timeout": 60} | options)


def leftovers(site):
    found = [*site.find("Secret"), *site.find("Lease")]
    return [one.key.name for one in found if one.key.name.startswith(f"reconciler.{site.name}")]


def test_it_plans_first_and_data_needs_its_own_approval_even_once_git_has_dropped_the_app(site):
    site.state_namespace = site.namespace
    listed = {"apps": [{"name": site.name, "path": "app"}]}
    manifests = [deployment(replicas=1, pod=mounting("data")), claim(), config()]
    site.deploy(files={"reconciler.yaml": json.dumps(listed), "app/a.yaml": manifests})
    site.commit(files={"reconciler.yaml": "apps: []", "app/a.yaml": None})
    plan, deployed = retire(site), site.record().applied
    assert {change.key.kind: change.held for change in plan.changes} == {
        "Deployment": False,
        "ConfigMap": False,
        "PersistentVolumeClaim": True,
    }
    assert site.get("cm/settings")
    assert retire(site, yes=True).result == "held"
    assert (bool(site.get("deploy/web")), bool(site.get("pvc/data")), bool(site.record().binding)) == (
        False,
        True,
        True,
    )
    assert (site.record().applied, site.record().last_good, site.record().suspended) == (deployed, deployed, True)
    eventually(lambda: not site.find("Pod"))
    outcome = retire(site, approve=[f"PersistentVolumeClaim/{site.namespace}/data"])
    assert (outcome.result, outcome.unfinished, leftovers(site)) == ("synced", False, [])
    eventually(lambda: not site.get("pvc/data"))


def test_its_objects_can_be_left_running(site):
    site.state_namespace = site.namespace
    site.deploy(config())
    with pytest.raises(UsageError, match="--yes"):
        retire(site, keep_objects=True)
    assert retire(site, keep_objects=True, yes=True).result == "synced"
    assert site.get("cm/settings") and leftovers(site) == []


def test_an_app_that_a_daemon_serves_is_left_alone(site, remote, start, monkeypatch):
    monkeypatch.setattr(retirement, "DURATION", -1)
    remote.push(config())
    start(remote.url)
    eventually(lambda: site.record().last_good)
    assert "would deploy it again" in said(retire(site, yes=True).errors)
    assert site.get("cm/settings")


def test_a_charts_crds_outlive_both_its_upgrade_and_its_retirement(site, programs):
    group = f"{site.name}.example.com"
    chart = {"Chart.yaml": "{apiVersion: v2, name: c, version: 1.0.0}", "templates/a.yaml": [config()]}
    site.deploy(files=chart | {"crds/a.yaml": [definition(group)], "crds/b.yaml": [definition(group, "Topic")]})
    upgrade = site.deploy(files={"crds/b.yaml": None})
    assert (upgrade.changes, "a chart's CRD" in said(upgrade.warnings)) == ((), True)
    assert [change.key.kind for change in retire(site, yes=True).changes] == ["ConfigMap"]
    assert not site.record().binding
    site.kubectl("delete", "--wait=false", f"crd/queues.{group}", f"crd/topics.{group}")
