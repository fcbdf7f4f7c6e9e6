"""What a plan holds stays as it is, and an approval lets it happen as the plan said."""

from tests.harness import eventually, only, said
from tests.manifests import (
    claim,
    config,
    custom,
    deployment,
    hpa,
    in_zones,
    meta,
    mounting,
    namespace_named,
    secret,
    service,
    stateful_set,
    workload,
)
from tests.planning.steps import define, owned_by, rules

ON_DELETE = {"updateStrategy": {"type": "OnDelete"}}


def test_a_held_delete_lets_the_rest_through_and_any_other_hold_stops_everything(site):
    site.deploy(claim(), service(), config(k="1"))
    site.commit(service(), config(k="2"))
    assert (site.sync().result, site.get("cm/settings")["data"]) == ("held", {"k": "2"})
    site.commit(service(clusterIP="None"), config(k="3"))
    assert (site.sync().result, site.get("cm/settings")["data"]) == ("held", {"k": "2"})
    assert site.get("pvc/data")


def test_an_approved_delete_takes_what_the_plan_named_and_no_more(site):
    group = f"{site.name}.example.com"
    define(site, group)
    site.deploy(config(), config("direct"), service("distant"))
    site.by_hand("create", owned_by(site.get("cm/direct"), custom(group)), owned_by(site.get("svc/distant"), secret()))
    site.by_hand("create", owned_by(site.get("secret/credentials"), claim()))
    assert rules(site.propose(config())) == {"direct": "custom-delete", "distant": "data-loss"}
    site.sync(approve=[f"Service/{site.namespace}/distant"])
    eventually(lambda: not site.get("pvc/data"))
    assert site.get("cm/direct")


def test_an_approved_autoscaler_deletes_exactly_the_claims_that_it_was_held_for(site):
    db = stateful_set(persistentVolumeClaimRetentionPolicy={"whenScaled": "Delete"})
    site.deploy(db)
    site.commit(db, hpa("db", most=1, kind="StatefulSet"))
    outcome = site.sync()
    assert (outcome.result, only(outcome).effect) == ("held", "created, deletes volume data-db-1 (1Gi)")
    site.sync(approve=[str(only(outcome).key)])
    eventually(lambda: not site.get("pvc/data-db-1"))
    assert site.get("pvc/data-db-0")


def test_a_new_default_namespace_is_a_move(site):
    other = f"{site.namespace}-other"
    site.by_hand("create", namespace_named(other))
    site.deploy(deployment(replicas=1, pod=mounting("data")), claim(), stateful_set(replicas=1))
    with site.project(namespace=other) as project:
        (outcome,) = project.sync(confirm_move=True, status_commit=False)
    held = {change.key.name for change in outcome.changes if change.data_loss and change.action == "create"}
    assert (held, outcome.applied, site.ready()) == ({"web", "db"}, False, 2)


def test_switches_to_relabelled_pods_go_through_and_an_approved_one_awaits_no_pod_that_never_comes(site):
    brakes = {"lazy": ON_DELETE, "part": {"updateStrategy": {"rollingUpdate": {"partition": 2}}}}
    blue = deployment("blue", replicas=1)
    services = (service(name, {"app": "blue"}) for name in (*brakes, "green"))
    site.deploy(blue, *services, *(workload("StatefulSet", name, replicas=1) for name in brakes))
    switched = [blue, service("green"), deployment("green", paused=True)]
    for name, brake in brakes.items():
        labels = {"app": name, "tier": "front"}
        switched += [workload("StatefulSet", name, replicas=1, pod_labels=labels, **brake), service(name, labels)]
    site.commit(*switched)
    outcome = site.sync(approve=[f"Service/{site.namespace}/green"], timeout=20)
    assert (outcome.result, site.ready("tier=front")) == ("synced", 2)


def spread(*zones):
    apart = {"labelSelector": {"matchLabels": {"app": "db"}}, "topologyKey": "kubernetes.io/hostname"}
    rule = {"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 100, "podAffinityTerm": apart}]}
    return {"affinity": in_zones(*zones)["affinity"] | {"podAntiAffinity": rule}}


def nodes(site):
    return {uid: pod.body["spec"].get("nodeName") for uid, pod in site.pods().items()}


def test_an_on_delete_stateful_set_evicts_exactly_the_misplaced_pods_within_its_budget(site):
    def budget(unavailable):
        spec = {"maxUnavailable": unavailable, "selector": {"matchLabels": {"app": "db"}}}
        return {"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": meta("db"), "spec": spec}

    site.deploy(stateful_set(replicas=4, claims=(), pod=spread("a", "b", "c"), **ON_DELETE))
    eventually(lambda: site.ready() == 4)
    site.by_hand("apply", budget(0))
    before = nodes(site)
    misplaced = {uid for uid, node in before.items() if node in ("n3", "n4")}

    change = only(site.propose(stateful_set(replicas=4, claims=(), pod=spread("a"), **ON_DELETE)))

    assert (change.pods_replaced, change.rule, change.held) == (len(misplaced), "eviction", True)
    assert "must move" in said(change.reasons) and "may stay" in said(change.reasons)
    with site.start("sync", "--approve", str(change.key)) as sync:
        assert any("disruption budget" in line for line in sync.stderr)
        assert nodes(site) == before
        site.by_hand("apply", budget(1))
        assert sync.wait(60) == 0
    assert before.keys() - nodes(site).keys() == misplaced
    assert set(nodes(site).values()) <= {"n1", "n2"}


def test_a_workload_goes_unheld_when_a_successor_with_the_same_selector_already_serves(site):
    successor = deployment("next", replicas=1, select={"app": "web"})
    site.deploy(deployment(replicas=1), successor, service())
    assert not only(site.propose(successor, service())).held
