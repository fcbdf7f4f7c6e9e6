"""The status that a kubelet would report for a pod, going by the words in its images' tags."""

from collections.abc import Iterator
from typing import Literal

from reconciler.kube import resizing
from reconciler.model.objects import Json, digest

State = Literal["blocked", "missing", "crashing", "unready", "ready", "succeeded", "failed", "stopped"]

_WAITING = {"blocked": "PodInitializing", "missing": "ImagePullBackOff", "crashing": "CrashLoopBackOff"}
_EXIT_CODES = {"succeeded": 0, "failed": 1, "stopped": 143}


def tag(container: Json) -> str:
    return str(container["image"]).partition("@")[0].rpartition("/")[2].partition(":")[2]


def is_timed(container: Json) -> bool:
    """Return whether the container changes by itself a while after it starts."""
    return "slow" in tag(container) or "dies" in tag(container)


def containers(pod: Json) -> list[Json]:
    return [*pod["spec"].get("initContainers", ()), *pod["spec"]["containers"]]


def finished(pod: Json) -> bool:
    return pod["status"].get("phase") in ("Succeeded", "Failed")


def status(pod: Json, now: str, warm: bool) -> Json:
    """Return the pod's status, which has no address to route to. `warm` says that timed images have had their time."""
    return _status(pod, dict(_states(pod, warm)), now)


def _status(pod: Json, states: dict[str, State], now: str) -> Json:
    phase = _phase(pod, states)
    if phase in ("Succeeded", "Failed"):
        states = {name: "stopped" if state in ("ready", "unready") else state for name, state in states.items()}
    result = {
        "phase": phase,
        "startTime": pod["status"].get("startTime") or now,
        "conditions": _conditions(pod, states, phase, now),
    }
    for field, kind in ("initContainerStatuses", "initContainers"), ("containerStatuses", "containers"):
        before = {old["name"]: old for old in pod["status"].get(field, ())}
        if kind in pod["spec"]:
            result[field] = [
                _container_status(pod, container, states[container["name"]], before.get(container["name"], {}), now)
                for container in pod["spec"][kind]
            ]
    if generation := pod["metadata"].get("generation"):
        result["observedGeneration"] = generation
    return result


def unstarted(pod: Json, now: str, waiting: Json) -> Json:
    """Return the status of a pod whose containers all wait for one thing."""
    result = _status(pod, {container["name"]: "blocked" for container in containers(pod)}, now)
    for container in result["containerStatuses"]:
        container["state"] = {"waiting": waiting}
    return result


def _states(pod: Json, warm: bool) -> Iterator[tuple[str, State]]:
    job = any(owner["kind"] == "Job" for owner in pod["metadata"].get("ownerReferences", ()))
    restarts = not job and pod["spec"]["restartPolicy"] != "Never"
    blocked = False
    for container in pod["spec"].get("initContainers", ()):
        sidecar = container.get("restartPolicy") == "Always"
        state = "blocked" if blocked else _state(tag(container), not sidecar, restarts or sidecar, warm)
        blocked = state not in (("ready", "unready") if sidecar else ("succeeded",))
        yield container["name"], state
    for container in pod["spec"]["containers"]:
        yield container["name"], "blocked" if blocked else _state(tag(container), job, restarts, warm)


def _state(words: str, completes: bool, restarts: bool, warm: bool) -> State:
    if "missing" in words:
        return "missing"
    if "unready" in words or ("slow" in words and not warm):
        return "unready"
    if "dies" in words and not warm:
        return "ready"
    if "crash" in words or "dies" in words:
        return "crashing" if restarts else "failed"
    return "succeeded" if completes and "forever" not in words else "ready"


def _phase(pod: Json, states: dict[str, State]) -> str:
    main = {states[container["name"]] for container in pod["spec"]["containers"]}
    if "failed" in states.values() or "deletionTimestamp" in pod["metadata"]:
        return "Failed"
    if main & {"blocked", "missing"}:
        return "Pending"
    return "Succeeded" if main == {"succeeded"} else "Running"


def _container_status(pod: Json, container: Json, state: State, old: Json, now: str) -> Json:
    name, image = container["name"], container["image"]
    is_resized = "resources" in old and resizing.restarts_container(old, container)
    replaced = bool(old) and (old["image"] != image or is_resized)
    restarts = old.get("restartCount", 0)
    if replaced and "containerID" in old:
        restarts += 1
    if state == "crashing":
        restarts = max(restarts, 1)
    old_state = {} if replaced else old.get("state", {})
    started = old_state.get("running", {}).get("startedAt") or now
    result = {
        "name": name,
        "image": image,
        "imageID": "",
        "ready": state == "ready" or (state == "succeeded" and container not in pod["spec"]["containers"]),
        "started": state in ("ready", "unready"),
        "restartCount": restarts,
        "lastState": {},
    }
    if state not in ("blocked", "missing"):
        identity = f"{pod['metadata']['uid']}/{name}/{restarts}"
        result["containerID"] = f"sandbox://{digest(identity.encode())}"
        result["imageID"] = f"sandbox://{digest(image.encode())}"
    if state == "crashing":
        result["lastState"] = old.get("lastState") or _exited(1, started, now)
    if state in _WAITING:
        result["state"] = _waiting(state, name, image)
    elif state in _EXIT_CODES:
        result["state"] = old_state if "terminated" in old_state else _exited(_EXIT_CODES[state], started, now)
    else:
        result["state"] = {"running": {"startedAt": started}}
        # By this the API server knows that the node can resize a pod.
        result["resources"] = container.get("resources", {})
    return result


def _waiting(state: State, name: str, image: str) -> Json:
    waiting = {"reason": _WAITING[state]}
    if state == "missing":
        waiting["message"] = f'Back-off pulling image "{image}"'
    if state == "crashing":
        waiting["message"] = f"back-off 10s restarting failed container={name}"
    return {"waiting": waiting}


def _exited(code: int, started: str, now: str) -> Json:
    reason = "Error" if code else "Completed"
    return {"terminated": {"exitCode": code, "reason": reason, "startedAt": started, "finishedAt": now}}


def _conditions(pod: Json, states: dict[str, State], phase: str, now: str) -> list[Json]:
    spec = pod["spec"]
    before = {old["type"]: old for old in pod["status"].get("conditions", ())}
    unready = [name for name, state in states.items() if state not in ("ready", "succeeded")]
    gates = [gate["conditionType"] for gate in spec.get("readinessGates", ())]

    over = {"Succeeded": {"reason": "PodCompleted"}, "Failed": {"reason": "PodFailed"}}.get(phase)
    blocked = states[spec["containers"][0]["name"]] == "blocked"
    not_ready = over
    if unready and not over:
        message = f"containers with unready status: [{' '.join(unready)}]"
        not_ready = {"reason": "ContainersNotReady", "message": message}
    gated = any(before.get(gate, {}).get("status") != "True" for gate in gates)
    objections = {
        "PodReadyToStartContainers": over,
        "Initialized": {"reason": "ContainersNotInitialized"} if blocked else None,
        "Ready": not_ready or ({"reason": "ReadinessGatesNotReady"} if gated else None),
        "ContainersReady": not_ready,
        "PodScheduled": None,
    }

    conditions = [old for kind, old in before.items() if kind not in objections]
    for kind, objection in objections.items():
        value, old = str(not objection), before.get(kind, {})
        since = old.get("lastTransitionTime") if old.get("status") == value else now
        conditions.append(
            {"type": kind, "status": value, "lastProbeTime": None, "lastTransitionTime": since, **(objection or {})}
        )
    return conditions
