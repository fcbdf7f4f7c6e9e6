"""Each fault, as a context manager that lasts for one commit of a sequence."""

import os
import resource
import threading
import time
from contextlib import contextmanager, suppress

from reconciler.cluster.client import Query
from reconciler.cluster.resources import SECRETS
from reconciler.model.objects import Resource
from tests.manifests import broken_webhook
from tests.proxy import DROP, LOSE

WEBHOOKS = Resource(
    "admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", "validatingwebhookconfigurations", False
)
API_SERVICES = Resource("apiregistration.k8s.io/v1", "APIService", "apiservices", False)
_restarting = threading.Lock()


@contextmanager
def partway(run, action):
    """Call `action` just before one of the next writes, dry runs included. Its result is that request's fault."""
    remaining, lock = run.chance.randint(1, 22), threading.Lock()

    def fault(request):
        nonlocal remaining
        with lock:
            remaining -= request.method != "GET"
            if remaining or request.method == "GET":
                return None
            run.struck = True
            return action()

    run.proxy.fault = fault
    try:
        yield
    finally:
        with lock:
            remaining = -1
        run.proxy.fault = lambda request: None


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
            run.proxy.fault, until = fault, time.monotonic() + (2.5 if share == 1 else 30)
            run.proxy.break_watches()

        with partway(run, begin):
            if share < 1:
                begin()
            yield

    return inject


def sigkill(run):
    def kill():
        run.kill()
        return run.dice.choice([DROP, LOSE])

    return partway(run, kill)


def server_restart(run):
    def restart():
        with _restarting:
            run.sandbox.restart_api_server()

    return partway(run, restart)


@contextmanager
def present(run, resource, body):
    """An object that appears partway and is gone afterwards."""
    made = []
    with partway(run, lambda: made.append(run.patiently(run.site.client.apply, resource, body))):
        yield
    for live in made:
        run.patiently(run.site.client.delete, resource, live)


def failing_webhook(run):
    return present(run, WEBHOOKS, broken_webhook(run.site))


def unavailable_api(run):
    group = f"{run.site.name}.example.com"
    spec = {"group": group, "version": "v1", "groupPriorityMinimum": 1, "versionPriority": 1}
    spec |= {"service": {"namespace": "default", "name": "absent"}}
    head = {"apiVersion": API_SERVICES.api_version, "kind": API_SERVICES.kind, "metadata": {"name": f"v1.{group}"}}
    return present(run, API_SERVICES, head | {"spec": spec})


@contextmanager
def revoked_rights(run):
    with partway(run, lambda: run.grant(False)):
        yield
    run.grant(True)


def deleted_state(run):
    def delete():
        run.forgot, everything = True, run.dice.random() < 0.5
        for live in run.patiently(run.site.client.find, Query(SECRETS, run.site.namespace, "reconciler/state")):
            if everything or live.key.name == f"reconciler.{run.site.name}":
                run.patiently(run.site.client.delete, SECRETS, live)

    return partway(run, delete)


def remote(condition):
    @contextmanager
    def inject(run):
        flag, run.struck = run.folder / condition, True
        flag.touch()
        (ending := threading.Timer(3, lambda: flag.unlink(missing_ok=True))).start()
        yield
        ending.join()

    return inject


@contextmanager
def force_push(run):
    """The deployed commits leave the branch, and only the first remains."""
    run.site.git("reset", "--soft", next(iter(run.commits)))
    run.struck = True
    yield


@contextmanager
def corrupt_cache(run):
    for file in sorted(run.cache.rglob("*")):
        if file.is_file() and run.chance.random() < 0.3:
            with suppress(FileNotFoundError):
                file.chmod(0o600)
                os.truncate(file, file.stat().st_size // 2)
                run.struck = True
    yield


@contextmanager
def full_cache(run):
    """No file can grow, which is what a full disk looks like to the writer."""

    def limit(size):
        for process in run.processes:
            with suppress(ProcessLookupError):
                resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))

    run.started, run.struck = lambda: limit(0), True
    limit(0)
    yield
    run.started = lambda: None
    limit(resource.RLIM_INFINITY)


@contextmanager
def two_writers(run):
    run.writers, run.struck = run.writers + 1, True
    yield
    run.writers -= 1


FAULTS = {
    "SIGKILL": sigkill,
    "API server restart": server_restart,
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
    "force-push": force_push,
    "corrupt cache": corrupt_cache,
    "full cache": full_cache,
    "deleted state": deleted_state,
    "two writers": two_writers,
}
