"""Node objects, kept as a kubelet and the node lifecycle controller would keep them."""

from collections.abc import Iterable, Mapping

from lab.cluster.api import Api, Object, is_ready, now
from lab.cluster.pods import next_status
from lab.waiting import wait_until

_NODES = "/api/v1/nodes"
_NOT_READY = "node.kubernetes.io/not-ready"
_CAPACITY = {"cpu": "128", "memory": "1Ti", "ephemeral-storage": "1Ti", "pods": "110"}
_BULK = {f"example.net/hardware-feature-{number}": "true" for number in range(60)}


def add_nodes(
    api: Api, names: Iterable[str], labels: Mapping[str, str], real_size: bool = False
) -> None:
    for name in names:
        well_known = {"kubernetes.io/hostname": name, "kubernetes.io/os": "linux"}
        metadata = {
            "name": name,
            "labels": {**well_known, **labels, **(_BULK if real_size else {})},
        }
        status: Object = {
            "capacity": _CAPACITY,
            "allocatable": _CAPACITY,
            "conditions": _conditions(True),
        }
        if real_size:
            status["conditions"] += _healthy()
            status["images"] = _images()
        if not api.call("POST", _NODES, {"metadata": metadata, "status": status}, tolerate=[409]):
            node = api.call("PATCH", f"{_NODES}/{name}", {"metadata": metadata})
            if not is_ready(node):
                set_node_ready(api, name, True)


def remove_node(api: Api, name: str) -> None:
    api.call("DELETE", f"{_NODES}/{name}", tolerate=[404])
    wait_until(lambda: not _pods_on(api, name), f"the pods of {name} to go")


def set_node_ready(api: Api, name: str, ready: bool) -> None:
    path = f"{_NODES}/{name}"
    node = api.call("PATCH", f"{path}/status", {"status": {"conditions": _conditions(ready)}})
    taints = [taint for taint in node["spec"].get("taints", []) if taint["key"] != _NOT_READY]
    if not ready:
        taints.append({"key": _NOT_READY, "effect": "NoSchedule"})
        taints.append({"key": _NOT_READY, "effect": "NoExecute", "timeAdded": now()})
    api.call("PATCH", path, {"spec": {"taints": taints or None}})
    wait_until(
        lambda: not any(next_status(pod, ready) for pod in _pods_on(api, name)),
        f"the pods of {name} to follow its readiness",
    )


def _conditions(ready: bool) -> list[Object]:
    reason = "KubeletReady" if ready else "KubeletNotReady"
    times = {"lastHeartbeatTime": now(), "lastTransitionTime": now()}
    return [{"type": "Ready", "status": str(ready), "reason": reason, **times}]


def _healthy() -> list[Object]:
    times = {"lastHeartbeatTime": now(), "lastTransitionTime": now()}
    return [
        {"type": kind, "status": "False", "reason": f"No{kind}", "message": f"no {kind}", **times}
        for kind in ("MemoryPressure", "DiskPressure", "PIDPressure", "NetworkUnavailable")
    ]


def _images() -> list[Object]:
    names = (f"registry.example.net/openstack/image-{number}" for number in range(50))
    return [
        {"names": [f"{name}@sha256:{'0' * 64}", f"{name}:2025.1"], "sizeBytes": 500_000_000}
        for name in names
    ]


def _pods_on(api: Api, name: str) -> list[Object]:
    return list(api.call("GET", f"/api/v1/pods?fieldSelector=spec.nodeName={name}")["items"])
