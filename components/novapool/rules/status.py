"""Rules on how what runs differs from what was deployed, and from the fleet's files."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from novapool.base.data import grouped
from novapool.base.versions import parse_version
from novapool.base.words import count, name_some
from novapool.cpu.flags import listing, names
from novapool.node.enrol import JOINING
from novapool.node.layout import QEMU_ID
from novapool.plan import Plan
from novapool.plan.migration import HostKind, kind_of
from novapool.render.labels import LIBVIRT, NOVA_COMPUTE
from novapool.rules import network, update
from novapool.rules.catalogue import judge
from novapool.rules.model import Finding, Found, firm_rule, gravest_first
from novapool.schedule.capacity import undrainable
from novapool.snapshot import (
    DRAINED,
    EVACUATED,
    GUESTS_LOST,
    MAINTAINING,
    NO_AGENT,
    RESTARTING,
    ROLLING,
    LiveHost,
    Server,
    Snapshot,
    profile_of,
)
from novapool.snapshot.domains import Domain, difference
from novapool.snapshot.pods import by_cause
from novapool.snapshot.survey import DEAD_CELL, occupancy_of, running_as

_MIGRATE = (
    "Once `novapool rollout` has replaced the outdated libvirt pods, live-migrate them, as "
    "`novapool drain HOST` does. A hard reboot serves too."
)


class OlderGuest(NamedTuple):
    server: str
    name: str
    host: str
    cpu: str
    project: str | None
    created: str | None


class Guest(NamedTuple):
    server: str
    name: str
    host: str


def staleness(recorded: HostKind, live: HostKind) -> list[str]:
    """What the hosts file has wrong or lacks, in words that equal hosts share."""
    old, new, found = recorded.cpu, live.cpu, []
    if old is None:
        return ["no CPU is recorded"]
    if new and old.signature and old.group_name != new.group_name:
        found.append(f"CPU {old.group_name} -> {new.group_name}")
    elif new:
        views = (old.own, new.own), (old.offered, new.offered)
        lost = {flag for a, b in views for flag in names(a.sure & ~b.possible)}
        gained = {flag for a, b in views for flag in names(b.sure & ~a.possible)}
        found += [f"the CPU has lost {listing(lost)}"] if lost else []
        found += [f"the CPU has gained {listing(gained)}"] if gained else []
        if new.host_model and not old.host_model:
            found.append("what KVM offers is not recorded")
    for what, before, now, same in (
        ("libvirt", recorded.libvirt, live.libvirt, parse_version),
        ("QEMU", recorded.qemu, live.qemu, parse_version),
        ("kernel", recorded.kernel, live.kernel, str),
        ("microcode", recorded.microcode, live.microcode, str),
    ):
        if now and same(before) != same(now):
            found.append(f"{what} {before or '(none)'} -> {now}")
    return found


@dataclass(frozen=True)
class Status:
    plan: Plan
    snapshot: Snapshot
    chosen: Collection[str] | None = None
    """The hosts that it is about, if not all."""
    room_unread: str | None = None

    @cached_property
    def hosts(self) -> dict[str, LiveHost]:
        return {name: host for name, host in self.snapshot.hosts.items() if self.covers(name)}

    def covers(self, host: str) -> bool:
        return self.chosen is None or host in self.chosen

    @cached_property
    def kinds(self) -> dict[str, HostKind]:
        """Of the hosts whose libvirt has answered."""
        read = ((name, self.snapshot.readings.get(name)) for name in self.hosts)
        return {
            name: profile_of(self.plan, name, running_as(self.hosts[name]), reading).kind
            for name, reading in read
            if reading
        }

    def guests_on(self, host: str) -> int | None:
        """The servers that are not known to be stopped. None if Nova cannot tell."""
        servers = self.snapshot.servers.get(host, ())
        running = sum(server.running or server.status == "ACTIVE" for server in servers)
        return None if self.hosts[host].is_in_dead_cell else running

    @property
    def dead(self) -> list[str]:
        return [name for name, host in self.hosts.items() if host.is_dead]

    @cached_property
    def undrainable(self) -> list[str] | None:
        """The living hosts that a drain would refuse now."""
        alive = sorted(self.hosts.keys() - set(self.dead) - self.unread.keys())
        if self.room_unread:
            return None
        return undrainable(self.plan, occupancy_of(self.plan, self.snapshot), alive)

    @property
    def unread(self) -> dict[str, str]:
        return {name: why for name, why in self.snapshot.unread.items() if name in self.hosts}

    @property
    def knows_guests(self) -> bool:
        """Whether libvirt has listed the guests of every host that may run some."""
        unlisted = self.hosts.keys() - self.snapshot.domains.keys()
        return self.snapshot.has_libvirt and all(self.guests_on(name) == 0 for name in unlisted)

    @cached_property
    def findings(self) -> list[Finding]:
        agents = self.snapshot.agents
        faults = {
            name: fault
            for name, host in self.hosts.items()
            if host.service and host.is_expected
            if (fault := agents.fault_in(self.plan, host.pool, host.service_name))
        }
        found = (*network.fault_findings(faults, "error"), *network.unread(agents.unread))
        return gravest_first([*found, *judge("status", self)])

    @property
    def outdated(self) -> dict[str, list[str]]:
        hosts = self.hosts
        return {
            part: [n for n, host in hosts.items() if part in host.pods and host.pods[part].outdated]
            for part in (LIBVIRT, NOVA_COMPUTE)
        }

    @property
    def unregistered(self) -> list[str]:
        # A host that runs only libvirt is not meant to have a service yet.
        hosts = self.hosts
        return [n for n, host in hosts.items() if not host.service and [*host.pods] != [LIBVIRT]]

    @cached_property
    def stale(self) -> dict[str, list[str]]:
        found = {}
        for name in sorted(self.hosts.keys() & self.plan.hosts.keys()):
            live = self.kinds.get(name, recorded := kind_of(self.plan, name))
            live = live._replace(kernel=self.hosts[name].node.kernel or live.kernel)
            if changes := staleness(recorded, live):
                found[name] = changes
        return found

    @cached_property
    def older_guests(self) -> list[OlderGuest]:
        """By project, and the oldest first."""
        found = []
        for guest, domain in self._guests:
            kind, server = self.kinds.get(guest.host), self._servers.get(guest.server)
            if kind and (cpu := difference(domain, kind.guests[0], kind.cpu)):
                about = (server.project, server.created) if server else (None, None)
                found.append(OlderGuest(*guest, cpu, *about))
        return sorted(found, key=lambda guest: (guest.project or "", guest.created or ""))

    @cached_property
    def _servers(self) -> dict[str, Server]:
        return {s.id: s for servers in self.snapshot.servers.values() for s in servers}

    @property
    def older_image_guests(self) -> list[Guest]:
        return self._in_our_pods(lambda domain: domain.from_older_image)

    @property
    def unconfined_guests(self) -> list[Guest]:
        return self._in_our_pods(lambda domain: domain.user not in (None, QEMU_ID))

    def _in_our_pods(self, chosen: Callable[[Domain], bool]) -> list[Guest]:
        """Another deployment's pods have their own user, and their own ways with images."""
        hosts = self.snapshot.hosts
        return [g for g, domain in self._guests if hosts[g.host].libvirt and chosen(domain)]

    @cached_property
    def _guests(self) -> list[tuple[Guest, Domain]]:
        called = {key: server.name for key, server in self._servers.items()}
        return [
            (Guest(server, called.get(server, ""), host), domain)
            for host, domains in sorted(self.snapshot.domains.items())
            for server, domain in sorted(domains.items())
        ]

    def where(self, message: str, holds: Callable[[LiveHost], object]) -> list[Found]:
        return _found(message, [n for n, host in self.hosts.items() if holds(host)])


