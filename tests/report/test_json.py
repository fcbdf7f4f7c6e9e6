import json

from reconciler.report.json import to_json
from tests.report.hostile import ATTACKS, hostile
from tests.report.outcomes import FAILED, HELD, REVISION


def test_the_documented_keys_keep_their_spellings():
    held, failed = json.loads(to_json([HELD, FAILED]))["apps"]
    assert held.items() >= {"name": "shop", "revision": REVISION, "result": "held", "unchanged": 41}.items()
    rollout = held["changes"][3]
    expected = {"kind": "Deployment", "namespace": "shop", "name": "web", "action": "update", "class": "destructive"}
    expected |= {"pods_replaced": 3, "data_loss": False, "held": False, "file": "web.yaml", "line": 1}
    assert rollout.items() >= {**expected, "reasons": ["the pod template changes"], "approval": None}.items()
    path = "spec.template.spec.containers[name=main].image"
    assert rollout["diff"] == [{"path": path, "old": "web:1", "new": "web:2", "manager": ""}]
    assert held["changes"][-1]["approval"]["flag"] == "--app shop --approve PersistentVolumeClaim/shop/data"
    place = {"group": "", "kind": "Service", "namespace": "shop", "name": "db", "file": "db.yaml", "line": 12}
    assert failed["errors"] == [{**place, "message": "spec.ports is required. Add a port."}]


def test_a_public_report_names_the_manager_and_not_its_value():
    assert "hunter2" in to_json([HELD])
    assert "hunter2" not in to_json([HELD], public=True)
    assert "kubectl-edit" in to_json([HELD], public=True)


def test_any_text_survives_without_reaching_the_terminal():
    text = "".join(ATTACKS)
    printed = to_json([hostile(text)])
    assert printed.replace("\n", "").isprintable()
    assert json.loads(printed)["apps"][0]["name"] == text
