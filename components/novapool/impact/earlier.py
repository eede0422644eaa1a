"""Which hosts have had an earlier setting, where the old fleet tells more than the new one says."""

from dataclasses import replace
from typing import NamedTuple

from novapool.base.data import grouped
from novapool.cpu import GuestCpu
from novapool.impact.hosts import host_pairs
from novapool.plan import HostPlan, Plan


class Spared(NamedTuple):
    """Hosts that join a pool, and never had a setting that its `earlier` lists for all hosts."""

    pool: str
    position: int
    hosts: tuple[str, ...]


def spared_hosts(old: Plan, new: Plan) -> list[Spared]:
    if not any(pool.earlier for pool in new.pools.values()):
        return []
    # An entry for a setting that the old fleet does not know may be meant for the new hosts.
    known = {
        guest for pool in old.pools.values() if pool.hosts for guest in (pool.guest, *pool.earlier)
    }
    services, found = {host.service for host in old.hosts.values()}, []
    for before, after in host_pairs(old, new):
        if after is None or (not before and _may_have_guests(after, services)):
            continue
        pool, had = new.pools[after.pool], list[GuestCpu]()
        if before and before.runs_compute:
            left = old.pools[before.pool]
            if left.id == pool.id:
                continue
            had = [left.guest, *(left.earlier[at] for at in left.earlier_on(before.name))]
        for at in pool.earlier_on(after.name):
            guest = pool.earlier[at]
            if guest in known and guest not in had and not pool.settings.earlier[at].hosts:
                found.append(((pool.name, at), after.name))
    return [Spared(*entry, tuple(hosts)) for entry, hosts in grouped(found).items()]


def _may_have_guests(added: HostPlan, services: set[str]) -> bool:
    """Whether Nova knows a host that is new to the fleet."""
    return bool(added.facts.compute_id) or not added.managed or added.service in services


def sparing(plan: Plan, spared: list[Spared]) -> Plan:
    """The plan as if its fleet listed these hosts under `except_hosts`."""
    pools = dict(plan.pools)
    for name, position, hosts in spared:
        entries = list(pools[name].settings.earlier)
        never = {"except_hosts": (*entries[position].except_hosts, *hosts)}
        entries[position] = entries[position].model_copy(update=never)
        settings = pools[name].settings.model_copy(update={"earlier": tuple(entries)})
        pools[name] = replace(pools[name], settings=settings)
    return replace(plan, pools=pools) if spared else plan
