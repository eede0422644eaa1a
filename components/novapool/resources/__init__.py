"""The Pulumi component resources."""

from novapool.resources import memory  # noqa: F401

# isort: split
from novapool.cloud.connections import KubernetesConnection, OpenStackConnection, OpenStackLogin
from novapool.resources.aggregates import HostAggregates, HostAggregatesArgs
from novapool.resources.deployment import Deployment
from novapool.resources.fleet import (
    ComputeFleet,
    ComputeFleetArgs,
    args_from_config,
    kubernetes_provider,
    openstack_provider,
)
from novapool.resources.pods import (
    ComputeNodes,
    ComputeNodesArgs,
    ComputePool,
    ComputePoolArgs,
    Libvirt,
    LibvirtArgs,
)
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
