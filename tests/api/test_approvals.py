"""An approval covers what its author could see, and is spent when it is carried out."""

import time

import pytest

from tests.harness import eventually, only, said
from tests.manifests import claim, config, deployment, job, mounting, pod, stateful_set

RETENTION = {"persistentVolumeClaimRetentionPolicy": {"whenScaled": "Delete"}}


def approving(site, action="delete", subject="PersistentVolumeClaim/{}/data", title="Approve"):
    return f"{title}\n\nReconciler-Approve: {site.name} {action} {subject.format(site.namespace)}"


def assert_held(site, cause=""):
    change = only(site.sync(), "PersistentVolumeClaim")
    assert change.held
    assert cause in said(change.reasons)
    assert "deletionTimestamp" not in site.get("pvc/data")["metadata"]


def gone(site):
    return eventually(lambda: not site.get("pvc/data"))


@pytest.fixture
def spent(site):
    """The first commit, and one whose approval deleted a claim. A new claim of that name is now held."""
    site.deploy(claim(), config())
    first = site.git("rev-parse", "HEAD")
    approval = site.commit(config(), message=approving(site))
    assert site.sync().result == "synced"
    gone(site)
    site.deploy(claim(), config())
    site.commit(config())
    assert_held(site)
    return first, approval


def test_an_approval_is_for_one_action_and_outlasts_unrelated_commits(site):
    site.deploy(claim(), config())
    site.commit(config(), message=approving(site, "recreate"))
    assert "for the action recreate" in said(only(site.plan()).reasons)
    site.commit(config(), message=approving(site, title="Drop it"))
    assert only(site.deploy(config(k="later")), "PersistentVolumeClaim").approved


def test_a_spent_approval_stays_spent_when_history_is_rewritten_or_copied(site, spent):
    first, approval = spent
    site.git("cherry-pick", "--keep-redundant-commits", approval)
    assert_held(site, "spent")

    site.git("reset", "--hard", approval)
    site.git("commit", "--amend", "-m", approving(site, title="Reworded"))
    assert_held(site, "spent")

    site.git("reset", "--soft", first)
    site.git("commit", "--date", f"@{int(time.time()) + 60}", "-m", approving(site, title="All in one"))
    assert_held(site, "spent")

    site.git("commit", "--allow-empty", "--date", f"@{int(time.time()) + 61}", "-m", approving(site))
    assert site.sync().result == "synced"
    gone(site)


def test_a_spent_approval_stays_spent_after_a_sync_of_an_older_commit(site, spent):
    with site.project(ref=spent[0]) as project:
        assert project.sync(confirm_move=True, status_commit=False)[0].result == "synced"
    assert_held(site, "does not count")


def test_an_approval_does_not_cover_an_object_created_after_it(site):
    site.deploy(claim(), config())
    site.commit(config())
    site.git("commit", "--allow-empty", "--date", f"@{int(time.time()) - 3600}", "-m", approving(site))
    assert_held(site, "created after")


def test_an_approval_written_before_its_change_covers_nothing(site):
    site.deploy(claim(), config())
    site.commit(claim(), config(), message=approving(site))
    site.commit(config())
    assert_held(site, "changed the object since")


def test_reverting_an_approval_withdraws_it(site):
    site.deploy(claim(), config())
    site.commit(config())
    site.commit(files={"README.md": "Approved"}, message=approving(site))
    site.git("revert", "--no-edit", "HEAD")
    assert_held(site, "reverts its commit")


def test_an_approval_lapses_when_the_object_returns_and_leaves_again(site):
    site.deploy(claim(), config())
    site.commit(config(), message=approving(site))
    site.commit(claim(), config())
    site.commit(config())
    assert_held(site, "changed the object since")


def test_an_approval_on_a_branch_counts_once_it_is_merged(site):
    site.deploy(claim(), files={"other.yaml": [config()]})
    site.git("checkout", "-qb", "topic")
    site.commit(files={"app.yaml": None}, message=approving(site))
    site.git("checkout", "-q", "main")
    site.deploy(files={"other.yaml": [config(k="2")]})
    site.git("merge", "--no-ff", "--no-edit", "topic")
    assert only(site.sync()).approved


