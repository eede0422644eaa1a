"""The component for the libvirt layer, which is the same on every host of the fleet."""

from dataclasses import dataclass

import pulumi

from novapool.render import render_libvirt
from novapool.resources.deployment import Deployment
from novapool.resources.guest_ca import register_guest_ca
from novapool.resources.nodes import ComputeNodes
from novapool.resources.objects import await_rollout, register
from novapool.resources.reporting import Outcome, conclude


@dataclass(frozen=True, kw_only=True)
class LibvirtArgs:
    deployment: Deployment
    nodes: ComputeNodes
    protect: bool = True
    """`pulumi destroy` runs no program and so no guard; this makes it refuse."""
    conclude: bool = True
    """False if the caller passes `outcome` to `conclude` itself, together with others."""


class Libvirt(pulumi.ComponentResource):
    daemon_set: pulumi.CustomResource
    daemon_set_name: pulumi.Output[str]
    outcome: Outcome

    def __init__(
        self, name: str, args: LibvirtArgs, opts: pulumi.ResourceOptions | None = None
    ) -> None:
        super().__init__("novapool:index:Libvirt", name, None, opts)
        plan = args.deployment.plan
        workload = render_libvirt(plan)
        object_name = workload.daemon_set["metadata"]["name"]
        config = register(workload.config_map, self, args.nodes.prerequisites())
        authority = register_guest_ca(plan.fleet, self, args.nodes.prerequisites())
        needs = [config, authority, *args.nodes.prerequisites(plan.hosts)]
        protect = args.protect and plan.fleet.manages_pods and not args.deployment.replaces_libvirt
        self.daemon_set = register(workload.daemon_set, self, needs, protect)
        self.daemon_set_name = pulumi.Output.from_input(object_name)
        hosts = [host.name for host in plan.hosts.values() if host.managed]
        self.outcome = await_rollout(args.deployment, self.daemon_set, object_name, hosts)
        if args.conclude:
            conclude(self.outcome)
        self.register_outputs({"daemonSet": self.daemon_set_name})
