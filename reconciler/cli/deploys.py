"""The commands that read a repository."""

from typing import TYPE_CHECKING, Any

import click

import reconciler
from reconciler.cli import options as o
from reconciler.cli.console import color, finish, write
from reconciler.model.errors import ReconcilerError, UsageError

if TYPE_CHECKING:
    from reconciler.source.git.repository import Repository


_summary = o.flag("--summary", "Leave out diffs and contents, and only count what is routine.")


def _wants_summary(select: dict[str, Any], output: str) -> bool:
    if (summary := bool(select.pop("summary"))) and output == "json":
        raise UsageError("--summary is for text and markdown. JSON always has every change, so drop one of the two.")
    return summary


def _project(repo: "str | Repository", kubeconfig: str, state_namespace: str, **select: Any) -> "reconciler.Project":
    return reconciler.Project(repo, clusters=reconciler.Clusters(kubeconfig, state_namespace), **select)


@click.command()
@o.selection
@o.output("markdown")
@_summary
@o.flag("--full", "Dry-run every object, taking no shortcut.")
@o.flag("--exit-code", "Exit with 4 if a sync would change something.")
@o.approve
@o.confirm_move
@o.signers
@click.option("--pr", metavar="N", type=click.IntRange(1), help="Plan this pull request's merge, and comment on it.")
@o.forge
@o.quiet
def plan(
    repo: str, output: str, full: bool, approve: tuple[str, ...], confirm_move: bool, pr: int | None, **select: Any
) -> None:
    """Show what a sync would do, changing nothing.

    REPO is a path or a git URL. A path is read from its working tree unless --ref is given.
    """
    forge_flags = [select.pop(name) for name in ("forge", "forge_url", "forge_repo")]
    if_changed = 4 if select.pop("exit_code") else 0
    summary = _wants_summary(select, output)
    if not pr:
        if any(forge_flags):
            raise UsageError("The forge flags are for a pull request. Name it with --pr N.")
        project, public = _project(repo, **select), output == "markdown"
        finish(
            project.plan(full=full, approve=approve, confirm_move=confirm_move, public=public),
            output,
            if_changed=if_changed,
            summary=summary,
        )
    if summary:
        raise UsageError("--pr prints the comment that it posts, which is never only a summary. Drop --summary.")
    if full or approve or confirm_move:
        raise UsageError("--pr shows what a merge alone would do. Drop --full, --approve and --confirm-move.")
    from reconciler.api.pulls import for_job, forge_set

    forge = forge_set.connect(*forge_flags)
    sources = for_job.pull_requests(_project(forge_set.repository_at(repo, forge), **select), forge, pr)
    reviews = [requests.review_number(pr) for requests in sources]
    if why := next(filter(None, (review.not_planned for review in reviews)), None):
        raise ReconcilerError(why)
    outcomes = [outcome for review in reviews for outcome in review.summary.all_outcomes]
    if output == "json":
        finish(outcomes, output, public=True, if_changed=if_changed)
    finish(
        outcomes,
        "text",
        "\n".join(review.summary.markdown(sources[0].branch) for review in reviews),
        if_changed=if_changed,
    )


@click.command()
@o.selection
@o.output("markdown")
@_summary
@o.approve
@o.no_wait
@o.deploying
@o.confirm_move
@o.flag("--ignore-windows", "Deploy outside the app's windows.")
@o.quiet
def sync(output: str, no_wait: bool, no_status_commit: bool, **select: Any) -> None:
    """Deploy a commit.

    REPO is a path or a git URL. It waits for health, prunes after it, and reverts a deploy that fails.
    """
    options = {name: select.pop(name) for name in ("approve", "timeout", "soak", "confirm_move", "ignore_windows")}
    summary = _wants_summary(select, output)
    outcomes = _project(**select).sync(wait=not no_wait, status_commit=not no_status_commit, **options)
    finish(outcomes, output, summary=summary)


@click.command()
@o.selection
@o.output()
@o.quiet
def validate(output: str, **select: Any) -> None:
    """Check manifests, configuration and policies, with no cluster."""
    from reconciler.report.text import validation_text

    outcomes = _project(**select).validate()
    finish(outcomes, output, validation_text(outcomes, color()))


@click.command()
@o.selection
@o.quiet
def render(**select: Any) -> None:
    """Print the objects as YAML, with secret values hidden.

    It uses no cluster. REPO is a path or a git URL. A path is read from its working tree unless --ref is given.
    """
    from reconciler.report.objects import documents

    faults = []
    for app, rendered in _project(**select).render(hide_secrets=True).items():
        if rendered.errors:
            faults += [f"app {app} cannot be rendered.", *(f"  {error}" for error in rendered.errors)]
        else:
            write("".join(documents(app, rendered)))
    if faults:
        raise ReconcilerError("\n".join(faults))


@click.command()
@o.selection
@o.output()
@o.quiet
def apps(output: str, **select: Any) -> None:
    """List the apps, with no cluster and no download."""
    from reconciler.report.apps import apps_json, apps_text

    found = _project(**select).apps()
    write(apps_json(found.selected, found.places) if output == "json" else apps_text(found.selected))
