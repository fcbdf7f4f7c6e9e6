"""Fixtures for every test: isolation from the user's set-up, the real programs, and one sandbox for the whole run."""

import os
import socket
import subprocess
import tempfile
import threading
import uuid
from contextlib import ExitStack, closing
from pathlib import Path
from typing import NamedTuple

import hypothesis
import pytest

from reconciler.caches import cache_folder
from reconciler.cluster.client import Client
from reconciler.cluster.connect import Connection
from reconciler.cluster.resources import NAMESPACES
from reconciler.model.objects import Resource
from reconciler.sandbox import Sandbox
from reconciler.sandbox.programs import KUBERNETES, SandboxError, install

pytest.register_assert_rewrite("tests.harness", "tests.running")
from tests.gitea import Gitea  # noqa: E402
from tests.harness import Site, eventually  # noqa: E402
from tests.hosted import MockHosted  # noqa: E402
from tests.listeners import Webhook  # noqa: E402
from tests.proxy import Proxy  # noqa: E402
from tests.running import Daemon, Remote  # noqa: E402

pytest_plugins = ["tests.selection"]
hypothesis.settings.register_profile("thorough", max_examples=2000)

PROGRAMS = (
    f"kubernetes-client={KUBERNETES}",
    "kustomize=5.8.1",
    f"kubernetes-helm={os.environ.get('TEST_HELM_VERSION') or '4.2.0'}",
    "go-sops=3.13.1",
    "age=1.3.1",
    "gitea=1.25.5",
)
PERSONAL = ("GIT_", "HELM_", "KUBERNETES_", "KUBECTL_", "RECONCILER_", "SOPS_", "SSH_AUTH_SOCK", "XDG_")
KEPT = ("RECONCILER_SANDBOX_",)
EMPTIED = {
    "/apis/autoscaling/v2": ["horizontalpodautoscalers"],
    "/apis/apps/v1": ["deployments", "statefulsets", "daemonsets", "replicasets"],
    "/apis/batch/v1": ["cronjobs", "jobs"],
    "/api/v1": ["replicationcontrollers", "pods", "persistentvolumeclaims", "services"],
}
GIT_CONFIG = (
    "[user]\nname = Test\nemail = test@example.com\n[init]\ndefaultBranch = main\n[maintenance]\nauto = false\n"
)


class SharedSandbox(NamedTuple):
    """Other tests are using it, so it cannot be restarted: a fault test starts a `Sandbox` of its own."""

    kubeconfig: Path
    url: str
    directory: Path


class SandboxHost:
    """Starts the shared sandbox on first request. It lives in pytest's main process, which outlasts every worker."""

    def __init__(self, cleanup):
        self._cleanup = cleanup
        self._lock = threading.Lock()
        self._answer = None

    def answer(self):
        """Plain strings, which can be sent to a worker: where the sandbox is, or why it did not start."""
        with self._lock:
            if self._answer is None:
                try:
                    sandbox = self._cleanup.enter_context(Sandbox())
                    self._answer = [str(sandbox.kubeconfig), sandbox.url, str(sandbox.directory)]
                except Exception as error:  # Unanswered, a worker would wait for ever.
                    self._answer = f"{type(error).__name__}: {error}"
            return self._answer


HOST = pytest.StashKey[SandboxHost]()
DOWNLOADS = pytest.StashKey[Path]()


def use_cache(patch, cache, downloads):
    """An empty cache, but for the downloaded programs."""
    patch.setenv("XDG_CACHE_HOME", str(cache))
    (programs := cache_folder("programs")).rmdir()
    programs.symlink_to(downloads)


def pytest_configure(config):
    """Isolation begins before collection, because some libraries read the environment as they are imported."""
    cleanup = ExitStack()
    config.add_cleanup(cleanup.close)
    patch = cleanup.enter_context(pytest.MonkeyPatch.context())
    home = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="reconciler-tests-")))

    downloads = config.stash[DOWNLOADS] = cache_folder("programs").resolve()

    for name in list(os.environ):
        if name.startswith(PERSONAL) and not name.startswith(KEPT):
            patch.delenv(name)
    (home / ".gitconfig").write_text(GIT_CONFIG)
    patch.setenv("HOME", str(home))
    patch.setenv("GIT_CONFIG_GLOBAL", str(home / ".gitconfig"))
    patch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    patch.setenv("KUBECONFIG", str(home / "no-kubeconfig"))
    patch.setenv("RECONCILER_SOAK", "0s")
    # Go's programs trade some memory for a sixth of their time.
    patch.setenv("GOGC", "400")
    use_cache(patch, home / ".cache", downloads)
    config.stash[HOST] = SandboxHost(cleanup)


