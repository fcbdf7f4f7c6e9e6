"""Argo Rollouts, node autoscalers and tainted nodes. Every plan would see those, so they get their own cluster."""

import subprocess
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from reconciler.cluster.resources import NAMESPACES, NODES
from reconciler.model.objects import Key, Resource
from tests.harness import Site, eventually, only, said
from tests.manifests import config, custom, definition, deployment, meta, service, stateful_set, workload
from tests.planning.steps import owned_by

pytestmark = pytest.mark.xdist_group("add-ons")

ROLLOUTS = Resource("argoproj.io/v1", "Rollout", "rollouts", True)


@pytest.fixture(scope="module")
def own_sandbox(own_sandboxes):
    with own_sandboxes() as sandbox:
        yield sandbox


@pytest.fixture
def site(own_sandbox, programs, tmp_path):
    command = [programs / "kubectl", "--kubeconfig", own_sandbox.kubeconfig, "--cache-dir", tmp_path / "kubectl"]

    def kubectl(*args, input=""):
        return subprocess.run([*command, *args], input=input, capture_output=True, text=True, check=True).stdout

    with closing(Site(tmp_path / "repo", own_sandbox.kubeconfig, f"test-{uuid.uuid4().hex[:8]}", kubectl)) as made:
        made.client.create(NAMESPACES, {"metadata": {"name": made.namespace}})
        eventually(lambda: made.get("sa/default"))
        yield made


def install(site, crd):
    site.by_hand("apply --server-side", crd)
    site.kubectl("wait", "--for=condition=Established", f"crd/{crd['metadata']['name']}")


def rollout(**spec):
    reference = {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}
    return custom("argoproj.io", "Rollout", "canary", replicas=2, workloadRef=reference, **spec)


def report(site, phase, generation):
    """Write the status that Argo Rollouts would."""
    status = {"phase": phase, "workloadObservedGeneration": str(generation)}
    site.client.patch(
        ROLLOUTS, Key(*ROLLOUTS.group_kind, site.namespace, "canary"), {"status": status}, subresource="status"
    )


def run_rollout(site):
    """Make a Rollout that git lacks, with its pods."""
    install(site, definition("argoproj.io", "Rollout", subresources={"status": {}}))
    site.by_hand("create", rollout())
    release(site, 1)
    eventually(lambda: site.ready() == 2)


def release(site, generation, **labels):
    labels |= {"app": "web", "rollouts-pod-template-hash": str(generation)}
    pods = workload("ReplicaSet", f"canary-{generation}", replicas=2, select=labels)
    owner = site.client.get(ROLLOUTS, site.namespace, "canary").body
    site.by_hand("create", owned_by(owner, pods, controller=True))
    report(site, "Healthy", generation)


def waits_for(site, sync, words):
    eventually(lambda: sync.done() or words in str(site.record().pending))


def test_a_deployments_template_rolls_the_rollout_that_names_it_and_a_deploy_waits_for_that(site):
    site.deploy(deployment(replicas=0), service())
    run_rollout(site)
    assert only(site.propose(deployment(replicas=0), service(), rollout(paused=False))).pods_replaced == 0
    paused = site.propose(deployment(replicas=0, image="web:2"), service(), rollout(paused=True))
    assert only(paused, "Deployment").class_ == "in-place"
    lacking = deployment(replicas=0, container={"envFrom": [{"secretRef": {"name": "absent"}}]})
    assert "new pods cannot start" in said(site.propose(lacking, service(), rollout()).warnings)
    assert "takes its template from it" in said(site.propose(service()).warnings)

    change = only(site.propose(deployment(replicas=0, image="web:2"), service()))
    assert (change.class_, change.effect) == ("destructive", "rolls 2 pods")
    with ThreadPoolExecutor() as pool:
        sync = pool.submit(site.sync)
        waits_for(site, sync, "Rollout")
        report(site, "Degraded", 2)
        eventually(lambda: sync.done() or site.image() == "web:1")
        report(site, "Healthy", 3)
    outcome = sync.result()
    assert (outcome.result, [error.key.name for error in outcome.errors]) == ("rolled-back", ["canary"])


def test_a_service_switches_once_the_rollout_has_pods_for_it(site):
    site.deploy(deployment(replicas=0), service())
    run_rollout(site)
    labels = {"app": "web", "track": "next"}
    site.commit(deployment(replicas=0, pod_labels=labels), service(select=labels))
    with ThreadPoolExecutor() as pool:
        sync = pool.submit(site.sync)
        waits_for(site, sync, "0/2 new pods ready")
        before = site.get("svc/web")["spec"]["selector"]
        release(site, 2, track="next")
    assert (before, sync.result().result) == ({"app": "web"}, "synced")


