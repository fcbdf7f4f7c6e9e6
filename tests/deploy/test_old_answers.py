"""What was read before a render, or before the wait for another sync, decides nothing after it."""

from concurrent.futures import Future

import pytest

from reconciler.api import read_ahead, revision
from reconciler.cluster import reader
from reconciler.cluster.lease import Lease
from tests.harness import eventually, only
from tests.manifests import config, custom, definition, deployment, hpa


@pytest.fixture
def during_render(monkeypatch):
    """Has a function called in the next render, which begins after every early read and counts as slow."""

    def at_once(read):
        answer = Future()
        answer.set_result(read())
        return answer

    def arrange(action):
        render, due = revision.render, [action]

        def slow(*arguments, **options):
            while due:
                due.pop()()
            return render(*arguments, **options)

        monkeypatch.setattr(read_ahead, "_on_the_side", at_once)
        monkeypatch.setattr(reader, "_RECENT_SECONDS", 0)
        monkeypatch.setattr(revision, "render", slow)

    return arrange


def test_an_autoscaler_that_comes_during_the_render_keeps_its_count(site, during_render):
    site.deploy(deployment(replicas=1))
    site.commit(deployment(replicas=1, image="web:2"))
    during_render(lambda: (site.by_hand("apply", hpa()), site.kubectl("scale", "deploy/web", "--replicas=3")))
    assert (site.sync().result, site.get("deploy/web")["spec"]["replicas"]) == ("synced", 3)


def test_an_object_that_is_deleted_during_the_render_is_created_again(site, during_render):
    site.deploy(config())
    during_render(lambda: site.kubectl("delete", "cm/settings"))
    assert only(site.sync()).action == "create"


@pytest.mark.parametrize(("kept", "result"), [(2, "synced"), (1, "held"), (0, "held")])
def test_a_kind_that_the_sync_before_defined_is_known_after_waiting_for_it(site, monkeypatch, kept, result):
    group = f"{site.name}.example.com"
    queues, acquire = [definition(group), custom(group)], Lease.acquire
    site.commit(config(), *queues)
    first = site.git("rev-parse", "HEAD")

    def behind_another(lease, **options):
        site.git("checkout", "-q", "-B", "main", first)
        assert site.run("sync", "--no-status-commit").returncode == 0
        site.git("merge", "-q", "later")
        acquire(lease, **options)
        return True

    site.commit(config(k="later"), *queues[:kept])
    site.git("branch", "later")
    monkeypatch.setattr(Lease, "acquire", behind_another)
    assert site.sync().result == result
    assert site.kubectl("get", f"queues.{group}/jobs")


def test_a_crd_that_serves_no_version_is_not_taken_to_be_empty(site):
    group = f"{site.name}.example.com"
    site.deploy(config(), definition(group))
    site.by_hand("apply", custom(group))
    site.deploy(config(), definition(group, served=False))
    eventually(lambda: group not in site.kubectl("api-versions"))
    change = only(site.propose(config()))
    assert (change.action, change.held, bool(change.data_loss)) == ("delete", True, True)
