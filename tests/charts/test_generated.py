"""What a chart makes up stays as it is, or changes when Helm's would."""

import bcrypt
import pytest
from cryptography import x509
from msgspec.structs import replace

from reconciler.cluster.reader import Reader
from reconciler.cluster.state import Store
from reconciler.report.text import to_text
from tests.charts.templates import LOOKED_UP, PASSWORD, chart, rolled_by, stored
from tests.harness import eventually, only, said
from tests.jobs import jobs_run
from tests.manifests import config, deployment, env, job, secret

pytestmark = pytest.mark.usefixtures("programs")

DB = secret("db", password="{{ $password }}")
URL = "postgres://app:{{ $password }}@{{ .Values.host }}/app"


def test_an_edit_beside_a_password_is_applied_and_a_new_object_shares_it(site):
    web = deployment(replicas=1, container=env(URL=URL))
    site.deploy(files=chart(PASSWORD, DB, web, host="old"))
    password = stored(site)["password"]
    outcome = site.deploy(files=chart(PASSWORD, DB, web, secret("client", url=URL), host="new"))
    url = f"postgres://app:{password}@new/app"
    assert (stored(site), stored(site, "client")) == ({"password": password}, {"url": url})
    assert site.get("deploy/web")["spec"]["template"]["spec"]["containers"][0]["env"][0]["value"] == url
    assert "db: generated values kept: data.password" in said(outcome.kept)
    assert "app:(hidden)@new/app" in to_text([outcome], color=False) and password not in repr(outcome)
    site.assert_settled()


@pytest.mark.parametrize("start", [PASSWORD, LOOKED_UP], ids=["random", "looked up"])
def test_a_deleted_secret_is_restored_from_what_survives_and_otherwise_held(site, start):
    site.deploy(files=chart(start, DB, secret("client", url=URL), config(), host="db"))
    before = stored(site)
    site.kubectl("delete", "secret/db")
    assert (only(site.sync()).drift, stored(site)) == (True, before)
    site.kubectl("delete", "secret/db", "secret/client")
    held = site.sync()
    assert (held.result, {change.rule for change in held.changes}, site.get("secret/db")) == (
        "held",
        {"new-secret"},
        None,
    )
    assert site.sync(approve=[str(change.key) for change in held.changes]).result == "synced"
    assert stored(site) != before and stored(site)["password"] in stored(site, "client")["url"]
    site.assert_settled()


def test_a_renamed_secret_keeps_its_password_and_one_made_only_once_is_not_pruned(site):
    once = '{{- if not (lookup "v1" "Secret" .Release.Namespace "once") }}\n', secret("once", k="{{ randAlpha 9 }}")
    site.deploy(files=chart(PASSWORD, DB, *once, "{{- end }}\n"))
    before = stored(site), stored(site, "once")
    site.assert_settled()
    site.deploy(files=chart(PASSWORD, secret("renamed", password="{{ $password }}"), *once, "{{- end }}\n"))
    assert ((stored(site, "renamed"), stored(site, "once")), site.get("secret/db")) == (before, None)
    site.assert_settled()


def test_the_time_changes_at_each_upgrade_and_never_between(site):
    parts = [
        rolled_by("rollme", "r{{ randAlphaNum 8 }}"),
        rolled_by("second", "{{ now | unixEpoch }}.{{ now.Nanosecond }}"),
        config(year='{{ dateInZone "2006" now "UTC" }}', passed_on="{{ `{{ now }}` }}"),
        job("migrate-{{ now | unixEpoch }}-{{ randAlpha 5 | lower }}"),
    ]
    with jobs_run(site) as ran:
        site.deploy(files=chart(*parts, v=1))
        (first,) = ran()
        assert site.get("cm/settings")["data"]["passed_on"] == "{{ now }}"
        assert "data.year" in said(site.plan().kept)
        site.commit(files={"README.md": "Words", "values.yaml": "# A comment\nv:   1"})
        site.assert_settled()
        outcome = site.deploy(files=chart(*parts, v=2))
        (second,) = ran()
    assert {change.key.name for change in outcome.changes if change.pods_replaced} == {"rollme", "second"}
    assert (first != second, site.get(f"job/{first}")) == (True, None)
    site.assert_settled()


