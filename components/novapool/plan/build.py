"""Places each host in its pool, CPU group and zone, and plans the aggregates and flavors."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any, TypeVar

from novapool.base.data import grouped
from novapool.cpu import Catalogues, GuestCpu
from novapool.fleet import Fleet
from novapool.fleet.schema import DEFAULT_POOL, Group, NamedAggregate, Pool
from novapool.fleet.settings import ARM, HOST_MODES, EarlierSettings, Settings, effective_settings
from novapool.plan import names
from novapool.plan.model import AggregateKind, AggregatePlan, FlavorPlan, HostPlan, Plan, PoolPlan

K = TypeVar("K", bound=str | tuple[str, ...])
_SCOPE = "aggregate_instance_extra_specs:"


def build_plan(fleet: Fleet) -> Plan:
    """The plan for a fleet. It always succeeds; `check` says whether it may be deployed."""
    spec = fleet.spec
    pool_matcher = _Matcher({n: p for n, p in spec.pools.items() if n != DEFAULT_POOL})
    ids = {DEFAULT_POOL: DEFAULT_POOL} | {n: p.deployed_as or n for n, p in spec.pools.items()}
    group_matcher, named_matcher = _Matcher(spec.groups), _Matcher(spec.aggregates)
    pins_by_host, pins_by_cpu = _listing(spec.groups, "hosts"), _listing(spec.groups, "cpus")
    named_by_host = _listing(spec.aggregates, "hosts")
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
        # A host's name beats its labels, which beat its CPU.
        pinned = pins_by_host.get(name) or group_matcher.matches(facts.labels)
        pinned = pinned or pins_by_cpu.get(hardware, ())
        if len(pinned) > 1:
            group_overlaps[pinned].append(name)
        group = pinned[0] if pinned else hardware

        zone = _zone(fleet, facts.labels, ids[pool], group)
        if zone:
            zoned[zone].append(name)
        others = sorted({*named_by_host.get(name, ()), *named_matcher.matches(facts.labels)})
        any_zone = zone or next(filter(None, (spec.aggregates[n].zone for n in others)), None)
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
            aggregates=tuple(sorted([*aggregates, *others])) if aggregates else (),
            managed=name in managed,
        )

    pools = _plan_pools(fleet, ids, hosts)
    groups = dict.fromkeys(spec.groups, ()) | _hosts_by("group", hosts.values())
    groups = dict(sorted(groups.items()))
    zones = _hosts_by("zone", hosts.values())
    own = _plan_aggregates(fleet, hosts, pools, groups, _frozen(zoned))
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
    if settings.vcpu_type[0] in HOST_MODES:
        return GuestCpu(settings.vcpu_type[0], (), flags)
    models = (catalogues.canonical_model(name) or name for name in settings.vcpu_type)
    return GuestCpu("custom", tuple(dict.fromkeys(models)), flags)


class _Matcher:
    """Finds the selectors that a host's labels satisfy, without trying each of them."""

    def __init__(self, named: Mapping[str, Pool | Group | NamedAggregate]) -> None:
        self._selectors = {name: spec.match.items() for name, spec in named.items() if spec.match}
        self._by_first_label = grouped((next(iter(s)), name) for name, s in self._selectors.items())

    def matches(self, labels: Mapping[str, str]) -> tuple[str, ...]:
        if not self._selectors:
            return ()
        found = [
            name
            for label in labels.items()
            for name in self._by_first_label.get(label, ())
            if self._selectors[name] <= labels.items()
        ]
        return tuple(sorted(found))


def _listing(named: Mapping[str, Group | NamedAggregate], key: str) -> dict[Any, tuple[str, ...]]:
    """For each item that any of them lists under `key`, the names of those that do."""
    pairs = ((item, name) for name in sorted(named) for item in set(getattr(named[name], key)))
    return _frozen(grouped(pairs))


def _zone(fleet: Fleet, labels: Mapping[str, str], pool: str, group: str | None) -> str | None:
    zones = fleet.spec.zones
    if zones.label is not None:
        return labels.get(zones.label) or None
    return group if zones.by == "cpu" else pool if zones.by == "pool" else None


