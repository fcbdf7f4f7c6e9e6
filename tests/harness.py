"""A git repository and its app on the sandbox, driven as a user would drive them."""

import json
import subprocess
import sys
import time
from pathlib import Path

import pytest
import yaml

import reconciler
from reconciler.cluster.client import Client, Query
from reconciler.cluster.connect import Connection
from reconciler.cluster.discovery import discover
from reconciler.cluster.reader import Reader
from reconciler.cluster.resources import LEASES, PODS
from reconciler.cluster.state import Store
from reconciler.kube.pods import is_ready, running

PROGRAM = str(Path(sys.executable).with_name("reconciler"))
_RESOURCES = {}
_SHORT = {
    "cm": "ConfigMap",
    "crd": "CustomResourceDefinition",
    "deploy": "Deployment",
    "ds": "DaemonSet",
    "hpa": "HorizontalPodAutoscaler",
    "ns": "Namespace",
    "pvc": "PersistentVolumeClaim",
    "quota": "ResourceQuota",
    "rs": "ReplicaSet",
    "sa": "ServiceAccount",
    "sts": "StatefulSet",
    "svc": "Service",
}


def eventually(condition, seconds=60):
    """Return the first true result. It asks often at first, and then leaves the processor to what it waits for."""
    deadline, pause = time.monotonic() + seconds, 0.02
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(pause)
        pause = min(pause * 1.2, 0.2)
    return value


def only(outcome, kind=None):
    """The outcome's one change, or its one change to that kind."""
    found = [change for change in outcome.changes if kind in (None, change.key.kind)]
    assert len(found) == 1, outcome
    return found[0]


def said(things):
    return "\n".join(map(str, things))


