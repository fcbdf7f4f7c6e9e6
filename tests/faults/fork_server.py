"""A process that has imported the whole product, and forks a real command for each request.

Imports would otherwise be most of what a sequence costs.
"""

import gc
import importlib
import json
import os
import pkgutil
import select
import signal
import socket
import sys
import traceback
from contextlib import suppress

import apprise

import reconciler
from reconciler.cli import main
from reconciler.source.config.policies import built_in
from tests.faults.guards import GUARDS


def serve(requests):
    """Run a command for each request, until the test closes its end."""
    for module in pkgutil.walk_packages(reconciler.__path__, "reconciler."):
        if not module.name.startswith(("reconciler.sandbox", "reconciler.demo")):
            importlib.import_module(module.name)
    built_in()
    # Apprise loads all its services for the first URL.
    apprise.Apprise().add("json://127.0.0.1")
    gc.freeze()
    while (request := socket.recv_fds(requests, 1 << 16, 3))[0]:
        job, descriptors = json.loads(request[0]), request[1]
        if not os.fork():
            try:
                requests.close()
                _supervise(job, *descriptors)
            finally:
                os._exit(0)
        for descriptor in descriptors:
            os.close(descriptor)
        _reap(os.WNOHANG)
    _reap(0)


def _reap(options):
    """Children that are waited for count in the test's processor time."""
    with suppress(ChildProcessError):
        while os.waitpid(-1, options)[0]:
            pass


def _supervise(job, channel, output, errors):
    """Tell the command's pid and then its status. It is killed if the test hangs up first."""
    os.dup2(output, 1)
    os.dup2(errors, 2)
    os.close(output)
    os.close(errors)
    if not (pid := os.fork()):
        os.close(channel)
        os._exit(_command(job))
    os.write(channel, b"%d\n" % pid)
    if channel in select.select([channel, os.pidfd_open(pid)], [], [])[0]:
        os.kill(pid, signal.SIGKILL)
    os.write(channel, b"%d\n" % os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))


def _command(job):
    try:
        os.chdir(job["folder"])
        os.environ.clear()
        os.environ.update(job["environment"])
        sys.argv = ["reconciler", *job["arguments"]]
        if job["guard"]:
            GUARDS[job["guard"]].break_it()
        main()
    except SystemExit as ending:
        return ending.code or 0
    except BaseException:
        traceback.print_exc()
        return 1
    finally:
        sys.stdout.flush()
        sys.stderr.flush()
    return 0


if __name__ == "__main__":
    serve(socket.socket(fileno=int(sys.argv[1])))
