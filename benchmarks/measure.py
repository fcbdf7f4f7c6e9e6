"""A sandbox to measure on, and the time, requests and memory of a whole process."""

import compileall
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import yaml

import reconciler
from reconciler.sandbox import Sandbox
from reconciler.sandbox.programs import KUBERNETES, install

PROGRAM = str(Path(sys.executable).with_name("reconciler"))
_PEERS = (
    *(f"kubernetes-client={KUBERNETES}", "flux=2.8.8", "kustomize=5.8.1", "kubernetes-helm=4.2.0"),
    *("gitea=1.25.5", "go-sops=3.13.1", "age=1.3.1"),
)
_DISPATCHED = re.compile(
    r'^apiserver_flowcontrol_dispatched_requests_total\{flow_schema="service-accounts".* (\S+)$', re.M
)
_RENEWALS = re.compile(r'^apiserver_request_total\{.*resource="leases".*verb="PATCH".* (\S+)$', re.M)
_WRITES = re.compile(r'^apiserver_request_total\{(?!.*"leases").*verb="(?:APPLY|DELETE|PATCH|POST|PUT)".* (\S+)$', re.M)
# A child's peak memory starts at its parent's, so the parent has to be small.
_LAUNCHER = """
import os, sys, time
began = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawnp(sys.argv[2], sys.argv[2:], os.environ), 0)
with open(sys.argv[1], "w") as file:
    print(time.perf_counter() - began, usage.ru_maxrss / 1024, os.waitstatus_to_exitcode(status), file=file)
"""


class Run(NamedTuple):
    seconds: float
    requests: int
    mebibytes: float
    output: str = ""

    def then(self, other: "Run") -> "Run":
        return Run(self.seconds + other.seconds, self.requests + other.requests, max(self.mebibytes, other.mebibytes))


def median(runs: Sequence[Run]) -> Run:
    """Of time and requests. Memory is the highest seen."""
    seconds, requests = (statistics.median(run[field] for run in runs) for field in range(2))
    return Run(seconds, round(requests), max(run.mebibytes for run in runs))


class Bench:
    """What is measured uses a ServiceAccount, so the server counts its requests apart from the controllers'."""

    def __init__(self, sandbox: Sandbox, folder: Path, programs: Path) -> None:
        self.sandbox, self.folder = sandbox, folder
        self.kubeconfig = folder / "kubeconfig"
        self.environment = os.environ | {
            "PATH": f"{programs}{os.pathsep}{os.environ['PATH']}",
            "HOME": str(folder),
            "XDG_CACHE_HOME": str(folder / "cache"),
            "KUBECONFIG": str(self.kubeconfig),
            "RECONCILER_SOAK": "0s",
        }
        self.kubectl("create", "serviceaccount", "measured")
        binding = ("clusterrolebinding", "measured", "--clusterrole=cluster-admin", "--serviceaccount=default:measured")
        self.kubectl("create", *binding)
        settings = yaml.safe_load(sandbox.kubeconfig.read_text())
        settings["users"][0]["user"] = {"token": self.kubectl("create", "token", "measured", "--duration=24h").strip()}
        self.kubeconfig.write_text(json.dumps(settings))

    def kubectl(self, *arguments: str | Path, data: str = "") -> str:
        """As the administrator, and so not counted."""
        command = ["kubectl", "--kubeconfig", self.sandbox.kubeconfig, *arguments]
        done = subprocess.run(command, input=data, env=self.environment, capture_output=True, text=True)
        assert not done.returncode, done.stderr
        return done.stdout

    def requests(self) -> int:
        """Watches included."""
        return self._total(_DISPATCHED)

    def requests_but_leases(self) -> int:
        """Leases other than ours are renewed with PUT, and we renew ours with PATCH."""
        metrics = self.kubectl("get", "--raw", "/metrics")
        return round(sum(map(float, _DISPATCHED.findall(metrics))) - sum(map(float, _RENEWALS.findall(metrics))))

    def settle(self) -> None:
        """Wait until the controllers have all but stopped writing."""
        before, writes = -100, self._total(_WRITES)
        while writes - before > 3:
            time.sleep(0.5)
            before, writes = writes, self._total(_WRITES)

    def run(self, *command: str | Path, exits: Collection[int] = (0,), cold: bool = False) -> Run:
        """`cold` gives it an empty home folder and cache."""
        with tempfile.TemporaryDirectory() as scratch:
            empty = {"HOME": scratch, "XDG_CACHE_HOME": scratch} if cold else {}
            figures, output = Path(scratch, "figures"), Path(scratch, "output")
            before = self.requests()
            with output.open("w") as file:
                launch = [sys.executable, "-S", "-c", _LAUNCHER, figures, *command]
                subprocess.run(launch, env=self.environment | empty, stdout=file, stderr=file, check=True)
            seconds, mebibytes, status = map(float, figures.read_text().split())
            assert status in exits, f"{command} exited with {status:g}: {output.read_text()[-2000:]}"
            return Run(seconds, self.requests() - before, mebibytes, output.read_text())

    def _total(self, metric: re.Pattern[str]) -> int:
        return round(sum(map(float, metric.findall(self.kubectl("get", "--raw", "/metrics")))))


@contextmanager
def bench() -> Iterator[Bench]:
    programs = install(*_PEERS)
    # As pip leaves an installed wheel.
    compileall.compile_dir(Path(reconciler.__file__).parent, quiet=1)
    with Sandbox() as sandbox, tempfile.TemporaryDirectory(prefix="reconciler-bench-") as folder:
        yield Bench(sandbox, Path(folder), programs)


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def table(*headings: str) -> None:
    print()
    row(*headings)
    print("|---" * len(headings) + "|", flush=True)
