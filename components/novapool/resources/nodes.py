"""The component that prepares the cluster: namespace, access rules and node labels."""

from collections.abc import Iterable
from dataclasses import dataclass

import pulumi

from novapool.render import render_base, render_node
from novapool.resources.deployment import Deployment
from novapool.resources.objects import patch_node, register


@dataclass(frozen=True, kw_only=True)
class ComputeNodesArgs:
    deployment: Deployment


class ComputeNodes(pulumi.ComponentResource):
    """Labels the Nodes that exist. They stay here when a host changes pool, so a move is one
    update of one label."""

    namespace: pulumi.Output[str]
    labelled: pulumi.Output[list[str]]
    """The hosts that have a Node."""

    def __init__(
        self, name: str, args: ComputeNodesArgs, opts: pulumi.ResourceOptions | None = None
    ) -> None:
        super().__init__("novapool:index:ComputeNodes", name, None, opts)
        plan = args.deployment.plan
        self._base: list[pulumi.Resource] = []
        for manifest in render_base(plan):
            self._base.append(register(manifest, self, self._base))
        # Patching a Node that does not exist would create an empty one.
        self._patches = {
            host.name: patch_node(render_node(plan, host), plan.fleet.name, self)
            for host in plan.hosts.values()
            if host.managed and host.node in args.deployment.cluster.nodes
        }
        self.namespace = pulumi.Output.from_input(plan.fleet.namespace)
        self.labelled = pulumi.Output.from_input(list(self._patches))
        self.register_outputs({"namespace": self.namespace})

    def prerequisites(self, hosts: Iterable[str] = ()) -> list[pulumi.Resource]:
        """What must exist before pods run on these hosts."""
        return [*self._base, *(self._patches[host] for host in hosts if host in self._patches)]
