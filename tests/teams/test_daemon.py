"""One daemon for several repositories."""

import hashlib
import hmac
import json
import socket

from tests.harness import eventually
from tests.hosted import Hosted
from tests.manifests import config, deployment, job, secret
from tests.running import SECRET


def serve(platform, start, **options):
    return start(platform.remote.url, app=False, **options)


def hook(daemon, team):
    body = json.dumps({"repository": {"full_name": f"{team.name}/remote"}}).encode()
    proof = {"X-Hub-Signature-256": "sha256=" + hmac.new(SECRET.encode(), body, hashlib.sha256).hexdigest()}
    assert daemon.http.post(f"{daemon.url}/webhook", content=body, headers=proof).status_code == 202


def test_a_webhook_fetches_its_own_repository_while_another_never_answers(platform, team, start):
    other = platform.team()
    with socket.create_server(("127.0.0.1", 0)) as silent:
        stuck = team.entry(name="stuck", repository=f"http://127.0.0.1:{silent.getsockname()[1]}/a/b.git")
        platform.list(stuck, team.entry(), other.entry())
        for one in (team, other):
            one.push(config(k="1"))
        daemon = serve(platform, start)
        eventually(lambda: team.value() == other.value() == "1")
        commit = team.push(config(k="2"))
        other.push(config(k="2"))
        hook(daemon, team)
        eventually(lambda: commit[:8] in said_last(team))
        assert (team.value(), other.value()) == ("2", "1")
        assert (daemon.page().count("In sync"), "its source is being read" in daemon.page()) == (2, True)


def said_last(team):
    return team.remote.git("log", "-1", "--format=%B", "reconciler/status", "--")


def test_a_push_to_one_app_writes_nothing_for_another_and_every_replica_knows_it_deployed(platform, team, start):
    def push(number):
        return team.push(files={"a/a.yaml": [config("a")], "b/b.yaml": [config(k=number)]})

    def stored():
        return {live.key.name: live.version for live in platform.site.find("secret", "reconciler/state=a")}

    platform.list(team.entry(name="a", path="a"), team.entry(name="b", path="b", depends_on=["a"]))
    push("1")
    one, two = serve(platform, start), serve(platform, start)
    eventually(lambda: one.metric("app_deployed") == two.metric("app_deployed") == 1 and len(stored()) == 3)
    commit = push("2")
    one.hook()
    eventually(lambda: team.record("b").last_good == commit)
    before, commit = stored(), push("3")
    one.hook()
    eventually(
        lambda: all(daemon.said(f"is {commit[:8]}") and daemon.page().count("In sync") == 2 for daemon in (one, two))
    )
    eventually(lambda: team.value() == "3" and one.metric("app_deployed") == two.metric("app_deployed") == 1)
    assert (stored(), team.record("a").last_good != commit) == (before, True)


def test_the_platform_changes_a_teams_entry_policy_and_rights_with_no_push_of_the_team(platform, team, start):
    def listed(k, tag="1", files=None, **settings):
        platform.list(team.entry(variables={"K": k, "TAG": tag}, **settings), files=files)
        daemon.hook()

    team.push(config(k="${K}"), job(name="run-${K}", image="migrate:${TAG}"))
    daemon = serve(platform, start)
    listed("a")
    eventually(lambda: team.record().verified)
    listed("b", "crash")
    eventually(lambda: daemon.said("Reverted"))
    team.kubectl("delete", "cm/settings")
    eventually(lambda: team.value() == "a")
    listed("c", files={".reconciler/a.yaml": "rules: [{name: freeze, verdict: hold}]"})
    eventually(lambda: daemon.metric("held_changes"))
    listed("c", files={".reconciler/a.yaml": None})
    eventually(lambda: daemon.metric("app_deployed") and team.value() == "c")
    listed("d", files={".reconciler/a.yaml": "rules: ["})
    commit = team.push(config(k="${K}!"))
    daemon.hook()
    eventually(lambda: team.record().last_good == commit)
    assert team.value() == "c!"


def test_an_account_gets_nothing_from_the_daemons_watches_and_its_drift_is_still_repaired(platform, team, start):
    team.grant("configmaps")
    team.by_hand(
        "apply", secret(a="b") | {"metadata": {"name": "credentials", "labels": {"reconciler/app": team.name}}}
    )
    team.push(config(k="1"))
    own = {"name": "own", "namespace": platform.site.namespace}
    platform.list(team.entry(service_account="deployer"), own, files={"a.yaml": [secret(a="b")]})
    daemon = serve(platform, start)
    eventually(lambda: daemon.metric("app_deployed") == 2)
    team.kubectl("delete", "cm/settings")
    eventually(lambda: team.value() == "1")
    team.push(config(k="2"), secret(a="b"))
    daemon.hook()
    eventually(lambda: daemon.said("Cannot read secrets"))
    assert team.value() == "1"


def test_a_mended_entry_supersedes_the_deploy_of_the_broken_one(platform, team, start):
    def deploy(tag):
        platform.list(team.entry(variables={"TAG": tag}, timeout="10m"))
        daemon.hook()
        eventually(lambda: team.get("deployment/web") and team.image() == f"web:{tag}")

    team.push(deployment(image="web:${TAG}", replicas=1))
    daemon = serve(platform, start)
    deploy("a")
    eventually(lambda: daemon.metric("app_deployed"))
    deploy("unready")
    deploy("b")
    assert not daemon.said("Reverted")


def test_two_spellings_of_one_branch_do_not_overwrite_each_others_status(platform, team, gitea, bot, start):
    for site in (platform.site, team):
        site.git("remote", "remove", "origin")
    listing, own = Hosted(gitea, platform.site, bot), Hosted(gitea, team, bot)
    own.push(files={"a/a.yaml": [config("a")], "b/b.yaml": [config("b")]})
    apps = [
        team.entry(name="a", path="a", repository=own.url),
        team.entry(name="b", path="b", repository=own.url, ref="main"),
    ]
    listing.push(files={"reconciler.yaml": json.dumps({"apps": apps})})
    daemon = start(listing.url, *listing.flags, app=False, environment=listing.environment)
    eventually(lambda: daemon.metric("app_deployed") == 2)

    def fails(broken, good):
        number, head = own.propose(broken, files={f"{broken}/c.yaml": "kind: [", f"{good}/c.yaml": [config("c")]})
        daemon.hook()
        eventually(lambda: len(own.comments(number)) == 2)
        eventually(lambda: own.latest(head, "plan")[0] == "failure")

    fails("a", "b")
    fails("b", "a")
