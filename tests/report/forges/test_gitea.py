"""Against a real Gitea."""

import hashlib
import hmac
import os
import subprocess
import uuid
from concurrent.futures import ThreadPoolExecutor
from html.parser import HTMLParser

import pytest
from msgspec.structs import replace

from reconciler.report import forges
from reconciler.report.forges.reporting import MARKER, PLAN, set_status, upsert_comment
from reconciler.report.markdown import to_markdown
from tests.gitea import eventually
from tests.report import outcomes
from tests.report.forges.server import Server
from tests.report.hostile import ATTACKS, hostile

pytestmark = pytest.mark.xdist_group("gitea")


@pytest.fixture(scope="module")
def repo(gitea, bot):
    """Shared, since making one is slow. Each test has a branch and files of its own."""
    name = gitea.repository(gitea.admin, "shop")
    gitea.grant(name, bot)
    return name


def connect(gitea, repo, token):
    return forges.connect(forges.forge_settings("gitea", gitea.url, repo, {"RECONCILER_FORGE_TOKEN": token}))


@pytest.fixture
def forge(gitea, repo, bot):
    with connect(gitea, repo, bot.token) as connected:
        yield connected


@pytest.fixture
def pull(gitea, repo, forge):
    branch = uuid.uuid4().hex
    gitea.commit(repo, {branch: "a"}, branch)
    return forge.pull(gitea.open_pull(repo, branch))


def git(credentials, *args):
    helper = '!f() { echo "username=$NAME"; echo "password=$SECRET"; }; f'
    env = {**os.environ, "NAME": credentials[0], "SECRET": credentials[1], "GIT_TERMINAL_PROMPT": "0"}
    command = ["git", "-c", f"credential.helper={helper}", *args]
    return subprocess.run(command, env=env, check=True, capture_output=True, text=True, timeout=60).stdout


def test_one_comment_follows_a_pull_request_from_plan_to_result(gitea, repo, forge, pull, visitor):
    copied = f"{MARKER}\n\nnot ours"
    gitea.api("POST", f"/repos/{repo}/issues/{pull.number}/comments", {"body": copied}, visitor)
    assert pull in forge.open_pulls()
    assert (pull.state, pull.base, pull.author.login, pull.fork) == ("open", "main", "keeper", False)

    forges.report_plan(forge, pull, [])
    assert len(gitea.comments(repo, pull.number)) == 1
    with ThreadPoolExecutor() as pool:
        assert sum(pool.map(lambda _: upsert_comment(forge, pull.number, "first\n"), range(4))) == 1
    forges.report_conflict(forge, pull, ["web.yaml"])
    assert "conflicts with `main`" in gitea.comments(repo, pull.number)[1]["body"]
    for outcome in (outcomes.HELD, outcomes.HELD, outcomes.PLAN):
        forges.report_plan(forge, pull, [outcome])
    assert not upsert_comment(forge, pull.number, to_markdown([outcomes.PLAN]))
    assert [s["status"] for s in gitea.statuses(repo, pull.head)] == ["success", "failure", "failure", "success"]

    commit = gitea.merge(repo, pull.number)
    forges.report_sync_started(forge, commit)
    forges.report_sync(forge, commit, [outcomes.ROLLED_BACK])
    (merged,) = forge.merged_pulls(commit)
    forges.report_merged(forge, merged, [outcomes.ROLLED_BACK])
    theirs, ours = gitea.comments(repo, pull.number)
    assert theirs["body"] == copied
    assert "Rolled back" in ours["body"]
    assert "cannot pull its image" in ours["body"]
    statuses = [(s["context"], s["status"]) for s in gitea.statuses(repo, commit)]
    assert statuses == [("reconciler/sync", "pending"), ("reconciler/sync", "failure")]
    assert pull.number not in [found.number for found in forge.open_pulls()]


@pytest.mark.parametrize("style", ["squash", "rebase"])
def test_a_rewritten_commit_leads_back_to_its_pull_request(gitea, repo, forge, pull, style):
    direct = gitea.commit(repo, {style: "b"})
    commit = gitea.merge(repo, pull.number, style)
    assert commit != pull.head
    assert [(found.number, found.state) for found in forge.merged_pulls(commit)] == [(pull.number, "merged")]
    assert forge.merged_pulls(direct) == []


