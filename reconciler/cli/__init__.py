"""Arguments in, library call, report out. Commands import the library only when they run."""

import typer

from reconciler.cli import deploys, local, records, service
from reconciler.cli.console import guarded

program = typer.Typer(
    name="reconciler",
    help="Deploys a git repository to Kubernetes, and says beforehand what each change will do to what is running.",
    epilog="Exit status: 0 done, 1 failed or invalid, 2 usage, 3 something is held for approval.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
for command in (
    *(deploys.plan, deploys.sync, service.run, deploys.validate),
    *(records.status, records.history, records.rollback, records.suspend, records.resume),
    *(local.demo, local.sandbox),
):
    program.command()(command)


def main() -> None:
    guarded(program)
