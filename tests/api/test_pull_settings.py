"""A pull request is planned with its own app settings, as `plan --pr` does it."""

import json
import subprocess

import pytest

import reconciler
from tests.forges.server import Server
from tests.hosted import add_contexts, listing
from tests.manifests import claim, config, deployment


def deploy(hosted, files):
    hosted.push(files=files)
    with hosted.site.project(app=None) as project:
        assert {outcome.result for outcome in project.sync(status_commit=False)} == {"synced"}


class Proposal:
    """One pull request, pushed to and planned again and again."""

    def __init__(self, hosted):
        self.hosted, self.number = hosted, None

    def push(self, files, **options):
        hosted = self.hosted
        if self.number:
            self.head = hosted.push(files=files, branch="next", **options)
        else:
            self.number, self.head = hosted.propose("next", files=files, **options)
        return self

    def plan(self, *arguments):
        """Return the exit status, the state of `reconciler/plan`, and what was printed."""
        done = self.hosted.plan(self.number, *arguments, app=False)
        assert done.stdout, done.stderr
        assert done.stdout.strip() in "".join(self.comments) or "No app is affected" in done.stdout
        return done.returncode, self.hosted.latest(self.head, "plan")[0], done.stdout

    @property
    def comments(self):
        return self.hosted.comments(self.number)


@pytest.fixture
def charts(tmp_path):
    """A chart repository with two versions of a chart, whose ConfigMap holds its version and a value."""
    (tmp_path / "c/templates").mkdir(parents=True)
    (tmp_path / "c/Chart.yaml").write_text("{apiVersion: v2, name: c, version: 1.0.0}")
    template = config(version="v{{ .Chart.Version }}", size="is-{{ .Values.size }}")
    (tmp_path / "c/templates/a.yaml").write_text(json.dumps(template))
    with Server() as server:
        for version in ("1.0.0", "2.0.0"):
            subprocess.run(["helm", "package", "c", "--version", version, "-d", "www"], cwd=tmp_path, check=True)
        subprocess.run(["helm", "repo", "index", "www", "--url", server.url], cwd=tmp_path, check=True)
        for file in (tmp_path / "www").iterdir():
            server.route("GET", f"/{file.name}", file.read_bytes())
        yield server


def test_a_chart_bump_is_planned_and_a_new_host_is_never_asked(hosted, charts):
    chart = {"repository": charts.url, "chart": "c", "version": "1.0.0", "values": ["small.yaml"]}
    values = {"db/small.yaml": "size: small", "db/large.yaml": "size: large"}
    deploy(hosted, listing(db={"helm": chart}, web={}) | values | {"web/a.yaml": [config("a"), claim()]})
    proposal = Proposal(hosted).push(
        listing(db={"helm": chart | {"version": "2.0.0", "values": ["large.yaml"]}}, web={})
    )
    code, state, said = proposal.plan()
    assert (code, state, "v2.0.0" in said, "is-large" in said) == (0, "success", True, True)

    with Server() as stranger:
        needing = {"name": "n", "version": "1.0.0", "dependencies": [chart | {"name": "c", "repository": stranger.url}]}
        moved = listing(db={"helm": chart | {"repository": stranger.url}}, web={}, local={})
        proposal.push(moved | {"local/Chart.yaml": json.dumps(needing), "web/a.yaml": [config("a")]})
        code, state, said = proposal.plan()
        assert (code, state, "Not planned: 2 apps" in said, "DATA LOSS" in said) == (1, "failure", True, True)
        trailers = [line for line in said.splitlines() if line.startswith("Reconciler-Unplanned")]
        proposal.push({"web/a.yaml": [config("a"), claim()]}, message="\n".join(["Accept", "", *trailers]))
        code, state, said = proposal.plan()
        assert (code, state, "Not planned: 2 apps" in said, "no changes" in said) == (0, "success", True, False)
        assert "Not planned" in hosted.latest(proposal.head, "plan")[1]
        assert (stranger.requests, len(proposal.comments)) == ([], 1)


def test_a_new_context_is_never_used_though_the_kubeconfig_has_it(hosted, site, tmp_path):
    deploy(hosted, listing(web={"path": "."}) | {"a.yaml": [config("a"), config("b")]})
    plugin = {"apiVersion": "client.authentication.k8s.io/v1", "command": "touch", "args": [str(tmp_path / "used")]}
    add_contexts(site, "edge", user={"exec": plugin | {"interactiveMode": "Never"}})
    files = {"a.yaml": [config("a"), config("new")], "far/a.yaml": [config("far-away")]}
    code, state, said = Proposal(hosted).push(listing(web={"path": "."}, far={"context": "edge"}) | files).plan()
    assert (code, state, "Reconciler-Unplanned: far context edge" in said) == (1, "failure", True)
    assert ("/new" in said, "far-away" in said, (tmp_path / "used").exists()) == (True, False, False)


