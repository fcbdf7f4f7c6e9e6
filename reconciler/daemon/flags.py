"""What `reconciler run` was told."""

from dataclasses import dataclass, field

from reconciler.api.selection import Selection

Address = tuple[str, int]


@dataclass(frozen=True)
class Page:
    """Where the status page is served, and to whom."""

    address: Address
    hosts: tuple[str, ...]
    """The names that it answers to, beside loopback's and its address."""
    token: str = field(repr=False)


@dataclass(frozen=True)
class Flags:
    repo: str
    selection: Selection
    kubeconfig: str | None
    state_namespace: str
    interval: float
    timeout: float
    soak: float
    status_commits: bool
    listen: Address | None
    ui: Page | None
    forge: tuple[str | None, str | None, str | None] | None
    """Its kind, address and repository."""
    webhook_secret: str = field(repr=False)
    plan_only: bool = False
