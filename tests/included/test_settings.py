"""What the tools' objects say about when and what to deploy."""

import tempfile
import time

import pytest

from tests.harness import eventually, said
from tests.included.tools import URL, changes
from tests.manifests import config, deployment, job, secret
from tests.source.chart_server import helm, package, serving


def value(site, name="settings"):
    live = site.get(f"cm/{name}")
    return live and live["data"]["k"]


def test_an_app_that_does_not_prune_keeps_what_git_drops(tool, site):
    site.commit(files={"cluster/a.yaml": [tool.app("shop", prune=False)], "shop/a.yaml": [config(), config("old")]})
    tool.sync()
    site.commit(files={"shop/a.yaml": [config()]})
    assert (tool.sync()["shop"].result, bool(site.get("cm/old"))) == ("synced", True)


def test_an_app_that_becomes_unsupported_keeps_its_objects_and_the_others_go_on(tool, site):
    files = {"shop/a.yaml": [config("shop")], "blog/a.yaml": [config(k="1")]}
    site.commit(files={"cluster/a.yaml": [tool.app("shop"), tool.app("blog")], **files})
    tool.sync()
    odd = tool.app("shop")
    if tool.flag == "flux":
        odd["spec"]["sourceRef"]["kind"] = "Bucket"
    else:
        odd["spec"]["source"]["plugin"] = {"name": "cue"}
    site.commit(files={"cluster/a.yaml": [odd, tool.app("blog")], "blog/a.yaml": [config(k="2")]})
    synced = tool.sync()
    assert (synced["shop"].result, synced["shop"].changes, synced["blog"].result) == ("failed", (), "synced")
    assert (synced["shop"].errors[0].file, bool(site.get("cm/shop")), value(site)) == ("cluster/a.yaml", True, "2")


def test_a_suspended_kustomization_is_not_synced(flux, site):
    files = {"shop/a.yaml": [config(k="1"), flux.app("inner")], "inner/a.yaml": [config("inner")]}
    site.commit(files={"cluster/a.yaml": [flux.app("shop", suspend=True)], **files})
    assert changes(flux.plan()["shop"]) == [("create", "settings")]
    assert (flux.sync()["shop"].applied, value(site)) == (False, None)
    assert "git suspends" in flux.run("sync", *flux.flags, "--app", f"{site.namespace}-inner").stdout


def test_a_suspended_kustomization_holds_back_its_dependents_only_while_it_lacks_a_change(flux, site):
    def commit(base, shop, **spec):
        apps = [flux.app("base", **spec), flux.app("shop", dependsOn=[{"name": "base"}])]
        files = {"base/a.yaml": [config("base", k=base)], "shop/a.yaml": [config(k=shop)]}
        site.commit(files={"cluster/a.yaml": apps, **files})
        return flux.sync()["shop"].result, value(site)

    assert commit("1", "1") == ("synced", "1")
    assert commit("1", "2", suspend=True) == ("synced", "2")
    assert commit("2", "3", suspend=True) == ("failed", "2")


def test_a_source_whose_commits_flux_verifies_is_planned_and_not_deployed_without_signers(flux, site):
    site.git("remote", "add", "upstream", URL)
    spec = {"url": URL, "ref": {"branch": "main"}, "verify": {"secretRef": {"name": "keys"}}}
    source = {"apiVersion": "source.toolkit.fluxcd.io/v1", "kind": "GitRepository", "spec": spec}
    source["metadata"] = {"name": "flux-system", "namespace": "flux-system"}
    site.commit(files={"cluster/a.yaml": [flux.app("shop"), source], "shop/a.yaml": [config(k="1")]})
    plan, synced = flux.plan()["shop"], flux.sync()["shop"]
    assert (synced.result, value(site)) == ("failed", None)
    assert changes(plan) == [("create", "settings")]
    assert "--signers" in said(plan.warnings) and "--signers" in said(synced.errors)


