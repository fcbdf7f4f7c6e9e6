"""What to plan: one app at one revision."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from reconciler.model.app import App, Rendered
from reconciler.model.approval import Approval, Hold, Trailer
from reconciler.model.objects import GroupKind, Json, Key, Live, Manifest
from reconciler.model.operation import SYNC, Operation
from reconciler.model.plan import Waiting
from reconciler.model.policy import Policy
from reconciler.model.record import Authored
from reconciler.model.release import Occasion, Release
from reconciler.model.transitions import Origin
from reconciler.planning.desired.chart_objects import Terms
from reconciler.planning.desired.other_apps import Inventory, Listings, Owner
from reconciler.planning.masked.sides import Sides


class OtherApps(Protocol):
    """How a plan asks about other apps. Each answer may render them or read the cluster, so it asks only at need."""

    @property
    def listings(self) -> Callable[[], Listings]:
        """Return what the apps of this `reconciler.yaml` list for this cluster."""

    def owners(self, names: Iterable[str]) -> Mapping[str, Owner]:
        """Return what the cluster remembers of the named apps."""

    def dropped_downstream(self) -> Sequence[Live]:
        """Return what git has dropped from the apps that depend on this one, and they have yet to prune."""

    def inventories(self) -> Mapping[str, Inventory]:
        """Return what each other app owns that this `reconciler.yaml` deploys, or once did."""


@dataclass(frozen=True)
class Target:
    """Its callables are for `observe` to call. `planning` gets only their answers."""

    app: App
    """With its namespace resolved."""
    revision: str
    rendered: Rendered
    policy: Policy
    origin: Origin
    state_namespace: str
    others: OtherApps
    uncommitted: bool = False
    operation: Operation = SYNC
    full: bool = False
    approved: frozenset[str] = frozenset()
    """The objects named with `--approve`."""
    trailers: tuple[Trailer, ...] = ()
    """Those written since the last finished deploy."""
    approval_for: Callable[[Hold], Approval | str | None] = lambda _: None
    """Gives a held change's approval, or why the one that names it does not count."""
    newest_others: OtherApps | None = None
    """When going back, the other apps as the newest commit has them."""
    applied: Callable[[], Sequence[Manifest]] = tuple
    """Gives the manifests of the revisions that the app's objects may have been applied from, the likeliest first."""
    chart: Terms | None = None
    in_full: "Callable[[], Target] | None" = None
    """Where `rendered` is a chart's sketch, it runs Helm for the manifests themselves."""
    untrusted: bool = False
    """It is a pull request's, so its plan must not depend on any secret."""
    sides: Sides | None = None
    """Set if such an app has secrets. What differs between the two is planned, in place of `rendered`."""
    read_elsewhere: Callable[[str, Key], Json | None] = lambda context, key: None
    """Gives an object of Flux's or Argo CD's from another cluster."""
    is_defined: Callable[[Key], bool] = lambda _: True
    """Says whether such an object defines an app in this revision."""
    upstream: Callable[[], Mapping[Key, str]] = dict
    """Gives the objects that the apps which it depends on change before it, each with its app."""
    waiting: Mapping[Key, Waiting] = field(default_factory=dict)
    """What earlier plans of the same deploy left unverified."""
    redefined: frozenset[GroupKind] = frozenset()
    """The kinds whose CRDs the plan recreates, which leaves none of their objects."""
    commit: Callable[[], Authored | None] = lambda: None
    """Gives the last commit up to `revision` that changed the app."""
    makes_way: bool = False
    """Though its operation does not prune, it deletes what is in the way of a write."""

    @property
    def release(self) -> Release | None:
        """For a chart, what this deploy makes of it."""
        return self.chart.release if self.chart else None

    @property
    def occasion(self) -> Occasion | None:
        """Whether this installs or upgrades a chart. It is None between upgrades, on adoption and when going back."""
        if self.release is None or self.release.finished or self.operation.goes_back:
            return None
        return self.release.occasion
