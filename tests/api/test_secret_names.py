"""A decrypted value that becomes a map's key, or the name of a list's item."""

import subprocess

import pytest

from reconciler.report.json import to_json
from reconciler.report.text import to_text
from tests.harness import eventually, only
from tests.manifests import deployment

CHART = {
    "Chart.yaml": "{apiVersion: v2, name: c, version: 1.0.0}",
    "templates/users.yaml": "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: users}\n"
    "data:\n  realm: shop\n  {{ .Values.user | lower }}: admin\n",
    "templates/web.yaml": "apiVersion: apps/v1\nkind: Deployment\nmetadata: {name: web}\nspec:\n  replicas: 1\n"
    "  selector: {matchLabels: {app: web}}\n  template:\n    metadata: {labels: {app: web}}\n    spec:\n"
    "      containers: [{name: main, image: 'web:1', env: [{name: '{{ .Values.user }}', value: 'on'}]}]\n",
}
NEEDS_PLAINTEXT = '{{ if hasPrefix "ENC" .Values.user }}{{ fail "no such user" }}{{ end }}'


@pytest.fixture
def encrypted(programs, tmp_path, monkeypatch):
    made = subprocess.run(["age-keygen", "-o", tmp_path / "key"], capture_output=True, text=True, check=True)
    monkeypatch.setenv("SOPS_AGE_KEY_FILE", str(tmp_path / "key"))

    def encrypt(text):
        (tmp_path / "plain.yaml").write_text(text)
        command = ["sops", "-e", "--age", made.stderr.split()[-1], tmp_path / "plain.yaml"]
        return subprocess.check_output(command, text=True)

    return encrypt


@pytest.mark.parametrize("check", ["", NEEDS_PLAINTEXT], ids=["any text will do", "only the plaintext renders"])
def test_it_is_shown_nowhere_as_it_comes_changes_is_refused_and_goes(site, encrypted, check):
    site.write(CHART | {"templates/check.yaml": check})
    told = []
    for user in ("walrus", "narwhal", "bad otter"):
        site.commit(files={"values.yaml": encrypted(f"user: {user}\n")})
        told += [site.run("render").stdout, site.sync(status_commit=True)]
    assert site.get("cm/users")["data"] == {"realm": "shop", "narwhal": "admin"}
    told.append(site.propose(files={"values.yaml": "user: guest\n"}))
    outcomes = [one for one in told if not isinstance(one, str)]
    assert [one.result for one in outcomes] == ["synced", "synced", "failed", "planned"]
    reports = to_text(outcomes, False) + to_json(outcomes) + site.git("log", "-p", "reconciler/status")
    everything = reports + "".join(one for one in told if isinstance(one, str))
    assert [user for user in ("walrus", "narwhal", "otter") if user in everything] == []
    assert all(name in told[0] and name in reports for name in ("realm", "containers"))
    assert "data.guest" in reports


def test_a_failing_container_is_not_named(site, encrypted):
    chart = CHART["templates/web.yaml"].replace("name: main", "name: '{{ .Values.user }}'")
    site.deploy(files=CHART | {"templates/web.yaml": chart, "values.yaml": encrypted("user: walrus\n")})
    site.commit(files={"templates/web.yaml": chart.replace("web:1", "web:crash")})
    failed = site.run("sync", "--timeout", "3s")
    site.crash()
    status = eventually(lambda: "unhealthy" in (text := site.run("status").stdout.lower()) and text)
    told = [failed.stdout + failed.stderr, status, site.git("log", "-p", "reconciler/status")]
    assert [("(container (hidden))" in text, "walrus" in text) for text in told] == [(True, False)] * 3


def test_the_keys_of_an_encrypted_manifest_are_shown_and_its_items_names_are_not(site, encrypted):
    def web(name, **labels):
        container = {"env": [{"name": name, "value": "on"}]}
        manifest = deployment(replicas=1, container=container)
        manifest["metadata"]["labels"] = labels
        return {"app.yaml": encrypted(repr(manifest))}

    site.deploy(files=web("WALRUS", tier="front"))
    paths = [field.path for field in only(site.propose(files=web("NARWHAL"))).diff]
    assert "metadata.labels.tier" in paths
    assert not any(name in repr(paths) for name in ("WALRUS", "NARWHAL"))
