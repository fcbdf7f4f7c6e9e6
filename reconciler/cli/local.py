"""The commands that start a cluster of their own."""

import shlex
import signal
from contextlib import suppress

from reconciler.cli import options as o
from reconciler.cli.console import color, show_progress, write


def demo(quiet: o.Quiet = False) -> None:
    """Deploy a small shop to a throw-away cluster, commit by commit."""
    from reconciler.demo.tour import tour

    show_progress(quiet)
    tour(write, color())


def sandbox(quiet: o.Quiet = False) -> None:
    """Keep a throw-away cluster up, and print its kubeconfig."""
    import logging

    from reconciler.sandbox import Sandbox

    show_progress(quiet)
    with suppress(KeyboardInterrupt), Sandbox() as cluster:
        write(f"export KUBECONFIG={shlex.quote(str(cluster.kubeconfig))}\n")
        logging.getLogger(__name__).info("The sandbox is up. Run that line in another terminal; Ctrl-C ends it.")
        while True:
            signal.pause()
