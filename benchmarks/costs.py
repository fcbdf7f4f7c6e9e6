"""Costs that time on loopback hides: `python -m benchmarks.costs [CASE]...`. Each case has a sandbox of its own."""

import json
import sys
import time
from pathlib import Path

import yaml

from benchmarks.measure import PROGRAM, Bench, Run, bench, median, row, table
from benchmarks.workload import Workload, commit, git
from tests import manifests
from tests.proxy import Proxy

ROUNDS = 5
DELAY = 0.5
"""Far longer than anything that we compute between two requests."""
CHANGED = 10


def ours(on: Bench, verb: str, folder: Path, *more: str, cold: bool = False) -> Run:
    return on.run(PROGRAM, verb, folder, "--app", folder.name, "--quiet", *more, cold=cold)


def in_sequence(starts: list[float]) -> int:
    """Return the length of the longest chain of requests in which each began after the one before had its answer."""
    count, free = 0, 0.0
    for start in sorted(starts):
        if start >= free:
            count, free = count + 1, start + DELAY
    return count


def round_trips(on: Bench) -> None:
    workload = Workload(on.folder / "ours", "ours", 250)
    ours(on, "sync", workload.folder, "--no-wait")
    workload.change(CHANGED)
    on.settle()
    table(f"{CHANGED} of {workload.objects:,} objects changed", "Round trips in sequence", "Requests")
    with Proxy(on.kubeconfig, on.folder) as proxy:
        starts: list[float] = []
        proxy.fault = lambda _: starts.append(time.monotonic()) or time.sleep(DELAY)
        for command in (["plan"], ["sync", "--no-wait"]):
            starts.clear()
            ours(on, command[0], workload.folder, *command[1:], "--kubeconfig", str(proxy.kubeconfig))
            row(f"`{' '.join(command)}`", in_sequence(starts), len(starts))


def _as_overlay(folder: Path) -> tuple[Path, str, list[str | Path]]:
    """Return the file to edit, its text with a place for the edit, and the renderer's command."""
    (folder / "base").mkdir()
    for namespace in list(folder.glob(f"{folder.name}-*")):
        namespace.rename(folder / "base" / namespace.name)
    files = sorted(str(file.relative_to(folder / "base")) for file in folder.glob("base/*/*.yaml"))
    (folder / "base/kustomization.yaml").write_text(yaml.dump({"resources": files}))
    text = "resources: [base]\nimages:\n- name: example.com/service-0\n  newTag: v%d\n"
    return folder / "kustomization.yaml", text, ["kustomize", "build", folder]


def _as_chart(folder: Path) -> tuple[Path, str, list[str | Path]]:
    (folder / "templates").mkdir()
    for namespace in list(folder.glob(f"{folder.name}-*")):
        namespace.rename(folder / "templates" / namespace.name)
    first = folder / f"templates/{folder.name}-0/service-0.yaml"
    first.write_text(first.read_text().replace("service-0:1", "service-0:{{ .Values.tag }}"))
    (folder / "Chart.yaml").write_text("{apiVersion: v2, name: ours, version: 1.0.0}")
    (folder / ".helmignore").write_text(".git\n")
    return folder / "values.yaml", "tag: v%d\n", ["helm", "template", folder]


def one_line(on: Bench) -> None:
    table("A one-line change to", "The renderer alone", "`plan`, rendered before", "`plan`", "Beyond those two")
    for name, convert in (("chart", _as_chart), ("overlay", _as_overlay)):
        for services in (25, 250):
            workload = Workload(on.folder / f"{name}{services}", f"{name}{services}", services)
            file, text, renderer = convert(workload.folder)
            file.write_text(text % 0)
            commit(workload.folder)
            ours(on, "sync", workload.folder, "--no-wait")
            on.settle()
            runs = []
            for number in range(ROUNDS):
                file.write_text(text % (number + 1))
                commit(workload.folder)
                runs.append([on.run(*renderer), ours(on, "plan", workload.folder), ours(on, "plan", workload.folder)])
            alone, first, again = (median(column).seconds for column in zip(*runs, strict=True))
            figures = (f"{seconds:.2f} s" for seconds in (alone, again, first, first - again - alone))
            row(f"{'A' if name == 'chart' else 'An'} {name} of {workload.objects:,} objects", *figures)


def large_files(on: Bench) -> None:
    (folder := on.folder / "ours").mkdir()
    lines = [f"setting-{number} = a value of ordinary length" for number in range(19_000)]

    def deploy() -> None:
        (folder / "large.json").write_text(json.dumps(manifests.config("large", file="\n".join(lines))))
        commit(folder)
        ours(on, "sync", folder)

    deploy()
    lines[5000] = "setting-5000 = another value"
    deploy()
    table("Input", "Cost")
    size = int(git(folder, "cat-file", "-s", "reconciler/status:ours/status.json"))
    row(
        f"A one-line edit to a ConfigMap of {sum(map(len, lines)) // 1000} KB", f"A status file of {size / 1000:.1f} KB"
    )
    rows = [{"id": number, "kind": "reading", "values": [1.5, 2.5, 3.5]} for number in range(1_020_000)]
    (stray := folder / "readings.json").write_text(json.dumps({"rows": rows}))
    commit(folder)
    run = median([ours(on, "plan", folder, cold=True) for _ in range(ROUNDS)])
    cost = f"`plan` with an empty cache takes {run.seconds:.2f} s and {run.mebibytes:.0f} MiB"
    row(f"A JSON file of {stray.stat().st_size >> 20} MiB that is no manifest", cost)


if __name__ == "__main__":
    for case in [globals()[name] for name in sys.argv[1:]] or (round_trips, one_line, large_files):
        with bench() as started:
            case(started)
