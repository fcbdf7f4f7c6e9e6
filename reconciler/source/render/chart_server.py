"""The API server that Helm talks to: on loopback, read-only, and with no credential in Helm's hands."""

import json
import secrets
import threading
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

from reconciler.model.app import ApiResource, Capabilities, Look, Question
from reconciler.model.errors import ReconcilerError
from reconciler.model.objects import Json

_NOT_FOUND = {"kind": "Status", "apiVersion": "v1", "status": "Failure", "reason": "NotFound", "code": 404}


class Answers:
    """Answers Helm's requests: discovery from what is known already, and each `lookup` through `look`."""

    def __init__(self, capabilities: Capabilities, look: Look | None) -> None:
        self._version, self._look = capabilities.version, look
        self._resources: dict[str, list[ApiResource]] = defaultdict(list)
        for resource in capabilities.resources:
            self._resources[resource.api_version].append(resource)
        self.asked: set[Question] = set()
        self.failure: ReconcilerError | None = None
        """Why a lookup had no answer."""

    def to(self, steps: list[str]) -> Json | None:
        if steps == ["version"]:
            major, minor, *_ = self._version.removeprefix("v").split(".")
            return {"gitVersion": self._version, "major": major, "minor": minor}
        if steps == ["api"]:
            return {"kind": "APIVersions", "versions": ["v1"]}
        if steps == ["apis"]:
            return self._groups()
        length = 2 if steps[:1] == ["api"] else 3
        api_version, rest = "/".join(steps[1:length]), steps[length:]
        if api_version not in self._resources:
            return None
        return self._lookup(api_version, rest) if rest else self._kinds(api_version)

    def _groups(self) -> Json:
        versions = defaultdict(list)
        for api_version in self._resources:
            if "/" in api_version:
                group, version = api_version.split("/")
                versions[group].append({"groupVersion": api_version, "version": version})
        groups = [{"name": name, "versions": each, "preferredVersion": each[0]} for name, each in versions.items()]
        return {"kind": "APIGroupList", "apiVersion": "v1", "groups": groups}

    def _kinds(self, api_version: str) -> Json:
        resources = [
            {"name": one.plural, "kind": one.kind, "namespaced": one.namespaced} for one in self._resources[api_version]
        ]
        return {"kind": "APIResourceList", "groupVersion": api_version, "resources": resources}

    def _lookup(self, api_version: str, steps: list[str]) -> Json | None:
        namespace = ""
        if len(steps) > 2 and steps[0] == "namespaces":
            namespace, steps = steps[1], steps[2:]
        resource = next((one for one in self._resources[api_version] if one.plural == steps[0]), None)
        if resource is None or len(steps) > 2:
            return None
        question = Question(resource, namespace, "".join(steps[1:]))
        self.asked.add(question)
        try:
            found = self._look(question) if self._look else []
        except ReconcilerError as error:
            self.failure, found = error, []
        if question.name:
            return next(iter(found), None)
        return {"apiVersion": api_version, "kind": f"{resource.kind}List", "metadata": {}, "items": found}


@contextmanager
def serving(answers: Answers) -> Iterator[bytes]:
    """Yield a kubeconfig for a server that lasts as long as the block. Its path keeps the machine's other users out."""
    token = secrets.token_hex(16)

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        wbufsize = -1
        disable_nagle_algorithm = True

        def do_GET(self) -> None:
            given, *steps = map(unquote, self.path.partition("?")[0].strip("/").split("/"))
            found = answers.to(steps) if secrets.compare_digest(given.encode(), token.encode()) else None
            body = json.dumps(found or _NOT_FOUND).encode()
            self.send_response(200 if found else 404)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, format: str, *args: object) -> None:
            pass

    with _Server(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield _kubeconfig(f"http://127.0.0.1:{server.server_address[1]}/{token}")
        finally:
            server.shutdown()


class _Server(ThreadingHTTPServer):
    request_queue_size = 1024
    """Helm asks for every API group at once."""

    def handle_error(self, request: object, client_address: object) -> None:
        """Helm drops its connections as it exits, and reports any request that fails before then."""


def _kubeconfig(url: str) -> bytes:
    contexts = [{"name": "chart", "context": {"cluster": "chart"}}]
    clusters = [{"name": "chart", "cluster": {"server": url}}]
    return json.dumps({"current-context": "chart", "contexts": contexts, "clusters": clusters}).encode()
