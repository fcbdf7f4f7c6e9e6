"""Our whole process beside kubectl and Flux: `python -m benchmarks.peers [SERVICES]...`.

Each side has its own copy of the workload in the one cluster, so neither takes over the other's fields.
"""

import json
import statistics
import sys
from collections import defaultdict
from collections.abc import Callable, Mapping

import yaml

from benchmarks.measure import PROGRAM, Bench, Run, bench, median, row, table
from benchmarks.served import Served
from benchmarks.workload import Workload

ROUNDS = 5
PATIENCE = 30
"""Seconds after which a command has been repeated enough."""
CHANGED = 10
FOR_FLUX = 2000
"""With more objects it takes minutes, and is far behind kubectl."""
_FLUX_LABELS = ("kustomize.toolkit.fluxcd.io/name: peer", "kustomize.toolkit.fluxcd.io/namespace: default")
_KUSTOMIZATION = {
    "apiVersion": "kustomize.toolkit.fluxcd.io/v1",
    "kind": "Kustomization",
    "metadata": {"name": "peer", "namespace": "default"},
    "spec": {"interval": "1h", "prune": False, "sourceRef": {"kind": "GitRepository", "name": "peer"}},
}

Runs = dict[str, list[Run]]


class Contest:
    def __init__(self, on: Bench, services: int) -> None:
        self.on = on
        # With its labels already there, Flux reports only the real changes.
        self.ours, self.theirs = (Workload(on.folder / n, n, services, _FLUX_LABELS) for n in ("ours", "peer"))
        # `kubectl diff` stops at the first object whose namespace is missing.
        for file in on.folder.glob("*/*/namespace.yaml"):
            on.kubectl("apply", "--server-side", "-f", file)
        exported = on.run("flux", "install", "--export", "--components=source-controller,kustomize-controller").output
        definitions = [found for found in yaml.safe_load_all(exported) if found["kind"] == "CustomResourceDefinition"]
        on.kubectl("apply", "--server-side", "-f", "-", data=yaml.safe_dump_all(definitions))
        (on.folder / "flux.json").write_text(json.dumps(_KUSTOMIZATION))
        on.kubectl("wait", "--for=condition=Established", "crd", "--all")
        on.kubectl("apply", "--server-side", "-f", on.folder / "flux.json")

    def reconciler(self, *command: str, changes: int, cold: bool = False) -> Run:
        run = self.on.run(PROGRAM, *command, self.ours.folder, "--app", "ours", "--quiet", "-o", "json", cold=cold)
        assert len(json.loads(run.output)["apps"][0]["changes"]) == changes
        return run

    def diff(self, changes: int, cold: bool = False) -> Run:
        run = self._kubectl("diff", "--concurrency=8", exits=[1], cold=cold)
        assert run.output.count("\n+++ ") == changes
        return run

    def apply(self) -> Run:
        return self._kubectl("apply", "--validate=false")

    def flux(self) -> Run:
        files = ("--path", self.theirs.folder, "--kustomization-file", self.on.folder / "flux.json")
        flags = ("--namespace=default", "--progress-bar=false", "--kube-api-qps=5000", "--kube-api-burst=5000")
        run = self.on.run("flux", "diff", "kustomization", "peer", *files, *flags, "--timeout=1h", exits=[1])
        assert run.output.count(" drifted") == CHANGED, run.output[-2000:]
        return run

    def alternate(self, sides: Mapping[str, Callable[[], Run]], rounds: int = ROUNDS) -> Runs:
        runs: Runs = defaultdict(list)
        for _ in range(rounds):
            for name, side in sides.items():
                if sum(run.seconds for run in runs[name]) < PATIENCE:
                    self.on.settle()
                    runs[name].append(side())
        return runs

    def deploys(self, count: int, peer: Callable[[], Run]) -> dict[str, Callable[[], Run]]:
        def ours() -> Run:
            return self.reconciler("sync", "--no-wait", changes=len(self.ours.change(count)))

        def theirs() -> Run:
            self.theirs.change(count)
            return peer()

        return {"reconciler": ours, "kubectl": theirs}

    def _kubectl(self, *command: str, **options) -> Run:
        flags = ("--server-side", "--force-conflicts", "--recursive", "--filename", self.theirs.folder)
        return self.on.run("kubectl", *command, *flags, **options)


def report(work: str, runs: Runs) -> None:
    ours = median(runs["reconciler"])
    for name, found in runs.items():
        run = median(found)
        ratio = "" if name == "reconciler" else f"{run.seconds / ours.seconds:.1f}x"
        row(work, name, len(found), f"{run.seconds:.2f} s", ratio, f"{run.requests:,}", f"{run.mebibytes:.0f} MiB")
        work = ""


def compare(on: Bench, services: int) -> None:
    contest = Contest(on, services)
    ours, objects = contest.reconciler, contest.ours.objects
    table(f"{objects:,} objects", "Program", "Runs", "Median", "We are faster by", "Requests", "Peak memory")
    sides = {
        "reconciler": lambda: ours("sync", "--no-wait", changes=objects),
        "diff": lambda: contest.diff(4 * services),
        "kubectl apply": contest.apply,
    }
    first = contest.alternate(sides, rounds=1)
    first["kubectl diff and apply"] = [first.pop("diff")[0].then(first["kubectl apply"][0])]
    report("First deploy", first)

    contest.ours.change(CHANGED)
    contest.theirs.change(CHANGED)
    plans = {"reconciler": lambda: ours("plan", changes=CHANGED), "kubectl": lambda: contest.diff(CHANGED)}
    report("Plan, 10 changed", contest.alternate(plans | ({"flux": contest.flux} if objects < FOR_FLUX else {})))
    cold = {
        "reconciler": lambda: ours("plan", changes=CHANGED, cold=True),
        "kubectl": lambda: contest.diff(CHANGED, cold=True),
    }
    report("The same, empty cache", contest.alternate(cold))
    report("Sync, 10 changed", contest.alternate(contest.deploys(CHANGED, contest.apply)))
    with Served(on, contest.ours) as daemon:
        pushes = contest.deploys(CHANGED, contest.apply) | {"reconciler": lambda: daemon.push(CHANGED)}
        report("Daemon, webhook to applied", contest.alternate(pushes))
        drift = statistics.median(daemon.drift() for _ in range(ROUNDS))
        idle = daemon.idle_requests(15)
    everything = contest.deploys(services, lambda: contest.diff(services).then(contest.apply()))
    report("Every workload changed", contest.alternate(everything, rounds=3))
    print(
        f"\nThe daemon repairs drift in {drift * 1000:.0f} ms, and makes {idle} requests besides Leases in 15 idle s."
    )
    print(f"`reconciler --help`: {median([on.run(PROGRAM, '--help') for _ in range(9)]).seconds * 1000:.0f} ms")


if __name__ == "__main__":
    for size in map(int, sys.argv[1:] or (250, 2500)):
        with bench() as started:
            compare(started, size)
