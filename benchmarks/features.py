"""Each feature at a usual size and at ten times that: `python -m benchmarks.features [CASE]...`."""

import json
import sys
from collections.abc import Iterable
from pathlib import Path

import yaml

from benchmarks.interfaces import APP, Edit, headings, interfaces, stamp
from benchmarks.measure import Bench, bench
from benchmarks.workload import commit, git
from tests import manifests
from tests.source.include import argocd_samples, flux_samples

Case = tuple[str, Edit, tuple[str, ...]]
"""What it is, its edit, and the flags that select its apps."""

_PASSWORD = """
{{- $old := lookup "v1" "Secret" $.Release.Namespace (print "secret-" $number) }}
apiVersion: v1
kind: Secret
metadata:
  name: secret-{{ $number }}
data:
  password: {{ dig "data" "password" (randAlphaNum 16 | b64enc) $old }}
---
"""


def write(file: Path, objects: Iterable[object]) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(flux_samples.text(*objects))


def service(name: str) -> list[object]:
    return [manifests.deployment(name, replicas=1), manifests.service(name), manifests.config(name)]


def approvals(on: Bench, folder: Path, scale: int) -> Case:
    write(folder / "data.yaml", [manifests.claim(f"data-{number}") for number in range(3)])
    commit(folder)
    for number in range(50 * scale):
        trailer = f"Reconciler-Approve: ours delete PersistentVolumeClaim/default/old-{number}"
        git(folder, "commit", "--quiet", "--allow-empty", "--message", f"Drop a claim\n\n{trailer}")
    return f"{50 * scale} old approvals", stamp(folder / "stamp.json"), APP


def rollouts(on: Bench, folder: Path, scale: int) -> Case:
    def text(version: str) -> str:
        return flux_samples.text(*(manifests.deployment(f"web-{n}", f"web:{version}", 2) for n in range(5 * scale)))

    return f"{5 * scale} Deployments that all roll", stamp(folder / "web.yaml", text), APP


def chart(on: Bench, folder: Path, scale: int) -> Case:
    hook = manifests.job(annotations={"helm.sh/hook": "pre-upgrade"})
    write(folder / "templates/app.yaml", [hook, *service("web"), manifests.config(at="at {{ .Values.at }}")])
    loop = f"{{{{- range $number := until {5 * scale} }}}}{_PASSWORD}{{{{- end }}}}"
    (folder / "templates/secrets.yaml").write_text(loop)
    (folder / "Chart.yaml").write_text("{apiVersion: v2, name: ours, version: 1.0.0}")
    edit = stamp(folder / "values.yaml", lambda now: f"at: v{now}")
    return f"A chart with a hook and {5 * scale} looked-up passwords", edit, APP


def operators(on: Bench, folder: Path, scale: int) -> Case:
    for group in (f"g{number}.example.com" for number in range(3 * scale)):
        customs = (manifests.custom(group, name=f"queue-{number}", size=1) for number in range(10))
        write(folder / f"{group}.yaml", [manifests.definition(group), *customs])
    return f"{3 * scale} CRDs with 10 objects each", stamp(folder / "stamp.json"), APP


def encrypted(on: Bench, folder: Path, scale: int) -> Case:
    key = on.environment["SOPS_AGE_KEY_FILE"] = str(on.folder / "key.txt")
    recipient = on.run("age-keygen", "-o", key).output.split()[-1]
    for number in range(5 * scale):
        write(file := folder / f"secret-{number}.yaml", [manifests.secret(f"secret-{number}", password="hunter2")])
        on.run("sops", "--encrypt", "--in-place", "--age", recipient, "--encrypted-regex=^stringData$", file)
    return f"{5 * scale} SOPS files", stamp(folder / "stamp.json"), APP


def fleet(on: Bench, folder: Path, scale: int) -> Case:
    for number in range(10 * scale):
        write(folder / f"apps/app-{number}/app.yaml", service(f"app-{number}"))
    (folder / "reconciler.yaml").write_text(json.dumps({"apps": [{"name": "{folder}", "each": {"folders": "apps/*"}}]}))
    return f"A fleet of {10 * scale} folders", stamp(folder / "apps/app-0/stamp.json"), ()


def teams(on: Bench, folder: Path, scale: int) -> Case:
    entries = []
    for name in (f"team-{number}" for number in range(3 * scale)):
        write(on.folder / name / "app.yaml", service(name))
        commit(on.folder / name)
        entries.append({"name": name, "repository": (on.folder / name).as_uri(), "namespace": name})
    folder.mkdir()
    (folder / "reconciler.yaml").write_text(json.dumps({"apps": [e | {"create_namespace": True} for e in entries]}))
    edit = stamp(on.folder / "team-0/stamp.json")
    return f"{3 * scale} teams' repositories", lambda: (edit(), commit(on.folder / "team-0")), ()


def flux(on: Bench, folder: Path, scale: int) -> Case:
    for path, text in flux_samples.CHART.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text(text)
    names = [f"app-{number}" for number in range(3 * scale)]
    for name in names:
        write(folder / name / "app.yaml", [manifests.namespace_named(name), flux_samples.release("web", name)])
    write(folder / "cluster/apps.yaml", (flux_samples.kustomization(name, targetNamespace=name) for name in names))
    (folder / "reconciler.yaml").write_text("include: [{flux: cluster}]")
    return f"Flux, {len(names)} Kustomizations with a HelmRelease each", stamp(folder / "app-0/stamp.yaml"), ()


def argocd(on: Bench, folder: Path, scale: int) -> Case:
    names = [f"app-{number}" for number in range(10 * scale)]
    on.kubectl("create", "namespace", "shop")
    for name in names:
        write(folder / name / "app.yaml", service(name))
    here = folder.as_uri()
    applications = (argocd_samples.application(name, argocd_samples.source(name, repoURL=here)) for name in names)
    write(folder / "bootstrap/apps.yaml", map(yaml.safe_load, applications))
    (folder / "reconciler.yaml").write_text("include: [{argocd: bootstrap}]")
    commit(folder)
    git(folder, "remote", "add", "origin", here)
    return f"Argo CD, {len(names)} Applications", stamp(folder / "app-0/stamp.json"), ()


CASES = (approvals, rollouts, chart, operators, encrypted, fleet, teams, flux, argocd)

if __name__ == "__main__":
    headings()
    for case in [globals()[name] for name in sys.argv[1:]] or CASES:
        for scale in (1, 10):
            with bench() as started:
                what, edit, select = case(started, started.folder / "repo", scale)
                interfaces(started, what, started.folder / "repo", edit, *select)
