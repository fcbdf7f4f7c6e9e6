"""The arguments that several commands take."""

from typing import Annotated, Literal

from typer import Argument, BadParameter, Option

from reconciler.model.duration import seconds


def duration(text: str) -> float:
    try:
        return seconds(text)
    except ValueError as error:
        raise BadParameter(str(error)) from None


Repo = Annotated[str, Argument(metavar="[REPO]", help="A path or a git URL.")]
AppName = Annotated[str | None, Option("--app", metavar="NAME", help="The app. Needed without a reconciler.yaml.")]
OneApp = Annotated[str, Option("--app", metavar="NAME", help="The app.")]
AppPath = Annotated[str | None, Option("--path", metavar="DIR", help="The app's folder.  [default: the root]")]
Namespace = Annotated[str | None, Option("--namespace", "-n", metavar="NS", help="For objects that name none.")]
Ref = Annotated[str | None, Option("--ref", metavar="REF", help="A branch, tag or commit.")]
Context = Annotated[str | None, Option("--context", metavar="NAME", help="The kube context.")]
Kubeconfig = Annotated[str | None, Option("--kubeconfig", metavar="FILE", help="[default: as for kubectl]")]
StateNamespace = Annotated[
    str, Option("--state-namespace", metavar="NS", envvar="RECONCILER_STATE_NAMESPACE", help="Where app state is kept.")
]
Format = Literal["text", "json", "markdown"]
Output = Annotated[Format, Option("--output", "-o", help="The form of the result.")]
PlainOutput = Annotated[Literal["text", "json"], Option("--output", "-o", help="The form of the result.")]
Quiet = Annotated[bool, Option("--quiet", "-q", help="Show no progress.")]
Approve = Annotated[
    list[str] | None, Option("--approve", metavar="OBJECT", help="Approve a held change, as Kind/namespace/name.")
]
ConfirmMove = Annotated[
    bool, Option("--confirm-move", help="Accept that the app's repository, path or default namespace has changed.")
]
NoWait = Annotated[bool, Option("--no-wait", help="Do not wait for health, and so never revert.")]
Timeout = Annotated[str, Option("--timeout", metavar="DURATION", help="The time allowed without progress.")]
NoStatusCommit = Annotated[bool, Option("--no-status-commit", help="Do not commit to reconciler/status.")]
Forge = Annotated[
    Literal["github", "gitlab", "gitea"] | None, Option("--forge", help="The forge that hosts the repository.")
]
ForgeUrl = Annotated[str | None, Option("--forge-url", metavar="URL", help="Its address, if it is self-hosted.")]
ForgeRepo = Annotated[str | None, Option("--forge-repo", metavar="OWNER/NAME", help="The repository there.")]

STATE_NAMESPACE = "reconciler-system"
