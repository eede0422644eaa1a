"""A DaemonSet's pods, Node by Node: whether each is ready, and whether it is the newest."""

from collections.abc import Collection
from dataclasses import dataclass

from novapool.cloud.cluster import Cluster, Json, is_ready, selector

_REVISION = "controller-revision-hash"


@dataclass(frozen=True)
class DaemonPod:
    """The pod that a Node has, or should have."""

    daemon_set: str
    on_delete: bool
    newest: str | None
    """The DaemonSet's newest revision."""
    name: str | None = None
    uid: str | None = None
    outdated: bool = False
    """False for a pod that is terminating: its successor will be new."""
    problem: str | None = None
    """Why it is not ready."""


def is_observed(daemon_set: Json) -> bool:
    """Until the controller has seen the last change, old pods pass for new ones."""
    seen: int = daemon_set["status"].get("observedGeneration", 0)
    return bool(seen >= daemon_set["metadata"]["generation"])


def daemon_pods(
    cluster: Cluster, daemon_set: Json, nodes: Collection[str], **query: str
) -> dict[str, DaemonPod]:
    """`query` narrows the list of pods."""
    spec, metadata = daemon_set["spec"], daemon_set["metadata"]
    namespace, labels = metadata["namespace"], spec["selector"]["matchLabels"]

    def owned(item: Json) -> bool:
        owners = item["metadata"].get("ownerReferences", ())
        return any(owner["uid"] == metadata["uid"] for owner in owners)

    revisions = cluster.items(
        f"/apis/apps/v1/namespaces/{namespace}/controllerrevisions", labelSelector=selector(labels)
    )
    last = max(filter(owned, revisions), key=lambda each: each["revision"], default=None)
    newest = last["metadata"]["labels"][_REVISION] if last else None
    pods = {_node_of(pod): pod for pod in cluster.pods(namespace, labels, **query) if owned(pod)}

    def state(pod: Json | None) -> DaemonPod:
        wanted = metadata["name"], spec["updateStrategy"]["type"] == "OnDelete", newest
        if pod is None:
            absent = "has no pod; the Node may have a taint that it does not tolerate"
            return DaemonPod(*wanted, problem=absent)
        name, uid = pod["metadata"]["name"], pod["metadata"]["uid"]
        if "deletionTimestamp" in pod["metadata"]:
            return DaemonPod(*wanted, name, uid, problem="the old pod is terminating")
        outdated = pod["metadata"]["labels"][_REVISION] != newest
        return DaemonPod(
            *wanted, name, uid, outdated, None if is_ready(pod) else _why_not_ready(pod)
        )

    return {node: state(pods.get(node)) for node in nodes}


def _node_of(pod: Json) -> str:
    """A DaemonSet's pod names its Node in its affinity until the scheduler has bound it."""
    spec = pod["spec"]
    if "nodeName" in spec:
        return str(spec["nodeName"])
    required = spec["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"]
    return str(required["nodeSelectorTerms"][0]["matchFields"][0]["values"][0])


def _why_not_ready(pod: Json) -> str:
    status = pod.get("status", {})
    if "nodeName" not in pod["spec"]:
        return "the pod cannot be scheduled"
    for each in (*status.get("initContainerStatuses", ()), *status.get("containerStatuses", ())):
        reason = each.get("state", {}).get("waiting", {}).get("reason")
        if reason and reason != "PodInitializing":
            return f"container {each['name']} is in {reason}"
    return "the pod is not ready"
