"""An app that is given its keys by name."""

import json
import re
import subprocess
from typing import NamedTuple

import pytest

from reconciler.model.app import App, Capabilities, Chart, Scene
from reconciler.source import process
from reconciler.source.config.apps import Apps
from reconciler.source.errors import FileErrors
from reconciler.source.inputs import Mask
from reconciler.source.render import render, sops, sops_keys
from tests.source.chart_server import serving
from tests.source.samples import config_map, rendered_as
from tests.source.test_sops import CHART, SECRET
from tests.source.test_sops_vault import ENTRY, LIST, NAMING, as_json, as_yaml, flat

VARIABLE = "RECONCILER_SOPS_KEY_SHOP_EU"
TEAM = "https://git.example.com/shop/deploy.git"


class Key(NamedTuple):
    identity: str
    recipient: str


def new_key():
    made = subprocess.run(["age-keygen"], capture_output=True, text=True, check=True, timeout=60)
    return Key(made.stdout, made.stderr.split()[-1])


def team(*keys, **settings):
    return App("shop", namespace="shop", repository=TEAM, sops_keys=keys or None, **settings)


@pytest.fixture
def key_file(encrypt, tmp_path, monkeypatch):
    """The key of `encrypt` is the process's own, and is shop-eu too. The key `other` decrypts nothing."""
    monkeypatch.setenv(VARIABLE, str(tmp_path / "key.txt"))
    monkeypatch.setenv("RECONCILER_SOPS_KEY_OTHER", new_key().identity)
    return tmp_path / "key.txt"


@pytest.fixture
def sops_runs(monkeypatch):
    """The environment of each run."""
    seen, run = [], process.run

    def watch(command, environment, *rest, **options):
        if command[0].endswith("/sops"):
            seen.append(environment)
        return run(command, environment, *rest, **options)

    monkeypatch.setattr(process, "run", watch)
    return seen


def decrypt(text, name="secret"):
    return sops.decrypt_each({name: text.encode()}, sops_keys.read(("shop-eu",)))[name]


LAYOUTS = {
    "plain": ({}, "s.yaml", None),
    "kustomize": ({"kustomization.yaml": "resources: [s.yaml]"}, "s.yaml", None),
    "subfolder": ({"a/kustomization.yaml": "resources: [s.yaml]"}, "a/s.yaml", None),
    "values": (
        CHART | {"templates/a.yaml": config_map("s", "{{ .Values.kind }}")},
        "s.yaml",
        Chart(values=("s.yaml",)),
    ),
    "beside a chart": (CHART, "extra/s.yaml", Chart(manifests="extra")),
}


@pytest.mark.parametrize("masked", [False, True])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_what_one_app_decrypted_is_not_served_to_another(repo, new_checkout, encrypt, key_file, layout, masked):
    files, name, helm = LAYOUTS[layout]
    files = files | {name: encrypt(SECRET)}
    first, copied = repo.snapshot(files), new_checkout("copied").snapshot(files)

    def rendered(snapshot, app):
        return rendered_as(snapshot, app, mask=Mask(snapshot, snapshot) if masked else None)

    for app in (App("shop", helm=helm), team("*", helm=helm), team("other", "shop-eu", helm=helm)):
        assert [manifest.name for manifest in rendered(first, app).manifests] == ["s"]
    for snapshot in (first, copied):
        for app, cause in ((team(helm=helm), "needs sops_keys"), (team("other", helm=helm), "sops_keys (other)")):
            refused = rendered(snapshot, app)
            assert (refused.manifests, refused.errors[0].file) == ((), name)
            assert cause in refused.errors[0].message


def test_a_chart_is_deployed_only_with_the_apps_keys(repo, encrypt, key_file):
    files, name, helm = LAYOUTS["values"]
    snapshot = repo.snapshot(files | {name: encrypt("kind: hunter2")})

    def deployed(app):
        return render(snapshot, app, Apps((app,), (app,), True), lambda: Capabilities("v1.33.0", ()), scene=Scene())

    assert deployed(team("shop-eu", helm=helm)).manifests[0].body()["data"] == {"key": "hunter2"}
    assert "needs sops_keys" in deployed(team(helm=helm)).errors[0].message


def test_sops_gets_the_named_keys_alone_and_is_not_run_without_any(repo, encrypt, key_file, sops_runs, monkeypatch):
    for name in ("AWS_PROFILE", "VAULT_TOKEN", "GNUPGHOME", "XDG_CONFIG_HOME"):
        monkeypatch.setenv(name, "ours")
    snapshot = repo.snapshot({"s.yaml": encrypt(SECRET)})
    assert rendered_as(snapshot, team()).errors
    assert not sops_runs
    assert rendered_as(snapshot, team("shop-eu")).manifests
    (seen,) = sops_runs
    assert seen == {
        "SOPS_AGE_KEY": key_file.read_text().split()[-1],
        "HOME": f"{seen['TMPDIR']}/home",
        "PATH": "/dev/null",
        "TMPDIR": seen["TMPDIR"],
    }


