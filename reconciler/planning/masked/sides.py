"""The two revisions that a pull request's plan compares."""

from typing import NamedTuple

from reconciler.model.app import Rendered

NOTHING = Rendered((), "")


class Side(NamedTuple):
    """One revision, rendered with each variant of the stand-ins."""

    one: Rendered = NOTHING
    other: Rendered = NOTHING
    blind: Rendered = NOTHING
    """As it is when a chart finds nothing that it looks up."""


class Sides(NamedTuple):
    old: Side
    """What is deployed."""
    new: Side
    unreadable: bool = False
    """Neither can be rendered without the true values."""
    as_installed: bool = False
    """The deployed chart has had no upgrade, so it was rendered before any of its own objects could be found."""
