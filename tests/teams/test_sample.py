"""The sample company on Gitea and two clusters, from a pull request to production."""

import json
import os
import subprocess
from pathlib import Path

import pytest
import yaml

from reconciler.cluster.client import Client
from reconciler.cluster.connect import Connection
from reconciler.model.objects import Resource
from tests.harness import PROGRAM, eventually
from tests.running import SECRET, Daemon

SAMPLE = Path(__file__).parents[2] / "sample-repo" / "company"
DEPLOYMENTS = Resource("apps/v1", "Deployment", "deployments", True)
CONTEXTS = ("staging", "production")


class Company:
    def __init__(self, gitea, bot, kubeconfig):
        self.gitea, self.kubeconfig = gitea, kubeconfig
        self.environment = {"RECONCILER_FORGE_TOKEN": bot.token, "KUBECONFIG": str(kubeconfig)}
        owner = gitea.user("acme")
        for name in ("platform", "shop", "search"):
            gitea.grant(gitea.repository(owner, name, private=True), bot, "admin")
            files = (file for file in (SAMPLE / name).rglob("*") if file.is_file())
            gitea.commit(
                f"acme/{name}",
                {(path := str(file.relative_to(SAMPLE / name))): self.text(name, path) for file in files},
            )

    def text(self, name, path):
        return (SAMPLE / name / path).read_text().replace("https://git.example.com", self.gitea.url)

    def arguments(self, name):
        forge = ("--forge", "gitea", "--forge-url", self.gitea.url, "--forge-repo", f"acme/{name}")
        return self.gitea.clone_url("acme/platform"), *forge

    def propose(self, name, branch, files):
        """Return the pull request's number, once its plan has this status."""
        head = self.gitea.commit(f"acme/{name}", files, branch)
        number = self.gitea.open_pull(f"acme/{name}", branch)
        return number, self.decided(name, head, "plan"), eventually(lambda: self.comment(name, number))

    def decided(self, name, commit, check):
        def state():
            found = [
                one for one in self.gitea.statuses(f"acme/{name}", commit) if one["context"] == f"reconciler/{check}"
            ]
            return found and found[-1]["status"] != "pending" and found[-1]["status"]

        return eventually(state, 120)

    def comment(self, name, number):
        (body,) = [one["body"] for one in self.gitea.comments(f"acme/{name}", number)] or [""]
        return body

    def images(self, namespace, name):
        found = []
        for context in CONTEXTS:
            client = Client(Connection(self.kubeconfig, context))
            live = client.get(DEPLOYMENTS, namespace, name)
            client.connection.close()
            found.append(live and live.body["spec"]["template"]["spec"]["containers"][0]["image"].rpartition(":")[2])
        return found


@pytest.fixture
def company(gitea, bot, own_sandboxes, tmp_path):
    merged = {"apiVersion": "v1", "kind": "Config", "current-context": "staging"}
    with own_sandboxes() as staging, own_sandboxes() as production:
        for name, cluster in zip(CONTEXTS, (staging, production), strict=True):
            own = yaml.safe_load(cluster.kubeconfig.read_text())
            merged.setdefault("clusters", []).append(own["clusters"][0] | {"name": name})
            merged.setdefault("users", []).append(own["users"][0] | {"name": name})
            merged.setdefault("contexts", []).append({"name": name, "context": {"cluster": name, "user": name}})
        (path := tmp_path / "kubeconfig").write_text(json.dumps(merged))
        yield Company(gitea, bot, path)


@pytest.mark.long
@pytest.mark.xdist_group("gitea")
@pytest.mark.thorough
def test_two_teams_take_their_changes_through_staging_to_production(company, gitea, tmp_path):
    arguments = (*company.arguments("platform"), "--timeout", "10s")
    with Daemon(tmp_path, *arguments, environment=company.environment) as daemon:
        for name in ("platform", "shop", "search"):
            gitea.webhook(f"acme/{name}", f"{daemon.url}/webhook", SECRET)
        eventually(lambda: daemon.metric("app_deployed") == 8, 120)

        web = company.text("shop", "base/web.yaml")
        number, state, comment = company.propose("shop", "release", {"base/web.yaml": web.replace("1.4.0", "1.5.0")})
        assert (state, comment.count("rolls 2 pods"), comment.count("| `shop-")) == ("success", 1, 2), comment
        assert company.decided("shop", gitea.merge("acme/shop", number), "sync") == "success"
        assert company.images("shop", "web") == ["1.5.0", "1.5.0"]
        eventually(lambda: "Synced" in company.comment("shop", number))
        assert gitea.request("GET", "/repos/acme/shop/raw/shop-production/status.json?ref=reconciler/status").is_success

        careless = web.replace("  name: web\n", "  name: web\n  namespace: search\n")
        number, state, comment = company.propose("shop", "careless", {"base/web.yaml": careless})
        assert (state, "is confined to namespace shop" in comment) == ("failure", True), comment
        job = [PROGRAM, "plan", *company.arguments("shop"), "--pr", str(number)]
        done = subprocess.run(job, env=os.environ | company.environment, capture_output=True, text=True)
        assert (done.returncode, company.comment("shop", number)) == (1, comment), done.stderr

        _, state, comment = company.propose("search", "thrifty", {"production.yaml": "replicas: 1"})
        assert (state, "run at least two pods" in comment) == ("failure", True), comment
        number, state, _ = company.propose("search", "broken", {"values.yaml": "image: example.com/search/index:crash"})
        assert (state, company.decided("search", gitea.merge("acme/search", number), "sync")) == ("success", "failure")
        eventually(lambda: "Reverted" in company.comment("search", number))
        assert company.images("search", "search") == ["2.0.1", "2.0.1"]

        listed = company.text("platform", "reconciler.yaml")
        unlimited = listed.replace("    service_account: deployer\n", "", 1)
        _, state, comment = company.propose("platform", "unlimited", {"reconciler.yaml": unlimited})
        assert (state, "may not choose its own rights" in comment) == ("failure", True), comment

        entry = {
            "name": "blog",
            "context": "staging",
            "namespace": "blog",
            "service_account": "deployer",
            "path": "base",
        }
        entry |= {"repository": gitea.clone_url("acme/shop"), "depends_on": ["blog-tenant-staging"]}
        tenant = company.text("platform", "tenants/shop/tenant.yaml").replace("shop", "blog")
        files = {"reconciler.yaml": f"{listed}  - {json.dumps(entry)}\n", "tenants/blog/tenant.yaml": tenant}
        number, state, comment = company.propose("platform", "new-team", files)
        assert (state, "Deployment/blog/web" in comment) == ("success", True), comment
        assert company.decided("platform", gitea.merge("acme/platform", number), "sync") == "success"
        assert company.images("blog", "web") == ["1.5.0", None]
