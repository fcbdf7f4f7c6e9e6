"""Unusual inputs through each interface: `python -m benchmarks.wide [CASE]...`. Each case has a sandbox of its own."""

import json
import os
import sys
import time
from pathlib import Path
from unittest.mock import patch

import yaml

from benchmarks.interfaces import APP, command, headings, interfaces, stamp, timed
from benchmarks.measure import PROGRAM, Bench, bench
from benchmarks.served import usage
from benchmarks.workload import Workload, commit, git
from tests import manifests
from tests.gitea import Gitea
from tests.harness import eventually
from tests.proxy import Proxy
from tests.running import Daemon


def single(on: Bench, case: str, what: str, *arguments: str | Path, cold: bool = False) -> None:
    run = command(on, *arguments, cold=cold)
    print(f"{case}: {what} takes {run.seconds:.2f} s, {run.requests:,} requests and {run.mebibytes:.0f} MiB")


def huge_definitions(on: Bench) -> None:
    described = {"type": "string", "description": "What this field means, at some length. " * 5}
    inner = {"type": "object", "properties": {f"field{number}": described for number in range(50)}}
    edit = stamp(on.folder / "repo/stamp.json")
    for number in range(10):
        schema = json.loads(json.dumps({f"part{part}": inner for part in range(50)}))
        (on.folder / f"repo/{number}.yaml").write_text(
            yaml.dump(manifests.definition("example.com", f"Big{number}", schema))
        )
    interfaces(on, "10 CRDs of 800 KB", on.folder / "repo", edit, *APP)


def one_large_file(on: Bench) -> None:
    (file := on.folder / "repo/all.yaml").parent.mkdir()
    data = {f"key-{number}": "a value of ordinary length, " * 3 for number in range(50)}
    text = "---\n".join(yaml.dump(manifests.config(f"c{number}", **data), width=200) for number in range(2000))
    (edit := lambda: file.write_text(f"{text}---\n{json.dumps(manifests.config('stamp', at=str(time.time())))}"))()
    interfaces(on, "One 10 MB file, edited", file.parent, edit, *APP)


def many_apps(on: Bench) -> None:
    folder, names = on.folder / "repo", [f"app-{number}" for number in range(200)]
    for name in names:
        edit = stamp(folder / name / f"{name}.json")
        (folder / name / "web.yaml").write_text(
            yaml.dump_all([manifests.deployment(name, replicas=0), manifests.service(name)])
        )
    (folder / "reconciler.yaml").write_text(yaml.dump({"apps": [{"name": name, "path": name} for name in names]}))
    interfaces(on, "200 apps", folder, edit)


def kustomize(on: Bench) -> None:
    folder = Workload(on.folder / "repo", "ours", 250).folder
    edit = stamp(folder / "stamp.json")
    files = [str(file.relative_to(folder)) for file in folder.glob("*/*.yaml")]
    (folder / "kustomization.yaml").write_text(yaml.dump({"resources": [*files, "stamp.json"]}))
    interfaces(on, "Kustomize, 1,011 objects", folder, edit, *APP)


def helm(on: Bench) -> None:
    folder = Workload(on.folder / "repo", "ours", 250).folder
    (folder / "templates").mkdir()
    for namespace in list(folder.glob("ours-*")):
        namespace.rename(folder / "templates" / namespace.name)
    (folder / "Chart.yaml").write_text("{apiVersion: v2, name: ours, version: 1.0.0}")
    interfaces(on, "Helm, 1,011 objects", folder, stamp(folder / "templates/stamp.yaml"), *APP)


def many_pods(on: Bench) -> None:
    (file := on.folder / "repo/web.json").parent.mkdir()
    file.write_text(json.dumps(manifests.deployment(replicas=5000)))
    commit(file.parent)
    on.run(PROGRAM, "sync", file.parent, *APP)
    file.write_text(json.dumps(manifests.deployment(replicas=5000, pod=manifests.in_zones("a", "b"))))
    on.settle()
    single(on, "5,000 pods, placement change", "`plan`", "plan", file.parent, *APP)