_KUSTOMIZATION = {
    "a/kustomization.yaml": "resources: [x.yaml, ../base]",
    "base/kustomization.yaml": "resources: [z.yaml]",
}


@pytest.mark.parametrize(
    ("broken", "edited"),
    [
        ({"a/bad.yaml": "kind: ConfigMap\napiVersion: [v1"}, "a/x.yaml"),
        ({"a/kustomization.yaml": "resources: [x.yaml"}, "a/x.yaml"),
        (_KUSTOMIZATION | {"a/x.yaml": "kind: ConfigMap\napiVersion: [v1"}, "base/z.yaml"),
        (_KUSTOMIZATION | {"base/kustomization.yaml": "resources: [z.yaml"}, "base/z.yaml"),
    ],
)
def test_an_app_that_the_base_has_broken_fails_the_pull_requests_that_edit_it_and_no_other(hosted, broken, edited):
    files = {"a/x.yaml": [config("x")], "b/w.yaml": [config("w")], "base/z.yaml": [config("z")]}
    hosted.push(files=listing(a={}, b={}) | files | broken)
    proposal = Proposal(hosted).push({"b/w.yaml": [config("w", at="1")]})
    assert proposal.plan()[:2] == (0, "success")
    assert proposal.push({edited: [config("x", at="1")]}).plan()[:2] == (1, "failure")


_CHART = {"c/Chart.yaml": "{apiVersion: v2, name: c, version: 1.0.0}", "c/templates/x.yaml": [config("x")]}


@pytest.mark.parametrize(
    ("app", "files"),
    [
        ({"path": "."}, {"bad.yaml": "kind: ConfigMap\napiVersion: [v1"}),
        ({"path": ".", "helm": {"repository": "http://127.0.0.1:1", "chart": "c", "version": "1.0.0"}}, {}),
    ],
)
def test_a_broken_app_at_the_root_does_not_fail_what_edits_another(hosted, programs, app, files):
    hosted.push(files=listing(a=app, b={}) | {"b/w.yaml": [config("w")]} | files)
    assert Proposal(hosted).push({"b/w.yaml": [config("w", at="1")], "README.md": "Hello"}).plan()[:2] == (0, "success")


def test_of_two_apps_on_one_chart_the_broken_one_answers_for_all_its_values_files_and_no_others(hosted, programs):
    a, b = ({"path": "c", "helm": {"values": names}} for names in (["a.yaml", "../more.yaml"], ["b.yaml"]))
    hosted.push(files=listing(a=a, b=b) | _CHART | {"c/a.yaml": "k: [", "c/b.yaml": "k: 1", "more.yaml": "k: 1"})
    proposal = Proposal(hosted).push({"c/b.yaml": "k: 2"})
    assert proposal.plan()[:2] == (0, "success")
    assert proposal.push({"more.yaml": "k: 2"}).plan()[:2] == (1, "failure")


def test_apps_that_are_added_renamed_moved_or_retimed_share_one_comment(hosted):
    deploy(hosted, listing(a={}, b={}) | {"a/x.yaml": [config("x")], "b/y.yaml": [claim()]})
    proposal = Proposal(hosted).push(listing(a={}, b={}, broken={}))
    code, state, said = proposal.plan()
    assert (code, state, "there is no such folder" in said) == (1, "failure", True)

    code, state, said = proposal.push(listing(a={}, c={"path": "b"})).plan()
    assert (code, state, "App b is retired" in said, "adopted" in said) == (0, "success", True, True)

    code, state, said = proposal.push(listing(a={"namespace": "default"}, b={})).plan()
    assert (code, state, "--confirm-move" in said) == (1, "failure", True)

    code, state, said = proposal.push(listing(a={}, b={"depends_on": ["a"]})).plan()
    assert (code, state, "depends_on" in said, "No app is affected" in said) == (0, "success", True, False)

    swapped = {"a/x.yaml": [claim()], "b/y.yaml": [config("x")]}
    code, state, said = proposal.push(listing(a={}, b={}) | swapped).plan()
    assert (code, state, "2 apps planned" in said, "DATA LOSS" in said) == (0, "success", True, False)
    assert len(proposal.comments) == 1


def test_a_retired_app_is_green_and_the_outer_app_that_inherits_its_files_is_planned(hosted):
    files = {"outer/a.yaml": [config("a")], "outer/inner/b.yaml": [config("b")]}
    deploy(hosted, listing(outer={}, inner={"path": "outer/inner"}) | files)
    proposal = Proposal(hosted).push(listing(outer={}))
    code, state, said = proposal.plan("--app", "inner")
    assert (code, state, "left running" in said) == (0, "success", True)
    code, state, said = proposal.plan("--app", "outer")
    assert (code, state, f"ConfigMap/{hosted.site.namespace}/b" in said) == (0, "success", True)
    misspelt = hosted.plan(proposal.number, "--app", "outre", app=False)
    assert (misspelt.returncode, len(proposal.comments)) == (2, 2)


