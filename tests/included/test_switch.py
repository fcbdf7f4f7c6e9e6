"""Plans while Flux or Argo CD still deploys, the switch, and the way back."""

import pytest

from tests.harness import eventually, said
from tests.hosted import Hosted
from tests.included.tools import HELM, changes
from tests.manifests import claim, config, deployment, job, secret
from tests.source.chart_server import helm, serving


def running(tool, *manifests):
    app = tool.app("shop")
    tool.site.commit(files={"cluster/shop.yaml": [app], "shop/a.yaml": manifests})
    tool.deploys(app, *manifests)
    return app


def test_a_plan_shows_what_git_changes_and_deletes_but_no_adoption_and_writes_nothing(tool, site):
    running(tool, config(k="1"), config("old"), deployment(replicas=1), claim())
    eventually(site.ready)
    plan = tool.plan()["shop"]
    assert (plan.changes, plan.errors, plan.unchanged) == ((), (), 4)
    before = tool.stored()
    site.commit(files={"shop/a.yaml": [config(k="2"), config("new"), deployment(image="web:2", replicas=1)]})
    plan = tool.plan()["shop"]
    expected = [("create", "new"), ("delete", "data"), ("delete", "old"), ("update", "settings"), ("update", "web")]
    assert (changes(plan), [one.key.name for one in plan.changes if one.held]) == (expected, ["data"])
    assert [field.path for one in plan.changes if one.key.name == "settings" for field in one.diff] == ["data.k"]
    assert not any(one.adopt or one.drift for one in plan.changes)
    assert tool.stored() == before


def test_what_another_app_of_the_tool_has_taken_is_not_deleted_and_its_own_objects_are_adopted_aloud(tool, site):
    running(tool, config(), config("moved"))
    tool.deploys(tool.app("other"), config("moved"), config("theirs"))
    site.commit(files={"shop/a.yaml": [config(), config("theirs")]})
    assert [(one.key.name, one.adopt) for one in tool.plan()["shop"].changes] == [("theirs", True)]


def test_an_object_that_moves_between_two_of_its_apps_is_not_deleted(tool, site):
    shop = running(tool, config(), claim())
    uid = site.get("pvc/data")["metadata"]["uid"]
    files = {"shop/a.yaml": [config()], "store/a.yaml": [claim()]}
    site.commit(files={"cluster/shop.yaml": [shop, tool.app("store")], **files})
    assert not any(one.action == "delete" for plan in tool.plan().values() for one in plan.changes)
    assert {one.result for one in tool.sync().values()} == {"synced"}
    assert site.get("pvc/data")["metadata"]["uid"] == uid


def test_the_switch_restarts_no_pod_and_the_tool_can_take_its_objects_back(tool, site):
    manifests = config(k="1"), deployment(replicas=2)
    app = running(tool, *manifests, config("old"))
    pods = eventually(lambda: site.ready() == 2 and sorted(site.pods()))
    site.commit(files={"shop/a.yaml": manifests})
    synced = tool.sync()["shop"]
    assert (synced.result, site.get("cm/old")) == ("synced", None)
    plan = tool.plan()["shop"]
    assert (plan.changes, plan.warnings) == ((), ())
    assert tool.run("retire", "--app", synced.name, "--yes", "--keep-objects").returncode == 0
    tool.deploys(app, *manifests)
    assert sorted(site.pods()) == pods


