import subprocess
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest

from reconciler.model.app import ApiResource, Capabilities
from reconciler.source import limits
from tests.source.samples import config_map, in_a_new_process

pytestmark = pytest.mark.usefixtures("programs")

CHART = "apiVersion: v2\nname: web\nversion: 1.0.0\n"
SECRET = "apiVersion: v1\nkind: Secret\nmetadata: {name: s}\nstringData: {user: me, password: {{ randAlpha 20 }} }\n"


def chart(**templates):
    return {"Chart.yaml": CHART} | {f"templates/{name}.yaml": text for name, text in templates.items()}


def hook(name, events, weight=0):
    annotations = f"{{helm.sh/hook: '{events}', helm.sh/hook-weight: '{weight}'}}"
    return f"apiVersion: batch/v1\nkind: Job\nmetadata:\n  name: {name}\n  annotations: {annotations}\n"


def value(manifest):
    return manifest.body()["data"]["key"]


@pytest.fixture
def published(new_checkout):
    """The URL of a chart repository that holds `web` 1.0.0 and 3.0.0, and the requests that it has had.

    Under `/private` it holds the same, for the user `u` with the password `p`. Nothing else takes a login.
    """
    site, requests = new_checkout("site"), []
    site.write({f"web/{name}": text for name, text in chart(a=config_map("pulled", "v{{ .Values.a }}")).items()})
    for command in (["package", "web"], ["package", "web", "--version=3.0.0"], ["repo", "index", "."]):
        subprocess.run(["helm", *command], cwd=site.path, check=True, capture_output=True, timeout=60)

    class Handler(SimpleHTTPRequestHandler):
        def do_GET(self):
            if self.headers["Authorization"] != ("Basic dTpw" if self.path.startswith("/private/") else None):
                return self.send_error(401)
            self.path = self.path.removeprefix("/private")
            return super().do_GET()

        def log_message(self, *_):
            requests.append(self.path)

    with HTTPServer(("127.0.0.1", 0), partial(Handler, directory=site.path)) as server:
        thread = threading.Thread(target=server.serve_forever, args=[0.01])
        thread.start()
        yield f"http://127.0.0.1:{server.server_port}", requests
        server.shutdown()
        thread.join()


def test_a_chart_gets_its_values_release_crds_and_the_clusters_capabilities(repo):
    facts = "{{ .Release.Name }} {{ .Release.Namespace }} {{ .Values.a }}{{ .Values.b }} "
    facts += '{{ .Capabilities.KubeVersion.Minor }} {{ .Capabilities.APIVersions.Has "a.io/v1/A" }}'
    files = chart(a="# Words\n" + config_map("a", "x") + f"  key: {facts}\n") | {
        "crds/a.yaml": "apiVersion: apiextensions.k8s.io/v1\nkind: CustomResourceDefinition\nmetadata: {name: crd}\n",
        "values.yaml": "{a: 1, b: 1}",
        "../prod.yaml": "b: 2".encode("utf-16"),
        "../reconciler.yaml": "apps: [{name: shop, path: web, helm: {release: r, values: [../prod.yaml]}}]",
    }
    repo.commit({f"web/{name}": text for name, text in files.items()})
    found = repo.objects(
        capabilities=Capabilities(
            "v1.31.2-gke.1", (ApiResource("v1", "Pod", "pods", True), ApiResource("a.io/v1", "A", "as", True))
        )
    )
    assert value(found["a"]) == "r shop 12 31 true"
    assert [(m.file, m.line) for m in found.values()] == [("web/crds/a.yaml", 1), ("web/templates/a.yaml", 2)]
    assert value(repo.objects()["a"]).endswith("false")


def test_a_render_is_repeated_only_when_one_of_its_inputs_changes(repo):
    files = {f"web/{name}": text for name, text in chart(a=config_map("a")).items()}
    first = repo.render(files | {"reconciler.yaml": "apps: [{name: shop, path: web}]"})
    assert repo.render({"README.md": "Words"}) is first
    in_a_new_process(repo.path)
    assert in_a_new_process(repo.path) == [first.digest]
    assert set(repo.objects({"web/templates/b.yaml": config_map("b")})) == {"a", "b"}


def test_install_and_upgrade_hooks_are_kept_and_the_others_are_dropped(repo):
    rendered = repo.render(
        chart(
            a=hook("late", "post-upgrade"),
            b=hook("second", "pre-install,pre-delete", 10),
            c=hook("first", "pre-upgrade", -5),
            d=hook("test-{{ randAlpha 5 }}", "test"),
            e=hook("cleanup", "pre-delete, post-rollback"),
        )
    )
    hooks = {m.name: (m.hook.events, m.hook.weight) for m in rendered.manifests}
    assert hooks == {"first": (("pre-upgrade",), -5), "second": (("pre-install",), 10), "late": (("post-upgrade",), 0)}
    assert not any(b"reconciler/wave" in m.raw for m in rendered.manifests)
    assert {skip.file for skip in rendered.skipped} == {"templates/d.yaml", "templates/e.yaml"}
    assert not rendered.errors