@pytest.mark.parametrize("app", [team("shop-eu"), App("shop")])
def test_a_replaced_key_file_takes_effect_at_once(repo, encrypt, key_file, app):
    snapshot, right = repo.snapshot({"s.yaml": encrypt(SECRET)}), key_file.read_text()
    for contents, count in ((right, 1), (new_key().identity, 0), (right, 1)):
        key_file.write_text(contents)
        assert len(rendered_as(snapshot, app).manifests) == count


@pytest.mark.parametrize(
    ("value", "cause"), [("", "is not set"), ("AGE-SECRET-mistyped", "readable file"), (__file__, "no age identity")]
)
def test_an_unusable_variable_is_named_and_not_quoted(monkeypatch, value, cause):
    monkeypatch.setenv(VARIABLE, value)
    message = str(decrypt("a: b"))
    assert VARIABLE in message and cause in message and "mistyped" not in message


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("plain.yaml", "# é😀\nb_unencrypted: [é😀, 1.0, null]\na: |\n  hunter2\n# end\n---\n# next\nb: {sops: 1}\n"),
        ("plain.json", '{"z": "hunter2", "a_unencrypted": [1.0, 1e3, 12345678901234567, "é😀"]}'),
        ("plain.env", "# note\nA=hunter2\nSOPS_B=c\n"),
        ("plain.ini", "[a]\nb = hunter2\n"),
        ("plain.bin", "hunter2\n"),
    ],
)
def test_each_form_decrypts_as_sops_itself_does(encrypt, key_file, name, text):
    encrypted = encrypt(text, name=name)
    as_usual = sops.decrypt_each({name: encrypted.encode()}, sops_keys.read(None))[name]
    assert b"hunter2" in as_usual
    assert decrypt(encrypted, name) == as_usual


def test_key_groups_need_all_their_keys(programs, tmp_path, monkeypatch):
    one, other = new_key(), new_key()
    groups = [{"age": [key.recipient]} for key in (one, other)]
    (tmp_path / ".sops.yaml").write_text(json.dumps({"creation_rules": [{"key_groups": groups}]}))
    (tmp_path / "a.yaml").write_text("a: b\n")
    text = subprocess.run(["sops", "-e", "a.yaml"], cwd=tmp_path, capture_output=True, text=True, check=True).stdout
    monkeypatch.setenv(VARIABLE, one.identity)
    assert "none of the app's" in str(decrypt(text))
    monkeypatch.setenv(VARIABLE, one.identity + other.identity)
    assert decrypt(text) == b"a: b\n"


@pytest.fixture
def vault(key_file, tmp_path, monkeypatch):
    """A Vault that sops can ask with no variable of ours, as it can a cloud's key service."""
    run = process.run
    ambient = {"VAULT_TOKEN": "made-up"}
    monkeypatch.setattr(process, "run", lambda command, given, *a, **k: run(command, given | ambient, *a, **k))
    with serving(tmp_path) as running:
        yield running


HIDING = NAMING | {
    "merged section": "<<:\n" + re.sub("(?m)^(?=.)", "  ", as_yaml(f"hc_vault: {LIST}")),
    "aliased section": as_yaml(f"hc_vault: {LIST}", "b: &key sops\n").replace("\nsops:", "\n*key :"),
    "binary section": as_yaml(f"hc_vault: {LIST}").replace("sops:", "!!binary c29wcw==:"),
    "escaped section": as_yaml(f"hc_vault: {LIST}").replace("sops:", '"s\\x6fps":'),
    "json section's case": as_json(f'"hc_vault": {LIST}').replace('"sops"', '"SOPS"'),
    "quoted ini": "[a]\nb=c\n[sops]\n" + re.sub(r"(?m)^(hc_\w+)=", r"`\1`=", flat("hc_vault", "")),
}


@pytest.mark.parametrize("spelling", HIDING)
def test_no_key_service_that_a_file_names_is_asked(vault, spelling):
    url, requests = vault
    assert isinstance(decrypt(HIDING[spelling].replace("URL", url)), FileErrors)
    assert not requests


def test_the_mock_vault_is_asked_if_its_entry_is_left_in(vault, monkeypatch):
    url, requests = vault
    monkeypatch.setattr(sops, "age_only", lambda text, *_: text)
    decrypt(NAMING["yaml"].replace("URL", url))
    assert requests


def test_a_file_that_also_has_a_key_service_is_decrypted_with_age(encrypt, vault):
    url, requests = vault
    as_map = encrypt("a: b\n").replace("sops:\n", f"sops:\n    hc_vault: {LIST.replace('URL', url)}\n")
    entry = "".join(f"sops_hc_vault__list_0__map_{name}={value}\n" for name, value in ENTRY.items())
    as_lines = encrypt("a=b\n", name="plain.env") + entry.replace("URL", url)
    assert [decrypt(text) for text in (as_map, as_lines)] == [b"a: b\n", b"a=b\n"]
    assert not requests
