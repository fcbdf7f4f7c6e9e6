"""Deletes that the garbage collector or an operator carries on to data."""

import pytest

from reconciler.planning.impact.assess import Assessor
from tests.harness import only, said
from tests.manifests import (
    claim,
    config,
    custom,
    definition,
    deployment,
    inside,
    meta,
    namespace_named,
    pod,
    secret,
    service,
    stateful_set,
)
from tests.planning.replay import OTHER, SHOP
from tests.planning.steps import rules

GROUP = f"{SHOP}.example.com"
QUEUE = f"queues.{GROUP}"
STATELESS = f"kinds: [{{kind: Queue, group: {GROUP}, holds_data: false}}]"


def cluster_role(name):
    return {"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "metadata": meta(name)}


def test_any_owner_of_a_claim_is_held_however_long_the_chain(cluster):
    cluster.deploy(config(), config("direct"), service("distant"), config("free"))
    cluster.create(claim("a"), owner="cm/direct")
    cluster.create(secret(), owner="svc/distant")
    cluster.create(deployment(replicas=0), owner="secret/credentials")
    cluster.create(claim("b"), owner="deploy/web")
    outcome = cluster.plan(config())
    assert rules(outcome) == {"direct": "data-loss", "distant": "data-loss", "free": ""}
    assert only(outcome, "Service").effect == "deletes volume b (1Gi)"
    assert "unknown whether it owns claims" in said(only(cluster.plan(config(), hidden=["Secret"]), "Service").reasons)


def test_recreating_an_owner_takes_its_claims_too(cluster):
    cluster.deploy(config(k="1") | {"immutable": True})
    cluster.create(claim(), owner="cm/settings")
    change = only(cluster.plan(config(k="2") | {"immutable": True}))
    assert (change.action, change.rule) == ("recreate", "data-loss")


def test_a_pods_claim_is_data_unless_it_is_an_ephemeral_volume(cluster):
    scratch = {"volumes": [{"name": "tmp", "ephemeral": {"volumeClaimTemplate": {"spec": claim()["spec"]}}}]}
    cluster.deploy(config(), deployment(replicas=1, pod=scratch), pod())
    cluster.create(claim(), owner="pod/solo")
    assert rules(cluster.plan(config())) == {"web": "", "solo": "data-loss"}


def test_cluster_scoped_owners_of_claims_volumes_and_namespaces_are_held(cluster):
    of_claim, of_volume, of_namespace, free = (f"{SHOP}-{name}" for name in ("claim", "volume", "namespace", "free"))
    kept = [config(str(number)) for number in range(6)]
    disk = {"capacity": {"storage": "1Gi"}, "accessModes": ["ReadWriteOnce"], "hostPath": {"path": "/data"}}
    volume = {"apiVersion": "v1", "kind": "PersistentVolume", "metadata": meta(SHOP), "spec": disk}
    cluster.define(GROUP, scope="Cluster")
    cluster.deploy(*kept, custom(GROUP), *map(cluster_role, (of_claim, of_volume, of_namespace, free)))
    cluster.create(secret(), owner=f"{QUEUE}/jobs")
    cluster.create(claim("b"), owner="secret/credentials")
    cluster.create(claim("a"), owner=f"clusterrole/{of_claim}")
    cluster.create(volume, owner=f"clusterrole/{of_volume}")
    cluster.create(namespace_named(f"{SHOP}-tenant"), owner=f"clusterrole/{of_namespace}")
    losing = dict.fromkeys(["jobs", of_claim, of_volume, of_namespace], "data-loss")
    assert rules(cluster.plan(*kept, policy=STATELESS)) == losing | {free: ""}
    assert rules(cluster.plan(*kept, policy=STATELESS, hidden=["PersistentVolumeClaim"]))[free] == "unknown"


@pytest.mark.parametrize(
    ("content", "owner"),
    [(claim(), f"clusterrole/{SHOP}"), (secret(), f"clusterrole/{SHOP}"), (claim(), f"sa/default -n {OTHER}")],
    ids=["a claim owned outside", "a Secret owned outside", "a claim of an automatic object"],
)
def test_having_an_owner_does_not_hide_a_namespaces_contents(cluster, content, owner):
    cluster.deploy(config(), namespace_named(OTHER))
    assert rules(cluster.plan(config())) == {OTHER: ""}
    assert rules(cluster.plan(config(), hidden=["Secret"])) == {OTHER: "data-loss"}
    cluster.create(cluster_role(SHOP))
    cluster.create(inside(OTHER, content), owner=owner)
    assert rules(cluster.plan(config())) == {OTHER: "data-loss"}


def test_what_openshift_and_istio_put_in_every_namespace_does_not_hold_its_delete(cluster):
    def pull_secret(name, annotations):
        return secret(name, key="value") | {"metadata": meta(name, annotations=annotations)}

    role = {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "system:image-puller"}
    binding = {"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "RoleBinding", "roleRef": role}
    automatic = [
        config("istio-ca-root-cert"),
        config("openshift-service-ca.crt"),
        {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": meta("builder")},
        binding | {"metadata": meta("system:image-pullers")},
        pull_secret("builder-dockercfg-abcde", {"kubernetes.io/service-account.name": "builder"}),
    ]
    cluster.deploy(config(), namespace_named(OTHER))
    cluster.create(*(inside(OTHER, one) for one in automatic))
    assert rules(cluster.plan(config())) == {OTHER: ""}
    cluster.create(inside(OTHER, pull_secret("mine-dockercfg-abcde", None)))
    assert rules(cluster.plan(config())) == {OTHER: "data-loss"}


def test_a_custom_resource_is_held_until_a_policy_says_that_its_kind_holds_no_data(cluster):
    guarded = custom(GROUP, name="guarded")
    guarded["metadata"]["finalizers"] = ["example.com/clean-up"]
    cluster.define(GROUP)
    cluster.deploy(config(), custom(GROUP), guarded, custom(GROUP, name="owner"))
    cluster.create(claim(), owner=f"{QUEUE}/owner")
    outcome = cluster.plan(config())
    assert rules(outcome) == {"jobs": "custom-delete", "guarded": "custom-delete", "owner": "data-loss"}
    lesson = next(reason for reason in outcome.changes[0].reasons if "holds_data" in reason)
    taught = cluster.plan(config(), policy=lesson[lesson.index("kinds:") :])
    assert rules(taught) == {"jobs": "", "guarded": "", "owner": "data-loss"}
    assert "1 finalizer" in said(change.reasons for change in taught.changes)
    assert rules(cluster.plan(config(), policy=STATELESS.replace("false", "true")))["jobs"] == "data-loss"


def test_an_owner_of_a_custom_resource_is_held_until_its_kind_is_known_to_hold_no_data(cluster):
    cluster.define(GROUP)
    cluster.deploy(config(), config("direct"), service("distant"), pod())
    cluster.create(custom(GROUP), owner="cm/direct")
    cluster.create(secret(), owner="svc/distant")
    cluster.create(custom(GROUP, name="far"), owner="secret/credentials")
    cluster.create(custom(GROUP, name="endpoint"), owner="pod/solo")
    assert rules(cluster.plan(config())) == {"direct": "custom-delete", "distant": "custom-delete", "solo": ""}
    assert set(rules(cluster.plan(config(), policy=STATELESS)).values()) == {""}
    assert "could not list Queue" in said(only(cluster.plan(config(), hidden=["Queue"]), "Service").reasons)


def test_a_kyverno_policy_is_held_only_if_it_generates_objects(cluster):
    cluster.define("kyverno.io", "Policy")
    cluster.deploy(
        config(),
        custom("kyverno.io", "Policy", "checks", rules=[{"validate": {}}]),
        custom("kyverno.io", "Policy", "makes", rules=[{"validate": {}}, {"generate": {"synchronize": True}}]),
    )
    assert rules(cluster.plan(config())) == {"checks": "", "makes": "custom-delete"}


def test_a_schema_that_drops_a_field_in_use_is_data_loss(cluster):
    text = {"type": "string"}
    cluster.deploy(definition(GROUP, properties={"a": text, "b": text}))
    cluster.create(custom(GROUP, b="precious"))
    assert not only(cluster.plan(definition(GROUP, properties={"b": text}))).data_loss
    change = only(cluster.plan(definition(GROUP, properties={"a": text})))
    assert (change.held, change.effect) == (True, "drops spec.b from its instances")


def test_an_approval_of_a_delete_covers_the_objects_that_hold_its_data_and_none_that_come_and_go(cluster):
    database = stateful_set(replicas=1, persistentVolumeClaimRetentionPolicy={"whenDeleted": "Delete"})
    contents = [inside(OTHER, one) for one in (custom(GROUP), database, secret(a="1"), config("plain"))]
    cluster.deploy(config(), namespace_named(OTHER), definition(GROUP), *contents)
    cluster.create(inside(OTHER, claim("queued")), inside(OTHER, pod("worker")), owner=f"{QUEUE}/jobs -n {OTHER}")
    cluster.create(inside(OTHER, pod()))
    cluster.kubectl("patch", "secret/credentials", "-n", OTHER, "-p", '{"stringData": {"extra": "2"}}')
    observed = cluster.situation(config()).observe()
    assessor = Assessor(observed.changes, observed.surroundings)
    impacts = {gone.key.name: assessor.of_removal(gone, set()) for gone in observed.changes.removals}
    assert {name: {live.key.name for live in impact.lost} for name, impact in impacts.items()} == {
        "credentials": {"credentials"},
        "db": {"data-db-0"},
        "jobs": {"queued"},
        QUEUE: {"jobs", "queued"},
        OTHER: {"jobs", "queued", "data-db-0", "credentials"},
        "plain": set(),
    }
    assert [name for name, impact in impacts.items() if not impact.loses_data] == ["plain"]