def test_an_approval_does_not_cover_a_risk_that_a_later_commit_adds(site):
    policy = {".reconciler/p.yaml": "rules: [{name: ask, verdict: hold, actions: [delete], names: [c0]}]"}
    many = [config(f"c{number}") for number in range(8)]
    site.deploy(*many, files=policy)
    site.commit(*many[1:], message=approving(site, subject="ConfigMap/{}/c0"))
    site.commit(many[-1])
    change = next(change for change in site.plan().changes if change.key.name == "c0")
    assert change.held
    assert "mass-deletion did not apply" in said(change.reasons)


def test_the_approval_of_a_failed_scale_down_covers_no_later_change(site):
    site.deploy(stateful_set(replicas=3, **RETENTION), deployment())
    message = approving(site, "update", "StatefulSet/{}/db")
    site.commit(stateful_set(replicas=2, **RETENTION), deployment(), job(image="migrate:crash"), message=message)
    assert site.sync().result == "rolled-back"
    eventually(lambda: site.ready("app=db") == 3)
    assert "spent" in said(only(site.plan(), "StatefulSet").reasons)
    moved = only(site.propose(stateful_set(replicas=3, pod=mounting("new"), claims=()), deployment()), "StatefulSet")
    assert (moved.held, moved.data_loss) == (True, True)


@pytest.mark.parametrize("by_flag", [False, True])
def test_an_approved_delete_that_waits_for_a_pod_keeps_its_approval(site, by_flag):
    site.deploy(claim(), config())
    site.by_hand("apply", pod(**mounting("data")))
    site.commit(config(), message="Drop" if by_flag else approving(site))
    outcome = site.sync(approve=[f"PersistentVolumeClaim/{site.namespace}/data"] if by_flag else [])
    assert "still used by solo" in said(outcome.warnings)
    assert "still used by solo" in said(site.deploy(config(k="2")).warnings)
    site.git("commit", "--amend", "-m", "Reworded")
    site.kubectl("delete", "pod", "solo")
    assert only(site.sync()).approved
    gone(site)
    assert site.record().waiting == ()


@pytest.mark.parametrize("how", ["revert", "drop", "return"])
def test_a_waiting_approval_can_be_withdrawn(site, how):
    site.deploy(claim(), config())
    site.by_hand("apply", pod(**mounting("data")))
    site.commit(config())
    site.commit(files={"README.md": "Approved"}, message=approving(site))
    assert site.sync().unfinished
    if how == "revert":
        site.git("revert", "--no-edit", "HEAD")
    elif how == "drop":
        site.git("reset", "--hard", "HEAD~")
    else:
        site.commit(claim(), config())
        site.commit(config())
    site.kubectl("delete", "pod", "solo")
    assert_held(site, "does not count")


def test_an_approved_rollout_off_a_deleted_claim_creates_the_claim_again(site):
    def web(image):
        return deployment(image=image, replicas=1, pod=mounting("data"), strategy={"type": "Recreate"})

    site.deploy(claim(), web("web:1"))
    old = site.get("pvc/data")["metadata"]["uid"]
    site.kubectl("delete", "pvc/data", "--wait=false")
    site.commit(claim(), web("web:2"), message=approving(site, "update", "Deployment/{}/web"))
    assert site.sync().result == "synced"
    assert (site.ready(), site.get("pvc/data")["metadata"]["uid"] != old) == (1, True)


def test_an_approval_does_not_cover_claims_created_after_it(site):
    site.deploy(stateful_set(replicas=2, **RETENTION))
    site.commit(stateful_set(replicas=1, **RETENTION), message=approving(site, "update", "StatefulSet/{}/db"))
    assert only(site.plan()).approved
    written = int(site.git("log", "-1", "--format=%at"))
    eventually(lambda: time.time() > written + 1)
    site.kubectl("scale", "sts/db", "--replicas=3")
    eventually(lambda: site.get("pvc/data-db-2"))
    assert "created after" in said(only(site.plan()).reasons)


def test_a_flag_that_names_no_change_says_so_and_names_what_is_held(site):
    site.deploy(config(), claim())
    site.commit(config())
    held = f"PersistentVolumeClaim/{site.namespace}/data"
    for outcome in (site.plan(approve=["pvc/data"]), site.sync(approve=["pvc/data"])):
        assert said(outcome.warnings) == f"--approve pvc/data names no change, so it approves nothing. Held: {held}"
    assert site.sync(approve=[held]).warnings == ()
