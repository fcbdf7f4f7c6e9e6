import logging
import os
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from reconciler.model.app import App
from reconciler.model.errors import SourceError, UsageError
from reconciler.source import process
from reconciler.source.git import url as remote
from reconciler.source.git.repository import MergeConflict, Repository
from tests.gitea import Gitea
from tests.source.samples import config_map

STATUS = "reconciler/status"


@pytest.fixture(params=["path", "url", "sha256 path", "sha256 url"])
def location(request, repo):
    if "sha256" in request.param:
        repo.start_over("sha256")
    return str(repo.path) if "path" in request.param else repo.url


def files_of(snapshot):
    paths = snapshot.under("")
    return {path: data.decode() for path, data in zip(paths, snapshot.read(paths), strict=True)}


def count_up(read):
    return {"apps/count": b"%d" % (int(read("apps/count") or 0) + 1)}


def mirror():
    (folder,) = (path for path in Path(os.environ["XDG_CACHE_HOME"], "reconciler/mirrors").iterdir() if path.is_dir())
    return folder


def test_branches_tags_and_commits_can_be_read(repo, location):
    first = repo.commit({"a": "1\n\n"})
    repo.git("tag", "--annotate", "--message=One", "v1")
    repo.git("tag", "main")
    second = repo.commit({"a": "2"})
    with Repository(location) as repository:
        for ref, commit in {None: second, "main": second, "v1": first, first: first, first[:9]: first}.items():
            assert repository.snapshot(ref).revision == commit
        assert files_of(repository.snapshot("v1")) == {"a": "1\n\n"}
        third = repo.commit({"a": "3"})
        assert repository.snapshot("main").revision == third


@pytest.mark.parametrize("digits", [8, 40, 41, 64])
def test_a_sha256_commit_is_fetched_by_its_id_alone(repo, digits):
    repo.start_over("sha256")
    first = repo.commit({"a": "1"})
    repo.commit({"a": "2"})
    assert Repository(repo.url).snapshot(first[:digits]).revision == first


@pytest.mark.parametrize("restarted", [False, True])
def test_the_mirror_follows_the_remotes_hash_function_and_not_gits_default(repo, monkeypatch, restarted):
    monkeypatch.setenv("GIT_DEFAULT_HASH", "sha256")
    repository = Repository(repo.url)
    for object_format in ("sha1", "sha256", "sha1"):
        repo.start_over(object_format)
        commit = repo.commit({"a": object_format})
        snapshot = Repository(repo.url).snapshot(commit) if restarted else repository.snapshot()
        assert (snapshot.revision, files_of(snapshot)) == (commit, {"a": object_format})


@pytest.mark.parametrize("ref", ["absent", "0" * 40, "0" * 64, "--all", "a b", "main:a", "refs/*"])
def test_a_wrong_ref_is_named(repo, location, ref):
    repo.commit({"a": "1"})
    with pytest.raises(SourceError, match="branch, tag or commit"):
        Repository(location).snapshot(ref)


def test_what_is_no_repository_gets_a_remedy(repo, tmp_path):
    with pytest.raises(SourceError, match="not a folder or a git URL"):
        Repository(str(tmp_path / "absent"))
    with pytest.raises(SourceError, match="Check the URL"):
        Repository(f"file://{tmp_path}/absent").snapshot()
    with pytest.raises(SourceError, match="has no commit"):
        Repository(str(repo.path)).snapshot()


def test_a_folder_without_git_has_only_a_working_tree(repo):
    repo.commit({".gitignore": "built\n"})
    repo.write({"built/a/b": "1", "../loose/a/b": "1"})
    for folder in ("built", "../loose"):
        repository = Repository(str(repo.path / folder))
        snapshot = repository.working_tree()
        assert (files_of(snapshot), snapshot.revision) == ({"a/b": "1"}, "")
        assert repository.binding(snapshot, App("shop")).roots == ()
        with pytest.raises(SourceError, match="git init"):
            repository.snapshot()


def test_the_working_tree_holds_what_a_commit_of_everything_would(repo):
    commit = repo.commit({".gitignore": "ignored", "same": "1", "edited": "1", "gone": "1", "staged": "1"})
    repository = Repository(str(repo.path))
    assert (repository.working_tree().revision, repository.working_tree().uncommitted) == (commit, False)
    repo.write({"edited": "2", "gone": None, "staged": "2", "new/file": "2", "ignored": "2"})
    repo.git("add", "staged")
    snapshot = repository.working_tree()
    assert snapshot.uncommitted
    assert files_of(snapshot) == files_of(repo.snapshot({}))