def test_a_release_of_helm_controller_is_planned_and_adopted_without_its_hooks(flux, site, tmp_path):
    hook = job(annotations={"helm.sh/hook": "pre-install,pre-upgrade"})
    numbered = config(k="{{ .Release.Revision }}")
    labels = {f"{HELM}/name": "db", f"{HELM}/namespace": site.namespace}

    def publish(version, *manifests, labels=None):
        marked = [one | {"metadata": one["metadata"] | ({"labels": labels} if labels else {})} for one in manifests]
        chart = f"{{apiVersion: v2, name: db, version: {version}}}"
        site.write({"../db/Chart.yaml": chart, "../db/templates/a.yaml": [*marked, hook]})
        helm("package", site.folder.parent / "db", "--destination", tmp_path)

    # Flux adds its labels in a post-renderer.
    publish("1.0.0", numbered, config("old"), labels=labels)
    cluster = "--kubeconfig", site.kubeconfig, "-n", site.namespace
    for _ in range(3):
        helm("upgrade", "--install", "db", tmp_path / "db-1.0.0.tgz", *cluster)
    ran = site.get("job/migrate")["metadata"]["uid"]
    publish("1.0.0", numbered, config("old"))
    publish("1.1.0", config(k="3"))
    with serving(tmp_path) as (url, _):
        helm("repo", "index", tmp_path, "--url", url)
        release = flux.release("db", url, "1.0.0")
        flux.store(release[1], {"storageNamespace": site.namespace, "history": [{"name": "db", "version": 3}]})
        site.commit(files={"cluster/db.yaml": flux.release("db", url, "1.1.0")})
        (plan,) = flux.plan().values()
        assert changes(plan) == [("delete", "old")]
        site.commit(files={"cluster/db.yaml": release})
        (plan,) = flux.plan().values()
        assert (plan.changes, plan.errors) == ((), ())
        assert [one.result for one in flux.sync().values()] == ["synced"]
    assert site.get("job/migrate")["metadata"]["uid"] == ran
    # As helm-controller does.
    helm("upgrade", "db", tmp_path / "db-1.0.0.tgz", "--force-conflicts", *cluster)
    assert site.get("cm/settings")["data"] == {"k": "4"}


def test_a_daemon_that_only_plans_comments_on_pull_requests_and_writes_nothing(tool, site, gitea, bot, start):
    hosted, app = Hosted(gitea, site, bot), tool.app("shop")
    tool.deploys(app, config(k="1"), config("old"))
    hosted.push(files={"cluster/shop.yaml": [app], "shop/a.yaml": [config(k="1"), config("old")]})
    if tool.flag == "argocd":
        app["spec"]["source"]["repoURL"] = hosted.url
        hosted.push(files={"cluster/shop.yaml": [app]})
    before = tool.stored()
    daemon = start(hosted.url, *hosted.flags, *tool.flags, "--plan-only", app=False, environment=hosted.environment)
    number, head = hosted.propose("change", files={"shop/a.yaml": [config(k="2")]})
    gone, _ = hosted.propose("remove", files={"cluster/shop.yaml": [tool.app("blog")], "blog/a.yaml": [config("blog")]})
    daemon.hook()
    eventually(lambda: hosted.latest(head, "plan")[0] == "success")
    (comment,) = eventually(lambda: hosted.comments(number))
    assert ("data.k" in comment, "old" in comment, "adopt the" in comment) == (True, True, False)
    (comment,) = eventually(lambda: hosted.comments(gone))
    assert "may delete these with the app" in comment
    gitea.merge(hosted.repo, number)
    daemon.hook()
    eventually(lambda: len(daemon.said("The newest commit")) == 2)
    daemon.terminate()
    assert (tool.stored(), hosted.status_report()) == (before, {})


@pytest.mark.parametrize("settings", [{"url": "https://app.${DOMAIN}"}, {"url": "${DOMAIN:=local}"}])
def test_a_variable_does_not_overwrite_what_flux_substituted(flux, site, settings):
    flux.deploys(flux.app("shop"), config(url="https://app.example.test"))
    assert "--flux" in said(site.propose(config(**settings)).errors)


def test_a_value_that_flux_took_from_a_secret_is_hidden_once_git_stops_taking_it(flux, site):
    site.by_hand("apply", secret("variables", TOKEN="walrus"))
    app = flux.app("shop", postBuild={"substituteFrom": [{"kind": "Secret", "name": "variables"}]})
    site.commit(files={"cluster/shop.yaml": [app], "shop/a.yaml": [config(k="${TOKEN}"), config("plain", k="1")]})
    flux.deploys(app, config(k="walrus"), config("plain", k="1"))
    site.commit(files={"shop/a.yaml": [config(k="none"), config("plain", k="2")]})
    site.commit(files={"README": "text"})
    for outcome in (flux.plan()["shop"], flux.sync()["shop"]):
        olds = {one.key.name: field.old for one in outcome.changes for field in one.diff if field.path == "data.k"}
        assert olds == {"settings": "(hidden)", "plain": "1"}
