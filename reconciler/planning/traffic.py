"""Keeping a Service's pods ready while workloads are renamed or relabelled behind it."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from reconciler.model.objects import Json
from reconciler.model.paths import get
from reconciler.model.plan import Autoscaler, Removal
from reconciler.planning import replicas, selectors, storage
from reconciler.planning.finding import Edit
from reconciler.planning.scene import POD, SERVICE, Scene, is_ready, plural


def _selects(service: Json, labels: Mapping[str, str]) -> bool:
    return selectors.matches(get(service, "spec.selector"), labels)


def _workloads(edits: Sequence[Edit]) -> dict[str, list[Edit]]:
    found = defaultdict(list)
    for edit in edits:
        if edit.kind.pod_template and edit.kind.rollout not in ("job", "none"):
            found[edit.key.namespace].append(edit)
    return found


def find_successors(
    edits: Sequence[Edit], removals: Sequence[Removal], scene: Scene, autoscalers: Mapping[replicas.Target, Autoscaler]
) -> None:
    """Pair each workload that goes with a new one that takes its place."""
    old = [r for r in removals if r.kind.pod_template and r.kind.rollout not in ("job", "none")]
    if not old:
        return
    workloads, changed = _workloads(edits), {edit.key: edit.after for edit in edits}
    for removal in old:
        key, labels = removal.live.key, selectors.pod_labels(removal.kind, removal.live.body)
        services = [changed.get(s.key, s.body) for s in scene.of(SERVICE, key.namespace) if _selects(s.body, labels)]
        scaler = autoscalers.get(key[1:])
        free = [edit for edit in workloads[key.namespace] if edit.live is None and not edit.predecessor]
        heirs = [
            edit
            for edit in free
            if (scaler and scaler.key and edit.intent.autoscaler and edit.intent.autoscaler.key == scaler.key)
            or any(_selects(service, selectors.pod_labels(edit.kind, edit.after)) for service in services)
            or selectors.pod_labels(edit.kind, edit.after) == labels
        ]
        if not heirs and (names := storage.template_names(removal.live.body)):
            # Renamed with all its labels and its Service, a StatefulSet is still known by its claim templates.
            heirs = [edit for edit in free if storage.template_names(edit.after) & names]
        if heirs:
            heirs[0].predecessor = removal
            heirs[0].reasons.append(f"succeeds {key}, which goes once this is healthy")


def starting_count(edit: Edit) -> None:
    scaler, resumed = edit.intent.autoscaler, edit.intent.hand_over
    if edit.live or not edit.kind.replicas:
        return
    inherited = edit.predecessor and replicas.count(edit.predecessor.kind, edit.predecessor.live.body)
    if resumed and resumed.replicas is not None and (scaler or edit.counts[1] is None):
        edit.start_with = resumed.replicas
    elif scaler and not scaler.leaving and edit.predecessor and inherited:
        edit.start_with = inherited
        edit.reasons.append(f"starts with the {plural(inherited, 'replica')} that it inherits ({scaler.title})")
    elif scaler and scaler.key and edit.counts[1] is None:
        edit.start_with = scaler.minimum
        edit.reasons.append(f"starts with {plural(scaler.minimum, 'replica')}, the minimum of {scaler.title}")


def order_switches(edits: Sequence[Edit], scene: Scene) -> None:
    """Make each Service whose selector changes wait for the pods that it will select."""
    workloads = _workloads(edits)
    for service in edits:
        old, new = (get(body, "spec.selector") for body in (service.before, service.after))
        if service.key.group_kind != SERVICE or not old or not new or old == new:
            continue
        ready = [pod for pod in scene.of(POD, service.key.namespace) if is_ready(pod)]
        serving, matching = ({pod.uid for pod in ready if selectors.matches(s, pod.labels)} for s in (old, new))
        known = scene.knows(POD, service.key.namespace)
        if known and serving <= matching:
            continue
        labelled = [(edit, selectors.pod_labels(edit.kind, edit.after)) for edit in workloads[service.key.namespace]]
        targets = [(edit, labels) for edit, labels in labelled if selectors.matches(new, labels)]
        for edit, labels in targets:
            service.follows.append(edit.key)
            if (edit.live or edit.intent.hand_over) and not selectors.matches(old, labels):
                edit.overlaps.append(service.key)
                edit.reasons.append(f"its old pods keep serving until {service.key} has switched")
        if targets:
            service.reasons.append("switches only once the pods that it will select are ready")
        elif not known:
            service.risk("unknown", "unknown whether any ready pod matches the new selector: we may not list pods")
        elif not matching:
            service.risk("outage", f"no ready pod matches {selectors.show(new)}; {len(serving)} match the old selector")
        else:
            service.reasons.append(f"moves traffic from {plural(len(serving), 'ready pod')} to {len(matching)}")
