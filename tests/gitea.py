"""A real Gitea on loopback, and the steps that people take on it. The `programs` fixture puts it on PATH."""

import base64
import secrets
import socket
import subprocess
import time
from pathlib import Path
from typing import NamedTuple

import httpx

PASSWORD = "only-for-tests-1"
CONFIG = """\
RUN_MODE = prod
WORK_PATH = {directory}
I_AM_BEING_UNSAFE_RUNNING_AS_ROOT = true
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
ROOT_URL = http://127.0.0.1:{port}/
DISABLE_SSH = true
OFFLINE_MODE = true
[database]
DB_TYPE = sqlite3
PATH = {directory}/gitea.db
SQLITE_JOURNAL_MODE = WAL
SQLITE_TIMEOUT = 20000
[security]
INSTALL_LOCK = true
SECRET_KEY = {secret}
PASSWORD_HASH_ALGO = pbkdf2$1$16
[oauth2]
ENABLED = false
[repository]
DEFAULT_BRANCH = main
DISABLE_MIGRATIONS = true
[picture]
DISABLE_GRAVATAR = true
ENABLE_FEDERATED_AVATAR = false
[webhook]
ALLOWED_HOST_LIST = loopback
[queue]
TYPE = channel
[indexer]
ISSUE_INDEXER_TYPE = db
[cron.update_checker]
ENABLED = false
[mirror]
ENABLED = false
[actions]
ENABLED = false
[log]
LEVEL = Warn
"""


class Account(NamedTuple):
    name: str
    token: str


def eventually(attempt, what):
    """Gitea does much of its work in queues, after it has answered."""
    deadline = time.monotonic() + 60
    while not (result := attempt()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.05)
    return result


class Gitea:
    """Use it in a `with`. A `repo` is "owner/name". `stop` and `start` keep the data and the address."""

    def __init__(self, directory):
        self.directory = Path(directory)
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            self._port = probe.getsockname()[1]
        self.url = f"http://127.0.0.1:{self._port}"
        self._command = ["gitea", "--work-path", self.directory, "--config", self.directory / "app.ini"]
        self._process = None

    def __enter__(self):
        self.directory.mkdir(parents=True, exist_ok=True)
        config = CONFIG.format(directory=self.directory, port=self._port, secret=secrets.token_hex(16))
        (self.directory / "app.ini").write_text(config)
        self._client = httpx.Client(base_url=self.url, timeout=60, trust_env=False)
        try:
            self.start()
            create = ["admin", "user", "create", "--admin", "--username=keeper", "--email=keeper@example.com"]
            create += [f"--password={PASSWORD}", "--must-change-password=false"]
            done = subprocess.run([*self._command, *create], capture_output=True, text=True, timeout=120)
            assert not done.returncode, done.stdout + done.stderr
            self.admin = Account("keeper", self.token("keeper", ["all"]))
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.stop()
        self._client.close()

    def start(self):
        with (self.directory / "output.log").open("ab") as log:
            self._process = subprocess.Popen([*self._command, "web"], stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        eventually(self._ready, "Gitea to start")

    def stop(self):
        if self._process:
            self._process.kill()
            self._process.wait(60)
            self._process = None

    def _ready(self):
        assert self._process.poll() is None, (self.directory / "output.log").read_text()
        try:
            return self._client.get("/api/healthz").is_success
        except httpx.TransportError:
            return False

    def request(self, method, path, body=None, by=None):
        headers = {"Authorization": f"token {(by or self.admin).token}"}
        return self._client.request(method, f"/api/v1{path}", json=body, headers=headers)

    def api(self, method, path, body=None, by=None):
        response = self.request(method, path, body, by)
        assert response.is_success, f"{method} {path}: {response.status_code} {response.text}"
        return response.json() if response.content else None

    def token(self, name, scopes):
        body = {"name": secrets.token_hex(4), "scopes": list(scopes)}
        response = self._client.post(f"/api/v1/users/{name}/tokens", json=body, auth=(name, PASSWORD))
        return response.raise_for_status().json()["sha1"]

    def user(self, name, scopes=("write:repository", "write:issue", "read:user")):
        body = {"username": name, "email": f"{name}@example.com", "password": PASSWORD, "must_change_password": False}
        self.api("POST", "/admin/users", body)
        return Account(name, self.token(name, scopes))

    def repository(self, owner, name, private=False):
        """It starts with a README on main."""
        body = {"name": name, "auto_init": True, "readme": "Default", "private": private}
        return self.api("POST", f"/admin/users/{owner.name}/repos", body)["full_name"]

    def clone_url(self, repo):
        return f"{self.url}/{repo}.git"

    def grant(self, repo, account, permission="write"):
        self.api("PUT", f"/repos/{repo}/collaborators/{account.name}", {"permission": permission})

    def fork(self, repo, by):
        return self.api("POST", f"/repos/{repo}/forks", {}, by)["full_name"]

    def commit(self, repo, files, branch="main", message="Change files", by=None):
        """Write `files` (path to text, or None to delete). A new branch starts from main. Returns the commit."""
        source = branch if self.request("GET", f"/repos/{repo}/branches/{branch}").is_success else "main"
        operations = []
        for path, text in files.items():
            old = self.request("GET", f"/repos/{repo}/contents/{path}?ref={source}")
            operation = "delete" if text is None else "update" if old.is_success else "create"
            content = base64.b64encode((text or "").encode()).decode()
            sha = old.json()["sha"] if old.is_success else ""
            operations.append({"operation": operation, "path": path, "content": content, "sha": sha})
        body = {"branch": source, "new_branch": branch, "message": message, "files": operations}
        return self.api("POST", f"/repos/{repo}/contents", body, by)["commit"]["sha"]

    def open_pull(self, repo, head, base="main", by=None, title="A change"):
        """`head` is a branch, or "owner:branch" in a fork. Returns the number."""
        return self.api("POST", f"/repos/{repo}/pulls", {"head": head, "base": base, "title": title}, by)["number"]

    def merge(self, repo, number, style="merge", message="", by=None):
        """`style` is merge, squash, rebase, rebase-merge or fast-forward-only. Returns the base's new commit."""

        def attempt():
            # Gitea can drop a queued check of the pull request, and starts one again when it is viewed.
            self.api("GET", f"/repos/{repo}/pulls/{number}")
            body = {"Do": style, "MergeMessageField": message}
            response = self.request("POST", f"/repos/{repo}/pulls/{number}/merge", body, by)
            assert response.is_success or "try again later" in response.text, response.text
            return response.is_success

        eventually(attempt, f"pull request {number} to be mergeable")
        return self.api("GET", f"/repos/{repo}/pulls/{number}")["merge_commit_sha"]

    def webhook(self, repo, url, secret, events=("push", "pull_request"), content_type="json"):
        config = {"url": url, "content_type": content_type, "secret": secret}
        body = {"type": "gitea", "active": True, "events": list(events), "config": config}
        return self.api("POST", f"/repos/{repo}/hooks", body)["id"]

    def comments(self, repo, number):
        return self.api("GET", f"/repos/{repo}/issues/{number}/comments")

    def statuses(self, repo, commit):
        """The first fifty that were set, oldest first."""
        return sorted(self.api("GET", f"/repos/{repo}/statuses/{commit}?sort=oldest&limit=50"), key=lambda s: s["id"])

    def render(self, repo, markdown):
        """The HTML that a comment becomes."""
        body = {"Context": f"/{repo}", "Mode": "comment", "Text": markdown}
        return self.request("POST", f"/repos/{repo}/markup", body).raise_for_status().text
