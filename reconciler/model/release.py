"""A chart as it is deployed: what tells an upgrade from no change, and what the record keeps of the last one."""

from collections.abc import Mapping
from typing import Literal

import msgspec

from reconciler.model.paths import Path

Occasion = Literal["install", "upgrade"]
EXISTS: Path = ()
"""Among an object's varying fields, it stands for whether the chart renders the object at all."""


class Edition(msgspec.Struct, frozen=True):
    """Digests of a chart with its values."""

    release: str
    """Its namespace and name, in the clear. Under another of either it is installed anew."""
    chart: str
    """Of its templates, dependencies and clear values."""
    files: str
    """Of its other files, and of encrypted values. These can change without meaning anything."""
    objects: str
    """Of what it renders blind, and of whatever else may decide what it renders."""

    def upgrades(self, earlier: "Edition") -> bool:
        return self.chart != earlier.chart or (self.files != earlier.files and self.objects != earlier.objects)


class Release(msgspec.Struct, frozen=True):
    """One install or upgrade. This is a stored format."""

    edition: Edition
    occasion: Occasion = "install"
    number: int = 1
    """What the chart knows as `.Release.Revision`."""
    finished: bool = True
    """Its objects were written, and its hooks have run."""
    varying: Mapping[str, tuple[Path, ...]] = {}
    """By object, the fields that git alone does not decide."""
