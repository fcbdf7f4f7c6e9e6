"""The commands that read a repository."""

from typing import Annotated

from typer import Option

import reconciler
from reconciler.cli import options as o
from reconciler.cli.console import color, finish, show_progress


def plan(
    repo: o.Repo = ".",
    app: o.AppName = None,
    path: o.AppPath = None,
    namespace: o.Namespace = None,
    ref: o.Ref = None,
    context: o.Context = None,
    kubeconfig: o.Kubeconfig = None,
    state_namespace: o.StateNamespace = o.STATE_NAMESPACE,
    output: o.Output = "text",
    full: Annotated[bool, Option("--full", help="Dry-run every object, taking no shortcut.")] = False,
    approve: o.Approve = None,
    confirm_move: o.ConfirmMove = False,
    quiet: o.Quiet = False,
) -> None:
    """Show what a sync would do, changing nothing.

    A path is read from its working tree unless --ref is given.
    """
    show_progress(quiet)
    clusters = reconciler.Clusters(kubeconfig, state_namespace)
    project = reconciler.Project(
        repo, app=app, path=path, namespace=namespace, ref=ref, context=context, clusters=clusters
    )
    finish(project.plan(full=full, approve=approve or (), confirm_move=confirm_move), output)


def sync(
    repo: o.Repo = ".",
    app: o.AppName = None,
    path: o.AppPath = None,
    namespace: o.Namespace = None,
    ref: o.Ref = None,
    context: o.Context = None,
    kubeconfig: o.Kubeconfig = None,
    state_namespace: o.StateNamespace = o.STATE_NAMESPACE,
    output: o.Output = "text",
    approve: o.Approve = None,
    no_wait: o.NoWait = False,
    timeout: o.Timeout = "5m",
    no_status_commit: o.NoStatusCommit = False,
    confirm_move: o.ConfirmMove = False,
    ignore_windows: Annotated[bool, Option("--ignore-windows", help="Deploy outside the app's windows.")] = False,
    quiet: o.Quiet = False,
) -> None:
    """Deploy a commit.

    It waits for health, prunes after it, and reverts a deploy that fails.
    """
    show_progress(quiet)
    clusters = reconciler.Clusters(kubeconfig, state_namespace)
    project = reconciler.Project(
        repo, app=app, path=path, namespace=namespace, ref=ref, context=context, clusters=clusters
    )
    outcomes = project.sync(
        approve=approve or (),
        wait=not no_wait,
        timeout=o.duration(timeout),
        status_commit=not no_status_commit,
        confirm_move=confirm_move,
        ignore_windows=ignore_windows,
    )
    finish(outcomes, output)


def validate(
    repo: o.Repo = ".",
    app: o.AppName = None,
    path: o.AppPath = None,
    namespace: o.Namespace = None,
    ref: o.Ref = None,
    context: Annotated[str | None, Option("--context", hidden=True)] = None,
    kubeconfig: Annotated[str | None, Option("--kubeconfig", hidden=True)] = None,
    output: o.PlainOutput = "text",
    quiet: o.Quiet = False,
) -> None:
    """Check manifests, configuration and policies, with no cluster."""
    from reconciler.report.text import validation_text

    show_progress(quiet)
    outcomes = reconciler.Project(repo, app=app, path=path, namespace=namespace, ref=ref, context=context).validate()
    finish(outcomes, output, validation_text(outcomes, color()))
