"""What one moment of an app's namespace shows. It shares no logic with the product."""

import base64

from tests.faults.releases import CLAIM, DATA, MOUNTED, OPTIONAL, QUEUE

BYSTANDERS = ("theirs", "copied")
"""ConfigMaps that are not the app's, though the second has its label."""
_NOT_GITS = {*BYSTANDERS, "kube-root-ca.crt", "data-db-0"}


def of_kind(objects, kind):
    return [live.body for (found, _), live in objects.items() if found == kind]


def ready_pods(objects, label):
    pods = [pod for pod in of_kind(objects, "Pod") if pod["metadata"].get("labels", {}).get("app") == label]
    return [pod for pod in pods if _is_true(pod, "Ready")]


def serving(objects):
    """Return how many ready pods the Service selects."""
    service = objects.get(("Service", "web"))
    return len(ready_pods(objects, service.body["spec"]["selector"]["app"])) if service else 0


def password(objects, name):
    found = objects.get(("Secret", name))
    return found and base64.b64decode(found.body["data"]["password"]).decode()


def unwritten(objects, release):
    """Return what a release asks for that the objects do not say."""
    if release.flaw:
        return [f"the commit is invalid: {release.flaw}"]
    listed = release.listed()
    if missing := listed - objects.keys():
        return [f"{kind} {name} is missing" for kind, name in sorted(missing)]
    bodies = {key: objects[key].body for key in listed}
    web, select = bodies["Deployment", release.workload]["spec"], {"app": release.label}
    container = web["template"]["spec"]["containers"][0]
    database = bodies.get(("StatefulSet", "db"))
    checks = {
        "settings": all(one["data"] == {"at": release.setting} for key, one in bodies.items() if key[0] == "ConfigMap"),
        "password": password(objects, "credentials") == release.password,
        "Service": bodies["Service", "web"]["spec"]["selector"] == select,
        "Deployment": (container["image"], web["selector"]["matchLabels"]) == (release.image, select),
        "mount": ("envFrom" in container) == release.c1,
        "database": not database or database["spec"]["selector"]["matchLabels"] == {"app": release.database_label},
        "queues": all(one["spec"]["version"] == release.tag for key, one in bodies.items() if key[0] == QUEUE),
    }
    return [name for name, holds in checks.items() if not holds]


def unready(objects, release):
    """Return what does not work yet, of a release that has been written."""
    count = objects["Deployment", release.workload].body["spec"]["replicas"]
    images = [pod["spec"]["containers"][0]["image"] for pod in ready_pods(objects, release.label)]
    queues = [objects[key].body for key in release.listed() if key[0] == QUEUE]
    checks = {
        "pods": images.count(release.image) >= count,
        "database pod": release.folder != "shop" or ready_pods(objects, release.database_label),
        "queue status": all(map(_is_reconciled, queues)),
    }
    return [name for name, holds in checks.items() if not holds]


def unpruned(objects, release, *, held, in_use):
    """Return what git has dropped and is still there. The flags allow the deletes that may have to wait."""
    allowed = {*_NOT_GITS, *(DATA.get(release.folder, ()) if held else ()), *([MOUNTED] if in_use else ())}
    kinds = {*OPTIONAL.values(), "Deployment"}
    left = objects.keys() - release.listed()
    return [f"{kind} {name} is not pruned" for kind, name in sorted(left) if kind in kinds and name not in allowed]


def stray_pods(objects):
    """Return the complaints about pods that no workload asks for."""
    pods = [pod for pod in of_kind(objects, "Pod") if "job" not in pod["metadata"].get("labels", {})]
    wanted = sum(one["spec"]["replicas"] for kind in ("Deployment", "StatefulSet") for one in of_kind(objects, kind))
    is_tidy = len(pods) == wanted and all(pod["metadata"].get("ownerReferences") for pod in pods)
    return [] if is_tidy else [f"{len(pods)} pods for {wanted}, or one has no owner"]


def has_migrated(objects, release):
    pods = [pod for pod in of_kind(objects, "Pod") if pod["status"].get("phase") == "Succeeded"]
    return any(pod["spec"]["containers"][0]["image"] == release.hook_image for pod in pods)


def holds_data(live):
    return live.key.kind in (CLAIM, QUEUE)


def _is_reconciled(queue):
    is_current = queue.get("status", {}).get("observedGeneration") == queue["metadata"]["generation"]
    return is_current and _is_true(queue, "Ready")


def _is_true(body, condition):
    return any((one["type"], one["status"]) == (condition, "True") for one in body["status"].get("conditions", ()))