def test_tolerations_and_selectors_that_admission_adds_count(site):
    def runtime_class(name, **scheduling):
        head = {"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "metadata": meta(name)}
        return head | {"handler": "other", "scheduling": scheduling}

    def db(runtime, **selector):
        return stateful_set(claims=(), replicas=1, pod={"runtimeClassName": runtime, "nodeSelector": selector})

    taints = [{"key": "sandboxed", "effect": "NoSchedule"}]
    site.client.patch(NODES, Key("", "Node", "", "n4"), {"spec": {"taints": taints}})
    tolerant = runtime_class("tolerant", tolerations=[{"key": "sandboxed", "operator": "Exists"}])
    site.by_hand("create", tolerant, runtime_class("plain"), runtime_class("narrow", nodeSelector={"gpu": "yes"}))
    on_n4 = {"kubernetes.io/hostname": "n4"}
    site.deploy(db("tolerant", **on_n4))
    change = only(site.propose(db("tolerant", **on_n4, **{"kubernetes.io/os": "linux"})))
    assert (change.held, "1 pod may stay" in said(change.reasons)) == (False, True)
    assert only(site.propose(db("plain", **on_n4))).rule == "no-node-fits"
    assert only(site.propose(db("narrow"))).rule == "no-node-fits"
    new_class = tolerant | {"metadata": meta("new")}
    assert site.propose(new_class, db("new", **on_n4)).result == "planned"


def test_a_move_to_an_empty_pool_is_held_only_if_nothing_would_add_a_node(site):
    zone = "topology.kubernetes.io/zone"

    def rule(tolerations=None, **selector):
        pod = {"nodeSelector": {zone: "a"} | selector, "tolerations": tolerations}
        return only(site.propose(stateful_set(replicas=1, pod=pod))).rule

    site.deploy(stateful_set(replicas=1, pod={"nodeSelector": {zone: "a"}}))
    assert (rule(team="data"), rule(**{"cloud.google.com/gke-spot": "true"})) == ("no-node-fits", "")

    crd = definition("karpenter.sh", "NodePool")
    install(site, crd | {"spec": crd["spec"] | {"scope": "Cluster"}})
    template = {"metadata": {"labels": {"team": "data"}}, "spec": {"taints": [{"key": "a", "effect": "NoSchedule"}]}}
    site.by_hand("create", custom("karpenter.sh", "NodePool", template=template))
    assert (rule(team="data"), rule([{"operator": "Exists"}], team="data")) == ("no-node-fits", "")

    status = config("cluster-autoscaler-status", status="nodeGroups:\n- name: batch\n  cloudProviderTarget: 0\n")
    site.by_hand("create -n kube-system", status)
    # Its volume is in zone a, where no new node of zone b can reach it.
    assert (rule(team="web"), rule(team="web", **{zone: "b"})) == ("", "no-node-fits")
    site.by_hand("delete -n kube-system", status)


def test_operators_own_switches_and_the_counts_that_canary_controllers_take_are_kept(site):
    install(site, definition("argoproj.io", "Rollout", subresources={"status": {}}))
    install(site, definition("keda.sh", "ScaledObject"))
    install(site, definition("flagger.app", "Canary"))
    scaling_down = rollout()
    scaling_down["spec"]["workloadRef"]["scaleDown"] = "onsuccess"
    canary = custom("flagger.app", "Canary", targetRef={"kind": "Deployment", "name": "api"})
    site.by_hand("create", canary)
    manifests = deployment(replicas=1), deployment("api", replicas=1), custom("keda.sh", "ScaledObject"), scaling_down
    site.deploy(*manifests, wait=False)
    site.kubectl("annotate", "scaledobject/jobs", "autoscaling.keda.sh/paused-scale-in=true")
    restart = '{"spec": {"restartAt": "2027-01-01T00:00:00Z"}}'
    site.kubectl("patch", "rollout/canary", "--type=merge", "--field-manager=kubectl-argo-rollouts", "-p", restart)
    site.kubectl("scale", "deploy/web", "deploy/api", "--replicas=0")
    site.assert_settled()
    site.by_hand("delete", canary)
    assert only(site.plan()).key.name == "api"
