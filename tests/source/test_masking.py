"""Encrypted files as a pull request's plan renders them."""

import re

import pytest

from reconciler.source.config.apps import read_apps
from reconciler.source.inputs import Mask
from reconciler.source.render import render
from tests.source.samples import config_map
from tests.source.test_sops import ENCODED, SECRET, WITH_VALUES


def masked(snapshot, base=None, variant=0):
    apps = read_apps(snapshot, ["shop"], None, "shop", None)
    return render(snapshot, apps.selected[0], apps, lambda: None, Mask(base or snapshot, base or snapshot, variant))


def test_only_names_are_decrypted_and_the_true_render_is_kept_apart(repo, encrypt):
    generator = "{name: made, envs: [a.env], files: [b, c.ini]}"
    snapshot = repo.snapshot(
        {
            "kustomization.yaml": f"{{resources: [s.yaml], secretGenerator: [{generator}]}}",
            "s.yaml": encrypt(SECRET),
            "a.env": encrypt("A=hunter2\n", name="plain.env"),
            "b": encrypt("hunter2", name="plain.bin"),
            "c.ini": encrypt("[a]\nb = hunter2\n", name="plain.ini"),
        }
    )
    for _ in range(2):
        true, found = (
            b"".join(m.raw for m in one.manifests) for one in (repo.render(snapshot=snapshot), masked(snapshot))
        )
        assert b"hunter2" in true and ENCODED.encode() in true
        assert b"hunter2" not in found and ENCODED.encode() not in found and b'"name":"s"' in found


def test_a_stand_in_has_its_values_type_and_changes_only_with_the_ciphertext(repo, encrypt):
    template = config_map("a", '"{{ range .Values }}{{ kindOf . }} {{ . }} {{ end }}"')
    text = encrypt("{a: hunter2, b: 7, c: false}")
    base = repo.snapshot(WITH_VALUES | {"templates/a.yaml": template, "secret.yaml": text})
    same, anew = repo.snapshot({"notes": ""}), repo.snapshot({"secret.yaml": encrypt("{a: hunter2, b: 7, c: false}")})

    def words(*arguments):
        return masked(*arguments).manifests[0].body()["data"]["key"].split()

    assert words(base)[::2] == ["string", "float64", "bool"]
    assert words(same, base) == words(base)
    for others in (words(anew, base), words(base, base, 1)):
        assert set(others[1::2]).isdisjoint(words(base)[1::2])


@pytest.mark.parametrize("guess", ["hunter2", "wrong"])
def test_sops_never_judges_a_guess(repo, encrypt, guess):
    text = encrypt(SECRET, "--encrypted-regex=^stringData$")
    base, edited = repo.snapshot({"s.yaml": text}), re.sub("password: ENC.*", f"password: {guess}", text)
    (error,) = masked(repo.snapshot({"s.yaml": edited}), base).errors
    assert "changed after it was encrypted" in error.message
    assert not masked(repo.snapshot({"s.yaml": None, "moved.yaml": edited}), base).errors


def test_mending_an_edited_file_is_no_error_and_a_missing_key_is_one(repo, encrypt, monkeypatch):
    text = encrypt(SECRET, "--encrypted-regex=^stringData$")
    base, mended = repo.snapshot({"s.yaml": text.replace("name: s", "name: t")}), repo.snapshot({"s.yaml": text})
    assert not masked(mended, base).errors
    monkeypatch.delenv("SOPS_AGE_KEY_FILE")
    assert "no key" in masked(mended, base).errors[0].message


def test_a_complaint_is_the_same_whatever_the_secret(repo, encrypt):
    probe = '{{ if hasPrefix "hunter" .Values.a }}{{ fail "yes" }}{{ end }}{{ fail .Values.a }}'
    files = WITH_VALUES | {"templates/a.yaml": probe}
    one, other = (masked(repo.snapshot(files | {"secret.yaml": encrypt(f"a: {a}")})).errors for a in ("hunter2", "b"))
    assert one == other and "helm failed" in one[0].message
