"""Places each host in its pool, CPU group and zone, and plans the aggregates and flavors."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any, TypeVar

from novapool.cpu import Catalogues, GuestCpu
from novapool.fleet import Fleet
from novapool.fleet.schema import DEFAULT_POOL
from novapool.fleet.settings import EarlierSettings, Settings, effective_settings
from novapool.plan import names
from novapool.plan.model import AggregateKind, AggregatePlan, FlavorPlan, HostPlan, Plan, PoolPlan

K = TypeVar("K", bound=str | tuple[str, ...])
_SCOPE = "aggregate_instance_extra_specs:"


def build_plan(fleet: Fleet) -> Plan:
    """The plan for a fleet. It always succeeds; `check` says whether it may be deployed."""
    spec = fleet.spec
    pool_matcher = _Matcher({n: p.match for n, p in spec.pools.items() if n != DEFAULT_POOL})
    ids = {DEFAULT_POOL: DEFAULT_POOL} | {n: p.deployed_as or n for n, p in spec.pools.items()}
    pins, named = _PinnedGroups(fleet), _NamedAggregates(fleet)
    managed = spec.hosts.keys() if spec.manage_pods == ("all",) else set(spec.manage_pods)
    zoned: dict[str, list[str]] = defaultdict(list)
    pool_overlaps: dict[tuple[str, ...], list[str]] = defaultdict(list)
    group_overlaps: dict[tuple[str, ...], list[str]] = defaultdict(list)
    memberships: dict[tuple[str | None, ...], tuple[str, ...]] = {}

    hosts: dict[str, HostPlan] = {}
    for name in sorted(spec.hosts):
        facts, cpu = spec.hosts[name], fleet.cpus.get(name)
        matched = pool_matcher.matches(facts.labels)
        if len(matched) > 1:
            pool_overlaps[matched].append(name)
        pool = matched[0] if matched else DEFAULT_POOL

        hardware = cpu.group_name if cpu else None
        pinned = pins.of(name, facts.labels, hardware) if spec.groups else ()
        if len(pinned) > 1:
            group_overlaps[pinned].append(name)
        group = pinned[0] if pinned else hardware

        zone = _zone(fleet, facts.labels, ids[pool], group)
        if zone:
            zoned[zone].append(name)
        others = named.of(name, facts.labels) if spec.aggregates else ()
        any_zone = zone or named.zone_of(others)
        runs_compute = any_zone is not None or spec.zones.by != "cpu" or name not in managed
        if runs_compute and (pool, group, zone) not in memberships:
            memberships[pool, group, zone] = _memberships(fleet.name, ids[pool], group, zone)
        aggregates = memberships[pool, group, zone] if runs_compute else ()
        hosts[name] = HostPlan(
            name=name,
            node=fleet.node_name(name),
            service=fleet.service_name(name),
            facts=facts,
            cpu=cpu,
            pool=pool,
            group=group,
            zone=any_zone,
            runs_compute=runs_compute,
            aggregates=tuple(sorted(aggregates + others)) if aggregates and others else aggregates,
            managed=name in managed,
        )

    pools = _plan_pools(fleet, ids, _hosts_by("pool", hosts.values()))
    groups = dict.fromkeys(spec.groups, ()) | _hosts_by("group", hosts.values())
    groups = dict(sorted(groups.items()))
    zones = _hosts_by("zone", hosts.values())
    own = _plan_aggregates(fleet.name, hosts, pools, groups, _frozen(zoned), fleet.manages_pods)
    return Plan(
        fleet=fleet,
        hosts=hosts,
        pools=pools,
        groups=groups,
        zones=zones,
        aggregates=_plan_named(fleet, hosts.values()) | own,
        flavors=_plan_flavors(fleet, pools),
        pool_overlaps=_frozen(pool_overlaps),
        group_overlaps=_frozen(group_overlaps),
    )


def guest_cpu(settings: Settings | EarlierSettings, catalogues: Catalogues) -> GuestCpu:
    """The CPU that these settings ask Nova for."""
    flags = tuple(dict.fromkeys(settings.cpu_extra_flags))
    if settings.vcpu_type == ("host-model",):
        return GuestCpu("host-model", (), flags)
    if settings.vcpu_type == ("host-passthrough",):
        return GuestCpu("host-passthrough", (), flags)
    models = (catalogues.canonical_model(name) or name for name in settings.vcpu_type)
    return GuestCpu("custom", tuple(dict.fromkeys(models)), flags)


class _Matcher:
    """Finds the selectors that a host's labels satisfy, without trying each of them."""

    def __init__(self, selectors: Mapping[str, Mapping[str, str]]) -> None:
        self._selectors = selectors
        self._by_first_label: dict[tuple[str, str], list[str]] = defaultdict(list)
        for name, labels in selectors.items():
            if labels:
                self._by_first_label[next(iter(labels.items()))].append(name)

    def matches(self, labels: Mapping[str, str]) -> tuple[str, ...]:
        found = [
            name
            for label in labels.items()
            for name in self._by_first_label.get(label, ())
            if self._selectors[name].items() <= labels.items()
        ]
        return tuple(sorted(found))


