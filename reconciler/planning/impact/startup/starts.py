"""Which writes start pods, what those need, and whether old pods go down first."""

from collections.abc import Iterator

from reconciler.kube import claims, needs, rollouts, workloads
from reconciler.kube.kinds import CLAIM, JOB, ROLLOUT
from reconciler.kube.needs import Need
from reconciler.kube.pods import is_ready
from reconciler.model.objects import Key
from reconciler.model.paths import get, items
from reconciler.planning.impact import placement, rollout
from reconciler.planning.impact.changes import Changes, Form, Write
from reconciler.planning.impact.impact import Fate
from reconciler.planning.impact.startup import secret_needs


def among(changes: Changes) -> dict[Key, list[Need]]:
    """Return the writes that start pods, with what those need."""
    in_git = (one for key, one in changes.desired.items() if key.group_kind == ROLLOUT) if changes.writes else ()
    lent = {rollouts.source_of(one.key, one.manifest.body()) for one in in_git}
    starting = (write for key, write in changes.writes.items() if _starts_pods(write, is_lent=key in lent))
    return {write.key: _needs_of(write, changes) for write in starting}


def _starts_pods(write: Write, *, is_lent: bool) -> bool:
    """Return whether it starts pods. `is_lent` says that a Rollout runs its template, whatever its own count."""
    new = write.new
    if not write.behaviour.has_pods or not isinstance(get(new.template, "spec"), dict):
        return False
    is_idle = new.replicas == 0 or get(new.body, "spec.parallelism") == 0 or workloads.is_paused(new.rules, new.body)
    if is_idle and not is_lent:
        return False
    if write.live is None or write.recreated or write.intent.hand_over or write.growth > 0:
        return True
    if write.behaviour.is_pod:
        return any(found.path[-1] == "image" for found in write.differences)
    if workloads.is_on_delete(new.body):
        return placement.changed(write)
    return write.touches(write.rules.pod_template) or _is_released(write)


def _is_released(write: Write) -> bool:
    """Return whether it lets pods start that its template has called for all along."""
    old, new = write.old, write.new
    if rollout.why_held_back(old) or write.touches("spec.ordinals"):
        return True
    if write.prediction.unverified:
        return False
    if write.key.group_kind == JOB:
        return bool(get(new.body, "spec.parallelism", 1) > get(old.body, "spec.parallelism", 1))
    return write.behaviour.numbered and workloads.partition(new.body) < workloads.partition(old.body)


def needs_at_restart(form: Form, changes: Changes) -> list[Need]:
    """Return what a workload's pod template needs. A claim template takes the place of a volume of its name."""
    form = secret_needs.blanked(form, changes.desired.get(form.key))
    found = needs.of_pod(get(form.template, "spec"), form.key.namespace, claims.template_names(form.body))
    return list(filter(secret_needs.is_clear, found))


def _needs_of(write: Write, changes: Changes) -> list[Need]:
    """Return what its new pods need, and the classes of the claims that are made for them."""
    found = needs_at_restart(write.new, changes)
    if write.behaviour.is_pod and write.live and not write.recreated:
        return [need for need in found if need.purpose == "environment"]
    made = (changes.writes.get(need.key) for need in found if need.key.group_kind == CLAIM)
    classes = [need for claim in made if claim and claim.live is None for need in needs.of_claim(claim.new.body)]
    return list(dict.fromkeys([*found, *filter(secret_needs.is_clear, classes)]))


def claim_templates(write: Write) -> Iterator[tuple[Need, str]]:
    """Yield each class that a StatefulSet may make new claims of, with the name of the last such claim."""
    body = secret_needs.blanked(write.new, write.intent.desired).body
    if write.behaviour.numbered and (write.live is None or write.recreated or write.growth > 0):
        for last in workloads.ordinals(body)[-1:]:
            for template in items(body, "spec.volumeClaimTemplates"):
                name = f"{get(template, 'metadata.name')}-{write.key.name}-{last}"
                yield from ((need, name) for need in needs.of_claim(template) if secret_needs.is_clear(need))


def stops_first(write: Write, fate: Fate) -> bool:
    """Return whether old pods are stopped before their replacements are ready."""
    if not fate.impact.pods_replaced:
        return False
    is_rolled = write.behaviour.serves and not write.takes_dependents and not fate.evicted
    return not is_rolled or rollout.stops_before_starting(write)


def takes_ready_pods_down(write: Write, fate: Fate) -> bool:
    """Return whether pods that work now are among those. Pods that we may not list are taken to work."""
    return stops_first(write, fate) and (not fate.replaced or any(map(is_ready, fate.replaced)))
