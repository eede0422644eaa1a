"""What rules share: ways to make one finding per setting and cause, not one per pool or host."""

import dataclasses
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

from novapool.base.data import grouped
from novapool.base.words import name_some
from novapool.cpu import GuestCpu, HostCpu
from novapool.cpu.flags import listing
from novapool.fleet import Location
from novapool.plan.model import Plan, PoolPlan, per_plan
from novapool.rules.model import Found

MOST_FINDINGS = 5


@dataclass(frozen=True)
class CpuSetting:
    """A guest CPU as it is written in one place, with the hosts of every pool that gets it."""

    guest: GuestCpu
    virt_type: str
    pools: tuple[str, ...]
    models_at: Location
    flags_at: Location
    cpus: Mapping[HostCpu, Sequence[str]]
    unread: Sequence[str]
    """The hosts without CPU facts."""
    compares: bool = True
    """False where Nova is told to skip its comparison at start-up."""

    @property
    def label(self) -> str:
        return pools_label(self.pools)

    @property
    def hosts(self) -> list[str]:
        return [*self.unread, *chain(*self.cpus.values())]

    def on_models(self, message: str, hosts: Iterable[str], **more: Any) -> Found:
        return Found(f"{self.label}: {message}", self.models_at, hosts, **more)

    def on_flags(self, message: str, hosts: Iterable[str], **more: Any) -> Found:
        return Found(f"{self.label}: {message}", self.flags_at, hosts, **more)


@per_plan
def cpu_settings(plan: Plan) -> tuple[CpuSetting, ...]:
    sharing = defaultdict(list)
    for name, pool in plan.pools.items():
        models_at = plan.locate_setting(name, "vcpu_type")
        flags_at = models_at
        if pool.guest.extra_flags:
            flags_at = plan.locate_setting(name, "cpu_extra_flags")
        virt_type, compares = pool.settings.virt_type, pool.settings.compares_cpu_at_startup
        sharing[pool.guest, virt_type, compares, models_at, flags_at].append(name)
    found = []
    for (guest, virt_type, compares, models_at, flags_at), pools in sharing.items():
        cpus = hosts_by_cpu(plan, (host for pool in pools for host in plan.pools[pool].hosts))
        read = {cpu: hosts for cpu, hosts in cpus.items() if cpu}
        unread = cpus.get(None, ())
        found.append(
            CpuSetting(guest, virt_type, tuple(pools), models_at, flags_at, read, unread, compares)
        )
    return tuple(found)


def on_hosts(plan: Plan, message: str, hosts: Collection[str], *key: str, **more: Any) -> Found:
    """A finding at the first of these hosts in the fleet's files, or at one of its keys."""
    return Found(message, plan.fleet.locate("hosts", min(hosts), *key), hosts, **more)


def with_our_compute(plan: Plan, pool: PoolPlan) -> list[str]:
    return [name for name in pool.hosts if plan.hosts[name].has_our_compute]


def pools_label(pools: Iterable[str]) -> str:
    names = sorted(set(pools))
    return f"pool{'s' * (len(names) > 1)} {name_some(names, 4)}"


def hosts_by_cpu(plan: Plan, hosts: Iterable[str]) -> dict[HostCpu | None, list[str]]:
    # Equal CPUs are one object, and an id is much cheaper to hash.
    found = grouped((id(plan.hosts[name].cpu), name) for name in hosts)
    return {plan.hosts[names[0]].cpu: names for names in found.values()}


def folded(findings: Iterable[Found], rest: str) -> list[Found]:
    """The findings with the most hosts, and one for all the others, whose count replaces `{}`."""
    ranked = sorted(findings, key=lambda found: (-len(list(found.hosts)), found.message))
    kept, others = ranked[:MOST_FINDINGS], ranked[MOST_FINDINGS:]
    if len(others) < 2:
        return ranked
    hosts = tuple(sorted({host for found in others for host in found.hosts}))
    message = rest.format(len(others))
    return [*kept, dataclasses.replace(others[0], message=message, hosts=hosts, missing=())]


def without_flags(message: str, missing: Collection[str]) -> str:
    """The cause that a message shares with those that differ only in the flags that hosts lack."""
    for role in ("host", "destination") if missing else ():
        if (lack := f": the {role} lacks {listing(missing)}") in message:
            return message.replace(lack, "", 1)
    return ""


def clause(sentence: str) -> str:
    """A reason's sentence, to follow a colon in a finding."""
    first, _, rest = sentence.removesuffix(".").partition(" ")
    ordinary = first in ("The", "Guests", "Guests'", "One", "Under", "A", "Before", "Without")
    return f"{first.lower() if ordinary else first} {rest}"
