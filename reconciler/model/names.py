"""The labels, annotations and field managers that we put on objects. They are a stored format."""

PREFIX = "reconciler/"

APP_LABEL = "reconciler/app"
STATE_LABEL = "reconciler/state"

WAVE = "reconciler/wave"
HOOK = "reconciler/hook"
PRUNE = "reconciler/prune"
SUBSTITUTE = "reconciler/substitute"
SCALED_BY = "reconciler/scaled-by"
PROBE = "reconciler/probe"
"""Written only in a dry run, to learn whether admission allows any change to an object."""

HAND_OVER_LABEL = "reconciler/hand-over"
"""On a ReplicaSet: which workload it stands in for or is passing to."""
HAND_OVER_SOURCE = "reconciler/hand-over-source"
"""On the same ReplicaSet: that workload's UID when the hand-over began."""
HAND_OVER_NOTE = "reconciler/hand-over-note"
"""On what outlives a workload's delete: what its create needs. A pod also has it as a label, to be found by."""
BRIDGE_LABEL = "reconciler/bridge"
"""Begins a label by which a Service selects its pods while their other labels change."""

MANAGER = "reconciler"
"""Owns what git says."""
KEPT_MANAGER = "reconciler-kept"
"""Owns the fields that stay although git omits them."""
HAND_OVER_MANAGER = "reconciler-hand-over"
"""Owns what we write to objects that are not in git: pods, ReplicaSets and claims. Also an autoscaler's note."""

KEPT_REFS = "refs/reconciler"
"""Below it, one ref for each app on each cluster keeps its last good commit fetchable."""
