"""A repository of services, each a Deployment, Service, ConfigMap and ServiceAccount, 25 to a namespace."""

import re
import subprocess
from collections.abc import Iterable
from pathlib import Path

PER_NAMESPACE = 25
RUNNING = 10
"""One service in this many has pods, so that two cores can settle the whole workload."""

_SERVICE = """\
apiVersion: v1
kind: ServiceAccount
metadata:
{metadata}
---
apiVersion: v1
kind: ConfigMap
metadata:
{metadata}
data:
  LOG_LEVEL: info
  UPSTREAM: http://{name}.{namespace}.svc:80
---
apiVersion: v1
kind: Service
metadata:
{metadata}
spec:
  selector:
    app: {name}
  ports:
    - name: http
      port: 80
      targetPort: 8080
---
apiVersion: apps/v1
kind: Deployment
metadata:
{metadata}
spec:
  replicas: {replicas}
  revisionHistoryLimit: 2
  selector:
    matchLabels:
      app: {name}
  template:
    metadata:
      labels:
        app: {name}
    spec:
      serviceAccountName: {name}
      containers:
        - name: main
          image: example.com/{name}:{version}
          envFrom:
            - configMapRef:
                name: {name}
          ports:
            - containerPort: 8080
          readinessProbe:
            httpGet:
              path: /healthz
              port: 8080
          resources:
            requests:
              cpu: 100m
              memory: 128Mi
"""


def git(folder: Path, *arguments: str, data: bytes | None = None) -> str:
    identity = ("-c", "user.name=Benchmark", "-c", "user.email=benchmark@example.com", "-c", "gc.auto=0")
    done = subprocess.run(["git", *identity, *arguments], cwd=folder, input=data, check=True, capture_output=True)
    return done.stdout.decode().strip()


def commit(folder: Path, message: str = "Change") -> str:
    folder.mkdir(parents=True, exist_ok=True)
    if not (folder / ".git").exists():
        git(folder, "init", "--quiet", "--initial-branch=main")
    git(folder, "add", "--all")
    git(folder, "commit", "--quiet", "--allow-empty", "--message", message)
    return git(folder, "rev-parse", "HEAD")


class Workload:
    """`name` is the app's and starts each namespace's. 250 services are 1,010 objects."""

    def __init__(self, folder: Path, name: str, services: int, labels: Iterable[str] = ()) -> None:
        self.folder, self.name, self.services = folder, name, services
        self.namespaces = sorted({self.namespace_of(number) for number in range(services)})
        self.objects = 4 * services + len(self.namespaces)
        self.version = 1
        self._labels = "".join(f"\n    {label}" for label in labels)
        for namespace in self.namespaces:
            (folder / namespace).mkdir(parents=True)
            metadata = f"  name: {namespace}\n  labels:\n    team: {name}{self._labels}"
            (folder / namespace / "namespace.yaml").write_text(
                f"apiVersion: v1\nkind: Namespace\nmetadata:\n{metadata}\n"
            )
        self._write(range(services))
        commit(folder)

    def namespace_of(self, number: int) -> str:
        return f"{self.name}-{number // PER_NAMESPACE}"

    def change(self, count: int) -> list[tuple[str, str]]:
        """Commit a new image for this many Deployments, running ones first. Returns their namespaces and names."""
        self.version += 1
        running = range(0, self.services, RUNNING)
        spread = running[:: max(len(running) // count, 1)]
        numbers = [*spread, *(number for number in range(self.services) if number not in spread)][:count]
        self._write(numbers)
        commit(self.folder)
        return [(self.namespace_of(number), f"service-{number}") for number in numbers]

    def configure(self, number: int) -> None:
        """Commit a change to one ConfigMap."""
        self.version += 1
        file = self.folder / self.namespace_of(number) / f"service-{number}.yaml"
        file.write_text(re.sub("LOG_LEVEL: .*", f"LOG_LEVEL: level-{self.version}", file.read_text()))
        commit(self.folder)

    def _write(self, numbers: Iterable[int]) -> None:
        for number in numbers:
            name, namespace = f"service-{number}", self.namespace_of(number)
            metadata = f"  name: {name}\n  namespace: {namespace}\n  labels:\n    app: {name}{self._labels}"
            replicas = 0 if number % RUNNING else 2
            text = _SERVICE.format(
                name=name, namespace=namespace, metadata=metadata, replicas=replicas, version=self.version
            )
            (self.folder / namespace / f"{name}.yaml").write_text(text)
