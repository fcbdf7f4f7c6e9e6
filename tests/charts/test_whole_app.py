"""A chart, its manifests and its namespace as one app."""

import json

import pytest

from tests.harness import only, said
from tests.manifests import config, job

pytestmark = pytest.mark.usefixtures("programs")

VALUES = """
apiVersion: v1
kind: ConfigMap
metadata: {name: values}
data:
  json: {{ toJson .Values | quote }}
  script: "${HOME}"
  installed: "{{ .Release.IsInstall }}"
"""
HOOK = json.dumps(job("upgrade", annotations={"helm.sh/hook": "pre-upgrade"}))
CHART = {
    "app/Chart.yaml": "{apiVersion: v2, name: c, version: 1.0.0}",
    "app/values.yaml": "{gone: 1}",
    "app/templates/values.yaml": VALUES,
    "app/templates/hook.yaml": HOOK,
}


def listing(site, *entries):
    apps = "".join(f"- {{name: {site.name}{suffix}, {entry}}}\n" for suffix, entry in entries)
    return {"reconciler.yaml": f"apps:\n{apps}"}


def test_values_manifests_and_variables_make_one_app_and_only_the_charts_part_upgrades_it(site):
    def app(domain):
        helm = "{values: [mine.yaml, {b: 0644, c: no, d: '1', gone: null, e: ['${N}']}], manifests: extra}"
        return listing(site, ("", f"path: app, variables: {{DOMAIN: {domain}, N: 2}}, helm: {helm}"))

    site.by_hand("create", config("extra"))
    files = {"app/mine.yaml": "a: www.${DOMAIN}\nb: 1", "app/extra/a.yaml": [config("extra", k="${N}")]}
    outcome = site.deploy(files=CHART | app("example.com") | files | {"app/stray.yaml": [config("stray")]})
    data = site.get("cm/values")["data"]
    assert json.loads(data["json"]) == {"a": "www.example.com", "b": 420, "c": False, "d": "1", "e": [2]}
    assert (data["script"], data["installed"], site.get("cm/extra")["data"]) == ("${HOME}", "true", {"k": "2"})
    assert "app/stray.yaml" in said(outcome.skipped) and "helm.manifests" in said(outcome.skipped)
    site.assert_settled()
    assert only(site.deploy(files={"app/extra/a.yaml": [config("extra", k="new")]})).key.name == "extra"
    assert not site.get("job/upgrade")
    site.deploy(files=app("example.org"))
    assert site.get("job/upgrade") and "example.org" in site.get("cm/values")["data"]["json"]


def test_a_namespace_belongs_to_the_app_that_created_it_and_goes_only_through_the_gates(site):
    name = f"{site.name}-new"
    both = [(suffix, f"path: '{suffix}', namespace: {name}, create_namespace: true") for suffix in ("-a", "-b")]
    existing = ("", f"path: c, namespace: {site.namespace}, create_namespace: true")
    files = {f"{folder}/a.yaml": [config(f"of{folder}")] for folder in ("-a", "-b", "c")}
    site.commit(files=files | listing(site, *both, existing))
    with site.project(app=None, namespace=None) as project:
        assert [outcome.result for outcome in project.plan()] == ["planned"] * 3
        assert [outcome.result for outcome in project.sync(status_commit=False)] == ["synced"] * 3
        assert [outcome.changes for outcome in project.plan(full=True)] == [()] * 3
        assert "reconciler/app" not in site.get(f"ns/{site.namespace}")["metadata"]["labels"]
        owner = site.get(f"ns/{name}")["metadata"]["labels"]["reconciler/app"]
        for suffix in (owner[-2:], "-b" if owner.endswith("-a") else "-a"):
            site.commit(files={f"{suffix}/a.yaml": "# nothing"})
            changes = [change for outcome in project.sync(status_commit=False) for change in outcome.changes]
            assert {(change.key.kind, change.held) for change in changes} == {("ConfigMap", True)}
        site.commit(
            files={"c/a.yaml": [config()]}
            | listing(site, ("", f"path: c, namespace: {name}-c, create_namespace: true"))
        )
        assert project.sync(status_commit=False, confirm_move=True)[0].result == "synced"
        site.commit(files={"c/a.yaml": "# nothing"})
        assert only(project.plan()[0], "Namespace").held
    site.kubectl("delete", "ns", name, f"{name}-c", "--wait=false")
