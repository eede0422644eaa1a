"""A DaemonSet's pods, Node by Node: whether each is ready, and whether it is the newest."""

from collections.abc import Collection
from dataclasses import dataclass, replace

from novapool.cloud.cluster import Cluster, Json, is_ready, selector
from novapool.cloud.images import PodImage, image_of
from novapool.cloud.pod_faults import failure_of, why_not_ready
from novapool.render.labels import QEMU_CERTIFICATE_ANNOTATION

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
    failing: bool = False
    """The problem is a container's failure, and not just a start that takes its time."""
    image: PodImage | None = None
    own_certificate: bool = False
    """In a libvirt pod: QEMU has a certificate of the fleet's CA for guests, and not the node's."""
    next_image: str | None = None
    next_own_certificate: bool = False
    """These two are what the newest revision has."""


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

    wanted = DaemonPod(
        metadata["name"],
        spec["updateStrategy"]["type"] == "OnDelete",
        newest,
        next_image=image_of(spec["template"]).name,
        next_own_certificate=_has_own_certificate(spec["template"]),
    )
    return {node: _state(wanted, pods.get(node)) for node in nodes}


def _state(wanted: DaemonPod, pod: Json | None) -> DaemonPod:
    if pod is None:
        absent = "has no pod; the Node may have a taint that it does not tolerate"
        return replace(wanted, problem=absent)
    metadata, ready = pod["metadata"], is_ready(pod)
    found = replace(
        wanted,
        name=metadata["name"],
        uid=metadata["uid"],
        image=image_of(pod),
        own_certificate=_has_own_certificate(pod),
    )
    if "deletionTimestamp" in metadata:
        return replace(found, problem="the old pod is terminating")
    return replace(
        found,
        outdated=metadata["labels"][_REVISION] != wanted.newest,
        problem=None if ready else why_not_ready(pod),
        failing=not ready and failure_of(pod) is not None,
    )


def _has_own_certificate(pod: Json) -> bool:
    return bool(pod["metadata"].get("annotations", {}).get(QEMU_CERTIFICATE_ANNOTATION) == "own")


def _node_of(pod: Json) -> str:
    """A DaemonSet's pod names its Node in its affinity until the scheduler has bound it."""
    spec = pod["spec"]
    if "nodeName" in spec:
        return str(spec["nodeName"])
    required = spec["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"]
    return str(required["nodeSelectorTerms"][0]["matchFields"][0]["values"][0])
