"""One repository through the command line, the library, the daemon and the page, as one row of a table."""

import json
import os
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from unittest.mock import patch

import reconciler
from benchmarks.measure import PROGRAM, Bench, Run, median, row, table
from benchmarks.served import usage
from benchmarks.workload import commit
from tests import manifests
from tests.harness import eventually
from tests.running import Daemon

ROUNDS = 3
APP = ("--app", "ours")

Edit = Callable[[], object]
"""Makes a small change, and a new one each time."""


def stamp(file: Path, text: Callable[[str], str] | None = None) -> Edit:
    """Write a ConfigMap, or the text for a new number, and return the edit that does so again."""

    def write() -> None:
        now = str(time.time_ns())
        file.write_text(text(now) if text else json.dumps(manifests.config(file.stem, at=now)))

    file.parent.mkdir(parents=True, exist_ok=True)
    write()
    return write


def command(on: Bench, *arguments: str | Path, rounds: int = ROUNDS, cold: bool = False) -> Run:
    return median([on.run(PROGRAM, *arguments, cold=cold) for _ in range(rounds)])


def timed(work: Callable[[], object], rounds: int = ROUNDS) -> float:
    def once() -> float:
        began = time.perf_counter()
        work()
        return time.perf_counter() - began

    return statistics.median(once() for _ in range(rounds))


def headings() -> None:
    by_hand = ("First sync", "`plan`", "With an empty cache", "Library `plan`", "`sync`", "`status`")
    table("Input", *by_hand, "Daemon, commit to healthy", "Page", "Plan's requests", "Daemon's memory")


def interfaces(on: Bench, case: str, folder: Path, edit: Edit, *select: str) -> None:
    commit(folder)
    first = command(on, "sync", folder, *select, rounds=1)
    edit()
    commit(folder)
    on.settle()
    plan, cold = (command(on, "plan", folder, *select, cold=cold) for cold in (False, True))
    app = "ours" if select == APP else None
    with patch.dict(os.environ, on.environment), reconciler.Project(folder, app=app) as project:
        library = timed(project.plan)
    sync, status = command(on, "sync", folder, *select, rounds=1), command(on, "status", folder)
    with Daemon(on.folder, folder.as_uri(), *select, environment=on.environment) as daemon:

        def push() -> None:
            before = daemon.text.count('"result": "synced"')
            edit()
            commit(folder)
            daemon.hook()
            eventually(lambda: daemon.text.count('"result": "synced"') > before, 600)

        eventually(lambda: "All well" in daemon.page(), 600)
        push()
        on.settle()
        pushed = timed(push)
        on.settle()
        page, memory = timed(daemon.page), usage(daemon)
        daemon.terminate()
    seconds = (first.seconds, plan.seconds, cold.seconds, library, sync.seconds, status.seconds, pushed, page)
    row(case, *(f"{one:.2f} s" for one in seconds), f"{plan.requests:,}", f"{memory:.0f} MiB")
