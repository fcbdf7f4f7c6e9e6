"""The command that keeps running."""

import os
from typing import Any

import click

from reconciler.cli import options as o


def _address(name: str, meaning: str) -> o.Decorator:
    def parse(_: click.Context, __: click.Parameter, text: str | None) -> tuple[str, int] | None:
        if text is None:
            return None
        host, _colon, port = text.rpartition(":")
        if not (host and port.isascii() and port.isdigit() and int(port) < 65536):
            raise click.BadParameter("write HOST:PORT, such as 127.0.0.1:8080, or 0.0.0.0:8080 for every address.")
        return host.strip("[]"), int(port)

    return click.option(name, metavar="HOST:PORT", callback=parse, help=meaning)


@click.command()
@o.selection
@o.duration("--interval", "30s", "How often git is polled.")
@_address("--listen", "Serve /webhook, /healthz, /readyz and /metrics.")
@_address("--ui", "Serve the status page.")
@click.option("--ui-host", metavar="NAME", multiple=True, help="A host name that the page answers to; may be repeated.")
@o.flag("--ui-no-token", "Serve the page beyond loopback with no RECONCILER_UI_TOKEN.")
@o.forge
@o.deploying
@o.flag("--plan-only", "Comment on pull requests, and deploy nothing.")
@click.option("--log-format", type=click.Choice(["text", "json"]), default="text", help="The log's form.")
@o.quiet
def run(no_status_commit: bool, log_format: str, **given: Any) -> None:
    """Keep deploying commits and repairing drift.

    REPO is a path or a git URL. With --forge, it also plans pull requests and sets commit statuses.
    """
    from reconciler.api.options import soak_or_default
    from reconciler.api.selection import Selection
    from reconciler.daemon import logs
    from reconciler.daemon.flags import Flags
    from reconciler.daemon.http import access
    from reconciler.daemon.service import serve

    selection = Selection(*map(given.pop, Selection._fields))
    forge = given.pop("forge"), given.pop("forge_url"), given.pop("forge_repo")
    token = os.environ.get(access.TOKEN, "").strip()
    given["ui"] = access.page(given["ui"], given.pop("ui_host"), token, no_token=given.pop("ui_no_token"))
    logs.configure(as_json=log_format == "json")
    serve(
        Flags(
            selection=selection,
            soak=soak_or_default(given.pop("soak")),
            status_commits=not no_status_commit,
            forge=forge if any(forge) else None,
            webhook_secret=os.environ.get("RECONCILER_WEBHOOK_SECRET", "").strip(),
            **given,
        )
    )
