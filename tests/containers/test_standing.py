"""An app's health, when a real kubelet reports on its pods."""

import pytest

import reconciler
from tests.containers.manifests import script, web
from tests.harness import eventually

DATA = {"volumes": [{"name": "data", "emptyDir": {}}]}
MOUNT = {"volumeMounts": [{"name": "data", "mountPath": "/data"}]}
CRASHES = "[ -e /data/ran ] && exit 3; touch /data/ran; serve & sleep 12; exit 3"
STOPS_ANSWERING = "serve & sleep 12; killall httpd; sleep 1000"


@pytest.mark.parametrize(("command", "cause"), [(CRASHES, "exit code 3"), (STOPS_ANSWERING, "Running and not ready")])
def test_a_pod_that_breaks_after_its_deploy_is_named_with_its_cause(site, command, cause):
    site.deploy(web(replicas=1, container=script(command) | MOUNT, pod=DATA), soak=0)
    with reconciler.Clusters(site.kubeconfig, site.state_namespace) as clusters:

        def down():
            return reconciler.standings(clusters, [site.name])[0].health.those("unhealthy")

        assert not down()
        (workload,) = eventually(down)
    (pod,) = site.pods().values()
    assert cause in workload.cause and workload.failing_pod.name == pod.key.name