def test_a_new_app_that_the_job_does_not_select_is_named_and_must_render(hosted):
    hosted.push(files=listing(a={}, b={}) | {"a/x.yaml": [config("x")], "b/y.yaml": [config("y")]})
    proposal = Proposal(hosted).push({"b/y.yaml": "a: ["})
    assert (proposal.plan("--app", "a")[:2], proposal.comments) == ((0, "success"), [])

    locked = "data: ENC[AES256_GCM,data:AAAA,iv:AAAA,tag:AAAA,type:str]\nsops: {}"
    added = listing(a={}, b={}, c={"context": "elsewhere"}) | {"c/z.yaml": [config("z")], "c/locked.yaml": locked}
    code, state, said = proposal.push(added).plan("--app", "a")
    assert (code, state, said.startswith("### ⚠️ Not planned: new app c")) == (0, "success", True)

    code, state, said = proposal.push(listing(b={}, c={"path": "a"}) | {"a/x.yaml": "a: ["}).plan("--app", "a")
    assert (code, state, "a/x.yaml:" in said, "Reconciler-Unplanned: c path a" in said) == (1, "failure", True, True)
    code, state, said = proposal.push({"README.md": "Words"}, message="Reconciler-Unplanned: c path a").plan("-a", "a")
    assert (code, state, "Not planned: 1 app, which a trailer accepts" in said) == (0, "success", True)


def test_a_new_app_is_left_to_the_job_that_selects_it_and_its_new_host_is_never_asked(hosted):
    hosted.push(files=listing(a={}) | {"a/x.yaml": [config("x")]})
    proposal = Proposal(hosted).push(listing(a={}, c={}) | {"c/z.yaml": [config("z")]})
    proposal.plan("--app", "c")
    assert (proposal.plan("--app", "a")[:2], len(proposal.comments)) == ((0, "success"), 1)
    with Server() as stranger:
        chart = {"repository": stranger.url, "chart": "c", "version": "1.0.0"}
        code, _, said = proposal.push(listing(a={}, d={"path": "c", "helm": chart})).plan("--app", "a")
        assert (code, "Not planned: new app d" in said, stranger.requests) == (0, True, [])


def test_a_first_configuration_and_one_that_mends_the_base_are_planned(hosted):
    hosted.push(files={"README.md": "Words"})
    proposal = Proposal(hosted).push(listing(a={}) | {"a/x.yaml": [config("x")]})
    code, state, said = proposal.plan()
    assert (code, state, "created" in said) == (0, "success", True)
    hosted.merge(proposal.number)
    hosted.push(files={"reconciler.yaml": "apps: ["})
    number, head = hosted.propose("mend", files=listing(a={}) | {"a/x.yaml": [config("mended")]})
    done = hosted.plan(number, app=False)
    assert (done.returncode, hosted.latest(head, "plan")[0], "/mended" in done.stdout) == (0, "success", True)


def test_a_harmless_cluster_cannot_turn_anothers_data_loss_green(hosted, site):
    """Two contexts, with a namespace each, stand for the clusters."""
    add_contexts(site, "staging", "production")
    hosted.push(files={"a.yaml": [config(k="1")], "data.yaml": [claim()]})
    with reconciler.Clusters(site.kubeconfig, site.namespace) as clusters:
        reconciler.Project(site.folder, app="shop", namespace=site.namespace, clusters=clusters).sync(
            status_commit=False
        )
    production = ("--app", "shop", "--context", "production")
    staging = ("--app", "shop", "--context", "staging", "--state-namespace", "default", "--namespace", "default")

    proposal = Proposal(hosted).push({"a.yaml": [config(k="2")], "data.yaml": None})
    assert [proposal.plan(*flags)[:2] for flags in (production, staging)] == [(3, "failure"), (0, "failure")]
    assert hosted.latest(proposal.head, "plan")[1].startswith("shop on production: Held")
    proposal.push({"data.yaml": [claim()]})
    assert [proposal.plan(*flags)[:2] for flags in (staging, production)] == [(0, "pending"), (0, "success")]
    first, second = proposal.comments
    assert "shop on production" in first and "shop on staging" in second


def test_ci_posts_the_same_comment_once_and_sets_apart_what_it_did_not_cause(hosted, site):
    hosted.push(deployment(), files={"config.yaml": [config(k="1")], "data.yaml": [claim()]})
    site.sync()
    hosted.push(files={"config.yaml": [config(k="2")], "data.yaml": None})
    number, head = hosted.propose("next", deployment(replicas=4))
    done = hosted.plan(number)
    assert (done.returncode, "Commented" in done.stderr, hosted.states(head, "plan")) == (0, True, ["success"])
    own, _, rest = hosted.comment(number).partition("**Drift**")
    assert "scales 3 → 4" in own and "ConfigMap" not in own
    assert "ConfigMap" in rest and "already awaits approval" in rest
    assert "Commented" not in hosted.plan(number).stderr
    assert hosted.plan(number, "--ref", "staging").returncode == 2
