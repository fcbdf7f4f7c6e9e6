"""How a reader gives up on an app's files while keeping the places that it can name."""

from reconciler.model.errors import SourceError
from reconciler.model.outcome import Problem


class Refusal(SourceError):
    def __init__(self, *problems: Problem) -> None:
        super().__init__("\n".join(map(str, problems)))
        self.problems = problems


def refusal(message: str, file: str = "", line: int = 0) -> Refusal:
    return Refusal(Problem(message, file=file, line=line))
