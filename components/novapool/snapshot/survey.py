"""From what was read live to the occupancy, on which the scheduler works."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Mapping
from typing import Any

from novapool.base.data import grouped
from novapool.base.words import name_some
from novapool.plan import Plan
from novapool.snapshot import LiveAggregate, LiveHost, Server, Snapshot
from novapool.snapshot.occupancy import HostState, Occupancy, Running, ServerState
from novapool.snapshot.readings import Reading

DEAD_CELL = "its cell is down, so Nova shows neither its servers nor its migrations"
_TIE = "aggregate_instance_extra_specs:"
# The extra specs through which a guest uses one of a pool's features.
_FEATURES = {
    "pci_passthrough:alias": "pci",
    "resources:VGPU": "vgpu",
    "hw:tpm_version": "vtpm",
    "hw:pmem": "vpmem",
    "hw:mem_encryption": "sev",
    "hw:mem_page_size": "huge_pages",
}
_SWITCHED_OFF = ("false", "0", "small", "any")


def occupancy_of(plan: Plan, snapshot: Snapshot) -> Occupancy:
    """Of a host whose servers were not listed, it has only what Placement knows of them."""
    keys, domains = _Keys(), _Keys()
    readings = {name: keys.of(_identity(found)) for name, found in snapshot.readings.items()}
    member_of = grouped((member, a) for a in snapshot.aggregates for member in a.members)
    groups = {member: key for key, members in snapshot.group_members.items() for member in members}
    listed = {server.id for servers in snapshot.servers.values() for server in servers}
    names = {host.service_name: name for name, host in snapshot.hosts.items()}
    hosts, servers = {}, {}
    for name, host in snapshot.hosts.items():
        room = snapshot.rooms.get(host.service_name)
        claims, guests = dict(room.claims if room else {}), snapshot.domains.get(name, {})
        placed = (server.id for server in snapshot.servers.get(name, ()))
        marks = _marks(member_of.get(host.service_name, []))
        marks["traits"].update(room.traits if room else ())
        for server in snapshot.servers.get(name, ()):
            servers[server.id] = ServerState(
                host=name,
                resources=claims.pop(server.id, server.size),
                group=groups.get(server.id),
                powered=server.running or server.id in guests,
                domain=domains.of(guests[server.id]) if server.id in guests else None,
                resized_from=names.get(snapshot.resized_from.get(server.id, "")),
                **_details(server, marks["traits"]),
            )
        for key in () if name in snapshot.servers else sorted(claims.keys() - listed):
            servers[key] = ServerState(
                host=name,
                status="UNKNOWN",
                resources=claims.pop(key),
                group=groups.get(key),
                resized_from=names.get(snapshot.resized_from.get(key, "")),
            )
        capacity = Counter(room.capacity if room else {})
        for amounts in claims.values():
            capacity.subtract(amounts)
        hosts[name] = HostState(
            enabled=bool(host.service and host.service.enabled),
            up=not host.is_dead,
            capacity={kind: max(0, amount) for kind, amount in capacity.items()},
            largest=room.largest if room else {},
            reason=host.service.reason if host.service else "",
            fault=_fault(plan, snapshot, host),
            unread=_unread(snapshot, host),
            is_listed=not host.is_in_dead_cell,
            strays=tuple(sorted(guests.keys() - {*placed, *snapshot.in_flight})),
            running=running_as(host, readings.get(name)),
            **{key: frozenset(values) for key, values in marks.items()},
        )
    for key, source in snapshot.resized_from.items():
        if key not in servers and source in names:  # It has gone to a host that was not read.
            servers[key] = ServerState(
                host=None, status="VERIFY_RESIZE", resources={}, resized_from=names[source]
            )
    used = {server.group for server in servers.values()}
    return Occupancy(
        version=1,
        hosts=hosts,
        servers=dict(sorted(servers.items())),
        server_groups={key: group for key, group in snapshot.groups.items() if key in used},
        fleet=plan.fleet.name,
        network_unread=snapshot.agents.unread,
        readings={key: snapshot.readings[name] for name, key in readings.items()},
        domains={key: domain for domain, key in domains.items()},
    )


def running_as(host: LiveHost, reading: str | None = None) -> Running:
    return Running(
        pool=host.pool,
        zone=host.zone,
        storage=host.storage,
        kernel=host.node.kernel,
        own_certificate=host.own_certificate,
        reading=reading,
    )


class _Keys(dict[Any, str]):
    def of(self, value: Hashable) -> str:
        return self.setdefault(value, str(len(self) + 1))


def _identity(reading: Reading) -> Hashable:
    """A file's name holds a digest of its text."""
    facts = reading.kvm, reading.machine_types, reading.security_driver
    return frozenset(reading.files), frozenset(reading.versions.items()), facts


