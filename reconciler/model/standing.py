"""All that is known of how one app stands. `status`, the page, the metrics and notifications are made from this."""

import msgspec

from reconciler.model.app_health import AppHealth, HealthState
from reconciler.model.app_state import AppState, AppStatus, state_of
from reconciler.model.record import Authored, Record


class Standing(msgspec.Struct, frozen=True, kw_only=True):
    record: Record
    status: AppStatus | None = None
    health: AppHealth = AppHealth()
    cluster: str = ""
    server: str = ""
    flags: tuple[str, ...] = ()
    """What a command needs beside `--app` to find the app."""
    description: tuple[str, ...] = ()
    """The flags that stand for its `reconciler.yaml`, if it has none."""
    unreachable: str = ""
    """Why its cluster cannot be read now. The rest is then what was last known, if anything."""
    untried: Authored | None = None
    """A newer commit that changes the app, and that no sync has judged."""
    unread: str = ""
    """Why its source cannot be read, so that there may be a newer commit."""

    @property
    def name(self) -> str:
        return self.record.app

    @property
    def state(self) -> AppState:
        if self.unreachable:
            return AppState.UNKNOWN
        return state_of(self.record, self.status, is_behind=self.untried is not None)

    @property
    def health_state(self) -> HealthState:
        return "unknown" if self.unreachable else self.health.state

    @property
    def is_well(self) -> bool:
        return not self.unreachable and self.health.is_well

    @property
    def running(self) -> Authored | None:
        """The last commit that changed what the app runs."""
        if deploy := self.record.running:
            return deploy.blamed
        return Authored(self.record.applied) if self.record.applied and not self.record.pending else None
