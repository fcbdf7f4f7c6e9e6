"""Several apps, several clusters, and what binds an app to its source."""

import json
from contextlib import closing

import pytest
import yaml

from reconciler.api.options import Options
from reconciler.api.targets import SyncTargets
from reconciler.model.record import Record
from reconciler.sandbox import Sandbox
from tests.harness import Site, only, said
from tests.manifests import config, deployment, in_zones, meta, namespace_named, service, stateful_set

EVERYTHING = {"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}


def listing(site, **apps):
    entries = [{"name": f"{site.name}-{name}", "path": name, **settings} for name, settings in apps.items()]
    return {"reconciler.yaml": json.dumps({"apps": entries})}


def sync_all(site, app=None, kubeconfig=None, namespace=None, **options):
    namespace = namespace or site.namespace
    with site.project(kubeconfig, app=app and f"{site.name}-{app}", namespace=namespace) as project:
        return {outcome.name.removeprefix(f"{site.name}-"): outcome for outcome in project.sync(**options)}


def test_an_app_waits_for_those_that_it_depends_on(site):
    apps = listing(site, web={"depends_on": [f"{site.name}-db"]}, db={}, other={})
    site.commit(
        files=apps
        | {"web/a.yaml": [config("web")], "db/a.yaml": [deployment(image="db:crash")], "other/a.yaml": [config()]}
    )
    outcomes = sync_all(site, timeout=2)
    assert {name: outcome.result for name, outcome in outcomes.items()} == {
        "db": "failed",
        "web": "failed",
        "other": "synced",
    }
    assert (site.get("cm/web"), "depends on" in said(outcomes["web"].errors)) == (None, True)
    site.commit(files={"db/a.yaml": [deployment()]})
    assert {outcome.result for outcome in sync_all(site).values()} == {"synced"}


def test_two_apps_that_list_one_object_is_an_error_naming_both(site):
    site.commit(files=listing(site, a={}, b={}) | {"a/a.yaml": [config()], "b/a.yaml": [config()]})
    for outcome in sync_all(site).values():
        assert f"{site.name}-a" in said(outcome.errors) and f"{site.name}-b" in said(outcome.errors)
    assert site.get("cm/settings") is None


@pytest.mark.parametrize("order", [["a", "b"], ["b", "a"], [None]])
def test_an_object_moved_between_apps_is_handed_over_untouched(site, order):
    site.commit(
        files=listing(site, a={}, b={})
        | {"a/a.yaml": [config("a")], "b/a.yaml": [config("b")], "a/web.yaml": [deployment()]}
    )
    sync_all(site)
    pods = site.pods().keys()
    site.commit(files={"a/web.yaml": None, "b/web.yaml": [deployment()]})
    for app in [*order, None]:
        assert {outcome.result for outcome in sync_all(site, app).values()} == {"synced"}
    assert (site.pods().keys(), site.get("deploy/web")["metadata"]["labels"]) == (
        pods,
        {"reconciler/app": f"{site.name}-b"},
    )
    site.commit(files={"b/web.yaml": None})
    assert only(sync_all(site)["b"]).action == "delete"


def test_an_object_that_may_have_moved_to_an_unreadable_app_is_not_pruned(site):
    site.commit(
        files=listing(site, a={}, b={}) | {"a/a.yaml": [config("a"), config("moved")], "b/a.yaml": [config("b")]}
    )
    sync_all(site)
    site.commit(files={"a/a.yaml": [config("a")], "b/a.yaml": "kind: ["})
    assert "may have moved" in said(sync_all(site)["a"].warnings)
    assert site.get("cm/moved")


def test_a_removed_or_renamed_app_leaves_its_objects_running(site):
    site.commit(files=listing(site, a={}, b={}) | {"a/a.yaml": [config("a")], "b/a.yaml": [config("b")]})
    sync_all(site)
    uid = site.get("cm/a")["metadata"]["uid"]
    site.commit(files=listing(site, renamed={"path": "a"}))
    assert only(sync_all(site)["renamed"]).adopt
    assert site.get("cm/a")["metadata"]["uid"] == uid and site.get("cm/b")


def test_another_repository_can_take_neither_the_name_nor_an_object_without_confirming(site, tmp_path, kubectl):
    site.deploy(config("a"), config("b"))
    with closing(Site(tmp_path / "other", site.kubeconfig, site.namespace, kubectl)) as other:
        other.commit(config("a"), message="Unrelated")
        assert "--confirm-move" in said(other.sync().errors)
        other.name += "-other"
        assert only(other.sync()).rule == "takeover"
    assert site.get("cm/b")


@pytest.mark.parametrize("moved", [{"path": "new"}, {"namespace": "default"}])
def test_a_moved_path_or_namespace_stops_before_any_write(site, moved):
    site.deploy(config(), files={"new/a.yaml": [config("new")]})
    with site.project(**moved) as project:
        (outcome,) = project.sync()
        assert (outcome.changes, "--confirm-move" in said(outcome.errors)) == ((), True)
        assert project.plan(confirm_move=True)[0].changes


def test_each_app_goes_to_the_cluster_of_its_context(site, tmp_path):
    with Sandbox(controllers=False) as second:
        merged = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [],
            "users": [],
            "contexts": [],
            "current-context": "one",
        }
        for name, path in (("one", site.kubeconfig), ("two", second.kubeconfig)):
            settings = yaml.safe_load(path.read_text())
            merged["clusters"].append(settings["clusters"][0] | {"name": name})
            merged["users"].append(settings["users"][0] | {"name": name})
            merged["contexts"].append({"name": name, "context": {"cluster": name, "user": name}})
        (tmp_path / "both").write_text(json.dumps(merged))
        apps = listing(site, a={}, b={"context": "two", "namespace": "default"})
        site.commit(files=apps | {"a/a.yaml": [config(k="a")], "b/a.yaml": [config(k="b")]})
        assert {outcome.result for outcome in sync_all(site, kubeconfig=tmp_path / "both").values()} == {"synced"}
        with closing(Site(tmp_path / "far", second.kubeconfig, "default")) as far:
            assert (site.get("cm/settings")["data"], far.get("cm/settings")["data"]) == ({"k": "a"}, {"k": "b"})


