"""Decides whether deploying a chart installs it, upgrades it or neither."""

from dataclasses import replace as with_fields

from msgspec.structs import replace

from reconciler.model.record import Record
from reconciler.model.release import Release
from reconciler.observe.target import Target


def released(target: Target, record: Record) -> Target:
    """Return the target with its release, if it is a chart."""
    edition, last = target.rendered.edition, record.release
    if edition is None:
        return target
    if last is None:
        release = Release(edition, finished=bool(record.deployed))
    elif target.operation.goes_back:
        release = replace(last, edition=edition, finished=True) if edition.upgrades(last.edition) else last
    elif not last.finished and last.occasion == "install":
        release = replace(last, edition=edition)
    elif edition.upgrades(last.edition):
        release = Release(edition, "upgrade", last.number + 1, finished=False)
    else:
        release = replace(last, edition=edition)
    return with_fields(target, release=release)