@pytest.hookimpl(optionalhook=True)
def pytest_configure_node(node):
    channel = node.workerinput["sandbox"] = node.gateway.newchannel()
    channel.setcallback(lambda _: channel.send(node.config.stash[HOST].answer()))


@pytest.fixture(autouse=True)
def empty_cache(pytestconfig, tmp_path_factory, monkeypatch):
    use_cache(monkeypatch, tmp_path_factory.mktemp("cache"), pytestconfig.stash[DOWNLOADS])


@pytest.fixture(scope="session")
def sandbox(pytestconfig):
    if channel := getattr(pytestconfig, "workerinput", {}).get("sandbox"):
        channel.send("start")
        answer = channel.receive()
    else:
        answer = pytestconfig.stash[HOST].answer()
    if isinstance(answer, str):
        raise SandboxError(answer)
    kubeconfig, url, directory = answer
    return SharedSandbox(Path(kubeconfig), url, Path(directory))


@pytest.fixture(scope="session")
def own_sandboxes():
    """`Sandbox`, for a test that restarts or needs a second one. Asking for it keeps a test out of the quick ones."""
    return Sandbox


@pytest.fixture(scope="session")
def programs():
    """The folder of kubectl, kustomize, helm, sops, age and gitea, which is now first on PATH."""
    installed = install(*PROGRAMS).resolve()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PATH", str(installed), prepend=os.pathsep)
        yield installed


@pytest.fixture(scope="session")
def kubectl(sandbox, programs):
    command = [programs / "kubectl", "--kubeconfig", sandbox.kubeconfig, "--cache-dir", sandbox.directory / "kubectl"]

    def run(*args, input=None, check=True):
        done = subprocess.run([*command, *args], input=input or "", capture_output=True, text=True, timeout=120)
        assert not (check and done.returncode), f"kubectl {' '.join(map(str, args))}: {done.stderr}"
        return done.stdout

    return run


@pytest.fixture(scope="session")
def admin(sandbox):
    client = Client(Connection(sandbox.kubeconfig))
    yield client
    client.connection.pool.clear()


@pytest.fixture
def namespace(admin):
    """It is emptied of workloads and not deleted, which costs the API server a hundred requests."""
    name = f"test-{uuid.uuid4().hex[:10]}"
    admin.create(NAMESPACES, {"metadata": {"name": name}})
    eventually(lambda: admin.get(Resource("v1", "ServiceAccount", "serviceaccounts", True), name, "default"))
    yield name
    for root, plurals in EMPTIED.items():
        for plural in plurals:
            admin.request("DELETE", f"{root}/namespaces/{name}/{plural}", body={"propagationPolicy": "Background"})


@pytest.fixture
def site(tmp_path, sandbox, namespace, kubectl):
    with closing(Site(tmp_path / "repo", sandbox.kubeconfig, namespace, kubectl)) as made:
        yield made


@pytest.fixture
def remote(site):
    return Remote(site)


@pytest.fixture
def hosted(site):
    with MockHosted(site) as made:
        yield made


@pytest.fixture
def webhook():
    with Webhook() as listening:
        yield listening


@pytest.fixture
def closed_port():
    """An address that is ours, and where nothing listens."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"https://127.0.0.1:{held.getsockname()[1]}"


@pytest.fixture
def proxy(sandbox, tmp_path):
    with Proxy(sandbox.kubeconfig, tmp_path) as running:
        yield running


@pytest.fixture
def start(site, tmp_path):
    """Starts a daemon on a repository, with its state in the site's namespace. `app=False` reads reconciler.yaml."""
    site.state_namespace = site.namespace
    with ExitStack() as stack:

        def run(url, *arguments, app=True, kubeconfig=None, **options):
            selection = ["--app", site.name] if app else []
            cluster = ["--kubeconfig", kubeconfig or site.kubeconfig, "--state-namespace", site.state_namespace]
            return stack.enter_context(
                Daemon(tmp_path, url, "-n", site.namespace, *selection, *cluster, *arguments, **options)
            )

        yield run
    print(*(log.read_text() for log in tmp_path.glob("daemon-*.log")), sep="\n")


@pytest.fixture(scope="session")
def gitea(programs, tmp_path_factory):
    """It takes seconds to start, so its tests carry `xdist_group("gitea")` to stay on one worker."""
    with Gitea(tmp_path_factory.mktemp("gitea")) as running:
        yield running


@pytest.fixture(scope="session")
def bot(gitea):
    return gitea.user("bot")


@pytest.fixture(scope="session")
def visitor(gitea):
    return gitea.user("visitor")
