"""A repository whose objects are named by SHA-256, through every part that handles a commit's id."""

import pytest

from tests.harness import eventually
from tests.manifests import claim, config


@pytest.fixture
def hosted_with_sha256(request):
    # Only while the repositories are made, or git would give the daemon's mirror that format unasked.
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GIT_DEFAULT_HASH", "sha256")
        return request.getfixturevalue("hosted")


def test_it_is_planned_approved_deployed_reported_and_rolled_back(hosted_with_sha256, start):
    hosted, site, remote = hosted_with_sha256, hosted_with_sha256.site, hosted_with_sha256.remote

    def value():
        return site.get("cm/settings")["data"]["k"]

    first = hosted.push(config(k="1"), files={"data.yaml": [claim()]})
    assert len(first) == 64
    hosted.daemon = start(hosted.url, *hosted.flags, environment=hosted.environment)
    eventually(lambda: "success" in hosted.states(first, "sync"))

    trailer = f"Reconciler-Approve: {site.name} delete PersistentVolumeClaim/{site.namespace}/data"
    number, _ = hosted.propose("next", config(k="2"), files={"data.yaml": None}, message=f"Drop\n\n{trailer}")
    eventually(lambda: "(approved)" in hosted.comment(number))
    merged = hosted.merge(number)
    eventually(lambda: "success" in hosted.states(merged, "sync") and "Synced" in hosted.comment(number))
    eventually(lambda: remote.git("for-each-ref", "--format=%(objectname)", "refs/reconciler") == merged)
    eventually(lambda: merged in remote.git("log", "-1", "reconciler/status", "--"))
    assert (value(), site.get("pvc/data")) == ("2", None)

    hosted.daemon.terminate()
    done = site.run("rollback", hosted.url, "--to", first)
    assert (done.returncode, value(), site.record().applied) == (0, "1", first), done.stderr
