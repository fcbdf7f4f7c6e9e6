"""The commands that start a cluster of their own."""

import shlex
import signal
from contextlib import suppress

import click

from reconciler.cli import options as o
from reconciler.cli.console import color, write


@click.command()
@o.quiet
def demo() -> None:
    """Deploy a small shop to a throw-away cluster, commit by commit."""
    from reconciler.demo.tour import tour

    tour(write, color())


@click.command()
@o.quiet
def sandbox() -> None:
    """Keep a throw-away cluster up, and print its kubeconfig."""
    import logging

    from reconciler.sandbox import Sandbox

    with suppress(KeyboardInterrupt), Sandbox() as cluster:
        write(f"export KUBECONFIG={shlex.quote(str(cluster.kubeconfig))}\n")
        logging.getLogger(__name__).info("The sandbox is up. Run that line in another terminal; Ctrl-C ends it.")
        while True:
            signal.pause()
