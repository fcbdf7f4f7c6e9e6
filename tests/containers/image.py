"""Builds deploy/Dockerfile, before the tests are confined. Its base is made from Debian's packages, not pulled."""

import shutil
import ssl
import subprocess
import tempfile
from pathlib import Path

from reconciler.sandbox.programs import install

ROOT = Path(__file__).parents[2]
ARCHIVE = ROOT / "build/image.tar"
NAME = "registry.example.com/reconciler:0.2.0"
"""What the manual's overlay calls it."""
_BASE = "localhost/base"
_ROOTS = "/etc/ssl/machine.crt"
_ENVIRONMENT = {"PATH": "/usr/local/bin:/usr/sbin:/usr/bin", "PIP_CERT": _ROOTS, "MAMBA_SSL_VERIFY": _ROOTS}


def build(folder):
    buildah = ["buildah", "--storage-driver=vfs", f"--root={folder}/storage", f"--runroot={folder}/run"]

    def run(*arguments):
        subprocess.run([*buildah, *arguments], cwd=ROOT, check=True)

    run("from", "--name=base", "scratch")
    _fill_base(subprocess.check_output([*buildah, "mount", "base"], text=True).strip())
    run("config", *(f"--env={name}={value}" for name, value in _ENVIRONMENT.items()), "base")
    run("commit", "--quiet", "--rm", "base", _BASE)

    bases = [f"--build-arg=BASE={_BASE}", f"--build-arg=MICROMAMBA_BASE={_BASE}"]
    target = f"--tag=docker-archive:{folder}/image.tar:{NAME}"
    run("build", "--isolation=chroot", "--pull-never", "--file=deploy/Dockerfile", *bases, target, ".")
    ARCHIVE.parent.mkdir(exist_ok=True)
    shutil.move(folder / "image.tar", ARCHIVE)


def _fill_base(root):
    """Give a folder what the Dockerfile's two bases have: Python with a pip of its own, and micromamba."""
    hooks = [
        'chroot "$1" python3 -m venv /usr/local',
        f"copy-in {install('micromamba=2') / 'micromamba'} /usr/local/bin",
        # A network that inspects TLS has roots of its own.
        f"upload {ssl.get_default_verify_paths().cafile} {_ROOTS}",
    ]
    options = ["--quiet", "--variant=apt", "--include=ca-certificates,python3-venv", "--dpkgopt=force-unsafe-io"]
    options += [f"--customize-hook={hook}" for hook in hooks]
    subprocess.run(["mmdebstrap", *options, "bookworm", root], stdin=subprocess.DEVNULL, check=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(prefix="reconciler-image-") as scratch:
        build(Path(scratch))
