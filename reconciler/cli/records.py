"""The commands about one deployed app."""

from typing import Any

import click

import reconciler
from reconciler.cli import options as o
from reconciler.cli.console import finish, write


@click.command()
@o.one_app
@o.cluster
@o.output()
@o.quiet
def status(app: str, context: str | None, output: str, **cluster: Any) -> None:
    """Show an app's revision and any pending deploy."""
    from reconciler.report.record import record_json, status_text

    record = reconciler.status(reconciler.Clusters(**cluster), app, context)
    write(record_json(record) if output == "json" else status_text(record))


@click.command()
@o.one_app
@o.cluster
@o.output()
@o.quiet
def history(app: str, context: str | None, output: str, **cluster: Any) -> None:
    """List an app's recent deploys."""
    from reconciler.report.record import history_text, record_json

    record = reconciler.status(reconciler.Clusters(**cluster), app, context)
    write(record_json(record) if output == "json" else history_text(record))


@click.command()
@click.argument("repo", required=False)
@o.one_app
@click.option("--to", metavar="DEPLOY", default="", help="A number or revision from the history.")
@o.cluster
@o.output("markdown")
@o.approve
@o.no_wait
@o.deploying
@o.quiet
def rollback(
    repo: str | None,
    app: str,
    to: str,
    context: str | None,
    output: str,
    approve: tuple[str, ...],
    no_wait: bool,
    timeout: float,
    no_status_commit: bool,
    **cluster: Any,
) -> None:
    """Return an app to an earlier deploy.

    That is the good one before this, unless --to names another. It stays there until a sync, or a commit that changes
    its objects. REPO defaults to where the app was last synced from.
    """
    project = reconciler.Project.of_app(app, reconciler.Clusters(**cluster), context, repo)
    outcome = project.rollback(
        to, approve=approve, wait=not no_wait, timeout=timeout, status_commit=not no_status_commit
    )
    finish([outcome], output)


@click.command()
@o.one_app
@o.cluster
@o.quiet
def suspend(app: str, context: str | None, **cluster: Any) -> None:
    """Stop syncing an app, ending any health wait."""
    reconciler.suspend(reconciler.Clusters(**cluster), app, context)
    write(f"App {app} is suspended: nothing is deployed or repaired until `reconciler resume --app {app}`.\n")


@click.command()
@o.one_app
@o.cluster
@o.quiet
def resume(app: str, context: str | None, **cluster: Any) -> None:
    """Let a suspended app sync again."""
    reconciler.resume(reconciler.Clusters(**cluster), app, context)
    write(f"App {app} is resumed.\n")
