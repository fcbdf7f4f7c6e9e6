"""Sizes as Kubernetes writes them: `10Gi`, `500M`, `1e9`."""

import re
from decimal import Decimal

_UNITS: dict[str, int | Decimal] = {"": 1, "m": Decimal("0.001")}
_UNITS |= {unit: 1000**power for power, unit in enumerate("kMGTPE", 1)}
_UNITS |= {f"{unit}i": 1024**power for power, unit in enumerate("KMGTPE", 1)}


def quantity(text: object) -> Decimal:
    """Zero for anything else: the server reports bad quantities."""
    found = re.fullmatch(r"\+?([0-9]*\.?[0-9]+(?:[eE][0-9]{1,2})?)([A-Za-z]*)", str(text))
    return Decimal(found[1]) * _UNITS.get(found[2], 0) if found else Decimal(0)
