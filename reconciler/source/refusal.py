"""How a reader gives up on an app's files while keeping the places that it can name."""

from reconciler.model.errors import ReconcilerError, SourceError, UsageError
from reconciler.model.outcome import Problem


class Refusal(SourceError):
    def __init__(self, *problems: Problem) -> None:
        super().__init__("\n".join(map(str, problems)))
        self.problems = problems


def refusal(message: str, file: str = "", line: int = 0) -> Refusal:
    return Refusal(Problem(message, file=file, line=line))


def problems_of(error: ReconcilerError) -> tuple[Problem, ...]:
    """A usage error that a commit brings about is a fault in that commit's configuration."""
    if isinstance(error, Refusal):
        return error.problems
    return (Problem(str(error), file="reconciler.yaml" if isinstance(error, UsageError) else ""),)
