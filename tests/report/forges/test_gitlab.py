"""Against a local server whose replies are those of GitLab's API reference, cut to the fields that we read."""

import pytest
from msgspec.structs import replace

from reconciler.report import forges
from reconciler.report.forges.forge import User
from reconciler.report.forges.reporting import MARKER, PLAN, set_status, upsert_comment
from tests.report import outcomes
from tests.report.forges.server import Reply

PROJECT = "/api/v4/projects/acme%2Fteam%2Fshop"
HEAD = "a" * 40
BOT = {"id": 9, "username": "project_1_bot"}
AUTHOR = {"id": 5, "username": "author"}
CREATED = Reply({"id": 77}, 201)
PULL = forges.PullRequest(7, "open", HEAD, "refs/merge-requests/7/head", "main", User(5, "author"), False)


def request(iid, **changes):
    projects = {"source_project_id": 1, "target_project_id": 1}
    return {
        "iid": iid,
        "state": "opened",
        "sha": HEAD,
        "target_branch": "main",
        "author": AUTHOR,
        **projects,
        **changes,
    }


def note(number, author, body, system=False):
    return {"id": number, "author": author, "body": body, "system": system}


@pytest.fixture
def forge(server, client):
    server.route("GET", "/api/v4/user", BOT)
    server.route("GET", f"{PROJECT}/repository/commits/{HEAD}/statuses", [])
    return client("gitlab", "acme/team/shop")


def test_open_merge_requests_are_listed_across_pages(server, forge):
    items = [request(7), request(8, source_project_id=2), request(9, sha=None), *map(request, range(10, 110))]
    server.route("GET", f"{PROJECT}/merge_requests", server.paged(items))
    server.route("GET", f"{PROJECT}/merge_requests/7", request(7))
    found = forge.open_pulls()
    assert found[0] == forge.pull(7) == PULL
    assert ([p.number for p in found if p.fork], len(found)) == ([8], 102)
    assert server.requests[0].query["state"] == "opened"


def test_only_merged_requests_belong_to_a_commit(server, forge):
    server.route("GET", f"{PROJECT}/repository/commits/{HEAD}/merge_requests", [request(1), request(7, state="merged")])
    assert forge.merged_pulls(HEAD) == [replace(PULL, state="merged")]


@pytest.mark.parametrize(
    ("member", "planned"),
    [
        ({"access_level": 30, "state": "active"}, True),
        ({"access_level": 20, "state": "active"}, False),
        ({"access_level": 50, "state": "blocked"}, False),
        (None, False),
    ],
)
def test_a_fork_is_planned_only_for_a_developer(server, forge, member, planned):
    if member:
        server.route("GET", f"{PROJECT}/members/all/5", member)
    assert forges.may_plan(forge, replace(PULL, fork=True)) == planned


def test_our_note_is_made_once_then_edited_only_when_it_differs(server, forge):
    notes = [note(1, BOT, MARKER, system=True), *(note(i, AUTHOR, MARKER) for i in range(2, 103))]
    server.route("GET", f"{PROJECT}/merge_requests/7/notes", server.paged(notes))
    server.route("POST", f"{PROJECT}/merge_requests/7/notes", CREATED)
    server.route("PUT", f"{PROJECT}/merge_requests/7/notes/500", {"id": 500})
    forges.report_merged(forge, PULL, [replace(outcomes.SYNCED, changes=())], create=False)
    assert server.writes == []
    upsert_comment(forge, 7, "first")
    notes.append(note(500, BOT, server.writes[0].json["body"]))
    upsert_comment(forge, 7, "first")
    forges.report_merged(forge, PULL, [outcomes.SYNCED])
    assert [write.method for write in server.writes] == ["POST", "PUT"]
    assert "Synced" in server.writes[1].json["body"]


def test_statuses_use_gitlabs_states_and_are_not_repeated(server, forge):
    def listed(_):
        written = [write.json for write in server.writes]
        return [{"id": i, "status": w["state"], "description": w["description"]} for i, w in enumerate(written)]

    server.route("GET", f"{PROJECT}/repository/commits/{HEAD}/statuses", listed)
    server.route("POST", f"{PROJECT}/statuses/{HEAD}", CREATED)
    for _ in range(2):
        forges.report_sync_started(forge, HEAD)
    for outcome in (outcomes.FAILED, outcomes.FAILED, outcomes.SYNCED, outcomes.SYNCED):
        forges.report_sync(forge, HEAD, [outcome])
    assert [write.json["state"] for write in server.writes] == ["running", "failed", "success"]
    assert server.requests[0].query["name"] == server.writes[0].json["name"] == "reconciler/sync"


def test_a_status_that_is_already_running_is_no_failure(server, forge):
    refusal = Reply({"message": "Cannot transition status via :run from :running"}, 400)
    server.route("POST", f"{PROJECT}/statuses/{HEAD}", refusal)
    forges.report_sync_started(forge, HEAD)
    with pytest.raises(forges.ForgeError):
        forges.report_sync(forge, HEAD, [outcomes.SYNCED])


def test_a_concurrent_status_is_retried_but_not_for_ever(server, forge):
    conflict = Reply({"message": "Another update to this commit status is in progress"}, 409)
    server.route("POST", f"{PROJECT}/statuses/{HEAD}", conflict, CREATED, conflict)
    assert set_status(forge, HEAD, PLAN, "success", "x" * 300)
    assert len(server.writes[1].json["description"]) == 255
    with pytest.raises(forges.ForgeError) as caught:
        set_status(forge, HEAD, PLAN, "success", "")
    assert caught.value.transient


def test_a_commit_on_no_branch_gets_its_status_through_the_merge_requests_ref(server, forge):
    missing = Reply({"message": "404 References for commit Not Found"}, 404)
    server.route("POST", f"{PROJECT}/statuses/{HEAD}", missing, CREATED)
    set_status(forge, HEAD, PLAN, "success", "", PULL)
    assert [write.json.get("ref") for write in server.writes] == [None, PULL.head_ref]
