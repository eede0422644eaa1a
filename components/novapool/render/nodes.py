"""What novapool writes on a Node. Everything that varies by host is here and nowhere else."""

from novapool.node.layout import ACKNOWLEDGED_ANNOTATION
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
    if host.runs_compute and (earlier := _acknowledged_backends(plan, host)):
        annotations[ACKNOWLEDGED_ANNOTATION] = " ".join(earlier)
    metadata = {"name": host.node, "labels": placement, "annotations": annotations}
    return {"apiVersion": "v1", "kind": "Node", "metadata": metadata}


def _acknowledged_backends(plan: Plan, host: HostPlan) -> list[str]:
    """Where guests' disks may be, although the host's pool keeps them elsewhere."""
    entries = (e for e in plan.fleet.spec.acknowledge if e.change == "backend")
    own = plan.pools[host.pool].settings.images.identity
    return sorted({e.old for e in entries if e.old and e.new == own and host.name in e.hosts})