def test_a_subfolder_is_the_base(repo):
    root = repo.commit({"deploy/reconciler.yaml": "apps: [{name: shop, path: a}]", "deploy/a/a.yaml": config_map("a")})
    repo.git("remote", "add", "origin", "https://me:hunter2@Example.com/team/shop.git")
    repository = Repository(str(repo.path / "deploy"))
    for snapshot in (repository.snapshot(), repository.working_tree()):
        assert repo.objects(snapshot=snapshot)["a"].file == "a/a.yaml"
    binding = repository.binding(snapshot, App("shop", "./a/", "ns"))
    assert (binding.remote, binding.roots, binding.path) == ("example.com/team/shop", (root,), "deploy/a")


def test_bare_and_shallow_clones_are_read(repo, tmp_path):
    repo.commit({"a": "1"})
    repo.commit({"a": "2"})
    repo.git("clone", "--bare", repo.url, tmp_path / "bare")
    repo.git("clone", "--depth=1", repo.url, tmp_path / "shallow")
    for name, roots in (("bare", 1), ("shallow", 0)):
        repository = Repository(str(tmp_path / name))
        snapshot = repository.snapshot()
        assert files_of(snapshot) == files_of(repository.working_tree()) == {"a": "2"}
        assert len(repository.binding(snapshot, App("shop")).roots) == roots
        assert not repository.differs(snapshot, ".")


def test_roots_stay_right_as_histories_join_and_part(repo):
    def roots(ref):
        repository = Repository(str(repo.path))
        return set(repository.binding(repository.snapshot(ref), App("shop")).roots)

    first = repo.commit({"a": "1"})
    repo.git("switch", "--orphan", "other")
    second = repo.commit({"b": "1"})
    repo.git("merge", "--allow-unrelated-histories", "--no-edit", "main")
    assert [roots(ref) for ref in ("main", "other", second, "main")] == [{first}, {first, second}, {second}, {first}]


def test_messages_cover_the_range_or_else_the_tip(repo, location):
    first, _, last = (repo.commit({}, message) for message in ("One", "Two\n\nTrailer: a", "Three"))
    repository = Repository(location)
    repository.snapshot()

    def messages(since):
        return [commit.message for commit in repository.history.mentioning("t", last, since=since)]

    assert messages(first) == ["Three\n", "Two\n\nTrailer: a\n"]
    assert messages(last) == []
    assert messages("") == messages("1" * 40) == ["Three\n"]


def test_differs_looks_only_under_the_path(repo):
    old = repo.snapshot({"a/file": "1", "b/file": "1", "c/file": "1"})
    repo.commit({"a/file": "2"})
    repo.write({"b/new": "1"})
    assert [Repository(str(repo.path)).differs(old, path) for path in "abc."] == [True, True, False, True]
    assert not Repository(repo.url).differs(old, ".")


def test_a_pull_request_is_merged_without_a_work_tree(repo, location):
    repo.commit({"a": "1", "b": "1"})
    repo.git("switch", "--detach")
    repo.git("update-ref", "refs/pull/7/head", seventh := repo.commit({"a": "2"}))
    repo.git("update-ref", "refs/pull/8/head", eighth := repo.commit({"b": "2"}))
    repo.git("switch", "main")
    repo.commit({"b": "3"})
    repository = Repository(location)
    assert files_of(repository.merge("main", seventh, "refs/pull/7/head")) == {"a": "2", "b": "3"}
    with pytest.raises(MergeConflict, match="conflicts in b") as conflict:
        repository.merge("main", eighth, "refs/pull/8/head")
    assert conflict.value.files == ("b",)


def test_a_deployed_commit_outlives_a_force_push_and_needs_no_remote(repo):
    repo.commit({"a": "1"})
    deployed = repo.commit({"a": "2"})
    Repository(repo.url).snapshot("main")
    repo.git("reset", "--hard", "HEAD~")
    repo.commit({"a": "3"})
    Repository(repo.url).snapshot("main")
    repo.git("--git-dir", mirror(), "gc", "--quiet")
    shutil.rmtree(repo.path)
    assert files_of(Repository(repo.url).snapshot(deployed)) == {"a": "2"}


@pytest.mark.parametrize("pattern", ["", "HEAD", "config", "objects/??/*", "refs/fetched/*"])
def test_a_damaged_mirror_is_rebuilt(repo, pattern):
    repo.commit({"a": "1"})
    repository = Repository(repo.url)
    earlier = repository.snapshot()
    for file in mirror().glob(pattern) if pattern else ():
        file.unlink()
        file.write_text("[damaged")
    if not pattern:
        shutil.rmtree(mirror())
    assert files_of(earlier) == {"a": "1"}
    repo.commit({"a": "2"})
    assert files_of(repository.snapshot()) == {"a": "2"}


