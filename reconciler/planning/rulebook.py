"""Built-in and user policy, joined for look-up."""

from collections.abc import Mapping
from fnmatch import fnmatchcase

import msgspec

from reconciler.model import paths
from reconciler.model.objects import GroupKind, Key, Manifest
from reconciler.model.policy import Kind, Policy, Scope

_BUILT_IN_GROUPS = {
    *("admissionregistration", "apiextensions", "apiregistration", "certificates", "coordination", "discovery"),
    *("events", "flowcontrol.apiserver", "networking", "node", "rbac.authorization", "resource", "scheduling"),
    *("storage", "storagemigration", "internal.apiserver"),
}


def in_scope(scope: Scope, key: Key, labels: Mapping[str, str]) -> bool:
    def any_match(patterns: tuple[str, ...], text: str) -> bool:
        return not patterns or any(fnmatchcase(text, pattern) for pattern in patterns)

    return (
        _of_kind(scope, key)
        and any_match(scope.namespaces, key.name if key.group_kind == ("", "Namespace") else key.namespace)
        and any_match(scope.names, key.name)
        and scope.labels.items() <= labels.items()
    )


def _of_kind(scope: Scope, key: Key) -> bool:
    names = (key.kind.lower(), f"{key.kind}.{key.group}".lower(), "*")
    return not scope.kinds or any(kind.lower() in names for kind in scope.kinds)


def is_custom(group: str) -> bool:
    """A CRD's group always has a dot. Some, such as the Gateway API's, end in k8s.io like built-in ones."""
    return "." in group and group.removesuffix(".k8s.io") not in _BUILT_IN_GROUPS


class Rulebook:
    def __init__(self, policy: Policy, scale_paths: Mapping[GroupKind, str] | None = None) -> None:
        self.policy = policy
        self._kinds = {(kind.group, kind.kind): kind for kind in policy.built_in.kinds}
        for taught in policy.user.kinds:
            self._kinds[taught.group, taught.kind] = _overlay(self.kind((taught.group, taught.kind)), taught)
        for group_kind, path in (scale_paths or {}).items():
            self._kinds[group_kind] = msgspec.structs.replace(self.kind(group_kind), replicas=path)

    def kind(self, group_kind: GroupKind) -> Kind:
        if group_kind not in self._kinds:
            self._kinds[group_kind] = Kind(kind=group_kind[1], group=group_kind[0])
        return self._kinds[group_kind]

    def ignored(self, key: Key, manifest: Manifest) -> tuple[paths.Path, ...]:
        found: tuple[paths.Path, ...] = manifest.volatile
        if found and key.group_kind == ("", "Secret"):
            found = tuple(("data", *path[1:]) if path[0] == "stringData" else path for path in found)
        for entry in self.policy.user.ignore:
            if _of_kind(entry, key):
                labels = paths.get(manifest.body(), "metadata.labels", {}) if entry.labels else {}
                if in_scope(entry, key, labels):
                    found += tuple(map(paths.parse, entry.fields))
        return found


def _overlay(known: Kind, taught: Kind) -> Kind:
    """Lists add to what is known, so that no policy can make a secret field visible."""
    blank = Kind(kind="")
    changes = {
        name: getattr(known, name) + value if isinstance(value, tuple) else value
        for name, value in msgspec.structs.asdict(taught).items()
        if value != getattr(blank, name)
    }
    if taught.pod_template and known.stage == taught.stage == blank.stage:
        changes["stage"] = "workloads"
    return msgspec.structs.replace(known, **changes)
