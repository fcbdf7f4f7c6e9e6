"""The daemon's memory, descriptors and children over many commits: `python -m benchmarks.soak [COMMITS]`."""

import sys
import time
from pathlib import Path

from benchmarks.measure import bench, row, table
from benchmarks.served import Served, usage
from benchmarks.workload import Workload


def soak(commits: int) -> None:
    with bench() as on, Served(on, workload := Workload(on.folder / "ours", "ours", 250)) as served:
        process = Path(f"/proc/{served.daemon.process.pid}")
        table("Commits", "Resident memory", "Descriptors", "Threads", "Child processes")
        for done in range(1, commits + 1):
            workload.configure(done % workload.services)
            served.daemon.hook()
            served.rest()
            if done == 1 or done % (commits // 5) == 0:
                time.sleep(2)
                children = sum(len(file.read_text().split()) for file in process.glob("task/*/children"))
                descriptors, threads = (len(list((process / name).iterdir())) for name in ("fd", "task"))
                row(done, f"{usage(served.daemon, 'VmRSS'):.0f} MiB", descriptors, threads, children)


if __name__ == "__main__":
    soak(int(sys.argv[1]) if sys.argv[1:] else 1000)
