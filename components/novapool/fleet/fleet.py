"""A fleet: the validated file, its hosts' CPUs, and where each value was written."""

from collections.abc import Mapping
from dataclasses import dataclass

from novapool.cpu import Catalogues, HostCpu
from novapool.fleet.document import Document, KeyPath
from novapool.fleet.errors import Location
from novapool.fleet.hosts import Host
from novapool.fleet.releases import Release, find_release
from novapool.fleet.schema import DEFAULT_NAME, FleetFile


@dataclass(frozen=True)
class Sources:
    """The documents that a fleet was read from."""

    fleet: Document
    hosts: Document | None = None

    def locate(self, path: KeyPath) -> Location:
        if self.hosts and path and path[0] == "hosts":
            return self.hosts.locate(path[1:])
        return self.fleet.locate(path)


@dataclass(frozen=True)
class Fleet:
    spec: FleetFile
    cpus: Mapping[str, HostCpu]
    """By host name, for the hosts that have facts. Equal CPUs are one object."""
    catalogues: Catalogues
    sources: Sources

    @property
    def name(self) -> str:
        return self.spec.name

    @property
    def hosts(self) -> Mapping[str, Host]:
        return self.spec.hosts

    @property
    def release(self) -> Release:
        return find_release(self.spec.openstack_release)

    @property
    def namespace(self) -> str:
        default = DEFAULT_NAME if self.name == DEFAULT_NAME else f"{DEFAULT_NAME}-{self.name}"
        return self.spec.kubernetes.namespace or default

    @property
    def manages_pods(self) -> bool:
        """False where the fleet is aggregates only."""
        return self.spec.manage_pods != ("none",)

    @property
    def can_deploy_pods(self) -> bool:
        """False also for a file that is only there to be checked, as `up` needs a control plane."""
        plane = self.spec.control_plane
        return self.manages_pods and None not in (plane.message_bus, plane.keystone)

    def node_name(self, host: str) -> str:
        """The host's Kubernetes Node. A kubelet registers its host name in lower case."""
        return self.spec.hosts[host].node or host.lower()

    def service_name(self, host: str) -> str:
        """The name that Nova knows the host by, in services and aggregates."""
        return self.spec.hosts[host].service or host

    def locate(self, *path: str | int) -> Location:
        return self.sources.locate(path)
