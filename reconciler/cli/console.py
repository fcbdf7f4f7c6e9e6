"""Results to stdout, progress and errors to stderr, and the exit status."""

import os
import signal
import sys
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NoReturn

from reconciler.model.errors import ReconcilerError, UsageError

if TYPE_CHECKING:
    from reconciler.model.outcome import Outcome


def guarded(program: Callable[[], object]) -> None:
    # A deploy that is told to stop records where it was and frees its Lease.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        program()
    except ReconcilerError as error:
        from reconciler.model.text import visible

        print("Error:", "\n".join(map(visible, str(error).splitlines())), file=sys.stderr)
        sys.exit(2 if isinstance(error, UsageError) else 1)


def show_progress(quiet: bool) -> None:
    import logging

    from reconciler.model.text import visible

    class OneLine(logging.Formatter):
        def format(self, record: logging.LogRecord) -> str:
            return visible(record.getMessage())

    handler = logging.StreamHandler()
    handler.setFormatter(OneLine())
    logging.basicConfig(handlers=[handler], level=logging.ERROR, force=True)
    logging.getLogger("reconciler").setLevel(logging.ERROR if quiet else logging.INFO)


def color() -> bool:
    return sys.stdout.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"


def write(text: str) -> None:
    sys.stdout.flush()
    sys.stdout.buffer.write(text.encode(errors="backslashreplace"))
    sys.stdout.buffer.flush()


def _without_logs(outcome: "Outcome") -> "Outcome":
    """Return the outcome without what its pods printed. That may hold any secret, and a CI log is kept and shared."""
    from msgspec.structs import replace

    errors, warnings = (tuple(replace(one, output=()) for one in each) for each in (outcome.errors, outcome.warnings))
    return replace(outcome, errors=errors, warnings=warnings)


def finish(
    outcomes: Sequence["Outcome"],
    output: str,
    text: str | None = None,
    public: bool = False,
    if_changed: int = 0,
    summary: bool = False,
) -> NoReturn:
    """Print the outcomes and exit with their status.

    `text` replaces the usual text report. `public` is for a CI log that the pull request's author can read.
    `if_changed` is the status when all is well and there are changes.
    """
    if output == "json":
        from reconciler.report.json import to_json

        write(to_json(outcomes, public))
    elif output == "markdown" or public:
        from reconciler.report.markdown import to_markdown

        write(to_markdown(outcomes, summary=summary))
    else:
        from reconciler.report.text import to_text

        shown = outcomes if sys.stdout.isatty() else [_without_logs(outcome) for outcome in outcomes]
        write(text or to_text(shown, color(), summary))
    results = {outcome.result for outcome in outcomes}
    if results & {"failed", "rolled-back"}:
        sys.exit(1)
    if "held" in results:
        sys.exit(3)
    sys.exit(if_changed if any(outcome.changes for outcome in outcomes) else 0)
