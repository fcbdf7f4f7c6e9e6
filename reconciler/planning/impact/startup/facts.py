"""What git and the cluster say about whether pods can start."""

from collections.abc import Mapping, Sequence, Set

import msgspec

from reconciler.kube import scheduling
from reconciler.kube.needs import Need
from reconciler.kube.pod_refusals import Shortfall
from reconciler.model.objects import Json, Key, Live
from reconciler.model.paths import get, items
from reconciler.model.plan import Intent
from reconciler.model.refusal import Refusal
from reconciler.planning.desired.other_apps import Listings


class Trial(msgspec.Struct, frozen=True):
    """One pod of a workload, for the server to dry-run."""

    intent: Intent
    pod: Json
    is_old: bool = False
    """It is of the template that runs now."""


class Denial(msgspec.Struct, frozen=True):
    """The server's refusal of a trial."""

    refusal: Refusal
    about_pod: bool = True
    """False if it says nothing of the pod, as when we may not create pods."""
    invalid: bool = False
    shortfalls: tuple[Shortfall, ...] = ()
    policy: Key | None = None
    """The admission policy that denied it."""


class Additions(msgspec.Struct, frozen=True):
    """What admission adds to a pod's rules for placement."""

    tolerations: Sequence[Json] = ()
    node_selector: Mapping[str, str] = {}
    affinity: Json | None = None
    """All of it, if admission changes its terms for nodes."""


def additions_to(trial: Trial, admitted: Json) -> Additions | None:
    """Return how the pod that the server accepted differs from the trial's, if in any way that places it."""
    asked, spec = trial.pod["spec"], admitted["spec"]
    tolerations = [one for one in items(spec, "tolerations") if one not in items(asked, "tolerations")]
    tolerations = [one for one in tolerations if not one.get("key", "").startswith(scheduling.PASSING)]
    selector = dict(get(spec, "nodeSelector", {}).items() - get(asked, "nodeSelector", {}).items())
    affinity = get(spec, "affinity", {}) if scheduling.terms_of(spec) != scheduling.terms_of(asked) else None
    return Additions(tolerations, selector, affinity) if tolerations or selector or affinity else None


class Facts(msgspec.Struct, frozen=True, kw_only=True):
    may_hold: bool
    starting: Mapping[Key, Sequence[Need]]
    """The writes that start pods, now or at a CronJob's next run, with what those pods need."""
    taking: Sequence[Key]
    """The objects whose change or deletion may take away something that a pod needs."""
    own: Mapping[Key, Live]
    """The app's objects as they are."""
    absent_namespaces: Set[str]
    listings: Listings = Listings()
    read: Mapping[Key, Live | None] = {}
    """Other objects, by name. None is one that does not exist, and one that we may not read is left out."""
    denials: Mapping[Key, Denial] = {}
    """By workload."""
    additions: Mapping[Key, Additions] = {}
    """For each workload whose pod the server accepted."""
    old_denials: Mapping[Key, Denial] = {}
    """For those that a policy denied, its answer to the template that runs now."""
    unapplied: Sequence[Key] = ()
    """What other apps list and have yet to apply. It is filled in only if a pod was refused."""
