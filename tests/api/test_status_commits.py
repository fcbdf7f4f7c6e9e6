import json
import subprocess

import reconciler
from tests.harness import said
from tests.manifests import claim, config

BRANCH = "reconciler/status"


def test_each_new_outcome_is_committed_and_nothing_else_is_touched(site):
    revision = site.commit(config(), claim())
    site.write({"notes.txt": "uncommitted"})
    for _ in range(2):
        site.sync(status_commit=True)
    (app,) = json.loads(site.git("show", f"{BRANCH}:{site.name}/status.json"))["apps"]
    assert (app["revision"], app["result"], [c["class"] for c in app["changes"]]) == (
        revision,
        "synced",
        ["in-place"] * 2,
    )
    assert (site.git("rev-parse", "HEAD"), site.git("status", "--short")) == (revision, "?? notes.txt")
    site.commit(config())
    for _ in range(2):
        site.sync(status_commit=True)
    assert [line.split()[0] for line in site.git("log", "--format=%s", BRANCH).splitlines()] == ["Held", "Synced"]


def test_a_url_gets_the_commit_pushed_and_a_refused_push_is_only_a_warning(site, tmp_path):
    origin = tmp_path / "origin.git"
    site.commit(config())
    site.git("clone", "--bare", ".", origin)
    clusters = reconciler.Clusters(site.kubeconfig)
    with reconciler.Project(origin.as_uri(), app=site.name, namespace=site.namespace, clusters=clusters) as project:
        project.sync()
        assert b"Synced" in subprocess.check_output(["git", "-C", origin, "log", BRANCH])
        site.commit(config(k="2"))
        site.git("push", origin, "main")
        (hook := origin / "hooks" / "pre-receive").write_text("#!/bin/sh\nexit 1\n")
        hook.chmod(0o755)
        (outcome,) = project.sync()
    assert (outcome.result, "status commit was not made" in said(outcome.warnings)) == ("synced", True)
