"""What a chart may look up, and what becomes of it."""

import shutil

import pytest

from reconciler.model.publishing import published
from tests.charts.templates import LOOKED_UP, chart, stored
from tests.harness import only, said
from tests.manifests import config, custom, definition, secret

pytestmark = pytest.mark.usefixtures("programs")


def looked_up(kind, name, namespace=".Release.Namespace", path='"data" "k"'):
    return f'{{{{ lookup "v1" "{kind}" {namespace} "{name}" | dig {path} "none" }}}}'


def test_a_chart_sees_its_own_namespaces_and_cluster_scoped_objects_alone(site):
    site.by_hand("create", config("theirs", k="near"))
    seen = config(
        near=looked_up("ConfigMap", "theirs"),
        far=looked_up("ConfigMap", "kube-root-ca.crt", '"kube-system"', '"metadata" "name"'),
        scoped=looked_up("Namespace", "default", '""', '"metadata" "name"'),
        listed='{{ range (lookup "v1" "ServiceAccount" "" "").items }}{{ .metadata.namespace }}{{ end }}',
    )
    outcome = site.deploy(files=chart(seen))
    assert site.get("cm/settings")["data"] == {
        "near": "near",
        "far": "none",
        "scoped": "default",
        "listed": site.namespace,
    }
    assert "ConfigMap outside the app's namespaces" in said(outcome.warnings)


def test_a_looked_up_value_is_repaired_and_follows_its_source_only_at_an_upgrade(site):
    site.by_hand("create", config("theirs", k="first"))
    seen = config(copy=looked_up("ConfigMap", "theirs"), plain="git")
    site.deploy(files=chart(seen, v=1))
    site.kubectl("patch", "cm/settings", "-p", '{"data": {"copy": "by hand"}}')
    assert only(site.sync()).drift
    site.kubectl("patch", "cm/theirs", "-p", '{"data": {"k": "2nd-Value9"}}')
    site.assert_settled()
    site.kubectl("patch", "cm/settings", "-p", '{"data": {"plain": "by hand"}}')
    assert (only(site.sync()).drift, site.get("cm/settings")["data"]) == (True, {"copy": "first", "plain": "git"})
    outcome = site.deploy(files=chart(seen, v=2))
    assert site.get("cm/settings")["data"]["copy"] == "2nd-Value9"
    assert only(published(outcome)).diff[0].new == "(hidden)"


