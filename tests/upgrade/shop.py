"""Three apps in one repository, as plain manifests, a kustomization and a chart, and both releases' commands."""

import json
import signal
import subprocess

from reconciler.cluster.client import Query
from reconciler.cluster.resources import LEASES
from tests.harness import PROGRAM, eventually
from tests.killing import killed_after
from tests.manifests import claim, deployment, hpa, job, service, stateful_set

APPS = ("plain", "overlay", "chart")
WORKLOADS = ("web", "db", "worker", "blog", "cache")
SCALED = {"deploy/web": 4, "sts/db": 3, "deploy/blog": 2, "deploy/cache": 2}
"""Git gives each of them one replica."""

_CACHE = """
apiVersion: apps/v1
kind: Deployment
metadata: {name: cache}
spec:
  replicas: 1
  selector: {matchLabels: {app: cache}}
  template:
    metadata:
      labels: {app: cache}
      annotations:
        checksum/secret: {{ include (print $.Template.BasePath "/secret.yaml") . | sha256sum }}
        rollme: {{ randAlphaNum 5 | quote }}
    spec:
      containers: [{name: main, image: "{{ .Values.image }}", envFrom: [{secretRef: {name: cache}}]}]
"""
_SECRET = """
{{- $password := randAlphaNum 20 }}
apiVersion: v1
kind: Secret
metadata: {name: cache}
data:
  password: {{ $password | b64enc | quote }}
  url: {{ printf "redis://:%s@cache" $password | b64enc | quote }}
  settings: {{ printf "port 6379\\nrequirepass %s\\n" $password | b64enc | quote }}
"""


def plain(image="web:1", select=None, size="1Gi", claims=("spent", "unused")):
    web = deployment(image=image, replicas=1, select=select, pod_labels={"app": "web"} | (select or {}))
    db = stateful_set(replicas=1, size=size), hpa("db", name="db", kind="StatefulSet")
    return {
        "plain/app.yaml": [service(), web, hpa(), *db, deployment("worker", replicas=1), job(), *map(claim, claims)]
    }


def overlay(image="1"):
    settings = {"envFrom": [{"configMapRef": {"name": "blog"}}]}
    kustomization = {
        "resources": ["base.yaml"],
        "images": [{"name": "blog", "newTag": image}],
        "commonAnnotations": {"team": "blog"},
        "configMapGenerator": [{"name": "blog", "literals": ["title=News"]}],
    }
    base = [deployment("blog", "blog", replicas=1, container=settings), hpa("blog", name="blog"), job("index")]
    return {"overlay/kustomization.yaml": json.dumps(kustomization), "overlay/base.yaml": base}


def chart(image="1"):
    return {
        "chart/Chart.yaml": "{apiVersion: v2, name: cache, version: 1.0.0}",
        "chart/values.yaml": f"image: cache:{image}",
        "chart/templates/cache.yaml": _CACHE,
        "chart/templates/secret.yaml": _SECRET,
        "chart/templates/hpa.yaml": [hpa("cache", name="cache")],
        "chart/templates/jobs.yaml": [job("warm"), job("seed", annotations={"helm.sh/hook": "post-install"})],
    }


class Shop:
    def __init__(self, site, remote, release, start):
        self.site, self.remote, self._release, self._start = site, remote, release, start
        self.names = {app: f"{site.name}-{app}" for app in APPS}
        apps = [{"name": name, "path": app, "namespace": site.namespace} for app, name in self.names.items()]
        self.first = self.push({"reconciler.yaml": json.dumps({"apps": apps})} | plain() | overlay() | chart())
        self.old("sync", remote.url)
        # As their TTL would. One that comes back has run again.
        site.kubectl("delete", "jobs", "--all")
        for name, count in SCALED.items():
            site.kubectl("scale", name, f"--replicas={count}")
        self.await_pods()

    def push(self, files, message="Change"):
        return self.remote.push(files=files, message=message)

    def approving(self, claim_name):
        subject = f"PersistentVolumeClaim/{self.site.namespace}/{claim_name}"
        return f"Drop a claim\n\nReconciler-Approve: {self.names['plain']} delete {subject}"

    def _arguments(self, *arguments):
        return [*arguments, "--kubeconfig", str(self.site.kubeconfig), "--state-namespace", self.site.state_namespace]

    def old(self, *arguments, status=0):
        done = self._release.run([PROGRAM, *self._arguments(*arguments)], self.site.folder)
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout

    def new(self, *arguments, status=0):
        command = [PROGRAM, *self._arguments(*arguments)]
        done = subprocess.run(command, cwd=self.site.folder, capture_output=True, text=True, timeout=90)
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout

    def kill_old(self, by, write):
        """Run the release's `sync` or its daemon until that write. Its Leases are then made to ask for one second."""
        verb = "sync" if by == "sync" else "run"
        done = self._release.run([*killed_after(write), *self._arguments(verb, self.remote.url)], self.site.folder)
        assert done.returncode == -signal.SIGKILL, done.stdout + done.stderr
        for lease in self.site.client.find(Query(LEASES, self.site.state_namespace)):
            self.site.client.patch(LEASES, lease.key, {"spec": {"leaseDurationSeconds": 1}})

    def daemon(self):
        return self._start(self.remote.url, app=False)

    def carry_on(self, by):
        """Bring every app to the newest commit with today's code."""
        if by == "sync":
            self.new("sync", self.remote.url)
        else:
            daemon = self.daemon()
            eventually(lambda: daemon.metric("app_deployed") == len(APPS))
            assert daemon.terminate() == 0
        self.await_pods()

    def record(self, app):
        return self.site.record(self.names[app])

    def history(self, run, app):
        return json.loads(run("history", "--app", self.names[app], "-o", "json"))["apps"][0]["history"]

    def await_pods(self):
        eventually(lambda: len(self.site.pods()) == self.site.ready() == sum(SCALED.values()) + 1)

    def pods(self, *but):
        return {name: set(self.site.pods(f"app={name}")) for name in WORKLOADS if name not in but}

    def counts(self):
        return {name: self.site.get(name)["spec"]["replicas"] for name in SCALED}

    def password(self):
        return self.site.get("Secret/cache")["data"]
