"""What a set of Kubernetes objects says is deployed. They may be live, or rendered from a plan."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from novapool.plan import Plan
from novapool.render import Workload, labels, render_libvirt, render_node
from novapool.render.objects import Manifest


@dataclass(frozen=True, slots=True)
class DeployedHost:
    name: str
    service: str
    pool: str | None
    """The pool's id. None where only libvirt runs."""


@dataclass(frozen=True, slots=True)
class DeployedDaemonSet:
    name: str
    namespace: str
    selector: Mapping[str, str]
    storage: str | None


@dataclass(frozen=True)
class Deployed:
    hosts: Mapping[str, DeployedHost]
    """By Node."""
    daemon_sets: Mapping[str | None, DeployedDaemonSet]
    """By pool id; libvirt's is under None."""
    external: frozenset[str] = frozenset()
    """The Nodes of hosts that stay in the fleet, with someone else's pods."""

    def nodes_of(self, daemon_set: str) -> set[str]:
        pools = {pool for pool, each in self.daemon_sets.items() if each.name == daemon_set}
        return {node for node, host in self.hosts.items() if None in pools or host.pool in pools}


def deployed_in(fleet: str, objects: Iterable[Manifest]) -> Deployed:
    hosts, daemon_sets = {}, {}
    for each in objects:
        metadata = each["metadata"]
        name, marks, notes = (
            metadata["name"],
            metadata.get("labels", {}),
            metadata.get("annotations", {}),
        )
        if marks.get(labels.FLEET_LABEL) != fleet:
            continue
        if each["kind"] == "Node":
            hosts[name] = DeployedHost(
                notes.get(labels.HOST_ANNOTATION, name),
                notes.get(labels.SERVICE_ANNOTATION, name),
                marks.get(labels.pool_label(fleet)),
            )
        elif each["kind"] == "DaemonSet":
            daemon_sets[marks.get(labels.POOL_OBJECT_LABEL)] = DeployedDaemonSet(
                name,
                metadata["namespace"],
                each["spec"]["selector"].get("matchLabels", {}),
                notes.get(labels.STORAGE_ANNOTATION),
            )
    return Deployed(hosts, daemon_sets)


def deployed_by(plan: Plan, pools: Iterable[Workload]) -> Deployed:
    """What would be deployed after an `up` of the plan, whose rendered pools these are."""
    daemon_sets = (each.daemon_set for each in (render_libvirt(plan), *pools))
    nodes = (render_node(plan, host) for host in plan.hosts.values() if host.managed)
    found = deployed_in(plan.fleet.name, [*daemon_sets, *nodes])
    external = frozenset(host.node for host in plan.hosts.values() if not host.managed)
    return Deployed(found.hosts, found.daemon_sets, external)
