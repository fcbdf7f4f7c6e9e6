"""How an app's objects are doing now, whichever commit they came from."""

from typing import Literal

import msgspec

from reconciler.model.objects import Key

HealthState = Literal["unhealthy", "unknown", "progressing", "healthy"]
WORST_FIRST: tuple[HealthState, ...] = ("unhealthy", "unknown", "progressing", "healthy")


class PodHealth(msgspec.Struct, frozen=True):
    name: str
    ready: bool
    restarts: int
    trouble: str = ""
    container: str = ""
    """The one whose log tells why, if it has run."""
    restarted: bool = False
    """That log is of its previous run."""


class ObjectHealth(msgspec.Struct, frozen=True):
    key: Key
    state: HealthState
    message: str = ""
    since: str = ""
    """When it stopped being healthy, if the cluster says."""
    pods: tuple[PodHealth, ...] = ()
    """The one that says most comes first."""
    serves: bool = True
    """It has a ready pod, or is meant to have none."""
    tells: bool = True
    """False if its state is no reason to doubt the app, as when its kind never says whether it works."""

    @property
    def failing_pod(self) -> PodHealth | None:
        return self.pods[0] if self.pods and self.pods[0].trouble and self.state != "healthy" else None

    @property
    def cause(self) -> str:
        pod = self.failing_pod
        return "; ".join(filter(None, [self.message, f"pod {pod.name} {pod.trouble}" if pod else ""]))

    def __str__(self) -> str:
        return f"{self.key}: {self.cause or self.state}"


class AppHealth(msgspec.Struct, frozen=True):
    objects: tuple[ObjectHealth, ...] = ()
    """Those that are not healthy, the worst first."""
    checked: str = ""
    """When, or nothing if it never was."""

    @property
    def state(self) -> HealthState:
        if not self.checked:
            return "unknown"
        return next((one.state for one in self.objects if one.tells), "healthy")

    @property
    def is_well(self) -> bool:
        """Whether it is healthy, or only in a rollout that keeps serving."""
        return self.state in ("healthy", "progressing") and all(one.serves or not one.tells for one in self.objects)

    def those(self, state: HealthState) -> list[ObjectHealth]:
        return [one for one in self.objects if one.state == state and one.tells]
