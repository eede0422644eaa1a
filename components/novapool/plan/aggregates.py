"""The aggregates of a plan, and the flavors that confine guests to them."""

from collections.abc import Iterable, Mapping

from novapool.fleet import Fleet
from novapool.plan import names
from novapool.plan.model import AggregateKind, AggregatePlan, FlavorPlan, HostPlan, PoolPlan

_SCOPE = "aggregate_instance_extra_specs:"


def plan_aggregates(
    fleet: str,
    hosts: Mapping[str, HostPlan],
    pools: Mapping[str, PoolPlan],
    groups: Mapping[str, Iterable[str]],
    zones: Mapping[str, Iterable[str]],
    manages_pods: bool = True,
) -> dict[str, AggregatePlan]:
    """Zone-less aggregates for pools and groups, and a separate one for each zone."""

    def aggregate(
        kind: AggregateKind, subject: str, members: Iterable[str], metadata: dict[str, str]
    ) -> AggregatePlan:
        return AggregatePlan(
            name=names.aggregate_name(fleet, kind, subject),
            kind=kind,
            zone=subject if kind == "zone" else None,
            metadata={names.FLEET_KEY: fleet, **metadata},
            members=tuple(sorted(hosts[h].service for h in members if hosts[h].runs_compute)),
        )

    found = [aggregate("cpu", name, each, {names.GROUP_KEY: name}) for name, each in groups.items()]
    for pool in pools.values():
        isolation = _requires(pool.trait) if pool.isolated else {}
        metadata = {names.POOL_KEY: pool.id, **isolation}
        if not manages_pods:
            metadata[names.PODS_KEY] = "external"
        found.append(aggregate("pool", pool.id, pool.hosts, metadata))
    found += (aggregate("zone", name, each, {}) for name, each in zones.items())
    return {each.name: each for each in found}


def plan_named(fleet: Fleet, hosts: Iterable[HostPlan]) -> dict[str, AggregatePlan]:
    members: dict[str, list[str]] = {name: [] for name in fleet.spec.aggregates}
    for host in hosts if members else ():
        for name in members.keys() & host.aggregates:
            members[name].append(host.service)
    return {
        name: AggregatePlan(
            name,
            "zone" if each.zone else "other",
            each.zone,
            each.metadata,
            tuple(sorted(members[name])),
            named=True,
        )
        for name, each in sorted(fleet.spec.aggregates.items())
    }


def plan_flavors(fleet: Fleet, pools: Mapping[str, PoolPlan]) -> dict[str, FlavorPlan]:
    flavors = {}
    for name, flavor in sorted(fleet.spec.flavors.items()):
        specs = {**flavor.extra_specs, _SCOPE + names.FLEET_KEY: fleet.name}
        if flavor.group:
            specs[_SCOPE + names.GROUP_KEY] = flavor.group
            if flavor.require_traits:
                specs |= _requires(names.group_trait(flavor.group))
        if pool := pools.get(flavor.pool or ""):
            specs[_SCOPE + names.POOL_KEY] = pool.id
            if flavor.require_traits or pool.isolated:
                specs |= _requires(pool.trait)
        flavors[name] = FlavorPlan(
            name, flavor.vcpus, flavor.ram_mb, flavor.disk_gb, flavor.public, specs
        )
    return flavors


def _requires(trait: str) -> dict[str, str]:
    return {f"trait:{trait}": "required"}