def _found(message: str, hosts: Iterable[str]) -> list[Found]:
    return [Found(message, None, members)] if (members := set(hosts)) else []


def _by_message(messages: Iterable[tuple[str, str]]) -> list[Found]:
    """From pairs of a message and a host."""
    return [Found(message, None, hosts) for message, hosts in grouped(messages).items()]


def _about(message: str, guests: Sequence[Guest | OlderGuest]) -> list[Found]:
    servers = name_some((f"{guest.name} ({guest.server})".lstrip() for guest in guests), 5)
    return _found(f"{message}: {servers}", (guest.host for guest in guests))


def _outdated(status: Status, *, by_hand: bool) -> list[Found]:
    return _by_message(
        (f"hosts run an old revision of {pod.daemon_set}", name)
        for name, host in status.hosts.items()
        for pod in host.pods.values()
        if pod.outdated and (pod.on_delete and not pod.paced) == by_hand
    )


_REVIVE = "Bring them back. Or power them off, and run `novapool evacuate HOST --dry-run`."


def _dead_zones(status: Status) -> dict[str, list[str]]:
    """Their hosts, as far as the status is about them."""
    in_service = (host for host in status.snapshot.hosts.values() if host.service and host.zone)
    zones = grouped((host.zone, host) for host in in_service)
    return {
        zone: [host.name for host in hosts if status.covers(host.name)]
        for zone, hosts in sorted(zones.items())
        if all(host.is_dead for host in hosts)
    }


