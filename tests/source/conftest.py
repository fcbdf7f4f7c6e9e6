import base64
import os
import shutil
import subprocess

import pytest

from reconciler.source.config.apps import read_apps
from reconciler.source.git.repository import Repository
from reconciler.source.render import render


class Checkout:
    """A real git repository with a work tree."""

    def __init__(self, path):
        self.path = path
        self.url = f"file://{path}"
        path.mkdir()
        self.git("init", "--quiet")

    def start_over(self, object_format):
        """Forget the history, and name objects with this hash function."""
        shutil.rmtree(self.path / ".git")
        self.git("init", "--quiet", f"--object-format={object_format}")

    def git(self, *arguments):
        done = subprocess.run(["git", *map(str, arguments)], cwd=self.path, capture_output=True, text=True, timeout=60)
        assert not done.returncode, done.stderr
        return done.stdout.strip()

    def write(self, files):
        """None deletes a file, and a text that begins with "-> " makes a symbolic link."""
        for name, content in files.items():
            file = self.path / name
            file.parent.mkdir(parents=True, exist_ok=True)
            file.unlink(missing_ok=True)
            if isinstance(content, str) and content.startswith("-> "):
                file.symlink_to(content[3:])
            elif content is not None:
                file.write_bytes(content.encode() if isinstance(content, str) else content)

    def commit(self, files, message="Change"):
        self.write(files)
        self.git("add", "--all")
        self.git("commit", "--quiet", "--allow-empty", "--message", message)
        return self.git("rev-parse", "HEAD")

    def snapshot(self, files=None):
        return Repository(str(self.path)).snapshot(self.commit(files) if files is not None else None)

    def render(self, files=None, path=None, capabilities=None, snapshot=None):
        """The app `shop`, after committing the files."""
        snapshot = snapshot or self.snapshot(files)
        apps = read_apps(snapshot, ["shop"], path, "shop", None)
        return render(snapshot, apps.selected[0], apps, lambda: capabilities)

    def errors(self, files=None, path=None):
        return "\n".join(map(str, self.render(files, path).errors))

    def objects(self, files=None, path=None, **options):
        rendered = self.render(files, path, **options)
        assert not rendered.errors
        return {manifest.name: manifest for manifest in rendered.manifests}


@pytest.fixture
def new_checkout(tmp_path):
    return lambda name: Checkout(tmp_path / name)


@pytest.fixture
def repo(new_checkout):
    return new_checkout("repo")


@pytest.fixture
def cached_bytes():
    """Everything in the disk cache, but for git's mirrors."""
    folder = f"{os.environ['XDG_CACHE_HOME']}/reconciler/results"

    def read():
        names = os.listdir(folder) if os.path.isdir(folder) else []
        return subprocess.run(["cat", *(f"{folder}/{name}" for name in names)], input=b"", capture_output=True).stdout

    return read


@pytest.fixture
def encrypt(programs, tmp_path, monkeypatch, cached_bytes):
    """Afterwards, checks that no plaintext reached the disk cache."""
    key = tmp_path / "key.txt"
    made = subprocess.run(["age-keygen", "-o", key], capture_output=True, text=True, check=True, timeout=60)
    monkeypatch.setenv("SOPS_AGE_KEY_FILE", str(key))

    def run(text, *options, name="plain.yaml"):
        (tmp_path / name).write_text(text)
        command = ["sops", "--encrypt", "--age", made.stderr.split()[-1], *options, tmp_path / name]
        return subprocess.run(command, capture_output=True, text=True, check=True, timeout=60).stdout

    yield run
    assert b"hunter2" not in cached_bytes()
    assert base64.b64encode(b"hunter2") not in cached_bytes()
