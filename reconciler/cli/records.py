"""The commands about deployed apps."""

from typing import TYPE_CHECKING, Any

import click

import reconciler
from reconciler.cli import options as o
from reconciler.cli.console import color, finish, write
from reconciler.model.errors import UsageError

if TYPE_CHECKING:
    from reconciler.model.standing import Standing


def _find(
    clusters: "reconciler.Clusters", repo: str | None, app: tuple[str, ...], context: str | None
) -> list[tuple[str | None, "Standing"]]:
    """Return each app's context and record. All are found before any is acted on."""
    from reconciler.api.whereabouts import context_of
    from reconciler.model.standing import Standing

    found = []
    for name in dict.fromkeys(app):
        own = context_of(name, repo, context)
        record, connection = reconciler.status(clusters, name, own), clusters.reader(own).client.connection
        found.append((own, Standing(record=record, cluster=connection.name, server=connection.host)))
    return found


def _title(standing: "Standing") -> str:
    from reconciler.report.wording import cluster

    return f"App {standing.name} on {cluster(standing.cluster, standing.server)}"


@click.command()
@o.any_deployed_apps
@o.output()
@o.quiet
def status(repo: str | None, app: tuple[str, ...], context: str | None, output: str, **cluster: Any) -> None:
    """Show every app's health and commit, or what is wrong with one."""
    from datetime import UTC, datetime

    from reconciler.report.standing import listing_text, status_json, status_text

    clusters = reconciler.Clusters(**cluster)
    found, now = reconciler.standings(clusters, app, context, repo), datetime.now(UTC)
    if output == "json":
        write(status_json(found))
    elif app:
        write("\n".join(status_text(standing, now, color()) for standing in found))
    elif found:
        write(listing_text(found, now, color()))
    else:
        where = f"Namespace {clusters.state_namespace} of the cluster {clusters.reader(context).client.connection.name}"
        write(f"{where} has no record of any app. Check --context and --state-namespace.\n")


@click.command()
@o.deployed_apps
@o.output()
@o.quiet
def history(repo: str | None, app: tuple[str, ...], context: str | None, output: str, **cluster: Any) -> None:
    """List an app's recent deploys."""
    from reconciler.report.record import history_text, record_json

    apps = [standing for _, standing in _find(reconciler.Clusters(**cluster), repo, app, context)]
    if output == "json":
        write(record_json(apps))
    elif len(apps) == 1:
        write(history_text(apps[0]))
    else:
        write("\n".join(f"{_title(standing)}\n{history_text(standing)}" for standing in apps))


@click.command()
@o.deployed_apps
@o.once("--to", metavar="DEPLOY", help="A number or revision from the history.")
@o.output("markdown")
@o.approve
@o.no_wait
@o.deploying
@o.quiet
def rollback(
    repo: str | None,
    app: tuple[str, ...],
    to: str | None,
    context: str | None,
    output: str,
    approve: tuple[str, ...],
    no_wait: bool,
    timeout: float,
    soak: float | None,
    no_status_commit: bool,
    signers: str | None,
    **cluster: Any,
) -> None:
    """Return an app to an earlier deploy.

    That is the good one before this, unless --to names another. It stays there until a sync, or a commit that changes
    its objects. REPO defaults to where the app was last synced from.
    """
    if len(set(app)) > 1 and (to or approve):
        raise UsageError("--to and --approve are for one app. Roll the apps back one at a time.")
    clusters = reconciler.Clusters(**cluster)
    projects = [
        reconciler.Project.of_app(standing.record.app, clusters, own, repo, signers)
        for own, standing in _find(clusters, repo, app, context)
    ]
    options: dict[str, Any] = {
        "wait": not no_wait,
        "timeout": timeout,
        "soak": soak,
        "status_commit": not no_status_commit,
    }
    finish([project.rollback(to or "", approve=approve, **options) for project in projects], output)


@click.command()
@o.deployed_apps
@o.flag("--yes", "Delete all that needs no approval of its own.")
@o.approve
@o.flag("--keep-objects", "Delete only its state, and leave its objects running.")
@o.output("markdown")
@o.timeout
@o.signers
@o.no_status_commit
@o.quiet
def retire(
    repo: str | None, app: tuple[str, ...], context: str | None, output: str, no_status_commit: bool, **given: Any
) -> None:
    """Delete an app's objects, and then its state.

    With neither --yes nor --approve, it only shows the plan. REPO defaults to where the app was last synced from.
    """
    from reconciler.report.text import to_text

    if len(set(app)) > 1:
        raise UsageError("Retire one app at a time.")
    clusters = reconciler.Clusters(given.pop("kubeconfig"), given.pop("state_namespace"))
    ((own, standing),) = _find(clusters, repo, app, context)
    project = reconciler.Project.of_app(standing.record.app, clusters, own, repo, given.pop("signers"))
    outcome = project.retire(status_commit=not no_status_commit, **given)
    text = "" if given["keep_objects"] and not outcome.errors else to_text([outcome], color())
    if outcome.result == "synced" and not outcome.unfinished:
        text += f"{_title(standing)} is retired. If a reconciler.yaml still lists it, the next sync deploys it again.\n"
    elif not (given["yes"] or given["approve"] or outcome.errors):
        text += "Nothing was deleted. To retire the app, add --yes, and approve whatever is held.\n"
    elif not outcome.errors:
        text += f"{_title(standing)} is suspended until its retirement is finished, or it is resumed.\n"
    finish([outcome], output, text)


@click.command()
@o.deployed_apps
@o.quiet
def suspend(repo: str | None, app: tuple[str, ...], context: str | None, **cluster: Any) -> None:
    """Stop syncing an app, ending any health wait."""
    clusters = reconciler.Clusters(**cluster)
    for own, standing in _find(clusters, repo, app, context):
        name = reconciler.suspend(clusters, standing.record.app, own).app
        meaning = f"nothing is deployed or repaired until `reconciler resume --app {name}`"
        write(f"{_title(standing)} is suspended: {meaning}.\n")


@click.command()
@o.deployed_apps
@o.quiet
def resume(repo: str | None, app: tuple[str, ...], context: str | None, **cluster: Any) -> None:
    """Let a suspended app sync again."""
    clusters = reconciler.Clusters(**cluster)
    for own, standing in _find(clusters, repo, app, context):
        reconciler.resume(clusters, standing.record.app, own)
        write(f"{_title(standing)} is resumed.\n")
