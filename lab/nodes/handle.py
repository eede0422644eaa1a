"""`NodeLab`: a lab whose two nodes are real."""

import os
import platform
import shutil
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any, Self

from lab import tools
from lab.cloud import databases
from lab.cluster.api import is_ready
from lab.errors import LabError
from lab.handle import Lab, claim, stop_lab
from lab.nodes import (
    authority,
    ceph,
    cgroups,
    cinder,
    message_bus,
    neutron,
    project,
    tier_b,
    tier_c,
)
from lab.nodes.addresses import NODES
from lab.nodes.cloud import FLAVOR, CloudForNodes
from lab.nodes.cluster import ControlPlaneForNodes
from lab.nodes.guest import guest_disk
from lab.nodes.hub import Hub
from lab.nodes.seed import write_seed
from lab.tools.conda import rabbitmq_bin
from lab.tools.pulumi import default_engine

TIERS = {"b": tier_b, "c": tier_c}
_TIER = "tier"


class NodeLab(Lab):
    nodes = NODES
    flavor_id = FLAVOR

    def __init__(self, directory: Path) -> None:
        super().__init__(directory)
        here, ports, processes = self.directory, self._ports, self._processes
        self.tier = (here / _TIER).read_text()
        self.hub = Hub(here, ports, processes)
        self.project = here / "project"
        self._cluster = ControlPlaneForNodes(here / "kubernetes", ports, processes)
        self._cloud = CloudForNodes(here / "openstack", ports, processes, self.hub)

    @classmethod
    def start(cls, directory: Path, tier: str = "b") -> Self:
        """Start a lab whose nodes are Ready and run no pods."""
        setup(tier)
        claim(directory)
        (directory / _TIER).write_text(tier)
        return cls(directory)._launch()

    @classmethod
    def attach(cls, directory: Path) -> Self:
        if not (directory / _TIER).exists():
            raise LabError(
                f"No lab with nodes is running in {directory}. "
                f"Start one with `python -m lab.nodes up --dir {directory}`."
            )
        return super().attach(directory)

    def stop(self) -> None:
        stop_node_lab(self.directory)

    def fleet(self) -> dict[str, Any]:
        """The content of a fleet file that deploys to the nodes."""
        return project.fleet(self._ports.keystone, TIERS[self.tier].DEFAULTS)

    def power_off(self, node: str) -> None:
        """Kill all that runs on a tier B node, and mark its Node as Kubernetes would."""
        if self.tier != "b" or node not in NODES:
            raise LabError(f"Only {' and '.join(NODES)} of tier B can be powered off.")
        tier_b.stop_node(self.directory / "nodes" / node, self.hub, self._processes)
        status = {"conditions": [{"type": "Ready", "status": "Unknown"}]}
        self._cluster.api().call("PATCH", f"/api/v1/nodes/{node}/status", {"status": status})

    def power_on(self, node: str) -> None:
        """It comes back with a new boot id. This does not wait for it."""
        tier_b.start_node(self.directory / "nodes" / node, self.hub, self._processes)

    def _start_services(self) -> None:
        self.hub.start()
        parts = (self._start_cloud, self._start_cluster, self._start_network, self._start_storage)
        with ThreadPoolExecutor() as pool:
            for part in [pool.submit(each) for each in parts]:
                part.result()
        with self.openstack() as cloud:
            neutron.create_network(cloud)

    def _start_cloud(self) -> None:
        message_bus.start(self.directory / "rabbitmq", self.hub, self._processes)
        self._cloud.start()

    def _start_network(self) -> None:
        neutron.start(self.hub, self._ports)

    def _start_storage(self) -> None:
        backend = TIERS[self.tier].VOLUMES
        keys = ceph.start(self.hub) if backend == "ceph" else {}
        project.create(self.project, self.fleet(), keys, self.pulumi_environment())
        cinder.start(self.hub, self._ports, backend)

    def _start_cluster(self) -> None:
        self._cluster.start()
        tier, ca = TIERS[self.tier], self.directory / "ca"
        authority.create(ca)
        for node in NODES:
            folder = self.directory / "nodes" / node
            write_seed(folder / "seed", node, self.kubeconfig, ca, tier.additions(node))
            tier.start_node(folder, self.hub, self._processes)
        for node in NODES:
            self._processes.wait(node, partial(self._is_ready, node))

    def _is_ready(self, node: str) -> bool:
        return is_ready(self._cluster.api().call("GET", f"/api/v1/nodes/{node}", tolerate=[404]))


def setup(tier: str) -> None:
    """Check that this machine can run the tier, and fill the cache for it."""
    if os.geteuid() != 0 or platform.machine() != "x86_64":
        raise LabError("The lab's nodes need root on an x86-64 Linux machine.")
    if missing := [name for name in ("ip", "nsenter", "unshare") if not shutil.which(name)]:
        raise LabError(f"The lab's nodes need {', '.join(missing)} (iproute2 and util-linux).")
    TIERS[tier].prepare()
    guest_disk()
    rabbitmq_bin()
    tools.kubernetes_bin()
    databases.template()
    tools.pulumi_bin(default_engine())
    tools.pulumi_plugins()


def stop_node_lab(directory: Path) -> None:
    """Namespaces and mounts end with their processes; cgroups must be removed."""
    stop_lab(directory)
    for node in NODES:
        cgroups.remove(directory / "nodes" / node)
