"""The libvirt and nova-compute pods of another deployment, such as a Helm chart's."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Literal

from novapool.cloud.cluster import Cluster, Json
from novapool.render.labels import FLEET_LABEL

Role = Literal["libvirt", "nova-compute"]

_ROLES: dict[str, Role] = {
    "libvirt": "libvirt",
    "libvirtd": "libvirt",
    "virtqemud": "libvirt",
    "nova-libvirt": "libvirt",
    "nova-compute": "nova-compute",
}
# Up to here, a request per Node is cheaper than a list of every pod in the cluster.
_FEW_NODES = 20


@dataclass(frozen=True)
class ForeignPod:
    role: Role
    pod: Json
    container: Json

    @property
    def node(self) -> str:
        return str(self.pod["spec"]["nodeName"])

    @property
    def namespace(self) -> str:
        return str(self.pod["metadata"]["namespace"])

    @property
    def owner(self) -> str:
        """The DaemonSet, or else the pod itself, as `namespace/name`."""
        metadata = self.pod["metadata"]
        return f"{self.namespace}/{(metadata.get('ownerReferences') or [metadata])[0]['name']}"


def foreign_pods(cluster: Cluster, nodes: Collection[str]) -> Iterator[ForeignPod]:
    """They are known by their containers' names, and by mounting something of the node's."""
    alive = "status.phase!=Succeeded,status.phase!=Failed"
    few = len(nodes) <= _FEW_NODES
    for fields in [f"{alive},spec.nodeName={node}" for node in nodes] if few else [alive]:
        for pod in cluster.items(
            "/api/v1/pods", fieldSelector=fields, labelSelector=f"!{FLEET_LABEL}"
        ):
            spec = pod["spec"]
            on_host = any("hostPath" in volume for volume in spec.get("volumes", ()))
            if on_host and spec.get("nodeName") in nodes:
                for container in spec["containers"]:
                    if role := _ROLES.get(container["name"]):
                        yield ForeignPod(role, pod, container)
