"""A stand-in for every node's kubelet: it reports on pods and runs nothing.

`python -m lab.cluster.kubelet`, in the directory that holds the control plane's credentials.
"""

import logging
import queue
import threading
import time
from pathlib import Path

import requests

from lab.cluster.api import Api, Object, is_ready
from lab.cluster.pods import next_status
from lab.errors import LabError

log = logging.getLogger("kubelet")

# The resource, the event's type (a watch's, LISTED or RESYNC), and the object.
Event = tuple[str, str, Object]

# The pod has changed or gone since it was seen, so another event is on its way.
_OVERTAKEN = (404, 409)

# After this long without an event, requests that failed are made again.
_RESYNC_SECONDS = 5


class Kubelet:
    def __init__(self, api: Api) -> None:
        self._api = api
        self._ready: dict[str, bool] = {}
        self._pods: dict[str, Object] = {}

    def handle(self, resource: str, change: str, body: Object) -> None:
        if resource == "nodes":
            self._node_event(change, body)
        elif change == "LISTED":
            self._pods = {pod["metadata"]["uid"]: pod for pod in body["items"]}
            self._settle_all()
        elif change == "RESYNC":
            self._settle_all()
        elif change == "DELETED":
            self._pods.pop(body["metadata"]["uid"], None)
        else:
            self._pods[body["metadata"]["uid"]] = body
            self._settle(body)

    def _node_event(self, change: str, body: Object) -> None:
        if change == "LISTED":
            self._ready = {node["metadata"]["name"]: is_ready(node) for node in body["items"]}
            self._settle_all()
            return
        name = body["metadata"]["name"]
        if change == "DELETED":
            self._ready.pop(name, None)
        elif self._ready.get(name) == is_ready(body):
            return
        else:
            self._ready[name] = is_ready(body)
        for pod in self._pods.values():
            if pod["spec"].get("nodeName") == name:
                self._settle(pod)

    def _settle_all(self) -> None:
        for pod in self._pods.values():
            self._settle(pod)

    def _settle(self, pod: Object) -> None:
        meta, node = pod["metadata"], pod["spec"].get("nodeName")
        if not node:
            return
        path = f"/api/v1/namespaces/{meta['namespace']}/pods/{meta['name']}"
        if node not in self._ready:
            # The two watches run apart, so ask before doing the pod garbage collector's job.
            if not self._api.call("GET", f"/api/v1/nodes/{node}", tolerate=[404]):
                self._remove(path, meta["uid"])
        elif self._ready[node] and "deletionTimestamp" in meta:
            self._remove(path, meta["uid"])
        elif status := next_status(pod, self._ready[node]):
            patch = {"metadata": {"resourceVersion": meta["resourceVersion"]}, "status": status}
            self._api.call("PATCH", f"{path}/status", patch, tolerate=_OVERTAKEN)

    def _remove(self, path: str, uid: str) -> None:
        options = {"gracePeriodSeconds": 0, "preconditions": {"uid": uid}}
        self._api.call("DELETE", path, options, tolerate=_OVERTAKEN)


def _follow(resource: str, events: queue.SimpleQueue[Event]) -> None:
    api, path = Api(Path.cwd()), f"/api/v1/{resource}"
    while True:
        try:
            listed = api.call("GET", path)
            events.put((resource, "LISTED", listed))
            for event in api.watch(path, listed["metadata"]["resourceVersion"]):
                events.put((resource, event["type"], event["object"]))
        except (requests.RequestException, LabError, ValueError) as error:
            log.warning("watching %s: %s", resource, error)
        time.sleep(0.2)


def main() -> None:
    logging.basicConfig(format="%(asctime)s %(message)s")
    events: queue.SimpleQueue[Event] = queue.SimpleQueue()
    for resource in ("nodes", "pods"):
        threading.Thread(target=_follow, args=(resource, events), daemon=True).start()
    kubelet = Kubelet(Api(Path.cwd()))
    while True:
        try:
            kubelet.handle(*events.get(timeout=_RESYNC_SECONDS))
        except queue.Empty:
            events.put(("pods", "RESYNC", {}))
        except (requests.RequestException, LabError) as error:
            log.warning("%s", error)


if __name__ == "__main__":
    main()
