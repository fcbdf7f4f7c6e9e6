"""Steps that the tests of holds share."""

from reconciler.api import operations
from tests.manifests import definition


def rules(outcome):
    """The rule behind each change, by the object's name."""
    assert not outcome.errors, outcome
    return {change.key.name: change.rule for change in outcome.changes}


def repair(site):
    with site.project() as project, project.revision(project.repository.snapshot(None)) as revision:
        return operations.repair(revision, revision.apps.selected[0], operations.Options(timeout=60))


def define(site, group, kind="Queue", scope="Namespaced"):
    crd = definition(group, kind)
    crd["spec"]["scope"] = scope
    site.by_hand("apply --server-side", crd)
    site.kubectl("wait", "--for=condition=Established", f"crd/{crd['metadata']['name']}")


def owned_by(owner, manifest, **flags):
    reference = {name: owner[name] for name in ("apiVersion", "kind")}
    reference |= {name: owner["metadata"][name] for name in ("name", "uid")}
    return manifest | {"metadata": manifest["metadata"] | {"ownerReferences": [reference | flags]}}
