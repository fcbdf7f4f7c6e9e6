"""Who may see the status page: those who call it by a name that it was given, and who have its token."""

import base64
import hmac
import ipaddress
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from wsgiref.types import WSGIEnvironment

from reconciler.daemon.flags import Address, Page
from reconciler.daemon.http.server import Reply
from reconciler.model.errors import UsageError

TOKEN = "RECONCILER_UI_TOKEN"
_HOST = re.compile(r"(?:\[([0-9a-f:.]+)\]|([a-z0-9_.-]+?)\.?)(?::[0-9]+)?")


def page(address: Address | None, hosts: Sequence[str], token: str, *, no_token: bool) -> Page | None:
    """Return the page's settings. Raises UsageError if they would open it to a network by accident."""
    if address is None:
        if hosts or no_token:
            raise UsageError("--ui-host and --ui-no-token are for the status page. Serve it with --ui HOST:PORT.")
        return None
    if token and no_token:
        raise UsageError(f"{TOKEN} is set, and --ui-no-token is given. Drop one of them.")
    if not (token or no_token or _is_loopback(address[0].lower())):
        raise UsageError(
            f"--ui {address[0]} can be reached from other machines. Set {TOKEN}, or give --ui-no-token if a proxy "
            "asks for a login."
        )
    for host in hosts:
        if _name_in(host) is None:
            raise UsageError(f"--ui-host: {host!r} is not a host name. Write it as in status.example.com.")
    return Page(address, tuple(filter(None, map(_name_in, hosts))), token)


def guarded(settings: Page, answer: Callable[[WSGIEnvironment], Reply], request: WSGIEnvironment) -> Reply:
    """Answer a request that may see the page. Another site's name can be pointed at this address, even on loopback."""
    name = _name_in(request.get("HTTP_HOST", ""))
    if name is None or not (_is_loopback(name) or name in (settings.address[0].lower(), *settings.hosts)):
        return Reply(421, b"The status page is not served under this name. Give the daemon --ui-host NAME.\n")
    if settings.token and not hmac.compare_digest(_token_in(request), settings.token.encode(errors="surrogateescape")):
        asking = (("WWW-Authenticate", 'Basic realm="reconciler", charset="UTF-8"'),)
        return Reply(401, b"Give the page's token as the password, with any user name.\n", headers=asking)
    return answer(request)


def _name_in(host: str) -> str | None:
    found = _HOST.fullmatch(host.lower())
    return (found[1] or found[2]) if found else None


def _is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host == "localhost"


def _token_in(request: WSGIEnvironment) -> bytes:
    scheme, _, given = str(request.get("HTTP_AUTHORIZATION", "")).partition(" ")
    if scheme.lower() == "bearer":
        return given.strip().encode("latin-1")
    with suppress(ValueError):
        return base64.b64decode(given).partition(b":")[2]
    return b""
