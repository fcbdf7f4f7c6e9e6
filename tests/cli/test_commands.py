"""The program as a user runs it: exit codes, streams, the JSON contract and bad input."""

import json
import os
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from tests.harness import PROGRAM
from tests.manifests import claim, config, deployment, hpa, inside, secret, service, workload


def test_plan_and_sync_follow_the_json_contract(site):
    site.deploy(deployment(), claim())
    revision = site.commit(deployment(image="web:2"), claim())
    done = site.run("plan", "-o", "json")
    (app,) = json.loads(done.stdout)["apps"]
    assert (done.returncode, done.stderr) == (0, "")
    assert {
        "name": site.name,
        "revision": revision,
        "result": "planned",
        "unchanged": 1,
        "errors": [],
    }.items() <= app.items()
    (change,) = app["changes"]
    expected = {
        "kind": "Deployment",
        "namespace": site.namespace,
        "name": "web",
        "action": "update",
        "class": "destructive",
    }
    expected |= {"pods_replaced": 3, "data_loss": False, "held": False, "file": "app.yaml", "line": 1}
    assert expected.items() <= change.items() and change["reasons"]
    assert change["diff"] == [
        {"path": "spec.template.spec.containers[name=main].image", "old": "web:1", "new": "web:2", "manager": ""}
    ]

    site.commit(deployment(image="web:2"))
    held = site.run("sync", "-o", "json", "--quiet")
    assert (held.returncode, json.loads(held.stdout)["apps"][0]["result"], held.stderr) == (3, "held", "")
    assert site.run("sync", "--approve", f"PersistentVolumeClaim/{site.namespace}/data").returncode == 0


def test_plan_and_sync_offer_a_summary_alone(site):
    site.commit(config(k="inner"))
    assert "inner" in site.run("plan").stdout
    assert site.run("sync", "--summary", "-o", "json").returncode == 2
    for arguments in (["plan", "-o", "markdown"], ["sync"]):
        said = site.run(*arguments, "--summary").stdout
        assert "1 create: ConfigMap (1)" in said and "inner" not in said


def test_plan_reads_the_working_tree_and_sync_only_commits(site):
    site.commit(config(k="committed"))
    site.write({"app.yaml": [config(k="edited")]})
    done = site.run("sync")
    assert (site.get("cm/settings")["data"], "working tree differs" in done.stderr) == ({"k": "committed"}, True)
    assert "edited" in site.run("plan").stdout
    assert "no changes" in site.run("plan", "--ref", "main").stdout


def test_all_manifest_errors_are_reported_at_once_and_nothing_is_written(site):
    nameless = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {}}
    files = {
        "broken.yaml": "apiVersion: v1\nkind: [",
        "nameless.yaml": [nameless],
        "twice.yaml": [config()],
        "unknown.yaml": [config() | {"kind": "ConfigMapp"}],
        "invalid.yaml": [service(ports=[{"port": "eighty"}])],
        "homeless.yaml": [inside("nowhere", config())],
    }
    site.commit(config(), files=files)
    done = site.run("sync")
    assert done.returncode == 1
    for words in (*files, "also at app.yaml:1", "Did you mean ConfigMap?", "namespace nowhere does not exist"):
        assert words in done.stdout
    assert site.get("cm/settings") is None
    assert "no record" in site.run("status").stderr


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        (["--ref", "nope"], 1, "no branch, tag or commit 'nope'"),
        (["--path", "nope"], 1, "no such folder"),
        (["--context", "nope"], 1, "nope"),
        (["--kubeconfig", "nope"], 1, "no kubeconfig at nope"),
        (["--timeout", "soon"], 2, "not a duration"),
        (["--approve", "everything"], 2, "Kind/namespace/name"),
    ],
)
def test_a_wrong_argument_gets_one_clear_message(site, arguments, status, words):
    site.commit(config())
    done = site.run("sync", *arguments)
    assert (done.returncode, words in done.stdout + done.stderr, "Traceback" in done.stderr) == (status, True, False), (
        done
    )


