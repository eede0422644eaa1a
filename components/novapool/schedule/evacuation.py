"""Where each of a host's guests may go, and what stands in the way of emptying it."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

from novapool.base.words import name_some
from novapool.cpu import GuestCpu, Verdict
from novapool.plan import Plan
from novapool.plan.migration import HostKind, Migration, Reason, judge
from novapool.plan.migration.reasons import blocker, doubt
from novapool.snapshot import NO_AGENT, LiveHost, Profile, Server, Snapshot
from novapool.snapshot.domains import Domain

NETWORK_UNREAD = "network-unread"
_MOVABLE = ("ACTIVE", "PAUSED")
GRAVE_HAZARDS = ("cross-vendor", "pkru-leak", "pkru-kernel-skew", "address-bits")
"""A guest can crash or lose data after a migration that succeeds, so a person must accept them."""


class Route(NamedTuple):
    server: Server
    destinations: Mapping[str, tuple[Reason, ...]]
    """The hosts that may take it, best first, each with its accepted doubts and its notes."""
    why_not: str = ""
    """If there is none."""


_BY_THE_SETTING = ("nova-precheck", "pdcm")
_JUDGED_BELOW = ("nova-precheck", "machine-type")


@lru_cache(maxsize=4096)
def verdict(source: Profile, destination: Profile, domain: Domain | None) -> Migration:
    """For one guest. Without its domain, for every guest that the source's settings allow for."""
    ours, theirs = source.kind, destination.kind
    if domain is None:
        return judge(ours, theirs)
    ours = ours._replace(
        machine_types=(domain.machine_type,), security_driver=domain.security_driver
    )
    # Nova's pre-check reads the setting, and libvirt both that and what the guest has.
    setting = GuestCpu("host-model") if domain.vendor else domain.started_with or domain.cpu
    checked = judge(ours, theirs, [setting] if setting else ours.guests)
    carried = judge(ours, theirs, [domain.cpu] if domain.cpu else ours.guests)
    reasons = [
        *(r for r in (*carried.blockers, *carried.unknowns) if r.kind not in _JUDGED_BELOW),
        *(r for r in (*checked.blockers, *checked.unknowns) if r.kind in _BY_THE_SETTING),
        *carried.notes,
    ]
    if _are_twins(ours, theirs):
        # Whatever the catalogues leave open about its model, the guest runs on just such a host.
        reasons = [r for r in reasons if (r.kind, r.verdict) != ("cpu", Verdict.unknown)]
    if domain.cpu is None:
        reasons.append(doubt("cpu", "`virsh dumpxml` shows no CPU model for the guest."))
    vendor = theirs.cpu and theirs.cpu.vendor
    if ours.virt_type == "kvm" and domain.vendor and vendor and domain.vendor != vendor:
        reasons.append(blocker("cpu", f"The guest's CPU names the vendor {domain.vendor}."))
    if domain.machine_type not in destination.machine_types:
        message = f"The destination's QEMU has no machine type {domain.machine_type}."
        reasons.append(blocker("machine-type", message))
    return Migration.of(reasons)


def _are_twins(one: HostKind, other: HostKind) -> bool:
    measured = one.cpu and one.cpu.host_model and one.libvirt and one.qemu
    facts = [(kind.plain_cpu, kind.libvirt, kind.qemu) for kind in (one, other)]
    return bool(measured) and facts[0] == facts[1]


def unfit(host: LiveHost, free: Mapping[str, int]) -> str | None:
    """Why a host takes no guest, whatever its CPU."""
    for fault, why in (
        (not host.node.ready, "The Node is NotReady."),
        (host.maintenance, "It is marked `maintenance`."),
        (not host.service or host.service_name not in free, "The scheduler does not know it."),
        (host.service and not host.service.up, "Its service is down."),
        (host.mark == NO_AGENT, "`up` has disabled it, for want of a Neutron agent."),
        (host.service and not host.service.enabled, "Its service is disabled."),
        (any(pod.problem for pod in host.pods.values()), "One of its pods is not ready."),
    ):
        if fault:
            return why
    return None


def untrusted(source: LiveHost, destination: LiveHost) -> str | None:
    """Why the two hosts' QEMUs would refuse each other's certificates."""
    if source.own_certificate == destination.own_certificate:
        return None
    kinds = ["the node's certificate", "a certificate of its own"]
    remedy = (
        "`novapool rollout` without `--drain` makes them alike, and restarts no guest."
        if source.libvirt and destination.libvirt
        else "With another deployment's pods, that takes `libvirt.qemu_certificate: node`."
    )
    return (
        f"Its QEMU has {kinds[destination.own_certificate]}, and the source's has "
        f"{kinds[source.own_certificate]}. {remedy}"
    )


