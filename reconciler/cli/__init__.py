"""Arguments in, library call, report out. Commands import the library only when they run."""

import gc

import click

from reconciler.cli import deploys, local, records, service
from reconciler.cli.console import guarded


class _InOrder(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)


program = _InOrder(
    "reconciler",
    [
        *(deploys.plan, deploys.sync, service.run, deploys.validate, deploys.render, deploys.apps),
        *(records.status, records.history, records.rollback, records.suspend, records.resume, records.retire),
        *(local.demo, local.sandbox),
    ],
    help="Deploys a git repository to Kubernetes, and says beforehand what each change will do to what is running.",
    epilog="Exit status: 0 done, 1 failed or invalid, 2 usage, 3 something is held for approval.",
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120, "show_default": True},
)
click.version_option(package_name="reconciler")(program)


def main() -> None:
    # Nearly all that we allocate is still needed at the end, so the default pace of collection only costs time.
    gc.set_threshold(200_000, 5, 100)
    try:
        guarded(program)
    finally:
        gc.freeze()
