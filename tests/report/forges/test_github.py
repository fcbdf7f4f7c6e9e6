"""Against a local server whose replies are those of GitHub's OpenAPI description, cut to the fields that we read."""

import time

import jwt
import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa
from msgspec.structs import replace

from reconciler.model.errors import UsageError
from reconciler.report import forges
from reconciler.report.forges.forge import User
from reconciler.report.forges.reporting import MARKER, PLAN, set_status, upsert_comment
from tests.report import outcomes
from tests.report.forges.server import TOKEN, Reply

REPO = "/api/v3/repos/acme/shop"
HEAD = "a" * 40
BOT = {"id": 9, "login": "bot"}
AUTHOR = {"id": 5, "login": "author"}
CREATED = Reply({"id": 77}, 201)


def pull(number, head_repo=1, base_repo=1, **changes):
    head = {"ref": "topic", "sha": HEAD, "repo": head_repo and {"id": head_repo}}
    base = {"ref": "main", "sha": "b" * 40, "repo": {"id": base_repo}}
    return {"number": number, "state": "open", "user": AUTHOR, "head": head, "base": base, "merged_at": None, **changes}


@pytest.fixture
def comments(server):
    items = [{"id": i, "user": AUTHOR if i else None, "body": f"{MARKER} copied"} for i in range(101)]
    server.route("GET", "/api/v3/user", BOT)
    server.route("GET", f"{REPO}/issues/7/comments", server.paged(items))
    server.route("POST", f"{REPO}/issues/7/comments", CREATED)
    server.route("PATCH", f"{REPO}/issues/comments/500", {"id": 500})
    return items


def test_open_pull_requests_are_listed_across_pages(server, client):
    items = [pull(1), pull(2, head_repo=2), pull(3, head_repo=None, user=None), *map(pull, range(4, 103))]
    server.route("GET", f"{REPO}/pulls", server.paged(items))
    found = client("github").open_pulls()
    assert found[0] == forges.PullRequest(1, "open", HEAD, "refs/pull/1/head", "main", User(5, "author"), False)
    assert [p.number for p in found if p.fork] == [2, 3]
    assert len(found) == 102
    assert server.requests[1].query == {"state": "open", "per_page": "100", "page": "2"}
    assert server.requests[1].headers["Authorization"] == f"Bearer {TOKEN}"


def test_a_head_that_is_no_commit_never_reaches_git(server, client):
    server.route("GET", f"{REPO}/pulls/7", pull(7, head={"ref": "topic", "sha": "--upload-pack=x"}))
    with pytest.raises(forges.ForgeError, match=r"head\.sha"):
        client("github").pull(7)


@pytest.mark.parametrize(("permission", "planned"), [("admin", True), ("write", True), ("read", False), (None, False)])
def test_a_fork_is_planned_only_for_a_writer(server, client, permission, planned):
    server.route("GET", f"{REPO}/pulls/7", pull(7, head_repo=2))
    if permission:
        server.route("GET", f"{REPO}/collaborators/author/permission", {"permission": permission})
    forge = client("github")
    assert forges.may_plan(forge, forge.pull(7)) == planned


def test_only_this_repositorys_merged_pull_requests_belong_to_a_commit(server, client):
    merged = {"state": "closed", "merged_at": "2026-01-01T00:00:00Z"}
    server.route("GET", REPO, {"id": 1})
    server.route("GET", f"{REPO}/commits/{HEAD}/pulls", [pull(1), pull(2, **merged), pull(3, base_repo=2, **merged)])
    assert [(p.number, p.state) for p in client("github").merged_pulls(HEAD)] == [(2, "merged")]


def test_our_comment_is_made_once_then_edited_only_when_it_differs(server, client, comments):
    forge = client("github")
    comments.append({"id": 499, "user": BOT, "body": f"Another tool, with our token, quotes {MARKER}"})
    upsert_comment(forge, 7, "first\n")
    comments.append({"id": 500, "user": BOT, "body": server.writes[0].json["body"].replace("\n", "\r\n")})
    upsert_comment(forge, 7, "first\n")
    upsert_comment(forge, 7, "second\n")
    assert [(w.method, w.json["body"]) for w in server.writes] == [
        ("POST", f"{MARKER}\n\nfirst"),
        ("PATCH", f"{MARKER}\n\nsecond"),
    ]


