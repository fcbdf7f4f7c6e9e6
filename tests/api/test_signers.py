"""`--signers`, with keys made by ssh-keygen and gpg."""

import subprocess
import tempfile

import pytest

from reconciler.model.errors import UsageError
from reconciler.source.git.repository import Repository
from reconciler.source.git.signers import is_signed, read_keys
from tests.harness import eventually, only, said
from tests.manifests import claim, config


def ssh_key(folder, name):
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / name], check=True)
    return folder / f"{name}.pub"


def sign(site, key, form="ssh"):
    """Sign the newest commit."""
    site.git("-c", f"gpg.format={form}", "commit", "-q", "--amend", "--no-edit", "--allow-empty", f"--gpg-sign={key}")
    return site.git("rev-parse", "HEAD")


def test_only_signed_commits_are_deployed_or_approve(site, tmp_path):
    trusted, stranger = ssh_key(tmp_path, "trusted"), ssh_key(tmp_path, "stranger")
    # The repository's own settings must count for nothing.
    (tmp_path / "local").write_text(f"* {stranger.read_text()}")
    site.git("config", "gpg.ssh.allowedSignersFile", str(tmp_path / "local"))

    def sync():
        with site.project(signers=trusted) as project:
            return project.sync(status_commit=False)[0]

    site.commit(config(), claim())
    assert "is not signed" in said(sync().errors)
    sign(site, stranger)
    assert "is not signed" in said(sync().errors) and not site.get("cm/settings")
    sign(site, trusted)
    assert sync().result == "synced"
    site.commit(config())
    sign(site, trusted)
    line = only(sync()).approval_trailer(site.name)
    site.commit(config(), message=f"Approve\n\n{line}")
    site.commit(config())
    sign(site, trusted)
    assert "is not signed" in said(only(sync()).reasons) and site.get("pvc/data")
    site.commit(config(), message=f"Approve again\n\n{line}")
    # The same line by the same author in the same second would be a copy of the first.
    site.git("commit", "-q", "--amend", "--no-edit", "--allow-empty", "--author=Signer <signer@example.com>")
    sign(site, trusted)
    assert only(sync()).approved


def test_a_daemon_refuses_an_unsigned_push_and_goes_on_repairing(site, remote, start, tmp_path):
    trusted = ssh_key(tmp_path, "trusted")
    site.commit(config(k="signed"))
    sign(site, trusted)
    site.git("push", "-q", remote.url, "HEAD")
    start(remote.url, "--signers", trusted, "--interval", "300ms")
    eventually(lambda: len(remote.statuses()) == 1)
    remote.push(config(k="unsigned"))
    site.kubectl("delete", "cm/settings")
    eventually(lambda: "is not signed" in "".join(log.read_text() for log in tmp_path.glob("daemon-*.log")))
    assert eventually(lambda: site.get("cm/settings"))["data"] == {"k": "signed"}


@pytest.fixture
def gpg(monkeypatch):
    # The path of the agent's socket must be short.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home:
        monkeypatch.setenv("GNUPGHOME", home)
        yield lambda *args: subprocess.run(["gpg", "--batch", *args], check=True, capture_output=True, text=True).stdout
        subprocess.run(["gpgconf", "--kill", "gpg-agent"], check=True)


def test_a_file_may_mix_openpgp_keys_and_allowed_signers(site, tmp_path, gpg):
    for name in ("listed", "other"):
        gpg("--passphrase", "", "--quick-generate-key", f"{name}@example.com", "ed25519")
    key, file = ssh_key(tmp_path, "ssh"), tmp_path / "signers"
    text = f"# Keys\n{gpg('--armor', '--export', 'listed@example.com')}\nssh@example.com {key.read_text()}"
    file.write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    site.commit(config())
    commits = [sign(site, f"{name}@example.com", "openpgp") for name in ("listed", "other")] + [sign(site, key)]
    git = Repository(str(site.folder)).history.git
    assert [is_signed(git, commit, read_keys(file)) for commit in commits] == [True, False, True]


@pytest.mark.parametrize(
    ("text", "words"),
    [("# none\n", "lists no key"), ("\n-----BEGIN OPENSSH PRIVATE KEY-----\n", ":2: this is no public")],
)
def test_a_file_with_anything_but_public_keys_is_refused(tmp_path, text, words):
    (tmp_path / "signers").write_text(text)
    with pytest.raises(UsageError, match=words):
        read_keys(tmp_path / "signers")
