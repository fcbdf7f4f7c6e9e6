"""The commands about one deployed app."""

from typing import Annotated

from typer import Argument, Option

import reconciler
from reconciler.cli import options as o
from reconciler.cli.console import finish, show_progress, write


def status(
    app: o.OneApp,
    context: o.Context = None,
    kubeconfig: o.Kubeconfig = None,
    state_namespace: o.StateNamespace = o.STATE_NAMESPACE,
    output: o.PlainOutput = "text",
    quiet: o.Quiet = False,
) -> None:
    """Show an app's revision and any pending deploy."""
    from reconciler.report.record import record_json, status_text

    show_progress(quiet)
    record = reconciler.status(reconciler.Clusters(kubeconfig, state_namespace), app, context)
    write(record_json(record) if output == "json" else status_text(record))


def history(
    app: o.OneApp,
    context: o.Context = None,
    kubeconfig: o.Kubeconfig = None,
    state_namespace: o.StateNamespace = o.STATE_NAMESPACE,
    output: o.PlainOutput = "text",
    quiet: o.Quiet = False,
) -> None:
    """List an app's recent deploys."""
    from reconciler.report.record import history_text, record_json

    show_progress(quiet)
    record = reconciler.status(reconciler.Clusters(kubeconfig, state_namespace), app, context)
    write(record_json(record) if output == "json" else history_text(record))


def rollback(
    app: o.OneApp,
    repo: Annotated[
        str | None, Argument(metavar="[REPO]", help="[default: where the app was last synced from]")
    ] = None,
    to: Annotated[
        str, Option("--to", metavar="DEPLOY", help="A number or revision from the history.  [default: the one before]")
    ] = "",
    context: o.Context = None,
    kubeconfig: o.Kubeconfig = None,
    state_namespace: o.StateNamespace = o.STATE_NAMESPACE,
    output: o.Output = "text",
    approve: o.Approve = None,
    no_wait: o.NoWait = False,
    timeout: o.Timeout = "5m",
    no_status_commit: o.NoStatusCommit = False,
    quiet: o.Quiet = False,
) -> None:
    """Return an app to an earlier deploy.

    It stays there until a sync, or a commit that changes its objects.
    """
    show_progress(quiet)
    project = reconciler.Project.of_app(app, reconciler.Clusters(kubeconfig, state_namespace), context, repo)
    outcome = project.rollback(
        to, approve=approve or (), wait=not no_wait, timeout=o.duration(timeout), status_commit=not no_status_commit
    )
    finish([outcome], output)


def suspend(
    app: o.OneApp,
    context: o.Context = None,
    kubeconfig: o.Kubeconfig = None,
    state_namespace: o.StateNamespace = o.STATE_NAMESPACE,
    quiet: o.Quiet = False,
) -> None:
    """Stop syncing an app, ending any health wait."""
    show_progress(quiet)
    reconciler.suspend(reconciler.Clusters(kubeconfig, state_namespace), app, context)
    write(f"App {app} is suspended: nothing is deployed or repaired until `reconciler resume --app {app}`.\n")


def resume(
    app: o.OneApp,
    context: o.Context = None,
    kubeconfig: o.Kubeconfig = None,
    state_namespace: o.StateNamespace = o.STATE_NAMESPACE,
    quiet: o.Quiet = False,
) -> None:
    """Let a suspended app sync again."""
    show_progress(quiet)
    reconciler.resume(reconciler.Clusters(kubeconfig, state_namespace), app, context)
    write(f"App {app} is resumed.\n")
