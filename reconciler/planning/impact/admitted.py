"""A pod's rules for placement once admission has added to its template's."""

from collections.abc import Sequence

from reconciler.kube.needs import RUNTIME_CLASS
from reconciler.model.objects import Json, Key, Live
from reconciler.model.paths import get, items
from reconciler.planning.impact.changes import Changes, Write
from reconciler.planning.impact.startup.facts import Additions


def additions(write: Write, pods: Sequence[Live], changes: Changes) -> Additions:
    """Return what admission adds to its new pods: to a trial pod, or else by their class and to the running ones."""
    facts, name = changes.startup, _class_of(write.new.template)
    key = Key(*RUNTIME_CLASS, "", name)
    if facts and write.key in facts.additions and key not in changes.writes:
        return facts.additions[write.key]
    live = (facts.own.get(key) or facts.read.get(key)) if facts else None
    manifest = changes.manifest_of(key)
    scheduling = get(manifest.body() if manifest else live and live.body, "scheduling")
    same_class = name == _class_of(write.old.template) and key not in changes.writes
    tolerations = [*items(scheduling, "tolerations"), *(_given_to(pods, write) if same_class else ())]
    selector = get(scheduling, "nodeSelector")
    return Additions(tolerations, selector if isinstance(selector, dict) else {})


def _class_of(template: Json) -> str:
    return str(get(template, "spec.runtimeClassName", ""))


def _given_to(pods: Sequence[Live], write: Write) -> list[Json]:
    """Return the tolerations that every running pod has, and that its template lacks."""
    written = items(write.old.template, "spec.tolerations")
    first, *rest = [items(pod.body, "spec.tolerations") for pod in pods] or [[]]
    return [one for one in first if one not in written and all(one in others for others in rest)]


def spec_of(template: Json, added: Additions) -> Json:
    spec: Json = get(template, "spec", {})
    return spec | {
        "tolerations": [*items(spec, "tolerations"), *added.tolerations],
        "nodeSelector": {**get(spec, "nodeSelector", {}), **added.node_selector},
        "affinity": added.affinity or spec.get("affinity"),
    }