def _guests_down(status: Status, hosts: Iterable[str]) -> int:
    return sum(status.guests_on(host) or 0 for host in hosts)


@firm_rule(
    "zone-dead",
    "error",
    remedy="Look at the zone's power and network. Nova evacuates a guest only within its zone, so "
    "at least one of its hosts has to come back.",
)
def zone_dead(status: Status) -> Iterator[Found]:
    """The guests of a zone whose hosts are all down have nowhere to go."""
    for zone, hosts in _dead_zones(status).items():
        if down := _guests_down(status, hosts):
            message = f"every host of the zone {zone} is down, with {count(down, 'guest')}"
            yield Found(message, None, hosts)


@firm_rule("host-dead", "error", remedy=_REVIVE)
def host_dead(status: Status) -> Iterator[Found]:
    """Nova shows the guests of a dead host as active, and starts none of them elsewhere."""
    named = {host for hosts in _dead_zones(status).values() for host in hosts}
    if hosts := [name for name in status.dead if status.guests_on(name) and name not in named]:
        guests = count(_guests_down(status, hosts), "guest")
        yield Found(f"hosts are down, with {guests} on them", None, hosts)
    if unknown := [name for name in status.dead if status.guests_on(name) is None]:
        remedy = "Bring the cell's database and message bus back."
        yield Found(f"it is not known what runs here: {DEAD_CELL}", None, unknown, remedy=remedy)


@firm_rule(
    "host-stuck",
    "warning",
    remedy="`novapool drain HOST --dry-run` names the guests and the reason.",
)
def host_stuck(status: Status) -> Iterator[Found]:
    """A host can be patched only if all its running guests can go somewhere."""
    if status.room_unread:
        message = f"it is not known which hosts can be drained: {status.room_unread}"
        yield Found(message, remedy="Let this machine read Placement and the server groups.")
    yield from _found("hosts could not be drained now", status.undrainable or ())


@firm_rule("pod-unready", "error", remedy="See `kubectl describe pod`.")
def pod_unready(status: Status) -> Iterator[Found]:
    """A host takes and gives up guests only while both its pods are ready."""
    expected = {h.node.name: h for h in status.hosts.values() if h.is_expected}
    for part in (LIBVIRT, NOVA_COMPUTE):
        pods = {node: host.pods[part] for node, host in expected.items() if part in host.pods}
        for cause, nodes in by_cause({n: pod.problem for n, pod in pods.items() if pod.problem}):
            yield Found(f"{part}: {cause}", None, [expected[node].name for node in nodes])


@firm_rule("service-down", "error", remedy="See nova-compute's log.")
def service_down(status: Status) -> Iterable[Found]:
    """Nova manages no guest on a host whose nova-compute has stopped reporting."""
    return status.where("Nova takes nova-compute to be down", lambda h: h.is_expected and h.is_dead)