def test_random_values_and_the_clock_stay_out_of_the_digest_and_off_the_disk(repo, cached_bytes):
    first = repo.render(chart(s=SECRET, t=config_map("t", "t{{ now | unixEpoch }}"), u=config_map("u")))
    assert {m.name: m.volatile for m in first.manifests} == {
        "s": (("data", "password"),),
        "t": (("data", "key"),),
        "u": (),
    }
    again = repo.render({"README.md": "Words"})
    assert (again.manifests, again.digest) == (first.manifests, first.digest)
    assert b'"password":"eHh4eHg="' in cached_bytes()


def test_a_published_chart_is_fetched_once(repo, published):
    url, requests = published
    apps = f"apps: [{{name: shop, helm: {{repository: '{url}', chart: web, version: 1.0.0, values: [v.yaml]}}}}]"
    assert value(repo.objects({"reconciler.yaml": apps, "v.yaml": "a: 1"})["pulled"]) == "v1"
    requests.clear()
    assert value(repo.objects({"v.yaml": "a: 2"})["pulled"]) == "v2"
    assert not requests
    assert "name and version" in repo.errors({"reconciler.yaml": apps.replace("1.0.0", "2.0.0")})


def test_dependencies_come_from_the_repository_or_at_their_locked_version(repo, published):
    remote = f"{{name: web, repository: '{published[0]}', version: %s}}"
    files = {
        "app/Chart.yaml": CHART.replace("web", "app")
        + f"dependencies: [{{name: near, repository: 'file://../near', version: 1.0.0}}, {remote % '^1.0'}]",
        "near/Chart.yaml": CHART.replace("web", "near"),
        "near/templates/a.yaml": config_map("near"),
    }
    assert "commit Chart.lock" in repo.errors(files, "app")
    found = repo.objects({"app/Chart.lock": f"dependencies: [{remote % '1.0.0'}]"}, "app")
    assert set(found) == {"near", "pulled"}
    assert found["near"].file == "near/templates/a.yaml"


@pytest.mark.parametrize("folder", ["", "/private"])
def test_a_repository_that_the_user_added_gives_its_login_to_itself_alone(
    repo, published, monkeypatch, tmp_path, folder
):
    monkeypatch.setenv("HELM_CONFIG_HOME", str(tmp_path / "helm"))
    add = ["helm", "repo", "add", "mine", f"{published[0]}/private/", "--username=u", "--password=p"]
    subprocess.run(add, check=True, capture_output=True, timeout=60)
    apps = f"apps: [{{name: shop, helm: {{repository: '{published[0]}{folder}', chart: web, version: 1.0.0}}}}]"
    assert set(repo.objects({"reconciler.yaml": apps})) == {"pulled"}


def test_two_aliases_of_a_dependency_keep_their_own_locked_versions(repo, published):
    def listing(*entries):
        return f"dependencies: [{', '.join(f'{{name: web, repository: {published[0]!r}, {one}}}' for one in entries)}]"

    files = {
        "Chart.yaml": CHART.replace("web", "app") + listing("alias: old, version: ^1.0", "alias: new, version: ^3.0"),
        "Chart.lock": listing("version: 1.0.0", "version: 3.0.0"),
        "values.yaml": "{old: {a: 1}, new: {a: 3}}",
    }
    assert sorted(manifest.body()["data"]["key"] for manifest in repo.render(files).manifests) == ["v1", "v3"]


def test_a_values_schema_is_enforced_but_never_fetches(repo, published):
    url, requests = published
    schema = '{"properties": {"password": {"pattern": "^a"}}}'
    errors = repo.errors(chart(a=config_map("a")) | {"values.yaml": "password: hunter2", "values.schema.json": schema})
    assert "does not match" in errors
    assert "hunter2" not in errors
    assert set(repo.objects({"values.schema.json": f'{{"$ref": "{url}/schema.json"}}'})) == {"a"}
    assert not requests


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        (chart(a=config_map("a", '{{ required "set a" .Values.a }}')), "templates/a.yaml:6: helm failed"),
        (chart(a="apiVersion: v1\nkind: A\n"), "templates/a.yaml:1: metadata.name is missing"),
        (chart(a="-> ../../outside"), "templates/a.yaml: leads outside the repository"),
        (chart(a="<<<<<<< HEAD\n"), "conflict marker"),
        (chart() | {"values.yaml": "a: b: c"}, "values.yaml:1: invalid YAML"),
        (chart() | {"charts/a-1.0.0.tgz": "version https://git-lfs.github.com/spec/v1\n"}, "Git LFS pointer"),
        (
            chart() | {"reconciler.yaml": "apps: [{name: shop, helm: {values: [a.yaml]}}]"},
            "a.yaml of app shop does not",
        ),
    ],
)
def test_a_fault_names_its_place(repo, files, expected):
    assert expected in repo.errors(files)


def test_a_render_that_takes_too_long_is_stopped(repo, monkeypatch):
    monkeypatch.setattr(limits, "RENDER_SECONDS", 0.3)
    endless = "{{ range until 99999 }}{{ range until 99999 }}{{ end }}{{ end }}"
    assert "limit of 0.3 s" in repo.errors(chart(a=endless))


def test_a_render_that_takes_too_much_memory_is_stopped(repo, monkeypatch):
    monkeypatch.setattr(limits, "RENDER_MEMORY", 256 * limits.MIB)
    hoard = '{{ $all := list }}{{ range until 200 }}{{ $all = append $all (repeat 5000000 "a") }}{{ end }}'
    assert "limit of 256 MiB" in repo.errors(chart(a=hoard))
