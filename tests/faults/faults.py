"""Each fault, as a context manager that lasts for one round of a sequence."""

import os
import resource
import threading
import time
from contextlib import contextmanager, suppress
from types import SimpleNamespace

from reconciler.cluster.client import Query
from reconciler.cluster.resources import SECRETS
from reconciler.model.objects import Resource
from tests.faults.installation import unless_overtaken
from tests.faults.recorder import patiently
from tests.manifests import broken_webhook
from tests.proxy import DROP, LOSE

WEBHOOKS = Resource(
    "admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", "validatingwebhookconfigurations", False
)
API_SERVICES = Resource("apiregistration.k8s.io/v1", "APIService", "apiservices", False)
RESTART, RESTORE = "API server restart", "restored etcd"


@contextmanager
def partway(run, action):
    """Call `action` just before one of the next writes, dry runs included. Its result is that request's fault."""
    remaining, lock = run.chance.randint(1, 18), threading.Lock()

    def fault(request):
        nonlocal remaining
        with lock:
            remaining -= request.method != "GET"
            if remaining or request.method == "GET":
                return None
            run.struck = True
            return action()

    run.fault = fault
    try:
        yield
    finally:
        with lock:
            remaining = -1
        run.fault = lambda request: None


def replies(answer, fits=lambda request: True):
    """Now and then from the start, or on every request for a while."""

    @contextmanager
    def inject(run):
        share, until = run.chance.choice([0.15, 0.4, 1]), time.monotonic() + 30

        def fault(request):
            if fits(request) and time.monotonic() < until and run.dice.random() < share:
                run.struck = True
                return answer
            return None

        def begin():
            nonlocal until
            run.fault, until = fault, time.monotonic() + (2 if share == 1 else 30)
            for proxy in run.installation.proxies.values():
                proxy.break_watches()

        with partway(run, begin):
            if share < 1:
                begin()
            yield

    return inject


def sigkill(run):
    def kill():
        processes = list(run.writers.processes)
        # Of several, one may live on to take over.
        for process in processes[: run.dice.choice([1, len(processes)])]:
            process.kill()
            run.installation.shorten_leases(process.pid)
        return run.dice.choice([DROP, LOSE])

    return partway(run, kill)


def outage(strike):
    """It comes once every sequence that shares it is held just before a write, or has ended its round."""

    @contextmanager
    def inject(run):
        def meet():
            run.meet("outage", lambda: strike(run.installation.clusters["east"]))

        with partway(run, meet):
            yield
        meet()
        run.struck = True

    return inject


@contextmanager
def present(run, cluster, resource, body):
    """An object that appears partway and is gone afterwards."""
    made = []
    with partway(run, lambda: made.append(cluster.apply(resource, body))):
        yield
    for live in made:
        patiently(cluster.client.delete, resource, live)


def failing_webhook(run):
    app = run.chance.choice(run.installation.apps)
    webhook = broken_webhook(SimpleNamespace(name=app.name, namespace=app.name))
    return present(run, run.installation.cluster_of(app), WEBHOOKS, webhook)


def unavailable_api(run):
    group = f"{run.installation.name}.example.com"
    spec = {"group": group, "version": "v1", "groupPriorityMinimum": 1, "versionPriority": 1}
    spec |= {"service": {"namespace": "default", "name": "absent"}}
    head = {"apiVersion": API_SERVICES.api_version, "kind": API_SERVICES.kind, "metadata": {"name": f"v1.{group}"}}
    return present(run, run.installation.clusters["east"], API_SERVICES, head | {"spec": spec})


@contextmanager
def revoked_rights(run):
    with partway(run, lambda: run.installation.grant(False)):
        yield
    run.installation.grant(True)


def deleted_state(run):
    def delete():
        run.witness.state_was_lost, everything = True, run.dice.random() < 0.5
        records = {f"reconciler.{app.name}" for app in run.installation.apps}
        for cluster in run.installation.clusters.values():
            for live in patiently(cluster.client.find, Query(SECRETS, run.installation.name, "reconciler/state")):
                if everything or live.key.name in records:
                    patiently(unless_overtaken, cluster.client.delete, SECRETS, live)

    return partway(run, delete)


def remote(condition):
    @contextmanager
    def inject(run):
        flag, run.struck = run.folder / condition, True
        flag.touch()
        (ending := threading.Timer(2, lambda: flag.unlink(missing_ok=True))).start()
        yield
        ending.cancel()
        flag.unlink(missing_ok=True)

    return inject


@contextmanager
def corrupt_cache(run):
    for file in sorted(run.cache.rglob("*")):
        if file.is_file() and run.dice.random() < 0.3:
            with suppress(FileNotFoundError):
                file.chmod(0o600)
                os.truncate(file, file.stat().st_size // 2)
                run.struck = True
    yield


@contextmanager
def full_cache(run):
    """No file can grow, which is what a full disk looks like to the writer."""

    def limit(size):
        for process in [process for process in run.writers.processes if process.status is None]:
            with suppress(ProcessLookupError):
                resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))

    run.writers.started, run.struck = lambda: limit(0), True
    limit(0)
    yield
    run.writers.started = lambda: None
    limit(resource.RLIM_INFINITY)


@contextmanager
def two_writers(run):
    run.writers.rivals, run.struck = 1, True
    yield
    run.writers.rivals = 0


FAULTS = {
    "SIGKILL": sigkill,
    RESTART: outage(lambda cluster: cluster.restart()),
    RESTORE: outage(lambda cluster: cluster.restore()),
    "dropped connections": replies(DROP),
    "lost replies": replies(LOSE, lambda request: request.method != "GET"),
    "409": replies(409, lambda request: request.method != "GET"),
    "410": replies(410, lambda request: request.method == "GET" and "?" in request.path),
    "429": replies(429),
    "500": replies(500),
    "503": replies(503),
    "expired token": replies(401),
    "revoked rights": revoked_rights,
    "failing webhook": failing_webhook,
    "unavailable APIService": unavailable_api,
    "hanging remote": remote("hang"),
    "vanished remote": remote("vanish"),
    "corrupt cache": corrupt_cache,
    "full cache": full_cache,
    "deleted state": deleted_state,
    "two writers": two_writers,
}
