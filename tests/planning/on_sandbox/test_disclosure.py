"""What a plan says that objects hold, grant, expose and run."""

import json

import pytest

from reconciler.model.outcome import HIDDEN
from reconciler.report.json import to_json
from reconciler.report.markdown import to_markdown
from tests.charts.templates import PASSWORD, chart
from tests.harness import only
from tests.manifests import config, deployment, job, pod, secret, service, stateful_set, wave


def contents(outcome, public=False):
    return {one["name"]: one["contents"] for one in json.loads(to_json([outcome], public))["apps"][0]["changes"]}


def test_a_created_object_shows_what_git_gives_it_and_no_secret(site):
    exported = config(annotations=wave(1), k="v") | {"status": {"a": "b"}}
    outcome = site.propose(exported, secret(password="hunter2"), job(), pod(), job("later", suspend=True))
    for found in (contents(outcome), contents(outcome, public=True)):
        assert (found["settings"], found["credentials"]) == ({"data": {"k": "v"}}, {"data": {"password": HIDDEN}})
    assert {one.key.name for one in outcome.changes if one.category == "run"} == {"migrate", "solo"}


@pytest.mark.usefixtures("programs")
def test_what_a_chart_makes_up_is_hidden_and_what_it_looks_up_is_not_published(site):
    site.by_hand("create", config("theirs", k="Far9away"))
    finds = '{{ with lookup "v1" "ConfigMap" .Release.Namespace "theirs" }}\n'
    account = {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "found"}}
    account["metadata"]["annotations"] = {"copy": "{{ .data.k }}"}
    made = config(url="db://app:{{ $password }}@db", encoded="{{ b64enc $password }}", plain="git")
    port = "---\napiVersion: v1\nkind: Service\nmetadata: {name: web}\n"
    port += "spec: {type: NodePort, ports: [{port: {{ randInt 2000 60000 }} }]}\n"
    outcome = site.propose(files=chart(PASSWORD, made, port, finds, account, "{{ end }}"))
    assert [one.text for one in only(outcome, "Service").call_outs] == [f"a NodePort on every node, for port {HIDDEN}"]
    assert contents(outcome)["settings"]["data"] == {"url": f"db://app:{HIDDEN}@db", "encoded": HIDDEN, "plain": "git"}
    assert "Far9away" in to_json([outcome])
    assert "Far9away" not in to_json([outcome], public=True) + to_markdown([outcome])


def test_an_update_is_routine_only_while_pods_serve_and_calls_out_only_what_it_adds(site):
    def objects(image, **exposure):
        all_at_once = {"rollingUpdate": {"maxUnavailable": "100%"}}
        return [
            deployment("surges", image, 1),
            deployment("drops", image, 1, strategy=all_at_once),
            deployment("stops", image, 1, strategy={"type": "Recreate"}),
            stateful_set("single", image, 1, claims=()),
            stateful_set("pair", image, 2, claims=()),
            service(type="NodePort", **exposure),
        ]

    site.deploy(*objects("web:1"))
    outcome = site.propose(*objects("web:2", externalIPs=["192.0.2.1"]))
    rolled = [one for one in outcome.changes if one.class_ == "destructive"]
    assert (len(rolled), {one.key.name for one in rolled if one.category == "rolling"}) == (5, {"surges", "pair"})
    assert [one.public for one in only(outcome, "Service").call_outs] == ["the external IP 192.0.2.1 on port 80"]
    assert outcome.result == "planned"