def test_a_chart_whose_signature_flux_verifies_is_planned_and_not_deployed(flux, site, tmp_path):
    package(tmp_path, "1.0.0")
    with serving(tmp_path) as (url, _):
        helm("repo", "index", tmp_path, "--url", url)
        repository, release = flux.release("db", url, "1.0.0")
        release["spec"]["chart"]["spec"]["verify"] = {"provider": "cosign"}
        site.commit(files={"cluster/a.yaml": [repository, release]})
        plan, synced = flux.plan()["db-chart"], flux.sync()["db-chart"]
    assert (plan.result, synced.result, synced.applied) == ("planned", "failed", False)
    assert "remove its verify" in said(plan.warnings) and "remove its verify" in said(synced.errors)


def test_the_daemon_leaves_an_application_without_automated_sync_to_the_sync_command(argo, site, remote, start):
    apps = [argo.app("shop", syncPolicy={}), argo.app("blog")]
    for app in apps:
        app["spec"]["source"]["repoURL"] = remote.url
    remote.push(files={"cluster/a.yaml": apps, "shop/a.yaml": [config(k="1")], "blog/a.yaml": [config("blog", k="1")]})
    daemon = start(remote.url, *argo.flags, app=False)
    eventually(lambda: value(site, "blog") and "no automated sync" in daemon.page())
    assert value(site) is None
    assert (argo.run("sync", remote.url, *argo.flags, "--app", "shop").returncode, value(site)) == (0, "1")
    remote.push(files={"shop/a.yaml": [config(k="2")], "blog/a.yaml": [config("blog", k="2")]})
    daemon.hook()
    eventually(lambda: value(site, "blog") == "2")
    time.sleep(1)
    assert value(site) == "1"


def test_a_projects_limits_bind_its_apps(argo, site):
    project = argo.app_project("small", namespaceResourceBlacklist=[{"group": "", "kind": "Secret"}])
    files = {"shop/a.yaml": [config(k="1"), secret(a="b")]}
    site.commit(files={"cluster/a.yaml": [project, argo.app("shop", project="small")], **files})
    synced = argo.sync()["shop"]
    assert (synced.result, "small" in said(synced.errors), value(site)) == ("failed", True, None)


def test_a_project_that_only_the_cluster_has_binds_its_apps_too(argo, site):
    site.commit(files={"cluster/a.yaml": [argo.app("shop", project="small")], "shop/a.yaml": [secret(a="b")]})
    assert "neither git nor the cluster has" in said(argo.plan()["shop"].errors)
    argo.store(argo.app_project("small", namespaceResourceBlacklist=[{"group": "", "kind": "Secret"}]), {})
    assert "project small does not allow the kind Secret" in said(argo.sync()["shop"].errors)
    site.commit(files={"shop/a.yaml": [config(k="1")]})
    assert (argo.sync()["shop"].result, value(site)) == ("synced", "1")


def test_the_fields_of_an_ignored_manager_are_left_to_it_and_no_others(argo, site):
    def deployed(image, **values):
        site.commit(
            files={"cluster/a.yaml": [app], "shop/a.yaml": [config(**values), deployment(image=image, replicas=1)]}
        )
        assert argo.sync()["shop"].result == "synced"
        return site.image(), site.get("cm/settings")["data"]

    app = argo.app("shop", ignoreDifferences=[{"group": "*", "kind": "*", "managedFieldsManagers": ["tuner"]}])
    deployed("web:1", k="1", other="1")
    site.kubectl("patch", "cm/settings", "--field-manager=tuner", "-p", '{"data": {"k": "tuned"}}')
    site.kubectl("set", "image", "deploy/web", "main=web:tuned", "--field-manager=tuner")
    assert argo.plan()["shop"].changes == ()
    assert deployed("web:2", k="2", other="2") == ("web:tuned", {"k": "tuned", "other": "2"})
    assert deployed("web:3", k="3", other="3") == ("web:tuned", {"k": "tuned", "other": "3"})


