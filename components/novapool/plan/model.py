"""The plan: what should exist for a fleet. Plain values, with no reference to anything live."""

import functools
import weakref
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeVar

from novapool.base.versions import parse_version
from novapool.base.words import name_some
from novapool.cpu import GuestCpu, HostCpu
from novapool.cpu.description import libvirt_arch
from novapool.fleet import Fleet, FleetError, Location
from novapool.fleet.hosts import Host
from novapool.fleet.images import Reference
from novapool.fleet.settings import X86, Settings, stated_paths
from novapool.fleet.validation import suggestion

T = TypeVar("T")
AggregateKind = Literal["zone", "cpu", "pool", "other"]


@dataclass(slots=True)
class HostPlan:
    name: str
    node: str
    service: str
    facts: Host
    cpu: HostCpu | None
    pool: str
    group: str | None
    zone: str | None
    runs_compute: bool
    """False for a host that runs only libvirt, because its zone is not known yet."""
    aggregates: tuple[str, ...]
    managed: bool = True
    """False for a host on which something else runs libvirt and nova-compute."""

    @property
    def has_our_compute(self) -> bool:
        return self.managed and self.runs_compute

    @property
    def arch(self) -> str | None:
        """By its CPU facts, or else by the kubelet's label."""
        if self.cpu:
            return X86 if self.cpu.is_x86 else self.cpu.arch
        return libvirt_arch(self.facts.labels.get("kubernetes.io/arch", "")) or None


@dataclass(frozen=True)
class PoolPlan:
    name: str
    id: str
    """What the names of everything deployed are made from. It outlasts a rename."""
    settings: Settings
    """The effective settings."""
    guest: GuestCpu
    """The CPU of new guests, with the models in libvirt's spelling."""
    earlier: tuple[GuestCpu, ...]
    """The CPUs of guests that were started under `settings.earlier`, in that order."""
    isolated: bool
    trait: str
    hosts: tuple[str, ...]
    """Including those that run only libvirt for now."""

    @property
    def arch(self) -> str:
        """What its images and defaults are chosen for."""
        return self.settings.arch or X86

    def earlier_on(self, host: str) -> tuple[int, ...]:
        """The positions in `earlier` of the settings that this host has had."""
        return tuple(
            at
            for at, (only, never) in enumerate(self._earlier_hosts)
            if (not only or host in only) and host not in never
        )

    @functools.cached_property
    def _earlier_hosts(self) -> list[tuple[set[str], set[str]]]:
        return [(set(entry.hosts), set(entry.except_hosts)) for entry in self.settings.earlier]


@dataclass(frozen=True)
class AggregatePlan:
    name: str
    kind: AggregateKind
    zone: str | None
    metadata: Mapping[str, str]
    members: tuple[str, ...]
    """Nova's names for the hosts."""
    named: bool = False
    """The fleet file names it. It may have other members too, and it outlives the stack."""


class FlavorPlan(NamedTuple):
    name: str
    vcpus: int
    ram_mb: int
    disk_gb: int
    public: bool
    extra_specs: Mapping[str, str]


@dataclass(frozen=True)
class Plan:
    """Every mapping is sorted by name, so the order of the fleet file changes nothing."""

    fleet: Fleet
    hosts: Mapping[str, HostPlan]
    pools: Mapping[str, PoolPlan]
    groups: Mapping[str, tuple[str, ...]]
    zones: Mapping[str, tuple[str, ...]]
    aggregates: Mapping[str, AggregatePlan]
    flavors: Mapping[str, FlavorPlan]
    pool_overlaps: Mapping[tuple[str, ...], tuple[str, ...]]
    """Hosts by the several pools that they match. Such a host is planned in the first."""
    group_overlaps: Mapping[tuple[str, ...], tuple[str, ...]]

    def host_named(self, name: str) -> HostPlan:
        """By its name, or else by its Node's or Nova's, if only one has that. Raises FleetError."""
        if name in self.hosts:
            return self.hosts[name]
        found = [
            host
            for host in self.hosts.values()
            if name.lower() in (host.name.lower(), host.node, host.service.lower())
        ]
        if len(found) != 1:
            known = f"; it has: {name_some(self.hosts) or 'none'}"
            raise self._error(f"has no host {name!r}{suggestion(name, list(self.hosts)) or known}")
        return found[0]

    def cpus_of(self, pool: str | None) -> tuple[dict[str, HostCpu], list[str]]:
        """The CPUs of a pool's hosts or of all, and the hosts without facts. Raises FleetError."""
        if pool is not None and pool not in self.pools:
            raise self._error(f"there is no pool {pool!r}; it has {', '.join(self.pools)}")
        members = [host for host in self.hosts.values() if pool in (None, host.pool)]
        cpus = {host.name: host.cpu for host in members if host.cpu}
        if not cpus:
            where = f"the pool {pool}" if pool else "the fleet"
            raise self._error(f"no host of {where} has CPU facts; run `novapool discover`")
        return cpus, [host.name for host in members if not host.cpu]

    @property
    def architectures(self) -> list[str]:
        """Those of the pools that have hosts. Each has a libvirt DaemonSet."""
        found = {pool.arch for pool in self.pools.values() if pool.hosts}
        return sorted(found, reverse=True) or [X86]

    def _error(self, message: str) -> FleetError:
        return FleetError.at(self.fleet.locate().file, None, message)

    def locate_setting(self, pool: str, *path: str) -> Location:
        """Where the pool's value for this setting was written: in the pool, or in the defaults."""
        spec = self.fleet.spec
        layers = {("pools", pool): spec.pools.get(pool), ("defaults",): spec.defaults}
        for prefix, layer in layers.items():
            if layer and any(stated[: len(path)] == path for stated in stated_paths(layer)):
                return self.fleet.locate(*prefix, *path)
        return self.fleet.locate(*(("pools", pool) if pool in spec.pools else ("defaults",)))


def per_plan(derive: Callable[[Plan], T]) -> Callable[[Plan], T]:
    """Cache by the plan's identity, as a plan has no hash. A result must not refer to its plan."""
    results: dict[int, T] = {}

    @functools.wraps(derive)
    def cached(plan: Plan) -> T:
        if id(plan) not in results:
            results[id(plan)] = derive(plan)
            weakref.finalize(plan, results.pop, id(plan))
        return results[id(plan)]

    return cached


@per_plan
def recorded_digests(plan: Plan) -> Mapping[str, Mapping[str, list[str]]]:
    """For each tag, the hosts by the digest that they run."""
    found = defaultdict[str, dict[str, list[str]]](dict)
    for host in plan.hosts.values():
        for tag, digest in host.facts.images.items():
            found[tag].setdefault(digest, []).append(host.name)
    return found


def pinned(plan: Plan, image: str) -> str:
    """The image with the digest that hosts run, if it has none and one is recorded.

    Of several, it takes the one beside the newest QEMU, to which every guest can migrate, and then
    the commonest.
    """
    digests = recorded_digests(plan).get(image)
    if not digests or Reference.of(image).digest:
        return image

    def rank(digest: str) -> tuple[tuple[int, ...], int, str]:
        qemu = max(parse_version(plan.hosts[host].facts.versions.qemu) for host in digests[digest])
        return qemu, len(digests[digest]), digest

    return f"{image}@{max(digests, key=rank)}"