@firm_rule("host-undeployed", "warning", remedy="Run `pulumi up`.")
def host_undeployed(status: Status) -> Iterable[Found]:
    """The fleet file is ahead of the cluster."""
    managed = {name for name, host in status.plan.hosts.items() if host.managed}
    message = "hosts of the fleet file are not deployed"
    return status.where(message, lambda h: h.name in managed and h.node.exists and not h.pods)


@firm_rule("host-unlisted", "warning", remedy="The next `pulumi up` removes them.")
def host_unlisted(status: Status) -> Iterable[Found]:
    """Hosts still run the fleet's pods after they have left its file."""
    unlisted = status.hosts.keys() - status.plan.hosts.keys()
    return _found("deployed hosts are not in the fleet file", unlisted)


@update.node_missing.rule.check
def node_missing(status: Status) -> Iterable[Found]:
    present = {name for name, host in status.hosts.items() if host.node.exists}
    missing = filter(status.covers, status.plan.hosts.keys() - present)
    return _found("hosts have no Node, or another fleet's", missing)


@update.node_not_ready.rule.check
def node_not_ready(status: Status) -> Iterable[Found]:
    message = "Nodes are NotReady"
    return status.where(message, lambda h: h.node.exists and not (h.node.ready or h.maintenance))


@update.host_maintenance.rule.check
def host_maintenance(status: Status) -> Iterator[Found]:
    if hosts := [name for name, host in status.hosts.items() if host.maintenance]:
        yield Found("hosts are marked `maintenance`", None, hosts, level="info")


@firm_rule("pods-outdated", "warning", remedy="`novapool rollout` replaces them.")
def pods_outdated(status: Status) -> Iterable[Found]:
    """`up` replaces no libvirt pod, and none of a pool whose `rollout.strategy` is `OnDelete`."""
    return _outdated(status, by_hand=True)


@firm_rule("pods-rolling", "warning", remedy="Unless `pulumi up` is running, run it again.")
def pods_rolling(status: Status) -> Iterable[Found]:
    """An `up` has not reached every host."""
    return _outdated(status, by_hand=False)


@firm_rule(
    "host-unregistered", "warning", remedy="See nova-compute's log; then `pulumi up` adds them."
)
def host_unregistered(status: Status) -> Iterable[Found]:
    """A host whose nova-compute has never started is in no aggregate."""
    return _found("hosts have no service in Nova", status.unregistered)


@firm_rule(
    "rollout-unfinished",
    "warning",
    remedy="Unless it is running, resume the `pulumi up` or the `novapool rollout`.",
)
def rollout_unfinished(status: Status) -> Iterable[Found]:
    """A rollout that stops leaves its present hosts disabled."""
    marks = (RESTARTING, ROLLING, GUESTS_LOST)
    return status.where("a rollout has disabled these hosts", lambda host: host.mark in marks)


@firm_rule(
    "host-in-campaign", "warning", remedy="Unless `novapool maintain` is running, run it again."
)
def host_in_campaign(status: Status) -> Iterable[Found]:
    """A campaign that stops leaves its present hosts disabled."""
    message = "`novapool maintain` has disabled these hosts"
    return status.where(message, lambda host: host.mark == MAINTAINING)


@firm_rule("host-joining", "warning", remedy="Run `pulumi up`, which enables them.")
def host_joining(status: Status) -> Iterable[Found]:
    """One guest on a host locks it out of its zone."""
    message = "`pulumi up` has disabled these hosts until they are in their zone and pool"
    return status.where(message, lambda host: host.mark == JOINING)


@firm_rule("facts-stale", "warning", remedy="Run `novapool discover`.")
def facts_stale(status: Status) -> Iterable[Found]:
    """Every verdict on a file rests on the facts in it."""
    return _by_message((f"the facts are stale: {'; '.join(s)}", h) for h, s in status.stale.items())


@firm_rule("host-unread", "error", remedy="See the log of their libvirt pods.")
def host_unread(status: Status) -> Iterable[Found]:
    """Only libvirt knows a host's CPU and its guests' CPUs. A drain stops without them."""
    remedy = "Their facts and their guests were not checked."
    for why, hosts in grouped((why, host) for host, why in status.unread.items()).items():
        yield Found(f"libvirt was not read: {why}", None, hosts, remedy=remedy, level="warning")


