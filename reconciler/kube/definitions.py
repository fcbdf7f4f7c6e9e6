"""The resources that CRDs add."""

from collections.abc import Sequence

from reconciler.kube.kinds import DEFINITION
from reconciler.model.objects import Manifest, Resource, group_of
from reconciler.model.paths import get, items


def defined_by(manifests: Sequence[Manifest]) -> dict[tuple[str, str], Resource]:
    """Return the resources that the CRDs among these manifests will add."""
    definitions = (one for one in manifests if (group_of(one.api_version), one.kind) == DEFINITION)
    specs = [definition.body().get("spec") for definition in definitions]
    versions = ((spec, version) for spec in specs for version in items(spec, "versions") if get(version, "served"))
    resources = (_resource_of(spec, version) for spec, version in versions)
    return {(resource.api_version, resource.kind): resource for resource in resources}


def _resource_of(spec: object, version: object) -> Resource:
    return Resource(
        f"{get(spec, 'group')}/{get(version, 'name')}",
        str(get(spec, "names.kind")),
        str(get(spec, "names.plural")),
        namespaced=get(spec, "scope") == "Namespaced",
        scalable=get(version, "subresources.scale") is not None,
        has_status=get(version, "subresources.status") is not None,
    )