def test_a_revert_rolls_the_pods_that_a_failed_upgrade_reached_and_no_others(site):
    def release(image, event="pre-upgrade"):
        check = job("check", image, annotations={"helm.sh/hook": event})
        return chart(PASSWORD, DB, rolled_by("web", "r{{ randAlphaNum 8 }}"), check)

    site.deploy(files=release("check:1"))
    before = stored(site)
    site.commit(files=release("check:crash"))
    early = site.sync()
    assert (early.result, early.reverted) == ("rolled-back", ())
    site.commit(files=release("check:crash", "post-upgrade"))
    late = site.sync()
    assert ([(one.key.name, one.pods_replaced) for one in late.reverted], stored(site)) == ([("web", 1)], before)


def test_certificates_that_work_together_are_kept_or_replaced_together(site):
    def issued(*names):
        parts = ['{{- $ca := genCA "ca" 9 }}\n']
        for name in names:
            parts.append(f'{{{{- ${name} := genSignedCert "{name}" nil nil 9 $ca }}}}\n')
            data = {"ca": "{{ $ca.Cert | b64enc }}", "crt": f"{{{{ ${name}.Cert | b64enc }}}}"}
            parts.append({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "data": data})
        return chart(*parts)

    site.deploy(files=issued("a"))
    site.assert_settled()
    held = site.propose(files=issued("a", "b"))
    assert {(change.key.name, change.rule) for change in held.changes} == {("a", "new-secret"), ("b", "new-secret")}
    site.sync(approve=[str(change.key) for change in held.changes])
    authority = x509.load_pem_x509_certificate(stored(site, "a")["ca"].encode())
    for name in "ab":
        x509.load_pem_x509_certificate(stored(site, name)["crt"].encode()).verify_directly_issued_by(authority)


def test_a_record_with_no_release_goes_on_with_no_hook_roll_or_new_password(site):
    hook = job("each", annotations={"helm.sh/hook": "pre-install,pre-upgrade"})
    parts = LOOKED_UP, DB, rolled_by("web", "{{ $password | sha1sum }}{{ randAlpha 4 }}"), hook
    site.deploy(files=chart(*parts, v=1))
    store = Store(Reader(site.client), site.state_namespace, site.name)
    store.save_record(site.client, replace(store.record, release=None))
    store.save_entries(site.client, {key: replace(one, manifest="old") for key, one in store.state().inventory.items()})
    before = stored(site)
    assert site.deploy(files={"README.md": "Words"}).changes == ()
    site.assert_settled()
    assert {change.key.name for change in site.deploy(files=chart(*parts, v=2)).changes} == {"web", "each"}
    assert stored(site) == before


def test_a_hook_of_ours_with_a_random_part_runs_only_when_its_app_changes(site):
    marks = {"argocd.argoproj.io/hook": "PostSync", "argocd.argoproj.io/hook-delete-policy": "HookSucceeded"}
    site.deploy(files=chart(config(), job("smoke", annotations=marks | {"id": "r{{ randAlpha 8 }}"})))
    site.assert_settled()


def test_a_release_under_another_name_is_installed_anew(site):
    files = chart(config("{{ .Release.Name }}", install="{{ .Release.IsInstall }}"))
    for release in ("first", "second"):
        site.deploy(files=files | {"reconciler.yaml": f"apps: [{{name: {site.name}, helm: {{release: {release}}}}}]"})
        assert site.get(f"cm/{release}")["data"] == {"install": "true"}


