"""What a change does to claims, and so to data."""

import re
from collections.abc import Iterable, Mapping

from reconciler.model.objects import Json, Key, Live
from reconciler.model.paths import get
from reconciler.model.plan import Desired, Growth
from reconciler.model.policy import Kind
from reconciler.model.quantity import quantity
from reconciler.planning import replicas, selectors
from reconciler.planning.finding import Edit, Finding
from reconciler.planning.scene import CLAIM, STATEFUL_SET, STORAGE_CLASS, Scene, plural, some

SIZE = "spec.resources.requests.storage"


def template_names(body: Json) -> set[str]:
    return {get(template, "metadata.name") for template in get(body, "spec.volumeClaimTemplates", ())}


def ordinals(body: Json, count: int | None = None) -> range:
    start = get(body, "spec.ordinals.start", 0)
    return range(start, start + (get(body, "spec.replicas", 1) if count is None else count))


def _from_templates(body: Json, numbers: Iterable[int]) -> set[str]:
    return {f"{name}-{body['metadata']['name']}-{number}" for number in numbers for name in template_names(body)}


def mounted(kind: Kind, body: Json, count: int) -> set[str]:
    """The names of the claims that a workload's first `count` pods mount."""
    volumes = get(selectors.template_of(kind, body), "spec.volumes", ())
    named = {name for volume in volumes if (name := get(volume, "persistentVolumeClaim.claimName"))}
    return named | (_from_templates(body, ordinals(body, count)) if body and kind.rollout == "statefulset" else set())


def _existing(names: Iterable[str], namespace: str, scene: Scene) -> list[Live]:
    return [claim for name in sorted(names) if (claim := scene.objects.get(Key(*CLAIM, namespace, name)))]


def describe(volumes: list[Live]) -> str:
    sizes = (
        get(v.body, "status.capacity.storage") or get(v.body, "spec.capacity.storage") or get(v.body, SIZE)
        for v in volumes
    )
    listed = some((f"{v.key.name} ({size})" if size else v.key.name for v, size in zip(volumes, sizes, strict=True)), 3)
    return f"volume{'s' * (len(volumes) > 1)} {listed}"


def _deletes(finding: Finding, names: set[str], namespace: str, scene: Scene, why: str) -> None:
    if claims := _existing(names, namespace, scene):
        finding.loses(f"deletes {describe(claims)}", why)
    elif names and not scene.knows(CLAIM, namespace):
        finding.loses(f"may delete {plural(len(names), 'volume')}", f"{why}, and we may not list claims")


def deletes_claims(body: Json, when: str) -> bool:
    return bool(get(body, ("spec", "persistentVolumeClaimRetentionPolicy", when)) == "Delete")


def judge_deletion(finding: Finding, live: Live, scene: Scene) -> None:
    names = {child.key.name for child in scene.descendants(live) if child.key.group_kind == CLAIM}
    # A generic ephemeral volume belongs to its pod, and was never meant to outlive it.
    names -= {
        claim.key.name for pod in scene.descendants(live) if pod.key.kind == "Pod" for claim in scene.children(pod)
    }
    if deletes_claims(live.body, "whenDeleted"):
        names |= _from_templates(live.body, ordinals(live.body))
    _deletes(finding, names, live.key.namespace, scene, "it owns its claims, which are deleted with it")
    if not finding.risks and (
        kept := _existing(_from_templates(live.body, ordinals(live.body)), live.key.namespace, scene)
    ):
        finding.reasons.append(f"keeps {describe(kept)}")


def judge(edit: Edit, scene: Scene, desired: Mapping[Key, Desired]) -> None:
    if edit.key.group_kind in replicas.AUTOSCALER_KINDS:
        _lowered_maximum(edit, scene)
    if edit.live and edit.kind.rollout == "statefulset":
        if deletes_claims(edit.after, "whenScaled"):
            names = _from_templates(edit.before, set(ordinals(edit.before)) - set(ordinals(edit.after)))
            _deletes(edit, names, edit.key.namespace, scene, "its retention policy deletes the claims of removed pods")
        for when, words in (("whenScaled", "scaling it down"), ("whenDeleted", "deleting it")):
            if deletes_claims(edit.after, when) and not deletes_claims(edit.before, when):
                edit.reasons.append(f"from now on, {words} deletes claims")
        if edit.recreated:
            _grow(edit, scene)
    if edit.predecessor:
        _swapped_claims(edit, edit.predecessor.kind, edit.predecessor.live, scene, desired)
    elif edit.live and edit.reaches_pods:
        _swapped_claims(edit, edit.kind, edit.live, scene, desired)


