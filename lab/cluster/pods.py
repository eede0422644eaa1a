"""The status that a kubelet, or the node lifecycle controller, would give a pod."""

import hashlib

from lab.cluster.api import Object, is_ready, now

# Words in an image's name.
NEVER_READY = "never-ready"
NEVER_STARTS = "never-starts"
PULLED = "pulled"


def next_status(pod: Object, node_ready: bool) -> Object | None:
    """The change that the pod's status needs, or None if it is as it should be."""
    if not node_ready:
        return _marked_not_ready(pod) if is_ready(pod) else None
    if any(map(_fails, _containers(pod))):
        reported = pod["status"].get("containerStatuses")
        return _status(pod, running=False) if is_ready(pod) or not reported else None
    return None if is_ready(pod) else _status(pod, running=True)


def _containers(pod: Object) -> list[Object]:
    return [*pod["spec"].get("initContainers", []), *pod["spec"]["containers"]]


def _fails(container: Object) -> bool:
    return any(word in container["image"] for word in (NEVER_READY, NEVER_STARTS))


def _condition(kind: str, holds: bool) -> Object:
    return {"type": kind, "status": str(holds), "lastTransitionTime": now()}


def _marked_not_ready(pod: Object) -> Object:
    others = [each for each in pod["status"]["conditions"] if each["type"] != "Ready"]
    return {"conditions": [*others, _condition("Ready", False)]}


def _status(pod: Object, running: bool) -> Object:
    initial = pod["spec"].get("initContainers", [])
    initialized = not any(map(_fails, initial))
    started = {"running": {"startedAt": now()}}
    finished = {"terminated": {"exitCode": 0, "reason": "Completed"}}
    held_back = {"waiting": {"reason": "PodInitializing"}}
    return {
        "phase": "Running" if running else "Pending",
        "startTime": pod["status"].get("startTime", now()),
        "conditions": [
            _condition("PodScheduled", True),
            _condition("Initialized", initialized),
            _condition("ContainersReady", running),
            _condition("Ready", running),
        ],
        "initContainerStatuses": [
            _container_status(each, started if each.get("restartPolicy") == "Always" else finished)
            for each in initial
        ],
        "containerStatuses": [
            _container_status(each, started if initialized else held_back)
            for each in pod["spec"]["containers"]
        ],
    }


def _container_status(container: Object, state: Object) -> Object:
    image, last = container["image"], {}
    if NEVER_READY in image:
        message = f'Back-off pulling image "{image}"'
        state = {"waiting": {"reason": "ImagePullBackOff", "message": message}}
    elif NEVER_STARTS in image and "waiting" not in state:
        state = {"waiting": {"reason": "CrashLoopBackOff"}}
        last = {"terminated": {"exitCode": 1, "message": "This image never starts.\n"}}
    tag, _, digest = image.partition("@")
    digest = digest or f"sha256:{hashlib.sha256(tag.encode()).hexdigest()}"
    return {
        "name": container["name"],
        "image": image,
        "imageID": f"{tag.rsplit(':', 1)[0]}@{digest}" if PULLED in image else "",
        "lastState": last,
        "ready": "waiting" not in state,
        "started": "running" in state,
        "restartCount": 0,
        "state": state,
    }
