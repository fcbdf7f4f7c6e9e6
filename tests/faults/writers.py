"""The product's processes in one sequence: commands by hand, and up to two daemons."""

import hashlib
import hmac
import json
import os
import re
import time
from contextlib import suppress

import httpx

from tests.harness import eventually
from tests.running import SECRET

_DAEMONS = {"sync": 0, "daemon": 1, "two daemons": 2}
_TIMEOUT = ("--timeout", "20s")
_PATIENCE = 6
"""Seconds that a round waits for a daemon. People do not wait for ever, so the next may find it still at work."""
_PROOF = {"X-Hub-Signature-256": "sha256=" + hmac.new(SECRET.encode(), b"{}", hashlib.sha256).hexdigest()}


class Writers:
    def __init__(self, run, forks, http, environment):
        self._run, self._forks, self._http = run, forks, http
        self._installation, self._greens = run.installation, run.greens
        self._environment = os.environ | environment | {"RECONCILER_WEBHOOK_SECRET": SECRET}
        self._url = run.installation.platform.url
        self.processes, self._daemons = [], {}
        self._serves, self._scraped = 0, 0
        self.guard, self.rivals = "", 0
        """`rivals` is how many more syncs by hand each commit gets."""
        self.started = lambda: None

    def begin(self, script):
        self.guard, self._serves = script.guard, _DAEMONS[script.writer]
        self.revive()

    def close(self):
        for process in list(self.processes):
            process.kill()
            self._finish(process, "the log")

    def revive(self):
        """Start a daemon in place of each that has died."""
        for process in [process for process in self._daemons if process.status is not None]:
            del self._daemons[process]
            self._finish(process, "the log")
        while len(self._daemons) < self._serves:
            listen = ["--listen", "127.0.0.1:0", "--ui", "127.0.0.1:0", "--log-format", "json", "--interval", "2s"]
            forge = self._run.forge.flags if self._run.forge else []
            on_line = self._run.witness.aloud(self._greens.of_log_line)
            process = self._start("run", self._url, *listen, *_TIMEOUT, *forge, on_line=on_line)
            self._daemons[process] = eventually(lambda process=process: _addresses(process))

    def deliver(self, apps):
        """Have the newest commits deployed. `apps` are those that they change."""
        seen = {process: len(process.errors) for process in self._daemons}
        self.hook()
        if self.rivals or not self._serves:
            self.sync()
        heads = {app.name: self._installation.repository_of(app).head.id for app in apps}

        def has_answered():
            log = "".join(line for process, start in seen.items() for line in process.errors[start:])
            answers = [
                rf'"app": "{name}", "revision": "{head}|{name}: {head[:8]} waits' for name, head in heads.items()
            ]
            return all(re.search(answer, log) for answer in answers)

        self._await_daemons(has_answered)

    def repair(self, app):
        seen = {process: len(process.errors) for process in self._daemons}
        if not self._serves:
            self.look()
            self.sync()
        said = f"{app.name}: Repaired"
        self._await_daemons(lambda: any(said in line for one, start in seen.items() for line in one.errors[start:]))

    def sync(self, source=None, commits=None):
        """Return the exit statuses. `commits` says which apps to sync, and what the source holds for each."""
        heads = {app: self._installation.repository_of(app).head for app in self._installation.apps}
        selection = [word for app in commits or () for word in ("--app", app.name)]
        count = self.rivals + (0 if self._serves and self.rivals else 1)
        return self._deploy(["sync", source or self._url, *selection], commits or heads, count)

    def roll_back(self, app, commit):
        self._deploy(["rollback", self._url, "--app", app.name, "--to", commit.id], {app: commit}, 1)

    def set_suspended(self, app, suspended):
        self._finish(self._start("suspend" if suspended else "resume", self._url, "--app", app.name))

    def plan_pull(self, number, commit):
        self.hook()
        if not self._serves:
            self._finish(self._start("plan", self._url, "--pr", number, *self._run.forge.flags))
        self._await_daemons(lambda: self._run.forge.latest(commit.id)[0] in ("success", "failure"))

    def notice_outage(self, app):
        self.look("status")
        # Longer than a metric may lag, so that one which stays green is found false.
        self._await_daemons(lambda: f'app_healthy{{app="{app.name}"}} 1' not in self._scrape(), 14)

    def look(self, verb=None):
        """Ask `status` or `plan`, and take their word."""
        since, verb = self._greens.marks(), verb or self._run.dice.choice(["status", "plan"])
        self._finish(process := self._start(verb, self._url, "-o", "json"))
        if not (report := _report(process)):
            return
        if verb == "status":
            self._greens.of_status(report, since)
            return
        for app, entry in self._entries(report):
            if entry["result"] == "planned" and not entry["changes"]:
                self._greens.of_report("plan", app, self._installation.repository_of(app).head, since[app])

    def say_deployed(self):
        """Return whether the writers, asked once more, say that every app is at its newest commit."""
        if not self._serves:
            return self.sync() in ([0], [3])
        text = self._scrape()
        return all(f'app_deployed{{app="{app.name}"}} 1' in text for app in self._installation.apps)

    def read_pages(self):
        for _, page in self._daemons.values():
            for path in ("", *(f"app-{app.name}" for app in self._installation.apps)):
                self._run.witness.read("the page", self._http.get(f"{page}/{path}").text)

    def wait_for(self, condition, seconds):
        """Return whether it came to hold, and keep reading the metrics meanwhile."""

        deadline = time.monotonic() + seconds
        while not (holds := condition()) and time.monotonic() < deadline:
            if time.monotonic() - self._scraped > 1:
                self._scrape()
            time.sleep(0.15)
        return bool(holds)

    def _await_daemons(self, condition, seconds=_PATIENCE):
        if self._serves:
            self.wait_for(lambda: condition() or any(one.status is not None for one in self._daemons), seconds)

    def _deploy(self, arguments, commits, count):
        since, form = self._greens.marks(), self._run.dice.choice(["text", "json", "json", "markdown"])
        # A Service that awaits new pods goes by this, and not by their Deployment's deadline.
        is_hopeless = any(commit.releases[app.folder].fails for app, commit in commits.items())
        timeout = ("--timeout", "3s") if is_hopeless else _TIMEOUT
        processes = [self._start(*arguments, *timeout, "-o", form) for _ in range(count)]
        for process in processes:
            status, report = self._finish(process), _report(process)
            synced = [app for app, entry in self._entries(report) if entry["result"] == "synced"] if report else []
            for app in commits if status == 0 else synced:
                self._greens.of_report(arguments[0], app, commits[app], since[app])
        return [process.status for process in processes]

    def _entries(self, report):
        return [
            (app, entry) for app in self._installation.apps for entry in report["apps"] if entry["name"] == app.name
        ]

    def _start(self, *arguments, on_line=lambda line: None):
        process = self._forks.start(arguments, self._installation.folder, self._environment, self.guard, on_line)
        self._run.tell(f"{process.pid} started: {' '.join(map(str, arguments))}")
        self.processes.append(process)
        self.started()
        return process

    def _finish(self, process, place="the output"):
        status = process.wait()
        self.processes.remove(process)
        self._run.tell(f"{process.pid} exited with {status}\n{process.text}")
        self._run.witness.read(place, process.text)
        if status == 2:
            self._run.witness.note(0, f"a command was misused: {process.text}")
        self._installation.shorten_leases(process.pid)
        return status

    def hook(self):
        for listen, _ in self._living().values():
            with suppress(httpx.TransportError):
                self._http.post(f"{listen}/webhook", content=b"{}", headers=_PROOF)
                return

    def _scrape(self):
        texts, self._scraped = [], time.monotonic()
        for process, (listen, _) in self._living().items():
            with suppress(httpx.TransportError):
                log = process.text
                texts.append(self._http.get(f"{listen}/metrics").text)
                self._greens.of_metrics(texts[-1], log)
                self._run.witness.read("the metrics", texts[-1])
        return "".join(texts)

    def _living(self):
        """A dead daemon's port may already be another's."""
        return {process: addresses for process, addresses in self._daemons.items() if process.status is None}


def _addresses(process):
    found = re.findall(r'Serving .* on (http://[^"]+)', process.text)
    assert len(found) == 2 or process.status is None, process.text
    return len(found) == 2 and found


def _report(process):
    text = "".join(process.output)
    return json.loads(text) if text.startswith("{") and text.endswith("\n}\n") else None
