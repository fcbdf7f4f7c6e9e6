"""Durations as Kubernetes users write them: `90s`, `5m`, `1h30m`."""

import re

_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}
_PART = re.compile(r"([0-9]{1,6}(?:\.[0-9]{1,6})?)(ms|s|m|h|d)")


def seconds(text: str) -> float:
    total = sum(float(amount) * _SECONDS[unit] for amount, unit in _PART.findall(text))
    if not total or _PART.sub("", text):
        raise ValueError(f"{text!r} is not a duration. Write a positive number with a unit, such as 30s, 5m or 1h30m.")
    return total
