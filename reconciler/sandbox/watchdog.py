"""Cleans up after a sandbox whose owner died without doing so.

It leads the sandbox's process group, and its standard input is a pipe that the kernel closes however the owner ends.
"""

import os
import shutil
import signal
import sys
import time


def main(directory: str) -> None:
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    sys.stdin.read()
    group = os.getpid()
    if os.fork():
        os.wait()
        return
    # A leader cannot leave its group, so a copy of it does, and survives to remove the files.
    os.setsid()
    os.killpg(group, signal.SIGKILL)
    for _ in range(50):  # A dying program may still finish one write.
        shutil.rmtree(directory, ignore_errors=True)
        if not os.path.exists(directory):
            return
        time.sleep(0.1)


if __name__ == "__main__":
    main(sys.argv[1])
