"""A stack's resources together with the host facts: what the rules on objects are given."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from novapool.plan import PoolPlan
from novapool.readback.facts import Facts
from novapool.readback.mounts import Stores
from novapool.readback.nodes import Nodes
from novapool.readback.nova_conf import NovaConf, read_nova_conf
from novapool.readback.resource import AGGREGATE, Resource, listed
from novapool.readback.workloads import NOVA_COMPUTE, POD_PATHS, Workload
from novapool.render import POOL_OBJECT_LABEL


@dataclass(frozen=True, eq=False)
class Stack:
    resources: Sequence[Resource]
    facts: Facts
    complete: bool = True
    """False for one resource that is judged before it is applied, when no host is known."""

    @cached_property
    def stores(self) -> Stores:
        found = defaultdict(list)
        for each in self.of_kind("ConfigMap", "Secret"):
            found[each.kind, each.name].append(each)
        return dict(found)

    @cached_property
    def workloads(self) -> list[Workload]:
        return [Workload(each, self.stores) for each in self.of_kind(*POD_PATHS)]

    @cached_property
    def nodes(self) -> Nodes:
        return Nodes(self.facts, self.resources)

    @cached_property
    def computes(self) -> dict[Workload, NovaConf]:
        """The nova-compute DaemonSets. One resource alone shows none of their configuration."""
        return {each: read_nova_conf(each) for each in self.daemon_sets(NOVA_COMPUTE)}

    @cached_property
    def aggregates(self) -> dict[Resource, list[str]]:
        """Each aggregate's members, by their names in the facts where they have one."""
        names = {host.service: host.name for host in self.facts.plan.hosts.values()}
        return {
            each: [names.get(h, h) for h in listed(each.get("hosts")) if isinstance(h, str)]
            for each in self.resources
            if each.type == AGGREGATE
        }

    @cached_property
    def zones(self) -> dict[str, set[str]]:
        """The members of each availability zone."""
        found = defaultdict[str, set[str]](set)
        for each, members in self.aggregates.items():
            zone = each.get("zone") or each.get("metadata", "availability_zone")
            if zone and isinstance(zone, str):
                found[zone].update(members)
        return dict(sorted(found.items()))

    @cached_property
    def awaited_zones(self) -> dict[str, str]:
        """Hosts in none of the zones, whose fleet file puts them in one. A host joins it only
        after it has registered with Nova, so a first preview shows no members."""
        placed = set().union(*self.zones.values())
        return {
            name: host.zone
            for name, host in self.facts.plan.hosts.items()
            if name not in placed and host.zone and host.zone in self.zones
        }

    @cached_property
    def zone_of(self) -> dict[str, str]:
        """The zone that each host is in, or will join."""
        placed = {host: zone for zone, members in self.zones.items() for host in members}
        return placed | self.awaited_zones

    def is_managed(self, host: str) -> bool:
        """False for a host that the fleet file leaves out of `manage_pods`."""
        planned = self.facts.plan.hosts.get(host)
        return planned is None or planned.managed

    def pool_of(self, workload: Workload) -> PoolPlan | None:
        """The fleet file's pool that a DaemonSet was made for."""
        deployed_as = workload.resource.get("metadata", "labels", POOL_OBJECT_LABEL)
        pools = self.facts.plan.pools.values()
        return next((each for each in pools if each.id == deployed_as), None)

    def of_kind(self, *kinds: str) -> list[Resource]:
        return [each for each in self.resources if each.kind in kinds]

    def daemon_sets(self, role: str) -> list[Workload]:
        return [
            each
            for each in self.workloads
            if role in each.roles
            and each.resource.kind == "DaemonSet"
            and not each.resource.is_patch
        ]

    def hosts_of(self, workload: Workload) -> tuple[str, ...]:
        """Where it runs; every host, if its selector is unknown."""
        return self._placement[workload] if self.complete else ()

    def hosts_using(self, store: Resource) -> set[str]:
        """Where a ConfigMap or Secret is mounted; every host, if no pod is seen to mount it."""
        if not self.complete:
            return set()
        users = [w for w in self.workloads if any(file.source is store for file in w.files)]
        return {host for each in users for host in self.hosts_of(each)} or set(self.nodes.labels)

    @cached_property
    def _placement(self) -> dict[Workload, tuple[str, ...]]:
        selected = {each: self.nodes.selected_by(each.pod) for each in self.workloads}
        everywhere = tuple(sorted(self.nodes.labels))
        return {each: everywhere if hosts is None else hosts for each, hosts in selected.items()}