def _marks(aggregates: list[LiveAggregate]) -> dict[str, set[str]]:
    """What the scheduler's filters read from a host's aggregates."""
    found: dict[str, set[str]] = defaultdict(set)
    for key, text in (pair for aggregate in aggregates for pair in aggregate.metadata.items()):
        values = [value.strip() for value in text.split(",")]
        if key.startswith("trait:") and text == "required":
            found["only_for"].add(key.removeprefix("trait:"))
        elif key.startswith("filter_tenant_id"):
            found["projects"].update(values)
        else:
            found["traits"].update(f"{key}={value}" for value in values)
    return found


def _details(server: Server, offered: set[str]) -> Mapping[str, Any]:
    """A demand that the server's own host does not meet is one that the scheduler ignores."""
    specs = server.extra_specs
    traits = {key.removeprefix("trait:"): v for key, v in specs.items() if key.startswith("trait:")}
    ties = {f"{key.removeprefix(_TIE)}={v}" for key, v in specs.items() if key.startswith(_TIE)}
    required = {trait for trait, value in traits.items() if value == "required"}
    uses = {
        use for key, use in _FEATURES.items() if specs.get(key, "0").lower() not in _SWITCHED_OFF
    }
    return {
        "status": server.status,
        "name": server.name,
        "project": server.project,
        "task": server.task,
        "volume_backed": server.volume_backed,
        "requires": required | (ties & offered),
        "forbids": {trait for trait, value in traits.items() if value == "forbidden"},
        "uses": uses | ({"storage"} if server.has_volumes else set()),
    }


def _fault(plan: Plan, snapshot: Snapshot, host: LiveHost) -> str:
    is_known = host.service and host.service_name in snapshot.rooms
    agent = snapshot.agents.fault_in(plan, host.pool, host.service_name)
    is_read = host.name in snapshot.readings or not snapshot.has_libvirt
    for fault, why in (
        (not host.node.ready, "The Node is NotReady."),
        (not is_known, "The scheduler does not know it."),
        (agent, str(agent)),
        (any(pod.problem for pod in host.pods.values()), "One of its pods is not ready."),
        (not is_read, f"Its libvirt was not read: {snapshot.unread.get(host.name)}."),
    ):
        if fault:
            return why
    return ""


def _unread(snapshot: Snapshot, host: LiveHost) -> str:
    if host.is_in_dead_cell:
        return DEAD_CELL
    lacking = snapshot.has_libvirt and without_domain(snapshot, host.name)
    return snapshot.unread.get(host.name) or (
        f"libvirt does not run {name_some(map(str, lacking))}" if lacking else ""
    )


def without_domain(snapshot: Snapshot, host: str) -> list[Server]:
    """The servers that Nova takes to be running there, and that libvirt did not list."""
    idle = (server for server in snapshot.servers.get(host, ()) if not server.task)
    running = (s for s in idle if s.running and s.status in ("ACTIVE", "PAUSED"))
    return [server for server in running if server.id not in snapshot.domains.get(host, {})]
