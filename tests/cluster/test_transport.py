"""How hard we press the API server."""

import threading
import time

import pytest

from reconciler.cluster.client import Client
from reconciler.cluster.connect import Connection
from reconciler.cluster.transport import ApiError
from tests.manifests import config, deployment, service


@pytest.fixture
def client(proxy):
    made = Client(Connection(proxy.kubeconfig))
    yield made
    made.connection.pool.clear()


def test_each_429_doubles_the_pause(proxy, client, monkeypatch):
    monkeypatch.setattr("reconciler.cluster.transport.time", clock := type("Clock", (list,), {"sleep": list.append})())
    proxy.fault = lambda _: 429 if len(proxy.requests) <= 6 else None
    assert b"gitVersion" in client.request("GET", "/version")
    assert [0.05 * 2**step <= pause <= 0.1 * 2**step for step, pause in enumerate(clock)] == [True] * 6


def test_a_refusal_is_not_repeated(proxy, client):
    proxy.fault = lambda _: 403
    with pytest.raises(ApiError):
        client.request("GET", "/version")
    assert len(proxy.requests) == 1


def test_requests_in_flight_are_bounded_however_many_threads_ask(proxy, client):
    release = threading.Event()
    proxy.fault = lambda _: None if release.wait(60) else 500
    threads = [threading.Thread(target=client.request, args=["GET", "/version"]) for _ in range(80)]
    for thread in threads:
        thread.start()
    time.sleep(2)
    held = len(proxy.requests)
    release.set()
    for thread in threads:
        thread.join()
    assert (0 < held <= 64, len(proxy.requests)) == (True, 80)


def test_a_plans_requests_follow_the_changes_and_not_the_objects(site, proxy):
    def requests(services):
        """Other tests change the admission configuration, which rightly costs a dry-run of everything."""
        names = [f"s{number}" for number in range(services)]
        rest = [make(name) for name in names for make in (config, service, lambda name: deployment(name, replicas=0))]
        for _ in range(5):
            site.deploy(config(k="1"), *rest)
            site.commit(config(k="2"), *rest)
            proxy.requests.clear()
            with site.project(proxy.kubeconfig) as project:
                assert len(project.plan()[0].changes) == 1
            if sum(request.dry_run for request in proxy.requests) == 1:
                break
        return len(proxy.requests)

    assert requests(2) == requests(15)
