"""Who is shown the status page."""

import base64

import pytest

from reconciler.daemon.http import access
from reconciler.daemon.http.server import Reply
from reconciler.model.errors import UsageError


def status(settings, **headers):
    return access.guarded(
        settings, lambda _: Reply(200, b""), {f"HTTP_{name.upper()}": value for name, value in headers.items()}
    ).status


@pytest.mark.parametrize(
    ("host", "expected"),
    [
        *((host, 200) for host in ("localhost:1", "127.0.0.1", "[::1]:80", "Status.Example.com.:443", "192.0.2.1:81")),
        *((host, 421) for host in ("other.example.com", "localhost.example.com", "", "localhost@x", "192.0.2.2")),
    ],
)
def test_it_answers_only_to_loopback_its_address_and_the_names_that_it_was_given(host, expected):
    assert status(access.page(("192.0.2.1", 81), ["status.example.com:8443"], "", no_token=True), host=host) == expected


def test_a_token_is_taken_as_a_password_or_a_bearer_and_nothing_else_is():
    settings = access.page(("0.0.0.0", 81), [], "pä:ss", no_token=False)
    right, wrong = ("Basic " + base64.b64encode(text.encode()).decode() for text in ("kim:pä:ss", "pä:ss"))
    given = (right, "Bearer " + "pä:ss".encode().decode("latin-1"), wrong, "Bearer ", "Basic é", "")
    assert [status(settings, host="localhost", authorization=one) for one in given] == [200, 200, 401, 401, 401, 401]


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "192.0.2.1", "status.example.com"])
def test_beyond_loopback_it_needs_a_token_or_the_choice_of_none(host):
    with pytest.raises(UsageError, match="RECONCILER_UI_TOKEN"):
        access.page((host, 81), [], "", no_token=False)
