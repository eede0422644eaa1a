"""What novapool writes on a Node. Everything that varies by host is here and nowhere else."""

from novapool.plan import HostPlan, Plan
from novapool.plan.names import group_trait
from novapool.render import labels
from novapool.render.objects import Manifest


def render_node(plan: Plan, host: HostPlan) -> Manifest:
    fleet = plan.fleet.name
    placement = {labels.FLEET_LABEL: fleet}
    if host.runs_compute:
        placement[labels.pool_label(fleet)] = plan.pools[host.pool].id
    annotations = {labels.HOST_ANNOTATION: host.name, labels.SERVICE_ANNOTATION: host.service}
    if host.facts.compute_id:
        annotations[labels.COMPUTE_ID_ANNOTATION] = host.facts.compute_id
    if host.group:
        annotations[labels.GROUP_TRAIT_ANNOTATION] = group_trait(host.group)
    metadata = {"name": host.node, "labels": placement, "annotations": annotations}
    return {"apiVersion": "v1", "kind": "Node", "metadata": metadata}