@firm_rule(
    "guest-cpu-older",
    "warning",
    remedy="A hard reboot renews them. Until then, list it in `earlier`. `novapool status "
    "--old-guests` lists them all.",
)
def guest_cpu_older(status: Status) -> Iterator[Found]:
    """A guest keeps the CPU that it was started with."""
    for cpu, guests in sorted(grouped((g.cpu, g) for g in status.older_guests).items()):
        projects = count(len({guest.project for guest in guests}), "project")
        yield from _about(f"{count(len(guests), 'guest')} of {projects} still have {cpu}", guests)


@firm_rule("guest-image-older", "warning", remedy=_MIGRATE)
def guest_image_older(status: Status) -> Iterable[Found]:
    """A guest keeps its QEMU when the libvirt pod is replaced."""
    message = (
        "guests run the QEMU of an earlier image than their pod's, and can load no further driver "
        "once the kubelet has deleted that"
    )
    return _about(message, status.older_image_guests)


@firm_rule("guest-unconfined", "warning", remedy=_MIGRATE)
def guest_unconfined(status: Status) -> Iterable[Found]:
    """A guest keeps the user and the confinement that it was started with."""
    message = (
        "guests that an older libvirt pod started run unconfined as Nova's user, with a console "
        "log that has no limit"
    )
    return _about(message, status.unconfined_guests)


@firm_rule(
    "image-mixed",
    "warning",
    remedy="Name one of the digests in the fleet file, after the tag and `@`.",
)
def image_mixed(status: Status) -> Iterator[Found]:
    """Hosts that pulled one tag at different times can run different builds."""
    tags: dict[str, dict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
    for host in status.hosts.values():
        for image in (pod.image for pod in host.pods.values()):
            if image and image.digest and "@" not in image.name:
                tags[image.name][image.digest].add(host.name)
    for tag, builds in tags.items():
        usual, *others = sorted(builds, key=lambda digest: (-len(builds[digest]), digest))
        places = (f"{d} on {name_some(sorted(builds[d]), 3)}" for d in (usual, *others))
        message = f"pods run {len(builds)} builds of {tag}: {'; '.join(places)}"
        yield from _found(message, (name for digest in others for name in builds[digest]))


@firm_rule(
    "host-held", "warning", remedy="Once Neutron has their agents, `pulumi up` enables them."
)
def host_held(status: Status) -> Iterable[Found]:
    """Every build would fail on a host without a Neutron agent."""
    message = "`pulumi up` has disabled these hosts, for want of a Neutron agent"
    return status.where(message, lambda host: host.mark == NO_AGENT)


@firm_rule("host-drained", "info", remedy="`novapool drain --undo HOST` enables them.")
def host_drained(status: Status) -> Iterable[Found]:
    """A drained host stays disabled."""
    message = "a drain or an evacuation has disabled these hosts"
    return status.where(message, lambda host: host.mark in (DRAINED, EVACUATED))


@firm_rule("service-disabled", "info", remedy="Whoever disabled them has to enable them.")
def service_disabled(status: Status) -> Iterable[Found]:
    """novapool never enables a service that someone else has disabled."""
    return _by_message(
        (f"services are disabled: {host.service.reason or 'no reason given'}", name)
        for name, host in status.hosts.items()
        if host.service and not (host.service.enabled or host.mark)
    )


@firm_rule("migration-in-flight", "info", remedy="Restart none of their pods until it has ended.")
def migration_in_flight(status: Status) -> Iterable[Found]:
    """A restart of either host's pods breaks a migration."""
    message = "guests are migrating from or to these hosts"
    return status.where(message, lambda host: host.service_name in status.snapshot.migrating)


@firm_rule("locked", "error", remedy="Wait for it, or interrupt it: it can be resumed.")
def locked(status: Status) -> Iterator[Found]:
    """One `up`, or one command that works on hosts, runs at a time in a fleet."""
    if holder := status.snapshot.lock_holder:
        yield Found(f"{holder} is running, or was killed", level="info")
