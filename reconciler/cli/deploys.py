"""The commands that read a repository."""

from typing import Annotated

from typer import Option

import reconciler
from reconciler.cli import options as o
from reconciler.cli.console import color, finish, show_progress
from reconciler.model.errors import ReconcilerError, UsageError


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
    pr: Annotated[
        int | None, Option("--pr", metavar="N", min=1, help="Plan this pull request's merge, and comment on it.")
    ] = None,
    forge: o.Forge = None,
    forge_url: o.ForgeUrl = None,
    forge_repo: o.ForgeRepo = None,
    quiet: o.Quiet = False,
) -> None:
    """Show what a sync would do, changing nothing.

    A path is read from its working tree unless --ref is given.
    """
    show_progress(quiet)
    clusters = reconciler.Clusters(kubeconfig, state_namespace)
    selection = {"app": app, "path": path, "namespace": namespace, "ref": ref, "context": context}
    if not pr:
        if forge or forge_url or forge_repo:
            raise UsageError("The forge flags are for a pull request. Name it with --pr N.")
        project = reconciler.Project(repo, clusters=clusters, **selection)
        finish(project.plan(full=full, approve=approve or (), confirm_move=confirm_move), output)
    if full or approve or confirm_move:
        raise UsageError("--pr shows what a merge alone would do. Drop --full, --approve and --confirm-move.")
    from reconciler.api import pulls

    connected = pulls.connect(forge, forge_url, forge_repo)
    project = reconciler.Project(pulls.repository_at(repo, connected), clusters=clusters, **selection)
    review = pulls.PullRequests(project, connected).review_number(pr)
    if review.refusal:
        raise ReconcilerError(review.refusal)
    finish(review.outcomes, output, public=True)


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