@pytest.mark.parametrize("rule", [{"managedFieldsManagers": ["rotator"]}, {"jsonPointers": ["/stringData/password"]}])
def test_an_ignored_key_of_a_secret_is_kept_although_git_writes_it_as_text(argo, site, rule):
    app = argo.app("shop", ignoreDifferences=[{"kind": "Secret", **rule}])
    site.commit(files={"cluster/a.yaml": [app], "shop/a.yaml": [secret(password="placeholder")]})
    argo.sync()
    site.kubectl("patch", "secret/credentials", "--field-manager=rotator", "-p", '{"data": {"password": "cmVhbA=="}}')
    assert (argo.sync()["shop"].result, site.get("secret/credentials")["data"]) == ("synced", {"password": "cmVhbA=="})


def test_without_self_heal_a_daemon_that_starts_leaves_drift_and_still_deploys_a_change(argo, site, remote, start):
    app = argo.app("shop", syncPolicy={"automated": {}})
    app["spec"]["source"]["repoURL"] = remote.url
    remote.push(files={"cluster/a.yaml": [app], "shop/a.yaml": [config(k="1")]})
    assert argo.run("sync", remote.url, *argo.flags).returncode == 0
    site.kubectl("patch", "cm/settings", "-p", '{"data": {"k": "hotfix"}}')
    daemon = start(remote.url, *argo.flags, app=False)
    eventually(lambda: daemon.said("turns repairs off"))
    assert value(site) == "hotfix"
    remote.push(files={"shop/a.yaml": [config(k="2")]})
    daemon.hook()
    eventually(lambda: value(site) == "2")


def test_ignored_differences_are_left_alone(argo, site):
    app = argo.app("shop", ignoreDifferences=[{"kind": "ConfigMap", "jsonPointers": ["/data/k"]}])
    site.commit(files={"cluster/a.yaml": [app], "shop/a.yaml": [config(k="1")]})
    argo.sync()
    site.kubectl("patch", "cm/settings", "-p", '{"data": {"k": "2"}}')
    assert (argo.plan()["shop"].changes, argo.sync()["shop"].applied, value(site)) == ((), False, "2")


def test_a_repair_a_revert_and_a_rollback_use_the_version_that_a_range_had(
    flux, site, remote, start, tmp_path, monkeypatch
):
    def forget_ranges():
        monkeypatch.setenv("XDG_CACHE_HOME", tempfile.mkdtemp(dir=tmp_path))

    def publish(version):
        package(tmp_path, version)
        helm("repo", "index", tmp_path, "--url", url)

    def versions():
        return sorted(one.key.name for one in site.find("cm") if one.key.name.startswith("db-"))

    with serving(tmp_path) as (url, _):
        publish("1.0.0")
        remote.push(files={"cluster/db.yaml": flux.release("db", url, "1.x")})
        daemon = start(remote.url, *flux.flags, app=False)
        eventually(lambda: versions() == ["db-1.0.0"] and daemon.metric("app_deployed"))
        publish("1.1.0")
        site.kubectl("delete", "cm/db-1.0.0")
        assert eventually(versions) == ["db-1.0.0"]
        daemon.terminate()
        forget_ranges()
        assert "1.x is version 1.1.0" in flux.run("plan", remote.url, *flux.flags).stdout
        assert (flux.run("sync", remote.url, *flux.flags).returncode, versions()) == (0, ["db-1.1.0"])

        site.write({"../broken/Chart.yaml": "{apiVersion: v2, name: db, version: 1.2.0}"})
        site.write({"../broken/templates/a.yaml": [job(image="migrate:crash")]})
        helm("package", site.folder.parent / "broken", "--destination", tmp_path)
        helm("repo", "index", tmp_path, "--url", url)
        site.kubectl("delete", "cm/db-1.1.0")
        forget_ranges()
        done = flux.run("sync", remote.url, *flux.flags)
        assert ("Reverted" in done.stdout, versions()) == (True, ["db-1.1.0"])
        name = f"{site.namespace}-db-chart"
        assert (flux.run("rollback", "--app", name).returncode, versions()) == (0, ["db-1.0.0"])
