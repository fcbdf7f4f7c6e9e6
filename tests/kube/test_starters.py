import pytest

from reconciler.kube import starters
from reconciler.model.objects import Key, Live, canonical

SETTINGS = Key("", "ConfigMap", "shop", "settings")
NEEDS = {"template": {"spec": {"containers": [{"envFrom": [{"configMapRef": {"name": "settings"}}]}]}}}
OPTIONAL = {"template": {"spec": {"volumes": [{"configMap": {"name": "settings", "optional": True}}]}}}
GROUPS = {"Job": "batch", "CronJob": "batch", "Sensor": "example.com"}


def live(kind, spec=None, owner="", revision=None, **rest):
    metadata = {"annotations": {"deployment.kubernetes.io/revision": revision}}
    raw = canonical({"metadata": metadata, "spec": spec or {}, **rest})
    return Live(Key(GROUPS.get(kind, "apps"), kind, "shop", "one"), kind, "1", "", owner, False, raw)


def partitioned(partition, current):
    spec = {"updateStrategy": {"rollingUpdate": {"partition": partition}}}
    revision = live("ControllerRevision", owner="StatefulSet", data={"spec": NEEDS})
    return [live("StatefulSet", spec, status={"currentRevision": current}), revision]


def with_old_set(replicas, paused=False, revision="1"):
    old = live("ReplicaSet", NEEDS | {"replicas": replicas}, "Deployment", "1")
    return [live("Deployment", {"paused": paused}, revision=revision), old]


@pytest.mark.parametrize(
    ("objects", "expected"),
    [
        ([live("Deployment", NEEDS | {"replicas": 0})], ["Deployment"]),
        ([live("Deployment", OPTIONAL)], []),
        ([live("CronJob", {"suspend": True, "jobTemplate": {"spec": NEEDS}})], ["CronJob"]),
        ([live("Job", NEEDS, status={"failed": 1})], ["Job"]),
        ([live("Job", NEEDS, status={"conditions": [{"type": "Complete", "status": "True"}]})], []),
        ([live("Job", NEEDS, "going")], []),
        ([live("Sensor", {"roles": [{"worker": NEEDS}]})], ["Sensor"]),
        (with_old_set(1), ["Deployment"]),
        (with_old_set(0), []),
        (with_old_set(0, paused=True), ["Deployment"]),
        (with_old_set(0, paused=True, revision="2"), []),
        (partitioned(1, "one"), ["StatefulSet"]),
        (partitioned(1, "another"), []),
        (partitioned(0, "one"), []),
    ],
)
def test_an_object_is_needed_by_whatever_may_yet_start_a_pod(objects, expected):
    found = starters.needing({SETTINGS}, objects, {"going"})
    assert [one.key.kind for one in found.get(SETTINGS, ())] == expected
