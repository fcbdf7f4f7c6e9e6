import random
from pathlib import Path

import msgspec
import pytest

from reconciler.model.app import App, Chart
from reconciler.model.errors import SourceError, UsageError
from reconciler.model.policy import KindRules
from reconciler.source.config import policies
from reconciler.source.config.apps import read_apps
from reconciler.source.config.policies import read_policy, settings_digest
from reconciler.source.config.schema import schema
from reconciler.source.git.repository import Repository

APPS = """\
apps:
  - name: web
    path: ./apps/web/
    depends_on: [db]
    schedule: "*/5 9-17 * * mon-sat"
    timezone: Europe/Paris
    windows:
      - {kind: deny, start: "0 18 * * 5,7", duration: 1h30m}
  - &db
    name: db
    namespace: no
    revert: off
    helm: {repository: "oci://example.com/charts", chart: db, version: 1.10.0}
  - <<: *db
    name: other
"""
POLICY = """\
kinds:
  - kind: Rollout
    replicas: spec.replicas
    health: {healthy: object.status.ready}
ignore:
  - kinds: [Deployment]
    fields:
      - spec.paused
      - spec.template.spec.containers[name=main].image
rules:
  - name: hold-outages
    verdict: hold
    risks: [outage]
    when: object.spec.replicas > 1
"""


@pytest.fixture
def folder(tmp_path):
    def snapshot(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(exist_ok=True)
            (tmp_path / name).write_bytes(text.encode() if isinstance(text, str) else text)
        return repository.working_tree()

    repository = Repository(str(tmp_path))
    return snapshot


def test_without_a_file_the_flags_describe_the_app(folder):
    apps = read_apps(folder({}), ["shop"], "./a/", "ns", "prod")
    assert (apps.selected, apps.configured) == ((App("shop", "a", "ns", "prod"),), False)
    for names in ([], [""], ["Shop"], ["a" * 54], ["shop\n"], ["shop", "blog"]):
        with pytest.raises(UsageError, match="--app"):
            read_apps(folder({}), names)


def test_apps_come_in_dependency_order_and_flags_fill_only_gaps(folder):
    apps = read_apps(folder({"reconciler.yaml": APPS}), namespace="ns")
    assert [(app.name, app.path, app.namespace, app.revert) for app in apps.selected] == [
        ("db", ".", "no", False),
        ("other", ".", "no", False),
        ("web", "apps/web", "ns", True),
    ]
    assert apps.all[0].helm == Chart("oci://example.com/charts", "db", "1.10.0")
    assert [app.name for app in read_apps(folder({}), ["web"], "apps/web/").selected] == ["web"]


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ([["db", "wbe"]], "Did you mean 'web'"),
        ([["web"], "a"], "Drop --path"),
        ([["web", "db"], None, "a"], "Drop --namespace"),
    ],
)
def test_flags_that_contradict_the_file_are_refused(folder, flags, cause):
    with pytest.raises(UsageError, match=cause):
        read_apps(folder({"reconciler.yaml": APPS}), *flags)


@pytest.mark.parametrize(
    ("old", "new", "line", "cause"),
    [
        ("depends_on", "dependsOn", 4, "Did you mean 'depends_on'?"),
        ("[db]", "db", 4, "must be a list"),
        ("[db]", "[dbb]", 4, "Did you mean 'db'?"),
        ("[db]", "[web]", 4, "web -> web"),
        ("name: other", "name: web", 15, "already named"),
        ("name: web", "name: Web", 2, "not an app name"),
        ("- name: web\n   ", "-", 2, "lacks name"),
        ("./apps/web/", "/apps", 3, "relative"),
        ("./apps/web/", "", 3, "has no value"),
        ("./apps/web/", "a\n    path: b", 4, "appears twice"),
        ("./apps/web/", "a: b", 3, "invalid YAML"),
        ("9-17", "9-24", 5, "not a cron"),
        ("5,7", "8", 8, "not a cron"),
        ("Paris", "Pariss", 6, "Did you mean 'Europe/Paris'?"),
        ("Europe/Paris", "../a", 6, "not a time zone"),
        ("1h30m", "90", 8, "not a duration"),
        ("deny", "denied", 8, "Did you mean 'deny'?"),
        ("off", "never", 12, "true or false"),
        ("1.10.0", "^1.10", 13, "exact version"),
        ("oci://", "oci://me:hunter2@", 13, "no credentials"),
    ],
)
def test_a_fault_in_the_apps_has_its_line(folder, old, new, line, cause):
    with pytest.raises(SourceError) as error:
        read_apps(folder({"reconciler.yaml": APPS.replace(old, new)}))
    assert str(error.value).startswith(f"reconciler.yaml:{line}: ")
    assert cause in str(error.value)
    assert "hunter2" not in str(error.value)