class Site:
    """The app is named after its namespace, so tests can share a cluster."""

    def __init__(self, folder, kubeconfig, namespace, kubectl=None):
        self.folder, self.kubeconfig, self.namespace, self._kubectl = folder, kubeconfig, namespace, kubectl
        self.name, self.state_namespace = namespace, "reconciler-system"
        self.client = Client(Connection(kubeconfig))
        folder.mkdir(exist_ok=True)
        self.git("init", "-q")

    def close(self):
        self.client.connection.pool.clear()

    def git(self, *args):
        return subprocess.run(
            ["git", *args], cwd=self.folder, check=True, capture_output=True, text=True
        ).stdout.strip()

    def write(self, files):
        """Each file is text, a list of manifests, or None to remove it."""
        for name, content in files.items():
            path = self.folder / name
            path.parent.mkdir(parents=True, exist_ok=True)
            if content is None:
                path.unlink()
            else:
                path.write_text(
                    content if isinstance(content, str) else yaml.safe_dump_all(json.loads(json.dumps(content)))
                )

    def commit(self, *manifests, message="Change", files=None):
        """`files` alone leaves app.yaml as it is."""
        self.write({**({"app.yaml": manifests} if manifests or not files else {}), **(files or {})})
        self.git("add", "-A")
        self.git("commit", "-q", "--allow-empty", "-m", message)
        return self.git("rev-parse", "HEAD")

    def project(self, kubeconfig=None, state_namespace=None, **selection):
        selection = {"app": self.name, "namespace": self.namespace} | selection
        clusters = reconciler.Clusters(kubeconfig or self.kubeconfig, state_namespace or self.state_namespace)
        return reconciler.Project(self.folder, clusters=clusters, **selection)

    def plan(self, **options):
        with self.project() as project:
            return project.plan(**options)[0]

    def sync(self, **options):
        with self.project() as project:
            return project.sync(**{"timeout": 60, "status_commit": False} | options)[0]

    def deploy(self, *manifests, files=None, **options):
        """Commit and sync, which must succeed."""
        self.commit(*manifests, files=files)
        outcome = self.sync(**options)
        assert outcome.result == "synced", outcome
        return outcome

    def propose(self, *manifests, files=None):
        self.commit(*manifests, files=files)
        return self.plan()

    def assert_settled(self):
        for outcome in (self.plan(), self.plan(full=True)):
            assert (outcome.changes, outcome.errors) == ((), ())

    def record(self, app=None):
        """Empty before the first deploy."""
        return Store(Reader(self.client), self.state_namespace, app or self.name).record

    def image(self, name="web"):
        live = self.get(f"deploy/{name}")
        return live and live["spec"]["template"]["spec"]["containers"][0]["image"]

    def command(self, verb, *args):
        selection = ["--namespace", self.namespace] if verb in ("plan", "sync", "validate", "run") else []
        selection += ["--state-namespace", self.state_namespace] if verb != "validate" else []
        return [PROGRAM, verb, "--app", self.name, "--kubeconfig", str(self.kubeconfig), *selection, *args]

    def run(self, verb, *args):
        return subprocess.run(self.command(verb, *args), cwd=self.folder, capture_output=True, text=True, timeout=180)

    def start(self, verb, *args):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen(self.command(verb, *args), cwd=self.folder, text=True, **pipes)

    def kubectl(self, *args, **options):
        return self._kubectl("-n", self.namespace, *args, **options)

    def needs(self, minor, feature):
        """Skip the test on a server that is too old for it."""
        if int(json.loads(self.client.request("GET", "/version"))["minor"].rstrip("+")) < minor:
            pytest.skip(f"Kubernetes 1.{minor} is needed for {feature}")

    def by_hand(self, verb, *manifests):
        # Fetching and parsing the server's schemas would be half of kubectl's time.
        unchecked = [] if verb.startswith("delete") else ["--validate=false"]
        return self.kubectl(*verb.split(), *unchecked, "-f", "-", input="\n".join(map(json.dumps, manifests)))

    def get(self, what):
        """The live object, or None."""
        kind, name = what.split("/")
        live = self.client.get(self._resource(kind), self.namespace, name)
        return live and json.loads(live.raw)

    def find(self, kind, labels=""):
        return self.client.find(Query(self._resource(kind), self.namespace, labels))

    def _resource(self, kind):
        kind = _SHORT.get(kind, kind)
        if kind not in _RESOURCES:
            for (group, _), resource in discover(self.client).preferred.items():
                names = [resource.kind.lower(), resource.kind, f"{resource.plural}.{group}"]
                _RESOURCES.update(dict.fromkeys(names, resource))
        return _RESOURCES[kind]

    def account(self, *rules):
        """A kubeconfig for a ServiceAccount with these rules, in this namespace only."""
        head = {"apiVersion": "rbac.authorization.k8s.io/v1", "metadata": {"name": "limited"}}
        subject = {"kind": "ServiceAccount", "name": "default", "namespace": self.namespace}
        reference = {"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": "limited"}
        binding = head | {"kind": "RoleBinding", "roleRef": reference, "subjects": [subject]}
        self.by_hand("apply", head | {"kind": "Role", "rules": list(rules)}, binding)
        settings = yaml.safe_load(Path(self.kubeconfig).read_text())
        settings["users"][0]["user"] = {"token": self.kubectl("create", "token", "default").strip()}
        (path := self.folder.with_name("limited-kubeconfig")).write_text(json.dumps(settings))
        return path

    def shorten_leases(self, killed):
        """Make the Leases that a killed process still holds ask for one second."""
        killed.wait()
        for lease in self.client.find(Query(LEASES, self.state_namespace)):
            if f" pid {killed.pid} " in lease.body["spec"].get("holderIdentity", ""):
                self.client.patch(LEASES, lease.key, {"spec": {"leaseDurationSeconds": 1}})

    def pods(self, labels=""):
        return {pod.uid: pod for pod in running(self.client.find(Query(PODS, self.namespace, labels)))}

    def crash(self, labels=""):
        """Make running pods crash, with no change to their workloads. Returns their names."""
        return self._set_image(labels, lambda image: f"{image}-crash")

    def mend(self, labels=""):
        return self._set_image(labels, lambda image: image.removesuffix("-crash"))

    def _set_image(self, labels, edit):
        pods = sorted(self.pods(labels).values(), key=lambda pod: pod.key)
        for pod in pods:
            first = pod.body["spec"]["containers"][0]
            self.kubectl("set", "image", f"pod/{pod.key.name}", f"{first['name']}={edit(first['image'])}")
        return [pod.key.name for pod in pods]

    def ready(self, labels=""):
        return sum(map(is_ready, self.pods(labels).values()))