def routes(
    source: LiveHost,
    guests: Mapping[Server, Domain | None],
    candidates: Sequence[LiveHost],
    profiles: Mapping[str, Profile],
    free: dict[str, int],
    ruled_out: Mapping[str, str],
    accepted: Collection[str] = (),
) -> list[Route]:
    """The largest guests come first, and each one's memory is taken from `free`."""
    ours, found = profiles[source.name], []

    def rank(host: LiveHost, notes: tuple[Reason, ...]) -> tuple[object, ...]:
        # Flavors tie guests to a pool or a CPU group; on an updated host they need not move again.
        groups = {p.kind.cpu and p.kind.cpu.group_name for p in (ours, profiles[host.name])}
        outdated = any(pod.outdated for pod in host.pods.values())
        doubted = any(note.verdict is Verdict.unknown for note in notes)
        room = free[host.service_name]
        return doubted, host.pool != source.pool, len(groups), len(notes), outdated, -room

    for server in sorted(guests, key=lambda guest: -guest.memory_mb):
        clear, objections = [], dict(ruled_out)
        for host in candidates:
            migration = verdict(ours, profiles[host.name], guests[server])
            if objection := _objection(migration, server, accepted):
                objections[host.name] = objection
            elif free[host.service_name] < server.memory_mb:
                objections[host.name] = "It has too little free memory."
            else:
                clear.append((host, (*migration.unknowns, *migration.notes)))
        clear.sort(key=lambda pair: rank(*pair))
        if clear:
            free[clear[0][0].service_name] -= server.memory_mb
        destinations = {host.name: notes for host, notes in clear}
        found.append(Route(server, destinations, "" if clear else _summary(objections)))
    return found


def _objection(migration: Migration, server: Server, accepted: Collection[str]) -> str | None:
    for reason in migration.blockers:
        return f"blocked: {reason.message}"
    for reason in migration.unknowns:
        if reason.kind not in accepted:
            return f"unknown: {reason.message} `--accept {reason.kind}` tries it all the same."
    for note in migration.notes:
        if note.kind in GRAVE_HAZARDS and note.kind not in accepted:
            return f"{note.message} `--accept {note.kind}` allows it."
        if note.kind == "storage" and server.has_volumes:
            return note.message
    return None


def _summary(objections: Mapping[str, str]) -> str:
    lines = []
    for why, _ in Counter(objections.values()).most_common():
        hosts = sorted(host for host in objections if objections[host] == why)
        lines.append(f"\n  {name_some(hosts, 1)}: {why}")
    return "".join(lines) or "\n  The zone has no other host."


@dataclass(frozen=True)
class DrainOptions:
    seconds: float = 3600
    """For one migration, or for a server's other task."""
    accepted: Collection[str] = ()
    only_to: Collection[str] = ()
    leave_stopped: bool = False

    def allows(self, source: LiveHost, host: LiveHost) -> bool:
        in_reach = host.name in self.only_to if self.only_to else host.zone == source.zone
        return in_reach and host.name != source.name


@dataclass
class Evacuation:
    host: LiveHost
    options: DrainOptions
    routes: list[Route] = field(default_factory=list)
    """Of every guest that can live-migrate, also if it has nowhere to go."""
    busy: list[Server] = field(default_factory=list)
    is_down: bool = False
    stopped: list[str] = field(default_factory=list)
    immovable: list[Server] = field(default_factory=list)
    strays: list[str] = field(default_factory=list)
    """The guests that libvirt runs, and Nova does not place here."""
    unread: str | None = None
    """Why the guests' CPUs are not known."""
    network_unread: str | None = None


def plan_evacuation(
    plan: Plan,
    snapshot: Snapshot,
    host: LiveHost,
    options: DrainOptions,
    free: dict[str, int],
    leaving: Collection[str] = (),
) -> Evacuation:
    """It takes the guests' memory from `free`. `leaving` are emptied at the same time."""
    servers, result = snapshot.servers[host.name], Evacuation(host, options)
    result.busy = [server for server in servers if server.task]
    result.is_down = host.is_dead and bool(servers or host.is_in_dead_cell)
    if result.is_down:
        return result

    domains = snapshot.domains.get(host.name, {})
    settled = [server for server in servers if not server.task]
    running = [server for server in settled if server.running or server.id in domains]
    result.stopped = [str(server) for server in settled if server not in running]
    result.stopped += snapshot.unconfirmed[host.name]
    result.immovable = [server for server in running if server.status not in _MOVABLE]
    result.strays = sorted(domains.keys() - {server.id for server in servers})
    guests = {server: domains.get(server.id) for server in running if server.status in _MOVABLE}
    if not guests:
        return result
    result.unread = snapshot.unread.get(host.name)
    if snapshot.has_libvirt and (lacking := [str(g) for g in guests if not guests[g]]):
        result.unread = result.unread or f"libvirt does not run {name_some(lacking)}"
    if result.unread:
        return result
    result.network_unread = snapshot.agents.unread
    if result.network_unread and NETWORK_UNREAD not in options.accepted:
        return result

    fit, ruled_out = [], {}
    for other in snapshot.hosts.values():
        if options.allows(host, other) and other.name not in leaving:
            if why := (
                unfit(other, free)
                or snapshot.agents.fault_in(plan, other.pool, other.service_name)
                or untrusted(host, other)
            ):
                ruled_out[other.name] = str(why)
            elif other.name in snapshot.profiles:
                fit.append(other)
            else:
                ruled_out[other.name] = f"Its libvirt was not read: {snapshot.unread[other.name]}."
    result.routes = routes(host, guests, fit, snapshot.profiles, free, ruled_out, options.accepted)
    return result