@pytest.mark.parametrize(
    ("old", "new", "line", "cause"),
    [
        ("verdict", "verdikt", 12, "Did you mean 'verdict'?"),
        ("[outage]", "[outages]", 13, "Did you mean 'outage'?"),
        ("[Deployment]", "[apps/Deployment]", 6, "not a kind"),
        ("[Deployment]", "{a: b}", 6, "must be a list"),
        ("spec.replicas\n", "spec..replicas\n", 3, "not a field path"),
        ("[name=main]", "[main", 9, "not a field path"),
        ("> 1", ">", 14, "not a CEL expression"),
        ("status.ready", "status.", 4, "not a CEL expression"),
        ("hold\n    risks: [outage]", "allow\n    risks: [data-loss]", 13, "no rule may allow data-loss"),
    ],
)
def test_a_fault_in_a_policy_has_its_line(folder, old, new, line, cause):
    with pytest.raises(SourceError) as error:
        read_policy(folder({".reconciler/a.yaml": POLICY.replace(old, new)}))
    assert str(error.value).startswith(f".reconciler/a.yaml:{line}: ")
    assert cause in str(error.value)


def test_policies_are_joined_in_name_order(folder):
    files = {
        "b.yaml": POLICY.encode("utf-16"),
        "a.yml": "rules: [{name: a, verdict: deny, kinds: ['*', Rollout.argoproj.io]}]",
        "c.yaml": "",
        "d.md": "[",
    }
    policy = read_policy(folder({f".reconciler/{name}": text for name, text in files.items()}))
    assert [rule.name for rule in policy.user.rules] == ["a", "hold-outages"]


def test_the_shipped_policies_pass_the_checks_that_users_policies_get(folder):
    policy = read_policy(folder({f".reconciler/{f.name}": f.read_bytes() for f in policies.SHIPPED.glob("*.yaml")}))
    assert policy.built_in.kinds
    health_rules = [kind for kind in policy.user.kinds if kind.health]
    assert health_rules
    for kind in (kind for kind in health_rules if "*" not in kind.group + kind.kind):
        assert policies.with_health_rule(KindRules(kind.kind, kind.group)).health == kind.health
    assert tuple(kind for kind in policy.user.kinds if not kind.health) == policy.built_in.kinds
    assert policy.user.rules == policy.built_in.rules


def test_a_health_rule_for_a_built_in_kind_must_say_when_it_is_healthy(folder):
    with pytest.raises(SourceError, match=r"a\.yaml:1.*lacks healthy"):
        read_policy(folder({".reconciler/a.yaml": "kinds: [{kind: Service, health: {silent: true}}]"}))


def test_the_settings_digest_follows_the_settings_alone(folder):
    steps = [{}, {"a.yaml": "a"}, {"reconciler.yaml": APPS}, {".reconciler/a.yaml": ""}, {".reconciler/a.yaml": POLICY}]
    first, *others = (settings_digest(folder(files)) for files in steps)
    assert first == others[0]
    assert len(set(others)) == 4


@pytest.mark.parametrize("text", ["- " * 5000, "apps: &a [{<<: *a}]", "apps: [&a {<<: *a}]", "#" * 2**21, "a\n---\nb"])
def test_absurd_settings_are_refused(folder, text):
    with pytest.raises(SourceError, match=r"^reconciler\.yaml"):
        read_apps(folder({"reconciler.yaml": text}))


@pytest.mark.parametrize(
    ("file", "sample", "read"), [("reconciler.yaml", APPS, read_apps), (".reconciler/a.yaml", POLICY, read_policy)]
)
def test_damaged_settings_load_or_are_refused_with_their_file(folder, file, sample, read, random_seed):
    rng = random.Random(random_seed)
    marks = [*" \n\t:-[]{}&*!|>'\"%#?,~\0é/", "<<: ", "*db", "!!int ", '"\\ud800"', '"\\UFFFFFFFF"', "%YAML 9.9\n---\n"]
    refused = 0
    for _ in range(100):
        at = rng.randrange(len(sample))
        try:
            msgspec.json.encode(
                read(folder({file: sample[:at] + rng.choice(marks) + sample[at + rng.randint(0, 6) :]}))
            )
        except SourceError as error:
            assert str(error).startswith(file)
            refused += 1
    assert 35 < refused < 100


def test_an_unknown_yaml_version_in_mid_file_is_refused_with_its_file(folder):
    with pytest.raises(SourceError, match=r"^reconciler\.yaml:.*invalid YAML"):
        read_apps(folder({"reconciler.yaml": "apps:\n%YAML 9.9\n---\n a: b\n"}))


def test_the_published_schema_is_current():
    published = Path(__file__).parents[2] / "reconciler.schema.json"
    assert published.read_text() == schema(), "Run: python -m reconciler.source.config.schema > reconciler.schema.json"
