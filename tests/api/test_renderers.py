"""Kustomize, Helm and SOPS, all the way to the cluster."""

import base64
import json
import shutil
import subprocess
import zlib

import pytest
import yaml

import reconciler
from reconciler.demo.tour import SAMPLE
from tests.harness import only, said
from tests.manifests import config, deployment, env, job

CHART = {"Chart.yaml": "apiVersion: v2\nname: web\nversion: 1.0.0\n"}


def test_the_sample_deploys_and_its_random_password_is_not_rotated(site, programs):
    shutil.copytree(SAMPLE, site.folder, dirs_exist_ok=True)
    site.commit(files={"notes.txt": ""})
    with reconciler.Project(site.folder, clusters=reconciler.Clusters(site.kubeconfig)) as project:
        assert [(outcome.errors, outcome.warnings) for outcome in project.validate()] == [((), ())] * 3
        assert [outcome.result for outcome in project.sync()] == ["synced"] * 3
        password = site.kubectl("-n", "cache", "get", "secret/cache", "-o", "jsonpath={.data}")
        base = (site.folder / "blog/base/kustomization.yaml").read_text()
        site.commit(
            files={
                "cache/values.yaml": "image: redis:8\n",
                "blog/base/kustomization.yaml": base.replace("news", "notes"),
            }
        )
        changes = {o.name: sorted((c.key.kind, c.action) for c in o.changes) for o in project.sync()}
        assert [outcome.changes for outcome in project.plan(full=True)] == [()] * 3
    assert changes["cache"] == [("Deployment", "update")]
    assert changes["blog"] == [("ConfigMap", "create"), ("ConfigMap", "delete"), ("Deployment", "update")]
    assert site.kubectl("-n", "cache", "get", "secret/cache", "-o", "jsonpath={.data}") == password


def test_a_helm_hook_holds_back_the_rest_and_the_chart_sees_the_real_cluster(site, programs):
    files = CHART | {
        "templates/seen.yaml": [config("seen", v="{{ .Capabilities.KubeVersion.Version }}")],
        "templates/test.yaml": [job("smoke", annotations={"helm.sh/hook": "test"})],
        "templates/migrate.yaml": [job(image="m:crash", annotations={"helm.sh/hook": "pre-install,pre-upgrade"})],
    }
    site.commit(files=files)
    assert (site.sync().result, site.get("cm/seen")) == ("failed", None)
    site.deploy(files={"templates/migrate.yaml": [job(annotations={"helm.sh/hook": "pre-install,pre-upgrade"})]})
    assert site.get("cm/seen")["data"]["v"] == json.loads(site.kubectl("get", "--raw", "/version"))["gitVersion"]
    assert site.get("job/smoke") is None


def test_a_release_installed_by_helm_itself_is_adopted_without_a_restart(site, programs):
    secret = "{apiVersion: v1, kind: Secret, metadata: {name: s}, stringData: {p: {{ randAlpha 9 }} }}"
    site.commit(files=CHART | {"templates/all.yaml": [deployment()], "templates/secret.yaml": secret})
    install = ["helm", "install", site.name, site.folder, "-n", site.namespace, "--kubeconfig", site.kubeconfig]
    subprocess.run(install, check=True, capture_output=True)
    site.kubectl("rollout", "status", "deploy/web")
    pods, password = site.pods().keys(), site.get("secret/s")["data"]
    assert {(change.adopt, change.class_) for change in site.sync().changes} == {(True, "in-place")}
    assert (site.pods().keys(), site.get("secret/s")["data"]) == (pods, password)
    site.assert_settled()


def test_argo_cd_waves_are_honoured_and_its_failure_hooks_never_run(site):
    first = job(image="m:crash", annotations={"argocd.argoproj.io/sync-wave": "-1"})
    site.commit(first, config(), job("alarm", annotations={"argocd.argoproj.io/hook": "SyncFail"}))
    outcome = site.sync()
    assert (outcome.result, site.get("cm/settings"), "alarm" in said(outcome.skipped)) == ("failed", None, True)


def test_decrypted_values_reach_the_cluster_and_nothing_else(site, programs, tmp_path, monkeypatch):
    made = subprocess.run(["age-keygen", "-o", tmp_path / "key"], capture_output=True, text=True, check=True)
    monkeypatch.setenv("SOPS_AGE_KEY_FILE", str(tmp_path / "key"))

    def encrypted(value, **options):
        (tmp_path / "plain.yaml").write_text(yaml.safe_dump(deployment(replicas=1, container=env(P=value) | options)))
        return {
            "app.yaml": subprocess.check_output(
                ["sops", "-e", "--age", made.stderr.split()[-1], tmp_path / "plain.yaml"], text=True
            )
        }

    outcomes = []
    for files in (encrypted("hunter2"), encrypted("hunter3"), encrypted("x", imagePullPolicy="hunter4")):
        site.commit(files=files)
        outcomes.append(site.sync(status_commit=True))
    assert [outcome.result for outcome in outcomes] == ["synced", "synced", "failed"]
    assert site.get("deploy/web")["spec"]["template"]["spec"]["containers"][0]["env"][0]["value"] == "hunter3"
    outcomes.append(site.propose(deployment(replicas=1)))
    assert only(outcomes[-1]).pods_replaced == 1
    stored = site.kubectl(
        "-n",
        "reconciler-system",
        "get",
        "secrets",
        "-l",
        f"reconciler/state={site.name}",
        "-o",
        "jsonpath={..data.state}",
    )
    state = [zlib.decompress(base64.b64decode(part)) for part in stored.split()]
    assert "hunter" not in repr(outcomes) + repr(state) + site.git("log", "-p", "reconciler/status")


@pytest.mark.parametrize("field", ["stringData: {ini: {{ $ini | quote }} }", "data: {ini: {{ $ini | b64enc }} }"])
def test_an_edit_to_a_file_with_a_random_line_is_applied_and_that_line_is_kept(site, programs, field):
    def chart(settings):
        start = '{{ $ini := printf "%spassword = %%s\\n" (randAlphaNum 12) }}' % settings  # noqa: UP031
        secret = f"{start}\napiVersion: v1\nkind: Secret\nmetadata: {{name: s}}\n{field}"
        return {"Chart.yaml": "{apiVersion: v2, name: c, version: 1.0.0}", "templates/s.yaml": secret}

    def stored():
        return base64.b64decode(site.get("secret/s")["data"]["ini"]).decode().splitlines()

    site.deploy(files=chart("port = 1\\n"))
    password = stored()[-1]
    site.deploy(files=chart("host = db\\nport = 2\\n"))
    assert stored() == ["host = db", "port = 2", password]
    assert site.run("plan", "--full").stdout.count("no changes") == 1
