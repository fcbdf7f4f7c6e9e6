"""`reconciler run` as a process, with a remote to push to."""

import hashlib
import hmac
import json
import os
import re
import shutil
import signal
import subprocess
import uuid

import httpx

from tests.harness import PROGRAM, eventually

SECRET = "only-for-tests"


class Remote:
    """A bare repository that a site's commits are pushed to."""

    def __init__(self, site):
        self.site, self.folder = site, site.folder.with_name("remote.git")
        self.url = self.folder.as_uri()
        site.git("init", "-q", "--bare", str(self.folder))
        site.git("remote", "add", "origin", self.url)

    def push(self, *manifests, **options):
        commit = self.site.commit(*manifests, **options)
        self.site.git("push", "-q", "--force", "origin", "main")
        return commit

    def purge(self):
        """Forget every commit that no ref leads to, as a forge does in time."""
        purged = self.folder.with_name("purged.git")
        self.site.git("clone", "-q", "--mirror", "--no-local", str(self.folder), str(purged))
        shutil.rmtree(self.folder)
        purged.rename(self.folder)

    def git(self, *args):
        done = subprocess.run(["git", *args], cwd=self.folder, capture_output=True, text=True)
        return done.stdout.strip()

    def statuses(self):
        """The subjects of the status commits, oldest first."""
        return self.git("log", "--reverse", "--format=%s", "reconciler/status", "--").splitlines()


class Daemon:
    """It polls once an hour unless told otherwise, so that a test decides when it hears of a push."""

    def __init__(self, folder, *arguments, environment=None):
        self._log = folder / f"daemon-{uuid.uuid4().hex[:6]}.log"
        options = ["--interval", "1h", "--listen", "127.0.0.1:0", "--ui", "127.0.0.1:0", "--log-format", "json"]
        variables = os.environ | {"RECONCILER_WEBHOOK_SECRET": SECRET} | (environment or {})
        with self._log.open("w") as log:
            command = [PROGRAM, "run", *options, *map(str, arguments)]
            self.process = subprocess.Popen(command, stdout=log, stderr=log, env=variables, cwd=folder)
        self.http = httpx.Client(trust_env=False, timeout=30)

    def __enter__(self):
        def addresses():
            ended = self.process.poll() is not None
            found = re.findall(r'Serving .* on (http://[^"]+)', self.text)
            assert len(found) == 2 or not ended, self.text
            return len(found) == 2 and found

        self.url, self.ui = eventually(addresses)
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        self.http.close()
        assert "Traceback" not in self.text, self.text

    @property
    def text(self):
        return self._log.read_text()

    def said(self, words):
        """The log's messages that hold these words."""
        lines = (json.loads(line) for line in self.text.splitlines(keepends=True) if line.endswith("}\n"))
        return [line["message"] for line in lines if words in line["message"]]

    def hook(self):
        proof = {"X-Hub-Signature-256": "sha256=" + hmac.new(SECRET.encode(), b"{}", hashlib.sha256).hexdigest()}
        assert self.http.post(f"{self.url}/webhook", content=b"{}", headers=proof).status_code == 202

    def metrics(self):
        return self.http.get(f"{self.url}/metrics").text

    def metric(self, name, **labels):
        """The sum of the samples that have these labels."""
        samples = re.findall(rf"^reconciler_{name}\{{(.*)\}} (\S+)$", self.metrics(), re.M)
        return sum(float(value) for have, value in samples if all(f'{k}="{v}"' in have for k, v in labels.items()))

    def page(self, path=""):
        return self.http.get(f"{self.ui}/{path}").raise_for_status().text

    def terminate(self):
        self.process.send_signal(signal.SIGTERM)
        return self.process.wait(30)
