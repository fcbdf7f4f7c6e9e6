"""Every command acts on the app's own cluster, and names it."""

import json
import subprocess

import pytest
import yaml

from tests.harness import PROGRAM
from tests.manifests import config, job


@pytest.fixture
def two_clusters(sandbox, own_sandboxes, tmp_path):
    """A kubeconfig whose current context is staging, beside production."""
    merged = {"apiVersion": "v1", "kind": "Config", "current-context": "staging"}
    with own_sandboxes(controllers=False) as production:
        for name, cluster in (("staging", sandbox), ("production", production)):
            own = yaml.safe_load(cluster.kubeconfig.read_text())
            merged.setdefault("clusters", []).append(own["clusters"][0] | {"name": name})
            merged.setdefault("users", []).append(own["users"][0] | {"name": name})
            merged.setdefault("contexts", []).append({"name": name, "context": {"cluster": name, "user": name}})
        (path := tmp_path / "two").write_text(json.dumps(merged))
        yield path


def test_commands_use_the_context_in_the_nearest_reconciler_yaml(site, two_clusters):
    def run(folder, *words):
        command = [PROGRAM, *words, "--app", site.name, "--kubeconfig", two_clusters]
        done = subprocess.run(command, cwd=site.folder / folder, capture_output=True, text=True)
        return done.stdout + done.stderr

    def value(context):
        return site.kubectl(
            "--kubeconfig", two_clusters, "--context", context, "get", "cm/settings", "-o=jsonpath={..k}"
        )

    site.kubectl("--kubeconfig", two_clusters, "--context", "production", "create", "namespace", site.namespace)
    for version in "12":
        for name in ("staging", "production"):
            listed = f"apps: [{{name: {site.name}, path: app, namespace: {site.namespace}, context: {name}}}]"
            site.commit(files={f"{name}/reconciler.yaml": listed, f"{name}/app/app.yaml": [config(k=version)]})
            assert f" on {name} (https://127.0.0.1:" in run(name, "sync")

    assert "on production" in run("production/app", "suspend")
    assert json.loads(run(".", "status", "production", "-o", "json"))["apps"][0]["suspended"]
    assert "suspended" not in run("production", "status", "--context", "staging")
    assert "Drop --context" in run(".", "resume", "production", "--context", "staging")
    assert "on production" in run("production", "resume")
    assert "on production" in run("production", "rollback")
    assert (value("staging"), value("production")) == ("2", "1")

    site.commit(files={"reconciler.yaml": listed})
    site.git("clone", "--bare", ".", "../bare.git")
    assert "production" in run("staging", "history", "../../bare.git")

    site.write({"production/reconciler.yaml": "apps: ["})
    assert "production" in run("production", "history")


def test_app_may_be_repeated_and_a_second_context_is_refused(site):
    a, b, c = (f"{site.name}-{letter}" for letter in "abc")
    listed = f"apps: [{{name: {a}, path: a}}, {{name: {b}, path: b, depends_on: [{a}]}}, {{name: {c}, path: c, "
    site.commit(
        files={"reconciler.yaml": listed + f"depends_on: [{b}]}}]", **{f"{x}/x.yaml": [config(x)] for x in "abc"}}
    )
    site.name = c
    assert site.run("sync", "-a", a).returncode == 0
    assert [bool(site.get(f"cm/{letter}")) for letter in "abc"] == [True, False, True]
    assert site.run("suspend", "--app", a).returncode == 0
    shown = json.loads(site.run("status", "--app", a, "-o", "json").stdout)["apps"]
    assert [(app["name"], app["suspended"]) for app in shown] == [(c, True), (a, True)]
    twice = site.run("sync", "--context", "one", "--context", "other")
    assert (twice.returncode, "given twice" in twice.stderr) == (2, True)


def test_a_fleet_is_promoted_folder_by_folder_and_a_lost_folder_is_reported_until_it_is_retired(site, two_clusters):
    def run(*words):
        return subprocess.run(
            [PROGRAM, *words, "--kubeconfig", two_clusters], cwd=site.folder, capture_output=True, text=True
        )

    def in_production(name):
        flags = ["--kubeconfig", two_clusters, "--context", "production"]
        return site.kubectl(*flags, "get", f"cm/{name}", "--ignore-not-found", "-o=jsonpath={.data.k}")

    site.kubectl("--kubeconfig", two_clusters, "--context", "production", "create", "namespace", site.namespace)
    entry = {
        "name": f"{site.name}-{{folder}}-{{context}}",
        "namespace": site.namespace,
        "variables": {"AT": "{context}"},
    }
    entry["each"] = {"folders": "apps/*", "contexts": ["staging", "production"]}
    files = {f"apps/{name}/a.yaml": [config(name, k="${AT}")] for name in ("good", "bad")}
    site.commit(
        files=files | {"reconciler.yaml": json.dumps({"apps": [entry]}), "apps/bad/b.yaml": [job(image="a:crash")]}
    )
    assert "does not narrow" in run("sync", "--context", "staging").stderr
    assert run("sync").returncode == 1
    assert (in_production("good"), in_production("bad")) == ("production", "")
    site.commit(files={"apps/good/a.yaml": None})
    assert f"app {site.name}-good-production has lost its folder" in run("plan").stdout
    assert in_production("good") == "production"
    assert "on production" in run("retire", "--app", f"{site.name}-good-production", "--yes").stdout
    report = run("plan").stdout
    assert ("good-staging has lost" in report, "good-production" in report, in_production("good")) == (True, False, "")