def _memberships(fleet: str, pool: str, group: str | None, zone: str | None) -> tuple[str, ...]:
    subjects: dict[AggregateKind, str | None] = {"cpu": group, "pool": pool, "zone": zone}
    return tuple(names.aggregate_name(fleet, kind, name) for kind, name in subjects.items() if name)


def _plan_pools(
    fleet: Fleet, ids: Mapping[str, str], hosts: Mapping[str, HostPlan]
) -> dict[str, PoolPlan]:
    spec, pools, members = fleet.spec, {}, _hosts_by("pool", hosts.values())
    for name in sorted(ids):
        declared = spec.pools.get(name)
        settings = effective_settings(spec.defaults, declared)
        if not (declared or name in members or settings.live_migration_interface):
            continue  # The defaults alone describe no pool, and no host needs them to.
        all_arm = name in members and all(hosts[host].arch == ARM for host in members[name])
        if settings.arch == ARM or (all_arm and not settings.arch):
            settings = _on_arm(fleet, settings, declared)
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


def _on_arm(fleet: Fleet, settings: Settings, declared: Pool | None) -> Settings:
    """With Arm's defaults, and without what `defaults` states for x86 alone."""
    update: dict[str, object] = {"arch": ARM}
    if "vcpu_type" not in settings.model_fields_set:
        # libvirt has no host-model on Arm, and an emulator has no host CPU to pass through.
        update["vcpu_type"] = ("host-passthrough" if settings.virt_type == "kvm" else "max",)
    if not (settings.machine_type or "").startswith("virt"):
        update["machine_type"] = None
    if fleet.spec.kubernetes.images.aarch64.nova_compute:
        update["nova_compute_image"] = declared and declared.nova_compute_image
    return settings.model_copy(update=update)


def _hosts_by(attribute: str, hosts: Iterable[HostPlan]) -> dict[str, tuple[str, ...]]:
    found = grouped((getattr(host, attribute), host.name) for host in hosts)
    found.pop(None, None)
    return _frozen(found)


def _frozen(lists: Mapping[K, list[str]]) -> dict[K, tuple[str, ...]]:
    return {key: tuple(lists[key]) for key in sorted(lists)}


def _plan_aggregates(
    fleet: Fleet,
    hosts: Mapping[str, HostPlan],
    pools: Mapping[str, PoolPlan],
    groups: Mapping[str, Iterable[str]],
    zones: Mapping[str, Iterable[str]],
) -> dict[str, AggregatePlan]:
    """Zone-less aggregates for pools and groups, and a separate one for each zone."""

    def aggregate(
        kind: AggregateKind, subject: str, members: Iterable[str], metadata: dict[str, str]
    ) -> AggregatePlan:
        return AggregatePlan(
            name=names.aggregate_name(fleet.name, kind, subject),
            kind=kind,
            zone=subject if kind == "zone" else None,
            metadata={names.FLEET_KEY: fleet.name, **metadata},
            members=tuple(sorted(hosts[h].service for h in members if hosts[h].runs_compute)),
        )

    found = [
        aggregate("cpu", name, members, {names.GROUP_KEY: name}) for name, members in groups.items()
    ]
    for pool in pools.values():
        isolation = _requires(pool.trait) if pool.isolated else {}
        metadata = {names.POOL_KEY: pool.id, **isolation}
        if not fleet.manages_pods:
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
        by_default = fleet.spec.manage_pods == ("all",)
        by_trait = by_default if flavor.require_traits is None else flavor.require_traits
        if flavor.group:
            specs[_SCOPE + names.GROUP_KEY] = flavor.group
            if by_trait:
                specs |= _requires(names.group_trait(flavor.group))
        if pool := pools.get(flavor.pool or ""):
            specs[_SCOPE + names.POOL_KEY] = pool.id
            if by_trait or pool.isolated:
                specs |= _requires(pool.trait)
        flavors[name] = FlavorPlan(
            name, flavor.vcpus, flavor.ram_mb, flavor.disk_gb, flavor.public, specs
        )
    return flavors


def _requires(trait: str) -> dict[str, str]:
    return {f"trait:{trait}": "required"}