def test_appending_leaves_the_checkout_alone_and_needs_no_identity(repo, location, monkeypatch):
    head = repo.commit({"a": "1"})
    repo.write({"a": "2", "hooks/reference-transaction": "#!/bin/sh\nexit 1\n"})
    (repo.path / "hooks/reference-transaction").chmod(0o755)
    before = repo.git("status", "--porcelain"), (repo.path / ".git/index").read_bytes()
    if location != repo.url:
        repo.git("config", "core.hooksPath", "hooks")
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    repository = Repository(location)
    assert repository.log(STATUS, "apps/count", 5) == []
    first = repository.append(STATUS, "One", count_up)
    repository.append(STATUS, "Other", lambda _: {"other": b""})
    last = repository.append(STATUS, "Two", count_up)
    assert repository.append(STATUS, "None", lambda _: None) is None
    assert repository.log(STATUS, "apps/count", 5) == [(last, b"2"), (first, b"1")]
    assert repo.git("log", "--format=%s", STATUS).split() == ["Two", "Other", "One"]
    assert (repo.path / ".git/index").read_bytes() == before[1]
    assert (repo.git("status", "--porcelain"), repo.git("rev-parse", "HEAD")) == (before[0], head)


def test_concurrent_writers_lose_no_commit_and_leak_no_descriptor(repo, location):
    repo.commit({"a": "1"})
    descriptors = len(os.listdir("/dev/fd"))
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda message: Repository(location).append(STATUS, message, count_up), "abcdef"))
    assert repo.git("show", f"{STATUS}:apps/count") == "6"
    assert len(os.listdir("/dev/fd")) <= descriptors


def test_a_branch_that_is_checked_out_is_not_written(repo, location):
    head = repo.commit({"a": "1"})
    with pytest.raises(SourceError, match="checked out"):
        Repository(location).append("main", "Count", count_up)
    assert repo.git("rev-parse", "main") == head


def test_a_program_that_overruns_is_ended_with_its_children(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    reader = os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK)
    with pytest.raises(subprocess.TimeoutExpired):
        process.run(["sh", "-c", "sleep 600 > pipe & wait"], os.environ, 0.2, folder=tmp_path)
    os.set_blocking(reader, True)
    with open(reader, "rb") as pipe:
        assert pipe.read() == b""


@pytest.mark.parametrize(
    "url",
    [
        "git@example.com:team/shop.git",
        "ssh://git@example.com:22/team/shop",
        "https://me:p@ss@EXAMPLE.com/team/shop.git/",
        "https://me:pa/ss@example.com/team/shop",
    ],
)
def test_every_spelling_of_a_remote_is_the_same(url):
    assert remote.normalised(url) == "example.com/team/shop"


def test_an_ambiguous_password_is_refused_unshown():
    with pytest.raises(UsageError) as error:
        Repository("https://me:hunter/2@example.com/shop")
    assert "hunter" not in str(error.value)


def test_credentials_reach_the_server_and_nothing_else(programs, tmp_path, monkeypatch, caplog):
    caplog.set_level(logging.DEBUG)
    commands, run = [], process.run
    monkeypatch.setattr(process, "run", lambda command, *rest: commands.append(command) or run(command, *rest))
    with Gitea(tmp_path / "gitea") as gitea:
        token = gitea.admin.token
        url = gitea.clone_url(gitea.repository(gitea.admin, "shop", private=True))
        with pytest.raises(SourceError, match="credentials"):
            Repository(url).snapshot()
        with pytest.raises(SourceError) as refused:
            Repository(url.replace("//", f"//keeper:{token}0@")).snapshot()
        stored = tmp_path / "stored"
        (tmp_path / "config").write_text(f"[credential]\nhelper = store --file={stored}\n")
        monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "config"))
        embedded = Repository(url.replace("//", f"//keeper:{token}@"))
        assert "README.md" in files_of(embedded.snapshot())
        commit = Repository(url, token=lambda: token).append(STATUS, "Count", count_up)
        assert not stored.exists()
        assert Repository(url.replace("//", f"//{token}@")).snapshot(STATUS).revision == commit
        stored.write_text(url.replace("//", f"//keeper:{token}@").partition("/keeper/")[0] + "\n")
        assert (
            Repository(url).snapshot(STATUS).revision
            == Repository(url.replace("//", "//keeper@")).snapshot(STATUS).revision
            == commit
        )
    assert token not in f"{refused.value} {embedded.display} {caplog.text} {commands}"
    assert not any(token.encode() in file.read_bytes() for file in mirror().rglob("*") if file.is_file())
