"""What the cluster holds of the objects that a revision wants."""

from collections.abc import Mapping, Sequence, Set

import msgspec

from reconciler.model.objects import GroupKind, Key, Live, Resource
from reconciler.model.record import HandOver


class Found(msgspec.Struct, frozen=True):
    live: Mapping[Key, Live]
    admissions: Mapping[Resource, str]
    """For each resource, a digest of its CRD and the admission configuration in force."""
    definitions: Mapping[Resource, Live | None] = {}
    """The CRD of each custom resource that is served, or None where we cannot see it."""
    autoscalers: Sequence[Live] = ()
    autoscalers_known: bool = True
    absent_namespaces: Set[str] = frozenset()
    """Those that manifests name and the cluster lacks."""
    terminating_namespaces: Set[str] = frozenset()
    own_namespace: str | None = None
    """Where this process runs, if that is in the cluster."""
    neighbours: Sequence[Live] | None = ()
    """The workloads beside Services whose selectors a controller has changed. None if we may not list them."""
    redefined: Set[GroupKind] = frozenset()
    """The kinds whose CRDs the plan recreates. `live` lacks their objects, as the cluster then will."""
    hand_overs: Mapping[Key, HandOver] = {}
    """Those that the cluster's objects remember, for workloads that the state does not know."""