class _PinnedGroups:
    """The pinned groups that claim a host. A host's name beats its labels, which beat its CPU."""

    def __init__(self, fleet: Fleet) -> None:
        groups = sorted(fleet.spec.groups.items())
        self._by_labels = _Matcher({name: group.match for name, group in groups})
        self._by_host: dict[str, dict[str, None]] = defaultdict(dict)
        self._by_cpu: dict[str | None, dict[str, None]] = defaultdict(dict)
        for name, group in groups:
            for host in group.hosts:
                self._by_host[host][name] = None
            for cpu in group.cpus:
                self._by_cpu[cpu][name] = None

    def of(self, host: str, labels: Mapping[str, str], hardware: str | None) -> tuple[str, ...]:
        return tuple(
            self._by_host.get(host)
            or self._by_labels.matches(labels)
            or self._by_cpu.get(hardware, ())
        )


class _NamedAggregates:
    """The aggregates of the fleet file that hold a host."""

    def __init__(self, fleet: Fleet) -> None:
        self._aggregates = fleet.spec.aggregates
        self._by_labels = _Matcher({name: named.match for name, named in self._aggregates.items()})
        self._by_host: dict[str, set[str]] = defaultdict(set)
        for name, aggregate in self._aggregates.items():
            for host in aggregate.hosts:
                self._by_host[host].add(name)

    def of(self, host: str, labels: Mapping[str, str]) -> tuple[str, ...]:
        return tuple(sorted(self._by_host[host].union(self._by_labels.matches(labels))))

    def zone_of(self, aggregates: tuple[str, ...]) -> str | None:
        for name in aggregates:
            if zone := self._aggregates[name].zone:
                return zone
        return None


def _zone(fleet: Fleet, labels: Mapping[str, str], pool: str, group: str | None) -> str | None:
    zones = fleet.spec.zones
    if zones.label is not None:
        return labels.get(zones.label) or None
    return group if zones.by == "cpu" else pool if zones.by == "pool" else None


def _memberships(fleet: str, pool: str, group: str | None, zone: str | None) -> tuple[str, ...]:
    found = [names.aggregate_name(fleet, "pool", pool)]
    if group:
        found.append(names.aggregate_name(fleet, "cpu", group))
    if zone:
        found.append(names.aggregate_name(fleet, "zone", zone))
    return tuple(sorted(found))


def _plan_pools(
    fleet: Fleet, ids: Mapping[str, str], members: Mapping[str, tuple[str, ...]]
) -> dict[str, PoolPlan]:
    spec, pools = fleet.spec, {}
    for name in sorted(ids):
        declared = spec.pools.get(name)
        settings = effective_settings(spec.defaults, declared)
        if not (declared or name in members or settings.live_migration_interface):
            continue  # The defaults alone describe no pool, and no host needs them to.
        pools[name] = PoolPlan(
            name=name,
            id=ids[name],
            settings=settings,
            guest=guest_cpu(settings, fleet.catalogues),
            earlier=tuple(guest_cpu(earlier, fleet.catalogues) for earlier in settings.earlier),
            isolated=bool(declared and declared.isolated),
            trait=names.pool_trait(ids[name]),
            hosts=members.get(name, ()),
        )
    return pools


def _hosts_by(attribute: str, hosts: Iterable[HostPlan]) -> dict[str, tuple[str, ...]]:
    found: dict[Any, list[str]] = defaultdict(list)
    for host in hosts:
        found[getattr(host, attribute)].append(host.name)
    found.pop(None, None)
    return _frozen(found)


def _frozen(lists: Mapping[K, list[str]]) -> dict[K, tuple[str, ...]]:
    return {key: tuple(lists[key]) for key in sorted(lists)}


def _plan_aggregates(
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

    found = [
        aggregate("cpu", name, members, {names.GROUP_KEY: name}) for name, members in groups.items()
    ]
    for pool in pools.values():
        isolation = _requires(pool.trait) if pool.isolated else {}
        metadata = {names.POOL_KEY: pool.id, **isolation}
        if not manages_pods:
            metadata[names.PODS_KEY] = "external"
        found.append(aggregate("pool", pool.id, pool.hosts, metadata))
    found += (aggregate("zone", name, members, {}) for name, members in zones.items())
    return {planned.name: planned for planned in found}


def _plan_named(fleet: Fleet, hosts: Iterable[HostPlan]) -> dict[str, AggregatePlan]:
    members: dict[str, list[str]] = {name: [] for name in fleet.spec.aggregates}
    for host in hosts if members else ():
        for name in members.keys() & host.aggregates:
            members[name].append(host.service)
    return {
        name: AggregatePlan(
            name,
            "zone" if declared.zone else "other",
            declared.zone,
            declared.metadata,
            tuple(sorted(members[name])),
            named=True,
        )
        for name, declared in sorted(fleet.spec.aggregates.items())
    }


def _plan_flavors(fleet: Fleet, pools: Mapping[str, PoolPlan]) -> dict[str, FlavorPlan]:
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
