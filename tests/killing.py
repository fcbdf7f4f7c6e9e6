"""The command line, made to die by SIGKILL just after one write of a deploy."""

import sys

_PROGRAM = """
import itertools, os, signal, sys, threading
from reconciler.cli import main
from reconciler.cluster.client import Client

fatal, request, lock, counter = sys.argv.pop(1), Client.request, threading.Lock(), itertools.count(1)
verb, _, place = fatal.partition(" ")

def dying(self, method, path, *args, **options):
    answer = request(self, method, path, *args, **options)
    with lock:
        if self.guard and method != "GET" and (str(next(counter)) == fatal or (method == verb and place in path)):
            os.kill(os.getpid(), signal.SIGKILL)
    return answer

Client.request = dying
main()
"""


def killed_after(write):
    """The start of a command. `write` is a number, or a method and part of a path, as in `DELETE /deployments/`."""
    return [sys.executable, "-c", _PROGRAM, str(write)]
