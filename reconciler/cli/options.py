"""The arguments that several commands take."""

import os
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import click
from click import Choice, argument, option

from reconciler.cli.console import show_progress
from reconciler.model.units import seconds, seconds_or_zero

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]


def _together(*decorators: Decorator) -> Decorator:
    return lambda command: reduce(lambda inner, decorate: decorate(inner), reversed(decorators), command)


def flag(name: str, meaning: str) -> Decorator:
    return option(name, is_flag=True, help=meaning)


def duration(name: str, default: str | None, meaning: str, read: Callable[[str], float] = seconds) -> Decorator:
    def parse(_: click.Context, __: click.Parameter, text: str | None) -> float | None:
        try:
            return None if text is None else read(text)
        except ValueError as error:
            raise click.BadParameter(str(error)) from None

    return option(name, metavar="DURATION", default=default, callback=parse, help=meaning)


def once(*names: str, **settings: Any) -> Decorator:
    """Return an option that says what to act on. Of two values, dropping one in silence could pick the wrong one."""

    def only(_: click.Context, __: click.Parameter, given: tuple[str, ...]) -> str | None:
        if len(set(given)) > 1:
            raise click.BadParameter("it was given twice, with different values. Run the command once for each.")
        return given[0] if given else None

    return option(*names, multiple=True, callback=only, **settings)


def output(*forms: str) -> Decorator:
    return option("--output", "-o", type=Choice(["text", "json", *forms]), default="text", help="The result's form.")


def _app_names(context: click.Context, _: click.Parameter, typed: str, *, upward: bool) -> list[str]:
    """Return the names that a shell may complete. Only a folder is read, so a key press fetches nothing."""
    import reconciler
    from reconciler.api.whereabouts import listing_folders

    # Click stops parsing at the option that lacks its value, and leaves REPO among the rest.
    repo = next(iter(context.args), context.params.get("repo") or ".")
    included = {tool: context.params.get(tool) for tool in ("flux", "argocd")}
    if not os.path.isdir(repo):
        return []
    if upward:
        repo = str(next(listing_folders(repo), repo))
    try:
        with reconciler.Project(repo, flux=included["flux"], argocd=included["argocd"]) as project:
            return [app.name for app in project.apps().all if app.name.startswith(typed)]
    except reconciler.ReconcilerError:
        return []


def _apps(meaning: str, *, required: bool = False, upward: bool = False) -> Decorator:
    """Return the option for apps. `upward` is for commands that look for reconciler.yaml in parent folders too."""
    names = partial(_app_names, upward=upward)
    return option("--app", "-a", metavar="NAME", multiple=True, required=required, shell_complete=names, help=meaning)


cluster = _together(
    once("--context", metavar="NAME", help="The kube context."),
    option("--kubeconfig", metavar="FILE", help="Found as by kubectl if not given."),
    option(
        "--state-namespace",
        metavar="NS",
        default="reconciler-system",
        envvar="RECONCILER_STATE_NAMESPACE",
        help="Where app state is kept.",
    ),
)
selection = _together(
    argument("repo", default="."),
    _apps("An app; may be repeated. Needed without a reconciler.yaml."),
    once("--path", metavar="DIR", help="The app's folder, if it is not the root."),
    option("--namespace", "-n", metavar="NS", help="For objects that name none."),
    once("--ref", metavar="REF", help="A branch, tag or commit."),
    once("--flux", metavar="DIR", help="Take the apps from Flux's objects in this folder."),
    once("--argocd", metavar="DIR", help="Take the apps from Argo CD's objects in this folder."),
    cluster,
)
deployed_apps = _together(
    argument("repo", required=False),
    _apps("An app; may be repeated.", required=True, upward=True),
    cluster,
)
any_deployed_apps = _together(
    argument("repo", required=False), _apps("An app; may be repeated. The default is every app.", upward=True), cluster
)
forge = _together(
    option("--forge", type=Choice(["github", "gitlab", "gitea"]), help="The forge that hosts the repository."),
    option("--forge-url", metavar="URL", help="Its address, if it is self-hosted."),
    option("--forge-repo", metavar="OWNER/NAME", help="The repository there."),
)
approve = option("--approve", metavar="OBJECT", multiple=True, help="Approve a held change, as Kind/namespace/name.")
signers = option(
    "--signers", metavar="FILE", envvar="RECONCILER_SIGNERS", help="Trust only commits signed by these public keys."
)
confirm_move = flag("--confirm-move", "Accept another repository, branch, history, path or default namespace.")
timeout = duration("--timeout", "5m", "The time allowed without progress.")
no_status_commit = flag("--no-status-commit", "Do not commit to reconciler/status.")
deploying = _together(
    timeout,
    duration("--soak", None, "How long new pods must stay up: RECONCILER_SOAK, or 30s.", seconds_or_zero),
    no_status_commit,
    signers,
)
no_wait = flag("--no-wait", "Do not wait for health, and so never revert.")
quiet = option(
    "--quiet",
    "-q",
    is_flag=True,
    expose_value=False,
    callback=lambda _, __, given: show_progress(given),
    help="Show no progress.",
)
