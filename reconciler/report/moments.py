"""Times, commits and people, as one who is on call reads them."""

import re
from datetime import datetime

from reconciler.model import revisions
from reconciler.model.clock import seconds_since
from reconciler.model.record import Authored, Record
from reconciler.model.text import plural

_UNITS = (("day", 86400), ("hour", 3600), ("minute", 60))


def relative(moment: str, now: datetime) -> str:
    """Return a timestamp as "3 minutes ago" or "in 40 seconds"."""
    seconds = seconds_since(moment, now)
    unit, length = next((one for one in _UNITS if abs(seconds) >= one[1] * (1 if seconds > 0 else 2)), ("second", 1))
    span = plural(round(abs(seconds)) // length, unit)
    if -1 < seconds < 5:
        return "just now"
    return f"{span} ago" if seconds > 0 else f"in {span}"


def clock_time(moment: str) -> str:
    """Return a timestamp for text that is read later, when "ago" would be wrong."""
    return f"{datetime.fromisoformat(moment):%Y-%m-%d %H:%M:%S} UTC"


def commit_text(commit: Authored, now: datetime | None = None) -> str:
    """Return a commit as `4f2a9c1e "Raise the limit" by Kim`, with its age if `now` is given."""
    short = revisions.shortened(commit.id)
    if not commit.time:
        return short
    age = f", {relative(commit.time, now)}" if now else ""
    return f'{short} "{commit.subject}" by {commit.author}{age}'


def person(holder: str) -> str:
    """Return who holds or held a Lease, without the process."""
    return holder.partition(" pid ")[0]


def commit_url(record: Record, commit: str) -> str | None:
    """Return the address at which GitHub, GitLab and Gitea show a commit, if the app's source has a host."""
    remote = record.binding.remote if record.binding else ""
    found = re.fullmatch(r"([a-z0-9][a-z0-9.-]*)(:[0-9]+)?(/[\w./~%-]+)", remote, re.ASCII)
    if found is None or record.location.startswith("oci://"):
        return None
    scheme = record.location.partition("://")[0]
    # The port of an SSH address is not that of the site.
    site = f"{scheme}://{found[1]}{found[2] or ''}" if scheme in ("http", "https") else f"https://{found[1]}"
    return f"{site}{found[3]}/commit/{revisions.commit_of(commit)}"
