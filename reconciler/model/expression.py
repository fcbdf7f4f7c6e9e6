"""CEL conditions from policies."""

from functools import cache
from typing import Any


@cache
def compiled(expression: str) -> Any:
    """Raises ValueError when the expression does not parse."""
    import cel  # Slow to import, and most plans meet no condition.

    return cel.compile(expression)


def holds(expression: str, variables: dict[str, Any]) -> bool:
    """Raises ValueError when the expression has no true or false answer for these variables."""
    try:
        answer = compiled(expression).execute(variables)
    except Exception as error:  # The evaluator raises a different built-in type for each kind of mistake.
        cause = f"there is no field {error}" if isinstance(error, KeyError) else type(error).__name__
        raise ValueError(cause) from error
    if not isinstance(answer, bool):
        raise ValueError("its value is neither true nor false")
    return answer