def test_rights_in_one_namespace_are_enough_and_what_cannot_be_read_is_unknown(site):
    with site.project(site.account(EVERYTHING), site.namespace) as project:
        site.commit(stateful_set(), config(), config("old"))
        assert project.sync()[0].result == "synced"
        site.commit(stateful_set(image="db:2"), config())
        assert project.sync()[0].result == "synced"
        assert (site.get("cm/old"), project.plan()[0].changes) == (None, ())
        site.commit(stateful_set(image="db:2", pod=in_zones("a")), config())
        change = only(project.plan()[0])
    assert (change.rule, "may not list nodes" in said(change.reasons)) == ("unknown", True)


def test_a_new_role_and_its_binding_apply_in_order_for_a_namespace_admin(site):
    head = {"apiVersion": "rbac.authorization.k8s.io/v1", "metadata": meta("reader")}
    role = head | {"kind": "Role", "rules": [{"apiGroups": [""], "resources": ["secrets"], "verbs": ["get"]}]}
    binding = head | {
        "kind": "RoleBinding",
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": "reader"},
    }
    verbs = ["get", "list", "watch", "create", "patch", "update", "delete"]
    site.commit(role, binding)
    with site.project(site.account(EVERYTHING | {"verbs": verbs}), site.namespace) as project:
        assert only(project.plan()[0], "RoleBinding").unverified
        assert project.sync()[0].result == "synced"


def test_with_no_right_to_list_autoscalers_a_changed_count_is_held(site):
    with site.project(
        site.account(EVERYTHING | {"apiGroups": ["", "apps", "coordination.k8s.io"]}), site.namespace
    ) as project:
        site.commit(deployment(replicas=1))
        project.sync()
        site.commit(deployment(replicas=2))
        assert only(project.plan()[0]).rule == "unknown"


def two_namespaces(site):
    other = f"{site.namespace}-other"
    site.by_hand("create", namespace_named(other))
    return {"a": {"namespace": site.namespace}, "b": {"namespace": other}}


def held(outcome):
    assert not outcome.errors, outcome
    return {change.key.kind for change in outcome.changes if change.held}


def test_a_database_that_moves_to_another_app_and_namespace_is_held_in_both(site):
    kind, apps = "StatefulSet", two_namespaces(site)
    files = {"a/a.yaml": [config()], "b/a.yaml": [config()], "a/db.yaml": [stateful_set(replicas=1), service("db")]}
    site.commit(files=listing(site, **apps) | files)
    sync_all(site)
    site.commit(files={"a/db.yaml": None, "b/db.yaml": files["a/db.yaml"]})
    for app in "aba":
        assert kind in held(sync_all(site, app, **apps[app])[app])
    assert (site.ready(), bool(site.get("svc/db"))) == (1, True)
    assert sync_all(site, "b", **apps["b"], approve=[f"{kind}/{apps['b']['namespace']}/db"])["b"].result == "synced"
    assert (kind in held(sync_all(site, "a")["a"]), site.get("svc/db")) == (False, None)


def test_an_app_that_is_renamed_into_another_namespace_is_held(site):
    apps = two_namespaces(site)
    site.commit(files=listing(site, a=apps["a"]) | {"a/db.yaml": [stateful_set(replicas=1)]})
    sync_all(site)
    site.commit(files=listing(site, b=apps["b"] | {"path": "a"}))
    assert held(sync_all(site)["b"]) == {"StatefulSet"}


def test_after_waiting_for_its_lease_only_an_app_outside_any_chain_takes_a_newer_commit(site):
    listed = [{"name": f"{site.name}-{name}", "path": name} for name in "abc"]
    listed[1]["depends_on"] = [listed[0]["name"]]
    files = {f"{name}/a.yaml": [config(name)] for name in "abc"}
    first = site.commit(files=files | {"reconciler.yaml": json.dumps({"apps": listed})})
    with site.project(app=None) as project, project.revision(project.source.snapshot()) as revision:
        second = site.commit(files={"README": "Newer"})
        wanted = {
            app.path: SyncTargets(revision, app, Options()).wanted(Record(app.name), after_waiting=True).revision
            for app in revision.apps.selected
        }
    assert wanted == {"a": first, "b": first, "c": second}
