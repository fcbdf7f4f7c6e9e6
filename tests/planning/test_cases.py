"""Each case in changes.yaml gets its verdict, and the sync then does what the verdict said.

`commits` are successive contents of a repository, and `before_last` are kubectl commands run before the last is
planned. `expect` is the verdict on the object of that kind. `plain_kubectl` records what a server-side apply did on
Kubernetes 1.34.3. The verdicts are model-labelled.
"""

from pathlib import Path

import pytest
import yaml

from tests.harness import eventually, only

CASES = list(yaml.load_all(Path(__file__).with_name("changes.yaml").read_text(), yaml.CSafeLoader))


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_the_verdict_is_as_expected_and_comes_true(site, case):
    *earlier, last = case["commits"]
    expect, kind = case["expect"], case["expect"]["kind"]
    for manifests in earlier:
        text = yaml.safe_dump_all(manifests)
        site.deploy(
            files={"app.yaml": text.replace("web:", "web:forever-") if kind == "Job" else text}, wait=kind != "Job"
        )
    if kind == "Job":
        eventually(lambda: site.ready() == 2)
    if kind == "DaemonSet":
        eventually(lambda: 0 < site.get("ds/web")["status"]["desiredNumberScheduled"] == site.ready())
    if kind == "StatefulSet":
        eventually(lambda: site.ready() == 3)
    for command in case.get("before_last", ()):
        site.kubectl(*command.split())
        site.kubectl("rollout", "status", "deployment/web")
    before = site.pods()

    plan = site.propose(*last)

    assert site.plan(full=True) == plan
    if expect["action"] == "invalid":
        assert [error.key.kind for error in plan.errors] == [kind]
        version = site.get(f"{kind}/web")["metadata"].get("generation")
        assert site.sync().result == "failed"
        assert site.get(f"{kind}/web")["metadata"].get("generation") == version
        return
    assert not plan.errors
    if expect["action"] == "none":
        assert [change for change in plan.changes if change.key.kind == kind] == []
    else:
        change = only(plan, kind)
        found = (change.action, change.class_, change.pods_replaced, change.data_loss)
        assert found == (expect["action"], expect["class"], expect["pods_replaced"], expect["data_loss"])
        assert change.held or not change.data_loss

    outcome = site.sync(approve=[str(change.key) for change in plan.changes if change.held])

    assert outcome.result == "synced", outcome
    scaled_away = max(len(before) - expect.get("replicas_after", len(before)), 0)
    eventually(lambda: len(before.keys() - site.pods().keys()) == expect.get("pods_replaced", 0) + scaled_away)
    site.assert_settled()
    assert len(before.keys() - site.pods().keys()) == expect.get("pods_replaced", 0) + scaled_away
    if "replicas_after" in expect:
        assert site.get(f"{kind}/web")["spec"]["replicas"] == expect["replicas_after"]