@pytest.mark.parametrize(("api", "graphql"), [("/api/v3", "/api/graphql"), ("", "/graphql")])
def test_an_actions_token_learns_its_name_from_graphql(server, client, api, graphql):
    server.route("GET", f"{api}/user", Reply({"message": "Resource not accessible by integration"}, 403))
    server.route("POST", graphql, {"data": {"viewer": {"login": "github-actions[bot]"}}})
    assert client("github", api_url=server.url + api).login == "github-actions[bot]"


def test_a_huge_plan_fits_a_comment_and_a_hold_fails_the_status(server, client, comments):
    server.route("GET", f"{REPO}/pulls/7", pull(7))
    server.route("GET", f"{REPO}/commits/{HEAD}/status", {"statuses": []})
    server.route("POST", f"{REPO}/statuses/{HEAD}", CREATED)
    forge = client("github")
    changes = (outcomes.LOSS, *outcomes.many(outcomes.ROLLOUT, 1000))
    forges.report_plan(forge, forge.pull(7), [replace(outcomes.HELD, changes=changes)])
    status, comment = (write.json for write in server.writes)
    assert (status["context"], status["state"]) == ("reconciler/plan", "failure")
    assert "DATA LOSS" in status["description"]
    assert 65_000 < len(comment["body"].encode()) <= 65_536


def test_a_status_is_cut_to_what_github_takes_and_not_repeated(server, client):
    other = {"context": "ci", "state": "success", "description": None}
    server.route(
        "GET", f"{REPO}/commits/{HEAD}/status", lambda _: {"statuses": [other, *(w.json for w in server.writes)]}
    )
    server.route("POST", f"{REPO}/statuses/{HEAD}", CREATED)
    forge = client("github")
    assert [set_status(forge, HEAD, PLAN, "success", "🛑é" * 200) for _ in range(2)] == [True, False]
    assert server.writes[0].json["description"] == "é" * 137 + "..."


@pytest.fixture
def app(tmp_path):
    return {"RECONCILER_GITHUB_APP_ID": "42", "RECONCILER_GITHUB_APP_KEY_FILE": str(tmp_path / "key.pem")}


def test_an_app_signs_for_a_token_and_renews_it_before_it_expires(server, client, comments, app, tmp_path, monkeypatch):
    key = rsa.generate_private_key(65537, 2048)
    form = (serialization.Encoding.PEM, serialization.PrivateFormat.TraditionalOpenSSL, serialization.NoEncryption())
    (tmp_path / "key.pem").write_bytes(key.private_bytes(*form))
    forge = client("github", environ=app)
    with pytest.raises(forges.ForgeError, match="not installed on acme/shop"):
        forge.open_pulls()

    server.route("GET", f"{REPO}/installation", {"id": 3, "app_slug": "deployer"})
    tokens = (Reply({"token": token}, 201) for token in ("first", "second"))
    server.route("POST", "/api/v3/app/installations/3/access_tokens", *tokens)
    comments.append({"id": 500, "user": {"id": 8, "login": "deployer[bot]"}, "body": MARKER})
    upsert_comment(forge, 7, "new")
    grant, edit = server.writes
    claims = jwt.decode(grant.headers["Authorization"].removeprefix("Bearer "), key.public_key(), ["RS256"])
    assert claims["iss"] == "42"
    assert claims["exp"] - claims["iat"] <= 600
    assert grant.json == {"repositories": ["shop"]}
    assert (edit.method, edit.headers["Authorization"]) == ("PATCH", "Bearer first")

    later = time.time() + 55 * 60
    monkeypatch.setattr(time, "time", lambda: later)
    assert forge.git_credentials(f"{server.url}/acme/shop") == ("x-access-token", "second")


def test_a_wrong_key_is_refused_at_the_start(client, app, tmp_path):
    (tmp_path / "key.pem").write_text("not a key")
    with pytest.raises(UsageError, match="RSA private key"):
        client("github", environ=app)