def crowded_cluster(on: Bench) -> None:
    others = [manifests.config(f"other-{number}", text="x" * 1000) for number in range(10_000)]
    on.kubectl("create", "-f", "-", data=json.dumps({"apiVersion": "v1", "kind": "List", "items": others}))
    for number in range(40):
        edit = stamp(on.folder / f"repo/ours-{number}.json")
    interfaces(on, "40 objects among 10,000 of others", on.folder / "repo", edit, *APP)


def long_history(on: Bench) -> None:
    (folder := on.folder / "repo").mkdir()
    git(folder, "init", "--quiet", "--initial-branch=main")
    one = (
        "commit refs/heads/main\ncommitter B <b@example.com> {0} +0000\ndata 1\nx\nM 644 inline n.txt\ndata 6\n{0:6}\n"
    )
    git(folder, "fast-import", "--quiet", data="".join(map(one.format, range(20_000))).encode())
    interfaces(on, "20,000 commits", folder, stamp(folder / "stamp.json"), *APP)
    single(on, "20,000 commits", "`plan` of a URL, empty cache", "plan", folder.as_uri(), *APP, cold=True)


def distant_server(on: Bench) -> None:
    workload = Workload(on.folder / "repo", "ours", 250)
    with Proxy(on.kubeconfig, on.folder) as proxy:
        proxy.fault = lambda _: time.sleep(0.05)
        on.environment["KUBECONFIG"] = str(proxy.kubeconfig)
        interfaces(on, "Server 50 ms away, 1,010 objects", workload.folder, lambda: workload.change(10), *APP)
        flags = ("--server-side", "--force-conflicts", "--concurrency=8", "--recursive", "--filename", workload.folder)
        peer = on.run("kubectl", "diff", *flags, exits=[0, 1])
        print(f"Server 50 ms away: `kubectl diff` takes {peer.seconds:.2f} s")


def pull_requests(on: Bench) -> None:
    workload = Workload(on.folder / "repo", "ours", 250)
    with patch.dict(os.environ, on.environment), Gitea(on.folder / "gitea") as gitea:
        repo = gitea.repository(gitea.admin, "ours")
        origin = gitea.clone_url(repo).replace("//", f"//{gitea.admin.token}@")
        git(workload.folder, "push", "--force", origin, "main")
        on.run(PROGRAM, "sync", gitea.clone_url(repo), *APP, "--no-status-commit")
        for number in range(50):
            git(workload.folder, "switch", "--create", f"change-{number}", "main")
            workload.configure(number)
        git(workload.folder, "push", "--all", origin)
        eventually(lambda: gitea.request("GET", f"/repos/{repo}/branches/change-49").is_success)
        numbers = [gitea.open_pull(repo, f"change-{number}") for number in range(50)]
        on.environment["RECONCILER_FORGE_TOKEN"] = gitea.admin.token
        arguments = (gitea.clone_url(repo), *APP, "--forge=gitea", f"--forge-url={gitea.url}", f"--forge-repo={repo}")
        single(on, "50 pull requests, 1,010 objects", "`plan --pr`", "plan", *arguments, f"--pr={numbers[0]}")
        with Daemon(on.folder, *arguments, environment=on.environment) as daemon:
            seconds = timed(lambda: eventually(lambda: len(daemon.said("Commented")) == 49, 600), rounds=1)
            print(f"50 pull requests: the daemon's last comment takes {seconds:.2f} s, in {usage(daemon):.0f} MiB")


def fifty_thousand(on: Bench) -> None:
    workload = Workload(on.folder / "repo", "ours", 12_400)
    interfaces(on, f"{workload.objects:,} objects", workload.folder, lambda: workload.change(10), *APP)


CASES = (
    *(huge_definitions, one_large_file, many_apps, kustomize, helm, many_pods),
    *(crowded_cluster, long_history, distant_server, pull_requests),
)

if __name__ == "__main__":
    headings()
    for case in [globals()[name] for name in sys.argv[1:]] or CASES:
        with bench() as started:
            case(started)
