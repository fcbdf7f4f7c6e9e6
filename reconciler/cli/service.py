"""The command that keeps running."""

import os
from typing import Annotated, Literal

from typer import BadParameter, Option

from reconciler.cli import options as o


def _address(text: str | None, flag: str) -> tuple[str, int] | None:
    if text is None:
        return None
    host, colon, port = text.rpartition(":")
    if not (host and colon and port.isascii() and port.isdigit() and int(port) < 65536):
        raise BadParameter(
            "write HOST:PORT, such as 127.0.0.1:8080, or 0.0.0.0:8080 for every address.", None, None, flag
        )
    return host.strip("[]"), int(port)


def run(
    repo: o.Repo = ".",
    app: o.AppName = None,
    path: o.AppPath = None,
    namespace: o.Namespace = None,
    ref: o.Ref = None,
    context: o.Context = None,
    kubeconfig: o.Kubeconfig = None,
    state_namespace: o.StateNamespace = o.STATE_NAMESPACE,
    interval: Annotated[str, Option("--interval", metavar="DURATION", help="How often git is polled.")] = "30s",
    listen: Annotated[
        str | None, Option("--listen", metavar="HOST:PORT", help="Serve /webhook, /healthz, /readyz and /metrics.")
    ] = None,
    ui: Annotated[str | None, Option("--ui", metavar="HOST:PORT", help="Serve the status page.")] = None,
    forge: o.Forge = None,
    forge_url: o.ForgeUrl = None,
    forge_repo: o.ForgeRepo = None,
    timeout: o.Timeout = "5m",
    no_status_commit: o.NoStatusCommit = False,
    log_format: Annotated[Literal["text", "json"], Option("--log-format", help="The form of the log.")] = "text",
    quiet: o.Quiet = False,
) -> None:
    """Keep deploying commits and repairing drift.

    With --forge, it also plans pull requests and sets commit statuses.
    """
    from reconciler.api.revision import Selection
    from reconciler.daemon import logs
    from reconciler.daemon.service import serve
    from reconciler.daemon.settings import Settings

    settings = Settings(
        repo,
        Selection(app, path, namespace, context, ref),
        kubeconfig,
        state_namespace,
        o.duration(interval),
        o.duration(timeout),
        not no_status_commit,
        _address(listen, "--listen"),
        _address(ui, "--ui"),
        (forge, forge_url, forge_repo) if forge or forge_url or forge_repo else None,
        os.environ.get("RECONCILER_WEBHOOK_SECRET", "").strip(),
    )
    logs.configure(as_json=log_format == "json", quiet=quiet)
    serve(settings)
