"""Which apps a Flux repository has, and in which order."""

import pytest

from reconciler.model.included import Ignored, Predecessor, Range
from reconciler.source.render import render
from reconciler.source.render.chart_repositories import chart_repositories
from tests.source.include.flux_samples import Included, body, config, kustomization, release, source, taking, text

pytestmark = pytest.mark.usefixtures("programs")


def test_an_app_takes_its_settings_from_its_object(repo):
    drift = {"ignore": [{"paths": ["/spec/replicas", "/metadata/labels/a~1b"], "target": {"name": "(a|b.*)"}}]}
    charts = {"spec": {"chart": "db", "version": "1.x", "sourceRef": {"kind": "HelmRepository", "name": "all"}}}
    settings = {"prune": False, "suspend": True, "timeout": "2m", "serviceAccountName": "bot"}
    files = {
        "cluster/a.yaml": [kustomization("web", "team", targetNamespace="shop", **settings)],
        "web/a.yaml": [
            release("shop", chart=charts, driftDetection=drift, install={"createNamespace": True}),
            source("HelmRepository", "all", url="https://charts.example.com", secretRef={"name": "login"}),
        ],
    }
    found = Included(repo, files)
    web, chart = found.apps["team-web"], found.apps["shop-chart"]
    assert (web.path, web.namespace, web.timeout, web.account, web.sops_keys) == ("web", "shop", "2m", "team:bot", ())
    assert (web.included.deploys, web.included.prunes) == ("never", False)
    assert web.included.predecessor == Predecessor("Kustomization", "team", "web", cascades=False)
    assert chart.create_namespace
    assert chart.included.ranges == (Range("https://charts.example.com", "db", "1.x"),)
    assert chart.included.ignored == (Ignored(("spec.replicas", 'metadata.labels["a/b"]'), names=("a", "b*")),)
    assert "secretRef" in chart.included.notes[0].message
    assert chart_repositories(found.snapshot, chart) == {"https://charts.example.com"}


def test_the_included_folder_is_an_app_only_if_it_has_objects_or_a_kustomization_of_its_own(repo):
    assert Included(repo, {"cluster/a.yaml": [kustomization("web")]}).apps.keys() == {"web"}
    assert Included(repo, {"cluster/b.yaml": [config("a")]}).apps.keys() == {"web", "flux-system"}
    patch = {"patch": "- {op: add, path: /spec/timeout, value: 7m}", "target": {"name": "web"}}
    own = kustomization("root", path="./cluster", patches=[patch], sourceRef={"kind": "GitRepository", "name": "home"})
    apps = Included(repo, {"cluster/c.yaml": [own, source("GitRepository", "home", url="https://example.com/a")]}).apps
    assert apps.keys() == {"web", "root"}
    assert (apps["web"].timeout, apps["root"].repository) == ("7m", "")


def test_a_dependency_waits_for_charts_and_nested_kustomizations_without_deadlock(repo):
    files = {
        "cluster/a.yaml": [kustomization("base"), kustomization("web", dependsOn=[{"name": "base"}, {"name": "x"}])],
        "base/a.yaml": [config("a"), release("db"), kustomization("inner")],
        "inner/a.yaml": [release("late", dependsOn=[{"name": "web"}])],
        "web/a.yaml": [release("web"), body("example.com/v1", "Thing", "a"), body("v1", "Namespace", "shop", None)],
    }
    apps = Included(repo, files).apps
    assert not any(app.included.unsupported for app in apps.values())
    assert apps["shop-db-chart"].depends_on == apps["inner"].depends_on == ("base",)
    assert apps["web"].depends_on == ("base", "inner", "shop-db-chart", "shop-late-chart")
    assert apps["shop-web-chart"].depends_on == ("base", "inner", "shop-db-chart")
    assert apps["shop-web-chart"].create_namespace
    assert "Kustomization/flux-system/x" in apps["web"].included.notes[0].message


def test_a_chart_leaves_its_namespace_to_an_app_that_it_waits_for(repo):
    charts = [release("a", namespace, install={"createNamespace": True}) for namespace in ("listed", "other")]
    files = {"cluster/a.yaml": [kustomization("web")], "web/a.yaml": [*charts, body("v1", "Namespace", "listed", None)]}
    apps = Included(repo, files).apps
    assert (apps["listed-a-chart"].create_namespace, apps["other-a-chart"].create_namespace) == (False, True)


@pytest.mark.parametrize(("ref", "is_unchecked"), [({"tag": "1.0.0"}, True), ({"digest": f"sha256:{'0' * 64}"}, False)])
def test_only_a_digest_stands_in_for_an_artifacts_signature(repo, ref, is_unchecked):
    signed = source("OCIRepository", "a", "shop", url="oci://example.com/a", ref=ref, verify={"provider": "cosign"})
    chart = release("a", chartRef={"kind": "OCIRepository", "name": "a"})
    (app,) = (one for one in Included(repo, {"cluster/a.yaml": [chart, signed]}).apps.values() if "-a" in one.name)
    assert bool(app.included.signed_artifact) == is_unchecked


