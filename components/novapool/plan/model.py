"""The plan: what should exist for a fleet. Plain values, with no reference to anything live."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from novapool.cpu import GuestCpu, HostCpu
from novapool.fleet import Fleet, Location
from novapool.fleet.hosts import Host
from novapool.fleet.settings import Settings, stated_paths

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


@dataclass(frozen=True)
class FlavorPlan:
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

    def locate_setting(self, pool: str, *path: str) -> Location:
        """Where the pool's value for this setting was written: in the pool, or in the defaults."""
        spec = self.fleet.spec
        for prefix, layer in (
            (("pools", pool), spec.pools.get(pool)),
            (("defaults",), spec.defaults),
        ):
            if layer and any(stated[: len(path)] == path for stated in stated_paths(layer)):
                return self.fleet.locate(*prefix, *path)
        return self.fleet.locate(*(("pools", pool) if pool in spec.pools else ("defaults",)))