def _lowered_maximum(edit: Edit, scene: Scene) -> None:
    kind, namespace, name = replicas.target_of(edit.key, edit.after)
    target, most = (
        scene.objects.get(Key(STATEFUL_SET[0], kind, namespace, name)),
        replicas.maximum(edit.key, edit.after),
    )
    if target and most is not None and deletes_claims(target.body, "whenScaled"):
        names = _from_templates(target.body, ordinals(target.body)[most:])
        _deletes(
            edit, names, namespace, scene, f"it scales {target.key} down, which deletes the claims of removed pods"
        )


def _swapped_claims(edit: Edit, source_kind: Kind, source: Live, scene: Scene, desired: Mapping[Key, Desired]) -> None:
    namespace = edit.key.namespace
    count = max(min(get(source.body, "spec.replicas", 1), edit.start_with or edit.counts[1] or 1), 1)
    old, new = mounted(source_kind, source.body, count), mounted(edit.kind, edit.after, count)
    claimed = template_names(source.body) | {
        volume["name"]
        for volume in get(selectors.template_of(source_kind, source.body), "spec.volumes", ())
        if "persistentVolumeClaim" in volume
    }
    scratch = [
        v["name"] for v in get(edit.templates[1], "spec.volumes", ()) if "emptyDir" in v and v["name"] in claimed
    ]
    empty = [name for name in sorted(new - old) if _is_empty(Key(*CLAIM, namespace, name), scene, desired)] + scratch
    left = [claim for claim in _existing(old - new, namespace, scene) if get(claim.body, "spec.volumeName")]
    if empty and (left or (old - new and not scene.knows(CLAIM, namespace))):
        what = describe(left) if left else some(sorted(old - new))
        edit.loses(
            f"leaves {what} behind", f"its pods would start on new, empty storage ({some(empty, 3)}) in place of {what}"
        )


def _is_empty(key: Key, scene: Scene, desired: Mapping[Key, Desired]) -> bool:
    body = scene.objects[key].body if key in scene.objects else desired[key].manifest.body() if key in desired else {}
    return not any(get(body, f"spec.{origin}") for origin in ("volumeName", "dataSource", "dataSourceRef"))


def _grow(edit: Edit, scene: Scene) -> None:
    before = {
        get(template, "metadata.name"): template for template in get(edit.before, "spec.volumeClaimTemplates", ())
    }
    for template in get(edit.after, "spec.volumeClaimTemplates", ()):
        name, size = get(template, "metadata.name"), get(template, SIZE)
        if name not in before:
            continue
        pattern = re.compile(re.escape(f"{name}-{edit.key.name}-") + "[0-9]+")
        claims = [claim for claim in scene.of(CLAIM, edit.key.namespace) if pattern.fullmatch(claim.key.name)]
        small = [claim for claim in claims if quantity(get(claim.body, SIZE)) < quantity(size)]
        growing = [claim for claim in small if _expandable(claim, scene)]
        edit.growths += [Growth(claim.key, str(size)) for claim in growing]
        if growing:
            edit.effects.append(f"expands {plural(len(growing), 'claim')} to {size}")
        if stuck := [claim for claim in small if claim not in growing]:
            why = (
                "their storage class cannot expand them"
                if scene.knows(STORAGE_CLASS)
                else "we may not read storage classes"
            )
            edit.reasons.append(f"{describe(stuck)} will not grow to {size}: {why}")
        elif claims and not growing and template != before[name]:
            edit.reasons.append(f"existing claims stay as they are: only new pods get the changed template {name}")


def _expandable(claim: Live, scene: Scene) -> bool:
    found = scene.objects.get(Key(*STORAGE_CLASS, "", get(claim.body, "spec.storageClassName", "")))
    return bool(found and found.body.get("allowVolumeExpansion") and get(claim.body, "status.phase") == "Bound")
