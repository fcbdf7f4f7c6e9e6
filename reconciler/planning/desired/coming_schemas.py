"""Fields that a CRD lacks, and that its operator may add when it is upgraded."""

from collections.abc import Mapping

from reconciler.kube import installers, mentions, workloads
from reconciler.kube.kinds import definition_key, is_custom
from reconciler.kube.refusers import invalidity
from reconciler.model.objects import Json, Key, Manifest
from reconciler.model.paths import get
from reconciler.model.plan import Desired, Prediction
from reconciler.planning.desired.coming_kinds import runs_something
from reconciler.planning.rulebook import Rulebook


def may_be_needed(prediction: Prediction, desired: Mapping[Key, Desired]) -> bool:
    """Return whether the schema of a CRD that the app does not list refuses it."""
    refusal, resource = invalidity(prediction), prediction.intent.resource
    if refusal is None or not is_custom(resource.group) or definition_key(resource) in desired:
        return False
    return refusal.cause == "bad-schema" or not mentions.faults_metadata(refusal.message)


def may_widen(group: str, rights: Mapping[Key, Json], rulebook: Rulebook, key: Key, manifest: Manifest) -> bool:
    """Return whether writing this object may change the CRDs of that group."""
    if not runs_something(key, rulebook):
        return False
    template = workloads.template_of(rulebook.rules_of(key.group_kind), mentions.open_body(manifest))
    return installers.may_define(group, key, get(template, "spec", {}), rights)