def test_a_hash_follows_its_password_and_a_date_in_a_secret_the_upgrade(site):
    def files(*more, **values):
        hashes = secret(
            "auth", given='{{ htpasswd "u" .Values.given }}', at='{{ now.Format "2006-01-02T15:04:05.000" }}'
        )
        return chart(PASSWORD, DB, hashes, *more, **values)

    site.deploy(files=files(given="first"))
    before = stored(site, "auth")
    site.assert_settled()
    made = secret("made", hash="{{ bcrypt $password }}")
    site.deploy(files=files(made, given="second"))
    after, of_generated = stored(site, "auth"), stored(site, "made")["hash"]
    assert bcrypt.checkpw(b"second", after["given"].removeprefix("u:").encode()) and after["at"] != before["at"]
    assert bcrypt.checkpw(stored(site)["password"].encode(), of_generated.encode())
    assert {change.key.name for change in site.propose(files=files(made, given="third")).changes} == {"auth"}


def test_a_certificate_that_lacks_a_new_name_is_held(site):
    start = '{{- $made := genSelfSignedCert "web" nil (list .Values.host) 9 }}\n'
    data = {"crt": "{{ $made.Cert | b64enc }}", "key": "{{ $made.Key | b64enc }}"}
    parts = start, {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "tls"}, "data": data}
    site.deploy(files=chart(*parts, host="a.example.com"))
    assert site.propose(files=chart(*parts, host="a.example.com", other=1)).changes == ()
    held = only(site.propose(files=chart(*parts, host="b.example.com")))
    assert (held.rule, [field.path for field in held.diff]) == ("new-secret", ["data.crt", "data.key"])


def test_a_password_follows_its_container_and_one_under_a_new_key_or_in_a_deleted_hook_is_held(site):
    def files(container, key, **values):
        web = deployment(replicas=1, container=env(TOKEN="t{{ randAlphaNum 12 }}") | {"name": container})
        hook = secret("early", k="h{{ randAlphaNum 12 }}")
        hook["metadata"]["annotations"] = {"helm.sh/hook": "pre-install,pre-upgrade"}
        return chart(PASSWORD, web, hook, secret("db", **{key: "{{ $password }}"}), **values)

    def token():
        return site.get("deploy/web")["spec"]["template"]["spec"]["containers"][0]["env"][0]["value"]

    site.deploy(files=files("main", "password"))
    before = token()
    assert before not in repr(site.deploy(files=files("renamed", "password"))) and token() == before
    site.kubectl("delete", "secret/early")
    held = site.propose(files=files("renamed", "other"))
    assert {change.key.name for change in held.changes if change.rule == "new-secret"} == {"db", "early"}


def test_the_daemon_restores_what_survives_invents_nothing_and_a_rollback_keeps_the_password(site, remote, start):
    parts = LOOKED_UP, DB, secret("client", url=URL), config(), rolled_by("web", "r{{ randAlphaNum 8 }}")
    remote.push(files=chart(*parts, host="old"))
    daemon = start(remote.url)
    eventually(lambda: len(remote.statuses()) == 1)
    before, template = stored(site), site.get("deploy/web")["spec"]["template"]
    site.kubectl("delete", "secret/db")
    eventually(lambda: site.get("secret/db"))
    assert (stored(site), site.get("deploy/web")["spec"]["template"]) == (before, template)

    second = remote.push(files=chart(*parts, host="new"))
    daemon.hook()
    eventually(lambda: site.record().last_good == second)
    assert site.run("rollback", "--no-status-commit").returncode == 0
    assert stored(site, "client")["url"] == f"postgres://app:{before['password']}@old/app"

    site.kubectl("scale", "deploy/web", "--replicas=2")
    eventually(lambda: site.get("deploy/web")["spec"]["replicas"] == 1)
    site.run("suspend")
    site.kubectl("delete", "secret/db", "secret/client", "cm/settings")
    site.run("resume")
    eventually(lambda: site.get("cm/settings") and daemon.said("new-secret"))
    assert (site.get("secret/db"), site.get("secret/client")) == (None, None)