def test_an_unreachable_cluster_is_named_and_leaves_no_status_commit(site, sandbox, tmp_path):
    site.commit(config())
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"https://127.0.0.1:{closed.getsockname()[1]}"
        (tmp_path / "dead").write_text(sandbox.kubeconfig.read_text().replace(sandbox.url, address))
        done = site.run("sync", "--kubeconfig", tmp_path / "dead")
    assert (done.returncode, f"Cannot reach the cluster at {address}" in done.stdout) == (1, True)
    assert site.git("branch", "--list", "reconciler/status") == ""


def test_missing_rights_are_named_before_any_write(site):
    reading = {"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list"]}
    limited = site.account(reading, {"apiGroups": [""], "resources": ["configmaps"], "verbs": ["*"]})
    site.commit(config(), deployment())
    assert "--state-namespace" in site.run("sync", "--kubeconfig", limited).stdout
    done = site.run("sync", "--kubeconfig", limited, "--state-namespace", site.namespace)
    assert (done.returncode, 'cannot patch resource "deployments"' in done.stdout) == (1, True)
    assert site.get("cm/settings") is None


@pytest.mark.parametrize(
    "changed",
    [
        secret(password="second-secret"),
        secret(password="second-secret") | {"type": "kubernetes.io/tls"},
        secret(password=20260101),
        secret() | {"data": {"password": "second-secret"}},
        secret() | {"stringData": "second-secret"},
        secret() | {"stringData": {"password": {"nested": "second-secret"}}},
        secret(**{".dockerconfigjson": "second-secret"}) | {"type": "kubernetes.io/dockerconfigjson"},
    ],
)
def test_secret_values_appear_in_no_output(site, changed):
    site.by_hand("apply", secret(password="first-secret"))
    site.commit(changed)
    done = site.run("sync", "-o", "json")
    shown = done.stdout + done.stderr + site.git("log", "-p", "reconciler/status")
    assert "credentials" in shown
    for value in ("first-secret", "Zmlyc3Qtc2VjcmV0", "second-secret", "c2Vjb25kLXNlY3JldA", "20260101"):
        assert value not in shown


def test_validate_names_a_rule_that_it_cannot_decide_and_does_not_say_valid(tmp_path):
    (tmp_path / ".reconciler").mkdir()
    (tmp_path / ".reconciler/a.yaml").write_text("rules: [{name: mine, verdict: deny, require: has(object.spec.a)}]")
    (tmp_path / "app.json").write_text(json.dumps(deployment()))
    done = subprocess.run([PROGRAM, "validate", tmp_path, "--app", "a"], capture_output=True, text=True)
    assert (done.returncode, "Valid" in done.stdout, "Undecided: app a" in done.stdout) == (0, False, True)
    assert "rule mine cannot be decided for Deployment/default/web" in done.stdout
    printed = subprocess.check_output([PROGRAM, "validate", tmp_path, "--app", "a", "-o", "json"])
    assert json.loads(printed)["apps"][0]["undecided"] == ["mine"]


def test_validate_needs_no_cluster(tmp_path):
    expression = {"matchExpressions": [{"key": "app", "operator": "In", "values": ["a", "b"]}]}
    manifests = [
        deployment("labels", pod_labels={"app": "other"}),
        deployment("expressions", selector=expression),
        workload("ReplicationController", "plain", pod_labels={"app": "other"}),
        service("lonely"),
        hpa("gone"),
    ]
    (tmp_path / "app.json").write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": manifests}))
    done = subprocess.run([PROGRAM, "validate", tmp_path, "--app", "a"], capture_output=True, text=True)
    assert (done.returncode, done.stdout.count("does not match template labels")) == (1, 3)
    assert "matches no workload" in done.stdout and "its target Deployment gone" in done.stdout


def test_help_imports_none_of_the_heavy_libraries():
    code = "import sys, reconciler.cli; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"kubernetes", "msgspec", "httpx", "yaml", "urllib3"} & set(loaded)


