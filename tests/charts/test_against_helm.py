"""One chart's life under Helm and under us: the same objects, the same Jobs in the same order, the same pods rolled."""

import base64
import json
import re
import subprocess
from contextlib import closing

import pytest

from reconciler.cluster.resources import NAMESPACES
from tests.charts.templates import LOOKED_UP, chart, rolled_by, stored
from tests.harness import Site, eventually
from tests.jobs import jobs_run
from tests.manifests import config, deployment, job, secret, service

KINDS = ("deploy", "svc", "cm", "secret", "job")
OWNERSHIP = ("reconciler/", "meta.helm.sh/", "app.kubernetes.io/managed-by", "deployment.kubernetes.io/")
OTHERS = ("mark-", "sh.helm.", "kube-root-ca")


def hook(name, events, weight=0, delete="before-hook-creation"):
    settings = {"helm.sh/hook": events, "helm.sh/hook-weight": str(weight), "helm.sh/hook-delete-policy": delete}
    return job(name, annotations=settings)


def checksum(name):
    return f'{{{{ include (print $.Template.BasePath "/{name}.yaml") . | sha256sum }}}}'


def edition(version, **values):
    files = chart(
        deployment("plain", "plain:{{ .Chart.Version }}", replicas=1),
        rolled_by("by-secret", checksum("secret")),
        rolled_by("by-config", checksum("config")),
        rolled_by("always", "r{{ randAlphaNum 8 }}"),
        service("plain"),
        config("facts", release="{{ .Release.IsInstall }} {{ .Release.IsUpgrade }} {{ .Release.Revision }}"),
        config(
            "apis", has='{{ range list "v1/Binding" "apps/v1/Scale" }}{{ $.Capabilities.APIVersions.Has . }}{{ end }}'
        ),
        hook("seed", "post-install", delete="hook-succeeded"),
        hook("backup", "pre-upgrade", -1),
        hook("a-migrate", "pre-install,pre-upgrade", 2),
        hook("notify", "post-upgrade"),
        hook("never", "pre-delete,test"),
        job("index-{{ .Release.Revision }}"),
        version=version,
        **values,
    )
    db = secret("db", password="{{ $password }}", url="db://app:{{ $password }}@{{ .Values.host }}")
    return files | {
        "templates/secret.yaml": chart(LOOKED_UP, db)["templates/all.yaml"],
        "templates/config.yaml": [config(level="{{ .Values.level }}")],
    }


EDITIONS = [
    edition(1, host="a", level="info"),
    edition(1, host="a", level="debug"),
    edition(1, host="b", level="debug"),
    edition(2, host="b", level="debug"),
]


def objects(site):
    """Every object, without what says who owns it, and with stand-ins for what is random."""
    found = {}
    for live in (live for kind in KINDS for live in site.find(kind) if not live.key.name.startswith(OTHERS)):
        body, metadata = live.peek(), live.body["metadata"]
        # The server gives a Job that has no labels those of its pods.
        labels = {} if live.key.kind == "Job" else metadata.get("labels", {})
        marks = labels | metadata.get("annotations", {})
        kept = {name: value for name, value in marks.items() if not name.startswith(OWNERSHIP)}
        data = {key: base64.b64decode(text).decode() for key, text in body["data"].items()} if "type" in body else None
        text = json.dumps([kept, body.get("spec"), data or body.get("data")], sort_keys=True)
        text = text.replace(stored(site)["password"], "password").replace(live.uid, "uid")
        found[live.key.kind, live.key.name] = re.sub(r'"roll": "\w+"|"[0-9]+(\.[0-9]+){3}"', "", text)
    return found


def templates(site):
    return {live.key.name: live.body["spec"]["template"] for live in site.find("deploy")}


def observed(site, ran, deploy):
    """What one deploy does."""
    before, password = templates(site), site.get("secret/db") and stored(site)["password"]
    deploy()
    assert password in (None, stored(site)["password"])
    return objects(site), ran(), {name for name, now in templates(site).items() if before.get(name, now) != now}


@pytest.fixture
def twin(site, admin, kubectl, tmp_path):
    name = f"{site.namespace}-helm"
    admin.create(NAMESPACES, {"metadata": {"name": name}})
    with closing(Site(tmp_path / "twin", site.kubeconfig, name, kubectl)) as made:
        eventually(lambda: made.get("sa/default"))
        yield made
    kubectl("-n", name, "delete", "deploy,job,svc", "--all", "--wait=false")


def with_helm(site):
    command = ["helm", "upgrade", "--install", site.name, site.folder, "-n", site.namespace]
    subprocess.run([*command, "--kubeconfig", site.kubeconfig], check=True, capture_output=True)


@pytest.mark.long
def test_install_no_change_upgrades_and_adoption_do_what_helm_does(site, twin):
    with jobs_run(site) as ours, jobs_run(twin) as helms:
        for files in EDITIONS:
            twin.commit(files=files)
            expected = observed(twin, helms, lambda: with_helm(twin))
            assert observed(site, ours, lambda: site.deploy(files=files)) == expected  # noqa: B023
            assert observed(site, ours, site.sync) == (expected[0], [], set())
            site.assert_settled()
        assert expected[1:] == (["backup", "a-migrate", "index-4", "notify"], {"plain", "always"})

        assert observed(twin, helms, twin.sync) == (expected[0], [], set())
        twin.assert_settled()
        last = edition(3, host="b", level="info")
        upgraded = observed(twin, helms, lambda: twin.deploy(files=last))
        assert upgraded == observed(site, ours, lambda: site.deploy(files=last))


@pytest.mark.parametrize(("host", "jobs"), [("a", []), ("b", ["backup", "once"])])
def test_adoption_is_an_upgrade_only_if_git_differs_from_the_release(site, host, jobs):
    db = secret("db", password="{{ $password }}", url="db://app:{{ $password }}@{{ .Values.host }}")
    parts = LOOKED_UP, db, hook("seed", "post-install"), hook("backup", "pre-upgrade")
    parts += (job("once", ttlSecondsAfterFinished=0),)
    site.commit(files=chart(*parts, host="a"))
    with_helm(site)
    eventually(lambda: site.get("job/once") is None)
    password = stored(site)["password"]
    with jobs_run(site) as ran:
        ran()
        site.deploy(files=chart(*parts, host=host))
        site.assert_settled()
        assert (ran(), stored(site)["url"]) == (jobs, f"db://app:{password}@{host}")