def test_an_app_needs_the_signatures_of_the_source_that_defines_it(repo):
    signed = source("GitRepository", "flux-system", url="https://example.com/a", verify={"secretRef": {"name": "keys"}})
    charts = source("OCIRepository", "a", "shop", url="oci://example.com/a", ref={"tag": "1.0.0"})
    chart = release("a", chartRef={"kind": "OCIRepository", "name": "a"})
    files = {"cluster/flux-system/gotk-sync.yaml": [signed, kustomization("flux-system", path="./cluster")]}
    apps = Included(repo, files | {"cluster/a.yaml": [chart, charts]}).apps
    assert apps["shop-a-chart"].included.verified == "GitRepository/flux-system/flux-system"


LATEST = source("OCIRepository", "a", "shop", url="oci://example.com/a")
REFUSED = {
    "spec.kubeConfig is not": [kustomization("a", kubeConfig={"secretRef": {"name": "a"}})],
    "spec.install.novel is not": [release("a", install={"novel": True})],
    "spec.postRenderers[0].kustomize.patches[0].path": [
        release("a", postRenderers=[{"kustomize": {"patches": [{"patch": "", "path": "a"}]}}])
    ],
    "Bucket/flux-system/a": [kustomization("a", sourceRef={"kind": "Bucket", "name": "a"})],
    "is in no Kustomization": [kustomization("a", sourceRef={"kind": "GitRepository", "name": "a"})],
    "ResourceSet is not": [body("fluxcd.controlplane.io/v1", "ResourceSet", "a")],
    "tag latest": [release("a", chartRef={"kind": "OCIRepository", "name": "a"}), LATEST],
    "`spec.timeout`": [release("a", timeout=5)],
    "not a duration": [release("a", timeout="soon")],
    "preserveValues": [release("a", upgrade={"preserveValues": True})],
}


@pytest.mark.parametrize("cause", REFUSED)
def test_what_is_not_supported_is_placed_and_stops_only_its_own_app(repo, cause):
    found = Included(repo, {"cluster/a.yaml": "\n\n" + text(*REFUSED[cause]), "cluster/b.yaml": [release("good")]})
    (refused,) = (name for name in found.apps if found.unsupported(name))
    assert found.unsupported(refused).startswith("cluster/a.yaml:3 ")
    assert cause in found.errors(refused)
    assert "shop-good-chart" in found.apps.keys() - {refused}


def test_a_build_that_fails_keeps_its_app_and_the_others_go_on(repo):
    files = {"cluster/a.yaml": [kustomization("a"), kustomization("b")], "a/a.yaml": "a: [", "b/b.yaml": [config("b")]}
    found = Included(repo, files)
    assert "a/a.yaml:1: invalid YAML" in found.errors("a")
    assert found.objects("b").keys() == {"b"}


def test_an_app_is_unchanged_by_moved_lines_and_by_variables_that_it_does_not_use(repo):
    def apps(start, **variables):
        objects = [kustomization("web", force=True, postBuild=taking("ConfigMap/all")), config("all", **variables)]
        files = {
            "cluster/a.yaml": start + text(*objects),
            "web/a.yaml": start + text(config("a", a="${A}"), release("a")),
        }
        return Included(repo, files).apps

    first = apps("", A="a", B="b")
    assert apps("\n\n", A="a", B="other") == first
    assert apps("", A="other", B="b")["web"] != first["web"]


def test_a_variable_may_come_from_a_kustomization_that_is_found_later(repo):
    files = {
        "cluster/a.yaml": [kustomization("a", postBuild=taking("ConfigMap/all")), kustomization("z")],
        "a/a.yaml": [release("${NAME}")],
        "z/a.yaml": [kustomization("deep")],
        "deep/a.yaml": [config("all", NAME="db")],
    }
    assert Included(repo, files).unsupported("shop-db-chart") == ""


def test_another_repository_is_not_fetched_and_its_definitions_are_an_error(repo, new_checkout):
    other = new_checkout("other")
    web = kustomization("web", sourceRef={"kind": "GitRepository", "name": "other"})
    found = Included(
        repo, {"cluster/a.yaml": [web, source("GitRepository", "other", url=other.url, ref={"tag": "v1"})]}
    )
    app = found.apps["web"]
    assert (app.repository, app.ref, app.is_confined) == (other.url, "refs/tags/v1", False)
    plain = render(other.snapshot({"web/a.yaml": text(config("a"))}), app, found.listed, lambda: None)
    assert [one.name for one in plain.manifests] == ["a"]
    nested = render(other.snapshot({"web/b.yaml": text(release("b"))}), app, found.listed, lambda: None)
    assert "another repository" in nested.errors[0].message


def test_a_remote_base_is_fetched_only_to_render_and_may_define_no_app(repo, new_checkout):
    base = new_checkout("base")
    files = {"cluster/a.yaml": [kustomization("web")], "web/a.yaml": [release("own")]}
    found = Included(repo, files | {"web/kustomization.yaml": f"resources: [a.yaml, '{base.url}//a?ref=v1']"})
    assert found.apps.keys() == {"web", "shop-own-chart"}
    assert chart_repositories(found.snapshot, found.apps["web"]) == {base.url}
    base.commit({"a/kustomization.yaml": "resources: [a.yaml]", "a/a.yaml": text(release("theirs"))})
    base.git("tag", "v1")
    assert "HelmRelease/shop/theirs: is not read as an app, because it is in a remote base" in found.errors("web")
