"""The component for a whole fleet."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pulumi

from novapool.cloud.connections import KubernetesConnection, OpenStackConnection
from novapool.fleet import Fleet
from novapool.plan import Plan
from novapool.plan.control_plane import control_plane_needs, to_json
from novapool.resources.aggregates import HostAggregates, HostAggregatesArgs
from novapool.resources.deployment import Deployment, Secrets
from novapool.resources.libvirt import Libvirt, LibvirtArgs
from novapool.resources.nodes import ComputeNodes, ComputeNodesArgs
from novapool.resources.pool import ComputePool, ComputePoolArgs
from novapool.resources.providers import kubernetes_provider, openstack_provider
from novapool.resources.reporting import conclude


@dataclass(frozen=True, kw_only=True)
class ComputeFleetArgs:
    fleet: Fleet | Path | str
    """A fleet file's path, or a loaded fleet."""
    secrets: Secrets = field(default_factory=dict, repr=False)
    """The values of the secrets that the fleet file names."""
    kubernetes: KubernetesConnection = field(default_factory=KubernetesConnection)
    openstack: OpenStackConnection = field(default_factory=OpenStackConnection)
    protect: bool = True
    """Make `pulumi destroy`, which runs no program and so no guard, refuse."""


class ComputeFleet(pulumi.ComponentResource):
    """Everything that a fleet file describes.

    It makes its providers from the connection settings. With providers of your own in
    `opts.providers`, give the settings that they use: the live reads go by the settings.
    """

    plan: Plan
    nodes: ComputeNodes
    libvirt: Libvirt
    pools: Mapping[str, ComputePool]
    """Empty for a fleet of aggregates only, which has no `nodes` or `libvirt` either."""
    aggregates: HostAggregates
    concluded: pulumi.Output[None]
    """Resolves once the pods are ready and Nova agrees, and fails otherwise."""
    outputs: Mapping[str, pulumi.Input[Any]]
    """A summary for `pulumi.export`, whose size does not grow with the hosts."""

    def __init__(
        self, name: str, args: ComputeFleetArgs, opts: pulumi.ResourceOptions | None = None
    ) -> None:
        deployment = Deployment.prepare(
            args.fleet, kubernetes=args.kubernetes, openstack=args.openstack, secrets=args.secrets
        )
        super().__init__("novapool:index:ComputeFleet", name, None, opts)
        self.plan = plan = deployment.plan
        # Children are named after the fleet, like their objects, and not after this component,
        # so that renaming it deletes nothing.
        prefix = plan.fleet.name
        own = pulumi.ResourceOptions(parent=self)
        providers = [
            self.get_provider("openstack:compute/aggregateV2:AggregateV2")
            or openstack_provider(f"{prefix}-openstack", args.openstack, own)
        ]
        if deployment.has_pods:
            providers.append(
                self.get_provider("kubernetes:core/v1:Namespace")
                or kubernetes_provider(f"{prefix}-kubernetes", args.kubernetes, own)
            )
        child = pulumi.ResourceOptions(parent=self, providers=providers)

        self.pools = {}
        workloads = self._pods(deployment, args.protect, child) if deployment.has_pods else []
        after = [each.daemon_set for each in workloads]
        self.aggregates = HostAggregates(
            prefix, HostAggregatesArgs(deployment=deployment, after=after, conclude=False), child
        )
        # Older engines meet a protection only when they come to delete that resource. They come to
        # this one first, because it depends on all the others.
        last = [*after, *self.aggregates.resources]
        lock = pulumi.ResourceOptions(parent=self, depends_on=last, protect=args.protect)
        pulumi.ComponentResource("novapool:index:DestroyLock", prefix, None, lock).register_outputs(
            {}
        )
        # Together, so that one stalled pool neither hides another nor cuts the aggregates short.
        self.concluded = conclude(*(each.outcome for each in workloads), self.aggregates.outcome)

        self.outputs = {
            "namespace": self.nodes.namespace if deployment.has_pods else None,
            "pools": {key: len(pool.hosts) for key, pool in plan.pools.items()},
            "groups": {key: len(hosts) for key, hosts in plan.groups.items()},
            "zones": {key: len(hosts) for key, hosts in plan.zones.items()},
            "aggregates": self.aggregates.ids,
            "flavors": self.aggregates.flavor_ids,
            "control_plane": to_json(control_plane_needs(plan)),
            "waiting": self.aggregates.waiting,
        }
        self.register_outputs(self.outputs)

    def _pods(
        self, deployment: Deployment, protect: bool, opts: pulumi.ResourceOptions
    ) -> list[Libvirt | ComputePool]:
        prefix = self.plan.fleet.name
        self.nodes = nodes = ComputeNodes(prefix, ComputeNodesArgs(deployment=deployment), opts)
        self.libvirt = Libvirt(
            prefix,
            LibvirtArgs(deployment=deployment, nodes=nodes, protect=protect, conclude=False),
            opts,
        )
        self.pools = {
            name: ComputePool(
                f"{prefix}-{pool.id}",
                ComputePoolArgs(deployment=deployment, nodes=nodes, pool=name, conclude=False),
                opts,
            )
            for name, pool in self.plan.pools.items()
        }
        return [self.libvirt, *self.pools.values()]
