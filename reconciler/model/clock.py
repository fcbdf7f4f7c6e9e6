"""Times as Kubernetes writes them."""

from datetime import UTC, datetime, timedelta


def timestamp(moment: datetime | None = None) -> str:
    """Return a moment in UTC, or now, as Kubernetes writes it."""
    return f"{moment or datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}"


def from_now(seconds: float) -> datetime:
    return datetime.now(UTC) + timedelta(seconds=seconds)


def seconds_since(moment: str, now: datetime) -> float:
    """Return the seconds from a timestamp until `now`, which are negative if it lies ahead."""
    return (now - datetime.fromisoformat(moment)).total_seconds()
