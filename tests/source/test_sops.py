import base64

import pytest

from reconciler.source import process
from tests.source.samples import config_map

SECRET = "apiVersion: v1\nkind: Secret\nmetadata:\n  name: s\nstringData:\n  password: hunter2\n"
ENCODED = base64.b64encode(b"hunter2").decode()
CHART = {"Chart.yaml": "apiVersion: v2\nname: web\nversion: 1.0.0\n"}
WITH_VALUES = CHART | {"reconciler.yaml": "apps: [{name: shop, helm: {values: [secret.yaml]}}]"}
POD = "apiVersion: v1\nkind: Pod\nmetadata: {name: pod}\nspec: {volumes: [{name: a, secret: {secretName: made}}]}\n"


def test_encrypted_manifests_are_decrypted_and_marked(repo, encrypt):
    as_json = '{"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "j"}, "stringData": {"password": "hunter2"}}'
    found = repo.objects(
        {
            "whole.yaml": encrypt(SECRET),
            "part.yaml": encrypt(SECRET.replace("name: s", "name: p"), "--encrypted-regex=^stringData$"),
            "a.json": encrypt(as_json, name="plain.json"),
            "a.yaml": config_map("a"),
        }
    )
    assert {name: m.decrypted for name, m in found.items()} == {"s": True, "p": True, "j": True, "a": False}
    for name in "spj":
        assert found[name].body()["stringData"] == {"password": "hunter2"}
        assert "sops" not in found[name].body()


def test_without_the_key_there_is_an_error_and_no_ciphertext(repo, encrypt, monkeypatch):
    repo.objects({"s.yaml": encrypt(SECRET)})
    with monkeypatch.context() as patch:
        patch.delenv("SOPS_AGE_KEY_FILE")
        rendered = repo.render()
    assert not rendered.manifests
    assert str(rendered.errors[0]).startswith("s.yaml: sops has no key")
    assert set(repo.objects()) == {"s"}


def test_a_file_edited_after_encryption_is_refused(repo, encrypt):
    edited = encrypt(SECRET, "--encrypted-regex=^stringData$").replace("name: s", "name: t")
    assert "changed after it was encrypted" in repo.errors({"s.yaml": edited})


def test_kustomize_marks_only_the_objects_that_hold_plaintext(repo, encrypt):
    found = repo.objects(
        {
            "kustomization.yaml": (
                "resources: [s.yaml, a.yaml, b.yaml, pod.yaml]\n"
                "secretGenerator: [{name: made, envs: [a.env], files: [key.bin]}]\n"
                "replacements: [{source: {name: s, fieldPath: stringData.password}, "
                "targets: [{select: {name: b}, fieldPaths: [data.key]}]}]\n"
            ),
            "s.yaml": encrypt(SECRET, "--encrypted-regex=^stringData$"),
            "a.env": encrypt("PASSWORD=hunter2\n", name="plain.env"),
            "key.bin": encrypt("hunter2", name="plain.bin"),
            "a.yaml": config_map("a"),
            "b.yaml": config_map("b"),
            "pod.yaml": POD,
        }
    )
    made = next(name for name in found if name.startswith("made-"))
    assert found[made].body()["data"] == {"PASSWORD": ENCODED, "key.bin": ENCODED}
    assert {name for name, manifest in found.items() if manifest.decrypted} == {"s", made, "b"}


def test_helm_marks_the_objects_that_a_secret_value_reaches_in_any_form(repo, encrypt):
    templates = {"upper": "{{ .Values.a | upper | quote }}", "sum": "{{ .Values.a | sha256sum | quote }}", "none": "a"}
    files = {f"templates/{name}.yaml": config_map(name, text) for name, text in templates.items()}
    found = repo.objects(WITH_VALUES | files | {"secret.yaml": encrypt("a: hunter2\n")})
    assert found["upper"].body()["data"] == {"key": "HUNTER2"}
    assert {name for name, manifest in found.items() if manifest.decrypted} == {"upper"}


@pytest.mark.parametrize(
    ("template", "shown"),
    [
        ("{{ fail (upper .Values.a) }}", "withheld"),
        ("{{ if eq (len .Values.a) 7 }}{{ fail .Values.a }}{{ end }}", "withheld"),
        ('{{ fail "set b" }}', "set b"),
    ],
)
def test_a_complaint_never_quotes_plaintext(repo, encrypt, template, shown):
    errors = repo.errors(WITH_VALUES | {"templates/a.yaml": template, "secret.yaml": encrypt("a: hunter2\n")})
    assert shown in errors
    assert "hunter2" not in errors.lower()


def test_ciphertext_that_a_chart_embeds_is_not_applied(repo, encrypt):
    secret = 'apiVersion: v1\nkind: Secret\nmetadata: {name: s}\ndata: {a: {{ .Files.Get "a.yaml" | b64enc }} }\n'
    assert "ciphertext" in repo.errors(CHART | {"templates/s.yaml": secret, "a.yaml": encrypt("a: hunter2\n")})


def test_renderers_get_none_of_our_tokens(repo, encrypt, monkeypatch):
    monkeypatch.setenv("RECONCILER_FORGE_TOKEN", "the-token")
    seen, run = {}, process.run

    def watch(command, environment, *rest, **options):
        seen[command[0].rpartition("/")[2]] = environment
        return run(command, environment, *rest, **options)

    monkeypatch.setattr(process, "run", watch)
    repo.objects(WITH_VALUES | {"secret.yaml": encrypt("a: hunter2\n")})
    assert "the-token" not in str(seen)
    assert set(seen["helm"]) == {"HOME", "PATH", "TMPDIR"}
    assert "SOPS_AGE_KEY_FILE" in seen["sops"]