def test_forks_and_branchless_pushes_need_an_author_with_write_access(gitea, repo, forge, bot, visitor, tmp_path):
    gitea.commit(gitea.fork(repo, visitor), {"web.yaml": "a"}, "topic", by=visitor)
    gitea.open_pull(repo, "visitor:topic", by=visitor)
    git(visitor, "clone", gitea.clone_url(repo), tmp_path)
    git(visitor, "-C", tmp_path, "commit", "--allow-empty", "-m", "No fork needed")
    git(visitor, "-C", tmp_path, "push", "origin", "HEAD:refs/for/main/topic")
    pulls = [pull for pull in forge.open_pulls() if pull.author.login == "visitor"]
    assert [pull.fork for pull in pulls] == [True, True]

    with pytest.raises(forges.ForgeError, match="only administrators"):
        forges.may_plan(forge, pulls[0])
    gitea.grant(repo, bot, "admin")
    for permission, expected in (("read", False), ("write", True)):
        gitea.grant(repo, visitor, permission)
        assert [forges.may_plan(forge, pull) for pull in pulls] == [expected, expected]


def test_a_private_repository_can_be_fetched_and_is_followed_when_renamed(gitea, bot):
    repo = gitea.repository(gitea.admin, "private", private=True)
    gitea.grant(repo, bot)
    gitea.commit(repo, {"web.yaml": "a"}, "topic")
    url = gitea.clone_url(repo)
    with connect(gitea, repo, bot.token) as forge:
        pull = forge.pull(gitea.open_pull(repo, "topic"))
        assert git(forge.git_credentials(url), "ls-remote", url, pull.head_ref).split()[0] == pull.head
        with pytest.raises(subprocess.CalledProcessError):
            git(("oauth2", "wrong"), "ls-remote", url)
        renamed = gitea.api("PATCH", f"/repos/{repo}", {"name": "renamed"})["full_name"]
        forges.report_plan(forge, pull, [replace(outcomes.PLAN, changes=outcomes.many(outcomes.ROLLOUT, 2000))])
    (comment,) = gitea.comments(renamed, pull.number)
    assert 60_000 < len(comment["body"].encode()) <= forge.comment_limit


def test_our_latest_status_is_found_behind_pages_of_others(gitea, repo, forge, monkeypatch):
    commit = gitea.api("GET", f"/repos/{repo}/branches/main")["commit"]["id"]
    assert set_status(forge, commit, PLAN, "failure", "old")
    assert set_status(forge, commit, PLAN, "success", "new " * 100)
    monkeypatch.setattr(forge, "_page", {"limit": 2})
    for number in range(5):
        gitea.api("POST", f"/repos/{repo}/statuses/{commit}", {"context": f"ci/{number}", "state": "success"})
    assert not set_status(forge, commit, PLAN, "success", "new " * 100)
    assert set_status(forge, commit, PLAN, "failure", "old")


def test_a_wrong_token_is_named_as_the_cause_and_not_repeated(gitea):
    token = "0123456789abcdef" * 2 + "01234567"
    with connect(gitea, "keeper/any", token) as forge, pytest.raises(forges.ForgeError, match="expired") as caught:
        forge.open_pulls()
    assert token not in str(caught.value)
    assert not caught.value.transient


def tags(html):
    found = []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, _: found.append(tag)
    parser.feed(html)
    return [tag for tag in found if tag != "code"]


def test_gitea_renders_no_link_mention_or_markup_from_a_manifest(gitea, repo, pull, visitor):
    def structure(text):
        return [tag for tag in tags(gitea.render(repo, to_markdown([hostile(text)], notes=[text]))) if tag != "span"]

    expected = structure("harmless")
    assert "table" in expected
    assert "a" not in expected
    attacks = [*ATTACKS, "@visitor", f"#{pull.number}", pull.head, f"{repo}#{pull.number}"]
    assert "a" in tags(gitea.render(repo, "@visitor"))
    for text in attacks:
        assert structure(text) == expected, text


def test_gitea_delivers_signed_webhooks_on_loopback(gitea, repo):
    with Server() as receiver:
        receiver.route("POST", "/webhook", {})
        hook = gitea.webhook(repo, f"{receiver.url}/webhook", "secret", ["push"])
        commit = gitea.commit(repo, {"web.yaml": "a"})
        (delivery,) = eventually(lambda: [r for r in receiver.requests if r.json["after"] == commit], "the webhook")
        gitea.api("DELETE", f"/repos/{repo}/hooks/{hook}")
    assert delivery.headers["X-Gitea-Signature"] == hmac.new(b"secret", delivery.body, hashlib.sha256).hexdigest()
