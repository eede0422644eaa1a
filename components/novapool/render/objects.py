"""The pieces that all Kubernetes objects and pods are made of: manifests and mounts."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from novapool.base.data import without_empty
from novapool.node import layout
from novapool.render.labels import COMPONENT_LABEL, REPLACED_BY_ANNOTATION

Manifest = dict[str, Any]

Propagation = Literal["HostToContainer", "Bidirectional"]


def manifest(
    api_version: str,
    kind: str,
    name: str,
    namespace: str | None,
    labels: Mapping[str, str],
    **body: Any,
) -> Manifest:
    metadata = {"name": name, **without_empty({"namespace": namespace}), "labels": dict(labels)}
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **body}


def digest(files: Mapping[str, str]) -> str:
    return hashlib.sha256(json.dumps(files, sort_keys=True).encode()).hexdigest()[:32]


def is_paced(daemon_set: Manifest) -> bool:
    """Whether `up` replaces its outdated pods."""
    notes = daemon_set["metadata"].get("annotations", {})
    return bool(notes.get(REPLACED_BY_ANNOTATION) == "up")


@dataclass(frozen=True)
class Mount:
    name: str
    path: str
    kind: str
    source: Mapping[str, Any]
    read_only: bool = False
    propagation: Propagation | None = None

    def volume(self) -> Manifest:
        return {"name": self.name, self.kind: dict(self.source)}

    def volume_mount(self) -> Manifest:
        optional = {"readOnly": self.read_only, "mountPropagation": self.propagation}
        return {"name": self.name, "mountPath": self.path, **without_empty(optional)}


GENERATED = Mount("generated", layout.GENERATED, "emptyDir", {"medium": "Memory"})


def api_access() -> Mount:
    """A token for the containers that mount this, and for no other."""
    sources = [
        {"serviceAccountToken": {"path": "token", "expirationSeconds": 3600}},
        {"configMap": {"name": "kube-root-ca.crt"}},
    ]
    return Mount("api-access", layout.API_ACCESS, "projected", {"sources": sources}, True)


def from_node(
    path: str,
    path_type: str = "DirectoryOrCreate",
    *,
    read_only: bool = False,
    propagation: Propagation | None = None,
) -> Mount:
    """A path of the node, at the same place in the container."""
    name = path.strip("/").replace("/", "-").replace(".", "-")
    return Mount(name, path, "hostPath", {"path": path, "type": path_type}, read_only, propagation)


def hypervisor_mounts() -> tuple[Mount, ...]:
    """What nova-compute and libvirt must both see, at the same paths."""
    return (
        # Nova mounts NFS volumes below its state folder, and QEMU must see them.
        from_node("/var/lib/nova", propagation="Bidirectional"),
        from_node("/var/lib/libvirt", propagation="Bidirectional"),
        from_node("/run", "Directory", propagation="HostToContainer"),
        from_node("/dev", "Directory", propagation="HostToContainer"),
        from_node("/lib/modules", read_only=True),
        from_node("/etc/machine-id", "File", read_only=True),
    )


def one_per_node(component: str) -> Manifest:
    """When a host changes DaemonSets, the new pod waits until the old one is gone."""
    term = {
        "labelSelector": {"matchLabels": {COMPONENT_LABEL: component}},
        "topologyKey": "kubernetes.io/hostname",
    }
    return {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
