"""Which renamed workloads cannot start beside the old pods."""

from dataclasses import replace

import pytest

from tests.manifests import claim, inside, meta, mounting, namespace_named, pod, workload
from tests.planning.replay import SHOP, key_of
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


def first_to_go(before, nodes, after):
    """What is deleted before a write, and whether that is held. `nodes` says where each workload's pods are."""
    before = [inside(SHOP, one) for one in before]
    objects = [stored(one, ours=False) for one in (namespace_named(SHOP), *map(node, "abcd"))]
    for manifest in before:
        live, name = stored(manifest, ours=True), manifest["metadata"]["name"]
        used = {"status": {"used": {"pods": str(sum(map(len, nodes.values())))}}}
        objects.append(live | used if manifest["kind"] == "ResourceQuota" else live)
        for where in nodes.get(name, ""):
            running = inside(SHOP, pod(f"{name}-{where}", nodeName=where)) | {"status": {"phase": "Running"}}
            running["metadata"]["labels"] = {"app": name}
            objects.append(stored(owned_by(live, running, controller=True), ours=False))
    answers = {str(key_of(inside(SHOP, one))): {"patch": {"spec": one["spec"]}} for one in after}
    plan = replace(situation_of(objects, before, after), answers=answers).plan()
    return len({gone.key for step in plan.steps for gone in step.clears}), plan.outcome.stopped


def listener(name, replicas, **more):
    return workload("StatefulSet", name, replicas=replicas, **port(), **more)


def plain(name, replicas):
    return workload("StatefulSet", name, f"{name}:1", replicas)


def room(pods):
    return {"apiVersion": "v1", "kind": "ResourceQuota", "metadata": meta("room"), "spec": {"hard": {"pods": pods}}}


@pytest.mark.parametrize(
    ("before", "nodes", "after", "expected"),
    [
        ([listener("x", 2), listener("y", 2)], {"x": "ab", "y": "cd"}, [listener("new", 2)], (1, True)),
        ([listener("x", 2), listener("y", 2)], {"x": "ab", "y": "cd"}, [listener("new", 3)], (2, True)),
        ([listener("x", 1), listener("y", 1)], {"x": "a", "y": "c"}, [listener("new", 2)], (0, False)),
        ([listener("x", 2)], {"x": "ab"}, [listener("one", 2), listener("two", 1)], (1, True)),
        ([listener("x", 2), listener("y", 0)], {"x": "ab"}, [listener("y", 3)], (1, True)),
        ([listener("x", 2), listener("y", 1)], {"x": "ab", "y": "c"}, [listener("y", 2)], (0, False)),
        (
            [listener("x", 1), listener("y", 1, pod={"nodeSelector": {"name": "b"}})],
            {"x": "a", "y": "b"},
            [listener("y", 1, pod={"nodeSelector": {"name": "a"}})],
            (1, True),
        ),
        ([room("2"), plain("x", 2)], {"x": "ab"}, [room("2"), plain("new", 2)], (1, True)),
        ([room("4"), plain("x", 2)], {"x": "ab"}, [room("4"), plain("new", 2)], (0, False)),
        ([room("4"), plain("x", 2)], {"x": "ab"}, [room("4"), plain("one", 2), plain("two", 2)], (1, True)),
        ([room("2"), plain("x", 2)], {"x": "ab"}, [room("2"), plain("new", 3)], (0, False)),
        ([room("2"), plain("x", 2), plain("y", 0)], {"x": "ab"}, [room("2"), plain("y", 2)], (1, True)),
        ([room("2"), plain("x", 2)], {"x": "ab"}, [plain("new", 2)], (1, False)),
        ([room("2"), plain("x", 2)], {"x": "ab"}, [plain("x", 3)], (1, False)),
        ([room("9"), plain("x", 2)], {"x": "ab"}, [plain("x", 3)], (0, False)),
    ],
)
def test_no_more_goes_first_than_all_the_new_pods_need(before, nodes, after, expected):
    assert first_to_go(before, nodes, after) == expected
