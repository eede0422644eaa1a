"""Keeps an entry of `earlier` in the fleet file for as long as a guest needs it."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from novapool.base.data import grouped
from novapool.base.words import count, name_some
from novapool.cpu import GuestCpu
from novapool.plan import Plan
from novapool.plan.migration import HostKind, kind_of
from novapool.rules.model import Finding, Rule
from novapool.snapshot import Snapshot
from novapool.snapshot.domains import Domain, difference

EARLIER_IN_USE = Rule(
    "earlier-in-use",
    "error",
    "Without its entry in `earlier`, a path that an old guest cannot take would pass for clear.",
    "Keep the entry until `novapool status --old-guests` lists none of them. A hard reboot renews "
    "a guest.",
    waivable=True,
)


class Dropped(NamedTuple):
    """What a host's entries of `earlier` no longer cover."""

    cpus: tuple[GuestCpu, ...]
    machine_types: tuple[str, ...]


def dropped(old: Plan, new: Plan) -> dict[str, Dropped]:
    found = {}
    for pool in (pool for pool in old.pools.values() if pool.earlier):
        for name in (name for name in pool.hosts if name in new.hosts):
            was, now = kind_of(old, name), kind_of(new, name)
            cpus = tuple(cpu for cpu in was.guests[1:] if cpu not in now.guests)
            types = tuple(kind for kind in was.machine_types[1:] if kind not in now.machine_types)
            if cpus or types:
                found[name] = Dropped(cpus, types)
    return found


def in_use(plan: Plan, snapshot: Snapshot, hosts: Mapping[str, Dropped]) -> Iterator[Finding]:
    """A host whose guests cannot be listed counts as having some, unless Nova proves it empty."""
    occupied = [name for name in hosts if plan.hosts[name].service not in snapshot.empty]
    remaining = grouped(
        (setting, (server, name))
        for name in occupied
        for server, domain in sorted(snapshot.domains.get(name, {}).items())
        if (setting := _needed_by(domain, kind_of(plan, name), hosts[name]))
    )
    for setting, guests in remaining.items():
        servers = name_some((server for server, _ in guests), 3)
        message = f"`earlier` loses {setting}, which is still that of {count(len(guests), 'guest')}"
        yield EARLIER_IN_USE(f"{message}: {servers}", *{host for _, host in guests})
    unread = (name for name in occupied if name not in snapshot.domains)
    for why, names in grouped(
        (snapshot.unread.get(n, "it has no Node"), n) for n in unread
    ).items():
        message = f"`earlier` loses an entry, and the guests that may have it were not read: {why}"
        remedy = "Allow `pods/exec` in the libvirt pods, or keep the entry, or waive this rule."
        yield EARLIER_IN_USE(message, *names, remedy=remedy)


def _needed_by(domain: Domain, host: HostKind, gone: Dropped) -> str | None:
    if domain.machine_type in gone.machine_types:
        return f"the machine type {domain.machine_type}"
    if domain.started_with and not all(difference(domain, cpu, host.cpu) for cpu in host.guests):
        return None
    # A host-model guest that came from another host, or from before a patch, matches no setting.
    return (
        str(next((cpu for cpu in gone.cpus if cpu.mode == domain.mode), gone.cpus[0]))
        if gone.cpus
        else None
    )
