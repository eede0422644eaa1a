"""The Pulumi component resources."""

from novapool.cloud.connections import KubernetesConnection, OpenStackConnection, OpenStackLogin
from novapool.resources.aggregates import HostAggregates, HostAggregatesArgs
from novapool.resources.config import args_from_config
from novapool.resources.deployment import Deployment
from novapool.resources.fleet import ComputeFleet, ComputeFleetArgs
from novapool.resources.libvirt import Libvirt, LibvirtArgs
from novapool.resources.nodes import ComputeNodes, ComputeNodesArgs
from novapool.resources.pool import ComputePool, ComputePoolArgs
from novapool.resources.providers import kubernetes_provider, openstack_provider
from novapool.resources.reporting import conclude

__all__ = [
    "ComputeFleet",
    "ComputeFleetArgs",
    "ComputeNodes",
    "ComputeNodesArgs",
    "ComputePool",
    "ComputePoolArgs",
    "Deployment",
    "HostAggregates",
    "HostAggregatesArgs",
    "KubernetesConnection",
    "Libvirt",
    "LibvirtArgs",
    "OpenStackConnection",
    "OpenStackLogin",
    "args_from_config",
    "conclude",
    "kubernetes_provider",
    "openstack_provider",
]
