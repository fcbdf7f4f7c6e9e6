"""Whether a webhook comes from someone who knows the secret. Its payload is never read: it only causes a fetch."""

import hmac
from collections.abc import Callable
from urllib.parse import unquote_to_bytes
from wsgiref.types import WSGIEnvironment

from reconciler.daemon.http.server import Reply


def proven(secret: str, request: WSGIEnvironment, body: bytes) -> bool:
    proofs = {
        "HTTP_X_HUB_SIGNATURE_256": b"sha256=" + _signature(secret, body),
        "HTTP_X_GITEA_SIGNATURE": _signature(secret, _payload(request, body)),
        "HTTP_X_GITLAB_TOKEN": secret.encode(),
    }
    # WSGI gives a header's bytes as Latin-1.
    return any(hmac.compare_digest(request.get(name, "").encode("latin-1"), proof) for name, proof in proofs.items())


def _signature(secret: str, signed: bytes) -> bytes:
    return hmac.new(secret.encode(), signed, "sha256").hexdigest().encode()


def _payload(request: WSGIEnvironment, body: bytes) -> bytes:
    """Return what Gitea and Forgejo sign, which in a form is the value of its one field. GitHub signs the body."""
    if not request.get("CONTENT_TYPE", "").startswith("application/x-www-form-urlencoded"):
        return body
    return unquote_to_bytes(body.removeprefix(b"payload=").replace(b"+", b" "))


def receive(secret: str, request: WSGIEnvironment, fetch: Callable[[], None]) -> Reply:
    if not secret:
        return Reply(403, b"Webhooks are off. Set RECONCILER_WEBHOOK_SECRET for the daemon, and on the forge.\n")
    if not proven(secret, request, request["wsgi.input"].read()):
        return Reply(401, b"The signature or token does not match RECONCILER_WEBHOOK_SECRET.\n")
    fetch()
    return Reply(202, b"Accepted.\n")
