"""Kinds that the cluster lacks, and that something deployed before their objects may supply."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from reconciler.kube import annotations, workloads
from reconciler.kube.definitions import defined_by
from reconciler.kube.kinds import is_custom
from reconciler.model.objects import Key, Manifest, Resource, group_of
from reconciler.model.paths import get
from reconciler.model.plan import Desired
from reconciler.planning.desired.resolve import Discovery, Resolved
from reconciler.planning.rulebook import Rulebook


def api_service_of(api_version: str) -> Key:
    group, _, version = api_version.partition("/")
    return Key("apiregistration.k8s.io", "APIService", "", f"{version}.{group}")


def runs_something(key: Key, rulebook: Rulebook) -> bool:
    """Return whether writing it may set a program to work: its own pods, or its operator."""
    return is_custom(key.group) or workloads.behaviour(rulebook.rules_of(key.group_kind)).has_pods


def suppliers(
    subject: Desired, changing: Mapping[Key, int], desired: Mapping[Key, Desired], rulebook: Rulebook
) -> Iterator[Key]:
    """Yield those of the changing objects, given with their waves, that may make the cluster serve its kind."""
    own, is_expected = wave(subject.manifest), annotations.expects_missing_kind(subject.manifest)
    api = desired.get(api_service_of(subject.resource.api_version))
    home = get(api.manifest.body(), "spec.service.namespace") if api else None
    for key, its in changing.items():
        serves_api = api is not None and (key == api.key or (key.namespace == home and its <= own))
        if serves_api or (its <= own if is_expected else its < own and runs_something(key, rulebook)):
            yield key


def expected(
    manifests: Sequence[Manifest],
    resolved: Resolved,
    discovery: Discovery,
    rulebook: Rulebook,
    owned: Iterable[Key],
    *,
    upstream_runs: bool,
) -> dict[tuple[str, str], Resource]:
    """Return a guessed resource, with no plural, for each missing kind that something listed before it may supply."""
    defined = defined_by(manifests)
    known = {**discovery.served, **defined}
    failed = {(error.file, error.line) for error in resolved.errors}
    missing = [one for one in manifests if (one.file, one.line) in failed and (one.api_version, one.kind) not in known]
    if not missing:
        return {}
    waves = {key: wave(one.manifest) for key, one in resolved.desired.items()}
    cluster_wide = {key.group_kind for key in owned if not key.namespace}
    cluster_wide |= {kind for kind, resource in discovery.preferred.items() if not resource.namespaced}
    in_git, found = {resource.group_kind for resource in defined.values()}, {}
    for manifest in missing:
        kind = group_of(manifest.api_version), manifest.kind
        guess = Resource(manifest.api_version, manifest.kind, "", namespaced=kind not in cluster_wide)
        if not is_custom(guess.group) or kind in in_git or _is_misspelt(manifest, known.values(), discovery):
            continue
        subject = Desired(Key(*kind, manifest.namespace, manifest.name), guess, manifest)
        if upstream_runs or any(suppliers(subject, waves, resolved.desired, rulebook)):
            found[manifest.api_version, manifest.kind] = guess
    return found


def _is_misspelt(manifest: Manifest, known: Iterable[Resource], discovery: Discovery) -> bool:
    """Return whether a known kind differs from it only by a slip, in the kind's name or in its group."""
    group = group_of(manifest.api_version)
    if annotations.expects_missing_kind(manifest) or group in discovery.unavailable:
        return False
    return any(
        _is_slip(manifest.kind, one.kind)
        if one.group == group
        else one.kind == manifest.kind and _is_slip(group, one.group)
        for one in known
    )


def _is_slip(written: str, known: str) -> bool:
    from difflib import SequenceMatcher  # Most plans have no missing kind.

    if written == known or abs(len(written) - len(known)) > 1:
        return False
    written, known = written.lower(), known.lower()
    shared = sum(block.size for block in SequenceMatcher(None, written, known).get_matching_blocks())
    return max(len(written), len(known)) - shared <= 1


def wave(manifest: Manifest) -> int:
    """Return its first wave, whether or not it is a hook."""
    if manifest.hook and manifest.hook.events:
        return annotations.wave_at(manifest.body(), manifest.hook.events[0]) or 0
    return annotations.wave_of(manifest)
