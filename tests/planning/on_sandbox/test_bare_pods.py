"""What the server lets a running Pod change."""

import json

from tests.harness import eventually, only
from tests.manifests import pod


def sized(cpu="1", memory="1Gi", image="web:1", side="limits", **container):
    manifest = pod(image=image)
    manifest["spec"]["containers"][0] |= {"resources": {side: {"cpu": cpu, "memory": memory}}, **container}
    return manifest


def test_a_sidecars_new_image_restarts_it_and_an_init_containers_does_not(site):
    def solo(sidecar, setup):
        return pod(
            initContainers=[
                {"name": "setup", "image": setup},
                {"name": "proxy", "image": sidecar, "restartPolicy": "Always"},
            ]
        )

    site.deploy(solo("proxy:1", "setup:1"))
    assert only(site.propose(solo("proxy:1", "setup:2"))).class_ == "in-place"
    assert only(site.deploy(solo("proxy:2", "setup:1"))).effect == "restarts 1 pod in place"
    eventually(lambda: site.get("pod/solo")["status"]["initContainerStatuses"][1]["restartCount"] == 1)


def test_a_pod_is_resized_in_place_wherever_kubectl_can_resize_it(site):
    site.needs(33, "resizing a pod")
    policy = {"resizePolicy": [{"resourceName": "memory", "restartPolicy": "RestartContainer"}]}
    site.deploy(sized(**policy))
    uid = site.get("pod/solo")["metadata"]["uid"]
    change = only(site.deploy(sized(cpu="2", **policy)))
    live = site.get("pod/solo")
    assert (change.action, change.class_, live["metadata"]["uid"]) == ("update", "in-place", uid)
    assert live["spec"]["containers"][0]["resources"]["requests"]["cpu"] == "2"
    site.assert_settled()

    assert only(site.propose(sized("2", "2Gi", **policy))).effect == "restarts 1 pod in place"
    assert only(site.propose(sized("3", command=["other"], **policy))).action == "recreate"
    burstable = sized(side="requests", **policy)
    assert only(site.propose(burstable)).action == "recreate"

    resize = {
        "spec": {"containers": [{"name": "main", "resources": {"limits": {"cpu": "4"}, "requests": {"cpu": "4"}}}]}
    }
    site.kubectl("patch", "pod/solo", "--subresource=resize", "-p", json.dumps(resize))
    assert only(site.deploy(sized("2", image="web:2", **policy))).effect == "restarts 1 pod in place"
    (container,) = site.get("pod/solo")["spec"]["containers"]
    assert (container["image"], container["resources"]["limits"]["cpu"]) == ("web:2", "2")
    site.assert_settled()
