"""A proxy on loopback before the sandbox's API server, which counts, delays and breaks requests."""

import http.client
import json
import socket
import threading
from contextlib import closing, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

import yaml

from reconciler.cluster.connect import Connection

DROP = "drop the connection before the server sees the request"
LOSE = "let the server act, and lose its reply"


class Request(NamedTuple):
    method: str
    path: str
    user: str = ""
    """Whom it impersonates."""

    @property
    def watch(self):
        return "watch=true" in self.path

    @property
    def is_list(self):
        return self.method == "GET" and "limit=" in self.path

    @property
    def dry_run(self):
        return "dryRun=All" in self.path


class Proxy:
    """`fault` is given each request, and returns None, DROP, LOSE or an HTTP status to answer with.

    Clients of `kubeconfig` have the credentials of the kubeconfig that the proxy was given.
    """

    def __init__(self, upstream, folder):
        self.requests = []
        self.fault = lambda request: None
        self._watches = set()
        self._ending = set()
        connection = Connection(upstream)
        self._address, self._credentials = urlsplit(connection.host).netloc, dict(connection.login().headers)
        self._tls = connection.pool.connection_pool_kw["ssl_context"]
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.proxy = self
        config = yaml.safe_load(Path(upstream).read_text())
        config["clusters"][0]["cluster"] = {"server": f"http://127.0.0.1:{self._server.server_port}"}
        config["users"][0]["user"] = {"token": "added-by-the-proxy"}
        self.kubeconfig = Path(folder, f"kubeconfig-{self._server.server_port}")
        self.kubeconfig.write_text(json.dumps(config))

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=[0.05], daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()
        self.break_watches()

    @property
    def watching(self):
        """How many watches are open."""
        return len(self._watches)

    def break_watches(self):
        for upstream in list(self._watches):
            with suppress(OSError):
                socket.socket.shutdown(upstream, socket.SHUT_RDWR)

    def end_watches(self):
        """End each with a complete reply, as an API server does when it shuts down gracefully."""
        self._ending |= self._watches
        self.break_watches()


class _Server(ThreadingHTTPServer):
    request_queue_size = 128

    def handle_error(self, *_):
        """Clients are killed in mid-request, and so is the API server."""


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        proxy = self.server.proxy
        with closing(http.client.HTTPSConnection(proxy._address, context=proxy._tls)) as self.upstream:
            super().handle()

    def log_message(self, *_):
        pass

    def relay(self):
        proxy, request = self.server.proxy, Request(self.command, self.path, self.headers.get("Impersonate-User", ""))
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        proxy.requests.append(request)
        fault = proxy.fault(request)
        if isinstance(fault, int):
            status = {"kind": "Status", "code": fault, "message": f"injected {fault}"}
            return self.reply(fault, [("Content-Type", "application/json")], json.dumps(status).encode())
        if fault != DROP:
            headers = {name: value for name, value in self.headers.items() if name not in ("Host", "Authorization")}
            self.upstream.request(self.command, self.path, body, headers | proxy._credentials)
            response = self.upstream.getresponse()
        if fault:
            self.close_connection = True
        elif request.watch and response.status == 200:
            self.stream(proxy, response)
        else:
            kept = ("Content-Type", "Content-Encoding", "Warning", "Retry-After")
            self.reply(response.status, [pair for pair in response.getheaders() if pair[0] in kept], response.read())
        return None

    def reply(self, status, headers, body):
        self.send_response(status)
        for name, value in (*headers, ("Content-Length", len(body))):
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def stream(self, proxy, response):
        self.close_connection = True
        self.send_response(200)
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        proxy._watches.add(upstream := self.upstream.sock)
        try:
            while chunk := response.read1(1 << 16):
                self.wfile.write(b"%x\r\n%b\r\n" % (len(chunk), chunk))
        except (OSError, http.client.HTTPException):
            if upstream not in proxy._ending:
                raise
        finally:
            proxy._watches.discard(upstream)
        self.wfile.write(b"0\r\n\r\n")

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = relay
