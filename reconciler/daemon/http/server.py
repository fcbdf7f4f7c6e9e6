"""An HTTP server for one function from request to reply."""

import logging
import threading
from collections.abc import Callable, Iterable
from http import HTTPStatus
from typing import Any, NamedTuple
from wsgiref.types import StartResponse, WSGIEnvironment

from waitress.server import create_server

from reconciler.daemon.flags import Address
from reconciler.model.errors import ReconcilerError

log = logging.getLogger(__name__)

BODY_BYTES = 5 * 1024 * 1024
_HEADERS = (
    ("Cache-Control", "no-store"),
    ("X-Content-Type-Options", "nosniff"),
    ("Referrer-Policy", "no-referrer"),
    (
        "Content-Security-Policy",
        "default-src 'none'; style-src 'self'; script-src 'self'; connect-src 'self'; img-src data:; "
        "form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    ),
)


class Reply(NamedTuple):
    status: int
    body: bytes
    content_type: str = "text/plain"
    headers: tuple[tuple[str, str], ...] = ()


def listen(what: str, address: Address, answer: Callable[[WSGIEnvironment], Reply]) -> None:
    """Serve on another thread, for as long as the process lives."""

    def application(request: WSGIEnvironment, start: StartResponse) -> Iterable[bytes]:
        status, body, content_type, headers = answer(request)
        own = [("Content-Type", f"{content_type}; charset=utf-8"), ("Content-Length", str(len(body)))]
        start(f"{status} {HTTPStatus(status).phrase}", [*own, *headers, *_HEADERS])
        return [] if request["REQUEST_METHOD"] == "HEAD" else [body]

    host, port = address
    limits: dict[str, Any] = {"max_request_body_size": BODY_BYTES, "channel_timeout": 20, "cleanup_interval": 5}
    try:
        # Watches and pools can take the descriptors below 1024, which are all that select() can wait on.
        server: Any = create_server(application, host=host, port=port, asyncore_use_poll=True, ident="", **limits)
    except (OSError, ValueError) as error:
        raise ReconcilerError(f"Cannot listen on {host}:{port}: {error}. Choose another address.") from None
    threading.Thread(target=server.run, name=what, daemon=True).start()
    port = server.effective_listen[0][1] if hasattr(server, "effective_listen") else server.effective_port
    log.info("Serving %s on http://%s:%s", what, f"[{host}]" if ":" in host else host, port)
