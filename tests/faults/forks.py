"""Commands as real processes, which the fork server starts."""

import json
import os
import socket
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path


class Forks:
    def __enter__(self):
        self._requests, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with theirs:
            command = [sys.executable, "-m", "tests.faults.fork_server", str(theirs.fileno())]
            self._server = subprocess.Popen(command, pass_fds=[theirs.fileno()], cwd=Path(__file__).parents[2])
        return self

    def __exit__(self, *_):
        self._requests.close()
        self._server.wait()

    def start(self, arguments, folder, environment, guard, on_line):
        """`on_line` is given each line of standard error as it is written."""
        job = {"arguments": list(map(str, arguments)), "folder": str(folder), "environment": environment}
        (channel, theirs), output, errors = socket.socketpair(), os.pipe(), os.pipe()
        given = [theirs.detach(), output[1], errors[1]]
        socket.send_fds(self._requests, [json.dumps(job | {"guard": guard}).encode()], given)
        for descriptor in given:
            os.close(descriptor)
        return Process(channel, output[0], errors[0], on_line)


class Process:
    def __init__(self, channel, output, errors, on_line):
        self._channel, self._answers = channel, channel.makefile()
        self.pid, self.status = int(self._answers.readline()), None
        self.output, self.errors = [], []
        self._threads = [
            threading.Thread(target=self._await_status, daemon=True),
            threading.Thread(target=_read, args=[output, self.output, lambda _: None], daemon=True),
            threading.Thread(target=_read, args=[errors, self.errors, on_line], daemon=True),
        ]
        for thread in self._threads:
            thread.start()

    @property
    def text(self):
        return "".join(self.errors + self.output)

    def kill(self):
        """Send SIGKILL, and return once it is dead."""
        with suppress(OSError):
            self._channel.shutdown(socket.SHUT_WR)
        self._threads[0].join()

    def wait(self, seconds=180):
        """Return its status, once all that it wrote has been read."""
        for thread in self._threads:
            thread.join(seconds)
            assert not thread.is_alive(), f"the command did not end: {self.text}"
        return self.status

    def _await_status(self):
        with self._channel, self._answers:
            self.status = int(self._answers.readline())


def _read(descriptor, lines, on_line):
    with open(descriptor, errors="replace") as stream:
        for line in stream:
            on_line(line)
            lines.append(line)
