"""Reloader does not run here. Its write is made by hand, under its name."""

import json

from tests.harness import eventually, only, said
from tests.manifests import config, deployment, secret, stateful_set

AUTO = {"reloader.stakater.com/auto": "true"}
READS = {"envFrom": [{"configMapRef": {"name": "settings"}}, {"secretRef": {"name": "credentials"}}]}


def web(**options):
    return deployment(replicas=2, container=READS, annotations=AUTO, **options)


def test_the_pods_that_reloader_rolls_are_counted_once(site):
    site.deploy(config(), secret(a="1"), web(), deployment("plain", replicas=1, container=READS))
    named = {"configmap.reloader.stakater.com/reload": "sett.*"}
    partition = {"rollingUpdate": {"partition": 1}}
    site.by_hand("create", stateful_set(claims=(), annotations=named, updateStrategy=partition))
    eventually(lambda: site.ready() == 5)
    plain = deployment("plain", replicas=1, container=READS)

    change = only(site.propose(config(k="2"), secret(a="1"), web(), plain))
    assert (change.class_, change.effect) == ("destructive", "rolls 3 pods")
    assert "read by 1 pod through their environment" in said(change.reasons)
    both = site.propose(config(k="2"), secret(a="2"), web(), plain)
    assert sum(change.pods_replaced for change in both.changes) == 3
    with_image = site.propose(config(k="2"), secret(a="1"), web(image="web:2"), plain)
    assert {change.key.name: change.pods_replaced for change in with_image.changes} == {"settings": 1, "web": 2}


def test_what_reloader_writes_into_a_template_is_not_drift(site):
    site.deploy(config(), secret(a="1"), web(), wait=False)
    variable = {"name": "STAKATER_SETTINGS_CONFIGMAP", "value": "3f2a"}
    template = {
        "metadata": {"annotations": {"reloader.stakater.com/last-reloaded-from": "{}"}},
        "spec": {"containers": [{"name": "main", "env": [variable]}]},
    }
    site.kubectl("patch", "deploy/web", "--field-manager=Reloader", "-p", json.dumps({"spec": {"template": template}}))
    site.assert_settled()
    change = only(site.propose(config(), secret(a="1"), web(image="web:2")))
    assert [found.path for found in change.diff] == ["spec.template.spec.containers[name=main].image"]