def test_what_a_chart_reads_from_a_secret_is_in_no_report_and_no_cache(site, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    site.by_hand("create", secret("db", password="hunter2", token="ab" * 32))
    site.deploy(files=chart(LOOKED_UP, config(k="old")))
    copied = site.deploy(files=chart(LOOKED_UP, config(k="{{ upper $password }}")))
    assert site.get("cm/settings")["data"] == {"k": "HUNTER2"}
    token = looked_up("Secret", "db", path='"data" "token"').replace(" }}", " | b64dec }}")
    assert "abab" not in repr(site.propose(files=chart(config(k=token))))
    failed = site.propose(files=chart(LOOKED_UP, "{{ fail (upper $password) }}"))
    assert (failed.result, "withheld" in said(failed.errors)) == ("failed", True)
    cached = b"".join(file.read_bytes() for file in (tmp_path / "cache").rglob("*") if file.is_file())
    assert "hunter2" not in f"{copied}{failed}{cached}".lower()


@pytest.mark.parametrize("place", ["labels", "annotations"])
def test_an_object_that_exists_only_after_a_lookup_may_quote_a_secret_in_its_metadata(site, place):
    site.by_hand("create", secret("db", password="hunter2"))
    quoting = f"apiVersion: v1\nkind: ServiceAccount\nmetadata: {{name: a, {place}: {{k: {{{{ $password }}}} }} }}\n"
    guard = '{{ if lookup "v1" "Secret" .Release.Namespace "db" }}\n'
    site.commit(files=chart(LOOKED_UP, config(), guard, quoting, "{{ end }}\n"))
    shown = site.run("plan").stdout
    assert ("ServiceAccount" in shown, "hunter2" in shown) == (True, False)


def test_a_chart_that_leaves_out_what_is_not_its_releases_keeps_what_it_made(site):
    def unless_anothers(name):
        release = looked_up("ConfigMap", name, path='"metadata" "annotations" "meta.helm.sh/release-name"')[3:-3]
        condition = f'or (not (lookup "v1" "ConfigMap" .Release.Namespace "{name}")) (eq ({release}) .Release.Name)'
        return f"{{{{ if {condition} }}}}\n", config(name, k="git"), "{{ end }}\n"

    site.by_hand("create", config("theirs", k="theirs"))
    for version in (1, 2):
        site.deploy(files=chart(*unless_anothers("ours"), *unless_anothers("theirs"), config(), version=version))
        site.assert_settled()
        assert [site.get(f"cm/{name}")["data"]["k"] for name in ("ours", "theirs")] == ["git", "theirs"]


def test_a_chart_that_needs_what_it_looks_up_deploys(site):
    needy = chart(config(k='{{ (lookup "v1" "ConfigMap" .Release.Namespace "theirs").data.k }}'))
    assert "templates/all.yaml" in said(site.propose(files=needy).errors)
    site.by_hand("create", config("theirs", k="there"))
    assert (site.sync().result, site.get("cm/settings")["data"]) == ("synced", {"k": "there"})
    site.assert_settled()


def test_a_lookup_that_is_refused_is_an_error_and_not_an_absence(site):
    site.commit(files=chart(config(k=looked_up("ServiceAccount", "default", path='"metadata" "name"'))))
    limited = site.account({"apiGroups": [""], "resources": ["configmaps", "secrets"], "verbs": ["*"]})
    with site.project(limited, state_namespace=site.namespace) as project:
        assert "Grant get on serviceaccounts" in said(project.plan()[0].errors)


def test_a_plan_between_upgrades_does_not_run_helm(site, programs, tmp_path, monkeypatch):
    (tmp_path / "helm").write_text(f'#!/bin/sh\necho >> {tmp_path}/runs\nexec {shutil.which("helm")} "$@"\n')
    (tmp_path / "helm").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    site.deploy(files=chart(LOOKED_UP, secret("db", password="{{ $password }}")))
    (tmp_path / "runs").unlink()
    assert "generated values kept: data.password" in site.run("plan").stdout
    assert (stored(site).keys(), (tmp_path / "runs").exists()) == ({"password"}, False)


def test_templates_find_the_kinds_of_their_own_crds_served(site):
    group = f"{site.name}.example.com"
    guarded = f'{{{{- if .Capabilities.APIVersions.Has "{group}/v1/Queue" }}}}\n', custom(group), "{{- end }}\n"
    outcome = site.propose(files=chart(*guarded) | {"crds/queue.yaml": [definition(group)]})
    assert {change.key.kind for change in outcome.changes} == {"CustomResourceDefinition", "Queue"}


def test_a_file_that_is_read_only_after_a_lookup_is_part_of_the_chart(site):
    guarded = '{{ if lookup "v1" "ServiceAccount" .Release.Namespace "default" }}{{ .Files.Get "level" }}{{ end }}'
    site.deploy(files=chart(config(k=guarded)) | {"level": "info"})
    site.deploy(files={"level": "debug"})
    assert site.get("cm/settings")["data"] == {"k": "debug"}


def test_damage_beside_a_looked_up_password_is_repaired(site):
    url = "db://app:{{ $password }}@db"
    site.deploy(files=chart(LOOKED_UP, secret("db", password="{{ $password }}", url=url, copy=url)))
    before = stored(site)
    site.kubectl("patch", "secret/db", "-p", '{"data": {"url": "YnJva2Vu", "copy": null}}')
    assert (only(site.sync()).drift, stored(site)) == (True, before)
