"""The demo's story: one commit after another to the sample shop."""

import os
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from reconciler.api.clusters import Clusters
from reconciler.api.project import Project
from reconciler.api.records import status
from reconciler.cluster.client import Client, Query
from reconciler.cluster.resources import PODS
from reconciler.kube.pods import is_ready
from reconciler.model.errors import ReconcilerError
from reconciler.model.objects import Key, Resource
from reconciler.model.outcome import Result
from reconciler.model.standing import Standing
from reconciler.report.record import history_text
from reconciler.report.status import BRANCH
from reconciler.report.text import to_text
from reconciler.sandbox import Sandbox

SAMPLE = Path(__file__).parent.parent / "sample"
_DEPLOYMENTS = Resource("apps/v1", "Deployment", "deployments", True)
_TIMEOUT_FOR_THE_BROKEN_IMAGE = 5


@dataclass(frozen=True)
class Chapter:
    title: str
    message: str
    edit: tuple[str, str, str] | None = None
    """A file of the shop, and the text to replace in it."""
    expected: Result = "synced"
    load: int = 0
    """The count that the autoscaler has reached beforehand."""


CHAPTERS = (
    Chapter("The first deploy", "Add the shop"),
    Chapter("A scale-only change", "Run four workers", ("worker.yaml", "replicas: 2", "replicas: 4")),
    Chapter("An in-place change", "Ship free from 40", ("config.yaml", '"50"', '"40"')),
    Chapter(
        "A rollout, while the autoscaler holds 6 replicas and git says 3",
        "Release web 1.5.0",
        ("web.yaml", "web:1.4.0", "web:1.5.0"),
        load=6,
    ),
    Chapter(
        "A hand-over: the labels change, which Kubernetes allows only on a new Deployment",
        "Label web as the storefront",
        ("web.yaml", "{app: web}", "{app: storefront}"),
    ),
    Chapter(
        "A broken image, which is reverted",
        "Release a worker that was never built",
        ("worker.yaml", "worker:1.4.0", "worker:1.5.0-missing"),
        "rolled-back",
    ),
    Chapter("The fix", "Release worker 1.5.0", ("worker.yaml", "1.5.0-missing", "1.5.0")),
    Chapter(
        "An innocent rename that would lose data, which is held",
        "Rename the database's volume",
        ("database.yaml", "name: data", "name: postgres"),
        "held",
    ),
)


def _git(folder: Path, *arguments: str) -> str:
    """Run git with none of the user's settings, which may sign commits or run hooks."""
    environment = {"PATH": os.environ["PATH"], "GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
    command = ["git", "-c", "user.name=reconciler demo", "-c", "user.email=demo@example.com", *arguments]
    done = subprocess.run(command, cwd=folder, env=environment, check=True, capture_output=True, timeout=60)
    return done.stdout.decode()


def tour(write: Callable[[str], None], color: bool) -> None:
    def heading(text: str) -> None:
        write(f"\n\x1b[1;7m {text} \x1b[0m\n\n" if color else f"\n=== {text} ===\n\n")

    with tempfile.TemporaryDirectory(prefix="reconciler-demo-") as folder, Sandbox() as sandbox:
        work, origin = Path(folder, "work"), Path(folder, "origin.git")
        shutil.copytree(SAMPLE, work, copy_function=shutil.copyfile)
        _git(Path(folder), "init", "--bare", "--initial-branch=main", origin.name)
        _git(work, "init", "--initial-branch=main")
        with Project(origin.as_uri(), app="shop", clusters=Clusters(sandbox.kubeconfig)) as project:
            for number, chapter in enumerate(CHAPTERS, 1):
                heading(f"{number}/{len(CHAPTERS)}  {chapter.title}")
                _play(chapter, work, origin, project, write, color)
            heading("reconciler history --app shop")
            connection = project.clusters.reader().client.connection
            write(history_text(Standing(record=status(project.clusters, "shop"), cluster=connection.name)))
        heading(f"The status commits, on the branch {BRANCH}")
        write(_git(origin, "log", "--format=%h %s", BRANCH) + "\n" + _git(origin, "show", f"{BRANCH}:shop/status.md"))


def _autoscale(client: Client, count: int) -> None:
    """Scale web as its autoscaler would under load, and wait for the pods."""
    web = Key(*_DEPLOYMENTS.group_kind, "shop", "web")
    client.patch(_DEPLOYMENTS, web, {"spec": {"replicas": count}}, subresource="scale", manager="autoscaler")
    deadline = time.monotonic() + 60
    while time.monotonic() < deadline:
        ready = [pod for pod in client.find(Query(PODS, "shop", "app=web")) if is_ready(pod)]
        if len(ready) >= count:
            return
        time.sleep(0.1)


def _play(
    chapter: Chapter, work: Path, origin: Path, project: Project, write: Callable[[str], None], color: bool
) -> None:
    if chapter.load:
        _autoscale(project.clusters.reader().client, chapter.load)
    if chapter.edit:
        name, old, new = chapter.edit
        file = work / "shop" / name
        file.write_text(file.read_text().replace(old, new))
    _git(work, "add", "--all")
    _git(work, "commit", "--message", chapter.message)
    _git(work, "push", str(origin), "main")
    write(f'$ git commit -m "{chapter.message}" && git push\n$ reconciler sync URL --app shop\n')
    outcomes = project.sync(soak=0, timeout=_TIMEOUT_FOR_THE_BROKEN_IMAGE if chapter.expected == "rolled-back" else 60)
    write(to_text(outcomes, color))
    if outcomes[0].result != chapter.expected:
        raise ReconcilerError(f"The demo expected this deploy to end as {chapter.expected}.")
