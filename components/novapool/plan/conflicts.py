"""What is wrong with each pool's settings, on any host and on each kind of host that it has."""

from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import NamedTuple

from novapool.base.data import grouped
from novapool.base.versions import parse_version
from novapool.cpu import HostCpu
from novapool.cpu.platform import UNKNOWN_PLATFORM
from novapool.fleet.features.feature import Conflict, Context, Machine
from novapool.fleet.refusals import ON_ANY_HOST, ON_SOME_HOSTS, Placed, Setup, refusals
from novapool.fleet.settings import ARM
from novapool.plan.model import HostPlan, Plan, per_plan

Keyed = tuple[str, Conflict]
"""A conflict, after the block of settings that its key is in."""


class PoolConflict(NamedTuple):
    pool: str
    block: str
    conflict: Conflict
    hosts: Iterable[str]


class _Judge:
    """For one pool. It judges each kind of host once."""

    def __init__(self, setup: Setup) -> None:
        self._setup, self._context = setup, Context(setup.settings, setup.release.nova)
        self._features = list(setup.settings.set_features())
        self._judged: dict[Machine, list[Keyed]] = {}
        self.anywhere = list(refusals(ON_ANY_HOST, setup, setup.release.nova))
        for key, feature in self._features:
            self.anywhere += ((key, clash) for clash in feature.conflicts(self._context))

    def on(self, host: Machine) -> list[Keyed]:
        if (found := self._judged.get(host)) is None:
            found = list(refusals(ON_SOME_HOSTS, Placed(self._setup, host), self._context.nova))
            for key, feature in self._features:
                found += ((key, clash) for clash in feature.host_conflicts(host, self._context))
            self._judged[host] = found
        return found


@per_plan
def _judges(plan: Plan) -> dict[str, _Judge]:
    spec, release = plan.fleet.spec, plan.fleet.release
    return {name: _Judge(Setup.of(p.settings, spec, release)) for name, p in plan.pools.items()}


def conflicts(plan: Plan) -> Iterator[PoolConflict]:
    for name, judge in _judges(plan).items():
        members = plan.pools[name].hosts
        yield from (PoolConflict(name, *keyed, members) for keyed in judge.anywhere)
        for machine, hosts in grouped((machine_of(plan.hosts[h]), h) for h in members).items():
            yield from (PoolConflict(name, *keyed, hosts) for keyed in judge.on(machine))


def stops_start(plan: Plan, host: HostPlan) -> bool:
    """Whether one of them is proven to keep nova-compute from starting there."""
    judge = _judges(plan)[host.pool]
    found = (*judge.anywhere, *judge.on(machine_of(host)))
    return any(conflict.effect in ("start", "kvm") for _, conflict in found)


def machine_of(host: HostPlan) -> Machine:
    return _machine(host.cpu, host.facts.versions.libvirt, host.facts.versions.qemu)


@lru_cache(maxsize=1 << 14)
def _machine(cpu: HostCpu | None, libvirt: str | None, qemu: str | None) -> Machine:
    vendor, platform = (cpu.vendor, cpu.platform) if cpu else (None, UNKNOWN_PLATFORM)
    is_arm = bool(cpu and cpu.arch == ARM)
    return _first_equal(
        Machine(vendor, parse_version(libvirt), parse_version(qemu), platform, is_arm)
    )


@lru_cache(maxsize=1 << 14)
def _first_equal(machine: Machine) -> Machine:
    """Equal ones become one object, which a mapping finds without comparing their platforms."""
    return machine