def test_the_sandbox_command_prints_a_kubeconfig_that_works_until_it_is_interrupted(programs):
    with subprocess.Popen([PROGRAM, "sandbox", "--quiet"], stdout=subprocess.PIPE, text=True) as sandbox:
        try:
            kubeconfig = Path(sandbox.stdout.readline().strip().removeprefix("export KUBECONFIG="))
            nodes = subprocess.check_output(["kubectl", "--kubeconfig", kubeconfig, "get", "nodes", "-o", "name"])
        finally:
            sandbox.send_signal(signal.SIGTERM)
        assert (len(nodes.split()), sandbox.wait(30), kubeconfig.exists()) == (4, 0, False)


@pytest.mark.slow
@pytest.mark.long
def test_the_demo_tells_its_whole_story_without_the_users_kubeconfig(tmp_path):
    (tmp_path / "poisoned").write_text("{ not a kubeconfig")
    environment = os.environ | {"KUBECONFIG": str(tmp_path / "poisoned")}
    done = subprocess.run([PROGRAM, "demo"], cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stdout + done.stderr
    for words in (
        "scales 2 → 4",
        "replicas kept at 6",
        "recreated, rolls 6 pods",
        "Reverted",
        "DATA LOSS",
        "Held shop at",
    ):
        assert words in done.stdout


def test_a_folder_with_no_manifests_is_pointed_out(site):
    site.commit(files={"README.md": "Not here"})
    assert "there are no manifests" in site.run("plan").stdout


def test_exit_code_tells_changes_from_none_and_from_a_hold(site):
    site.deploy(config(k="1"), claim())
    assert site.run("plan", "--exit-code").returncode == 0
    site.commit(config(k="2"), claim())
    assert (site.run("plan", "--exit-code").returncode, site.run("plan").returncode) == (4, 0)
    site.commit(config(k="2"))
    assert site.run("plan", "--exit-code").returncode == 3


@pytest.mark.parametrize(
    ("rule", "is_refused"),
    [
        ("kinds: [Deployment]", True),
        ("require: 'object.metadata.name != \"web\"'", True),
        ("when: 'object.metadata.name == \"web\"'", True),
        ("kinds: [Secret]", False),
        ("actions: [delete]", False),
        ("require: 'object.spec.revisionHistoryLimit > 0'", False),
    ],
)
def test_validate_and_plan_agree_on_what_a_deny_rule_refuses(site, rule, is_refused):
    site.commit(deployment(), files={".reconciler/a.yaml": f"rules: [{{name: mine, verdict: deny, {rule}}}]"})
    for done in (site.run("validate"), site.run("plan")):
        assert (done.returncode, "denied by rule mine" in done.stdout) == (int(is_refused), is_refused)


@pytest.mark.parametrize(
    ("words", "names"),
    [("plan -a s", ["search", "shop"]), ("status --app b", ["blog"]), ("plan file:///nowhere -a s", [])],
)
def test_a_shell_completes_app_names(tmp_path, words, names):
    (tmp_path / "reconciler.yaml").write_text("apps: [{name: shop}, {name: search, path: a}, {name: blog, path: b}]")
    asked = {"COMP_WORDS": f"reconciler {words}", "COMP_CWORD": str(len(words.split()))}
    variables = os.environ | asked | {"_RECONCILER_COMPLETE": "bash_complete"}
    done = subprocess.run([PROGRAM], cwd=tmp_path, env=variables, capture_output=True, text=True)
    assert (sorted(line.removeprefix("plain,") for line in done.stdout.split()), done.stderr) == (names, "")


@pytest.mark.parametrize(("command", "names"), [("status", "plain,shop"), ("rollback", "plain,shop"), ("plan", "")])
def test_a_shell_completes_from_a_subfolder_for_the_commands_that_work_there(tmp_path, command, names):
    (tmp_path / "reconciler.yaml").write_text("apps: [{name: shop, path: a}]")
    (tmp_path / "a").mkdir()
    asked = {"COMP_WORDS": f"reconciler {command} -a s", "COMP_CWORD": "3", "_RECONCILER_COMPLETE": "bash_complete"}
    done = subprocess.run([PROGRAM], cwd=tmp_path / "a", env=os.environ | asked, capture_output=True, text=True)
    assert (done.stdout.strip(), done.stderr) == (names, "")
