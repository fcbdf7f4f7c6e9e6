"""Which renamed workloads cannot start beside the old pods."""

import pytest

from tests.manifests import claim, inside, meta, mounting, namespace_named, pod, workload
from tests.planning.replay import SHOP
from tests.planning.steps import owned_by
from tests.planning.test_properties import situation_of, stored

HOST = {"hostNetwork": True}


def port(**more):
    return {"container": {"ports": [{"containerPort": 80, "hostPort": 80, **more}]}}


def on_host(number):
    return {"pod": HOST, "container": {"ports": [{"containerPort": number}]}}


def node(name):
    return {"apiVersion": "v1", "kind": "Node", "metadata": meta(name, {"name": name})}


def exclusive(name, mode):
    made = inside(SHOP, claim(name))
    return made | {"spec": made["spec"] | {"accessModes": [mode]}}


@pytest.mark.parametrize(
    ("kind", "old", "new", "is_held"),
    [
        ("DaemonSet", port(), port(), True),
        ("DaemonSet", port(), port(hostIP="10.0.0.1"), True),
        ("DaemonSet", port(), on_host(80), True),
        ("DaemonSet", {"pod": HOST}, {"pod": HOST, "image": "web:2"}, True),
        ("DaemonSet", {"pod": HOST}, {"pod": HOST, "image": "other:1"}, False),
        ("DaemonSet", on_host(80), on_host(81), False),
        ("DaemonSet", port(), port(protocol="UDP"), False),
        ("DaemonSet", port(hostIP="10.0.0.1"), port(hostIP="10.0.0.2"), False),
        ("DaemonSet", port(), port() | {"pod": {"nodeSelector": {"name": "free"}}}, False),
        ("DaemonSet", {}, {}, False),
        ("StatefulSet", port(), port() | {"replicas": 2}, True),
        ("StatefulSet", port(), port() | {"replicas": 1}, False),
        ("StatefulSet", {"pod": mounting("alone")}, {"pod": mounting("alone")}, True),
        ("StatefulSet", {"pod": mounting("shared")}, {"pod": mounting("shared")}, False),
    ],
)
def test_a_renamed_workload_is_an_outage_if_its_pods_need_what_the_old_ones_hold(kind, old, new, is_held):
    before = inside(SHOP, workload(kind, "old", **old))
    live = stored(before, ours=True)
    running = inside(SHOP, pod("old-0", nodeName="busy")) | {"status": {"phase": "Running"}}
    running["metadata"]["labels"] = {"app": "old"}
    others = [namespace_named(SHOP), node("busy"), node("free"), owned_by(live, running, controller=True)]
    others += [exclusive("alone", "ReadWriteOncePod"), exclusive("shared", "ReadWriteMany")]
    objects = [live, *(stored(one, ours=False) for one in others)]
    plan = situation_of(objects, [before], [workload(kind, "new", **new)]).plan()
    (step,) = plan.steps
    assert (step.change.rule == "outage", bool(step.clears), plan.outcome.stopped) == (is_held,) * 3
